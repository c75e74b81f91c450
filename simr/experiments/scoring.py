"""From a trained run to its bundle."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

import torch
from torch import Generator, Tensor

from simr import evaluation, metrics, models
from simr.data import Snapshots
from simr.data.simulation import Window
from simr.evaluation import Arrays, Bundle, noisy_readings
from simr.experiments import layouts, presets, records, trials
from simr.experiments.fitting import fit
from simr.experiments.settings import Run
from simr.experiments.workspace import Workspace
from simr.inference import reconstruction, trained
from simr.models import Model
from simr.models.cost import operations
from simr.runtime import devices
from simr.sensors import Domain, Sensors, Task
from simr.training.label_free import RESIDUAL_LIMIT

MEMBERS = 32


@dataclass(frozen=True)
class _Scoring:
    """A model, its test fields with those that the bundle keeps, and its fresh fields."""

    network: Model
    test: Snapshots
    cases: list[int]
    fresh: Snapshots
    validation: Callable[[], Snapshots]

    def predict(self, readings: Tensor, noise: float = 0.0) -> Tensor:
        return reconstruction.predict(self.network, readings, noise)

    def ensemble(self) -> Arrays:
        task, generator = self.network.task, Generator(self.network.scale.device).manual_seed(0)

        def members(truth: Tensor) -> Tensor:
            return reconstruction.draw(self.network, task.observe(truth), MEMBERS, generator)

        truths = (task.fields(modes) for modes in self.fresh.modes.split(25))
        parts = [evaluation.ensemble_scores(members(truth), truth, task) for truth in truths]
        scores = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        scores |= {name: scores[name].mean(0) for name in ("enstrophy", "true_enstrophy")}
        shown = members(task.fields(self.test.modes[self.cases]))
        scores |= {"case_members": shown[:2].half(), "case_spread": shown.std(0).half()}
        return {f"ensemble/{name}": value for name, value in scores.items()}

    def unseen(self) -> Arrays:
        """The errors `(grid, field)` of the same weights, with every layer run on another grid."""
        network, errors = self.network, []
        for size, stride in trials.UNSEEN:
            task = Task(Domain((size, size)), Sensors("vorticity", stride), network.task.flow)
            moved = models.build(network.architecture, task, **network.options)
            moved.load_state_dict(network.state_dict())
            truth, moved = task.fields(self.test.modes), moved.to(network.scale.device).eval()
            errors.append(metrics.rel_l2(reconstruction.predict(moved, task.observe(truth)), truth))
        return {"unseen": torch.stack(errors)}

    def noise(self) -> Arrays:
        """The mean error at each noise level, when the model is told the level and when not."""
        task, (least, most) = self.network.task, self.network.noise_range
        truth, levels = task.fields(self.test.modes), presets.NOISE_LEVELS
        errors = partial(evaluation.error_against_noise, self.predict, task, truth, levels)
        unstated = errors(stated=False)
        return {
            "noise_levels": torch.tensor(levels),
            "noise_unstated": unstated,
            "noise_stated": errors(stated=True) if least < most else unstated,
        }


#: What makes each array that a run may name among its `extras`.
_EXTRAS: dict[str, Callable[[_Scoring], Arrays]] = {
    "ensemble/rel_l2": _Scoring.ensemble,
    "unseen": _Scoring.unseen,
    "noise_stated": _Scoring.noise,
    "layouts/rel_l2": lambda s: layouts.by_count(s.network, s.fresh.modes),
    "layouts/gappy": lambda s: layouts.gappy(s.network, s.validation().modes, s.fresh.modes),
}


def _measure(run: Run, scoring: _Scoring) -> Arrays:
    task, network, test, predict = run.task, scoring.network, scoring.test, scoring.predict
    truth = task.fields(test.modes)
    prediction = predict(*noisy_readings(task, truth, task.sensors.noise))
    arrays = evaluation.compare(prediction, truth, task, scoring.cases) | network.learned()
    if "case_fields" not in run.extras:
        arrays = {name: array for name, array in arrays.items() if not name.startswith("case_")}
    window, limit = Window(), min(RESIDUAL_LIMIT, (task.domain.shape[0] - 1) // 2)
    pairs = task.fields(window.unroll(test.flow, test.modes[:50]))
    arrays["residual"] = evaluation.equation_residual(predict, task, pairs, window.gap, limit)
    fields = task.fields(scoring.fresh.modes)
    estimate = predict(*noisy_readings(task, fields, task.sensors.noise))
    arrays["fresh_rel_l2"] = metrics.rel_l2(estimate, fields)
    arrays["fresh_mae"] = (estimate - fields).abs().mean((1, 2, 3))
    for name in (name for name in run.extras if name not in arrays):
        arrays |= _EXTRAS[name](scoring)
    return arrays


def score(space: Workspace, run: Run) -> Bundle:
    """A run's scores, which also go on its model's card. It is trained first if need be."""
    model, folder = fit(space, run), space.model_folder(run)
    test, cases = space.test_set(run.splits)
    fresh, validation = space.data(run.splits.fresh), partial(space.data, run.splits.validation)
    with devices.reused_memory():
        if run.splits.scattered:
            arrays = records.measure(model.network, run.splits, test.modes, cases[0])
        else:
            arrays = _measure(run, _Scoring(model.network, test, cases, fresh, validation))
    model.scores = {name: arrays[name].mean().item() for name in [*metrics.SCORES, "fresh_rel_l2"]}
    if "noise_stated" in arrays:
        errors = zip(map(str, presets.NOISE_LEVELS), arrays["noise_stated"].tolist(), strict=True)
        model.scores["rel_l2_by_noise"] = dict(errors)
    model.save_card(folder)
    cost = {"operations": operations(model.network), "parameters": model.network.parameter_count()}
    cost["bytes"] = (folder / trained.WEIGHTS).stat().st_size
    info = {"cases": cases, "tested": [asdict(run.task), asdict(run.splits.fresh)], "cost": cost}
    return Bundle(arrays, info | {"training": model.training, "options": model.network.options})


def evaluate(space: Workspace, run: Run) -> Bundle:
    """A run's bundle, which is made and stored unless it is up to date."""
    return space.bundle(run, score)
