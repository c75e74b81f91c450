"""The vocabulary in which `presets` describes an experiment.

Settings are data, and names are labels. A field with `compare=False` has no effect on a result.
"""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

from simr import models
from simr.data.simulation import Sampling, Window
from simr.flow import Flow
from simr.sensors import Task
from simr.training.label_free import Kind
from simr.training.loop import Recipe
from simr.training.supervised import Scatter

Stored = dict[str, Any]


def same(stored: Any, today: Any) -> bool:
    """Whether settings that were stored as JSON equal today's.

    A setting that is newer than the file counts as having had its default.
    """
    if is_dataclass(today):
        return isinstance(stored, dict) and all(
            same(stored.get(f.name, f.default), getattr(today, f.name))
            for f in fields(today)
            if f.compare
        )
    if isinstance(today, dict):
        return stored.keys() == today.keys() and all(same(stored[k], today[k]) for k in today)
    if isinstance(today, list | tuple) and isinstance(stored, list | tuple):
        return len(stored) == len(today) and all(map(same, stored, today))
    return bool(stored == today)


@dataclass(frozen=True)
class DataSet:
    """A simulation that the runs of a profile share."""

    name: str = field(compare=False)
    flow: Flow
    sampling: Sampling


@dataclass(frozen=True)
class Splits:
    """A flow's data. Models are scored on `fresh` fields, and on `tested` fields of a test set.

    That is the installed one called `frozen`, or else the first fresh fields. Bundles keep the
    test fields `cases`. Without any, they keep the weakest, the median and the strongest.

    With `scattered`, models are scored on the trajectories of `fresh` instead. Each has random
    sensors of its own, in each of these numbers. Bundles then keep the median field alone.
    """

    training: DataSet
    validation: DataSet
    fresh: DataSet
    frozen: str | None = None
    cases: tuple[int, ...] | None = None
    tested: int = 201
    scattered: tuple[int, ...] = ()


@dataclass(frozen=True)
class Labels:
    """Supervision by the first `count` fine fields of a data set, compared on a grid of `grid`²."""

    data: DataSet = field(compare=False)  # `Run.training_data` is compared as a whole.
    count: int | None = None
    measure: Literal["mse", "rel_l2"] = "mse"
    augment: bool = False
    grid: int | None = None
    extra_noise: float = 0.0
    scatter: Scatter | None = None
    #: Record the test loss after each epoch, to see what choosing the epoch by it would gain.
    monitored: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Physics:
    """Supervision by the equation, from readings of windows that start at a data set's fields."""

    data: DataSet = field(compare=False)
    loss: Kind
    limit: int
    window: Window = field(default_factory=Window)
    weight: float = 0.0


@dataclass(frozen=True)
class Experiment:
    """A task and its data. Its bundle describes the true fields, for one `part` of the book.

    A reader's parameters leave alone those in `fixed`, and are recorded in `variant`.
    """

    name: str = field(compare=False)
    part: str = field(compare=False)
    task: Task
    splits: Splits = field(compare=False)
    fixed: tuple[str, ...] = field(default=(), compare=False, kw_only=True)
    variant: str = field(default="", compare=False, kw_only=True)

    def is_in(self, info: Stored, arrays: set[str]) -> bool:
        """Whether a bundle with this description and these arrays is up to date."""
        splits = {name: getattr(self.splits, name) for name in ("training", "validation", "fresh")}
        return (
            same(info["flow"], self.task.flow)
            and all(same(info["sampling"][name], data.sampling) for name, data in splits.items())
            and self._tested_in(info)
        )

    def _tested_in(self, info: Stored) -> bool:
        """Bundles before version 3 do not state their task and fresh fields here."""
        today = [self.task, self.splits.fresh]
        cases = self.splits.cases or info["cases"]
        return same(info["cases"], cases) and ("tested" not in info or same(info["tested"], today))


@dataclass(frozen=True)
class Run(Experiment):
    """One model on one task. Its bundle has the usual scores, and the arrays in `extras`.

    `restart` goes on training with other labels and a new schedule, and `sampler` then trains an
    ensemble's spread. With both `labels` and `windows`, the second's loss is added with the factor
    `blend`. A model that `ships` is installed with the package.
    """

    architecture: str
    options: dict[str, Any] = field(default_factory=dict)
    recipe: Recipe | None = None
    labels: Labels | None = None
    windows: Physics | None = None
    blend: float = 0.0
    restart: tuple[Labels, Recipe] | None = None
    sampler: tuple[Labels, Recipe] | None = None
    ships: bool = field(default=False, compare=False)
    extras: tuple[str, ...] = field(default=("case_fields",), compare=False)

    @property
    def later(self) -> dict[str, tuple[Labels, Recipe]]:
        """The phases after the first, in order, by the name of their setting."""
        phases = {"restart": self.restart, "sampler": self.sampler}
        return {name: phase for name, phase in phases.items() if phase}

    @property
    def training_data(self) -> list[DataSet]:
        """The data sets that training reads."""
        sources = [self.labels, self.windows, *(labels for labels, _ in self.later.values())]
        data = [source.data for source in sources if source]
        return [*dict.fromkeys(data), self.splits.validation] if data else []

    def trained_in(self, training: Stored) -> bool:
        """Whether a model with this record of its training is up to date."""
        stored, defaults = training["settings"], models.defaults_of(self.architecture)
        return (
            same(defaults | stored["options"], defaults | self.options)
            and same(stored | {"options": self.options}, self)
            and same(list(training["data"].values()), self.training_data)
        )

    def is_in(self, info: Stored, arrays: set[str]) -> bool:
        return (
            self.trained_in(info["training"]) and self._tested_in(info) and {*self.extras} <= arrays
        )


@dataclass(frozen=True)
class FaultStudy:
    """Faulty readings for a shipped `model`, of `count` fields of `data`, and of `other` flows."""

    name: str = field(compare=False)
    model: str
    data: DataSet
    count: int
    others: tuple[DataSet, ...]
    part: str = field(default="sensors", compare=False)

    def is_in(self, info: Stored, arrays: set[str]) -> bool:
        """Whether a bundle with this description is up to date."""
        return same(info["settings"], self)
