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


def _same_sensors(card: dict[str, Any], task: Task) -> bool:
    own, given = Task.from_dict(card["task"]).positions, task.positions
    return own.shape == given.shape and torch.allclose(own, given, atol=_SAME_PLACE)


def _too_noisy(card: dict[str, Any], noise: float) -> bool:
    return noise / card["normalization"]["scale"] > card["noise_range"][1] + trained.SPARE_NOISE


def learned_guess(problem: Problem, device: torch.device) -> Guesser:
    """Guess a frame with a shipped model of the problem's flow and quantity.

    A model of the same sensors comes before one that takes any, then one that was trained for the
    noise, then the one with the lowest error on its card. Without any, there is no guess.
    """
    task, load = problem.task, cache(partial(TrainedModel.load, device=device))
    cards = {}
    for folder in (trained.SHIPPED / name for name in trained.shipped_models()):
        card = trained.read_card(folder)
        own = Task.from_dict(card["task"])
        if (own.flow, own.channels, own.sensors.rule) == (task.flow, task.channels, "point"):
            cards[folder] = card

    def rank(card: dict[str, Any], noise: float) -> tuple[bool, bool, float]:
        return not _same_sensors(card, task), _too_noisy(card, noise), card["scores"]["rel_l2"]

    def guess(readings: Tensor, noise: float) -> Guess | None:
        if readings.isnan().all():
            return None
        for folder, card in sorted(cards.items(), key=lambda item: rank(item[1], noise)):
            network = load(folder).network
            if network.flexible:
                network = network.at(task.positions)
            elif not _same_sensors(card, task) or readings.isnan().any():
                continue
            frame = readings[None].unflatten(-1, network.task.coarse)
            best = task.vorticity(reconstruction.predict(network, frame, noise, _GRID), _LIMIT)
            if not network.draws or problem.estimate_reynolds or _too_noisy(card, noise):
                return Guess(best[0].to(device))
            generator = torch.Generator(device).manual_seed(0)
            members = reconstruction.draw(network, frame, _MEMBERS, generator, noise, _GRID)
            return Guess(
                best[0].to(device), task.vorticity(members[:, 0], _LIMIT).std(0).to(device)
            )
        return None

    return guess
