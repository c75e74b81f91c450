"""What a method of assimilation is given, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from simr.errors import require
from simr.flow import Flow
from simr.sensors import Task

#: The length of a window, in time units: well within the flow's time of predictability.
SPAN = 3.0


@dataclass(frozen=True)
class Problem:
    """How a record was made.

    Args:
        task: The sensors and the flow.
        gap: The time between frames.
        noise: The readings' standard deviation, in their units, or None if it is unknown.
        estimate_reynolds: Whether the flow's Reynolds number is only where the search starts.
    """

    task: Task
    gap: float
    noise: float | None = None
    estimate_reynolds: bool = False

    def __post_init__(self) -> None:
        require(
            0 < self.gap <= SPAN, f"the gap must be positive and at most {SPAN:g}, not {self.gap}"
        )
        require(
            self.noise is None or 0 <= self.noise < math.inf,
            f"the noise must be zero or more, not {self.noise}",
        )

    @property
    def flow(self) -> Flow:
        """The task's flow."""
        assert self.task.flow, "assimilation needs the flow's equation"
        return self.task.flow

    def at_reynolds(self, reynolds: float) -> "Problem":
        """The same problem at another Reynolds number."""
        return replace(self, task=replace(self.task, flow=replace(self.flow, reynolds=reynolds)))


@dataclass(frozen=True)
class Guess:
    """Where the search for a window's first frame starts.

    Args:
        modes: Vorticity modes.
        spread: Each mode's rms error, if it is known.
        doubt: Otherwise, the error as a share of the error of guessing zero.
    """

    modes: Tensor
    spread: Tensor | None = None
    doubt: float = 1.0


#: Turns a frame's readings `(channels, sensor)` and their noise into a guess, if it can.
Guesser = Callable[[Tensor, float], Guess | None]
#: Called after each step of a search, so that the caller can show progress.
Tick = Callable[[], object]


@dataclass(frozen=True)
class Fit:
    """The result for consecutive frames.

    Args:
        states: Vorticity modes, `(frame, ky, kx)`.
        errors: The estimated relative L2 error of the measured quantity's field, `(frame,)`.
        outliers: Which readings were left out, `(frame, channels, sensor)`.
        reynolds: The Reynolds number, as given or estimated.
        noise: The standard deviation of the misfit's white part.
        held_out_error: The error at a sensor that is left out of the fit, beyond the noise, as a
            share of the readings' rms.
        fault: Why the fit must not be trusted, and what to do about it; None for a good fit.
    """

    states: Tensor
    errors: Tensor
    outliers: Tensor
    reynolds: float
    noise: float
    held_out_error: float
    fault: str | None

    @property
    def error(self) -> float:
        """The mean estimated error over the later half of the frames."""
        return self.errors[len(self.errors) // 2 :].mean().item()

    def since(self, frame: int) -> "Fit":
        """The same fit without the frames before `frame`."""
        states, errors, outliers = (a[frame:] for a in (self.states, self.errors, self.outliers))
        return replace(self, states=states, errors=errors, outliers=outliers)
