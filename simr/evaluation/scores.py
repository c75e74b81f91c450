"""Scores into arrays: all that the book may later ask of a model, without its weights."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from simr import metrics, spectral
from simr.evaluation.bundles import Arrays
from simr.sensors import Task, add_noise, rms
from simr.training.label_free import squared_residual

#: Maps readings `(batch, channels, y, x)` and their noise level to fields.
Predictor = Callable[[Tensor, float], Tensor]


def describe_fields(fields: Tensor, task: Task, cases: Sequence[int]) -> Arrays:
    """What needs no truth: mean spectra, snapshot POD, and the case studies with their own."""
    fields, picked = fields.double(), list(cases)
    energy, enstrophy = metrics.spectra(fields, task.sensors.quantity)
    arrays = {
        "energy": energy.mean(0),
        "enstrophy": enstrophy.mean(0),
        "snapshot_pod": metrics.snapshot_pod(fields),
        "case_fields": fields[picked].half(),
        "case_energy": energy[picked],
        "case_enstrophy": enstrophy[picked],
        "case_pod": metrics.pod(fields[picked].flatten(1, 2)),
    }
    return arrays | ({"divergence": metrics.divergence(fields)} if task.channels == 2 else {})


def describe_truth(modes: Tensor, task: Task, cases: Sequence[int]) -> Arrays:
    """`describe_fields` from vorticity modes, with their limit and the case studies' readings."""
    fields, limit = task.fields(modes), torch.tensor(spectral.limit_of(modes))
    return describe_fields(fields, task, cases) | {
        "case_readings": task.picture(task.observe(fields[list(cases)])),
        "limit": limit,
    }


def compare(prediction: Tensor, truth: Tensor, task: Task, cases: Sequence[int]) -> Arrays:
    """`describe_fields`, the scores of each sample, and the error by wavenumber and by place."""
    prediction, truth = prediction.double(), truth.double()
    error = prediction - truth
    own, true, shared, wrong = (
        metrics.cospectrum(a, b).mean(0)
        for a, b in ((prediction, prediction), (truth, truth), (prediction, truth), (error, error))
    )
    squares = error.square().mean((0, 1))
    y, x = (torch.minimum(torch.arange(n), torch.arange(n).flip(0)) for n in squares.shape)
    depth = torch.minimum(y[:, None], x).flatten()
    return {
        **describe_fields(prediction, task, cases),
        **{name: score(prediction, truth) for name, score in metrics.SCORES.items()},
        "error_by_wavenumber": (wrong / true).sqrt(),
        "coherence": shared / (own * true).sqrt(),
        "error_by_depth": (depth.bincount(squares.flatten()) / depth.bincount()).sqrt(),
    }


def noisy_readings(task: Task, truth: Tensor, level: float) -> tuple[Tensor, float]:
    """Readings with seeded noise of `level` times their rms, and its standard deviation."""
    readings = task.observe(truth)
    sigma = level * rms(readings)
    return add_noise(readings, sigma, torch.Generator().manual_seed(0)), sigma


def error_against_noise(
    predict: Predictor, task: Task, truth: Tensor, levels: Sequence[float], stated: bool
) -> Tensor:
    """The mean relative L2 at each noise level, which the model is told if `stated`."""
    trials = (noisy_readings(task, truth, level) for level in levels)
    fields = (predict(readings, sigma if stated else 0.0) for readings, sigma in trials)
    return torch.stack([metrics.rel_l2(field, truth).mean() for field in fields])


def equation_residual(
    predict: Predictor, task: Task, windows: Tensor, gap: float, limit: int
) -> Tensor:
    """The rms residual of equation 7 for each reconstructed window of true fields."""
    readings, sigma = noisy_readings(task, windows.flatten(0, 1), task.sensors.noise)
    fields = predict(readings, sigma).unflatten(0, windows.shape[:2])
    return squared_residual(task, fields.double(), gap, limit).sqrt()


def ensemble_scores(members: Tensor, truth: Tensor, task: Task) -> Arrays:
    """Per-sample scores of members `(member, sample, channels, y, x)`."""
    between = torch.ones(spectral.shape_of(truth), dtype=torch.bool)
    task.observe(between).fill_(False)
    mean, quantity = members.mean(0), task.sensors.quantity
    return {
        "rel_l2": metrics.rel_l2(mean, truth),
        "member_rel_l2": metrics.rel_l2(members, truth).mean(0),
        "spread": (members.var(0).mean((1, 2, 3)) / mean.square().mean((1, 2, 3))).sqrt(),
        "coverage": metrics.covered(members, truth)[..., between].double().mean((1, 2)),
        "crps": metrics.crps(members, truth).mean((1, 2, 3)),
        "enstrophy": metrics.spectra(members, quantity)[1].mean(0),
        "true_enstrophy": metrics.spectra(truth, quantity)[1],
    }
