"""4D-Var along a record: the searches that one window needs, and one window after another."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from simr.inference.assimilation.diagnosis import diagnose
from simr.inference.assimilation.problem import SPAN, Fit, Guess, Guesser, Problem, Tick
from simr.inference.assimilation.search import Search
from simr.inference.assimilation.verdicts import MOST_ERROR
from simr.runtime import devices
from simr.sensors import rms

#: In the book's sweep, fits begin to fail at Re 400. At Re 200 they still beat the filter.
MOST_REYNOLDS = 500
#: Bounds on a window's frames and readings that keep each of its arrays within about 1 GB. A
#: frame's derivatives grow as the Reynolds number, so the first is on frames × Re.
_MOST_FRAMES_BY_REYNOLDS, _MOST_READINGS = 16_000, 2**16
#: Below this, the disc and the solver's limit no longer shrink.
_LEAST_REYNOLDS = 20.0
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
    other_flow &= fit.reynolds <= MOST_REYNOLDS
    misread = guess and guess.spread is not None and (other_noise or fit.outliers[0].any())
    if other_flow or (misread and fit.error <= MOST_ERROR):
        guess = guesser(readings[0].masked_fill(fit.outliers[0], math.nan), fit.noise)
        fit, misled = attempt(problem.at_reynolds(fit.reynolds), guess, fit.states[0])
    if not misled:
        return fit
    cold = _window(problem, readings, no_guess, tick)
    return fit if cold.fault else cold


def window_starts(problem: Problem, frames: int) -> list[int]:
    """The first frames of windows that overlap by half. The last ends with the record."""
    task, reynolds = problem.task, max(problem.flow.reynolds, _LEAST_REYNOLDS)
    most = _MOST_FRAMES_BY_REYNOLDS / reynolds, _MOST_READINGS / task.channels / len(task.positions)
    length = min(frames, max(3, round(min(SPAN / problem.gap, *most)) + 1))
    return [*range(0, frames - length, length // 2), frames - length]


def fit_windows(
    problem: Problem, read: Callable[[int, int], Tensor], frames: int, guesser: Guesser, tick: Tick
) -> Iterator[Fit]:
    """4D-Var in windows that overlap by half, each started from the one before.

    Each window's fit is cut to its new frames: the late ones, which are the accurate ones. The
    arguments are those of `fit_record`.
    """
    starts = window_starts(problem, frames)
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
