"""A bundle: the stored result of one run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simr.runtime import storage

Arrays = dict[str, Tensor]


@dataclass(frozen=True)
class Bundle:
    """Named arrays, and a description of where they came from. Indexing gives NumPy arrays."""

    arrays: Arrays
    info: dict[str, Any]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name].double().numpy()

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    @property
    def training_minutes(self) -> float:
        """The time of all phases of training: summed over cores on a CPU, elapsed on a GPU."""
        training = self.info["training"]
        key = "cpu_seconds" if training["provenance"]["device"] == "cpu" else "seconds"
        phases = [epochs for name, epochs in training.items() if name.endswith("history")]
        return sum(record[key] for epochs in phases for record in epochs) / 60

    @classmethod
    def load(cls, path: str | Path) -> "Bundle":
        """Read a bundle."""
        return cls(*storage.load(Path(path), "bundle"))

    def save(self, path: str | Path) -> None:
        """Write the bundle, with float64 arrays as float32."""
        arrays = {k: v.float() if v.dtype == torch.float64 else v for k, v in self.arrays.items()}
        storage.save(Path(path), "bundle", arrays, self.info)


#: Each method's bundle, by its label.
Bundles = Mapping[str, Bundle]
