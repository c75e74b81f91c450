"""Training on a user's readings and the flow's equation, without any fine field."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from simr import models
from simr.commands import common
from simr.commands.times import gap_of, records
from simr.commands.training import starters
from simr.commands.training.data import Request, split
from simr.errors import require
from simr.files import FieldFile
from simr.inference.trained import TrainedModel
from simr.sensors import Domain, Sensors, Task
from simr.training.fit import Phase
from simr.training.label_free import RESIDUAL_LIMIT, SENSOR_WEIGHT, SHORT_GAP, Kind, LabelFree
from simr.training.loop import mean_loss

#: Readings further apart than this, about a turn of an eddy, say little about each other.
_LONGEST_GAP = 1.0


def _task(file: FieldFile, asked: Request) -> Task:
    """The fine grid has a row at y = 0, as the equation does, and one at each row of sensors."""
    require(asked.factor, "--label-free needs --factor: how many times as fine the field is")
    require(file.shape[0] == file.shape[1], "--label-free needs a square grid of sensors")
    common.check_extent(file, Domain(file.shape))
    factor, offset, start = asked.factor or 1, asked.offset or 0, 0.0
    size = factor * file.shape[0]
    common.check_count("--factor", factor, 1024 // file.shape[0], least=2)
    if file.grid:
        first, step = file.grid.origin[0] % (2 * math.pi), 2 * math.pi / size
        offset, start = round(first / step) % size, file.grid.origin[1]
        require(
            offset < factor and abs(math.remainder(first, step)) < 0.01 * step,
            f"the first sensors of {file.name} are at y = {first:.4g}, which is not among the "
            f"first {factor} rows of a {size}² grid from y = 0; choose another --factor",
        )
        start -= offset * step
    sensors = Sensors(file.quantity, factor, offset, asked.noise or 0.0)
    return Task(Domain((size, size), start=(0.0, start)), sensors, asked.flow)


def _windows(readings: Tensor, order: Tensor, places: Tensor, frames: int) -> Tensor:
    """All runs of `frames` consecutive, complete frames among the snapshots `places`."""
    index = order.unfold(1, frames, 1).flatten(0, 1)
    usable = torch.isin(index, places) & readings.flatten(1).isfinite().all(1)[index]
    require(usable.all(1).any(), "there are too few consecutive, complete frames to hold some out")
    return readings[index[usable.all(1)]]


def train(
    file: FieldFile, asked: Request, gap: float | None
) -> tuple[TrainedModel, dict[str, float]]:
    """The model, and its held-out loss beside that of interpolation."""
    architecture = asked.model or "sensornet"
    require(asked.flow, "--label-free needs the flow's equation; give --kolmogorov RE")
    require(
        architecture in ("sensornet", "picnn", "srcnn"),
        "--label-free trains sensornet, picnn or srcnn",
    )
    require(asked.positions is None, "--label-free needs a grid of sensors, not --positions")
    task, order, gap = _task(file, asked), records(file.lead), gap_of(file, gap)
    require(
        0 < gap <= _LONGEST_GAP, f"the gap must be positive and at most {_LONGEST_GAP:g}, not {gap}"
    )
    require(order.shape[1] >= 2, f"{file.name} has no consecutive frames: (record, time, 2, y, x)")

    # These are the book's settings for its own label-free runs.
    exact, top = architecture == "sensornet", (task.domain.shape[0] - 1) // 2
    kind: Kind = "residual-norm" if exact else "physics-informed"
    limit = min(top, 2 * file.shape[0] - 1 if exact else RESIDUAL_LIMIT)
    weight, frames = SENSOR_WEIGHT, 2
    options = {"blocks": 5, "factor": 4} if exact else {"limit": limit}
    if task.sensors.noise or gap > 1.01 * SHORT_GAP:
        kind, weight, frames = "forecast", 1.0, min(3, order.shape[1])
        limit = min(limit, max(15, 3 * file.shape[0] // 2))
    (places, rule), readings = split(file.lead), file.read(gaps=True).float()
    learn, validate, test = (
        LabelFree(
            _windows(readings, order, part, frames).to(asked.device), kind, gap, limit, weight
        )
        for part in places
    )
    asked.announce(task, f"{kind} loss", rule, (learn, validate, test), "windows")
    network = starters.new_model(
        architecture, task, len(learn), asked.seed, **options | asked.options
    )
    recipe = asked.recipe(architecture, 1500, False)
    assert recipe
    phase = Phase(
        learn, validate, replace(recipe, mixed=False, batch=asked.batch or (16 if exact else 1))
    )
    model = asked.fit(network, phase, False, split=rule, loss=kind, gap=gap)
    rival = models.build("divergence-free", task).to(asked.device)
    rival.normalize_to(learn.typical_readings(task))
    return model, {
        "model": mean_loss(network, test, 16),
        "divergence-free": mean_loss(rival, test, 16),
    }
