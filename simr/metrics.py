"""Scores and spectra. Fields are `(..., channels, y, x)`, and a score has one value a sample."""

import math

import numpy as np
import torch
from torch import Tensor

from simr import spectral
from simr.sensors import Quantity

_FIELD = (-3, -2, -1)


def mse(prediction: Tensor, truth: Tensor) -> Tensor:
    """The mean squared error."""
    return (prediction - truth).square().mean(_FIELD)


def rel_l2(prediction: Tensor, truth: Tensor) -> Tensor:
    """‖prediction − truth‖ / ‖truth‖."""
    norm = torch.linalg.vector_norm
    return norm(prediction - truth, dim=_FIELD) / norm(truth, dim=_FIELD)


def dynamic_range(truth: Tensor) -> Tensor:
    """max − min."""
    return truth.amax(_FIELD) - truth.amin(_FIELD)


def psnr(prediction: Tensor, truth: Tensor) -> Tensor:
    """10 log₁₀(MAX² / MSE) in decibels, where MAX is the true sample's dynamic range."""
    return 10 * torch.log10(dynamic_range(truth) ** 2 / mse(prediction, truth))


def ssim(prediction: Tensor, truth: Tensor) -> Tensor:
    """scikit-image's structural similarity: 7×7 windows, and the true sample's dynamic range."""
    from skimage.metrics import structural_similarity

    pairs = (field.reshape(-1, *field.shape[-3:]).cpu().numpy() for field in (prediction, truth))
    values = [
        float(structural_similarity(a, b, data_range=np.ptp(b), channel_axis=0))
        for a, b in zip(*pairs, strict=True)
    ]
    return truth.new_tensor(values).reshape(truth.shape[:-3])


SCORES = {"rel_l2": rel_l2, "mse": mse, "psnr": psnr, "ssim": ssim}


def cospectrum(a: Tensor, b: Tensor) -> Tensor:
    """½ Re Σ â b̂* in each shell from k = 0. The shells sum to half the mean of a·b."""
    a, b = (torch.fft.fft2(field, norm="forward") for field in (a, b))
    return spectral.shell_sums((a * b.conj()).real.sum(-3) / 2)


def spectra(field: Tensor, quantity: Quantity) -> tuple[Tensor, Tensor]:
    """The energy and the enstrophy in each shell (equations 7 and 8 of the SIMR-NO paper).

    Each mode is weighted by its own k², not its shell's.
    """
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
    """The rms of the divergence over the rms of the vorticity."""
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
    """The fair continuous ranked probability score at each point, E|X − y| − ½ E|X − X′|."""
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
