"""From the settings of an assimilation study to its bundle."""

import math
import time
from dataclasses import asdict, replace

import torch
from torch import Generator, Tensor
from torch.nn.utils.rnn import pad_sequence

from simr import metrics, solver, spectral
from simr.data import Snapshots
from simr.data.simulation import Sampling, Window, needed_limit
from simr.evaluation import Arrays, Bundle
from simr.experiments import pinn, records
from simr.experiments.presets import RE1000
from simr.experiments.study_presets import Study
from simr.experiments.workspace import Workspace
from simr.flow import Flow
from simr.inference.assimilation import Problem, fit_record, no_guess
from simr.inference.first_guess import learned_guess
from simr.sensors import Domain, Sensors, Task, add_noise, rms

#: The grid on which the PINN is scored, and the largest grid of a film.
_SCORED = 128
#: The truth has the modes of a dealiased 128² grid at least.
_LEAST_LIMIT = 42
#: A spike's size, as a multiple of the readings' rms.
_SPIKE = 5.0


def _limit(flow: Flow) -> int:
    """Half as many modes again as the flow's statistics need, which resolves its bursts too."""
    return math.ceil(1.5 * needed_limit(flow))


def _error(states: Tensor, truth: Tensor, channels: int = 1) -> Tensor:
    """The relative L2 error of vorticity modes, or with two channels of their velocity."""
    both = torch.stack([spectral.with_limit(states, spectral.limit_of(truth)) - truth, truth])
    both = spectral.velocity_modes(both) if channels == 2 else both.unsqueeze(-3)
    miss, whole = spectral.mean_square(both).sum(-1)
    return (miss / whole).sqrt()


def _forecast_errors(flow: Flow, states: Tensor, truth: Tensor, span: int) -> Tensor:
    """The error after each of `span` time units, when estimates and truth both run on freely."""
    both = spectral.with_limit(torch.cat([states, truth]), _limit(flow))
    errors = [_error(states, truth)]
    for _ in range(span):
        both = solver.evolve(flow, both, 1.0, solver.STABLE)
        errors.append(_error(both[: len(states)], both[len(states) :]))
    return torch.stack(errors, 1)


def _sensors(study: Study, flow: Flow, generator: Generator) -> list[Task]:
    """Each record's task, with the flow that the method is told."""
    flow, count = replace(flow, reynolds=study.assumed or study.reynolds), study.sensors**2
    task = Task(Domain((study.sensors, study.sensors)), Sensors(study.quantity), flow)
    if study.data:
        task, count = replace(task, domain=RE1000.domain), study.count
        if study.layout == "random":
            return [records.sensors(task, count, record) for record in range(study.records)]
    if study.layout != "grid":
        shares = torch.rand(count, 2, generator=generator, device=generator.device).cpu()
        if study.layout == "line":
            shares = torch.stack([torch.arange(count) / count, shares[0, 1].expand(count)], 1)
        task = task.at(2 * math.pi * shares)
    return [task] * study.records


def _problem(study: Study, task: Task) -> Problem:
    """What the method is told."""
    noise = study.noise if study.assumed_noise is None else study.assumed_noise
    task = task.at(task.positions.flip(1)) if study.transposed else task
    gap = study.assumed_gap or study.gap
    return Problem(task, gap, None if noise == "unknown" else noise, study.estimate)


def _readings(study: Study, tasks: list[Task], truth: Tensor, generator: Generator) -> Tensor:
    """`(record, frame, channels, sensor)`, with the study's flaws."""
    exact = [task.read(modes) for task, modes in zip(tasks, truth, strict=True)]
    readings = add_noise(torch.stack(exact), study.noise, generator)
    lost = round(study.missing * readings[0].numel())
    for record in readings:
        order = torch.randperm(record.numel(), generator=generator, device=generator.device)
        record.view(-1)[order[: study.spikes]] += _SPIKE * rms(record)
        record.view(-1)[order.flip(0)[:lost]] = math.nan
    return readings


def _one_record(study: Study, problem: Problem, readings: Tensor, truth: Tensor) -> Arrays:
    if study.pinn_steps:
        fields = pinn.fit_pinn(problem, readings[:, 0], _SCORED, study.pinn_steps)
        exact = spectral.to_grid(truth, (_SCORED, _SCORED))
        return {"error": metrics.rel_l2(fields[:, None], exact[:, None])}
    guesser = learned_guess(problem, readings.device) if study.warm else no_guess
    fits = [*fit_record(problem, lambda start, stop: readings[start:stop], len(readings), guesser)]
    states = torch.cat([spectral.with_limit(fit.states, spectral.limit_of(truth)) for fit in fits])
    return {
        "states": states,
        "error": _error(states, truth, problem.task.channels),
        "rms": problem.task.power(truth).sqrt(),
        "estimated_error": torch.cat([fit.errors for fit in fits]),
        "refused": torch.tensor(any(fit.fault for fit in fits)),
        "outliers": torch.tensor(sum(int(fit.outliers.sum()) for fit in fits)),
        "held_out_error": torch.tensor(max(fit.held_out_error for fit in fits)),
        "noise": torch.tensor(fits[-1].noise),
        "reynolds": torch.tensor(fits[-1].reynolds),
    }


def _truth(space: Workspace, study: Study) -> tuple[Flow, Tensor]:
    """The flow, and its records `(record, frame, ky, kx)`."""
    if study.data:
        stored = records.frames(space.data(study.data))[: study.records, : study.frames]
        return study.data.flow, stored.to(space.device)
    flow = Flow(study.reynolds)
    limit = max(_LEAST_LIMIT, _limit(flow))
    sampling = Sampling(study.records, limit, study.seed, spin_up=study.spin_up, settle=2.0)
    start = Snapshots.simulate(flow, sampling, space.device).modes.to(space.device)
    return flow, Window(study.frames, study.gap, "accurate").unroll(flow, start)


def _film(task: Task, readings: Tensor, states: Tensor, truth: Tensor) -> Arrays:
    """Pictures of a record's first frames, with one byte a point. A long one shows every fourth."""
    shown = slice(0, 97, 4) if len(truth) > 97 else slice(None)
    size = min(_SCORED, spectral.limit_of(truth) + 6)
    arrays = {"film/frames": torch.arange(len(truth))[shown]}
    arrays["film/readings"] = task.picture(readings[shown].unflatten(-1, task.coarse))[:, 0].half()
    for name, modes in {"truth": truth[shown], "miss": (states - truth)[shown]}.items():
        fields = spectral.to_grid(modes, (size, size))
        arrays[f"film/{name}_unit"] = unit = fields.abs().max() / 127
        arrays[f"film/{name}"] = (fields / unit).round().to(torch.int8)
    return arrays


def _arrays(space: Workspace, study: Study) -> Arrays:
    generator, (flow, truth) = space.generator(study.seed), _truth(space, study)
    tasks = _sensors(study, flow, generator)
    readings, results = _readings(study, tasks, truth, generator), []
    for number, (task, *record) in enumerate(zip(tasks, readings, truth, strict=True), 1):
        wall, cpu = time.perf_counter(), time.process_time()
        result = _one_record(study, _problem(study, task), *record)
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
        last = states[:, -1], truth[:, -1]
        arrays["forecast_error"] = _forecast_errors(flow, *last, study.forecast)
    if states is not None and study.film:
        arrays |= _film(tasks[0], readings[0], states[0], truth[0])
    return arrays


def _joined(parts: list[Arrays]) -> Arrays:
    """All the parts' records, and each one's `kind`. Short records are padded with NaN."""
    kinds = [number for number, part in enumerate(parts) for _ in part["error"]]
    arrays = {"kind": torch.tensor(kinds)}
    for name, first in parts[0].items():
        rows = [row for part in parts for row in part[name]]
        arrays[name] = pad_sequence(rows, True, math.nan) if first.ndim > 1 else torch.stack(rows)
    return arrays


def run_study(space: Workspace, study: Study) -> Bundle:
    """A study's bundle. Each record is a trajectory of its own."""
    parts = [_arrays(space, kind) for kind in study.kinds]
    arrays = _joined(parts) if parts else _arrays(space, study)
    return Bundle(arrays, {"settings": asdict(study), "gap": study.gap})
