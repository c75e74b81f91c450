"""Bundles into tables. Bundles come as a mapping from a method's label to its bundle."""

from collections.abc import Mapping, Sequence

import pandas as pd

from simr.evaluation import Bundles, paired_interval

_SCORES = {"rel_l2": "relative L2", "mse": "MSE", "psnr": "PSNR (dB)", "ssim": "SSIM"}


def _rows(rows: Mapping[str, Mapping[str, object]]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(dict(rows), orient="index")


def scores(bundles: Bundles) -> pd.DataFrame:
    """The mean of each score over the test set."""
    return _rows(
        {
            name: {title: b[key].mean() for key, title in _SCORES.items()}
            for name, b in bundles.items()
        }
    )


def paired(bundles: Bundles, reference: str, key: str = "rel_l2") -> pd.DataFrame:
    """The reference's mean error minus each other method's, with a paired 95% interval."""
    titles = (f"error of {reference} minus this", "95% from", "to")
    return _rows(
        {
            name: dict(
                zip(titles, paired_interval(bundles[reference][key], bundle[key]), strict=True)
            )
            for name, bundle in bundles.items()
            if name != reference
        }
    )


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
    for key, title in _SCORES.items():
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
