"""A whole record, by the method that suits it."""

from collections.abc import Callable, Iterator

from torch import Tensor

from simr.errors import require
from simr.inference.assimilation import filtering, windows
from simr.inference.assimilation.problem import Fit, Guesser, Problem, Tick

#: At this Reynolds number, the filter's start takes about 1 GB.
MOST_REYNOLDS = 2000
#: The unknowns of `windows` grow as its square, and their time as its sixth power.
MOST_WAVENUMBER = 12


def fit_record(
    problem: Problem,
    read: Callable[[int, int], Tensor],
    frames: int,
    guesser: Guesser = windows.no_guess,
    tick: Tick = lambda: None,
) -> Iterator[Fit]:
    """Fit a record, one stretch of frames after another.

    Args:
        problem: How the record was made.
        read: Gives the readings `(frame, channels, sensor)` from one frame up to another.
        frames: The record's length.
        guesser: Guesses the first frame for 4D-Var, which by default starts from nothing.
        tick: Called after each step.
    """
    flow = problem.flow
    require(frames >= 3, f"assimilation needs at least 3 frames, not {frames}")
    require(
        flow.reynolds <= MOST_REYNOLDS and flow.wavenumber <= MOST_WAVENUMBER,
        f"assimilation is limited to --reynolds {MOST_REYNOLDS} and --wavenumber {MOST_WAVENUMBER}",
    )
    if flow.reynolds > windows.MOST_REYNOLDS:
        return filtering.filter_record(problem, read, frames, tick)
    return windows.fit_windows(problem, read, frames, guesser, tick)
