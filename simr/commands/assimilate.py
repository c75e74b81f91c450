"""`simr assimilate`."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from simr.commands import common
from simr.errors import SimrError, require
from simr.files import FieldFile, Layout, Output, Source, check_output, open_fields, writing
from simr.flow import Flow
from simr.inference import assimilation, trained
from simr.inference.assimilation import Problem
from simr.inference.first_guess import learned_guess
from simr.runtime import devices, storage
from simr.sensors import Domain, Sensors, Task

MOST_READINGS = 4096


@dataclass(frozen=True)
class Assimilated:
    """The fields, unless written to a file; each window's Reynolds number and held-out error."""

    fields: np.ndarray | None
    reynolds: list[float]
    held_out_errors: list[float]


def _probes(file: FieldFile, positions: Source | None, like: str | Path | None) -> Task:
    task = Task(Domain(file.shape), Sensors(file.quantity))
    if "sensor" in file.axes:
        given = file.positions if positions is None else open_fields(positions).read()[0, 0].numpy()
        require(given is not None, f"{file.name} has no x and y for its sensors; give --positions")
        points = torch.as_tensor(given)
        count = file.shape[1]
        require(
            points.shape == (count, 2),
            f"the positions must be {count} rows of x and y, not {tuple(points.shape)}",
        )
        require(
            points.abs().max() <= 2 * math.pi + 1e-3,
            "the positions must be in the equation's units, from 0 to 2π",
        )
        return task.at(points)
    if like:
        task = trained.task_of(like)
        require(
            task.coarse == file.shape,
            f"{like} has {common.size_text(task.coarse)} sensors, unlike {file.name}",
        )
        return task
    common.check_extent(file, Domain(file.shape))
    grid = file.grid or common.grid_of(Domain(file.shape), file.shape)
    y, x = map(torch.from_numpy, grid.ticks(file.shape))
    return task.at(torch.cartesian_prod(y, x).flip(1))


def _gap(file: FieldFile, gap: float | None) -> float:
    steps = np.diff(file.labels["time"]) if "time" in file.labels else np.ones(0)
    if not len(steps) or (steps == 1).all():  # Frame numbers are not times.
        steps = steps[:0] if gap else steps
    require(
        gap is not None or len(steps),
        f"{file.name} has no times; give the time between frames with --gap",
    )
    gap = float(steps[0]) if gap is None else gap
    require(
        np.allclose(steps, gap, rtol=0.02),
        f"the times in {file.name} are not all {gap:g} apart; write a missing frame as NaNs",
    )
    return gap


def _reader(
    file: FieldFile, record: list[int], device: torch.device
) -> Callable[[int, int], Tensor]:
    return lambda a, b: (
        torch.cat([file.read(i, i + 1, gaps=True) for i in record[a:b]]).flatten(2).to(device)
    )


def assimilate(
    source: Source,
    output: str | Path | None = None,
    *,
    reynolds: float | Literal["auto"],
    gap: float | None = None,
    noise: float = 0.0,
    size: int = 128,
    positions: Source | None = None,
    like: str | Path | None = None,
    wavenumber: int = 4,
    amplitude: float = 1.0,
    drag: float = 0.0,
    layout: Layout | None = None,
    device: str = "cpu",
) -> Assimilated:
    """The fine field at every frame of a record `([window,] time, [2,] y, x)`, by 4D-Var.

    Frames are `gap` apart, NaN is a missing reading, and `noise` is the readings' standard
    deviation. Sensors lie at the file's coordinates, at those of the model `like`, or at 2πj/n.
    With `positions`, rows of x and y, the record is `([window,] time, [2,] sensor)`.
    Raises `SimrError` if the fit cannot predict the sensors that it held out.
    """
    where, layout = devices.resolve(device), layout or Layout()
    common.check_size(size)
    hint = trained.task_of(like).sensors.quantity if like else None
    if positions is not None and not layout.axes:
        layout = replace(
            layout, axes="...,component,sensor" if layout.quantity == "velocity" else "...,sensor"
        )
    file = open_fields(source, layout, hint, scattered=True)
    check_output(
        output, [*file.paths, *([Path(positions)] if isinstance(positions, str | Path) else [])]
    )
    require(file.lead, f"{file.name} is one snapshot, not a record; use simr reconstruct")
    count = file.channels * math.prod(file.shape)
    require(
        count <= MOST_READINGS,
        f"{file.name} has {count} readings a frame; the limit is {MOST_READINGS}",
    )
    flow = Flow(40.0 if reynolds == "auto" else reynolds, wavenumber, amplitude, drag)
    problem = Problem(
        flow, _probes(file, positions, like), _gap(file, gap), noise, reynolds == "auto"
    )
    along = list(file.lead).index("time") if "time" in file.lead else -1
    records = torch.arange(len(file)).reshape(*file.lead.values()).movedim(along, -1)
    records = records.reshape(-1, records.shape[-1])

    task, guess = (
        Task(Domain((size, size)), Sensors(file.quantity, 1)),
        learned_guess(problem, where),
    )
    about = {"command": "assimilate", "source": file.name, **asdict(flow), "reynolds": reynolds}
    about |= {"gap": problem.gap, "noise": noise, **storage.provenance(where)}
    result = Output(
        output,
        file.lead,
        file.quantity,
        (size, size),
        common.grid_of(task.domain, (size, size)),
        about,
        file.labels,
    )
    found, errors = [], []
    windows = (
        (number, record, *fitted)
        for number, record in enumerate(map(Tensor.tolist, records))
        for fitted in assimilation.fit_record(
            problem, _reader(file, record, where), len(record), guess
        )
    )
    total = len(records) * len(assimilation.window_starts(records.shape[1], problem.gap))
    with writing(result) as put:
        for number, record, first, fit in common.progress(windows, total, "window"):
            if fit.failed:
                raise SimrError(
                    f"the fit failed in record {number} from frame {first}: it misses held-out "
                    "sensors by "
                    f"{fit.held_out_error:.0%} of their rms (at most {assimilation.TOLERANCE:.0%} "
                    "is allowed); the flow, "
                    "--reynolds, --gap or --noise is wrong, or there are too few sensors"
                )
            for place, field in zip(record[first:], task.fields(fit.states).cpu(), strict=False):
                put(place, field[None])
            found.append(fit.reynolds)
            errors.append(fit.held_out_error)
        about |= {"reynolds": float(np.median(found)), "largest_held_out_error": max(errors)}
    return Assimilated(result.array, found, errors)
