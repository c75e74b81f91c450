"""Small pieces that several architectures use."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simr.models.convolution import Conv3x3
from simr.sensors import Task
from simr.spectral import Shape

#: How many frequencies SIMR-NO's positional features have.
FREQUENCIES = 6


def conv(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    """A convolution that keeps the grid, with zero padding."""
    if size == 3:
        return Conv3x3(inputs, outputs)
    return nn.Conv2d(inputs, outputs, size, padding=size // 2)


def bicubic(field: Tensor, shape: Shape) -> Tensor:
    """torch's bicubic: it takes samples for cell centres, and does not wrap around."""
    return F.interpolate(field, size=shape, mode="bicubic", align_corners=False)


def bilinear(field: Tensor, shape: Shape) -> Tensor:
    """torch's bilinear, with the same conventions as `bicubic`."""
    return F.interpolate(field, size=shape, mode="bilinear", align_corners=False)


def upsample(readings: Tensor, task: Task, aligned: bool) -> Tensor:
    """A network's input: torch's bicubic, or one that passes through the sensors and wraps."""
    return task.interpolate(readings) if aligned else bicubic(readings, task.domain.shape)


def pyramid(shape: Shape) -> list[Shape]:
    """Three grids that double up to `shape`: 32, 64, 128 or 38, 75, 150."""
    return [(math.ceil(shape[0] / f), math.ceil(shape[1] / f)) for f in (4, 2, 1)]


def positional_features(shape: Shape, frequencies: int) -> Tensor:
    """x and y in [0, 1], then sin πix, cos πix, sin πiy, cos πiy for each i (equation 28)."""
    y, x = torch.meshgrid(*(torch.linspace(0, 1, size) for size in shape), indexing="ij")
    waves = [
        wave(math.pi * i * coordinate)
        for i in range(1, frequencies + 1)
        for coordinate in (x, y)
        for wave in (torch.sin, torch.cos)
    ]
    return torch.stack([x, y, *waves])[None]


class Lift(nn.Module):
    """A convolution of a field and of positional features, which a batch shares."""

    features: Tensor

    def __init__(
        self, channels: int, width: int, shape: Shape, frequencies: int, size: int = 1
    ) -> None:
        super().__init__()
        self.register_buffer("features", positional_features(shape, frequencies), persistent=False)
        self.linear = conv(channels + self.features.shape[1], width, size)

    def forward(self, field: Tensor) -> Tensor:
        weight, channels, padding = self.linear.weight, field.shape[1], self.linear.padding
        position = F.conv2d(self.features, weight[:, channels:], self.linear.bias, 1, padding)
        lifted = F.conv2d(field, weight[:, :channels], padding=padding) + position
        return lifted.contiguous(memory_format=torch.channels_last)


def embedding(channels: int, width: int, shape: Shape, positional: bool, size: int) -> nn.Module:
    """A first layer, with or without SIMR-NO's positional features."""
    if positional:
        return Lift(channels, width, shape, FREQUENCIES, size)
    return conv(channels, width, size)


class Residual(nn.Sequential):
    """x + layers(x)."""

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)
