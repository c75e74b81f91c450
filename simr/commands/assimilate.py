"""`simr assimilate`."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from simr import spectral
from simr.commands import common, times
from simr.errors import require
from simr.files import FieldFile, Layout, Output, Source, check_output, open_fields, writing
from simr.flow import Flow
from simr.inference import trained
from simr.inference.assimilation import Fit, Problem, fit_record
from simr.inference.first_guess import learned_guess
from simr.runtime import devices, storage
from simr.sensors import Domain, Sensors, Task

MOST_READINGS = 4096
#: Where the search for an unknown Reynolds number starts: at the shipped models' flow.
_FIRST_REYNOLDS = 40.0
#: Stated coordinates are often rounded by this much.
_ROUNDING = 1e-3
#: The summary lists at most so many errors, and so many outliers.
_LISTED = 13


@dataclass(frozen=True)
class Assimilated:
    """The result of `assimilate`.

    Args:
        fields: `([record,] time, [2,] y, x)`, or None if they were written to a file.
        errors: The estimated relative L2 error of each field, `([record,] time)`.
        outliers: The record, frame and sensor of each reading that was left out, counted from 0.
            A grid's sensors are counted row by row, with x and y rising.
        reynolds: Each window's Reynolds number.
        noise: Each window's estimate of the readings' standard deviation.
        held_out_errors: Each window's error at a sensor that is left out of the fit, beyond the
            noise, as a share of the readings' rms. It says nothing of places far from sensors.
    """

    fields: np.ndarray | None
    errors: np.ndarray
    outliers: list[tuple[int, int, int]]
    reynolds: list[float]
    noise: list[float]
    held_out_errors: list[float]

    def summary(self) -> str:
        """What the command prints."""

        def listed(items: list[str], gap: str) -> str:
            more = [f"and {len(items) - _LISTED:,} more"] if len(items) > _LISTED else []
            return gap.join([*items[:_LISTED], *more])

        errors = [f"{100 * error:.2g}%" for error in self.errors.flat]
        lines = [
            f"Reynolds number: {np.median(self.reynolds):.2f}",
            f"noise, as measured from the misfit: {np.median(self.noise):.2g}",
            f"estimated error of the whole field: median {np.median(self.errors):.2%}, "
            f"largest {self.errors.max():.2%}",
            f"frame by frame: {listed(errors, ' ')}",
        ]
        places = ["record {}, frame {}, sensor {}".format(*place) for place in self.outliers]
        return "\n".join(lines + [f"outliers, left out: {listed(places, '; ')}"] * bool(places))


def _positions(file: FieldFile, like: str | Path | None) -> Tensor:
    """x and y of each sensor: as the file states them, or as in the model `like`, or at 2πj/n."""
    if file.positions is not None:
        return torch.from_numpy(file.positions)
    if like and not file.grid:
        task = trained.task_of(like)
        require(
            task.coarse == file.shape,
            f"{like} has {common.size_text(task.coarse)} sensors, unlike {file.name}",
        )
        return task.positions
    require(
        "sensor" not in file.axes, f"{file.name} has no x and y for its sensors; give --positions"
    )
    common.check_extent(file, Domain(file.shape))
    return Task(common.domain_of(file, periodic=True), Sensors(file.quantity)).positions


def _start(places: Tensor) -> float:
    """Where the domain starts along an axis: at 0, or −π, or else at the first of the sensors."""
    low, high = places.min().item(), places.max().item()
    for start in (0.0, -math.pi, low):
        if start - _ROUNDING <= low and high <= start + 2 * math.pi + _ROUNDING:
            return start
    require(
        max(-low, high) <= 2 * math.pi + _ROUNDING,
        f"the positions run from {low:.4g} to {high:.4g}; give them in the equation's units, in "
        "which the domain is 2π long",
    )
    return 0.0


def _fits(
    file: FieldFile, problem: Problem, device: torch.device
) -> Iterator[tuple[int, int, Tensor, Fit]]:
    """Each window's record, its first new frame, their places in the file, and its fit."""
    guesser = learned_guess(problem, device)
    with tqdm(total=len(file), unit="frame", delay=2, leave=False, disable=None, miniters=0) as bar:
        for number, record in enumerate(times.records(file.lead)):

            def read(start: int, stop: int, record: Tensor = record) -> Tensor:
                frames = [file.read(i, i + 1, gaps=True) for i in record[start:stop].tolist()]
                return torch.cat(frames).flatten(2).to(device)

            first = 0
            for fit in fit_record(problem, read, len(record), guesser, lambda: bar.update(0)):
                require(not fit.fault, f"in record {number}, from frame {first}, {fit.fault}")
                yield number, first, record[first : first + len(fit.states)], fit
                first += len(fit.states)
                bar.update(len(fit.states))


def assimilate(
    source: Source,
    output: str | Path | None = None,
    *,
    reynolds: float | Literal["auto"],
    gap: float | None = None,
    noise: float | None = None,
    size: int = 128,
    positions: Source | None = None,
    like: str | Path | None = None,
    wavenumber: int = 4,
    amplitude: float = 1.0,
    drag: float = 0.0,
    layout: Layout | None = None,
    device: str = "cpu",
    overwrite: bool = False,
) -> Assimilated:
    """The fine field at every frame of a record, and an estimate of its error.

    4D-Var finds the solution ω of `Flow`'s equation that minimizes Σ ‖H ω(t) − y(t)‖² / σ² plus a
    Gaussian prior on the first frame, where H reads the sensors (Le Dimet and Talagrand, 1986).
    Above Re 500 it only finds the first frame, and a filter then takes a step of the solver and
    one of kriging for each later frame.

    Args:
        source: Readings `([record,] time, [2,] y, x)`. NaN is a missing reading. Sensors lie at
            the file's coordinates, or else at those of the model `like`, or else at 2πj/n.
        output: A .npy, .nc or .mat file. A .npy file has no room for the estimated errors, so
            they go beside it, in a .json file of the same name.
        reynolds: The Reynolds number, or "auto" to estimate it.
        gap: The time between frames, if the file has no times.
        noise: The readings' standard deviation, in their units. By default it is estimated.
        size: The number of points a side in the result.
        positions: Rows of x and y. The readings are then `([record,] time, [2,] sensor)`.
        like: A model whose sensors made the readings.
        wavenumber: The forcing's wavenumber.
        amplitude: The forcing's amplitude.
        drag: The linear drag.
        layout: How to read the source, where that is in doubt.
        device: "cpu" or "cuda".
        overwrite: Allow an output that simr did not write to be replaced.

    Raises:
        SimrError: If the readings do not determine the field, or the noise cannot explain the
            misfit. Nothing is written.
    """
    where = devices.resolve(device)
    common.check_size(size)
    hint = trained.task_of(like).sensors.quantity if like else None
    file = open_fields(source, layout, hint, scattered=True, positions=positions)
    beside = Path(f"{output}.json") if output and Path(output).suffix.lower() == ".npy" else None
    check_output(output, file.paths, overwrite=overwrite)
    check_output(beside, file.paths, (".json",), overwrite)
    require(file.lead, f"{file.name} is one snapshot, not a record; use simr reconstruct")
    count = file.channels * math.prod(file.shape)
    require(
        count <= MOST_READINGS,
        f"{file.name} has {count} readings a frame, and the limit is {MOST_READINGS}; thin them "
        "with simr sample",
    )
    flow = Flow(_FIRST_REYNOLDS if reynolds == "auto" else reynolds, wavenumber, amplitude, drag)
    points = _positions(file, like)
    domain = Domain((size, size), start=(_start(points[:, 1]), _start(points[:, 0])))
    task = Task(domain, Sensors(file.quantity), flow).at(points)
    problem = Problem(task, times.gap_of(file, gap), noise, reynolds == "auto")

    about = {"command": "assimilate", "source": file.name, **asdict(flow), "gap": problem.gap}
    about |= storage.provenance(where)
    grid = common.grid_of(domain, domain.shape, domain.start)
    stored = Output(output, file.lead, file.quantity, domain.shape, grid, about, file.labels)
    result = Assimilated(None, np.empty(tuple(file.lead.values())), [], [], [], [])
    with writing(stored) as put:
        for number, first, places, fit in _fits(file, problem, where):
            from_start = spectral.seen_from(fit.states, *domain.start)
            for place, modes in zip(places.tolist(), from_start, strict=True):
                put(place, task.fields(modes[None]).cpu())
            result.errors.flat[places.numpy()] = fit.errors.cpu().numpy()
            for frame, sensor in fit.outliers.any(1).nonzero().tolist():
                result.outliers.append((number, first + frame, sensor))
            result.reynolds.append(fit.reynolds)
            result.noise.append(fit.noise)
            result.held_out_errors.append(fit.held_out_error)
        about |= {
            "reynolds": float(np.median(result.reynolds)),
            "noise": float(np.median(result.noise)) if noise is None else noise,
            "estimated_error": result.errors.tolist(),
            "outliers": result.outliers,
            "largest_held_out_error": max(result.held_out_errors),
        }
    if beside:
        with storage.atomic(beside) as scratch:
            scratch.write_text(json.dumps(storage.stamp("fields", about)) + "\n", "utf-8")
    return replace(result, fields=stored.array)
