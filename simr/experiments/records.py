"""A benchmark of records, each with random sensors of its own, as at Re 1000."""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor

from simr import evaluation, metrics
from simr.data import Snapshots
from simr.evaluation import Arrays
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


def describe(task: Task, data: Snapshots, count: int, case: int) -> Arrays:
    """The statistics of the scored frames, and the sensors of the case study."""
    modes = frames(data, EVERY)
    fields, own = task.fields(modes).double(), sensors(task, count, case // modes.shape[1])
    return evaluation.describe_truth(modes.flatten(0, 1), own, [case]) | {
        "deviation": fields.std(),
        "kurtosis": (fields**4).mean() / fields.var() ** 2 - 3,
    }


def measure(network: Model, data: Snapshots, counts: tuple[int, ...], case: int) -> Arrays:
    """A model's scores with the first number of sensors, and its RMSE `(count, frame)` with each.

    Those under "member/" are of one draw from its ensemble.
    """
    task, generator = network.task, Generator(network.scale.device).manual_seed(0)
    truths = task.fields(frames(data, EVERY))
    truth = truths.flatten(0, 1)

    def estimates(estimate: Callable[[Model, Tensor], Tensor], count: int) -> Tensor:
        placed = (network.at(sensors(task, count, n).positions) for n in range(len(truths)))
        pairs = zip(placed, truths, strict=True)
        return torch.cat([estimate(model, model.task.observe(true)) for model, true in pairs])

    fields = [estimates(reconstruction.predict, count) for count in counts]
    arrays = evaluation.compare(fields[0], truth, task, [case])
    arrays["fresh_rel_l2"], arrays["counts"] = arrays["rel_l2"].clone(), torch.tensor(counts)
    arrays["rmse"] = torch.stack([metrics.mse(field, truth).sqrt() for field in fields])
    if network.draws:
        drawn = estimates(
            lambda at, given: reconstruction.draw(at, given, 1, generator)[0], counts[0]
        )
        arrays["member/rmse"] = metrics.mse(drawn, truth).sqrt()
        arrays["member/enstrophy"] = metrics.spectra(drawn)[1].mean(0)
    return arrays
