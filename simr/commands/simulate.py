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
from simr.files import FieldFile, Layout, Output, Source, check_output, open_fields, writing
from simr.flow import Flow
from simr.runtime import devices, storage
from simr.sensors import Domain, Sensors, Task


def _sampling(
    flow: Flow, size: int, snapshots: int, trajectories: int, spacing: float | None, seed: int
) -> simulation.Sampling:
    needed = simulation.needed_limit(flow)
    require(
        size > 2 * needed,
        f"a {size}×{size} grid is under-resolved at Re {flow.reynolds:g}; use --size "
        f"{math.floor(2 * needed) + 1} or more",
    )
    limit = max((size - 1) // 3, spectral.rounded_limit(1.25 * needed))
    if spacing is None:
        return simulation.Sampling(snapshots * trajectories, limit, seed)
    # A time series stays on the full grid throughout.
    return simulation.Sampling(
        snapshots * trajectories, limit, seed, snapshots, spacing, settle=max(1, spacing / 2)
    )


def _advanced(
    file: FieldFile, flow: Flow, size: int, time: float, like: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    for start, fields in file.pieces(cost=4 * size**2):
        modes = spectral.with_limit(
            common.vorticity_modes(file, fields), (max(size, *file.shape) - 1) // 2
        )
        yield start + torch.arange(len(modes)), simulation.follow(flow, modes.to(like), time).cpu()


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
) -> np.ndarray | None:
    """Simulate Kolmogorov flow, as vorticity or as the quantity that `layout` names.

    By default there are 16 independent `snapshots` on 128². With `spacing` they form a time series,
    and `trajectories` adds an axis of such series. With `initial`, each given field is advanced by
    `time` instead, in float64 if `double`. The solver picks its own step.
    """
    flow, where = Flow(reynolds, wavenumber, amplitude, drag), devices.resolve(device)
    about = {"command": "simulate", **asdict(flow), **storage.provenance(where)}
    require((initial is None) == (time is None), "--initial and --time go together")
    labels, origin = {}, (0.0, 0.0)
    if initial is not None and time is not None:
        require(
            snapshots is spacing is trajectories is None,
            "--initial takes no --snapshots, --spacing or --trajectories",
        )
        file = open_fields(initial, layout)
        check_output(output, file.paths)
        require(
            file.shape[0] == file.shape[1],
            f"{file.name} is {common.size_text(file.shape)}, but the solver's grid is square",
        )
        common.check_extent(file, Domain(file.shape))
        size = file.shape[0] if size is None else size
        common.check_size(size)
        like = torch.zeros((), dtype=torch.complex128 if double else torch.complex64, device=where)
        lead, quantity, parts = file.lead, file.quantity, _advanced(file, flow, size, time, like)
        origin = file.grid.origin if file.grid else origin
        require(
            abs(origin[0]) < 1e-6,
            f"y starts at {origin[0]:g} in {file.name}, but the forcing needs it to start at 0",
        )
        labels = {name: values + time for name, values in file.labels.items()}
        about |= {"initial": file.name, "advanced_by": time}
    else:
        check_output(output, [])
        require(not double, "--double is for --initial; chaos makes it pointless for new snapshots")
        size, count = 128 if size is None else size, 16 if snapshots is None else snapshots
        common.check_size(size)
        require(
            trajectories is None or (trajectories >= 1 and spacing),
            "--trajectories must be 1 or more, and needs --spacing",
        )
        sampling = _sampling(flow, size, count, trajectories or 1, spacing, seed)
        lead = ({"trajectory": trajectories} if trajectories else {}) | {
            "time" if spacing else "snapshot": count
        }
        labels = {"time": spacing * np.arange(count)} if spacing else {}
        quantity, parts = (
            (layout or Layout()).quantity or "vorticity",
            simulation.trajectories(flow, sampling, where),
        )
        about |= asdict(sampling)
    task = Task(Domain((size, size)), Sensors(quantity, 1), flow)
    grid = common.grid_of(task.domain, (size, size), origin)
    result = Output(
        output,
        lead,
        quantity,
        (size, size),
        grid,
        about,
        labels,
        "float64" if double else "float32",
    )
    with writing(result) as put:
        made = (pair for index, modes in parts for pair in zip(index.tolist(), modes, strict=True))
        for place, modes in common.progress(made, math.prod(lead.values()), "snapshot"):
            put(place, task.fields(modes[None]))
    return result.array
