"""`simr train`."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Generator, Tensor

from simr import devices, losses, metrics, models, reconstruction, spectral, storage, trained, training
from simr.commands import common
from simr.errors import require
from simr.experiments.presets import STARTERS
from simr.files import FieldFile, Layout, Source, open_fields
from simr.flow import Flow, random_symmetry
from simr.guard import Guard
from simr.models import Model
from simr.sensors import Domain, Sensors, Task
from simr.trained import TrainedModel

_IN_MEMORY = 2**27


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
class _FileFields:
    """Some snapshots of a file, cut to the task's grid. Those that fit are kept in memory."""

    file: FieldFile
    places: Tensor
    task: Task
    device: torch.device
    augment: Callable[[Tensor, Generator], Tensor] | None = None

    def __post_init__(self) -> None:
        fits = len(self.places) * self.task.channels * math.prod(self.file.shape) <= _IN_MEMORY
        self.kept = self._read(self.places) if fits else None

    def __len__(self) -> int:
        return len(self.places)

    def _read(self, places: Tensor) -> Tensor:
        rows, columns = self.task.domain.shape
        fields = [self.file.read(i, i + 1)[..., :rows, :columns].float() for i in places.tolist()]
        return torch.cat(fields).to(self.device)

    def __call__(self, index: Tensor, generator: Generator) -> Tensor:
        fields = self._read(self.places[index.cpu()]) if self.kept is None else self.kept[index]
        return self.augment(fields, generator) if self.augment else fields


def _augmentation(task: Task, shifts: str) -> Callable[[Tensor, Generator], Tensor]:
    """The symmetries of a declared Kolmogorov flow, or the shifts that the user vouches for."""

    def augment(fields: Tensor, generator: Generator) -> Tensor:
        if task.flow:
            modes = spectral.curl_modes(task.velocity(fields, (task.domain.shape[0] - 1) // 2))
            return task.fields(random_symmetry(task.flow, modes, generator))
        axes = [-2 + "yx".index(axis) for axis in shifts]
        steps = torch.randint(2**20, (len(fields), len(axes)), generator=generator, device=fields.device)
        return torch.stack([f.roll(s, axes) for f, s in zip(fields, steps.tolist(), strict=True)]) if axes else fields

    return augment


def _check_kolmogorov(file: FieldFile, fields: Tensor, flow: Flow) -> None:
    require(file.shape[0] == file.shape[1], "--kolmogorov needs a square grid")
    common.check_extent(file, Domain(file.shape))
    _, dissipation, injection = flow.budget(common.vorticity_modes(file, fields)).mean(1).tolist()
    require(
        dissipation / 1.6 < injection < 1.6 * dissipation,
        f"{file.name} is not Kolmogorov flow at Re {flow.reynolds:g}: the forcing would inject {injection:.3g} "
        f"where {dissipation:.3g} is dissipated; check the axes and units, or leave out --kolmogorov",
    )


def _task(file: FieldFile, some: Tensor, sensors: Sensors, periodic: bool | None, reynolds: float | None) -> Task:
    """The task for a new model. A grid that is not periodic loses the rows that no sensor covers."""
    periodic = spectral.looks_periodic(some) if periodic is None else periodic
    if periodic:
        common.check_periodic(file, some)
    flow = None if reynolds is None else Flow(reynolds)
    if flow:
        require(periodic, "--kolmogorov needs a periodic domain")
        _check_kolmogorov(file, some, flow)
    rows, columns = (n if periodic else n - n % sensors.stride for n in file.shape)
    require(min(rows, columns) >= 2 * sensors.stride >= 4, f"--factor must be from 2 to half of the {common.size_text(file.shape)} grid")
    spacing = file.grid.spacing if file.grid else (1, 1)
    lengths = (2 * math.pi, 2 * math.pi) if flow else (spacing[0] * rows, spacing[1] * columns)
    return Task(Domain((rows, columns), lengths, periodic), sensors, flow)


def _inherit(parent: Model, task: Task, name: str) -> Model:
    """A model for the user's task with a trained model's weights, but not its flow or its ensemble."""
    old = parent.task
    require(
        (old.channels, old.domain.shape, old.coarse) == (task.channels, task.domain.shape, task.coarse),
        f"{name} is for {old.sensors.quantity} from {common.size_text(old.coarse)} to "
        f"{common.size_text(old.domain.shape)}, unlike this data; train a new one with --model {parent.architecture}",
    )
    options = {key: value for key, value in parent.options.items() if key != "spread"}
    network = models.build(parent.architecture, task, **options)
    own, theirs = network.state_dict(), parent.state_dict()
    network.load_state_dict({k: theirs[k] if theirs[k].shape == v.shape else v for k, v in own.items()})
    return network


def _held_out_scores(network: Model, fields: _FileFields) -> dict[str, float]:
    """The mean relative L2 of the model and of each interpolation that the domain allows."""
    task, generator = network.task, Generator(fields.device).manual_seed(0)
    names = ["aligned-bicubic", *["fourier"] * task.domain.periodic]
    rivals = {"model": network} | {name: models.build(name, task).to(fields.device) for name in names}
    totals = dict.fromkeys(rivals, 0.0)
    for index in torch.arange(len(fields), device=fields.device).split(16):
        truth, readings, sigma = losses.Supervised(fields).examples(network, index, generator)
        for name, rival in rivals.items():
            guess = reconstruction.predict(rival, readings, sigma.max().item())
            totals[name] += metrics.rel_l2(guess, truth.cpu()).sum().item() / len(fields)
    return totals


def train(
    data: Source,
    output: str | Path,
    *,
    model: str | Path,
    factor: int | None = None,
    offset: int | None = None,
    noise: float | None = None,
    periodic: bool | None = None,
    shifts: str = "",
    kolmogorov: float | None = None,
    steps: int = 1000,
    batch: int | None = None,
    rate: float | None = None,
    seed: int = 0,
    options: dict[str, Any] | None = None,
    layout: Layout | None = None,
    device: str = "cpu",
    report: Callable[[str], None] = print,
) -> dict[str, float]:
    """Train an architecture, or fine-tune a trained model, on fine fields; save it in `output`.

    Sensors read every `factor`-th point (8 by default) from `offset`, with `noise` as a fraction
    of their rms. The domain is `periodic` if the data looks it. No symmetry is assumed: `shifts`
    ("x", "y" or "xy") or `kolmogorov` (a Reynolds number) declares some. A run that was killed
    resumes. Returns the mean relative L2 on held-out snapshots, of the model and of interpolation.
    """
    folder, where = Path(output), devices.resolve(device)
    require(not (folder / trained.CARD).exists(), f"{folder} holds a model already; choose another folder")
    require(not folder.is_file(), f"{folder} is a file; give a folder")
    new = str(model) in STARTERS
    known = new or str(model) in trained.shipped_models() or (Path(model) / trained.CARD).is_file()
    require(known, f"unknown model {str(model)!r}; give one of {', '.join(STARTERS)}, or a trained model to fine-tune")
    parent = None if new else TrainedModel.load(model).network
    file = open_fields(data, layout, parent.task.sensors.quantity if parent else None)
    places, rule = split(file.lead)
    content = hashlib.sha256()
    for _, fields in file.pieces():
        content.update(fields.numpy().tobytes())
    some = torch.cat([file.read(i, i + 1) for i in places[0][:: 1 + len(places[0]) // 64].tolist()])
    old = parent.task.sensors if parent else Sensors(file.quantity, 8)
    given = {"stride": factor, "offset": offset, "noise": noise}
    sensors = Sensors(**asdict(old) | {"quantity": file.quantity} | {k: v for k, v in given.items() if v is not None})
    task = _task(file, some, sensors, periodic, kolmogorov)
    require(set(shifts) <= {"x", "y"} and (task.domain.periodic or not shifts), "--shifts takes x, y or xy, on a periodic domain")

    architecture = parent.architecture if parent else str(model)
    require(architecture in STARTERS, f"{architecture} cannot be fine-tuned")
    defaults, recipe = STARTERS[architecture]
    network = _inherit(parent, task, str(model)) if parent else models.build(architecture, task, seed, **defaults | (options or {}))
    require(not (parent and options), "a trained model keeps its options; leave out --option")
    require(steps >= 1, f"--steps must be 1 or more, not {steps}")
    epochs = min(10, steps)
    changes = {"epochs": epochs, "steps": math.ceil(steps / epochs), "seed": seed}
    changes |= {"batch": recipe.batch if batch is None else batch}
    recipe = training.Recipe(**asdict(recipe) | changes | {"rate": recipe.rate / (3 if parent else 1) if rate is None else rate})
    learn = _FileFields(file, places[0], task, where, _augmentation(task, shifts))
    validate, test = (_FileFields(file, part, task, where) for part in places[1:])
    report(
        f"{common.size_text(task.coarse)} → {common.size_text(task.domain.shape)}, "
        f"{'periodic' if task.domain.periodic else 'not periodic'}; split by {rule}: "
        f"{len(learn)} training, {len(validate)} validation and {len(test)} test snapshots"
    )

    generator, stride = Generator(where).manual_seed(seed), 1 + len(learn) * task.channels * math.prod(task.coarse) // 2**21
    typical = torch.arange(0, len(learn), stride, device=where)
    readings = torch.cat([task.observe(learn(index, generator)).clone() for index in typical.split(16)])
    network.to(where).normalize_to(readings)
    guard = Guard.fit(network.normalized(readings, 0.0)[0].cpu(), min(len(readings), 200))
    settings = {"model": str(model), "shifts": shifts, "recipe": asdict(recipe), "data": content.hexdigest()}
    checkpoint = folder / f"checkpoint-{storage.digest([settings, asdict(task), network.options])}.safetensors"
    history = []
    for record in training.train(network, losses.Supervised(learn), losses.Supervised(validate), recipe, checkpoint):
        history.append(record)
        report(training.progress_line(record, recipe))
    scores = _held_out_scores(network, test)
    about = {**settings, "split": rule, "history": history, "provenance": storage.provenance(where)}
    TrainedModel(network, guard, about, {"held_out_rel_l2": scores}).save(folder)
    checkpoint.unlink()
    return scores
