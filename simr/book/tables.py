"""The book's tables. Bundles come as a mapping from a method's label to its bundle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import pandas as pd

from simr.evaluation import Bundle, Bundles
from simr.evaluation.intervals import paired_interval, seed_tolerance
from simr.evaluation.tables import SCORES, by_rows
from simr.evaluation.tables import costs as costs
from simr.evaluation.tables import scores as scores


def _published(title: object) -> bool:
    """Whether a row or column holds a paper's numbers. A network "as published" is our run."""
    return "published" in str(title).replace("as published", "")


def _cell(value: object, published: bool) -> str:
    """Three or four digits of a measured number, and all of a published one."""
    if pd.isna(value) or value == 0:
        return "0" if value == 0 else ""
    if isinstance(value, float):
        measured = ".0f" if abs(value) >= 1e3 else "#.4g" if abs(value) >= 10 else "#.3g"
        return format(value, "g" if published else measured)
    return f"{value:,}" if isinstance(value, int) else str(value)


@dataclass(frozen=True, repr=False)
class Table:
    """A table that a notebook shows under a caption, with missing cells left blank."""

    frame: pd.DataFrame
    caption: str

    def _repr_html_(self) -> str:
        frame, caption = self.frame, self.caption
        cells = {
            column: [
                _cell(value, _published(row) or _published(column)) for row, value in own.items()
            ]
            for column, own in frame.items()
        }
        if any(map(_published, [*frame.index, *frame.columns])):
            caption += ". Published values are for their authors' own setting and data."
        html = pd.DataFrame(cells, frame.index).to_html(border=0)
        return html.replace("<thead>", f"<caption>{caption}</caption><thead>", 1)

    def __repr__(self) -> str:
        return f"{self.caption}\n{self.frame.to_string(na_rep='')}"


def differences(
    pairs: Mapping[str, tuple[np.ndarray, np.ndarray]], per_trajectory: int
) -> pd.DataFrame:
    """For each pair of errors `([seed,] field)`: the first's mean, and its gap to the second."""
    titles = ("error", "difference", "95% from", "to")
    return by_rows(
        {
            name: dict(zip(titles, (a.mean(), *paired_interval(a, b, per_trajectory)), strict=True))
            for name, (a, b) in pairs.items()
        }
    )


def reach(repeats: Mapping[str, Sequence[Bundle]], truth: Bundle) -> pd.DataFrame:
    """The last shell before each of three tests first fails, for each bundle of a method."""

    def last(bundle: Bundle) -> list[int]:
        own, true = bundle["energy"], truth["energy"]
        passed = [(own > true / 2) & (own < 2 * true), bundle["error_by_wavenumber"] < 1]
        passed.append(bundle["coherence"] > 0.5)
        return [int(np.cumprod(shells[1:]).sum()) for shells in passed]

    titles = ("energy within a factor of two", "error below 1", "coherence above ½")
    listed = {
        name: [", ".join(map(str, shells)) for shells in zip(*map(last, bundles), strict=True)]
        for name, bundles in repeats.items()
    }
    return pd.DataFrame.from_dict(listed, orient="index", columns=titles)


def agreement(seeds: Mapping[str, np.ndarray], rerun: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """A rerun's errors beside the book's `(seed, field)`, whose first seed it repeats."""
    return by_rows(
        {
            name: {
                "book": errors[0].mean(),
                "rerun": rerun[name].mean(),
                "difference": rerun[name].mean() - errors[0].mean(),
                "tolerance": seed_tolerance(errors),
            }
            for name, errors in seeds.items()
        }
    )


def checkpoints(bundles: Bundles) -> pd.DataFrame:
    """The epoch that each set would choose, and how much lower the test set's own choice looks."""

    def row(bundle: Bundle) -> dict[str, object]:
        history = bundle.info["training"]["history"]
        fair, peeking = (min(history, key=itemgetter(key)) for key in ("validation", "test"))
        return {
            "epochs": len(history),
            "chosen by validation": fair["epoch"],
            "chosen by test": peeking["epoch"],
            "rms test error lower by, %": 100 * (1 - (peeking["test"] / fair["test"]) ** 0.5),
        }

    return by_rows({name: row(bundle) for name, bundle in bundles.items()})


def sizes(full: Bundles, narrow: Bundles, published: Mapping[str, Sequence[float]]) -> pd.DataFrame:
    """What each full-size network cost, and its test error beside the narrow one's."""
    return by_rows(
        {
            name: {
                "parameters": bundle.info["cost"]["parameters"],
                "epochs": len(bundle.info["training"]["history"]),
                "hours": bundle.training_minutes / 60,
                "full size": bundle["rel_l2"].mean(),
                "narrow": narrow[name]["rel_l2"].mean() if name in narrow else None,
                "published": published.get(name, [None])[0],
            }
            for name, bundle in full.items()
        }
    )


def side_by_side(narrow: Bundles, full: Bundles) -> Bundles:
    """Each narrow network, followed by the full-size one."""
    sizes = {"narrow": narrow, "full size": full}
    return {f"{name}, {size}": sizes[size][name] for name in full for size in sizes}


def convergence(bundles: Bundles) -> pd.DataFrame:
    """By how much each quarter of a run lowered its least rms validation error, in percent."""

    def row(bundle: Bundle) -> dict[str, object]:
        history = bundle.info["training"]["history"]
        least = np.minimum.accumulate([record["validation"] for record in history]) ** 0.5
        ends = least[np.ceil(np.arange(1, 5) / 4 * len(least)).astype(int) - 1]
        titles = (f"gain in {part} quarter, %" for part in ("second", "third", "last"))
        return {
            **dict(zip(titles, 100 * (1 - ends[1:] / ends[:-1]), strict=True)),
            "validation over training loss": history[-1]["validation"] / history[-1]["train"],
        }

    return by_rows({name: row(bundle) for name, bundle in bundles.items()})


def errors(bundles: Bundles, published: Mapping[str, Sequence[float]]) -> pd.DataFrame:
    """The mean and the standard deviation of the relative L2 error, beside the published ones."""
    rows = {}
    for name, bundle in bundles.items():
        mean, deviation, *_ = (*published.get(name, ()), None, None)
        rows[name] = {
            "mean": bundle["rel_l2"].mean(),
            "published mean": mean,
            "deviation": bundle["rel_l2"].std(),
            "published deviation": deviation,
            "mean on fresh fields": bundle["fresh_rel_l2"].mean(),
        }
    return by_rows(rows).astype(float).dropna(axis=1, how="all")


def case(
    bundles: Bundles, number: int, published: Mapping[str, Mapping[str, float]]
) -> pd.DataFrame:
    """The scores of one case study, each followed by the published one."""
    rows = {}
    for key, title in SCORES.items():
        rows[title] = {
            name: bundle[key][bundle.info["cases"][number]] for name, bundle in bundles.items()
        }
        rows[f"{title}, published"] = {name: published[name][key] for name in bundles}
    return by_rows(rows)


def physics(bundles: Bundles) -> pd.DataFrame:
    """The error on fresh fields, the equation's residual and, for a velocity, the divergence."""
    columns = {"fresh_rel_l2": "relative L2", "residual": "residual", "divergence": "divergence"}
    return by_rows(
        {
            n: {t: b[key].mean() for key, t in columns.items() if key in b}
            for n, b in bundles.items()
        }
    )
