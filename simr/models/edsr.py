"""EDSR (Lim et al., arXiv:1707.02921), applied to the bicubic field."""

from torch import Tensor, nn

from simr.models.base import Model
from simr.models.layers import Residual, conv, embedding, upsample
from simr.sensors import Task


class EDSR(Model):
    """Residual blocks without normalization. Its input is already fine, so it has no upsampler."""

    def __init__(
        self,
        task: Task,
        width: int = 64,
        blocks: int = 16,
        positional: bool = False,
        aligned: bool = False,
    ) -> None:
        super().__init__(task)
        self.aligned = aligned
        body = [
            Residual(conv(width, width), nn.ReLU(inplace=True), conv(width, width))
            for _ in range(blocks)
        ]
        self.layers = Residual(
            embedding(task.channels, width, task.domain.shape, positional, 3),
            Residual(*body, conv(width, width)),
            conv(width, task.channels),
        )

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        return self.layers(upsample(readings, self.task, self.aligned))
