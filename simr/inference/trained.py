"""A trained model on disk: a folder with `card.json` and `weights.safetensors`."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from simr import models
from simr.errors import SimrError, require
from simr.inference.guard import Guard
from simr.inference.mixture import Gaussian
from simr.models import Model
from simr.models.kriging import Kriged
from simr.runtime import devices, storage
from simr.sensors import Task

SHIPPED = storage.ASSETS / "models"
CARD, WEIGHTS = "card.json", "weights.safetensors"
#: A model copes with this much more noise than it was trained for, as a share of its scale. It is
#: about where re34-sensornet's error passes that of its twin that was trained with noise.
SPARE_NOISE = 0.01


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


def knows_start(name: str | Path) -> bool:
    """Whether a model's card says where its domain starts. Versions 1 and 2 did not."""
    return "start" in read_card(locate(name))["task"]["domain"]


def flexible_for(task: Task) -> str:
    """In words, a model of a task's flow that takes any sensors."""
    for name in shipped_models():
        card = read_card(SHIPPED / name)
        own = Task.from_dict(card["task"])
        flexible = getattr(models.ARCHITECTURES[card["architecture"]], "flexible", False)
        if flexible and (own.flow, own.channels) == (task.flow, task.channels):
            return f"--model {name}, which takes any"
    return "a model that takes any, from simr train --model pod or probenet"


def suited_to(name: str, level: float) -> str:
    """A shipped model's twin that was trained for more noise, if `level` needs it; or `name`.

    A twin has the same architecture, flow, grid and sensors. `level` is a share of the scale.
    """

    def design(card: dict[str, Any]) -> tuple[str, Task]:
        task = Task.from_dict(card["task"])
        return card["architecture"], replace(task, sensors=replace(task.sensors, noise=0.0))

    own = read_card(locate(name))
    most = own["noise_range"][1]
    if locate(name).parent != SHIPPED or level <= most + SPARE_NOISE:
        return name
    cards = ((other, read_card(SHIPPED / other)) for other in shipped_models())
    twins = (
        n for n, card in cards if design(card) == design(own) and card["noise_range"][1] > most
    )
    return next(twins, name)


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
        return cls(
            network, Guard.from_arrays(guard) if guard else None, card["training"], card["scores"]
        )

    def at(self, positions: Tensor) -> "TrainedModel":
        """A flexible model at other sensors, `(sensor, 2)` with x first.

        Its guard is then the Gaussian that its kriging assumes, less the training's noise.
        """
        network = self.network.at(positions)
        assert isinstance(network, Kriged) and self.guard is not None
        mean, covariance = (array.cpu().double() for array in network.of_readings())
        misfit = max(network.nugget.item() ** 2 - network.noise_range[0] ** 2, 0)
        guard = self.guard.elsewhere(Gaussian.of(mean, covariance, misfit))
        return replace(self, network=network, guard=guard)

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
