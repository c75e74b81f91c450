"""`simr simulate`."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from simr import spectral
from simr.commands import common
from simr.data import simulation
from simr.errors import require
from simr.files import (
    FieldFile,
    Layout,
    Output,
    Source,
    check_output,
    open_fields,
    paths_of,
    writing,
)
from simr.flow import Flow
from simr.runtime import devices, storage
from simr.sensors import Domain, Sensors, Task

#: The most snapshots in one file, and the longest --time or --spacing. Both take days on a CPU.
MOST_SNAPSHOTS, LONGEST_TIME = 10**7, 10**5


def _sampling(
    flow: Flow, size: int, snapshots: int, trajectories: int, spacing: float | None, seed: int
) -> simulation.Sampling:
    needed = simulation.needed_limit(flow)
    require(
        size > 2 * needed,
        f"a {size}×{size} grid is under-resolved at Re {flow.reynolds:g}; use --size "
        f"{math.floor(2 * needed) + 1} or more",
    )
    limit = max((size - 1) // 3, math.ceil(1.25 * needed))
    if spacing is None:
        return simulation.Sampling(snapshots * trajectories, limit, seed)
    # A time series stays on the full grid throughout.
    return simulation.Sampling(
        snapshots * trajectories, limit, seed, snapshots, spacing, settle=max(1, spacing / 2)
    )


def _advanced(
    file: FieldFile, flow: Flow, size: int, time: float, like: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Advance fields, with the forcing where their coordinates put it."""
    y, x = file.grid.origin if file.grid else (0.0, 0.0)
    for start, fields in file.pieces(cost=4 * size**2):
        modes = spectral.seen_from(common.vorticity_modes(file, fields), -y, -x)
        modes = spectral.with_limit(modes, (max(size, *file.shape) - 1) // 2)
        later = simulation.follow(flow, modes.to(like), time).cpu()
        yield start + torch.arange(len(modes)), spectral.seen_from(later, y, x)


def simulate(
    output: str | Path | None = None,
    *,
    reynolds: float = 40.0,
    wavenumber: int = 4,
    amplitude: float = 1.0,
    drag: float = 0.0,
    size: int | None = None,
    snapshots: int | None = None,
    spacing: float | None = None,
    trajectories: int | None = None,
    seed: int = 0,
    initial: Source | None = None,
    time: float | None = None,
    layout: Layout | None = None,
    double: bool = False,
    device: str = "cpu",
    overwrite: bool = False,
) -> np.ndarray | None:
    """Simulate Kolmogorov flow on a periodic square of side 2π. The solver picks its own step.

    Args:
        output: A .npy, .nc or .mat file. Without it, the fields are returned.
        reynolds: One over the viscosity.
        wavenumber: n in the body force (A sin ny, 0).
        amplitude: A in that force.
        drag: The coefficient of linear drag.
        size: Points a side: 128, or as in `initial`.
        snapshots: How many, 16 by default. They are independent, unless `spacing` is given.
        spacing: Makes the snapshots a time series with this gap.
        trajectories: Puts an axis of this many time series first.
        seed: Of the random starts.
        initial: Fields `(..., [2,] y, x)` to advance instead. Their coordinates, if they have any,
            say where the forcing lies, and the result starts at the same point.
        time: How far to advance `initial`.
        layout: Describes `initial`, or names the quantity to write, by default vorticity.
        double: Advance `initial` in float64.
        device: "cpu" or "cuda".
        overwrite: Replace an output that simr did not write.
    """
    flow, where = Flow(reynolds, wavenumber, amplitude, drag), devices.resolve(device)
    about = {"command": "simulate", **asdict(flow), **storage.provenance(where)}
    require((initial is None) == (time is None), "--initial and --time go together")
    common.check_size(size)
    common.check_count("--time", time, LONGEST_TIME, least=0)
    if initial is not None and time is not None:
        require(
            snapshots is spacing is trajectories is None,
            "--initial takes no --snapshots, --spacing or --trajectories",
        )
        file = open_fields(initial, layout)
        require(
            file.shape[0] == file.shape[1],
            f"{file.name} is {common.size_text(file.shape)}, but the solver's grid is square",
        )
        common.check_extent(file, Domain(file.shape))
        size, origin = size or file.shape[0], file.grid.origin if file.grid else (0.0, 0.0)
        like = torch.zeros((), dtype=torch.complex128 if double else torch.complex64, device=where)
        lead, quantity, parts = file.lead, file.quantity, _advanced(file, flow, size, time, like)
        labels = {name: values + time for name, values in file.labels.items()}
        about |= {"initial": file.name, "advanced_by": time}
    else:
        require(not double, "--double is for --initial; chaos makes it pointless for new snapshots")
        require(trajectories is None or spacing, "--trajectories needs --spacing")
        size, origin, count = size or 128, (0.0, 0.0), 16 if snapshots is None else snapshots
        common.check_count("--snapshots", count, MOST_SNAPSHOTS)
        common.check_count("--trajectories", trajectories, MOST_SNAPSHOTS // count)
        common.check_count("--spacing", spacing, LONGEST_TIME, least=0)
        sampling = _sampling(flow, size, count, trajectories or 1, spacing, seed)
        lead = {"trajectory": trajectories} if trajectories else {}
        lead |= {"time" if spacing else "snapshot": count}
        labels = {"time": spacing * np.arange(count)} if spacing else {}
        quantity = (layout or Layout()).quantity or "vorticity"
        parts = simulation.trajectories(flow, sampling, where)
        about |= asdict(sampling)
    check_output(output, paths_of(initial), overwrite=overwrite)
    task = Task(Domain((size, size)), Sensors(quantity), flow)
    grid, dtype = common.grid_of(task.domain, (size, size), origin), f"float{64 if double else 32}"
    result = Output(output, lead, quantity, (size, size), grid, about, labels, dtype)
    with writing(result) as put:
        made = (pair for index, modes in parts for pair in zip(index.tolist(), modes, strict=True))
        for place, modes in common.progress(made, math.prod(lead.values()), "snapshot"):
            put(place, task.fields(modes[None]))
    return result.array
