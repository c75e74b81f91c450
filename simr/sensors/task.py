"""What is measured, where, and of which flow."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import torch
from torch import Generator, Tensor

from simr import spectral
from simr.errors import require
from simr.flow import Flow
from simr.spectral import Shape

Quantity = Literal["vorticity", "velocity"]
#: The fewest cells along each side of a picture of scattered readings.
_RASTER = 40


@dataclass(frozen=True)
class Domain:
    """The fine grid.

    Args:
        shape: The number of points, as (y, x).
        lengths: The number of points times their spacing, as (y, x).
        periodic: Whether fields join up at all four edges.
        start: The coordinates of the first point, as (y, x).
    """

    shape: Shape
    lengths: tuple[float, float] = (2 * math.pi, 2 * math.pi)
    periodic: bool = True
    start: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class Sensors:
    """Sensors at `[offset::stride, offset::stride]` of the fine grid, or at any `positions`.

    Args:
        quantity: "velocity" for two components, and "vorticity" for one.
        stride: The number of fine points from one sensor to the next.
        offset: The index of the first sensor, along both axes.
        noise: The standard deviation of the readings' Gaussian noise, as a fraction of their rms.
        rule: A sensor reads its "point", the mean of the "block" that starts there, or its point
            after a spectral "cut" at the sensors' Nyquist wavenumber.
        positions: (x, y) of each sensor, in the domain's units. Readings of such scattered
            sensors are one row, `(..., channels, 1, sensor)`.
    """

    quantity: Quantity
    stride: int = 1
    offset: int = 0
    noise: float = 0.0
    rule: Literal["point", "block", "cut"] = "point"
    positions: tuple[tuple[float, float], ...] | None = None

    def __post_init__(self) -> None:
        require(
            self.quantity in ("vorticity", "velocity"),
            f"the quantity is vorticity or velocity, not {self.quantity!r}",
        )
        require(self.stride >= 1, f"the stride must be 1 or more, not {self.stride}")
        require(0 <= self.offset < self.stride, f"the offset must be from 0 to {self.stride - 1}")
        require(0 <= self.noise < math.inf, f"the noise must be zero or more, not {self.noise}")
        require(self.rule in ("point", "block", "cut"), "the rule is point, block or cut")
        require(self.rule != "block" or not self.offset, "blocks start at the offset 0")
        require(self.rule == "point" or not self.positions, "scattered sensors read points")


@dataclass(frozen=True)
class Task:
    """A reconstruction problem: a fine grid, its sensors, and the flow's equation if it is known.

    Fields and readings always have a channel axis, `(..., channels, y, x)`. NaN is a missing
    reading.
    """

    domain: Domain
    sensors: Sensors
    flow: Flow | None = None

    def __post_init__(self) -> None:
        domain, sensors = self.domain, self.sensors
        rows, columns = domain.shape
        require(
            rows % sensors.stride == columns % sensors.stride == 0
            or not (domain.periodic or sensors.rule == "block"),
            f"the sensors' spacing, {sensors.stride}, does not divide the {rows}×{columns} grid",
        )
        require(
            sensors.rule != "cut" or (domain.periodic and rows == columns),
            "a spectral cut needs a square, periodic grid",
        )
        if sensors.positions and not domain.periodic:
            last = torch.tensor(domain.shape) - 1
            inside = ((self.indices >= -0.5) & (self.indices <= last + 0.5)).all(1)
            x, y = sensors.positions[int(inside.int().argmin())]
            require(inside.all(), f"the sensor at x = {x:g}, y = {y:g} lies outside the domain")

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Task":
        """The inverse of `dataclasses.asdict`, after a round trip through JSON."""

        def frozen(value: Any) -> Any:
            return tuple(map(frozen, value)) if isinstance(value, list) else value

        domain, sensors = (
            {name: frozen(value) for name, value in saved[key].items()}
            for key in ("domain", "sensors")
        )
        return cls(Domain(**domain), Sensors(**sensors), saved["flow"] and Flow(**saved["flow"]))

    def at(self, positions: Tensor) -> "Task":
        """The same task with point sensors at `positions`, `(sensor, 2)` with x first."""
        places = tuple((x, y) for x, y in positions.tolist())
        sensors = Sensors(self.sensors.quantity, noise=self.sensors.noise, positions=places)
        return replace(self, sensors=sensors)

    @property
    def channels(self) -> int:
        """1 for vorticity, 2 for velocity."""
        return 2 if self.sensors.quantity == "velocity" else 1

    @property
    def coarse(self) -> Shape:
        """The last two axes of the readings: the sensor grid, or `(1, sensor)`."""
        sensors = self.sensors
        if sensors.positions:
            return 1, len(sensors.positions)
        rows, columns = (len(range(sensors.offset, n, sensors.stride)) for n in self.domain.shape)
        return rows, columns

    @property
    def origin(self) -> tuple[float, float]:
        """Where a sensor grid starts, as (y, x) fractions of the domain."""
        rows, columns = self.domain.shape
        sensors = self.sensors
        first = (sensors.stride - 1) / 2 if sensors.rule == "block" else sensors.offset
        return first / rows, first / columns

    @property
    def positions(self) -> Tensor:
        """Each sensor's x and y, `(sensor, 2)` in float64. A grid is listed row by row."""
        if self.sensors.positions:
            return torch.tensor(self.sensors.positions, dtype=torch.float64)
        domain, stride = self.domain, self.sensors.stride
        y, x = (
            start + length * (first + torch.arange(count).double() * stride / size)
            for start, length, first, count, size in zip(
                domain.start, domain.lengths, self.origin, self.coarse, domain.shape, strict=True
            )
        )
        return torch.cartesian_prod(y, x).flip(1)

    @property
    def indices(self) -> Tensor:
        """Each sensor's row and column on the fine grid, `(sensor, 2)`. They need not be whole."""
        domain = self.domain
        start, lengths, shape = torch.tensor(
            [domain.start, domain.lengths, domain.shape], dtype=torch.float64
        )
        return (self.positions.flip(1) - start) / lengths * shape

    def observe(self, fields: Tensor) -> Tensor:
        """Noise-free readings of fields `(..., channels, y, x)`, which may be on another grid."""
        offset, stride, shape = self.sensors.offset, self.sensors.stride, spectral.shape_of(fields)
        if self.sensors.positions:
            along_y, along_x = self.weights(fields)
            with torch.autocast(fields.device.type, enabled=False):
                return ((fields @ along_x.T) * along_y.T).sum(-2, keepdim=True)
        if self.sensors.rule == "block":
            blocks = spectral.resample(fields, self.domain.shape).unflatten(-1, (-1, stride))
            return blocks.mean(-1).unflatten(-2, (-1, stride)).mean(-2)
        if self.sensors.rule == "cut":
            fields = spectral.to_grid(spectral.to_modes(fields, self.coarse[0] // 2), shape)
        if shape != self.domain.shape:
            return spectral.resample(fields, self.coarse, origin=(-self.origin[0], -self.origin[1]))
        return fields[..., offset::stride, offset::stride]

    def read(self, vorticity: Tensor) -> Tensor:
        """Noise-free readings `(..., channels, sensor)` of vorticity modes `(..., ky, kx)`."""
        size = 2 * spectral.limit_of(vorticity) + 2
        return self.observe(self.fields(vorticity, (size, size))).flatten(-2)

    def scatter(self, values: Tensor, like: Tensor) -> Tensor:
        """The adjoint of point readings: from `(..., sensor)` to the grid of `like`."""
        along_y, along_x = self.weights(like)
        with torch.autocast(like.device.type, enabled=False):
            return (along_y.T * values.unsqueeze(-2)) @ along_x

    def weights(self, like: Tensor) -> list[Tensor]:
        """What each row, and each column, of a field such as `like` adds to each point reading."""
        return _weights(self, spectral.shape_of(like), like.dtype, like.device)

    def operator(self, like: Tensor) -> Callable[[Tensor], Tensor]:
        """The map from vorticity modes such as `like` to point readings `(..., channels, n)`."""
        ky, kx = spectral.wavenumbers(like)
        x, y = self.positions.to(ky).T[..., None, None]
        waves = torch.exp(1j * (kx * x + ky * y)) * torch.where(kx > 0, 2, 1)
        waves = spectral.biot_savart(ky, kx)[:, None] * waves if self.channels == 2 else waves[None]
        matrix = torch.stack([waves.real, -waves.imag], -1).flatten(2).flatten(0, 1).T
        return lambda modes: (torch.view_as_real(modes).flatten(-3) @ matrix).unflatten(
            -1, waves.shape[:2]
        )

    def interpolate(self, readings: Tensor, kernel: spectral.Kernel = "cubic") -> Tensor:
        """The fine field that passes through a grid of readings."""
        require(
            not self.sensors.positions,
            "this model needs a grid of sensors; pod and probenet take scattered ones",
        )
        (rows, columns), stride = self.domain.shape, self.sensors.stride
        span = self.coarse[0] * stride / rows, self.coarse[1] * stride / columns
        return spectral.resample(
            readings, (rows, columns), kernel, self.origin, self.domain.periodic, span
        )

    def picture(self, readings: Tensor) -> Tensor:
        """Readings as an image. Scattered ones each colour a cell of a raster of NaN."""
        if not self.sensors.positions:
            return readings
        size = max(_RASTER, round(2 * math.sqrt(len(self.sensors.positions))))
        cells = (self.indices / torch.tensor(self.domain.shape) * size).floor().long()
        rows, columns = (cells % size if self.domain.periodic else cells.clamp(0, size - 1)).T
        image = readings.new_full((*readings.shape[:-2], size, size), math.nan)
        image[..., rows, columns] = readings[..., 0, :]
        return image

    def fields(self, vorticity: Tensor, shape: Shape | None = None) -> Tensor:
        """The measured quantity on a grid, by default the fine one, from vorticity modes."""
        modes = (
            spectral.velocity_modes(vorticity) if self.channels == 2 else vorticity.unsqueeze(-3)
        )
        return spectral.to_grid(modes, shape or self.domain.shape)

    def power(self, vorticity: Tensor) -> Tensor:
        """The mean square of a reading over the whole field, `(...)`, from vorticity modes."""
        if self.channels == 1:
            return spectral.mean_square(vorticity)
        return spectral.mean_square(spectral.velocity_modes(vorticity)).mean(-1)

    def vorticity(self, fields: Tensor, limit: int) -> Tensor:
        """The vorticity modes of fields of the measured quantity: the inverse of `fields`."""
        return spectral.curl_modes(self.velocity(fields, limit))

    def velocity(self, fields: Tensor, limit: int) -> Tensor:
        """The velocity modes of fields of the measured quantity."""
        modes = spectral.to_modes(fields, limit)
        return modes if self.channels == 2 else spectral.velocity_modes(modes.squeeze(-3))


@lru_cache(maxsize=16)
def _weights(task: Task, shape: Shape, dtype: torch.dtype, device: torch.device) -> list[Tensor]:
    domain = task.domain
    kernel: spectral.Kernel = "fourier" if domain.periodic else "cubic"
    with torch.inference_mode(False):
        return [
            spectral.interpolation_matrix(size, at * size / own, kernel, domain.periodic).to(
                device, dtype
            )
            for size, own, at in zip(shape, domain.shape, task.indices.T, strict=True)
        ]


def rms(values: Tensor) -> float:
    """The root mean square of all values that are not missing."""
    return values.double().square().nanmean().sqrt().item()


def add_noise(readings: Tensor, sigma: Tensor | float, generator: Generator) -> Tensor:
    """Add independent Gaussian noise with standard deviation `sigma`."""
    noise = torch.randn(readings.shape, generator=generator, device=generator.device)
    return readings + sigma * noise.to(readings)
