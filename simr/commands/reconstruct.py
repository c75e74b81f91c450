"""`simr reconstruct`."""

import math
import warnings
from pathlib import Path

import numpy as np
import torch

from simr.commands import common
from simr.errors import SimrError, require
from simr.files import FieldFile, Layout, Output, Source, check_output, open_fields, writing
from simr.inference import guard, reconstruction, trained
from simr.inference.trained import TrainedModel
from simr.runtime import storage

FIGURES = (".png", ".pdf", ".svg")


def check_resemblance(file: FieldFile, model: TrainedModel, name: str, noise: float) -> None:
    """Refuse readings that are unlike the training data. A few odd snapshots get a warning."""
    network, refusal = (
        model.network,
        f"the readings in {file.name} are unlike those that {name} was trained on",
    )
    counts, odd, total = torch.zeros(len(guard.CAUSES)), list[int](), 0
    scale, mean = network.scale.item(), network.mean.cpu()
    for start, readings in file.pieces(cost=1024):
        if model.guard is None:
            continue
        readings = ((readings - mean) / scale).float()
        far = model.guard.far_off(readings, noise / scale).nonzero()[:1, 0].tolist()
        if far:
            low, high = (model.guard.sizes * scale).tolist()
            raise SimrError(
                f"{refusal}: snapshot {start + far[0]} has rms "
                f"{guard.size_of(readings)[far[0]] * scale:.3g}, "
                f"not {low:.3g} to {high:.3g}; convert them to its units, or use simr train"
            )
        flags = model.guard.flags(readings, noise / scale)
        counts, total = counts + flags.sum(0), total + int(flags.any(1).sum())
        odd = (odd + (start + flags.any(1).nonzero()[:5, 0]).tolist())[:5]
    cause = guard.CAUSES[int((counts >= 0.8 * counts.max()).int().argmax())]
    require(4 * total < len(file), f"{refusal}: {cause}")
    if total:
        some = ", ".join(map(str, odd)) + ", …" * (total > len(odd))
        warnings.warn(
            f"{total} of {len(file)} snapshots ({some}) are unusual for {name}; distrust them",
            stacklevel=3,
        )


def reconstruct(
    source: Source,
    output: str | Path | None = None,
    *,
    model: str | Path,
    size: int | None = None,
    members: int | None = None,
    noise: float = 0.0,
    seed: int = 0,
    figure: str | Path | None = None,
    check: bool = True,
    layout: Layout | None = None,
    device: str = "cpu",
) -> np.ndarray | None:
    """Fine fields from sensor readings, with a shipped model or a model's folder.

    Leading axes are kept. `size` is the number of points along x. `members` puts an axis of that
    many plausible fields first. `noise` is the readings' standard deviation, in their units.
    `figure` is a picture of the first snapshot. Without `check`, readings that are unlike the
    training data are accepted.
    """
    common.check_noise(noise)
    require(members is None or members >= 1, f"--members must be 1 or more, not {members}")
    loaded, name = TrainedModel.for_noise(model, noise, device)
    network, task = loaded.network, loaded.network.task
    domain, quantity = task.domain, task.sensors.quantity
    file = open_fields(source, layout, quantity, task.coarse)
    check_output(output, file.paths)
    check_output(figure, file.paths, FIGURES)
    wanted = ", ".join(map(str, ("...", *[2] * (task.channels - 1), *task.coarse)))
    require(
        (file.quantity, file.shape) == (quantity, task.coarse),
        f"{name} takes {quantity} readings of shape ({wanted}), but {file.name} has shape "
        f"{tuple(file.sizes.values())}; simr sample takes readings of fine fields",
    )
    shape = domain.shape
    if size is not None:
        common.check_size(size)
        shape = (max(1, round(size * shape[0] / shape[1])), size)
    if check:
        common.check_extent(file, domain)
        check_resemblance(file, loaded, name, noise)
    if noise > 1.5 * max(network.noise_range[1], trained.NOISY) * network.scale:
        limit = network.noise_range[1] * network.scale
        warnings.warn(
            f"{name} was trained for noise up to {limit:.2g}, and may amplify more", stacklevel=2
        )

    origin = (0.0, 0.0)
    if file.grid:
        y, x = (
            a - share * n
            for a, share, n in zip(file.grid.origin, task.origin, domain.lengths, strict=True)
        )
        origin = (y, x)
    about = {
        "command": "reconstruct",
        "source": file.name,
        "model": name,
        "noise": noise,
        "seed": seed,
    }
    about |= storage.provenance(network.scale.device)
    require(not members or "member" not in file.lead, f"{file.name} has a member axis already")
    lead = ({"member": members} if members else {}) | file.lead
    result = Output(
        output, lead, quantity, shape, common.grid_of(domain, shape, origin), about, file.labels
    )
    result.name = None if task.flow else file.scalar_name
    generator = torch.Generator(network.scale.device).manual_seed(seed)
    cost = (members or 1) * task.channels * math.prod(shape)
    require(cost <= 2**28, "one ensemble would take over 1 GiB; lower --members or --size")
    with writing(result) as put:
        for start, readings in common.progress(file.pieces(cost), None, "batch"):
            if members:
                fields = reconstruction.draw(network, readings, members, generator, noise, shape)
            else:
                fields = reconstruction.predict(network, readings, noise, shape)[None]
            require(fields.isfinite().all(), f"{name} gives NaN for {file.name}; check its units")
            for member, part in enumerate(fields):
                put(member * len(file) + start, part)
            if start == 0:
                first = readings[0].numpy(), fields[:, 0].numpy()
    if figure:
        from simr.plots.fields import save_reconstruction

        save_reconstruction(Path(figure), *first, result.grid, result.name or quantity, name)
    return result.array
