"""Bundles into tables. Bundles come as a mapping from a method's label to its bundle."""

from collections.abc import Mapping

import pandas as pd

from simr.evaluation.bundles import Bundles
from simr.evaluation.intervals import paired_interval

SCORES = {"rel_l2": "relative L2", "mse": "MSE", "psnr": "PSNR (dB)", "ssim": "SSIM"}


def by_rows(rows: Mapping[str, Mapping[str, object]]) -> pd.DataFrame:
    """A table from each row's cells."""
    return pd.DataFrame.from_dict(dict(rows), orient="index")


def scores(bundles: Bundles) -> pd.DataFrame:
    """The mean of each score over the test set."""
    return by_rows(
        {
            name: {title: b[key].mean() for key, title in SCORES.items()}
            for name, b in bundles.items()
        }
    )


def paired(bundles: Bundles, reference: str, per_trajectory: int = 1) -> pd.DataFrame:
    """The reference's mean error minus each other method's, with a paired 95% interval."""
    own = bundles[reference]["rel_l2"]
    titles = (f"error of {reference} minus this", "95% from", "to")
    rows = {
        name: paired_interval(own, bundle["rel_l2"], per_trajectory)
        for name, bundle in bundles.items()
        if name != reference
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=titles)


def costs(bundles: Bundles) -> pd.DataFrame:
    """The size of each model, the time to train it, and the work of one reconstruction."""
    return by_rows(
        {
            name: {
                "parameters": bundle.info["cost"]["parameters"],
                "training, minutes": bundle.training_minutes,
                "GFLOP a snapshot": bundle.info["cost"]["operations"] / 1e9,
            }
            for name, bundle in bundles.items()
        }
    )
