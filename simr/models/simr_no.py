"""SIMR-NO (Abid and San, arXiv:2603.28073). Equation numbers are the paper's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from simr.models.base import Model
from simr.models.layers import Residual, bicubic, bilinear, conv, embedding, pyramid, upsample
from simr.models.spectral_conv import FourierBlock, SpectralConv
from simr.sensors import Task
from simr.spectral import Shape


def _three_convolutions(channels: int, width: int) -> Residual:
    """A local block (equation 30), or the refinement head (equation 27)."""
    first, second, third = conv(channels, width), conv(width, width), conv(width, channels)
    return Residual(first, nn.GELU(), second, nn.GELU(), third)


class Stage(nn.Module):
    """b + α R(b), where b is the bicubic interpolation of the input to `shape` (equation 24)."""

    def __init__(self, shape: Shape, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.shape = shape
        self.residual = nn.Sequential(*layers)
        self.alpha = nn.Parameter(torch.ones(()))

    def forward(self, field: Tensor) -> Tensor:
        base = bicubic(field, self.shape)
        return base + self.alpha * self.residual(base)


class SimrNO(Model):
    """Two stages of gated Fourier blocks and local blocks, then a head, sized as published.

    The options also take it apart. With one number in each sequence, there is one stage and no
    pyramid. `head=0` leaves the head out.
    """

    def __init__(
        self,
        task: Task,
        widths: Sequence[int] = (64, 80),
        modes: Sequence[int] = (16, 32),
        fourier_blocks: Sequence[int] = (3, 5),
        local_blocks: Sequence[int] = (2, 4),
        projection: int = 128,
        head: int = 32,
        gated: bool = True,
        positional: bool = True,
        aligned: bool = False,
    ) -> None:
        super().__init__(task)
        self.aligned, fine = aligned, task.domain.shape
        self.coarsest, *shapes = [fine, fine] if len(widths) == 1 else pyramid(fine)
        self.stages = nn.Sequential()
        for shape, width, top, fourier, local in zip(
            shapes, widths, modes, fourier_blocks, local_blocks, strict=True
        ):
            layers = [
                embedding(task.channels, width, shape, positional, 1),
                *(FourierBlock(width, top, shape, gated) for _ in range(fourier)),
                *(_three_convolutions(width, width) for _ in range(local)),
                conv(width, projection, 1),
                nn.GELU(),
                conv(projection, task.channels, 1),
            ]
            self.stages.append(Stage(shape, layers))
        self.head = _three_convolutions(task.channels, head) if head else nn.Identity()

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        pseudo = upsample(readings, self.task, self.aligned)
        return self.head(self.stages(bilinear(pseudo, self.coarsest)))

    def learned(self) -> dict[str, Tensor]:
        """Each stage's α, and each block's gate at 33 radii from 0 to 1."""
        radius = torch.linspace(0, 1, 33).to(self.scale)[:, None]
        gates = [
            m.gate(radius)[:, 0] for m in self.modules() if isinstance(m, SpectralConv) and m.gate
        ]
        alphas: list[Tensor] = [m.alpha for m in self.modules() if isinstance(m, Stage)]
        return {"alphas": torch.stack(alphas)} | ({"gates": torch.stack(gates)} if gates else {})
