"""Figures and tables of the chapter on real sensors."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from simr.book import diagrams
from simr.evaluation import Bundle, Bundles
from simr.plots import fields, style

_FAULTS = {
    "clean": "None",
    "missing": "One reading is missing",
    "dead": "One sensor reads 0 throughout",
    "spike": "One reading is off by 3 rms",
    "noise": "5% noise, not stated",
    "mirrored": "Mirrored in x",
}


def errors_by_count(bundles: Bundles) -> pd.DataFrame:
    """Each method's mean error, with a column for each number of sensors."""
    rows = {}
    for name, bundle in bundles.items():
        if "layouts/gappy" in bundle:
            rows["Gappy POD"] = bundle["layouts/gappy"].mean(1)
        rows[name], counts = bundle["layouts/rel_l2"].mean(1), bundle["layouts/counts"]
    return pd.DataFrame(rows, counts.astype(int)).T


def error_curves(
    errors: pd.DataFrame, grids: Mapping[str, tuple[int, float]], source: str
) -> Figure:
    """`errors_by_count`, and each method's error on a regular grid of so many sensors."""
    figure, axes = style.plate(1, 1, (6.4, 4.0), source)
    for name, row in errors.iterrows():
        axes.loglog(row.index, row.to_numpy(), marker="o", **style.line(str(name)))
    for name, (count, error) in grids.items():
        axes.plot(count, error, "s", color=style.colour(name), label=f"{name}, regular grid")
    axes.set(xlabel="number of sensors", ylabel="mean relative L2 error")
    axes.set_xticks(errors.columns, errors.columns)
    ticks = [0.02, 0.05, 0.1, 0.2, 0.5, 1]
    axes.set_yticks(ticks, map(str, ticks))
    axes.minorticks_off()
    style.legend(figure, axes)
    return figure


def example(bundles: Bundles, source: str) -> Figure:
    """One field from one layout of 64 sensors, by each method."""
    first = next(iter(bundles.values()))
    truth, case = first["layouts/truth"], int(first["layouts/case"][0])
    column = list(first["layouts/counts"]).index(64)
    panels = {"Truth and sensors": truth[0]} | {
        f"{name}: {bundle['layouts/rel_l2'][column, case]:.2f}": bundle["layouts/estimate"][0]
        for name, bundle in bundles.items()
    }
    figure = diagrams.gallery([panels], fields.shown_name(truth), source)
    x, y = (first["layouts/positions"] * truth.shape[-1] / (2 * math.pi)).T
    figure.axes[0].autoscale(False)
    figure.axes[0].scatter(x, y, s=7, color="black")
    return figure


def fault_costs(bundle: Bundle) -> pd.DataFrame:
    """What each fault does to the network alone, and to `simr reconstruct`."""
    names = sorted(key.split("/")[0] for key in bundle.arrays)
    rows = {}
    for fault in dict.fromkeys([*_FAULTS, *names]):
        own = {key: bundle[f"{fault}/{key}"] for key in ("unchecked", "error", "refused", "caught")}
        accepted = own["refused"] == 0
        rows[_FAULTS.get(fault, fault)] = {
            "error of the network alone": own["unchecked"].mean(),
            "error of simr reconstruct": own["error"][accepted].mean()
            if accepted.any()
            else np.nan,
            "files refused, %": 100 * own["refused"].mean(),
            "snapshots singled out, %": 100 * own["caught"].mean(),
        }
    return pd.DataFrame(rows).T
