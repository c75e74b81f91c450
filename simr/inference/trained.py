"""A trained model on disk: a folder with `card.json` and `weights.safetensors`."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from simr import models
from simr.errors import SimrError, require
from simr.inference.guard import Guard
from simr.models import Model
from simr.runtime import devices, storage
from simr.sensors import Task

SHIPPED = storage.ASSETS / "models"
CARD, WEIGHTS = "card.json", "weights.safetensors"
#: Above this share of the readings' rms, a shipped model gives way to its `-noisy` companion.
NOISY = 0.01


def shipped_models() -> list[str]:
    """The names of the models that are installed with the package."""
    return sorted(card.parent.name for card in SHIPPED.glob(f"*/{CARD}"))


def locate(name: str | Path) -> Path:
    """The folder of a model, given its path or a shipped model's name."""
    if (Path(name) / CARD).is_file():
        return Path(name)
    require(
        str(name) in shipped_models(),
        f"unknown model {str(name)!r}; give a model's folder or one of "
        f"{', '.join(shipped_models())}",
    )
    return SHIPPED / name


def task_of(name: str | Path) -> Task:
    """A model's task, without loading its weights."""
    return Task.from_dict(read_card(locate(name))["task"])


def read_card(folder: Path) -> dict[str, Any]:
    """A model's card."""
    try:
        card = json.loads((folder / CARD).read_bytes())
    except ValueError as error:
        raise SimrError(f"{folder / CARD} is truncated or corrupt: {error}") from error
    storage.check_stamp(card, "model", folder)
    return card


@dataclass
class TrainedModel:
    """A network, the check on its input, and the record of its training and its scores."""

    network: Model
    guard: Guard | None = None
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, name: str | Path, device: str | torch.device = "cpu") -> "TrainedModel":
        """Open a shipped model by name, or any model by its folder."""
        folder, device = locate(name), devices.resolve(device)
        card = read_card(folder)
        network = models.build(
            card["architecture"], Task.from_dict(card["task"]), **card["options"]
        )
        arrays, _ = storage.load(folder / WEIGHTS, "set of weights")
        network.load_state_dict(storage.section(arrays, "network"))
        guard = storage.section(arrays, "guard")
        network.noise_range = tuple(card["noise_range"])
        network = network.to(device).eval()
        return cls(network, Guard(**guard) if guard else None, card["training"], card["scores"])

    @classmethod
    def for_noise(
        cls, name: str | Path, noise: float, device: str | torch.device
    ) -> tuple["TrainedModel", str]:
        """The model, or its companion where that suits the noise better; and the one's name."""
        model, companion = cls.load(name, device), f"{name}-noisy"
        if (
            noise > NOISY * model.network.scale
            and locate(name).parent == SHIPPED
            and companion in shipped_models()
        ):
            return cls.load(SHIPPED / companion, device), companion
        return model, str(name)

    def save(self, folder: Path, half: bool = False) -> None:
        """Write the folder. With `half`, weight matrices are rounded to float16."""
        arrays = {
            f"network/{name}": value.half() if half and name.endswith("weight") else value
            for name, value in self.network.state_dict().items()
        }
        if self.guard:
            arrays |= {f"guard/{name}": value for name, value in self.guard.arrays().items()}
        storage.save(folder / WEIGHTS, "set of weights", arrays, {})
        self.save_card(folder)

    def save_card(self, folder: Path) -> None:
        """Write the card alone."""
        network = self.network
        card = {
            "architecture": network.architecture,
            "options": network.options,
            "parameters": network.parameter_count(),
            "task": asdict(network.task),
            "normalization": {
                "mean": network.mean.flatten().tolist(),
                "scale": network.scale.item(),
            },
            "noise_range": network.noise_range,
            "scores": self.scores,
            "training": self.training,
        }
        with storage.atomic(folder / CARD) as scratch:
            scratch.write_text(json.dumps(storage.stamp("model", card), indent=1) + "\n", "utf-8")
