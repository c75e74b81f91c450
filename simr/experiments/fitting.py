"""From the settings of a run to its trained model."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Generator, Tensor

from simr import models, spectral
from simr.data import SimulatedFields
from simr.experiments.settings import Labels, Run, Windows
from simr.experiments.workspace import Workspace
from simr.inference.guard import Guard
from simr.inference.trained import TrainedModel
from simr.models import Model
from simr.runtime import distributed
from simr.sensors import add_noise, rms
from simr.training import label_free, supervised
from simr.training.loop import Objective, Recipe, Record, mean_loss, progress_line, train

Histories = dict[str, list[Record]]


def sensor_windows(space: Workspace, run: Run, windows: Windows, data: str) -> Tensor:
    """What the sensors record of a simulation: all that a label-free run ever gets from it."""
    snapshots = space.data(data)
    readings = snapshots.readings(run.task, windows.window).to(space.device)
    sigma = run.task.sensors.noise * rms(readings)
    return add_noise(readings, sigma, space.generator(snapshots.sampling.seed))


def _label_free(windows: Windows, readings: Tensor) -> Objective:
    common = readings, windows.window.gap, windows.limit
    if windows.loss == "residual-norm":
        return label_free.ResidualNorm(*common)
    weighted: dict[str, Callable[..., Objective]] = {
        "physics-informed": label_free.PhysicsInformed,
        "sensors": label_free.SensorMisfit,
        "forecast": label_free.Forecast,
    }
    return weighted[windows.loss](*common, windows.weight)


def _fields(
    space: Workspace, run: Run, labels: Labels, modes: Tensor, augment: bool
) -> SimulatedFields:
    shape = (labels.grid, labels.grid) if labels.grid else None
    return SimulatedFields(modes.to(space.device), run.task, shape, augment)


def _labelled(
    space: Workspace, run: Run, labels: Labels, kind: type[supervised.Supervised]
) -> tuple[supervised.Supervised, supervised.Supervised]:
    """Training and validation objectives. A run with few labels validates on as few."""
    training = space.data(labels.data).modes[: labels.count]
    validation = space.data(f"{run.flow_name}-validation").modes[: labels.count]
    return (
        kind(
            _fields(space, run, labels, training, labels.augment),
            labels.measure,
            labels.extra_noise,
        ),
        kind(_fields(space, run, labels, validation, False), labels.measure),
    )


@dataclass(frozen=True)
class _Blend:
    """A loss on labels plus a loss on half as many two-frame windows, drawn at random."""

    labelled: Objective
    windows: Objective
    factor: float

    def __len__(self) -> int:
        return len(self.labelled)

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        count = (len(index) + 1) // 2
        drawn = torch.randint(len(self.windows), (count,), generator=generator, device=index.device)
        physics = self.windows.loss(model, drawn, generator)
        return self.labelled.loss(model, index, generator) + self.factor * physics


def _test_monitor(space: Workspace, run: Run, labels: Labels) -> Callable[[Model], Record]:
    """The validation loss's twin on the test set. It is recorded, and decides nothing."""
    fields = _fields(space, run, labels, space.test_set(run.flow_name).modes, False)
    return lambda model: {
        "test": mean_loss(model, supervised.Supervised(fields, labels.measure), 16)
    }


def _loop(
    space: Workspace,
    run: Run,
    phase: str,
    model: Model,
    objectives: tuple[Objective, Objective],
    recipe: Recipe,
    monitor: Callable[[Model], Record] | None = None,
) -> list[Record]:
    checkpoint = (
        space.folder / "checkpoints" / f"{run.name}-{space.fingerprint(run)}-{phase}.safetensors"
    )
    history = []
    for record in train(model, *objectives, recipe, checkpoint, monitor):
        history.append(record)
        if distributed.is_main():
            print(f"{run.name}, {progress_line(record, recipe)}", flush=True)
    return history


def _draws(space: Workspace, fields: SimulatedFields, passes: int) -> Iterator[Tensor]:
    generator = space.generator(0)
    for index in torch.arange(len(fields), device=space.device).repeat(passes).split(256):
        yield fields(index, generator)


def _typical_readings(space: Workspace, run: Run, labels: Labels) -> Tensor:
    """Readings of the training fields' symmetric copies, for the normalization and the guard."""
    modes = space.data(labels.data).modes[: labels.count]
    modes = modes[:: 1 + len(modes) // 20_000].to(space.device)
    size = 2 * spectral.limit_of(modes) + 2
    fields = SimulatedFields(modes, run.task, (size, size), augment=True)
    return torch.cat([run.task.observe(f) for f in _draws(space, fields, 1 + 8000 // len(modes))])


def _prepare(model: Model, readings: Tensor) -> Guard:
    model.normalize_to(readings)
    return Guard.fit(model.normalized(readings, 0.0)[0].cpu(), len(readings))


def _fit_without_labels(space: Workspace, run: Run, model: Model) -> tuple[Guard, Histories]:
    """Normalization, the guard, training and the choice of checkpoint all see readings alone."""
    assert run.windows and run.recipe
    learn, validate = (sensor_windows(space, run, run.windows, d) for d in run.training_data)
    guard = _prepare(model, learn[:, 0])
    objectives = _label_free(run.windows, learn), _label_free(run.windows, validate)
    return guard, {"history": _loop(space, run, "main", model, objectives, run.recipe)}


def _fit_with_labels(
    space: Workspace, run: Run, labels: Labels, model: Model
) -> tuple[Guard, Histories]:
    windows = sensor_windows(space, run, run.windows, run.windows.data) if run.windows else None
    guard = _prepare(
        model, _typical_readings(space, run, labels) if windows is None else windows[:, 0]
    )
    model.noise_range = (run.task.sensors.noise, max(run.task.sensors.noise, labels.extra_noise))
    if isinstance(model, models.Linear):
        modes = space.data(labels.data).modes.to(space.device)
        model.solve(_draws(space, SimulatedFields(modes, run.task, model.grid, labels.augment), 32))
        return guard, {}
    assert run.recipe
    objectives: tuple[Objective, Objective] = _labelled(space, run, labels, supervised.Supervised)
    if run.windows and windows is not None:
        objectives = (
            _Blend(objectives[0], _label_free(run.windows, windows), run.blend),
            objectives[1],
        )
    monitor = None if labels.count else _test_monitor(space, run, labels)
    histories = {"history": _loop(space, run, "main", model, objectives, run.recipe, monitor)}
    if run.sampler:
        objectives = _labelled(space, run, run.sampler[0], supervised.Ensemble)
        histories["sampler_history"] = _loop(
            space, run, "sampler", model, objectives, run.sampler[1]
        )
    return guard, histories


def fit(space: Workspace, run: Run) -> TrainedModel:
    """A run's model. It is trained, or its training resumed, unless it is up to date."""
    if not space.has_model(run):
        if run.recipe:  # Before any data is read, which the first process may still be making.
            distributed.join(space.device)
        seed = run.recipe.seed if run.recipe else 0
        model = models.build(run.architecture, run.task, seed, **run.options).to(space.device)
        record: dict[str, Any] = {
            "fingerprint": space.fingerprint(run),
            "settings": asdict(run),
            "data": {name: asdict(space.data_sets[name]) for name in run.training_data},
            "provenance": space.provenance(),
        }
        guard, histories = None, Histories()
        if run.labels:
            guard, histories = _fit_with_labels(space, run, run.labels, model)
        elif run.windows:
            guard, histories = _fit_without_labels(space, run, model)
        half = run.ships and space.profile != "paper"
        if distributed.is_main() or not run.recipe:
            TrainedModel(model, guard, record | histories).save(space.model_folder(run), half)
        if run.recipe:
            distributed.wait()
    return TrainedModel.load(space.model_folder(run), space.device)
