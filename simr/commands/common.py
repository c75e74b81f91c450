"""Checks and conversions that several commands need."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from tqdm import tqdm

from simr import metrics, spectral
from simr.commands.periodicity import periodicity
from simr.errors import require
from simr.files import FieldFile, Grid
from simr.sensors import Domain, Task
from simr.spectral import Shape


def progress[Item](items: Iterable[Item], total: int | None, unit: str) -> Iterable[Item]:
    """A progress bar, on a terminal and for work that takes a while."""
    return tqdm(items, total=total, unit=unit, delay=2, leave=False, disable=None)


def size_text(shape: Iterable[int]) -> str:
    """8×8."""
    return "×".join(map(str, shape))


def check_count(option: str, value: float | None, most: int, least: int = 1) -> None:
    """Refuse an option's value, if it is given and out of range."""
    require(
        value is None or least <= value <= most,
        f"{option} must be {least} or more, and at most {most:,}, not {value}",
    )


def check_size(size: int | None) -> None:
    """Refuse a grid size that is out of range."""
    check_count("--size", size, 4096, least=2)


def check_noise(noise: float) -> None:
    """Refuse a noise level that is not a standard deviation."""
    require(0 <= noise < math.inf, f"--noise must be zero or more, not {noise}")


def grid_of(domain: Domain, shape: Shape, origin: tuple[float, float] = (0.0, 0.0)) -> Grid:
    """The coordinates of a grid of `shape` on a domain."""
    return Grid(origin, (domain.lengths[0] / shape[0], domain.lengths[1] / shape[1]))


def domain_of(file: FieldFile, periodic: bool) -> Domain:
    """A file's domain. Without coordinates, a periodic one is [0, 2π)², and others count points."""
    rows, columns = file.shape
    if file.grid:
        lengths = file.grid.spacing[0] * rows, file.grid.spacing[1] * columns
        return Domain(file.shape, lengths, periodic, file.grid.origin)
    return Domain(file.shape) if periodic else Domain(file.shape, (rows, columns), periodic)


def check_positions(task: Task) -> None:
    """Refuse sensors that are so far outside a periodic domain that they must be in other units."""
    shares = task.indices / torch.tensor(task.domain.shape)
    (y, x), (height, width) = task.domain.start, task.domain.lengths
    require(
        (shares - 0.5).abs().max() <= 1.001,
        f"the positions must be in the domain's units: x from {x:.4g} to {x + width:.4g}, and y "
        f"from {y:.4g} to {y + height:.4g}",
    )


def check_extent(file: FieldFile, domain: Domain, shape: Shape | None = None) -> None:
    """Refuse a file whose coordinates, if it has any, span another domain."""
    if file.grid and domain.lengths != domain.shape:
        extent = [step * n for step, n in zip(file.grid.spacing, shape or file.shape, strict=True)]
        require(
            all(
                math.isclose(a, b, rel_tol=0.02)
                for a, b in zip(extent, domain.lengths, strict=True)
            ),
            f"the coordinates of {file.name} span {extent[0]:.4g} by {extent[1]:.4g} (y by x), not "
            f"{domain.lengths[0]:.4g} by {domain.lengths[1]:.4g}: it is a crop or in other units; "
            "rescale the coordinates, or train a model for it with simr train",
        )


def check_periodic(file: FieldFile, fields: Tensor) -> None:
    """Refuse fields that do not join up at their edges."""
    require(
        periodicity(fields) is not False,
        f"{file.name} is not periodic: it is a crop, or repeats its first row or column at the "
        "end; "
        "give the whole domain once, or train a model for it with simr train",
    )


def vorticity_modes(file: FieldFile, fields: Tensor) -> Tensor:
    """All the vorticity modes that a piece of a periodic file holds."""
    check_periodic(file, fields)
    modes = spectral.to_modes(fields, (min(file.shape) - 1) // 2)
    if file.channels == 1:
        return modes[:, 0]
    worst = metrics.divergence(fields).nan_to_num().max()
    require(
        worst < 0.2,
        f"the velocity in {file.name} is not divergence-free (its divergence is {worst:.2g} of its "
        "vorticity); its axes may be in another order, as in --axes component,x,y",
    )
    drift = torch.linalg.vector_norm(modes[..., 0, 0], dim=-1) > 1e-3 * fields.flatten(1).std(1)
    require(
        not drift.any(), f"{file.name} has a mean flow, which vorticity cannot carry; subtract it"
    )
    return spectral.curl_modes(modes)
