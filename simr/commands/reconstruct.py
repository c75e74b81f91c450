"""`simr reconstruct`."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from simr.commands import common, sensor_layout
from simr.errors import require
from simr.files import FieldFile, Layout, Output, Source, check_output, writing
from simr.inference import screening, trained
from simr.inference.placement import Placement
from simr.inference.reconstructor import Reconstructor
from simr.inference.screening import Screen
from simr.inference.trained import TrainedModel
from simr.runtime import storage

FIGURES = (".png", ".pdf", ".svg")
#: The most members, and the most numbers in one snapshot's ensemble, which then takes 1 GiB.
_MOST_MEMBERS, _LARGEST_ENSEMBLE = 1024, 2**28
#: How many sensors or snapshots a warning names.
_NAMED = 5
#: Noise gets a warning from this many times the most that a model was trained for.
_AMPLIFIED = 1.5


def _some(names: Iterable[str], total: int) -> str:
    return "; ".join(islice(names, _NAMED)) + "; …" * (total > _NAMED)


@dataclass
class _Findings:
    """What screening has found so far. `order` gives the file's index of each arranged reading."""

    file: FieldFile
    order: list[int]
    missing: int = 0
    spikes: int = 0
    first_spikes: list[str] = field(default_factory=list)
    unusual: list[int] = field(default_factory=list)

    def _name(self, index: int) -> str:
        return sensor_layout.sensor_name(self.file, self.order[index])

    def add(self, start: int, readings: Tensor, spikes: Tensor, unusual: Tensor) -> None:
        self.missing += int(readings.isnan().sum())
        self.spikes += int(spikes.sum())
        first = spikes.flatten(1).nonzero()[: _NAMED - len(self.first_spikes)].tolist()
        self.first_spikes += [f"{self._name(j)} in snapshot {start + i}" for i, j in first]
        self.unusual += (start + unusual.nonzero()[:, 0]).tolist()

    def warnings(self, screen: Screen, name: str) -> Iterator[str]:
        if faulty := screen.faulty.flatten().nonzero()[:, 0].tolist():
            names = _some(map(self._name, faulty), len(faulty))
            yield f"left out {len(faulty)} dead or faulty sensor(s) throughout: {names}"
        if self.spikes:
            names = _some(self.first_spikes, self.spikes)
            yield f"left out {self.spikes} spike(s) that the other readings rule out: {names}"
        if count := len(self.unusual):
            yield (
                f"{count} of {len(self.file)} snapshots ({_some(map(str, self.unusual), count)}) "
                f"are unusual for {name}, or lack half of their readings; distrust them"
            )


def _sample(file: FieldFile) -> Tensor:
    """All of a small file, or snapshots from all over a large one."""
    if len(file) <= screening.SAMPLE:
        return file.read(gaps=True)
    places = np.random.default_rng(0).choice(len(file), screening.SAMPLE, replace=False)
    return torch.cat([file.read(place, place + 1, gaps=True) for place in sorted(places.tolist())])


def _noise_note(noise: float, stated: bool, scale: float) -> str:
    amount = f"noise of {noise:.2g} ({noise / scale:.1%} of the usual rms)" if noise else "no noise"
    if stated:
        return f"assumed {amount}, as stated"
    reason = "as estimated from" if noise else "since none stands out in"
    return f"assumed {amount}, {reason} the readings; --noise states it"


def reconstruct(
    source: Source,
    output: str | Path | None = None,
    *,
    model: str | Path,
    positions: Source | None = None,
    size: int | None = None,
    members: int | None = None,
    noise: float | None = None,
    seed: int = 0,
    figure: str | Path | None = None,
    check: bool = True,
    overwrite: bool = False,
    layout: Layout | None = None,
    device: str = "cpu",
    report: Callable[[str], None] = lambda _: None,
) -> np.ndarray | None:
    """Fine fields from sensor readings.

    Missing readings are allowed. Dead sensors and spikes are left out, and a warning names them.

    Args:
        source: Readings `(..., [2,] y, x)`, or `(..., [2,] sensor)` with `positions`.
        output: A .npy, .nc or .mat file. Without one, the fields are returned.
        model: A shipped model's name, or a model's folder.
        positions: x and y of each scattered sensor, `(sensor, 2)`, in the domain's units.
        size: The number of points along x, if not the model's own.
        members: Draw this many plausible fields, on a new first axis.
        noise: The standard deviation of the readings' noise, in their units. By default it is
            estimated from them.
        seed: It fixes the members.
        figure: A picture of the first snapshot: .png, .pdf or .svg.
        check: Without it, readings that are unlike the training data are accepted, and none is
            left out.
        overwrite: Replace files that simr did not write.
        layout: What the source leaves open about its variables and axes.
        device: Where the network runs.
        report: It gets a line that says what was assumed.

    Returns:
        Without `output`, the fields `([member,] ..., [2,] y, x)`.
    """
    common.check_noise(noise or 0.0)
    common.check_count("--members", members, _MOST_MEMBERS)
    common.check_size(size)
    loaded, name = TrainedModel.load(model, device), str(model)
    task, flexible = loaded.network.task, loaded.network.flexible
    domain, quantity = task.domain, task.sensors.quantity
    # A guard fills gaps far better than the nearest value does, and can tell what is unusual.
    layout = replace(layout or Layout(), fill_gaps=not (loaded.guard or flexible))
    check = check and loaded.guard is not None
    file = sensor_layout.open_readings(source, layout, task, positions)
    check_output(output, file.paths, overwrite=overwrite)
    check_output(figure, file.paths, FIGURES, overwrite)
    require(not members or "member" not in file.lead, f"{file.name} has a member axis already")
    rows, columns = domain.shape
    shape = (max(1, round(size * rows / columns)), size) if size else domain.shape
    cost = (members or 1) * task.channels * math.prod(shape)
    require(
        cost <= _LARGEST_ENSEMBLE, "an ensemble would take over 1 GiB; lower --members or --size"
    )

    if flexible:
        loaded = sensor_layout.moved_to(loaded, file, name)
        placement = Placement(loaded.network.task)
    else:
        placement = sensor_layout.placement_of(file, task, name, check)
    reader = Reconstructor.survey(loaded, name, _sample(file), noise, check, placement)
    screen, network = reader.screen, reader.network
    require(
        not (check and screen.objection),
        f"the readings in {file.name} are unlike those that {name} was trained on: "
        f"{screen.objection}",
    )

    about = {"command": "reconstruct", "source": file.name, "model": reader.name, "seed": seed}
    about |= {"noise": screen.noise, "noise_from": "readings" if noise is None else "user"}
    about |= storage.provenance(network.scale.device)
    lead = ({"member": members} if members else {}) | file.lead
    grid = common.grid_of(domain, shape, sensor_layout.fine_origin(file, task, flexible))
    result = Output(output, lead, quantity, shape, grid, about, file.labels)
    result.name = None if task.flow else file.scalar_name
    generator = torch.Generator(network.scale.device).manual_seed(seed)
    index = torch.arange(screen.faulty.numel()).view_as(screen.faulty)
    findings = _Findings(file, placement.arranged(index).abs().flatten().tolist())
    with writing(result) as put:
        for start, readings in common.progress(file.pieces(cost, gaps=True), None, "batch"):
            fields, screened = reader(readings, shape, members, generator)
            unusual = screen.unusual(screened) if check else torch.zeros(0)
            findings.add(start, readings, screened.spikes, unusual)
            for member, part in enumerate(fields):
                put(member * len(file) + start, part)
            if figure and start == 0:
                from simr.plots.fields import save_reconstruction

                first = network.task.picture(readings[0]).numpy(), fields[:, 0].numpy()
                save_reconstruction(
                    Path(figure), *first, grid, result.name or quantity, reader.name
                )

    note = _noise_note(screen.noise, noise is not None, screen.scale)
    note += f"; used {reader.name}" * (reader.name != name)
    notes = [*findings.warnings(screen, name)]
    if noise is None and screen.noise:
        notes.append(note)
    else:
        report(note)
    if findings.missing:
        report(f"{findings.missing} missing reading(s) were inferred from the others")
    if screen.level > _AMPLIFIED * max(network.noise_range[1], trained.SPARE_NOISE):
        limit = network.noise_range[1] * screen.scale
        notes.append(f"{reader.name} was trained for noise up to {limit:.2g}, and may amplify more")
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return result.array
