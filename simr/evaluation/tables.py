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


def paired(bundles: Bundles, reference: str) -> pd.DataFrame:
    """The reference's mean error minus each other method's, with a paired 95% interval."""
    titles = (f"error of {reference} minus this", "95% from", "to")
    return by_rows(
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
