"""The compiled advection term, for float32 on a CPU. `flow.Equation` has its twin in torch."""

from typing import Any

import torch
from torch import Tensor

from simr import spectral
from simr.kernels import build


def suits(modes: Tensor) -> bool:
    """Whether the kernel is at hand and faster. It always pays for 16 fields."""
    size, count = spectral.product_grid(spectral.limit_of(modes)), modes.shape[:-2].numel()
    worthwhile = size <= 64 or (count >= 4 and size <= 512)
    return (
        worthwhile and modes.is_cpu and modes.dtype == torch.complex64 and build.works("advection")
    )


def _call(modes: Tensor, gradient: Tensor | None) -> Tensor:
    limit, out = spectral.limit_of(modes), torch.empty_like(modes)
    sizes = modes.shape[:-2].numel(), limit, spectral.product_grid(limit)
    build.call("advection", "advect", modes, gradient, out, *sizes)
    return out


class _Advection(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, modes: Tensor) -> Tensor:
        ctx.save_for_backward(modes)
        return _call(modes, None)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _call(ctx.saved_tensors[0], _plain(gradient))


def _plain(modes: Tensor) -> Tensor:
    return modes.resolve_conj().resolve_neg().contiguous()


def advection(modes: Tensor) -> Tensor:
    """The modes of −u·∇ω, differentiable once. Call it only where `suits` holds."""
    return _Advection.apply(_plain(modes))
