"""Bundles into tables. Bundles come as a mapping from a method's label to its bundle."""

from collections.abc import Mapping, Sequence
from operator import itemgetter

import numpy as np
import pandas as pd

from simr.evaluation.bundles import Bundle, Bundles
from simr.evaluation.intervals import paired_interval, seed_tolerance

SCORES = {"rel_l2": "relative L2", "mse": "MSE", "psnr": "PSNR (dB)", "ssim": "SSIM"}


def _rows(rows: Mapping[str, Mapping[str, object]]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(dict(rows), orient="index")


def scores(bundles: Bundles) -> pd.DataFrame:
    """The mean of each score over the test set."""
    return _rows(
        {
            name: {title: b[key].mean() for key, title in SCORES.items()}
            for name, b in bundles.items()
        }
    )


def paired(bundles: Bundles, reference: str) -> pd.DataFrame:
    """The reference's mean error minus each other method's, with a paired 95% interval."""
    titles = (f"error of {reference} minus this", "95% from", "to")
    return _rows(
        {
            name: dict(
                zip(
                    titles,
                    paired_interval(bundles[reference]["rel_l2"], bundle["rel_l2"]),
                    strict=True,
                )
            )
            for name, bundle in bundles.items()
            if name != reference
        }
    )


def differences(
    pairs: Mapping[str, tuple[np.ndarray, np.ndarray]], per_trajectory: int
) -> pd.DataFrame:
    """For each pair of errors `([seed,] field)`: the first's mean, and its gap to the second."""
    titles = ("error", "difference", "95% from", "to")
    return _rows(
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
    return _rows(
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

    return _rows({name: row(bundle) for name, bundle in bundles.items()})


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
    return _rows(rows).astype(float).dropna(axis=1, how="all")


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
    return _rows(rows)


def physics(bundles: Bundles) -> pd.DataFrame:
    """The error on fresh fields, the equation's residual and, for a velocity, the divergence."""
    columns = {"fresh_rel_l2": "relative L2", "residual": "residual", "divergence": "divergence"}
    return _rows(
        {
            n: {t: b[key].mean() for key, t in columns.items() if key in b}
            for n, b in bundles.items()
        }
    )


def costs(bundles: Bundles) -> pd.DataFrame:
    """The size of each model, the time to train it, and the work of one reconstruction."""
    return _rows(
        {
            name: {
                "parameters": bundle.info["cost"]["parameters"],
                "training, minutes": bundle.training_minutes,
                "GFLOP a snapshot": bundle.info["cost"]["operations"] / 1e9,
            }
            for name, bundle in bundles.items()
        }
    )
