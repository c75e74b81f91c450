"""The vocabulary in which `presets` describes an experiment."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from simr.data.simulation import Sampling, Window
from simr.errors import SimrError
from simr.flow import Flow
from simr.sensors import Task
from simr.training.loop import Recipe


@dataclass(frozen=True)
class DataSet:
    """A simulation that the runs of a profile share."""

    flow: Flow
    sampling: Sampling


@dataclass(frozen=True)
class Labels:
    """Supervision by the first `count` fine fields of a data set, compared on a grid of `grid`²."""

    data: str
    count: int | None = None
    measure: Literal["mse", "rel_l2"] = "mse"
    augment: bool = False
    grid: int | None = None
    extra_noise: float = 0.0


@dataclass(frozen=True)
class Windows:
    """Supervision by the equation, from readings of windows that start at a data set's fields."""

    data: str
    loss: Literal["physics-informed", "sensors", "residual-norm", "forecast"]
    limit: int
    window: Window = field(default_factory=Window)
    weight: float = 0.0


@dataclass(frozen=True)
class Run:
    """One model on one task. It ends in one bundle, and belongs to one `part` of the book.

    `sampler` is a second phase that trains an ensemble's spread. With both `labels` and
    `windows`, the second's loss is added with the factor `blend`.
    """

    name: str
    part: str
    task: Task
    architecture: str
    options: dict[str, Any] = field(default_factory=dict)
    recipe: Recipe | None = None
    labels: Labels | None = None
    windows: Windows | None = None
    blend: float = 0.0
    sampler: tuple[Labels, Recipe] | None = None
    ships: bool = False

    @property
    def flow_name(self) -> str:
        """Such as re40: the prefix of the data sets on which this run is validated and scored."""
        return self.name.split("-")[0]

    @property
    def training_data(self) -> list[str]:
        """The data sets that training reads."""
        sources = [self.labels, self.windows, self.sampler[0] if self.sampler else None]
        names = [source.data for source in sources if source]
        return [*dict.fromkeys(names), f"{self.flow_name}-validation"] if names else []

    def changed(self, **changes: float | None) -> "Run":
        """A variant with another `seed`, `epochs`, `rate` or `frames`, under a name of its own."""
        run = self
        for key, value in sorted(changes.items()):
            if value is None or run.recipe is None or (key == "frames" and run.windows is None):
                continue
            try:
                number: Any = float(value) if key == "rate" else int(str(value))
            except ValueError as error:
                raise SimrError(f"{key} must be a number, not {value!r}") from error
            if key == "frames" and run.windows:
                window = replace(run.windows.window, frames=number)
                run = replace(run, windows=replace(run.windows, window=window))
            elif run.recipe:
                run = replace(run, recipe=replace(run.recipe, **{key: number}))
            run = replace(run, name=f"{run.name}+{key}={number}", ships=False)
        return run


@dataclass(frozen=True)
class Study:
    """Assimilation of `records` fresh records from `sensors`² vorticity sensors, in one bundle.

    The method is told the Reynolds number `assumed`, by default the true one, and may `estimate`
    it from there. `warm` allows a learned first guess. With `pinn_steps`, a coordinate network
    does the fitting instead. `forecast` is how long to run on from the last frame, and `film`
    keeps the first record's fields.
    """

    name: str
    reynolds: float = 40.0
    noise: float = 0.0
    sensors: int = 8
    records: int = 30
    frames: int = 13
    warm: bool = False
    assumed: float | None = None
    estimate: bool = False
    pinn_steps: int = 0
    forecast: int = 0
    film: bool = False
    seed: int = 21
    spin_up: float = 100.0
