"""LapSRN (Lai et al., arXiv:1704.03915), on the same pyramid as SIMR-NO."""

from torch import Tensor, nn

from simr.models.base import Model
from simr.models.layers import Residual, bicubic, bilinear, conv, embedding, pyramid, upsample
from simr.sensors import Task


def _level(width: int, layers: int) -> nn.Sequential:
    """Convolutions with a skip around them, then a transposed one that doubles the grid."""
    body = Residual()
    for _ in range(layers):
        layer = conv(width, width)
        nn.init.kaiming_normal_(layer.weight, a=0.2)
        body.extend([nn.LeakyReLU(0.2), layer])
    return nn.Sequential(body, nn.ConvTranspose2d(width, width, 4, 2, 1), nn.LeakyReLU(0.2))


class LapSRN(Model):
    """A feature branch predicts, at each level, what to add to the upsampled field."""

    def __init__(
        self,
        task: Task,
        width: int = 64,
        layers: int = 10,
        positional: bool = False,
        aligned: bool = False,
    ) -> None:
        super().__init__(task)
        self.aligned = aligned
        self.coarsest, *self.shapes = pyramid(task.domain.shape)
        self.embed = embedding(task.channels, width, self.coarsest, positional, 3)
        self.levels = nn.ModuleList(_level(width, layers) for _ in self.shapes)
        self.details = nn.ModuleList(conv(width, task.channels) for _ in self.shapes)

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        field = bilinear(upsample(readings, self.task, self.aligned), self.coarsest)
        features = self.embed(field)
        for shape, level, detail in zip(self.shapes, self.levels, self.details, strict=True):
            features = level(features)[..., : shape[0], : shape[1]]
            field = bicubic(field, shape) + detail(features)
        return field
