"""The filter's first frame: 4D-Var on all modes, by L-BFGS through the solver."""

import math

import torch
from torch import Tensor

from simr import solver, spectral
from simr.flow import Equation
from simr.inference.assimilation.gains import STEP, Gain
from simr.inference.assimilation.problem import Problem, Tick

#: Each stage's window in turnover times, its share of the filter's limit, and its iterations.
#: Short windows keep the search out of local minima, and few modes make a step cheap.
STAGES = ((0.9, 0.4, 8), (2.3, 0.4, 15), (4.6, 0.4, 15), (4.6, 0.6, 40))
#: A window is read at no more frames than this.
_MOST_FRAMES = 48
#: The noise that the misfit is whitened for, as a share of its variance.
_NUGGET = 0.1
#: A step allows for a flow that is faster than the first frame's by this factor.
_SPEED_MARGIN = 1.1


def frames_in(turnovers: float, problem: Problem, modes: Tensor) -> int:
    """How many frames span so many turnover times of a field, 1 / its rms vorticity each."""
    rate = max(spectral.mean_square(modes).sqrt().item(), 1.0)
    return max(2, math.ceil(turnovers / rate / problem.gap))


def _stage(
    problem: Problem, guess: Tensor, readings: Tensor, size: float, iterations: int, tick: Tick
) -> Tensor:
    """Lower the misfit to `readings`. The search is cut short, and so needs no prior term."""
    every = math.ceil(len(readings) / _MOST_FRAMES)
    task, readings, gap = problem.task, readings[::every], every * problem.gap
    equation, gain = Equation(problem.flow, guess), Gain(task, STEP, guess)
    steps = solver.stable_steps(equation, gap, _SPEED_MARGIN * equation.speed(guess))
    # Whitening counts a cluster of sensors once. Later frames are further from linear.
    root, fading = gain.kriging.root(_NUGGET**0.5), torch.linspace(0, -1, len(readings)).exp()
    prior = STEP.prior(task, guess, 1)
    z = readings.new_zeros(len(prior), requires_grad=True)
    search = torch.optim.LBFGS(
        [z], max_iter=iterations, max_eval=iterations + 2, line_search_fn="strong_wolfe"
    )

    def first() -> Tensor:
        return guess + spectral.to_modes(prior.synthesize(z)[0], equation.limit)

    def cost() -> Tensor:
        tick()
        states = [first()]
        while len(states) < len(readings):
            states.append(solver.integrate(equation, states[-1], gap, steps))
        misfit = (readings - task.read(torch.stack(states)).flatten(1)).where(
            readings.isfinite(), 0
        )
        # A misfit far beyond the readings' size has no pull (Geman and McClure's loss).
        misfit = misfit * (1 + (misfit / size) ** 2).rsqrt()
        white = torch.linalg.solve_triangular(root, misfit.T, upper=False)
        total = (white * fading.to(white)).square().sum() / len(readings)
        z.grad = torch.autograd.grad(total, z)[0].nan_to_num(0, 0, 0)
        return total.detach().nan_to_num(size**2 * white.numel())

    search.step(cost)
    return first().detach()


def refined(problem: Problem, guess: Tensor, readings: Tensor, size: float, tick: Tick) -> Tensor:
    """The first frame's modes, from a guess and readings `(frame, reading)` of rms `size`."""
    limit = spectral.limit_of(guess)
    for turnovers, share, iterations in STAGES:
        guess = spectral.with_limit(guess, max(round(share * limit), 2 * problem.flow.wavenumber))
        window = readings[: frames_in(turnovers, problem, guess)]
        guess = _stage(problem, guess, window, size, iterations, tick)
    return spectral.with_limit(guess, limit)
