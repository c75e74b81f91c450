"""The models and recipes that `simr train` starts from."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from simr import models
from simr.commands import common
from simr.errors import require
from simr.experiments.presets import NARROW
from simr.inference import trained
from simr.models import Model
from simr.sensors import Task
from simr.training.loop import Recipe

_ADAM = Recipe(batch=4, rate=3e-3, halve_every=None)
_MUON = replace(_ADAM, batch=16, rate=6e-3, optimizer="muon", decay=0.05)
#: Each architecture's options and recipe, as the book's laptop runs have them. An aligned input
#: helps all four networks of the SIMR-NO paper.
STARTERS: dict[str, tuple[dict[str, Any], Recipe | None]] = {
    "pod": ({}, None),
    "probenet": ({}, _MUON),
    "sensornet": ({}, _MUON),
    **{name: (options | {"aligned": True}, _ADAM) for name, options in NARROW.items()},
    "picnn": (NARROW["picnn"], replace(_ADAM, optimizer="muon")),
}
#: Fine-tuning takes this share of the learning rate, so that it forgets little.
_GENTLE = 0.05
#: The most numbers in a POD's modes: 256 MiB.
_POD_VALUES = 2**26


def parent_of(model: str | None) -> Model | None:
    """The model to fine-tune, or None if `model` names an architecture."""
    if model is None or model in STARTERS:
        return None
    require(
        model in trained.shipped_models() or (Path(model) / trained.CARD).is_file(),
        f"unknown model {model!r}; give one of {', '.join(STARTERS)}, or a trained model",
    )
    parent = trained.TrainedModel.load(model).network
    require(
        STARTERS.get(parent.architecture, (None, None))[1],
        f"{parent.architecture} cannot be fine-tuned; train a new one with --model pod",
    )
    return parent


def recipe_for(architecture: str, steps: int, tuning: bool, **given: Any) -> Recipe | None:
    """An architecture's recipe, as ten epochs of `steps` in all, with the settings `given`."""
    recipe = STARTERS[architecture][1]
    if recipe is None:
        return None
    recipe = replace(recipe, epochs=min(10, steps), steps=math.ceil(steps / 10))
    recipe = replace(recipe, rate=recipe.rate * _GENTLE) if tuning else recipe
    return replace(recipe, **{name: value for name, value in given.items() if value is not None})


def new_model(architecture: str, task: Task, snapshots: int, seed: int, **options: Any) -> Model:
    """An untrained model. A POD gets no more modes than the snapshots and memory allow."""
    defaults = dict(STARTERS[architecture][0])
    if most := models.defaults_of(architecture).get("rank"):
        values = task.channels * math.prod(task.domain.shape)
        defaults["rank"] = max(1, min(most, snapshots, _POD_VALUES // values))
    return models.build(architecture, task, seed, **defaults | options)


def heir(parent: Model, task: Task, name: str) -> Model:
    """A model for the user's task with a trained model's weights.

    With the parent's flow it is the parent, ensemble and all. Otherwise it keeps what still fits.
    """
    old = parent.task
    require(
        (old.channels, old.domain.shape) == (task.channels, task.domain.shape)
        and (parent.flexible or old.coarse == task.coarse),
        f"{name} is for {old.sensors.quantity} from {common.size_text(old.coarse)} to "
        f"{common.size_text(old.domain.shape)}, unlike this data; train a new one with --model "
        f"{parent.architecture}",
    )
    alike = task.flow and task.origin == old.origin
    lost = () if alike else ("spread", "limit")
    options = {key: value for key, value in parent.options.items() if key not in lost}
    network = models.build(parent.architecture, task, **options)
    own, theirs = network.state_dict(), parent.state_dict()
    fitting = {k: v for k, v in theirs.items() if k in own and own[k].shape == v.shape}
    network.load_state_dict(own | fitting)
    network.noise_range = (task.sensors.noise, max(task.sensors.noise, parent.noise_range[1]))
    return network
