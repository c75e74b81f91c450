"""The Fourier neural operator (Li et al., arXiv:2010.08895)."""

from torch import Tensor, nn

from simr.models.base import Model
from simr.models.layers import FREQUENCIES, Lift, conv, upsample
from simr.models.spectral_conv import FourierBlock
from simr.sensors import Task


class FNO(Model):
    """Lift the bicubic field and its coordinates, apply Fourier blocks, and project."""

    def __init__(
        self,
        task: Task,
        width: int = 64,
        modes: int = 16,
        blocks: int = 4,
        projection: int = 128,
        positional: bool = False,
        aligned: bool = False,
    ) -> None:
        super().__init__(task)
        shape, self.aligned = task.domain.shape, aligned
        self.layers = nn.Sequential(
            Lift(task.channels, width, shape, FREQUENCIES if positional else 0),
            *(FourierBlock(width, modes, shape, gated=False) for _ in range(blocks)),
            conv(width, projection, 1),
            nn.GELU(),
            conv(projection, task.channels, 1),
        )

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        return self.layers(upsample(readings, self.task, self.aligned))
