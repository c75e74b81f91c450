"""EDSR (Lim et al., arXiv:1707.02921), applied to the bicubic field."""

from torch import Tensor, nn

from simr.models.base import Model
from simr.models.layers import Residual, bicubic, conv
from simr.sensors import Task


class EDSR(Model):
    """Residual blocks without normalization. Its input is already fine, so it has no upsampler."""

    def __init__(self, task: Task, width: int = 64, blocks: int = 16) -> None:
        super().__init__(task)
        body = [
            Residual(conv(width, width), nn.ReLU(inplace=True), conv(width, width))
            for _ in range(blocks)
        ]
        self.layers = Residual(
            conv(task.channels, width),
            Residual(*body, conv(width, width)),
            conv(width, task.channels),
        )

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        return self.layers(bicubic(readings, self.task.domain.shape))
