"""Scores and spectra.

A score compares a `prediction` with the `truth`, and has one value a sample. Both are tensors or
NumPy arrays of one shape, in any units:

- A scalar is `(..., y, x)`, or `(..., 1, y, x)`.
- A velocity is `(..., 2, y, x)`.
- Complex values are Fourier modes, as `simr.spectral` lays them out.

An axis of two in front of y is taken for a velocity's components, unless `quantity` is
"vorticity". Points at which the truth is NaN are left out.
"""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from simr import spectral
from simr.errors import require
from simr.sensors import Quantity

Field = Tensor | ArrayLike
_FIELD = (-3, -2, -1)
#: The window and the constants of the structural similarity, as scikit-image has them.
_WINDOW, _K1, _K2 = 7, 0.01, 0.03


def _field(values: Field, quantity: Quantity | None) -> Tensor:
    """A field as `(..., channels, y, x)`."""
    field = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    require(field.ndim >= 2, f"a field is (..., y, x), not {tuple(field.shape)}")
    if field.is_complex():
        field = spectral.to_grid(field, (2 * spectral.limit_of(field) + 2,) * 2)
    field = field if field.is_floating_point() else field.double()
    channels = field.shape[-3] if field.ndim > 2 else 0
    require(quantity != "velocity" or channels == 2, "a velocity is (..., 2, y, x)")
    require(
        quantity or field.shape[:-2] != (2,),
        'is (2, y, x) two scalars or one velocity? Give quantity="vorticity" or "velocity"',
    )
    has_axis = channels == 1 or (channels == 2 and quantity != "vorticity")
    return field if has_axis else field.unsqueeze(-3)


def _error(prediction: Field, truth: Field, quantity: Quantity | None) -> tuple[Tensor, Tensor]:
    """The error, which is zero where the truth is unknown, and the truth."""
    guess, true = _field(prediction, quantity), _field(truth, quantity)
    require(
        guess.shape[-true.ndim :] == true.shape,
        f"the prediction has shape {tuple(guess.shape)}, but the truth {tuple(true.shape)}",
    )
    return (guess - true).masked_fill(true.isnan(), 0), true


def mse(prediction: Field, truth: Field, quantity: Quantity | None = None) -> Tensor:
    """The mean squared error, over the points and the components.

    Args:
        prediction: Fields `(..., [2,] y, x)`, or their modes.
        truth: The same shape, in the same units.
        quantity: "vorticity" or "velocity", where the shape leaves doubt.

    Returns:
        `(...)`, in the fields' units squared.
    """
    error, true = _error(prediction, truth, quantity)
    return error.square().sum(_FIELD) / (~true.isnan()).sum(_FIELD)


def rel_l2(prediction: Field, truth: Field, quantity: Quantity | None = None) -> Tensor:
    """The relative L2 error, ‖prediction − truth‖ / ‖truth‖, by which both papers rank models.

    Args:
        prediction: Fields `(..., [2,] y, x)`, or their modes.
        truth: The same shape, in the same units.
        quantity: "vorticity" or "velocity", where the shape leaves doubt.

    Returns:
        `(...)`, without units. Guessing zero scores 1.
    """
    (error, true), norm = _error(prediction, truth, quantity), torch.linalg.vector_norm
    return norm(error, dim=_FIELD) / norm(true.nan_to_num(), dim=_FIELD)


def dynamic_range(truth: Tensor) -> Tensor:
    """max − min of fields `(..., channels, y, x)`."""
    return truth.nan_to_num(-math.inf).amax(_FIELD) - truth.nan_to_num(math.inf).amin(_FIELD)


def psnr(prediction: Field, truth: Field, quantity: Quantity | None = None) -> Tensor:
    """The peak signal-to-noise ratio, 10 log₁₀(MAX² / MSE), where MAX is the truth's max − min.

    Args:
        prediction: Fields `(..., [2,] y, x)`, or their modes.
        truth: The same shape, in the same units.
        quantity: "vorticity" or "velocity", where the shape leaves doubt.

    Returns:
        `(...)`, in decibels. Higher is better.
    """
    peak = dynamic_range(_field(truth, quantity))
    return 10 * torch.log10(peak**2 / mse(prediction, truth, quantity))


def ssim(prediction: Field, truth: Field, quantity: Quantity | None = None) -> Tensor:
    """The structural similarity (Wang et al., 2004), averaged over all 7×7 windows.

    In a window it is (2 μp μt + c₁)(2 σpt + c₂) / ((μp² + μt² + c₁)(σp² + σt² + c₂)), with sample
    means, variances and covariance. c₁ = (0.01 MAX)² and c₂ = (0.03 MAX)², with MAX as in `psnr`.

    Args:
        prediction: Fields `(..., [2,] y, x)` of 7×7 or more, or their modes.
        truth: The same shape, in the same units.
        quantity: "vorticity" or "velocity", where the shape leaves doubt.

    Returns:
        `(...)`, from −1 to 1. Higher is better.
    """
    error, true = (x.double() for x in _error(prediction, truth, quantity))

    def local(values: Tensor) -> Tensor:
        columns = values.unfold(-2, _WINDOW, 1).sum(-1)
        return columns.unfold(-1, _WINDOW, 1).sum(-1) / _WINDOW**2

    peak, unbiased = dynamic_range(true)[..., None, None, None], _WINDOW**2 / (_WINDOW**2 - 1)
    mean, bias, guess = local(true), local(error), true + error
    squares = mean**2 + (mean + bias) ** 2
    spread = unbiased * (local(true**2 + guess**2) - squares)
    light = 1 - bias**2 / (squares + (_K1 * peak) ** 2)
    pattern = 1 - unbiased * (local(error**2) - bias**2) / (spread + (_K2 * peak) ** 2)
    known = ~mean.isnan()
    return (light * pattern).where(known, 0).sum(_FIELD) / known.sum(_FIELD)


SCORES = {"rel_l2": rel_l2, "mse": mse, "psnr": psnr, "ssim": ssim}


def cospectrum(a: Tensor, b: Tensor) -> Tensor:
    """½ Re Σ â b̂* in each shell from k = 0. The shells sum to half the mean of a·b."""
    a, b = (torch.fft.fft2(field, norm="forward") for field in (a, b))
    return spectral.shell_sums((a * b.conj()).real.sum(-3) / 2)


def spectra(field: Field, quantity: Quantity = "vorticity") -> tuple[Tensor, Tensor]:
    """The energy and the enstrophy in each shell (equations 7 and 8 of the SIMR-NO paper).

    E(k) = ½ Σ ‖û‖² and Z(k) = ½ Σ ‖ω̂‖², over the modes with round(‖**k**‖) = k. Each mode is
    weighted by its own k², not its shell's.

    Args:
        field: `(..., [2,] y, x)` on [0, 2π)², or its modes.
        quantity: Whether the field is "vorticity" or "velocity".

    Returns:
        E and Z, each `(..., shell)` from k = 0. They sum to ½⟨‖u‖²⟩ and ½⟨ω²⟩.
    """
    field = _field(field, quantity)
    modes = torch.fft.fft2(field, norm="forward")
    ky, kx = (spectral.frequencies(size, field) for size in spectral.shape_of(field))
    ky, kx = ky[:, None], kx[None, :]
    if quantity == "vorticity":
        velocity, vorticity = spectral.biot_savart(ky, kx) * modes, modes[..., 0, :, :]
    else:
        velocity, vorticity = modes, kx * modes[..., 1, :, :] - ky * modes[..., 0, :, :]
    energy = spectral.shell_sums(velocity.abs().square().sum(-3) / 2)
    return energy, spectral.shell_sums(vorticity.abs().square() / 2)


def divergence(velocity: Tensor) -> Tensor:
    """The rms of the divergence over that of the vorticity, `(...)`, of `(..., 2, y, x)`."""
    modes = spectral.to_modes(velocity, (min(spectral.shape_of(velocity)) - 1) // 2)
    spread, spin = spectral.divergence_modes(modes), spectral.curl_modes(modes)
    return (spectral.mean_square(spread) / spectral.mean_square(spin)).sqrt()


def pod(matrix: Tensor) -> Tensor:
    """The share of a matrix's energy that its first 1, 2, … singular modes hold."""
    energy = torch.linalg.svdvals(matrix).square()
    return energy.cumsum(-1) / energy.sum(-1, keepdim=True)


def snapshot_pod(fields: Tensor) -> Tensor:
    """`pod` of a set of fields `(snapshot, ...)`, about their mean."""
    return pod((fields - fields.mean(0)).flatten(1))


def crps(members: Tensor, truth: Tensor) -> Tensor:
    """The fair continuous ranked probability score at each point, `E|X − y| − ½ E|X − X′|`."""
    count = len(members)
    rank = torch.arange(1 - count, count, 2).to(members).reshape(-1, *[1] * (members.ndim - 1))
    spread = (rank * members.sort(0).values).sum(0) / (count * (count - 1))
    return (members - truth).abs().mean(0) - spread


def covered(members: Tensor, truth: Tensor, level: float = 0.9) -> Tensor:
    """Whether the truth lies in the members' central interval, by Weibull quantiles."""
    ordered, bounds = members.sort(0).values, []
    for share in ((1 - level) / 2, (1 + level) / 2):
        place = min(max(share * (len(members) + 1) - 1, 0), len(members) - 1)
        bounds.append(ordered[math.floor(place)].lerp(ordered[math.ceil(place)], place % 1))
    return (bounds[0] <= truth) & (truth <= bounds[1])
