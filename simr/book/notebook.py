"""What the notebooks share: their results, and how they show tables and readings of them."""

from copy import copy
from pathlib import Path
from textwrap import dedent

import numpy as np
from IPython.display import Markdown, display
from pandas import DataFrame

from simr.book import pipeline, references
from simr.book.parameters import workspace
from simr.book.tables import Table
from simr.errors import require
from simr.evaluation import Bundle
from simr.experiments import results
from simr.experiments.presets import FULL_SIZE
from simr.experiments.settings import Experiment
from simr.experiments.trials import SEEDS
from simr.plots import style
from simr.sensors import Task


def say(text: str) -> None:
    """Show a paragraph or more of MyST Markdown, such as a reading of the results."""
    display(Markdown(dedent(text).strip()))


def quote(**numbers: float | str) -> None:
    """Let other pages cite these numbers, with `{glue:text}` roles."""
    from myst_nb import glue

    for name, value in numbers.items():
        glue(name, value if isinstance(value, str | int) else float(value), display=False)
        references.note(name, value)


class Results:
    """The bundles that a notebook shows, as its parameters choose them.

    They are the book's own, or else those that `simr reproduce` made. Where parameters change the
    settings, they are computed as they are needed. A parameter with no effect is refused.

    Args:
        page: The notebook's name.
        folder: A folder of bundles to show instead.
        own: The notebook's parameters that are not settings.
    """

    def __init__(self, page: str, folder: str | Path | None = None, own: str = "results") -> None:
        #: The profile that the book draws this page from.
        self.home = "wide" if page in pipeline.AT_FULL_SIZE else "laptop"
        self.page, self.space = page, workspace(own, usual="laptop" if folder else self.home)
        space = self.space
        needed = [name for part in pipeline.FIGURES.get(page, []) for name in space.names(part)]
        if space.changes and not folder:  # With a folder, `simr reproduce` has checked them.
            space.check(needed)
        committed = pipeline.checkout() / "book/results" / space.profile
        stored = {path.stem for path in committed.glob("*.safetensors")}
        usual = committed if stored and {*needed} <= stored and not space.changes else space.results
        self.folder = Path(folder or usual).resolve()
        require(
            not space.changes or self.folder == space.results.resolve(),
            "results has no effect beside parameters that change the settings; leave it out",
        )
        #: Whether these are the results that the book's readings were written for.
        self.in_book = self.folder == committed.resolve() and space.profile in (self.home, "paper")
        changes = "".join(f", {name} = {value}" for name, value in space.changes.items())
        size = "published sizes, " * (space.profile in FULL_SIZE and not changes)
        self.source = f"{size}{space.profile} profile{changes}"
        references.watch()

    def __contains__(self, name: str) -> bool:
        return (self.folder / f"{name}.safetensors").exists()

    def __getitem__(self, name: str) -> Bundle:
        if self.space.changes:
            return results.bundle(self.space, name)
        require(
            name in self,
            f"{self.folder} lacks {name}; run simr reproduce --profile {self.space.profile}",
        )
        return Bundle.load(self.folder / f"{name}.safetensors")

    def beside(self, folder: str | Path) -> "Results":
        """The bundles of a folder next to this one, or of an absolute path."""
        other = copy(self)
        other.folder = self.folder.parent / folder
        return other

    def methods(self, flow: str, *names: str) -> dict[str, Bundle]:
        """The bundles `<flow>-<name>`, by their labels."""
        return {style.label(f"{flow}-{name}"): self[f"{flow}-{name}"] for name in names}

    def repeats(self, name: str) -> list[Bundle]:
        """A run's bundle, and those of its repeats with other seeds."""
        return [self[name + f"+seed={seed}" * bool(seed)] for seed in SEEDS]

    def seeds(self, name: str, key: str = "fresh_rel_l2") -> np.ndarray:
        """One array of each of the `repeats`, on a first axis."""
        return np.stack([bundle[key] for bundle in self.repeats(name)])

    def _experiment(self, name: str) -> Experiment:
        work = self.space[name]
        assert isinstance(work, Experiment)
        return work

    def task(self, name: str) -> Task:
        """The grid, the sensors and the flow of a bundle, under this notebook's parameters."""
        return self._experiment(name).task

    def setting(self, name: str) -> str:
        """A bundle's task in a few words, such as "8×8 vorticity at Re 40"."""
        task = self.task(name)
        assert task.flow
        rows, columns = task.coarse
        return f"{rows}×{columns} {task.sensors.quantity} at Re {task.flow.reynolds:g}"

    def cases(self, name: str) -> list[str]:
        """What to call the test fields that a bundle keeps.

        Only the book's own networks are known to find its three fields best, median and worst.
        """
        kept = self._experiment(name).splits.cases
        if kept is None:
            return ["weakest field", "field of median strength", "strongest field"]
        if self.in_book and len(kept) == 3:
            return ["best case", "median case", "worst case"]
        return [f"test field {number}" for number in kept]

    def table(self, frame: DataFrame, caption: str, named: bool = True) -> Table:
        """A table under a caption, which names the profile and the parameters if `named`."""
        return Table(frame, caption + f" ({self.source})" * named)

    def check(self) -> None:
        """Under nbval, compare what this notebook has shown of the book with its references."""
        if self.in_book and self.space.profile == self.home:
            references.settle(pipeline.checkout() / f"notebooks/references/{self.page}.json")
