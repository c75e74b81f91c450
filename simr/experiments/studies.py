"""From the settings of an assimilation study to its bundle."""

import time
from dataclasses import asdict

import torch
from torch import Tensor

from simr import metrics, solver, spectral
from simr.data import Snapshots
from simr.data.simulation import Sampling, Window, needed_limit
from simr.evaluation import Arrays, Bundle
from simr.experiments import pinn
from simr.experiments.study_presets import Study
from simr.experiments.workspace import Workspace
from simr.flow import Flow
from simr.inference import assimilation
from simr.inference.assimilation import Problem
from simr.inference.first_guess import learned_guess
from simr.sensors import Domain, Sensors, Task, add_noise

GAP, SHOWN = 0.25, (48, 48)


def _error(states: Tensor, truth: Tensor) -> Tensor:
    """The relative L2 error of vorticity modes."""
    miss = spectral.with_limit(states, spectral.limit_of(truth)) - truth
    return (spectral.mean_square(miss) / spectral.mean_square(truth)).sqrt()


def _forecast_errors(flow: Flow, states: Tensor, truth: Tensor, span: int) -> Tensor:
    """The error after each of `span` time units, when estimates and truth both run on freely."""
    both, errors = torch.cat([spectral.with_limit(states, spectral.limit_of(truth)), truth]), []
    for _ in range(span + 1):
        errors.append(_error(*both.chunk(2)))
        both = solver.evolve(flow, both, 1.0, solver.STABLE)
    return torch.stack(errors, 1)


def _one_record(study: Study, problem: Problem, readings: Tensor, truth: Tensor) -> Arrays:
    if study.pinn_steps:
        fields = pinn.fit_pinn(problem, readings[:, 0], 128, study.pinn_steps)
        exact = spectral.to_grid(truth, (128, 128))
        return {"error": metrics.rel_l2(fields[:, None], exact[:, None])}
    guess = learned_guess(problem, readings.device) if study.warm else lambda _: None
    fits = [
        fit
        for _, fit in assimilation.fit_record(
            problem, lambda a, b: readings[a:b], len(readings), guess
        )
    ]
    states = torch.cat([spectral.with_limit(fit.states, spectral.limit_of(truth)) for fit in fits])
    return {
        "states": states,
        "error": _error(states, truth),
        "held_out_error": torch.tensor(max(fit.held_out_error for fit in fits)),
        "reynolds": torch.tensor(fits[-1].reynolds),
    }


def run_study(space: Workspace, study: Study) -> Bundle:
    """A study's bundle. Each record is a trajectory of its own."""
    flow = Flow(study.reynolds)
    limit = max(42, spectral.rounded_limit(1.5 * needed_limit(flow)))
    sampling = Sampling(study.records, limit, study.seed, spin_up=study.spin_up, settle=2.0)
    start = Snapshots.simulate(flow, sampling, space.device).modes.to(space.device)
    truth = Window(study.frames, GAP, "accurate").unroll(flow, start)
    task = Task(Domain((study.sensors, study.sensors)), Sensors("vorticity"))
    readings = add_noise(task.operator(start)(truth), study.noise, space.generator(study.seed))
    problem = Problem(Flow(study.assumed or study.reynolds), task, GAP, study.noise, study.estimate)
    results = []
    for number, record in enumerate(zip(readings, truth, strict=True), 1):
        wall, cpu = time.perf_counter(), time.process_time()
        result = _one_record(study, problem, *record)
        result["seconds"] = torch.tensor(time.perf_counter() - wall)
        result["cpu_seconds"] = torch.tensor(time.process_time() - cpu)
        results.append(result)
        print(
            f"{study.name}, record {number} of {study.records}: error "
            f"{result['error'][-7:].mean():.4f}",
            flush=True,
        )
    arrays = {name: torch.stack([result[name] for result in results]) for name in results[0]}
    states = arrays.pop("states", None)
    if states is not None and study.forecast:
        arrays["forecast_error"] = _forecast_errors(
            flow, states[:, -1], truth[:, -1], study.forecast
        )
    if states is not None and study.film:
        arrays["readings"] = readings[0].view(-1, study.sensors, study.sensors)
        arrays["estimate"], arrays["truth"] = (
            spectral.to_grid(m[0], SHOWN).half() for m in (states, truth)
        )
    return Bundle(arrays, {"settings": asdict(study), "gap": GAP})
