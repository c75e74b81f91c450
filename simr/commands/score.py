"""`simr score`."""

import math

import numpy as np
import torch

from simr import metrics
from simr.commands import common
from simr.errors import require
from simr.files import FieldFile, Layout, Source, open_fields

Summary = dict[str, float | None]


def _summary(values: torch.Tensor) -> Summary:
    array = values.numpy()
    with np.errstate(invalid="ignore"):
        numbers = {
            name: float(getattr(np, name)(array))
            for name in ("mean", "std", "median", "min", "max")
        }
    return {name: number if math.isfinite(number) else None for name, number in numbers.items()}


def _check_match(guess: FieldFile, true: FieldFile) -> None:
    shapes = [
        (*(n for n in f.lead.values() if n > 1), *[2] * (f.channels - 1), *f.shape)
        for f in (guess, true)
    ]
    require(
        shapes[0] == shapes[1],
        f"{guess.name} has shape {shapes[0]}, but {true.name} has {shapes[1]}",
    )
    shared = [
        [axis for axis in a.lead if axis in b.lead] for a, b in ((guess, true), (true, guess))
    ]
    require(
        shared[0] == shared[1],
        f"{guess.name} and {true.name} have their leading axes in different orders",
    )
    if guess.grid and true.grid:
        pairs = zip(
            guess.grid.ticks(guess.shape),
            true.grid.ticks(true.shape),
            true.grid.spacing,
            strict=True,
        )
        alike = all(np.allclose(a, b, rtol=0, atol=0.1 * step) for a, b, step in pairs)
        require(alike, f"{guess.name} and {true.name} have different coordinates")


def score(
    prediction: Source,
    truth: Source,
    layout: Layout | None = None,
    truth_layout: Layout | None = None,
) -> dict[str, Summary | int]:
    """Relative L2, MSE, PSNR and SSIM of each sample, summed up over the samples.

    `layout` describes both sources, unless `truth_layout` is given. A figure that does not exist,
    such as the PSNR of a perfect prediction or the SSIM of a grid below 7×7, is None.
    """
    guess = open_fields(prediction, layout)
    true = open_fields(truth, truth_layout or layout, guess.quantity, guess.shape)
    if true.channels > guess.channels:
        guess = open_fields(prediction, layout, true.quantity, true.shape)
    _check_match(guess, true)
    values = {
        name: torch.full((len(true),), math.nan, dtype=torch.float64) for name in metrics.SCORES
    }
    for (start, a), (_, b) in common.progress(
        zip(guess.pieces(), true.pieces(), strict=True), None, "batch"
    ):
        zero = (~b.flatten(1).any(1)).nonzero()[:1, 0].tolist()
        require(
            not zero,
            f"snapshot {start + sum(zero)} of {true.name} is zero, so it has no relative error",
        )
        for name, measure in metrics.SCORES.items():
            if name != "ssim" or (min(true.shape) >= 7 and metrics.dynamic_range(b).all()):
                values[name][start : start + len(b)] = measure(a, b)
    return {**{name: _summary(value) for name, value in values.items()}, "samples": len(true)}
