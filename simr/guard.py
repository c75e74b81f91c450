"""Telling whether readings resemble those that a model was trained on."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass(frozen=True)
class Guard:
    """The range of the training readings' size."""

    sizes: Tensor

    @classmethod
    def fit(cls, readings: Tensor) -> "Guard":
        """Learn from normalized readings."""
        return cls(torch.stack(readings.square().mean((1, 2, 3)).sqrt().aminmax()))

    def arrays(self) -> dict[str, Tensor]:
        """What to store."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
