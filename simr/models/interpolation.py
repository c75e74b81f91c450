"""Baselines that need no training."""

import torch
from torch import Tensor
from torch.nn import functional as F

from simr import spectral
from simr.errors import require
from simr.models.base import Model
from simr.sensors import Sensors, Task
from simr.sensors.kriging import gap_patterns


class Interpolation(Model):
    """Interpolation through the sensors, which wraps around on a periodic domain."""

    def __init__(self, task: Task, kernel: spectral.Kernel = "cubic") -> None:
        super().__init__(task)
        self.kernel = kernel

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        return self.task.interpolate(readings, self.kernel)


class ThinPlate(Model):
    """SciPy's thin-plate spline through scattered sensors. It does not wrap around."""

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        from scipy.interpolate import RBFInterpolator

        task, values = self.task, readings.flatten(2).flatten(0, 1).T.cpu()
        points = Task(task.domain, Sensors(task.sensors.quantity)).positions
        # The slight smoothing allows two sensors in one place.
        fields = RBFInterpolator(task.positions, values, smoothing=1e-9)(points)
        return readings.new_tensor(fields.T).view(len(readings), -1, *task.domain.shape)


class Nearest(Model):
    """The reading of the nearest sensor that has one. It wraps around on a periodic domain."""

    flexible = True

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        from scipy.spatial import KDTree

        domain, flat = self.task.domain, readings.flatten(2).flatten(0, 1)
        shape = torch.tensor(domain.shape)
        spacing = torch.tensor(domain.lengths).double() / shape
        points = torch.cartesian_prod(*map(torch.arange, domain.shape)) * spacing
        box = shape * spacing * (1 if domain.periodic else 3)
        fields = flat.new_empty(len(flat), len(points))
        for rows, present in gap_patterns(flat):
            places = self.task.indices[present.cpu()] * spacing % box % box
            fields[rows] = flat[rows][:, present][:, KDTree(places, boxsize=box).query(points)[1]]
        return fields.view(len(readings), -1, *domain.shape)


class ImageResize(Model):
    """torch's `interpolate`, as the papers use it: samples are cell centres, and edges repeat."""

    def __init__(self, task: Task, mode: str = "bicubic") -> None:
        super().__init__(task)
        self.mode = mode

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        return F.interpolate(readings, self.task.domain.shape, mode=self.mode, align_corners=False)


class LeastNorm(Model):
    """The smoothest field that passes through the readings; a known flow's is divergence-free.

    Sensors see the sum of all modes k that alias onto a coarse mode q. With a prior covariance
    C(k), the most likely of them are C(k) (Σ C(k′))⁻¹ ŷ(q): one 2×2 solve for a velocity.
    The prior variance of vorticity falls as k⁻⁶. The result lives on a grid `factor` times as fine
    as the sensors', which starts at the first sensor.
    """

    gain: Tensor
    passband: Tensor

    def __init__(self, task: Task, factor: int = 4) -> None:
        super().__init__(task)
        require(task.domain.periodic, "this model needs a periodic domain; use probenet or pod")
        require(
            task.sensors.rule == "point" and not task.sensors.positions,
            "this model needs a grid of point sensors; probenet and pod take scattered ones",
        )
        require(factor >= 2, f"the factor must be 2 or more, not {factor}")
        self.factor, self.origin = factor, task.origin
        self.grid = (task.coarse[0] * factor, task.coarse[1] * factor)
        self.solenoidal = task.channels == 2 and task.flow is not None
        my, mx = (spectral.frequencies(size, self.scale.double()) for size in self.grid)
        passband = (2 * my.abs() < self.grid[0])[:, None] & (2 * mx.abs() < self.grid[1])
        passband[0, 0] = task.flow is None
        height, width = task.domain.lengths
        k = torch.stack(torch.broadcast_tensors(mx, my[:, None] * width / height), -1)
        square = k.square().sum(-1).clamp(min=min(1, width / height) ** 2)[..., None, None]
        prior = torch.eye(task.channels).double()
        if self.solenoidal:
            prior = prior - k[..., :, None] * k[..., None, :] / square
        prior = prior * passband[..., None, None] / square ** (2 + task.channels)
        aliased = prior.view(factor, task.coarse[0], factor, task.coarse[1], *prior.shape[2:])
        inverse = torch.linalg.pinv(aliased.sum((0, 2)), hermitian=True)
        gain = (prior @ inverse.repeat(factor, factor, 1, 1)).permute(2, 3, 0, 1)
        half = self.grid[1] // 2 + 1
        self.register_buffer("gain", gain[..., :half].float().contiguous(), persistent=False)
        self.register_buffer("passband", passband[:, :half].float(), persistent=False)

    def spectrum(self, readings: Tensor) -> Tensor:
        """The half spectrum of the interpolant."""
        aliases = torch.fft.fft2(readings, norm="forward").repeat(1, 1, self.factor, self.factor)
        return (self.gain * aliases[:, None, ..., : self.gain.shape[-1]]).sum(2)

    def synthesize(self, spectrum: Tensor) -> Tensor:
        """A half spectrum on the model's grid."""
        return torch.fft.irfft2(spectrum, self.grid, norm="forward")

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        return self.synthesize(self.spectrum(readings))
