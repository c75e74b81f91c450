"""`simr train`."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Generator

from simr import metrics, models
from simr.commands import common
from simr.commands.training_data import FileFields, augmentation, content_hash, split, task_for
from simr.errors import require
from simr.experiments.presets import STARTERS
from simr.files import Layout, Source, open_fields
from simr.inference import reconstruction, trained
from simr.inference.guard import Guard
from simr.inference.trained import TrainedModel
from simr.models import Model
from simr.runtime import devices, distributed, storage
from simr.sensors import Sensors, Task
from simr.training import loop, supervised


def _parent(model: str) -> Model | None:
    """The model to fine-tune, or None if `model` names an architecture."""
    if model in STARTERS:
        return None
    require(
        model in trained.shipped_models() or (Path(model) / trained.CARD).is_file(),
        f"unknown model {model!r}; give one of {', '.join(STARTERS)}, or a trained model",
    )
    parent = TrainedModel.load(model).network
    require(parent.architecture in STARTERS, f"{parent.architecture} cannot be fine-tuned")
    return parent


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _inherit(parent: Model, task: Task, name: str) -> Model:
    """A model for the user's task with a trained model's weights, but not its flow or ensemble."""
    old = parent.task
    require(
        (old.channels, old.domain.shape, old.coarse)
        == (task.channels, task.domain.shape, task.coarse),
        f"{name} is for {old.sensors.quantity} from {common.size_text(old.coarse)} to "
        f"{common.size_text(old.domain.shape)}, unlike this data; train a new one with --model "
        f"{parent.architecture}",
    )
    options = {
        key: value for key, value in parent.options.items() if key not in ("spread", "limit")
    }
    network = models.build(parent.architecture, task, **options)
    own, theirs = network.state_dict(), parent.state_dict()
    network.load_state_dict(
        {k: theirs[k] if theirs[k].shape == v.shape else v for k, v in own.items()}
    )
    return network


def _held_out_scores(network: Model, fields: FileFields) -> dict[str, float]:
    """The mean relative L2 of the model and of each interpolation that the domain allows."""
    task, generator = network.task, Generator(fields.device).manual_seed(0)
    names = ["aligned-bicubic", *["fourier"] * task.domain.periodic]
    rivals = {"model": network} | {
        name: models.build(name, task).to(fields.device) for name in names
    }
    totals = dict.fromkeys(rivals, 0.0)
    for index in torch.arange(len(fields), device=fields.device).split(16):
        truth, readings, sigma = supervised.Supervised(fields).examples(network, index, generator)
        for name, rival in rivals.items():
            guess = reconstruction.predict(rival, readings, sigma.max().item())
            totals[name] += metrics.rel_l2(guess, truth.cpu()).sum().item() / len(fields)
    return totals


def train(
    data: Source,
    output: str | Path,
    *,
    model: str | Path,
    factor: int | None = None,
    offset: int | None = None,
    noise: float | None = None,
    periodic: bool | None = None,
    shifts: str = "",
    kolmogorov: float | None = None,
    steps: int = 1000,
    batch: int | None = None,
    rate: float | None = None,
    seed: int = 0,
    options: dict[str, Any] | None = None,
    layout: Layout | None = None,
    device: str = "cpu",
    report: Callable[[str], None] = print,
) -> dict[str, float]:
    """Train an architecture, or fine-tune a trained model, on fine fields; save it in `output`.

    Sensors read every `factor`-th point (8 by default) from `offset`, with `noise` as a fraction
    of their rms. The domain is `periodic` if the data looks it. No symmetry is assumed: `shifts`
    ("x", "y" or "xy") or `kolmogorov` (a Reynolds number) declares some. A run that was killed
    resumes. Returns the mean relative L2 on held-out snapshots, of the model and of interpolation.
    """
    folder, where, parent = Path(output), devices.resolve(device), _parent(str(model))
    require(
        not (folder / trained.CARD).exists(),
        f"{folder} holds a model already; choose another folder",
    )
    require(not folder.is_file(), f"{folder} is a file; give a folder")
    require(not (parent and options), "a trained model keeps its options; leave out --option")
    require(steps >= 1, f"--steps must be 1 or more, not {steps}")
    report = report if distributed.is_main() else lambda _: None
    file = open_fields(data, layout, parent.task.sensors.quantity if parent else None)
    (places, rule), content = split(file.lead), content_hash(file)
    sensors = parent.task.sensors if parent else Sensors(file.quantity, 8)
    sensors = replace(
        sensors, **_given(quantity=file.quantity, stride=factor, offset=offset, noise=noise)
    )
    task = task_for(file, places[0], sensors, periodic, kolmogorov)

    defaults, recipe = STARTERS[parent.architecture if parent else str(model)]
    if parent:
        network, recipe = _inherit(parent, task, str(model)), replace(recipe, rate=recipe.rate / 3)
    else:
        network = models.build(str(model), task, seed, **defaults | (options or {}))
    recipe = replace(recipe, epochs=min(10, steps), steps=math.ceil(steps / 10), seed=seed)
    recipe = replace(recipe, **_given(batch=batch, rate=rate))
    learn = FileFields(file, places[0], task, where, augmentation(task, shifts))
    validate, test = (FileFields(file, part, task, where) for part in places[1:])
    report(
        f"{common.size_text(task.coarse)} → {common.size_text(task.domain.shape)}, "
        f"{'periodic' if task.domain.periodic else 'not periodic'}; split by {rule}: "
        f"{len(learn)} training, {len(validate)} validation and {len(test)} test snapshots"
    )

    readings = learn.typical_readings(seed)
    network.to(where).normalize_to(readings)
    # Users' snapshots are often frames of one run, so their number overstates their variety.
    guard = Guard.fit(network.normalized(readings, 0.0)[0].cpu(), min(len(readings), 200))
    about: dict[str, Any] = {"model": str(model), "data": content, "split": rule, "shifts": shifts}
    about |= {"recipe": asdict(recipe), "history": []}
    settings = storage.digest([about, asdict(task), network.options])
    checkpoint = folder / f"checkpoint-{settings}.safetensors"
    objectives = supervised.Supervised(learn), supervised.Supervised(validate)
    for record in loop.train(network, *objectives, recipe, checkpoint):
        about["history"].append(record)
        report(loop.progress_line(record, recipe))
    scores = _held_out_scores(network, test)
    about["provenance"] = storage.provenance(where)
    if distributed.is_main():
        TrainedModel(network, guard, about, {"held_out_rel_l2": scores}).save(folder)
        checkpoint.unlink()
    distributed.wait()
    return scores
