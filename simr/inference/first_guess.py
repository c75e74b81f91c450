"""Where assimilation starts: the best shipped model's reconstruction, if one knows the flow."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from simr.inference import reconstruction, trained
from simr.inference.assimilation import Guess, Guesser, Problem
from simr.inference.trained import TrainedModel
from simr.sensors import Task

#: The grid that a guess is read on, and the modes that it holds. The solver soon grows finer ones.
_GRID, _LIMIT = (48, 48), 23
#: The members that give each mode's spread, to about 6%. Their covariances do not help.
_MEMBERS = 64
#: Sensors that lie closer than this, in the domain's units, are at the same place.
_SAME_PLACE = 1e-3


def _same_sensors(first: Task, second: Task) -> bool:
    own, given = first.positions, second.positions
    return own.shape == given.shape and torch.allclose(own, given, atol=_SAME_PLACE)


def _too_noisy(card: dict[str, Any], noise: float) -> bool:
    return noise / card["normalization"]["scale"] > card["noise_range"][1] + trained.SPARE_NOISE


def learned_guess(problem: Problem, device: torch.device) -> Guesser:
    """Guess a frame with a shipped model of the problem's flow and of its very sensors.

    One that was trained for the noise comes first, then the one with the lowest error on its card.
    Without any, there is no guess. A model for any sensors is not moved to others: on a layout
    that leaves holes its spread is too small, and would hide that the field is not determined.
    """
    task, load = problem.task, cache(partial(TrainedModel.load, device=device))
    cards = {}
    for folder in (trained.SHIPPED / name for name in trained.shipped_models()):
        card = trained.read_card(folder)
        own = Task.from_dict(card["task"])
        alike = (own.flow, own.channels, own.sensors.rule) == (task.flow, task.channels, "point")
        if alike and _same_sensors(own, task):
            cards[folder] = card

    def guess(readings: Tensor, noise: float) -> Guess | None:
        if not cards or readings.isnan().any():
            return None
        folder = min(
            cards, key=lambda f: (_too_noisy(cards[f], noise), cards[f]["scores"]["rel_l2"])
        )
        network = load(folder).network
        frame = readings[None].unflatten(-1, network.task.coarse)
        best = task.vorticity(reconstruction.predict(network, frame, noise, _GRID), _LIMIT)[0]
        if not network.draws or problem.estimate_reynolds or _too_noisy(cards[folder], noise):
            return Guess(best.to(device))
        generator = torch.Generator(device).manual_seed(0)
        members = reconstruction.draw(network, frame, _MEMBERS, generator, noise, _GRID)
        return Guess(best.to(device), task.vorticity(members[:, 0], _LIMIT).std(0).to(device))

    return guess
