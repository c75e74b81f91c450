"""From a trained run to its bundle."""

import time
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor

from simr import evaluation, metrics, models
from simr.data import Snapshots
from simr.data.simulation import Window
from simr.errors import require
from simr.evaluation import Arrays, Bundle, noisy_readings
from simr.experiments import presets, trials
from simr.experiments.fitting import fit
from simr.experiments.settings import Run
from simr.experiments.workspace import Workspace
from simr.inference import reconstruction, trained
from simr.models import Model
from simr.models.cost import operations
from simr.runtime import devices, storage
from simr.sensors import Domain, Sensors, Task

MEMBERS = 32


def _ensemble(space: Workspace, network: Model, fresh: Snapshots, cases: Tensor) -> Arrays:
    task, generator = network.task, space.generator(0)

    def members(truth: Tensor) -> Tensor:
        return reconstruction.draw(network, task.observe(truth), MEMBERS, generator)

    truths = (task.fields(modes) for modes in fresh.modes.split(25))
    parts = [evaluation.ensemble_scores(members(truth), truth, task) for truth in truths]
    scores = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    scores |= {name: scores[name].mean(0) for name in ("enstrophy", "true_enstrophy")}
    shown = members(cases)
    scores |= {"case_members": shown[:2].half(), "case_spread": shown.std(0).half()}
    return {f"ensemble/{name}": value for name, value in scores.items()}


def _is_published(run: Run) -> bool:
    """Whether a run is one of the SIMR-NO paper's four."""
    return run.part == "simr-no" and run.architecture in presets.FOUR


def _on_unseen_grids(network: Model, modes: Tensor) -> Tensor:
    """The errors `(grid, field)` of the same weights, with every layer run on another grid."""
    errors = []
    for size, stride in trials.UNSEEN:
        task = Task(Domain((size, size)), Sensors("vorticity", stride), network.task.flow)
        moved = models.build(network.architecture, task, **network.options)
        moved.load_state_dict(network.state_dict())
        truth = task.fields(modes)
        estimate = reconstruction.predict(
            moved.to(network.scale.device).eval(), task.observe(truth)
        )
        errors.append(metrics.rel_l2(estimate, truth))
    return torch.stack(errors)


def _measure(space: Workspace, run: Run, network: Model) -> tuple[Arrays, dict[str, Any]]:
    task, predict = run.task, partial(reconstruction.predict, network)
    test, cases = space.test_set(run.flow_name), space.cases(run.flow_name)
    truth = task.fields(test.modes)
    readings, sigma = noisy_readings(task, truth, task.sensors.noise)
    wall, cpu = time.perf_counter(), time.process_time()
    prediction = predict(readings, sigma)
    cost = {
        "seconds_per_snapshot": (time.perf_counter() - wall) / len(truth),
        "cpu_seconds_per_snapshot": (time.process_time() - cpu) / len(truth),
        "operations": operations(network),
        "parameters": network.parameter_count(),
    }
    arrays = evaluation.compare(prediction, truth, task, cases) | network.learned()
    window, limit = Window(), presets.RESIDUAL_LIMIT
    pairs = task.fields(window.unroll(test.flow, test.modes[:50]))
    arrays["residual"] = evaluation.equation_residual(predict, task, pairs, window.gap, limit)
    if _is_published(run):
        arrays["unseen"] = _on_unseen_grids(network, test.modes)
    if run.ships or not (run.training_data or run.part == "claims"):
        against = partial(
            evaluation.error_against_noise, predict, task, truth, presets.NOISE_LEVELS
        )
        arrays["noise_levels"] = torch.tensor(presets.NOISE_LEVELS)
        arrays["noise_unstated"] = against(stated=False)
        listens = network.noise_range[0] < network.noise_range[1]
        arrays["noise_stated"] = against(stated=True) if listens else arrays["noise_unstated"]
    fresh = space.data(f"{run.flow_name}-fresh")
    fields = task.fields(fresh.modes)
    estimate = predict(*noisy_readings(task, fields, task.sensors.noise))
    arrays["fresh_rel_l2"] = metrics.rel_l2(estimate, fields)
    arrays["fresh_mae"] = (estimate - fields).abs().mean((1, 2, 3))
    if run.sampler:
        arrays |= _ensemble(space, network, fresh, truth[cases])
    if run.part == "claims":
        arrays = {name: array for name, array in arrays.items() if not name.startswith("case_")}
    return arrays, cost


def run_fingerprint(space: Workspace, run: Run) -> str:
    """A hash of every setting that a run's bundle depends on."""
    fresh = asdict(space.data_sets[f"{run.flow_name}-fresh"])
    grids = trials.UNSEEN if _is_published(run) else ()
    return storage.digest([space.fingerprint(run), space.cases(run.flow_name), fresh, *grids])


def _scored(space: Workspace, run: Run) -> Bundle:
    ready = space.has_model(run) or not run.recipe
    require(ready, f"{run.name} is not trained; run train.ipynb first")
    model, folder = fit(space, run), space.model_folder(run)
    with devices.reused_memory():
        arrays, cost = _measure(space, run, model.network)
    model.scores = {name: arrays[name].mean().item() for name in [*metrics.SCORES, "fresh_rel_l2"]}
    if "noise_stated" in arrays:
        errors = zip(map(str, presets.NOISE_LEVELS), arrays["noise_stated"].tolist(), strict=True)
        model.scores["rel_l2_by_noise"] = dict(errors)
    model.save_card(folder)
    cost["bytes"] = (folder / trained.WEIGHTS).stat().st_size
    info = {"cases": space.cases(run.flow_name), "cost": cost, "training": model.training}
    return Bundle(arrays, info | {"options": model.network.options})


def evaluate(space: Workspace, run: Run) -> Bundle:
    """A run's bundle, made unless it is up to date. The scores also go on the model's card."""
    return space.bundle(run.name, run_fingerprint(space, run), partial(_scored, space, run))
