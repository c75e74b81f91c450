"""What the notebooks share: a check on their parameters, results, and numbers for the prose."""

from pathlib import Path

import numpy as np
import pandas as pd
from IPython.display import HTML

from simr.book.parameters import workspace
from simr.errors import require
from simr.evaluation import Bundle
from simr.experiments import results
from simr.experiments.presets import check_profile
from simr.experiments.trials import SEEDS
from simr.plots import style


def quote(**numbers: float | str) -> None:
    """Make numbers available to the prose, as `{glue:text}` roles."""
    from myst_nb import glue

    for name, value in numbers.items():
        glue(name, value if isinstance(value, str | int) else float(value), display=False)


def _cell(value: object, published: bool) -> str:
    """Three or four digits of a measured number, and all of a published one."""
    if pd.isna(value) or value == 0:
        return "0" if value == 0 else ""
    if isinstance(value, float):
        return format(
            value,
            "g"
            if published
            else ".0f"
            if abs(value) >= 1e3
            else "#.4g"
            if abs(value) >= 10
            else "#.3g",
        )
    return f"{value:,}" if isinstance(value, int) else str(value)


class Results:
    """The bundles that a notebook shows, as its parameters choose them.

    They are the book's own, or those in the folder `results`. Where parameters change the
    settings, they are computed as they are needed. Without a `profile`, it is the environment's
    `SIMR_PROFILE`, or laptop.
    """

    def __init__(self, profile: str | None = None, folder: str | Path | None = None) -> None:
        self.space = workspace("results")
        self.profile = profile or self.space.profile
        check_profile(self.profile)
        places = (place / "book/results" for place in (Path.cwd(), *Path.cwd().parents))
        committed = next((p for p in places if p.is_dir()), Path("book/results")) / self.profile
        self.folder = Path(folder or committed)
        changes = "".join(f", {name} = {value}" for name, value in self.space.changes.items())
        self.source = f"{self.profile} profile{changes}"

    def __contains__(self, name: str) -> bool:
        return (self.folder / f"{name}.safetensors").exists()

    def __getitem__(self, name: str) -> Bundle:
        if self.space.changes:
            return results.bundle(self.space, name)
        require(
            name in self,
            f"{self.folder} has no bundle {name}; run simr reproduce --profile {self.profile}",
        )
        return Bundle.load(self.folder / f"{name}.safetensors")

    def methods(self, flow: str, *names: str) -> dict[str, Bundle]:
        """The bundles `<flow>-<name>`, by their labels."""
        return {style.label(f"{flow}-{name}"): self[f"{flow}-{name}"] for name in names}

    def repeats(self, name: str) -> list[Bundle]:
        """A run's bundle, and those of its repeats with other seeds."""
        return [self[name + f"+seed={seed}" * bool(seed)] for seed in SEEDS]

    def seeds(self, name: str, key: str = "fresh_rel_l2") -> np.ndarray:
        """One array of each of the `repeats`, on a first axis."""
        return np.stack([bundle[key] for bundle in self.repeats(name)])

    def table(self, frame: pd.DataFrame, caption: str, named: bool = True) -> HTML:
        """A table under a caption, which names the profile if `named`."""
        cells = {
            column: [
                _cell(value, "published" in f"{row} {column}") for row, value in values.items()
            ]
            for column, values in frame.items()
        }
        html = pd.DataFrame(cells, frame.index).to_html(border=0)
        caption += f" ({self.source})" * named
        return HTML(html.replace("<thead>", f"<caption>{caption}</caption><thead>", 1))
