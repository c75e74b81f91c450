"""From a flow's data sets to its own bundle, `<flow>-truth`."""

from dataclasses import asdict
from functools import partial

import torch

from simr import evaluation, solver, spectral
from simr.data import Snapshots
from simr.data.simulation import in_batches
from simr.evaluation import Arrays, Bundle
from simr.experiments import presets
from simr.experiments.workspace import Workspace
from simr.runtime import storage

_SPLITS = ("training", "validation", "fresh")


def fingerprint(space: Workspace, flow_name: str) -> str:
    """A hash of every setting that a flow's bundle depends on."""
    sets = [asdict(space.data_sets[f"{flow_name}-{split}"]) for split in _SPLITS]
    return storage.digest([sets, space.cases(flow_name)])


def _continued(snapshots: Snapshots, device: torch.device) -> Arrays:
    """The budget and the autocorrelation of trajectories that go on from some snapshots."""
    advance = partial(solver.evolve, snapshots.flow, time=1.0, courant=solver.STABLE)
    states = [spectral.with_limit(snapshots.modes.to(device), 15)]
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


def _described(space: Workspace, flow_name: str) -> Bundle:
    task, test = presets.TASKS[flow_name], space.test_set(flow_name)
    cases = space.cases(flow_name)
    splits = {split: space.data(f"{flow_name}-{split}") for split in _SPLITS} | {"test": test}
    arrays = evaluation.describe_truth(test.modes, task, cases)
    arrays |= _continued(splits["validation"], space.device)
    for split, snapshots in splits.items():
        arrays[f"budget/{split}"] = test.flow.budget(snapshots.modes)
        unit = task.fields(snapshots.modes, (32, 32)).flatten(1)
        unit = torch.nn.functional.normalize(unit - unit.mean(0))
        arrays[f"neighbours/{split}"] = (unit[1:] * unit[:-1]).sum(1)
    sampling = {split: asdict(snapshots.sampling) for split, snapshots in splits.items()}
    made = storage.describe(space.data_file(f"{flow_name}-training"), "data set")["provenance"]
    info = {"cases": cases, "sampling": sampling, "flow": asdict(test.flow), "provenance": made}
    return Bundle(arrays, info)


def describe(space: Workspace, flow_name: str) -> Bundle:
    """The test set's true fields, and statistics of every split, made unless up to date."""
    make = partial(_described, space, flow_name)
    return space.bundle(f"{flow_name}-truth", fingerprint(space, flow_name), make)
