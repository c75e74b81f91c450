"""Training on a user's fine fields."""

import math
from dataclasses import replace
from functools import partial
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
from simr.training.fit import Phase, fit, prepare
from simr.training.supervised import Scatter, Supervised

#: Users' snapshots are often frames of one run, so their number overstates their variety.
_INDEPENDENT = 200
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
    whole = fields[fields.flatten(1).isfinite().all(1)]
    if flow:
        require(len(whole) == len(fields), "--kolmogorov needs fields without gaps")
        tasks.flow_domain(file, domain, flow)
        tasks.check_budget(file, fields, flow)
    elif parent and parent.task.flow and len(whole) == len(fields):
        flow = tasks.inherited_flow(file, fields, domain, parent.task.flow)
    domain = tasks.flow_domain(file, domain, flow) if flow else domain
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


def train(
    file: FieldFile, asked: Request, parent: Model | None
) -> tuple[TrainedModel, dict[str, float]]:
    """The model to keep, and its held-out scores beside its rivals'.

    A network that nobody asked for must beat `pod` on validation data, and a fine-tuned one its
    parent. Otherwise that rival is kept.
    """
    (places, rule), device, report = split(file.lead), asked.device, asked.report
    task = _task(file, places[0], asked, parent)
    gridded = task.domain.periodic and not task.sensors.positions
    architecture = (
        parent.architecture if parent else asked.model or ("sensornet" if gridded else "probenet")
    )
    recipe = asked.recipe(architecture, 1000, parent is not None)
    augment = augmentation(task, asked.shifts)
    count = len(file) * (10 if augment else 1)
    if parent:
        network = starters.heir(parent, task, str(asked.model))
    else:
        network = starters.new_model(architecture, task, count, asked.seed, **asked.options)
    learn = FileFields(file, places[0], task, device, augment)
    validate, test = (FileFields(file, part, task, device) for part in places[1:])
    validate.filler = test.filler = learn.filler = learn.mean() if asked.gaps else None
    report(
        f"{common.size_text(task.coarse)} → {common.size_text(task.domain.shape)}, "
        f"{'periodic' if task.domain.periodic else 'not periodic'}"
        f"{f', Kolmogorov flow at Re {task.flow.reynolds:g}' if task.flow else ''}; "
        f"split by {rule}: {len(learn)} training, {len(validate)} validation and {len(test)} test "
        "snapshots"
    )

    sensors, measure = math.prod(task.coarse), "rel_l2" if task.flow else "mse"
    scattered = network.flexible and sensors <= _MOST_SCATTERED
    training = Supervised(
        learn,
        measure,  # type: ignore[arg-type]
        extra_noise=parent.noise_range[1] if parent else 0.0,
        scatter=Scatter(max(1, sensors // 2), 2 * sensors, _SCATTERED) if scattered else None,
    )
    phase = Phase(
        training, replace(training, fields=validate, extra_noise=0.0, scatter=None), recipe
    )
    about = asked.about | {"split": rule}
    run = partial(fit, about=about, independent=_INDEPENDENT, report=report)
    kept = bool(parent and task.flow and parent.task.flow)
    model = run(network.to(device), {"history": phase}, checkpoints=asked.folder, prepared=kept)
    rivals = {"model": network, "pod": network}
    if architecture != "pod":
        rivals["pod"] = starters.new_model("pod", task, count, 0).to(device)
        prepare(rivals["pod"], phase)
    if parent:
        rivals["parent"] = (
            parent.at(task.positions)
            if parent.flexible and task.sensors != parent.task.sensors
            else parent
        ).to(device)
    if parent or not asked.model:
        name = "parent" if parent else "pod"
        own, rival = (
            contest.errors(rivals[n], Supervised(validate), rivals["pod"]) for n in ("model", name)
        )
        if not contest.clearly_better(own, rival):
            report(f"training did not clearly improve on {asked.model or name}, which is kept")
            model = run(rivals[name], {"history": replace(phase, recipe=None)}, prepared=True)
            rivals["model"] = rivals[name]
    scores = contest.scores(rivals, Supervised(test))
    if model.network.flexible and not parent:
        # A covariance needs many snapshots, and the held-out ones have now done their job.
        model.network.learn(chain(*(part.typical() for part in (learn, validate, test))))
        report("after scoring, the model's covariance was taken again from all three parts")
    return model, scores
