"""Judging a fit: its error, its noise, its outliers, and whether to trust it.

All come from the Gaussian posterior of the linearized problem, whose covariance is
P = (JᵀJ + I)⁻¹ for the weighted Jacobian J. The constants were set on validation records of
about 30 kinds, and the book measures the result on others.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from simr.errors import require
from simr.inference.assimilation import verdicts
from simr.inference.assimilation.problem import Fit, Problem
from simr.inference.assimilation.search import FREE, Search
from simr.inference.assimilation.tangent import SETTINGS
from simr.inference.assimilation.verdicts import MOST_ERROR, beyond, late
from simr.sensors import rms

#: What lies this many deviations out is not chance.
_SIGNIFICANT = 6.0
#: A smaller share, of a setting or of the readings' rms, is not worth an error or a name.
_NOTABLE = 0.05
#: The smallest scales come in patches, where they have this many times their mean variance.
_PATCHY = 6.0
#: Outliers are rare. Where a larger share of the readings is far off, the fit is wrong.
_MOST_OUTLIERS = 0.1
#: A field's error is at least this share of a left-out sensor's, whatever the posterior says.
_HELD_OUT_SHARE = 0.5
#: The draws from the posterior that measure how far the problem is from linear, and how often
#: that is measured: it widens the posterior, which in turn makes it larger.
_DRAWS, _ROUNDS = 2, 2


def _root(normal: Tensor) -> Tensor:
    """A matrix S with S Sᵀ = P."""
    lower = torch.linalg.cholesky_ex(normal).L
    return torch.linalg.solve_triangular(lower, torch.eye(len(lower)).to(lower), upper=False).T


def _nonlinear(search: Search, root: Tensor) -> Tensor:
    """The variance `(frame, 1)` by which the posterior's draws miss their linear readings.

    Readings cannot pin the field down more closely than this, however exact they are.
    """
    run, generator = search.run, torch.Generator().manual_seed(0)
    draws = (torch.randn(_DRAWS, len(root), generator=generator).to(root) @ root.T).float()
    states = torch.stack([search.solve(run.z + z, len(run.states)).states for z in draws])
    linear = search.disc.modes((search.derivatives @ draws.T).movedim(-1, 0))
    miss = search.problem.task.power(states - run.states - linear).mean(0)
    return miss.nan_to_num(search.size**2).clamp(max=search.size**2)[:, None]


def _with_free_settings(search: Search, normal: Tensor, pull: Tensor) -> tuple[Tensor, Tensor]:
    """The step that the fit would take if no setting were given, and each setting's deviation."""
    widen = torch.ones_like(pull)
    widen[-len(SETTINGS) :] = FREE / search.deviations[-len(SETTINGS) :]
    z, identity = search.run.z, torch.eye(len(pull)).to(pull)
    root = _root(widen[:, None] * (normal - identity) * widen + identity)
    step = root @ (root.T @ (widen * (pull + z) - z / widen))
    return (widen * step).float(), FREE * root[-len(SETTINGS) :].norm(dim=1)


def _noise_and_held_out(search: Search, weights: Tensor, kept: Tensor) -> tuple[float, Tensor]:
    """The deviation of the misfit's white part, and each sensor's misfit were it left out.

    Both need each sensor's block H of the matrix J P Jᵀ. Noise of variance σ² leaves a misfit r
    with covariance σ²(I − H), so r(t)² − r(t) r(t + 1) measures σ² and hardly sees an error that
    changes slowly. The misfit of a sensor that is left out is (I − H)⁻¹ r.
    """
    scaled, normal, pull = search.normal_equations(weights)
    root, frames = _root(normal), len(weights)

    def by_sensor(values: Tensor) -> Tensor:
        """From `(frame, channels × sensor, ...)` to `(sensor, channels × frame, ...)`."""
        return values.unflatten(1, (search.problem.task.channels, -1)).transpose(0, 2).flatten(1, 2)

    whitened = by_sensor((scaled @ root).unflatten(0, weights.shape))
    left = torch.eye(whitened.shape[1]).to(root) - whitened @ whitened.mT
    # The misfit at the minimum, which the search may have stopped short of.
    misfit = search.run.misfit.nan_to_num() - search.jacobian @ (root @ (root.T @ pull)).float()
    misfit, weights, kept = map(by_sensor, (misfit, weights, kept))
    held_out = torch.linalg.solve_ex(left, (misfit * weights).double()).result / weights
    pairs = (
        kept[:, :-1] & kept[:, 1:] & (torch.arange(1, kept.shape[1]).to(kept.device) % frames > 0)
    )
    seen = misfit[kept].square().sum() - (misfit[:, :-1] * misfit[:, 1:])[pairs].sum()
    expected = left.diagonal(0, 1, 2)[kept].sum() - left.diagonal(1, 1, 2)[pairs].sum()
    return (seen / expected).abs().sqrt().item(), held_out[kept]


def _wrong_setting(problem: Problem, changes: Tensor, deviations: Tensor) -> str | None:
    """Name the setting that the readings contradict most, given its logarithm's best change."""
    scores = changes.abs() / deviations * (changes.abs() > _NOTABLE)
    scores[0] *= not problem.estimate_reynolds
    worst = int(scores.argmax())
    if not scores[worst] > _SIGNIFICANT:
        return None
    name, given = SETTINGS[worst], (problem.flow.reynolds, problem.gap)[worst]
    return (
        f"the readings contradict --{name} {given:g}, and point to about "
        f"{given * math.exp(changes[worst]):.2g}; "
        + ("correct it, or give --reynolds auto", "give the time between frames")[worst]
    )


def diagnose(search: Search) -> Fit:
    """The result of a finished search.

    A frame's error has three independent parts: the posterior's spread, carried to that frame;
    the modes outside the disc; and how far the field would move if the settings were free.
    """
    require(search.run.states.isfinite().all(), verdicts.BLEW_UP)
    search.linearize()
    problem, run, size, variance = search.problem, search.run, search.size, search.variance()
    bound = _SIGNIFICANT * (variance + _PATCHY * search.unresolved()).sqrt()
    outliers = run.misfit.abs() > bound.clamp(min=_NOTABLE * size)
    outliers &= outliers.sum() <= _MOST_OUTLIERS * run.misfit.isfinite().sum()
    weights, kept = search.weights(variance) * ~outliers, late(run.misfit) & ~outliers
    noise, held_out = _noise_and_held_out(search, weights, kept)

    _, normal, pull = search.normal_equations(weights)
    step, deviations = _with_free_settings(search, normal, pull)
    for _ in range(_ROUNDS):
        weights = search.weights(variance + _nonlinear(search, _root(normal))) * ~outliers
        _, normal, _ = search.normal_equations(weights)
    spread = search.derivatives @ _root(normal).float()
    squares = (spread.square().sum(-1) + (search.derivatives @ step) ** 2) @ search.unit_power
    errors = ((squares + search.unresolved()[:, 0]) / search.problem.task.power(run.states)).sqrt()
    errors = errors.nan_to_num(math.inf)

    misfit = beyond(rms(run.misfit[kept]), rms(search.unresolved().sqrt().expand_as(kept)[kept]))
    # An rms of n values is uncertain by 1/√(2n) of itself.
    most_noise = noise * (1 + _SIGNIFICANT / 2 / math.sqrt(2 * max(int(kept.sum()), 1)))
    held_out_error = beyond(rms(held_out), most_noise) / size
    outliers = outliers.unflatten(1, (problem.task.channels, -1))
    fault = verdicts.unexplained(problem, misfit, most_noise, size)
    fit = Fit(run.states, errors, outliers, run.reynolds, noise, held_out_error, fault)
    fit = replace(fit, errors=errors * max(1.0, _HELD_OUT_SHARE * held_out_error / fit.error))
    changes = (step * search.deviations)[-len(SETTINGS) :]
    wrong = _wrong_setting(problem, changes, deviations) if fit.error <= MOST_ERROR else None
    return verdicts.determined(replace(fit, fault=wrong or fault))
