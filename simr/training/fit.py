"""The one way from an untrained model and its examples to a trained one."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from simr.inference.guard import Guard
from simr.inference.trained import TrainedModel
from simr.models import Model
from simr.runtime import devices, distributed, storage
from simr.training.loop import Objective, Recipe, Record, train


@dataclass(frozen=True)
class Phase:
    """What to learn from, what to choose the best epoch by, and for how long.

    Without a `recipe`, the model learns only what has a closed form. What `monitor` returns is
    recorded after each epoch, and decides nothing.
    """

    training: Objective
    validation: Objective
    recipe: Recipe | None
    monitor: Callable[[Model], Record] | None = None


@torch.no_grad()
def prepare(model: Model, phase: Phase, readings: Tensor) -> None:
    """Normalize a model to typical `readings`, and set whatever needs no gradients."""
    with devices.true_float32():
        model.eval().normalize_to(readings)
        phase.training.teach(model)
        phase.validation.tune(model)


def fit(
    model: Model,
    phases: Mapping[str, Phase],
    about: Mapping[str, Any],
    checkpoints: Path | None = None,
    *,
    independent: int | None = None,
    prepared: bool = False,
    report: Callable[[str], None] = print,
) -> TrainedModel:
    """Normalize a model, train it, fit its error bars, and fit the check on its input.

    Args:
        model: It is trained in place.
        phases: Each is run in turn, and its losses are recorded under its name.
        about: The settings, for the model's card. Checkpoints of other settings are not resumed.
        checkpoints: A folder for checkpoints, which `discard` empties once the model is safe.
        independent: About how many of the examples differ, if they are frames of few runs.
        prepared: The model keeps its normalization and its statistics.
        report: It gets a line for each epoch, in the first process alone.
    """
    first = next(iter(phases.values()))
    readings = first.training.typical_readings(model.task)
    if not prepared:
        prepare(model, first, readings)
    record = {**about, "provenance": storage.provenance(model.scale.device)}
    for name, phase in phases.items():
        if phase.recipe is None:
            continue
        key = storage.digest([name, about, asdict(phase.recipe), asdict(model.task), model.options])
        path = checkpoints / f"checkpoint-{key}.safetensors" if checkpoints else None
        record[name] = []
        for epoch in train(
            model, phase.training, phase.validation, phase.recipe, path, phase.monitor
        ):
            record[name].append(epoch)
            if distributed.is_main():
                report(
                    f"epoch {epoch['epoch']} of {phase.recipe.epochs}: training loss "
                    f"{epoch['train']:.4g}, validation {epoch['validation']:.4g}"
                )
    with torch.no_grad(), devices.true_float32():
        first.validation.calibrate(model.eval())
    normalized = model.normalized(readings, 0.0)[0].cpu()
    guard = Guard.fit(
        normalized, min(len(readings), independent or len(first.training)), model.task
    )
    return TrainedModel(model, guard, record)


def discard(checkpoints: Path) -> None:
    """Delete a folder's checkpoints, which at full size take gigabytes."""
    for path in checkpoints.glob("checkpoint-????????????.safetensors"):
        path.unlink()
