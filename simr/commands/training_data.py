"""A user's fine fields as training data: their split, their task and their symmetries."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from simr import spectral
from simr.commands import common
from simr.errors import require
from simr.files import FieldFile
from simr.flow import Flow, random_symmetry
from simr.sensors import Domain, Sensors, Task

_IN_MEMORY = 2**25


def split(lead: dict[str, int]) -> tuple[list[Tensor], str]:
    """Indices for training, validation and test, about 70, 15 and 15%, and the rule in words.

    Whole trajectories are kept together. One or two are cut into blocks of time instead, with a
    gap before each held-out block, since neighbouring frames are nearly equal.
    """
    index = torch.arange(math.prod(lead.values())).reshape(tuple(lead.values()) or (1,))
    index = index.movedim(list(lead).index("time") if "time" in lead else -1, -1)
    index = index.reshape(-1, index.shape[-1])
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
    """Some snapshots of a file, cut to the task's grid. Those that fit are kept in memory."""

    file: FieldFile
    places: Tensor
    task: Task
    device: torch.device
    augment: Callable[[Tensor, Generator], Tensor] | None = None

    def __post_init__(self) -> None:
        # On a GPU, float32 fields may take a quarter of the free memory.
        room = torch.cuda.mem_get_info(self.device)[0] // 16 if self.device.type == "cuda" else 0
        values = len(self.places) * self.task.channels * math.prod(self.file.shape)
        fits = values <= max(room, _IN_MEMORY)
        self.kept = self._read(self.places) if fits else None

    def __len__(self) -> int:
        return len(self.places)

    def _read(self, places: Tensor) -> Tensor:
        rows, columns = self.task.domain.shape
        fields = (self.file.read(i, i + 1)[..., :rows, :columns] for i in places.tolist())
        return torch.cat([field.to(self.device, torch.float32) for field in fields])

    def __call__(self, index: Tensor, generator: Generator) -> Tensor:
        fields = self._read(self.places[index.cpu()]) if self.kept is None else self.kept[index]
        return self.augment(fields, generator) if self.augment else fields

    def typical_readings(self, seed: int) -> Tensor:
        """Readings of evenly spread snapshots, about two million numbers at most."""
        stride = 1 + len(self) * self.task.channels * math.prod(self.task.coarse) // 2**21
        batches = torch.arange(0, len(self), stride, device=self.device).split(16)
        generator = Generator(self.device).manual_seed(seed)
        return torch.cat([self.task.observe(self(index, generator)).clone() for index in batches])


def content_hash(file: FieldFile) -> str:
    """A hash of a file's values. Reading them all also finds NaNs and damage before training."""
    content = hashlib.sha256()
    for _, fields in file.pieces():
        content.update(fields.numpy().tobytes())
    return content.hexdigest()


def augmentation(task: Task, shifts: str) -> Callable[[Tensor, Generator], Tensor]:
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

    return augment


def _check_kolmogorov(file: FieldFile, fields: Tensor, flow: Flow) -> None:
    require(file.shape[0] == file.shape[1], "--kolmogorov needs a square grid")
    common.check_extent(file, Domain(file.shape))
    _, dissipation, injection = flow.budget(common.vorticity_modes(file, fields)).mean(1).tolist()
    require(
        dissipation / 1.6 < injection < 1.6 * dissipation,
        f"{file.name} is not Kolmogorov flow at Re {flow.reynolds:g}: the forcing would inject "
        f"{injection:.3g} "
        f"where {dissipation:.3g} is dissipated; check the axes and units, or leave out "
        "--kolmogorov",
    )


def task_for(
    file: FieldFile, places: Tensor, sensors: Sensors, periodic: bool | None, reynolds: float | None
) -> Task:
    """The task of the snapshots `places`. A grid that is not periodic is cut to whole cells."""
    some = torch.cat([file.read(i, i + 1) for i in places[:: 1 + len(places) // 64].tolist()])
    periodic = spectral.looks_periodic(some) if periodic is None else periodic
    if periodic:
        common.check_periodic(file, some)
    flow = None if reynolds is None else Flow(reynolds)
    if flow:
        require(periodic, "--kolmogorov needs a periodic domain")
        _check_kolmogorov(file, some, flow)
    rows, columns = (n if periodic else n - n % sensors.stride for n in file.shape)
    require(
        min(rows, columns) >= 2 * sensors.stride >= 4,
        f"--factor must be from 2 to half of the {common.size_text(file.shape)} grid",
    )
    spacing = file.grid.spacing if file.grid else (1, 1)
    lengths = (2 * math.pi, 2 * math.pi) if flow else (spacing[0] * rows, spacing[1] * columns)
    return Task(Domain((rows, columns), lengths, periodic), sensors, flow)
