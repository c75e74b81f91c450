"""A benchmark of records, each with random sensors of its own, as at Re 1000."""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor

from simr import evaluation, metrics
from simr.data import Snapshots
from simr.evaluation import Arrays
from simr.experiments.settings import Splits
from simr.inference import reconstruction
from simr.models import Model
from simr.sensors import Task

#: A model of one frame is scored on every so many frames. Those between are nearly the same.
EVERY = 8


def frames(data: Snapshots, every: int = 1) -> Tensor:
    """A data set's trajectories, `(record, frame, ky, kx)`."""
    return data.modes.unflatten(0, (-1, data.sampling.per_trajectory))[:, ::every]


def sensors(task: Task, count: int, record: int) -> Task:
    """The task with a record's `count` sensors, at distinct random points of the grid."""
    generator, (rows, columns) = Generator().manual_seed(100 * count + record), task.domain.shape
    points = torch.randperm(rows * columns, generator=generator)[:count].double()
    shares = torch.stack([points % columns / columns, points // columns / rows], 1)
    return task.at(2 * math.pi * shares)


def groups(
    task: Task, splits: Splits, fields: Tensor, layout: int = 0
) -> list[tuple[Task, Tensor]]:
    """Fields in groups that share their sensors, each with its task.

    A record is a group, with the number of sensors `splits.scattered[layout]`. Without scattered
    sensors, all fields are one.
    """
    if not splits.scattered:
        return [(task, fields)]
    parts = enumerate(fields.split(_length(splits)))
    return [(sensors(task, splits.scattered[layout], n), part) for n, part in parts]


def _length(splits: Splits) -> int:
    return len(range(0, splits.fresh.sampling.per_trajectory, EVERY))


def sensors_of(task: Task, splits: Splits, field: int) -> Task:
    """The task with the sensors of one test field."""
    return (
        sensors(task, splits.scattered[0], field // _length(splits)) if splits.scattered else task
    )


def describe(task: Task, splits: Splits, modes: Tensor, case: int) -> Arrays:
    """The statistics of the scored frames, and the sensors of the case study."""
    fields = task.fields(modes).double()
    return evaluation.describe_truth(modes, sensors_of(task, splits, case), [case]) | {
        "deviation": fields.std(),
        "kurtosis": (fields**4).mean() / fields.var() ** 2 - 3,
    }


def measure(network: Model, splits: Splits, modes: Tensor, case: int) -> Arrays:
    """A model's scores with the first number of sensors, and its RMSE `(count, frame)` with each.

    Those under "member/" are of one draw from its ensemble.
    """
    task, generator = network.task, Generator(network.scale.device).manual_seed(0)
    truth, counts = task.fields(modes), splits.scattered

    def estimates(estimate: Callable[[Model, Tensor], Tensor], layout: int = 0) -> Tensor:
        pairs = groups(task, splits, truth, layout)
        return torch.cat([estimate(network.at(t.positions), t.observe(true)) for t, true in pairs])

    fields = [estimates(reconstruction.predict, layout) for layout in range(len(counts))]
    arrays = evaluation.compare(fields[0], truth, task, [case])
    arrays["fresh_rel_l2"], arrays["counts"] = arrays["rel_l2"].clone(), torch.tensor(counts)
    arrays["rmse"] = torch.stack([metrics.mse(field, truth).sqrt() for field in fields])
    if network.draws:
        drawn = estimates(lambda at, given: reconstruction.draw(at, given, 1, generator)[0])
        arrays["member/rmse"] = metrics.mse(drawn, truth).sqrt()
        arrays["member/enstrophy"] = metrics.spectra(drawn)[1].mean(0)
    return arrays
