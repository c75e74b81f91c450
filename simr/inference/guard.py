"""Telling whether readings resemble those that a model was trained on.

The training readings are summed up as a Gaussian, and a snapshot's distance from it is measured
five ways. Each measure has a bound, set a little beyond the training readings' own extremes.
"""

import math
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

#: What each column of `Guard.measures` detects, and the way forward.
CAUSES = (
    "they fit far better with x and y swapped; name the file's axes, as in --axes sample,x,y",
    "their mean pattern is not the training flow's: check the axes, the signs, and where y starts; "
    "for another flow or a cropped domain, use simr train",
    "their structure is unlike the training flow's: for another flow or a cropped domain use "
    "simr train, and for noisy readings give --noise",
    "they are too large for their structure; convert them to the training data's units",
    "they are too small for their structure: convert them to the training data's units, give "
    "--noise if they are noisy, or use simr train for another flow",
)
_FLOOR, _RANK = 0.01, 128


def size_of(readings: Tensor) -> Tensor:
    """The rms of each snapshot."""
    return readings.square().mean((1, 2, 3)).sqrt()


@dataclass(frozen=True)
class Guard:
    """Works on normalized readings, `(snapshot, channels, y, x)`."""

    centre: Tensor
    axes: Tensor
    variances: Tensor
    rest: Tensor
    trend: Tensor
    bounds: Tensor
    sizes: Tensor

    @classmethod
    def _gaussian(cls, readings: Tensor) -> "Guard":
        flat = readings.flatten(1)
        centre = flat.mean(0)
        _, values, axes = torch.linalg.svd(flat - centre, full_matrices=False)
        variances, rank = values**2 / len(flat), min(_RANK, len(flat) // 2, flat.shape[1])
        rest = variances[rank:].sum() / max(1, flat.shape[1] - rank)
        sizes = torch.stack(size_of(readings).aminmax())
        return cls(
            centre, axes[:rank], variances[:rank], rest, torch.zeros(2), torch.zeros(5), sizes
        )

    @classmethod
    def fit(cls, readings: Tensor, independent: int) -> "Guard":
        """Learn from readings of which about `independent` differ; with few, the bounds are wide.

        Each half is measured against the other, with up to 10% of noise.
        """
        generator = torch.Generator().manual_seed(0)
        level = 0.1 * torch.rand(len(readings), 1, 1, 1, generator=generator)
        noisy = readings + level * torch.randn(readings.shape, generator=generator)
        guard = cls._gaussian(readings)
        size, texture = guard._size_and_texture(noisy, 0.0)
        design = torch.stack([torch.ones_like(texture), texture], 1)
        guard = replace(guard, trend=torch.linalg.pinv(design) @ size)
        halves = zip(readings.tensor_split(2), reversed(noisy.tensor_split(2)), strict=True)
        own = torch.cat(
            [replace(cls._gaussian(a), trend=guard.trend).measures(b) for a, b in halves]
        )
        own = torch.cat([own, guard.measures(noisy)])
        extreme = own.quantile(0.9995, dim=0)
        margin = (extreme - own.median(0).values) * (0.03 + 40 / independent) + 0.01
        return replace(guard, bounds=extreme + margin + torch.tensor([0, 0, 0, 0.05, 0]))

    def _distance(self, readings: Tensor, noise: float) -> Tensor:
        """The log of the mean squared Mahalanobis distance."""
        offset, floor = readings.flatten(1) - self.centre, _FLOOR + noise**2
        along = (offset @ self.axes.T).square()
        across = (offset.square().sum(1) - along.sum(1)).clamp(min=0)
        total = (along / (self.variances + floor)).sum(1) + across / (self.rest + floor)
        return (total / offset.shape[1] + 1e-12).log()

    def _size_and_texture(self, readings: Tensor, noise: float) -> tuple[Tensor, Tensor]:
        size = size_of(readings) + 1e-12
        return size.log(), self._distance(readings / size[:, None, None, None], noise)

    def measures(self, readings: Tensor, noise: float = 0.0) -> Tensor:
        """One column for each of `CAUSES`. Larger is less like the training readings."""
        distance = self._distance(readings, noise)
        square = readings.shape[-1] == readings.shape[-2]
        swapped = self._distance(readings.mT, noise) if square else distance
        size, texture = self._size_and_texture(readings, noise)
        excess = size - self.trend[0] - self.trend[1] * texture
        mirrored = self._distance(-readings, noise)
        return torch.stack([distance - swapped, distance - mirrored, distance, excess, -excess], 1)

    def flags(self, readings: Tensor, noise: float = 0.0) -> Tensor:
        """Which bounds each snapshot passes, `(snapshot, cause)`."""
        return self.measures(readings, noise) > self.bounds

    def far_off(self, readings: Tensor, noise: float = 0.0) -> Tensor:
        """Whether a snapshot is over twice as large, or small, as any in training."""
        size = size_of(readings)
        return (size < self.sizes[0] / 2) | (size > 2 * math.hypot(self.sizes[1], noise))

    def arrays(self) -> dict[str, Tensor]:
        """What to store."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
