"""From the settings of a run to the examples that `training.fit` learns from."""

from dataclasses import asdict, replace

from torch import Tensor

from simr import models
from simr.data import SimulatedFields, Snapshots
from simr.experiments.settings import DataSet, Labels, Physics, Run
from simr.experiments.workspace import Workspace
from simr.inference.trained import TrainedModel
from simr.runtime import distributed
from simr.sensors import add_noise, rms
from simr.training import fit as fitting
from simr.training.fit import Phase
from simr.training.label_free import LabelFree
from simr.training.loop import Recipe, mean_loss
from simr.training.supervised import Blend, Ensemble, Supervised


def sensor_windows(space: Workspace, run: Run, physics: Physics, data: DataSet) -> Tensor:
    """What the sensors record of a simulation: all that a label-free run ever gets from it."""
    readings = space.data(data).to(space.device).readings(run.task, physics.window)
    sigma = run.task.sensors.noise * rms(readings)
    return add_noise(readings, sigma, space.generator(data.sampling.seed))


def _label_free(space: Workspace, run: Run, physics: Physics, data: DataSet) -> LabelFree:
    readings = sensor_windows(space, run, physics, data)
    return LabelFree(readings, physics.loss, physics.window.gap, physics.limit, physics.weight)


def labelled(
    space: Workspace,
    run: Run,
    labels: Labels,
    recipe: Recipe | None,
    kind: type[Supervised] = Supervised,
) -> Phase:
    """Learning from fine fields. A run with few labels validates on as few."""
    shape = (labels.grid, labels.grid) if labels.grid else None

    def objective(snapshots: Snapshots, augment: bool = False) -> Supervised:
        fields = SimulatedFields(
            snapshots.first(labels.count).to(space.device).modes, run.task, shape, augment
        )
        return kind(fields, labels.measure, scatter=labels.scatter)

    training = replace(
        objective(space.data(labels.data), labels.augment), extra_noise=labels.extra_noise
    )
    phase = Phase(training, objective(space.data(run.splits.validation)), recipe)
    if not labels.monitored:
        return phase
    test = objective(space.test_set(run.splits)[0])
    return replace(phase, monitor=lambda model: {"test": mean_loss(model, test, 16)})


def _phases(space: Workspace, run: Run) -> dict[str, Phase]:
    """Without labels, normalization, training and the choice of epoch all see readings alone."""
    phases, physics = {}, run.windows
    if run.labels:
        phases["history"] = main = labelled(space, run, run.labels, run.recipe)
        if physics:
            windows = _label_free(space, run, physics, physics.data)
            phases["history"] = replace(main, training=Blend(main.training, windows, run.blend))
    elif physics:
        training, validation = (_label_free(space, run, physics, d) for d in run.training_data)
        phases["history"] = Phase(training, validation, run.recipe)
    if run.restart:
        phases["restart_history"] = labelled(space, run, *run.restart)
    if run.sampler:
        phases["sampler_history"] = labelled(space, run, *run.sampler, Ensemble)
    return phases


def fit(space: Workspace, run: Run) -> TrainedModel:
    """A run's model. It is trained, or its training resumed, unless it is up to date."""
    folder, checkpoints = (
        space.model_folder(run),
        space.folder / "checkpoints" / (run.name + run.variant),
    )
    if not space.has_model(run):
        seed = run.recipe.seed if run.recipe else 0
        network = models.build(run.architecture, run.task, seed, **run.options).to(space.device)
        about = {
            "settings": asdict(run),
            "data": {data.name: asdict(data) for data in run.training_data},
        }
        model = TrainedModel(network, None, about | {"provenance": space.provenance()})
        if run.training_data:
            distributed.join(space.device)
            with distributed.main_first():
                phases = _phases(space, run)
            model = fitting.fit(
                network,
                phases,
                about,
                checkpoints,
                report=lambda line: print(f"{run.name}, {line}", flush=True),
            )
        with distributed.main_first():
            if distributed.is_main():
                model.save(folder, half=run.ships)
                fitting.discard(checkpoints)
    return TrainedModel.load(folder, space.device)
