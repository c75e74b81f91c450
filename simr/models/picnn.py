"""The networks of the physics-informed CNN paper (Kelshaw, Rigas and Magri, 2022)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simr import spectral
from simr.models.base import Model
from simr.models.convolution import Conv3x3, wrap
from simr.models.layers import upsample
from simr.sensors import Task


class _Refiner(Model):
    """Bicubic upsampling, then convolutions with ReLU between them.

    Padding the input once by the whole reach equals periodic padding in every layer. With
    `aligned`, the upsampling passes through the sensors and wraps around; without, it is torch's.
    `limit` cuts the output off at a wavenumber. A residual that ends there cannot see finer scales,
    and a network can learn to meet the sensors with those.
    """

    def __init__(
        self, task: Task, widths: list[int], sizes: list[int], aligned: bool, limit: int | None
    ) -> None:
        super().__init__(task)
        self.limit = limit
        self.aligned, self.reach = aligned, sum(size // 2 for size in sizes)
        channels = pairwise([task.channels, *widths, task.channels])
        self.convolutions = nn.ModuleList(
            Conv3x3(inputs, outputs, padded=False)
            if size == 3
            else nn.Conv2d(inputs, outputs, size)
            for (inputs, outputs), size in zip(channels, sizes, strict=True)
        )

    def refine(self, field: Tensor) -> Tensor:
        if self.task.domain.periodic:
            field = wrap(field, self.reach)
        else:
            field = F.pad(field, [self.reach] * 4, mode="replicate")
        *hidden, last = self.convolutions
        for layer in hidden:
            field = layer(field).relu_()
        return last(field)

    def cut(self, field: Tensor) -> Tensor:
        domain = self.task.domain
        if self.limit is None or not domain.periodic:
            return field
        return spectral.to_grid(
            spectral.to_modes(field.to(self.scale.dtype), self.limit), domain.shape
        )


class VDSR(_Refiner):
    """A deep stack of 3×3 convolutions that corrects the upsampled field.

    Hidden layers start near the identity, with their ReLUs open, and the last starts at zero, so
    that a narrow stack trains.
    """

    def __init__(
        self,
        task: Task,
        width: int = 64,
        layers: int = 17,
        aligned: bool = True,
        limit: int | None = None,
    ) -> None:
        super().__init__(task, [width] * (layers - 1), [3] * layers, aligned, limit)
        *hidden, last = (m for m in self.modules() if isinstance(m, nn.Conv2d))
        with torch.no_grad():
            for layer in hidden[1:]:
                layer.weight.mul_(0.3).add_(nn.init.dirac_(torch.empty_like(layer.weight)))
            assert hidden[0].bias is not None
            hidden[0].bias.fill_(1.0)
            for parameter in last.parameters():
                parameter.zero_()

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        field = upsample(readings, self.task, self.aligned)
        return self.cut(field + self.refine(field))


class SRCNN(_Refiner):
    """The network in the authors' code: 9×9, 5×5 and 5×5 convolutions, with no skip."""

    def __init__(
        self, task: Task, width: int = 64, aligned: bool = True, limit: int | None = None
    ) -> None:
        super().__init__(task, [width, width // 2], [9, 5, 5], aligned, limit)

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        return self.cut(self.refine(upsample(readings, self.task, self.aligned)))
