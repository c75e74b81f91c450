"""The measures and the refusals that both methods of assimilation share."""

import math
from dataclasses import replace

from torch import Tensor

from simr.errors import require
from simr.inference.assimilation.problem import Fit, Problem
from simr.sensors import rms

#: A record does not determine the field if the later frames' estimated error passes this.
MOST_ERROR = 0.2
#: The misfit that the noise may leave unexplained, as a share of the readings' rms.
TOLERANCE = 0.02
#: Several times the flow's usual top speed.
MOST_SPEED = 20.0
BLEW_UP = "the solver blew up; check --amplitude, and that the readings are in the equation's units"
#: A stated noise may be this many times too small.
_UNDERSTATED = 1.25
#: It may be alike from frame to frame, as a wrong fit's misfit is, up to this share of their rms.
_MOST_COLOURED = 0.1
#: A white misfit above this share of their rms is taken for noise only if the user says so.
_MOST_UNSTATED = 0.3
#: Readings this large are ten times the vorticity at Re 1000, and too fast for the solver's steps.
_LARGEST = 50.0
#: A forcing of amplitude 1 keeps the flow far larger than this, even at Re 1.
_SMALLEST = 1e-4
#: The median size of a standard Gaussian.
_MEDIAN = 0.6745


def typical(values: Tensor) -> float:
    """The rms of Gaussian values with this median size. Outliers and NaNs do not move it."""
    return values.abs().nanmedian().item() / _MEDIAN


def clipped_rms(values: Tensor) -> float:
    """The rms, with the largest twentieth cut down so that no spike counts."""
    return rms(values.abs().clamp(max=values.abs().nanquantile(0.95)))


def late(values: Tensor) -> Tensor:
    """Which of the values `(frame, reading)` are in the later half of the frames that have any."""
    seen = values.isfinite().any(1).cumsum(0)
    return values.isfinite() & (seen > seen[-1] // 2)[:, None]


def beyond(total: float, explained: float) -> float:
    """What is left of an rms when an independent part is taken out."""
    return math.sqrt(max(total**2 - explained**2, 0))


def checked_size(problem: Problem, readings: Tensor) -> float:
    """The `clipped_rms` of readings, if they can be the flow's."""
    require(
        typical(readings) > 0,
        "most readings in a window are zero, or all are missing; write a missing reading as NaN",
    )
    require(
        _SMALLEST * abs(problem.flow.amplitude) < typical(readings) < _LARGEST,
        f"the readings are about {typical(readings):.2g}, where 1 is usual; give them in the "
        "equation's units",
    )
    return clipped_rms(readings)


def unexplained(problem: Problem, misfit: float, white: float, size: float) -> str | None:
    """Say why the noise cannot explain a misfit, whose white part is at most `white`."""
    stated = _MOST_UNSTATED * size if problem.noise is None else _UNDERSTATED * problem.noise
    coloured = 0.0 if problem.noise is None else _MOST_COLOURED * size
    if beyond(misfit, min(stated, math.hypot(white, coloured))) <= TOLERANCE * size:
        return None
    start = f"the fit misses the readings by {misfit:.2g}, or {misfit / size:.0%} of their rms"
    if beyond(misfit, white) <= TOLERANCE * size and misfit < size:
        return f"{start}, at random; give --noise {misfit:.2g} if they are so noisy, or add sensors"
    return (
        f"{start}, in a pattern that noise does not explain; check the order of x and y (--axes), "
        "the direction of time, the sensors' positions, the units, --gap, --reynolds and the "
        "forcing, or add sensors"
    )


def determined(fit: Fit) -> Fit:
    """The fit, with a fault if it has none and its estimated error is too large."""
    if fit.fault or fit.error <= MOST_ERROR:
        return fit
    fault = (
        f"the readings do not determine the field, whose error would be about {fit.error:.0%} (at "
        f"most {MOST_ERROR:.0%} is allowed); add sensors, spread them over the whole domain, or "
        "give a longer record"
    )
    return replace(fit, fault=fault)
