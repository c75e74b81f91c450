"""`simr score`."""

import math
import warnings
from dataclasses import replace

import numpy as np

from simr import metrics
from simr.commands import common
from simr.errors import require
from simr.files import FieldFile, Layout, Source, open_fields

Summary = dict[str, float | None]
#: The numbers that SSIM holds for each one of a field, by which the pieces shrink.
_COST = 8


def _summary(values: np.ndarray) -> Summary:
    names = ("mean", "std", "median", "min", "max")
    values = values[~np.isnan(values)]
    with np.errstate(invalid="ignore"):
        numbers = {n: float(getattr(np, n)(values)) if len(values) else math.nan for n in names}
    return {name: number if math.isfinite(number) else None for name, number in numbers.items()}


def _check_places(guess: FieldFile, true: FieldFile) -> None:
    both = f"{guess.name} and {true.name}"
    shapes = [
        (*(n for n in f.lead.values() if n > 1), *[2] * (f.channels - 1), *f.shape)
        for f in (guess, true)
    ]
    require(
        shapes[0] == shapes[1],
        f"{guess.name} has shape {shapes[0]}, but {true.name} has {shapes[1]}",
    )
    named = [[axis for axis in f.lead if not axis.startswith("axis")] for f in (guess, true)]
    shared = [[axis for axis in a if axis in b] for a, b in (named, named[::-1])]
    require(shared[0] == shared[1], f"{both} have their leading axes in different orders")
    if guess.grid and true.grid:
        ticks = (grid.ticks(true.shape) for grid in (guess.grid, true.grid))
        for axis, a, b, step in zip("yx", *ticks, true.grid.spacing, strict=True):
            require(
                np.allclose(a, b, rtol=0, atol=0.1 * step),
                f"{both} have different coordinates: {axis} runs from {a[0]:.5g} to {a[-1]:.5g}, "
                f"and from {b[0]:.5g} to {b[-1]:.5g}",
            )
    if guess.positions is not None and true.positions is not None:
        slack = 1e-4 * np.ptp(true.positions)
        alike = np.allclose(guess.positions, true.positions, rtol=0, atol=slack)
        require(alike, f"{both} have different sensors, or list them in different orders")


def _check_times(guess: FieldFile, true: FieldFile) -> None:
    if guess.times is None or true.times is None:
        return
    dated = guess.epoch is not None and true.epoch is not None
    a, b = guess.times + ((guess.epoch or 0) - (true.epoch or 0)) * dated, true.times
    require(len(a) == len(b), f"{guess.name} has {len(a)} times, but {true.name} has {len(b)}")
    slack = 0.05 * np.abs(np.diff(b)).min() if len(b) > 1 else 1e-6 * (1 + abs(b[0]))
    first = int((np.abs(a - b) > slack).argmax())
    require(
        abs(a[first] - b[first]) <= slack,
        f"{guess.name} and {true.name} have different times: frame {first} is at {a[first]:.8g} "
        f"and at {b[first]:.8g}",
    )


def _turn(guess: FieldFile, true: FieldFile) -> tuple[int, ...]:
    """The axes along which the prediction must be turned round to match the truth.

    A file whose coordinates fall is read turned round. An array without coordinates may follow
    the file or the reading of it, and only its values can tell which.
    """
    falling = () if guess.grid and true.grid else (*{*guess.falling} ^ {*true.falling},)
    if not falling:
        return ()
    a, b = (file.read(0, 8, gaps=True) for file in (guess, true))
    if (a.flip(falling) - b).square().nanmean() >= (a - b).square().nanmean():
        return ()
    stated, bare = (true, guess) if true.falling else (guess, true)
    warnings.warn(
        f"{bare.name} has no coordinates, and is taken to follow the falling ones of {stated.name}",
        stacklevel=3,
    )
    return falling


def score(
    prediction: Source,
    truth: Source,
    layout: Layout | None = None,
    truth_layout: Layout | None = None,
) -> dict[str, Summary | int]:
    """Relative L2, MSE, PSNR and SSIM of each sample, summed up over the samples.

    Args:
        prediction: The estimated fields. They may be missing only where the truth is.
        truth: The true fields, at the same points and times. Its gaps are never filled.
        layout: Describes both sources.
        truth_layout: Describes the truth instead.

    Returns:
        Each score's mean, std, median, min and max; the number of `samples` that have any truth;
        and the number of true values that are `missing` and left out. A figure that does not
        exist, such as the PSNR of a perfect prediction or the SSIM of a grid below 7×7, is None.
    """
    truth_layout = replace(truth_layout or layout or Layout(), fill_gaps=False)
    guess = open_fields(prediction, layout, scattered=True)
    true = open_fields(truth, truth_layout, guess.quantity, guess.shape, scattered=True)
    if true.channels != guess.channels:
        guess = open_fields(prediction, layout, true.quantity, true.shape, scattered=True)
    _check_places(guess, true)
    _check_times(guess, true)
    values = {name: np.full(len(true), math.nan) for name in metrics.SCORES}
    turn, samples, missing = _turn(guess, true), 0, 0
    cost = _COST * true.channels * math.prod(true.shape)
    pieces = zip(guess.pieces(cost, gaps=True), true.pieces(cost, gaps=True), strict=True)
    for (start, a), (_, b) in common.progress(pieces, None, "batch"):
        a, known = a.flip(turn), ~b.isnan().flatten(1)
        zero = known.any(1) & ~b.nan_to_num().flatten(1).any(1)
        require(
            not zero.any(),
            f"snapshot {start + zero.int().argmax()} of {true.name} is zero, so it has no relative "
            "error",
        )
        require(
            not (a.isnan().flatten(1) & known).any(),
            f"{guess.name} has NaN or rejected values where the truth is known; replace them by "
            "their nearest neighbours with --fill-gaps",
        )
        samples, missing = samples + int(known.any(1).sum()), missing + int((~known).sum())
        for name, measure in metrics.SCORES.items():
            if name != "ssim" or min(true.shape) >= 7:
                values[name][start : start + len(b)] = measure(a, b)
    require(samples, f"every value of {true.name} is missing")
    return {**{n: _summary(v) for n, v in values.items()}, "samples": samples, "missing": missing}
