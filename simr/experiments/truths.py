"""From a flow's data sets to its own bundle, `<flow>-truth`."""

from dataclasses import asdict
from functools import partial
from math import ceil

import torch

from simr import evaluation, solver, spectral
from simr.data import Snapshots
from simr.data.simulation import in_batches, needed_limit
from simr.evaluation import Arrays, Bundle
from simr.experiments import records
from simr.experiments.settings import Experiment
from simr.experiments.workspace import Workspace
from simr.runtime import storage
from simr.sensors import Task


def _continued(snapshots: Snapshots, device: torch.device) -> Arrays:
    """The budget and the autocorrelation of trajectories that go on from some snapshots."""
    advance = partial(solver.evolve, snapshots.flow, time=1.0, courant=solver.STABLE)
    states = [spectral.with_limit(snapshots.modes.to(device), ceil(needed_limit(snapshots.flow)))]
    for _ in range(min(100, round(snapshots.sampling.spin_up))):
        states.append(in_batches(advance, states[-1]))
    budget = snapshots.flow.budget(torch.stack(states, 1))
    centred = [state - state.mean(0) for state in states]
    overlap = [
        (spectral.mean_square(centred[0] + s) - spectral.mean_square(centred[0] - s)).mean()
        for s in centred
    ]
    return {
        "budget/continued": budget.mean(1),
        "budget/examples": budget[:, :3],
        "autocorrelation": torch.stack(overlap) / overlap[0],
    }


def _statistics(task: Task, splits: dict[str, Snapshots], device: torch.device) -> Arrays:
    """What shows that the splits are alike, and that their fields are independent."""
    arrays = _continued(splits["validation"], device)
    for role, snapshots in splits.items():
        arrays[f"budget/{role}"] = snapshots.flow.budget(snapshots.modes)
        unit = task.fields(snapshots.modes, (32, 32)).flatten(1)
        unit = torch.nn.functional.normalize(unit - unit.mean(0))
        arrays[f"neighbours/{role}"] = (unit[1:] * unit[:-1]).sum(1)
    return arrays


def describe(space: Workspace, truth: Experiment) -> Bundle:
    """The test set's true fields, and statistics of the flow."""
    task, (test, cases) = truth.task, space.test_set(truth.splits)
    roles = ("training", "validation", "fresh")
    splits = {role: space.data(getattr(truth.splits, role)) for role in roles} | {"test": test}
    if truth.splits.scattered:
        arrays = records.describe(task, truth.splits, test.modes, cases[0])
        arrays["budget/training"] = test.flow.budget(splits["training"].modes[:: records.EVERY])
    else:
        arrays = evaluation.describe_truth(test.modes, task, cases)
        arrays |= _statistics(task, splits, space.device)
    info = {
        "cases": cases,
        "tested": [asdict(task), asdict(truth.splits.fresh)],
        "sampling": {role: asdict(snapshots.sampling) for role, snapshots in splits.items()},
        "flow": asdict(test.flow),
        "provenance": storage.describe(space.data_file(truth.splits.training), "data set")[
            "provenance"
        ],
    }
    return Bundle(arrays, info)
