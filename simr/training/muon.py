"""Muon (Jordan et al., 2024) for convolutions, which torch's own does not take."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from simr.runtime.devices import has_bfloat16


def orthogonalize(matrix: Tensor) -> Tensor:
    """Push all singular values to about 1, in five Newton–Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    x = matrix / (matrix.norm() + 1e-20)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.to(matrix.dtype)


class Muon(torch.optim.Optimizer):
    """Steps along orthogonalized Nesterov momentum, scaled to the size of a step of Adam."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                gradient = weight.grad.movedim(1, -1)
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(gradient))
                momentum.lerp_(gradient, 0.05)
                matrix = gradient.lerp(momentum, 0.95).flatten(1)
                update = orthogonalize(matrix).reshape(gradient.shape).movedim(-1, 1)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update, alpha=-0.2 * group["lr"] * math.sqrt(max(matrix.shape)))
