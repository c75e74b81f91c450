"""The best linear estimator."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simr import spectral
from simr.models.base import Model
from simr.sensors import Task


class Linear(Model):
    """An affine map from all readings to a grid `factor` times as fine as the sensors'."""

    def __init__(self, task: Task, factor: int = 6) -> None:
        super().__init__(task)
        self.grid = (task.coarse[0] * factor, task.coarse[1] * factor)
        inputs = task.channels * task.coarse[0] * task.coarse[1]
        self.weight = nn.Parameter(torch.zeros(inputs + 1, inputs * factor**2))

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        flat = F.pad(readings.flatten(1), (0, 1), value=1.0) @ self.weight
        return flat.view(len(readings), -1, *self.grid)

    def learn(self, batches: Iterable[Tensor]) -> None:
        """Set the weights by least squares."""
        gram = self.weight.new_zeros(len(self.weight), len(self.weight)).double()
        moment = torch.zeros_like(self.weight).double()
        for fields in batches:
            fields = spectral.resample((fields - self.mean) / self.scale, self.grid).double()
            inputs = F.pad(self.task.observe(fields).flatten(1), (0, 1), value=1.0)
            gram += inputs.T @ inputs
            moment += inputs.T @ fields.flatten(1)
        self.weight.data.copy_(torch.linalg.pinv(gram, rtol=1e-10, hermitian=True) @ moment)
