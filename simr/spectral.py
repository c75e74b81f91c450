"""Grids, Fourier transforms, derivatives and resampling.

Conventions for the whole library:

- A scalar is `(..., y, x)`. A velocity is `(..., 2, y, x)` with u first.
- Grid points are 2πj/n, from j = 0, and ω = ∂v/∂x − ∂u/∂y.
- *Modes* are the Fourier coefficients of a real field with |kx|, |ky| ≤ K, the *limit*. They
  are complex, `(..., 2K + 1, K + 1)`, with ky = 0, …, K, −K, …, −1 and kx = 0, …, K. Their
  scale does not depend on a grid: cos x has the coefficient 1/2.
"""

import math
from functools import cache, lru_cache
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from simr.errors import require

Shape = tuple[int, int]
Kernel = Literal["linear", "cubic", "fourier"]


def shape_of(field: Tensor) -> Shape:
    """The grid of a field, as (rows, columns)."""
    return field.shape[-2], field.shape[-1]


def limit_of(modes: Tensor) -> int:
    """The largest wavenumber that `modes` holds along an axis."""
    return modes.shape[-1] - 1


def frequencies(size: int, like: Tensor) -> Tensor:
    """The integer wavenumbers of a `size`-point FFT, as reals with the precision of `like`."""
    centred = torch.arange(-(size // 2), (size + 1) // 2, dtype=like.real.dtype, device=like.device)
    return centred.roll(-(size // 2))


def wavenumbers(modes: Tensor) -> tuple[Tensor, Tensor]:
    """ky as a column and kx as a row, which broadcast against `modes`."""
    k = frequencies(modes.shape[-2], modes)
    return k[:, None], k[None, : modes.shape[-1]]


@cache
def product_grid(limit: int) -> int:
    """The smallest FFT-friendly grid on which products of such modes do not alias (2/3 rule)."""
    sizes = (factor << power for factor in (20, 24, 28, 32, 144) for power in range(20))
    return min(size for size in sizes if size > 3 * limit)


def _fit_rows(spectrum: Tensor, limit: int, rows: int) -> Tensor:
    """Keep |ky| ≤ limit of an FFT-ordered axis, and pad it with zeros to `rows`."""
    gap = spectrum.new_zeros(*spectrum.shape[:-2], rows - 2 * limit - 1, spectrum.shape[-1])
    negative = spectrum[..., spectrum.shape[-2] - limit :, :]
    return torch.cat([spectrum[..., : limit + 1, :], gap, negative], dim=-2)


def to_modes(field: Tensor, limit: int) -> Tensor:
    """The modes of a field up to `limit`. Columns that would be dropped are not transformed."""
    require(2 * limit < min(shape_of(field)), f"a {shape_of(field)} grid has no mode {limit}")
    half = torch.fft.rfft(field, norm="forward")[..., : limit + 1]
    return _fit_rows(torch.fft.fft(half, dim=-2, norm="forward"), limit, 2 * limit + 1)


def as_modes(values: Tensor | np.ndarray) -> Tensor:
    """Complex `values` as they are, or every mode of a real field. A Nyquist wave is a cosine."""
    field = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    require(field.ndim >= 2, f"a field is (..., y, x), but this has the shape {tuple(field.shape)}")
    rows, columns = shape_of(field)
    if field.is_complex():
        require(rows == 2 * columns - 1, f"modes are (2K + 1, K + 1), not ({rows}, {columns})")
        return field
    spectrum = torch.fft.rfft2(field.to(torch.promote_types(field.dtype, torch.float32)))
    ky, kx = frequencies(rows, spectrum)[:, None], frequencies(columns, spectrum)
    copies = (1 + (2 * ky == -rows)) * (1 + (2 * kx == -columns))[: spectrum.shape[-1]]
    limit = max(rows, columns) // 2
    modes = _fit_rows(spectrum / (copies * rows * columns), rows // 2, 2 * limit + 1)
    return torch.nn.functional.pad(modes, (0, limit - columns // 2))


def same_kind[Array: (Tensor, np.ndarray)](result: Tensor, given: Array) -> Array:
    """`result` as a NumPy array, if that is what was given."""
    return result if isinstance(given, Tensor) else result.numpy()


def to_grid(modes: Tensor, shape: Shape) -> Tensor:
    """The field that `modes` describes, at the points of a grid of any size."""
    limit = limit_of(modes)
    every_y, every_x = (2 * limit // size + 1 for size in shape)
    padded = _fit_rows(modes, limit, shape[0] * every_y)
    half = torch.fft.ifft(padded, dim=-2, norm="forward")
    return torch.fft.irfft(half, shape[1] * every_x, norm="forward")[..., ::every_y, ::every_x]


def with_limit(modes: Tensor, limit: int) -> Tensor:
    """Cut modes off at `limit`, or pad them with zeros up to it."""
    kept = min(limit, limit_of(modes))
    rows = _fit_rows(modes[..., : kept + 1], kept, 2 * limit + 1)
    return torch.nn.functional.pad(rows, (0, limit - kept))


def seen_from(modes: Tensor, y: Tensor | float, x: Tensor | float) -> Tensor:
    """The modes of the same field, in coordinates whose origin is at (y, x)."""
    ky, kx = wavenumbers(modes)
    return modes * torch.exp(1j * (ky * y + kx * x))


def to_plane(modes: Tensor) -> Tensor:
    """Modes on the whole *plane* ky, kx = −K, …, K, in that order: `(..., 2K + 1, 2K + 1)`."""
    half = modes.roll(limit_of(modes), -2)
    return torch.cat([half[..., 1:].flip(-2, -1).conj(), half], dim=-1)


def from_plane(plane: Tensor) -> Tensor:
    """The inverse of `to_plane`."""
    limit = plane.shape[-1] // 2
    return plane[..., limit:].roll(-limit, -2)


def plane_to_grid(plane: Tensor) -> Tensor:
    """The complex field of a plane's waves on the product grid, times exp(iK(x + y)).

    The factor arises because the FFT takes the first wave for the mean. It saves any reordering.
    """
    size = product_grid(plane.shape[-1] // 2)
    return torch.fft.ifft2(plane, (size, size), norm="forward")


def squared(plane: Tensor) -> Tensor:
    """The plane of a complex field's square, free of aliasing, times the product grid's points."""
    limit, field = plane.shape[-1] // 2, plane_to_grid(plane)
    return torch.fft.fft2(field * field)[..., limit : 3 * limit + 1, limit : 3 * limit + 1]


def mean_square(modes: Tensor) -> Tensor:
    """The mean square of the field that `modes` describes (Parseval), shape `(...)`."""
    power = torch.view_as_real(modes.resolve_conj()).square().sum((-3, -1))
    return 2 * power.sum(-1) - power[..., 0]


def ring_squares(modes: Tensor) -> Tensor:
    """`mean_square`, split over the square rings max(|kx|, |ky|) = 0, …, K: `(..., K + 1)`."""
    ky, kx = wavenumbers(modes)
    power = (modes * modes.conj()).real * (1 + (kx > 0))
    ring = torch.maximum(ky.abs(), kx).long().flatten()
    return torch.zeros_like(power[..., 0, :]).index_add(-1, ring, power.flatten(-2))


def biot_savart(ky: Tensor, kx: Tensor) -> Tensor:
    """The factors (i ky, −i kx)/k² that turn vorticity into velocity, stacked on a first axis."""
    square = ky**2 + kx**2
    inverse = torch.where(square > 0, 1 / square, 0)
    return 1j * torch.stack([ky * inverse, -kx * inverse])


def velocity_modes(vorticity: Tensor) -> Tensor:
    """The modes of the divergence-free, zero-mean velocity that has this vorticity."""
    return biot_savart(*wavenumbers(vorticity)) * vorticity.unsqueeze(-3)


def curl_modes(velocity: Tensor) -> Tensor:
    """The modes of ∂v/∂x − ∂u/∂y."""
    ky, kx = wavenumbers(velocity)
    return 1j * (kx * velocity[..., 1, :, :] - ky * velocity[..., 0, :, :])


def divergence_modes(velocity: Tensor) -> Tensor:
    """The modes of ∂u/∂x + ∂v/∂y."""
    ky, kx = wavenumbers(velocity)
    return 1j * (kx * velocity[..., 0, :, :] + ky * velocity[..., 1, :, :])


def _weights(distance: Tensor, kernel: Kernel) -> Tensor:
    """The hat function, or Keys' cubic with a = −0.75 as in torch."""
    d = distance.abs()
    if kernel == "linear":
        return (1 - d).clamp(min=0)
    outer = torch.where(d < 2, -0.75 * (d - 1) * (d - 2) ** 2, 0)
    return torch.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, outer)


def interpolation_matrix(size: int, positions: Tensor, kernel: Kernel, periodic: bool) -> Tensor:
    """The matrix that takes `size` evenly spaced samples to `positions`, counted in samples.

    The Fourier kernel treats a Nyquist wave as a cosine. Without periodicity, edge values repeat.
    """
    if kernel == "fourier":
        require(periodic, "Fourier interpolation needs a periodic domain; use bicubic")
        k = frequencies(size, positions)
        to_points = 2 * math.pi / size * positions[:, None] * k
        to_samples = 2 * math.pi / size * torch.arange(size).to(k)[:, None] * k
        return (to_points.cos() @ to_samples.cos().T + to_points.sin() @ to_samples.sin().T) / size
    taps = positions.floor().long()[:, None] + torch.arange(-1, 3, device=positions.device)
    columns = taps % size if periodic else taps.clamp(0, size - 1)
    weights = _weights(positions[:, None] - taps, kernel)
    return positions.new_zeros(len(positions), size).scatter_add(1, columns, weights)


@lru_cache(maxsize=128)
def _resampler(
    old: int,
    new: int,
    origin: float,
    span: float,
    kernel: Kernel,
    periodic: bool,
    dtype: torch.dtype,
    device: torch.device,
) -> Tensor:
    with torch.inference_mode(False):
        positions = (torch.arange(new, dtype=torch.float64) / new - origin) * old / span
        return interpolation_matrix(old, positions, kernel, periodic).to(device, dtype)


def resample(
    field: Tensor,
    shape: Shape,
    kernel: Kernel = "fourier",
    origin: tuple[float, float] = (0.0, 0.0),
    periodic: bool = True,
    span: tuple[float, float] = (1.0, 1.0),
) -> Tensor:
    """Interpolate a field to the points of another grid on the same domain.

    `origin` is where the field's first sample lies, as (y, x) fractions of the domain, and `span`
    is the fraction that its cells cover. The result starts at zero, so it passes through the
    samples, with no half-cell shift.
    """
    if shape_of(field) == tuple(shape) and not any(origin):
        return field
    rows, columns = (
        _resampler(old, new, start, part, kernel, periodic, field.dtype, field.device)
        for old, new, start, part in zip(shape_of(field), shape, origin, span, strict=True)
    )
    with torch.autocast(field.device.type, enabled=False):
        return rows @ (field @ columns.T)


def shell_sums(density: Tensor) -> Tensor:
    """Sum a quantity on a full FFT grid over the shells round(|k|) = 0, 1, …, corners included."""
    ky, kx = (frequencies(size, density) for size in shape_of(density))
    shell = torch.hypot(ky[:, None], kx).round().long().flatten()
    count = round(math.hypot(*(size // 2 for size in shape_of(density)))) + 1
    return density.new_zeros(*density.shape[:-2], count).index_add(-1, shell, density.flatten(-2))
