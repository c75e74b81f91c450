"""4D-Var along a record: the searches that one window needs, and one window after another."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from simr.errors import require
from simr.inference.assimilation.diagnosis import MOST_ERROR, diagnose
from simr.inference.assimilation.problem import SPAN, Fit, Guess, Guesser, Problem, Tick
from simr.inference.assimilation.search import Search
from simr.runtime import devices
from simr.sensors import rms

#: In the book's sweep, fits begin to fail at Re 400.
MOST_REYNOLDS = 500
#: The unknowns grow as its square, and the time as its sixth power.
MOST_WAVENUMBER = 12
#: A window holds at most so many frames and readings, which keeps its derivatives within 2 GB.
_MOST_FRAMES, _MOST_READINGS = 100, 2**16
#: The disc and the solver's limit suit Reynolds numbers within this factor of the assumed one.
_SAME_REYNOLDS = 1.25
#: Noise below this share of the readings' rms makes no difference to a guess.
_QUIET = 0.01
#: The unknowns' rms, in prior deviations, is below 1 on validation records. Above this, the guess
#: was worse than it claimed, as for a flow that is unlike the network's training data.
_MISLED = 1.5
#: The doubt in a state from the window before, for each unit of its estimated error. It is
#: generous, since both windows use the readings that they share.
_DOUBT = 10.0


def no_guess(readings: Tensor, noise: float) -> None:
    """The guesser of a search that starts from nothing."""


def _window(problem: Problem, readings: Tensor, guesser: Guesser, tick: Tick) -> Fit:
    """Fit readings `(frame, channels, sensor)`: from a guess, and if that misleads from nothing."""
    require(readings.nan_to_num().any(), "all readings in a window are zero or missing")

    def attempt(problem: Problem, guess: Guess | None, start: Tensor | None) -> tuple[Fit, bool]:
        search = Search(problem, readings, guess, start)
        search.fit(tick)
        fit = diagnose(search)
        return fit, bool(guess) and (fit.error > MOST_ERROR or rms(search.run.z) > _MISLED)

    noise = problem.noise or 0.0
    guess = guesser(readings[0], noise)
    fit, misled = attempt(problem, guess, None)
    # The fit may show that the guess read an outlier, or assumed another noise or another flow.
    other_noise = abs(fit.noise - noise) > max(noise / 2, _QUIET * rms(readings))
    other_flow = abs(math.log(fit.reynolds / problem.flow.reynolds)) > math.log(_SAME_REYNOLDS)
    misread = guess and guess.spread is not None and (other_noise or fit.outliers[0].any())
    if other_flow or (misread and fit.error <= MOST_ERROR):
        guess = guesser(readings[0].masked_fill(fit.outliers[0], math.nan), fit.noise)
        found = problem.at_reynolds(min(fit.reynolds, MOST_REYNOLDS))
        fit, misled = attempt(found, guess, fit.states[0])
    if not misled:
        return fit
    cold = _window(problem, readings, no_guess, tick)
    return fit if cold.fault else cold


def window_starts(frames: int, gap: float, readings: int) -> list[int]:
    """The first frames of windows that overlap by half. The last ends with the record."""
    wanted = min(round(SPAN / gap) + 1, _MOST_FRAMES, _MOST_READINGS // readings)
    length = min(frames, max(3, wanted))
    return [*range(0, frames - length, length // 2), frames - length]


def fit_record(
    problem: Problem,
    read: Callable[[int, int], Tensor],
    frames: int,
    guesser: Guesser = no_guess,
    tick: Tick = lambda: None,
) -> Iterator[Fit]:
    """Fit a record by 4D-Var, in windows that overlap by half, each started from the one before.

    Args:
        problem: How the record was made.
        read: Gives the readings `(frame, channels, sensor)` from one frame up to another.
        frames: The record's length.
        guesser: Guesses the record's first frame. By default the search starts from nothing.
        tick: Called after each step of the search.

    Yields:
        Each window's fit, cut to its new frames: the late ones, which are the accurate ones.
    """
    flow, task = problem.flow, problem.task
    require(frames >= 3, f"assimilation needs at least 3 frames, not {frames}")
    require(
        flow.reynolds <= MOST_REYNOLDS and flow.wavenumber <= MOST_WAVENUMBER,
        f"assimilation is limited to --reynolds {MOST_REYNOLDS} and --wavenumber {MOST_WAVENUMBER}",
    )
    starts = window_starts(frames, problem.gap, task.channels * len(task.positions))
    length, done = frames - starts[-1], 0
    for start, following in zip(starts, [*starts[1:], starts[-1]], strict=True):
        with torch.no_grad(), devices.reused_memory():
            fit = _window(problem, read(start, start + length).float(), guesser, tick)
        yield fit.since(done - start)
        done, guesser = start + length, _carried(fit, following - start)
        if not fit.fault:
            problem = problem.at_reynolds(min(fit.reynolds, MOST_REYNOLDS))


def _carried(fit: Fit, frame: int) -> Guesser:
    guess = Guess(fit.states[frame], doubt=min(1.0, _DOUBT * fit.errors[frame].item()))
    return lambda readings, noise: guess
