"""Training on a user's fine fields."""

import math
from dataclasses import replace
from itertools import chain

import torch

from simr.commands import common
from simr.commands.training import contest, starters
from simr.commands.training import task as tasks
from simr.commands.training.data import FileFields, Request, augmentation, split
from simr.errors import require
from simr.files import FieldFile
from simr.inference.trained import TrainedModel
from simr.models import Model
from simr.sensors import Sensors, Task
from simr.training.fit import Phase, prepare
from simr.training.supervised import Scatter, Supervised

#: A network for any sensors sees other layouts in this share of its batches, unless it has more
#: sensors than this, at which factoring each layout would take longer than the step.
_SCATTERED, _MOST_SCATTERED = 0.25, 512


def _task(file: FieldFile, places: torch.Tensor, asked: Request, parent: Model | None) -> Task:
    some = places[:: 1 + len(places) // max(8, min(256, 2**23 // math.prod(file.shape)))]
    fields, flow = torch.cat([file.read(i, i + 1, gaps=True) for i in some.tolist()]), asked.flow
    presumed = (
        flow
        or asked.shifts
        or asked.model == "sensornet"
        or (parent and parent.task.domain.periodic)
    )
    domain = tasks.domain_of(file, fields, asked.periodic, bool(presumed))
    whole = bool(fields.isfinite().all())
    if flow:
        require(whole, "--kolmogorov needs fields without gaps")
    elif whole and parent and parent.task.flow:
        flow = tasks.inherited_flow(file, fields, domain, parent.task.flow)
    domain = tasks.flow_domain(file, domain, flow) if flow else domain
    if asked.flow:
        tasks.check_budget(file, fields, asked.flow)
    sensors = replace(
        parent.task.sensors if parent else Sensors(file.quantity, 8), quantity=file.quantity
    )
    given = {"stride": asked.factor, "offset": asked.offset, "noise": asked.noise}
    if asked.factor:
        sensors = replace(sensors, positions=None)
    sensors = replace(sensors, **{k: v for k, v in given.items() if v is not None})  # type: ignore[arg-type]
    if asked.positions is not None:
        task = Task(domain, Sensors(file.quantity, noise=sensors.noise), flow).at(asked.positions)
        common.check_positions(task)
        return task
    require(
        sensors.positions or min(file.shape) >= 2 * sensors.stride >= 4,
        f"--factor must be from 2 to half of the {common.size_text(file.shape)} grid",
    )
    return Task(domain, sensors, flow)


def _phase(network: Model, learn: FileFields, validate: FileFields, asked: Request) -> Phase:
    """What a network learns from. One that was trained before goes on seeing as much noise."""
    sensors, tuning = math.prod(network.task.coarse), asked.model not in (None, *starters.STARTERS)
    scattered = network.flexible and sensors <= _MOST_SCATTERED
    plain = Supervised(validate, "rel_l2" if network.task.flow else "mse")
    training = replace(
        plain,
        fields=learn,
        extra_noise=network.noise_range[1] * tuning,
        scatter=Scatter(max(1, sensors // 2), 2 * sensors, _SCATTERED) if scattered else None,
    )
    return Phase(training, plain, asked.recipe(network.architecture, 1000, tuning))


def _rivals(network: Model, parent: Model | None, phase: Phase, count: int) -> dict[str, Model]:
    """The trained network, `pod` on the same data, and any parent at the same sensors."""
    task, device, rivals = network.task, network.scale.device, {"model": network, "pod": network}
    if network.architecture != "pod":
        rivals["pod"] = starters.new_model("pod", task, count, 0).to(device)
        prepare(rivals["pod"], phase, phase.training.typical_readings(task))
    if parent:
        moved = parent.flexible and task.sensors != parent.task.sensors
        rivals["parent"] = (parent.at(task.positions) if moved else parent).to(device)
    return rivals


def train(
    file: FieldFile, asked: Request, parent: Model | None
) -> tuple[TrainedModel, dict[str, float]]:
    """The model to keep, and its held-out scores beside its rivals'.

    A network that nobody asked for must beat `pod` on validation data, and a fine-tuned one its
    parent. Otherwise that rival is kept.
    """
    places, rule = split(file.lead)
    task = _task(file, places[0], asked, parent)
    augment, periodic = augmentation(task, asked.shifts), task.domain.periodic
    count = len(file) * (10 if augment else 1)
    if parent:
        network = starters.heir(parent, task, str(asked.model))
    else:
        usual = "sensornet" if periodic and not task.sensors.positions else "probenet"
        network = starters.new_model(asked.model or usual, task, count, asked.seed, **asked.options)
    parts = learn, validate, test = [FileFields(file, p, task, asked.device) for p in places]
    learn.augment = augment
    validate.filler = test.filler = learn.filler = learn.mean() if asked.gaps else None
    flow = f", Kolmogorov flow at Re {task.flow.reynolds:g}" if task.flow else ""
    asked.announce(task, "not " * (not periodic) + "periodic" + flow, rule, parts, "snapshots")

    phase = _phase(network, learn, validate, asked)
    model = asked.fit(network, phase, bool(parent and task.flow and parent.task.flow), split=rule)
    rivals, name = _rivals(network, parent, phase, count), "parent" if parent else "pod"
    if parent or not asked.model:
        own, rival = (
            contest.errors(rivals[n], Supervised(validate), rivals["pod"]) for n in ("model", name)
        )
        if not contest.clearly_better(own, rival):
            asked.report(
                f"training did not clearly improve on {asked.model or name}, which is kept"
            )
            model = asked.fit(rivals[name], replace(phase, recipe=None), True, split=rule)
            rivals["model"] = rivals[name]
    scores = contest.scores(rivals, Supervised(test))
    if model.network.flexible and not parent:
        # A covariance needs many snapshots, and the held-out ones have now done their job.
        model.network.learn(chain(*(part.typical() for part in parts)))
        asked.report("after scoring, the model's covariance was taken again from all three parts")
    return model, scores
