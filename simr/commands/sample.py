"""`simr sample`."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from simr.commands import common
from simr.errors import require
from simr.files import FieldFile, Layout, Output, Source, check_output, open_fields, writing
from simr.inference import trained
from simr.runtime import storage
from simr.sensors import Task, add_noise


def _measured(file: FieldFile, fields: Tensor, task: Task) -> Tensor:
    """The fields as the sensors' quantity, on a grid that they can read."""
    if not task.domain.periodic:
        return fields[..., : task.domain.shape[0], : task.domain.shape[1]]
    if file.quantity != task.sensors.quantity:
        return task.fields(common.vorticity_modes(file, fields), file.shape)
    common.check_periodic(file, fields)
    return fields


def sample(
    source: Source,
    output: str | Path | None = None,
    *,
    like: str | Path,
    noise: float = 0.0,
    seed: int = 0,
    layout: Layout | None = None,
) -> np.ndarray | None:
    """The readings that the sensors of the model `like` would take of fine fields.

    A periodic field may be on any grid, and a known flow's may be the other quantity. `noise` is
    the standard deviation of Gaussian noise to add.
    """
    task = trained.task_of(like)
    domain, quantity, stride = task.domain, task.sensors.quantity, task.sensors.stride
    file = open_fields(source, layout, quantity, domain.shape)
    check_output(output, file.paths)
    common.check_noise(noise)
    require(
        file.quantity == quantity
        or (task.flow and layout and layout.quantity)
        or (task.flow and file.channels == 2),
        f"{like} reads {quantity}, and {file.name} has {file.channels} component(s); a velocity is "
        "(..., 2, y, x), and a known flow's vorticity is converted with --quantity vorticity",
    )
    rows, columns = file.shape
    fits = (rows // stride, columns // stride) == task.coarse
    if domain.periodic:
        fits = rows * domain.shape[1] == columns * domain.shape[0] and rows >= 2 * task.coarse[0]
    require(
        fits,
        f"{file.name} is {common.size_text(file.shape)}, but {like} samples fine fields like "
        f"{common.size_text(domain.shape)}",
    )
    common.check_extent(file, domain, None if domain.periodic else domain.shape)
    start = file.grid.origin if file.grid else (0.0, 0.0)
    y, x = (
        first + share * length
        for first, share, length in zip(start, task.origin, domain.lengths, strict=True)
    )
    about = {
        "command": "sample",
        "source": file.name,
        "like": str(like),
        "noise": noise,
        "seed": seed,
    }
    about |= storage.provenance(torch.device("cpu"))
    grid, generator = (
        common.grid_of(domain, task.coarse, (y, x)),
        torch.Generator().manual_seed(seed),
    )
    result = Output(output, file.lead, quantity, task.coarse, grid, about, file.labels, file.dtype)
    result.name = None if task.flow else file.scalar_name
    with writing(result) as put:
        for first, fields in file.pieces():
            put(first, add_noise(task.observe(_measured(file, fields, task)), noise, generator))
    return result.array
