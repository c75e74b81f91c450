"""Matching a file's sensors, as its coordinates state them, with a model's."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from simr.commands import common
from simr.errors import SimrError, require
from simr.files import FieldFile, Layout, Source, open_fields
from simr.inference import trained
from simr.inference.placement import REACH, Placement
from simr.inference.trained import TrainedModel
from simr.sensors import Task

#: Sensors that lie closer than this share of a fine cell are at the same place.
_SAME_PLACE = 0.01


def _has_units(task: Task) -> bool:
    """An open domain whose training data had no coordinates counts points."""
    return task.domain.lengths != task.domain.shape


def open_readings(
    source: Source, layout: Layout, task: Task, positions: Source | None
) -> FieldFile:
    """Open readings. Those of a model with scattered sensors need not state its positions again."""
    opened = partial(open_fields, source, layout, task.sensors.quantity, task.coarse, True)
    if positions is not None or not task.sensors.positions:
        return opened(positions)
    with suppress(SimrError):
        if (file := opened(None)).grid or file.positions is not None:
            return file
    return opened(task.positions)


def _check_shape(file: FieldFile, task: Task, name: str) -> None:
    quantity, flexible = task.sensors.quantity, trained.flexible_for(task)
    space = task.coarse[1:] if task.sensors.positions else task.coarse
    wanted = ", ".join(map(str, ("...", *[2] * (task.channels - 1), *space)))
    require(
        (file.quantity, file.shape) == (quantity, task.coarse),
        f"{name} takes {quantity} readings of shape ({wanted}), but {file.name} has shape "
        f"{tuple(file.sizes.values())}; simr sample takes readings of fine fields, and other "
        f"sensors need their coordinates or --positions, and {flexible}",
    )


def _check_extent(file: FieldFile, task: Task) -> None:
    """On an open domain, the sensors' cells need not end where the fine grid does."""
    domain, stride = task.domain, task.sensors.stride
    cells = (count * stride / size for count, size in zip(task.coarse, domain.shape, strict=True))
    height, width = (share * length for share, length in zip(cells, domain.lengths, strict=True))
    if _has_units(task):
        common.check_extent(file, replace(domain, lengths=(height, width)))


def _stated_positions(file: FieldFile, task: Task) -> Tensor | None:
    if file.positions is not None:
        return torch.from_numpy(file.positions)
    if file.grid is None or (not _has_units(task) and file.shape == task.coarse):
        return None
    return torch.cartesian_prod(*map(torch.from_numpy, file.grid.ticks(file.shape))).flip(1)


def moved_to(model: TrainedModel, file: FieldFile, name: str) -> TrainedModel:
    """A flexible model at the file's sensors. Without coordinates, they are the model's own."""
    task = model.network.task
    positions, quantity = _stated_positions(file, task), task.sensors.quantity
    if positions is None:
        _check_shape(file, task, name)
        return model
    require(file.quantity == quantity, f"{name} takes {quantity}, not {file.quantity}")
    there = task.at(positions)
    common.check_positions(there)
    if there.indices.shape == task.indices.shape and torch.allclose(
        there.indices, task.indices, rtol=0, atol=_SAME_PLACE
    ):
        return model
    return model.at(positions)


def placement_of(file: FieldFile, task: Task, name: str, check: bool) -> Placement:
    """How a file's grid lies to that of a model with fixed sensors."""
    require(
        "sensor" not in file.axes,
        f"{name} takes its own grid of sensors; scattered ones need {trained.flexible_for(task)}",
    )
    _check_shape(file, task, name)
    if check:
        _check_extent(file, task)
    if file.grid is None:
        return Placement(task)
    own, stated = task.positions[0].flip(0).numpy(), np.array(file.grid.origin)
    if task.flow is None:
        placed = check and _has_units(task) and not task.domain.periodic
        near = (np.abs(stated - own) <= REACH * np.array(file.grid.spacing)).all()
        require(
            near or not (placed and trained.knows_start(name)),
            f"the sensors of {file.name} start at x = {stated[1]:.4g}, y = {stated[0]:.4g}, and "
            f"those of {name} at x = {own[1]:.4g}, y = {own[0]:.4g}; sensors in other places need "
            f"{trained.flexible_for(task)}",
        )
        return Placement(task)
    placement = Placement.of(task, stated[0] - own[0])
    if abs(placement.rest) <= REACH:
        return placement
    require(
        not check,
        f"the sensors of {file.name} start at y = {stated[0]:.4g}, which against the forcing is "
        f"{abs(placement.rest):.2g} of their spacing from those of {name}, and it allows for "
        f"{REACH}; use {trained.flexible_for(task)}",
    )
    return replace(placement, rest=0.0)


def fine_origin(file: FieldFile, task: Task, flexible: bool) -> tuple[float, float]:
    """The result's start, which lies to the file's sensors as the model's grid does to its own."""
    if flexible or file.grid is None:
        return task.domain.start
    parts = zip(file.grid.origin, task.origin, task.domain.lengths, strict=True)
    y, x = (start - share * length for start, share, length in parts)
    return y, x


def sensor_name(file: FieldFile, index: int) -> str:
    """A reading's place in the file, counted from 0, from its index in a snapshot as read."""
    channel, row, column = map(int, np.unravel_index(index, (file.channels, *file.shape)))
    row = file.shape[0] - 1 - row if -2 in file.falling else row
    column = file.shape[1] - 1 - column if -1 in file.falling else column
    place = f"sensor {column}" if "sensor" in file.axes else f"row {row}, column {column}"
    return f"{'uv'[channel]} at {place}" if file.channels == 2 else place
