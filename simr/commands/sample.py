"""`simr sample`."""

import math
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from simr import spectral
from simr.commands import common
from simr.commands.periodicity import periodicity
from simr.errors import require
from simr.files import (
    FieldFile,
    Grid,
    Layout,
    Output,
    Source,
    check_output,
    filled,
    open_fields,
    paths_of,
    read_positions,
    writing,
)
from simr.inference import trained
from simr.runtime import storage
from simr.sensors import Sensors, Task, add_noise

#: A reading is missing if missing values would have more than this weight in it.
_GAP_WEIGHT = 0.01


def _own_task(file: FieldFile, factor: int | None, periodic: bool | None) -> Task:
    """The task of a file alone. Only sensors between its points depend on its periodicity."""
    if factor is not None:
        common.check_count("--factor", factor, min(file.shape) - 1)
        return Task(common.domain_of(file, periodic=False), Sensors(file.quantity, factor))
    periodic = periodicity(file.read(0, 16, gaps=True)) if periodic is None else periodic
    require(
        periodic is not None,
        f"it is in doubt whether {file.name} is periodic; give --periodic or --no-periodic",
    )
    return Task(common.domain_of(file, bool(periodic)), Sensors(file.quantity))


def _model_task(file: FieldFile, task: Task, like: str | Path, converts: bool) -> Task:
    """A model's task, on the domain where the file says that it is."""
    domain, stride, (rows, columns) = task.domain, task.sensors.stride, file.shape
    require(
        file.quantity == task.sensors.quantity or (task.flow and (converts or file.channels == 2)),
        f"{like} reads {task.sensors.quantity}, and {file.name} has {file.channels} component(s); "
        "a velocity is (..., 2, y, x), and a known flow's vorticity is converted with --quantity "
        "vorticity",
    )
    # Format version 2 cut a grid that is not periodic to whole cells.
    fits = domain.shape in (file.shape, (rows - rows % stride, columns - columns % stride))
    if domain.periodic:
        fits = rows * domain.shape[1] == columns * domain.shape[0] and rows >= 2 * task.coarse[0]
    sizes = common.size_text(file.shape), common.size_text(domain.shape)
    require(fits, f"{file.name} is {sizes[0]}, but {like} samples fine fields like {sizes[1]}")
    if not domain.periodic and file.shape != domain.shape:
        warnings.warn(
            f"{like} covers only the first {sizes[1]} of these {sizes[0]} points; train a model on "
            "this grid to cover them all",
            stacklevel=3,
        )
    common.check_extent(file, domain, None if domain.periodic else domain.shape)
    if file.grid is None or domain.lengths == domain.shape:
        return task
    return replace(task, domain=replace(domain, start=file.grid.origin))


def _on_the_forcing(task: Task, model: Task | None) -> Task:
    """Move a known flow's sensors to the model's, unless whole periods of the forcing part them."""
    if model and task.flow and not task.sensors.positions:
        shift = task.domain.start[0] - model.domain.start[0]
        periods = shift * task.flow.wavenumber / (2 * math.pi)
        if abs(periods - round(periods)) > 1e-4:
            return replace(task, domain=model.domain)
    return task


def _readings(file: FieldFile, fields: Tensor, task: Task, start: tuple[float, float]) -> Tensor:
    """The readings of fields whose first point is at `start`. Those taken in gaps are NaN."""
    domain = task.domain
    y, x = ((a - b) / n for a, b, n in zip(start, domain.start, domain.lengths, strict=True))

    def observe(values: Tensor) -> Tensor:
        if domain.periodic:
            return task.observe(spectral.resample(values, file.shape, origin=(y, x)))
        return task.observe(values[..., : domain.shape[0], : domain.shape[1]])

    gaps = fields.isnan()
    if file.quantity != task.sensors.quantity:
        require(
            not gaps.any(), f"{file.name} has gaps, so it cannot be converted; give --fill-gaps"
        )
        return observe(task.fields(common.vorticity_modes(file, fields), file.shape))
    if domain.periodic:
        common.check_periodic(file, fields)
    if not gaps.any():
        return observe(fields)
    readings = observe(filled(fields).nan_to_num())
    return readings.where(observe(gaps.double()).abs() <= _GAP_WEIGHT, math.nan)


def sample(
    source: Source,
    output: str | Path | None = None,
    *,
    like: str | Path | None = None,
    positions: Source | None = None,
    factor: int | None = None,
    periodic: bool | None = None,
    noise: float = 0.0,
    seed: int = 0,
    layout: Layout | None = None,
    overwrite: bool = False,
) -> np.ndarray | None:
    """The readings that sensors would take of fine fields. Those taken in gaps are NaN.

    Args:
        source: The fields, `(..., [2,] y, x)`.
        output: A .npy, .nc or .mat file. Without it, the readings are returned.
        like: A model whose sensors to use. A periodic field may then be on any grid, and a known
            flow's may be the other quantity.
        positions: Rows of x and y, in the units of the model or the file. The readings are then
            `(..., [2,] sensor)`.
        factor: Read every `factor`-th point instead, from the first.
        periodic: Whether to interpolate to `positions` spectrally. By default, as the fields look.
        noise: The standard deviation of Gaussian noise to add, in the fields' units.
        seed: Of the noise.
        layout: What the source holds, where it does not say.
        overwrite: Replace an output that simr did not write.
    """
    require(
        (factor is None) != (like is None and positions is None),
        "say where the sensors are: give --like MODEL, --positions XY or both, or else --factor F",
    )
    common.check_noise(noise)
    model = None if like is None else trained.task_of(like)
    wanted = (model.sensors.quantity, model.domain.shape) if model else (None, None)
    file = open_fields(source, layout, *wanted)
    check_output(output, [*file.paths, *paths_of(positions)], overwrite=overwrite)
    if model and like:
        task = _model_task(file, model, like, bool(layout and layout.quantity))
    else:
        task = _own_task(file, factor, periodic)
    if positions is not None:
        task = task.at(torch.from_numpy(read_positions(positions)))
        common.check_positions(task)
    start, task = task.domain.start, _on_the_forcing(task, model)

    about = storage.provenance(torch.device("cpu")) | {"command": "sample", "source": file.name}
    about |= {"like": like and str(like), "factor": factor, "noise": noise, "seed": seed}
    quantity, places = task.sensors.quantity, task.positions.numpy()
    result = Output(output, file.lead, quantity, task.coarse, None, about, file.labels, file.dtype)
    result.name = None if task.flow else file.scalar_name
    if task.sensors.positions:
        result.positions = places
    elif like or file.grid:
        step = common.grid_of(task.domain, task.domain.shape).spacing
        spacing = step[0] * task.sensors.stride, step[1] * task.sensors.stride
        result.grid = Grid((places[0, 1], places[0, 0]), spacing)
    generator = torch.Generator().manual_seed(seed)
    with writing(result) as put:
        cost = task.channels * file.shape[0] * task.coarse[1]
        for first, fields in common.progress(file.pieces(cost, gaps=True), None, "batch"):
            put(first, add_noise(_readings(file, fields, task, start), noise, generator))
    return result.array
