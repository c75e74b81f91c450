"""The architectures, by name."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from simr.errors import SimrError, require
from simr.models.base import Model
from simr.models.edsr import EDSR
from simr.models.fno import FNO
from simr.models.interpolation import ImageResize, Interpolation, LeastNorm, Nearest, ThinPlate
from simr.models.kriging import Kriged
from simr.models.lapsrn import LapSRN
from simr.models.linear import Linear
from simr.models.picnn import SRCNN, VDSR
from simr.models.probenet import ProbeNet
from simr.models.sensornet import SensorNet
from simr.models.simr_no import SimrNO
from simr.sensors import Task

ARCHITECTURES: dict[str, Callable[..., Model]] = {
    "bilinear": partial(ImageResize, mode="bilinear"),
    "bicubic": partial(ImageResize, mode="bicubic"),
    "aligned-bicubic": partial(Interpolation, kernel="cubic"),
    "fourier": partial(Interpolation, kernel="fourier"),
    "nearest": Nearest,
    "thin-plate": ThinPlate,
    "divergence-free": LeastNorm,
    "linear": Linear,
    "pod": Kriged,
    "kriging": partial(Kriged, stationary=True),
    "fno": FNO,
    "edsr": EDSR,
    "lapsrn": LapSRN,
    "simr-no": SimrNO,
    "picnn": VDSR,
    "srcnn": SRCNN,
    "sensornet": SensorNet,
    "probenet": ProbeNet,
}


def defaults_of(architecture: str) -> dict[str, Any]:
    """An architecture's options, each with its default."""
    require(
        architecture in ARCHITECTURES,
        f"unknown architecture {architecture!r}; choose from {', '.join(ARCHITECTURES)}",
    )
    _, *parameters = inspect.signature(ARCHITECTURES[architecture]).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}


def build(architecture: str, task: Task, seed: int = 0, **options: Any) -> Model:
    """A new, untrained model. It records its options, so that it can be built again.

    Args:
        architecture: A name in `ARCHITECTURES`, such as "simr-no" or "sensornet".
        task: The fine grid, the sensors and the flow.
        seed: The seed of the initial weights.
        **options: Arguments of the architecture's class, such as `width=32`.

    Returns:
        A module from readings `(batch, channels, y, x)` to fields on the fine grid.
    """
    defaults = defaults_of(architecture)
    unknown = ", ".join(options.keys() - defaults.keys())
    require(not unknown, f"{architecture} has no option {unknown}; it has {', '.join(defaults)}")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        try:
            model = ARCHITECTURES[architecture](task, **options)
        except SimrError:
            raise
        except (TypeError, ValueError, RuntimeError) as error:
            raise SimrError(
                f"{architecture} cannot be built with {options}; its defaults are {defaults}"
            ) from error
    model.architecture, model.options = architecture, defaults | options
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
