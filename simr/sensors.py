"""What is measured, where, and of which flow."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Generator, Tensor

from simr import spectral
from simr.errors import require
from simr.flow import Flow
from simr.spectral import Shape

Quantity = Literal["vorticity", "velocity"]


@dataclass(frozen=True)
class Domain:
    """The fine grid. `shape` and `lengths` are in the order (y, x)."""

    shape: Shape
    lengths: tuple[float, float] = (2 * math.pi, 2 * math.pi)
    periodic: bool = True


@dataclass(frozen=True)
class Sensors:
    """Sensors at `[offset::stride, offset::stride]` of the fine grid.

    Any scalar counts as "vorticity". `noise` is the standard deviation of the readings' Gaussian
    noise, as a fraction of their rms. By the `rule`, a sensor reads its point, the mean of the
    block that starts there, or its point after a cut at the sensors' Nyquist wavenumber.
    """

    quantity: Quantity
    stride: int
    offset: int = 0
    noise: float = 0.0
    rule: Literal["point", "block", "cut"] = "point"

    def __post_init__(self) -> None:
        require(
            self.quantity in ("vorticity", "velocity"),
            f"the quantity is vorticity or velocity, not {self.quantity!r}",
        )
        require(self.stride >= 1, f"the factor must be 1 or more, not {self.stride}")
        require(0 <= self.offset < self.stride, f"the offset must be from 0 to {self.stride - 1}")
        require(0 <= self.noise < math.inf, f"the noise must be zero or more, not {self.noise}")
        require(self.rule in ("point", "block", "cut"), "the rule is point, block or cut")
        require(self.rule != "block" or not self.offset, "blocks start at the offset 0")


@dataclass(frozen=True)
class Task:
    """A super-resolution problem. `flow` is None where the equation is unknown.

    Inside the library, fields and readings always have a channel axis, `(..., channels, y, x)`.
    """

    domain: Domain
    sensors: Sensors
    flow: Flow | None = None

    def __post_init__(self) -> None:
        shape, stride = self.domain.shape, self.sensors.stride
        require(
            shape[0] % stride == shape[1] % stride == 0,
            f"the factor {stride} does not divide the {shape[0]}×{shape[1]} grid",
        )
        require(
            self.sensors.rule != "cut" or (self.domain.periodic and shape[0] == shape[1]),
            "a spectral cut needs a square, periodic grid",
        )

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Task":
        """The inverse of `dataclasses.asdict`."""
        domain = saved["domain"]
        return cls(
            Domain(tuple(domain["shape"]), tuple(domain["lengths"]), domain["periodic"]),
            Sensors(**saved["sensors"]),
            Flow(**saved["flow"]) if saved["flow"] else None,
        )

    @property
    def channels(self) -> int:
        """1 for vorticity, 2 for velocity."""
        return 2 if self.sensors.quantity == "velocity" else 1

    @property
    def coarse(self) -> Shape:
        """The sensor grid."""
        rows, columns = self.domain.shape
        return rows // self.sensors.stride, columns // self.sensors.stride

    @property
    def origin(self) -> tuple[float, float]:
        """The first sensor's position, as (y, x) fractions of the domain."""
        rows, columns = self.domain.shape
        sensors = self.sensors
        first = (sensors.stride - 1) / 2 if sensors.rule == "block" else sensors.offset
        return first / rows, first / columns

    def observe(self, fields: Tensor) -> Tensor:
        """Noise-free readings. A field on another grid is interpolated to the sensors."""
        offset, stride = self.sensors.offset, self.sensors.stride
        if self.sensors.rule == "block":
            blocks = spectral.resample(fields, self.domain.shape).unflatten(-1, (-1, stride))
            return blocks.mean(-1).unflatten(-2, (-1, stride)).mean(-2)
        if self.sensors.rule == "cut":
            modes = spectral.to_modes(fields, self.coarse[0] // 2)
            fields = spectral.to_grid(modes, spectral.shape_of(fields))
        if spectral.shape_of(fields) != self.domain.shape:
            return spectral.resample(fields, self.coarse, origin=(-self.origin[0], -self.origin[1]))
        return fields[..., offset::stride, offset::stride]

    def fields(self, vorticity: Tensor, shape: Shape | None = None) -> Tensor:
        """The measured quantity on a grid, by default the fine one, from vorticity modes."""
        modes = (
            spectral.velocity_modes(vorticity) if self.channels == 2 else vorticity.unsqueeze(-3)
        )
        return spectral.to_grid(modes, shape or self.domain.shape)

    def vorticity(self, fields: Tensor, limit: int) -> Tensor:
        """The vorticity modes of fields of the measured quantity: the inverse of `fields`."""
        return spectral.curl_modes(self.velocity(fields, limit))

    def velocity(self, fields: Tensor, limit: int) -> Tensor:
        """The velocity modes of fields of the measured quantity."""
        modes = spectral.to_modes(fields, limit)
        return modes if self.channels == 2 else spectral.velocity_modes(modes.squeeze(-3))


@dataclass(frozen=True)
class Probes:
    """Point sensors anywhere on [0, 2π)². `positions` is `(sensor, 2)`, with x first."""

    positions: Tensor
    quantity: Quantity = "vorticity"

    @classmethod
    def on_grid(cls, y: Tensor, x: Tensor, quantity: Quantity = "vorticity") -> "Probes":
        """Sensors at all pairs of these coordinates, row by row."""
        return cls(torch.cartesian_prod(y, x).flip(1), quantity)

    @classmethod
    def of(cls, task: Task) -> "Probes":
        """A task's sensors."""
        y, x = (
            2 * math.pi * (torch.arange(n) / n + start)
            for n, start in zip(task.coarse, task.origin, strict=True)
        )
        return cls.on_grid(y, x, task.sensors.quantity)

    def operator(self, like: Tensor) -> Callable[[Tensor], Tensor]:
        """The map from vorticity modes such as `like` to readings `(..., channels, sensor)`."""
        ky, kx = spectral.wavenumbers(like)
        x, y = self.positions.to(ky).T[..., None, None]
        waves = torch.exp(1j * (kx * x + ky * y)) * torch.where(kx > 0, 2, 1)
        waves = (
            spectral.biot_savart(ky, kx)[:, None] * waves
            if self.quantity == "velocity"
            else waves[None]
        )
        matrix = torch.stack([waves.real, -waves.imag], -1).flatten(2).flatten(0, 1).T
        return lambda modes: (torch.view_as_real(modes).flatten(-3) @ matrix).unflatten(
            -1, waves.shape[:2]
        )


def rms(values: Tensor) -> float:
    """The root mean square of all values."""
    return values.double().square().mean().sqrt().item()


def add_noise(readings: Tensor, sigma: Tensor | float, generator: Generator) -> Tensor:
    """Add independent Gaussian noise with standard deviation `sigma`."""
    noise = torch.randn(readings.shape, generator=generator, device=generator.device)
    return readings + sigma * noise.to(readings)
