"""What the notebooks share: a check on their parameters, results, and numbers for the prose."""

import ast
import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import HTML

from simr.errors import require
from simr.evaluation import Bundle
from simr.experiments.presets import check_profile
from simr.experiments.trials import SEEDS
from simr.plots import style


def _assigned(cell: str) -> set[str]:
    names = (node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def check_parameters() -> None:
    """Stop if papermill has injected a parameter that the notebook lacks; it only warns."""
    shell = get_ipython()
    cells = shell.user_ns["In"] if shell else []
    for defaults, injected in pairwise(cells):
        if injected.startswith("# Parameters\n"):
            known = _assigned(defaults)
            unknown = ", ".join(sorted(_assigned(injected) - known))
            require(
                not unknown, f"unknown parameter {unknown}; choose from {', '.join(sorted(known))}"
            )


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
    """The bundles of a profile: those in `folder`, or else the ones committed with the book.

    Without a `profile`, it is the environment's `SIMR_PROFILE`, or laptop.
    """

    def __init__(self, profile: str | None = None, folder: str | Path | None = None) -> None:
        check_parameters()
        self.profile = profile or os.environ.get("SIMR_PROFILE", "laptop")
        check_profile(self.profile)
        places = (place / "book/results" for place in (Path.cwd(), *Path.cwd().parents))
        self.folder = Path(
            folder or next((p for p in places if p.is_dir()), Path("book/results")) / self.profile
        )
        self.source = f"{self.profile} profile"

    def __contains__(self, name: str) -> bool:
        return (self.folder / f"{name}.safetensors").exists()

    def __getitem__(self, name: str) -> Bundle:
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
