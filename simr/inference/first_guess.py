"""Where 4D-Var starts: a shipped network's reconstruction, if one fits the flow and the sensors."""

from collections.abc import Callable

import torch
from torch import Tensor

from simr import spectral
from simr.inference import reconstruction, trained
from simr.inference.assimilation import Guess, Problem
from simr.inference.trained import TrainedModel
from simr.sensors import Task


def _fits(task: Task, problem: Problem) -> bool:
    own, given = task.positions, problem.task.positions
    alike = (task.flow, task.channels, own.shape) == (
        problem.flow,
        problem.task.channels,
        given.shape,
    )
    return alike and torch.allclose(own, given, atol=1e-3)


def learned_guess(problem: Problem, device: torch.device) -> Callable[[Tensor], Guess | None]:
    """A map from a window's readings to a guess of its first frame, or to None for a cold start.

    It gives None if no model fits, if the first frame has gaps, or if it is unusual for the model.
    """
    names = [name for name in trained.shipped_models() if name.endswith("-sensornet")]
    tasks = {name: trained.task_of(name) for name in names}
    name = next((name for name, task in tasks.items() if _fits(task, problem)), None)
    model = TrainedModel.for_noise(name, problem.noise, device)[0] if name else None

    def guess(readings: Tensor) -> Guess | None:
        if model is None or model.guard is None or not readings[0].isfinite().all():
            return None
        network, task = model.network, model.network.task
        first = readings[:1].float().unflatten(-1, task.coarse)
        if model.guard.flags(
            (first / network.scale).cpu(), problem.noise / network.scale.item()
        ).any():
            return None
        field = reconstruction.predict(network, first, problem.noise, (48, 48))
        best = task.vorticity(field, 23)[0].to(device)
        if not network.options["spread"] or problem.estimate_reynolds:
            return Guess(best)
        generator = torch.Generator(device).manual_seed(0)
        members = reconstruction.draw(network, first, 64, generator, problem.noise, (48, 48))
        return Guess(best, spectral.to_modes(members[:, 0, 0], 23).std(0).to(device))

    return guess
