"""A user's fine fields as training data: what was asked, the split, and the symmetries."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import torch
from torch import Generator, Tensor

from simr.commands import common
from simr.commands.times import records
from simr.commands.training import starters
from simr.errors import require
from simr.files import FieldFile
from simr.flow import Flow, random_symmetry
from simr.inference.trained import TrainedModel
from simr.models import Model
from simr.sensors import Task
from simr.training.fit import Phase, fit
from simr.training.loop import Recipe

#: Up to this many numbers, 512 MiB, are kept in memory; more are read as they are needed.
_IN_MEMORY = 2**27
#: The statistics of the training data come from this many snapshots at most.
_TYPICAL = 4096
#: Users' snapshots are often frames of one run, so their number overstates their variety.
_INDEPENDENT = 200


@dataclass(frozen=True)
class Request:
    """The arguments of `simr.train`, whether its data has `gaps`, and what the card is `about`."""

    model: str | None
    flow: Flow | None
    factor: int | None
    offset: int | None
    positions: Tensor | None
    noise: float | None
    periodic: bool | None
    shifts: str
    steps: int | None
    batch: int | None
    rate: float | None
    seed: int
    options: dict[str, Any]
    gaps: bool
    about: dict[str, Any]
    folder: Path
    device: torch.device
    report: Callable[[str], None]

    def recipe(self, architecture: str, steps: int, tuning: bool) -> Recipe | None:
        """The recipe, with `steps` unless others were asked for."""
        given = {"batch": self.batch, "rate": self.rate, "seed": self.seed}
        return starters.recipe_for(architecture, self.steps or steps, tuning, **given)

    def announce(
        self, task: Task, about: str, rule: str, parts: Sequence[Sized], unit: str
    ) -> None:
        """Say what is to be learned, and from how many examples."""
        sizes = map(common.size_text, (task.coarse, task.domain.shape))
        counts = "{} training, {} validation and {} test".format(*map(len, parts))
        self.report(f"{' → '.join(sizes)}, {about}; split by {rule}: {counts} {unit}")

    def fit(self, network: Model, phase: Phase, prepared: bool, **about: object) -> TrainedModel:
        """Train a network, with checkpoints in the folder and with more for its card."""
        return fit(
            network.to(self.device),
            {"history": phase},
            self.about | about,
            self.folder,
            independent=_INDEPENDENT,
            prepared=prepared,
            report=self.report,
        )


def split(lead: dict[str, int]) -> tuple[list[Tensor], str]:
    """Indices for training, validation and test, about 70, 15 and 15%, and the rule in words.

    Whole trajectories are kept together. One or two are cut into blocks of time instead, with a
    gap before each held-out block, since neighbouring frames are nearly equal.
    """
    index = records(lead)
    by_trajectory = len(index) >= 3
    units = index if by_trajectory else index.T
    require(
        index.numel() >= 6 and len(units) >= 3,
        f"training needs at least 6 snapshots, to hold some out; there are {index.numel()}",
    )
    held, gap = max(1, round(0.15 * len(units))), 0 if by_trajectory else len(units) // 50
    parts = units[: -2 * (held + gap)], units[-2 * held - gap : -held - gap], units[-held:]
    return [part.flatten() for part in parts], "trajectory" if by_trajectory else "time block"


@dataclass
class FileFields:
    """Some snapshots of a file. Those that fit are kept in memory."""

    file: FieldFile
    places: Tensor
    task: Task
    device: torch.device
    augment: Callable[[Tensor, Generator], Tensor] | None = None
    filler: Tensor | None = None

    def __post_init__(self) -> None:
        # On a GPU, float32 fields may take a quarter of the free memory.
        room = torch.cuda.mem_get_info(self.device)[0] // 16 if self.device.type == "cuda" else 0
        values = len(self.places) * self.task.channels * math.prod(self.file.shape)
        fits = values <= max(room, _IN_MEMORY)
        self.kept = self._read(self.places) if fits else None

    def __len__(self) -> int:
        return len(self.places)

    def _read(self, places: Tensor) -> Tensor:
        fields = (self.file.read(i, i + 1, gaps=True) for i in places.tolist())
        return torch.cat([field.to(self.device, torch.float32) for field in fields])

    def __call__(self, index: Tensor, generator: Generator) -> Tensor:
        fields = self._read(self.places[index.cpu()]) if self.kept is None else self.kept[index]
        return self.augment(fields, generator) if self.augment else fields

    def _batches(self) -> tuple[Tensor, ...]:
        """Evenly spread snapshots, `_TYPICAL` at most, or ten times each if they are augmented."""
        index = torch.arange(0, len(self), 1 + len(self) // _TYPICAL, device=self.device)
        return index.repeat_interleave(
            min(10, _TYPICAL // len(index)) if self.augment else 1
        ).split(16)

    def mean(self) -> Tensor:
        """The mean of the known values at each point, or of all of them where there are none."""
        generator = Generator(self.device)
        sums = (
            (f.nan_to_num().sum(0), f.isfinite().sum(0))
            for f in (self(i, generator) for i in self._batches())
        )
        total, count = reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), sums)
        require(count.any(), f"{self.file.name} holds no values")
        overall = total.sum((1, 2), keepdim=True) / count.sum((1, 2), keepdim=True)
        return (total / count).where(count > 0, overall)

    def typical(self) -> Iterator[Tensor]:
        """Whole fields that show the statistics."""
        generator = Generator(self.device).manual_seed(0)
        for fields in (self(index, generator) for index in self._batches()):
            yield fields if self.filler is None else fields.where(fields.isfinite(), self.filler)


def survey(file: FieldFile) -> tuple[str, bool]:
    """A hash of a file's values, and whether any are missing. This also finds damage early."""
    content, gaps = hashlib.sha256(), False
    for _, fields in common.progress(file.pieces(gaps=True), None, "batch"):
        content.update(fields.numpy().tobytes())
        gaps = gaps or bool(fields.isnan().any())
    return content.hexdigest(), gaps


def augmentation(task: Task, shifts: str) -> Callable[[Tensor, Generator], Tensor] | None:
    """The symmetries of a declared Kolmogorov flow, or the shifts that the user vouches for."""
    allowed = set(shifts) <= {"x", "y"} and (task.domain.periodic or not shifts)
    require(allowed, "--shifts takes x, y or xy, on a periodic domain")

    def augment(fields: Tensor, generator: Generator) -> Tensor:
        if task.flow:
            modes = task.vorticity(fields, (task.domain.shape[0] - 1) // 2)
            return task.fields(random_symmetry(task.flow, modes, generator))
        axes = [-2 + "yx".index(axis) for axis in shifts]
        steps = torch.randint(
            2**20, (len(fields), len(axes)), generator=generator, device=fields.device
        )
        for axis, step in zip(axes, steps.T, strict=True):
            size = fields.shape[axis]
            source = (torch.arange(size, device=fields.device) - step[:, None, None, None]) % size
            fields = fields.take_along_dim(source.movedim(-1, axis), axis)
        return fields

    return augment if task.flow or shifts else None
