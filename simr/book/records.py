"""Figures of the assimilation studies."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from simr.evaluation import Bundle
from simr.plots import style


def histories(bundles: Mapping[str, Bundle], key: str, source: str) -> Figure:
    """The mean `error` in the window, or the median `forecast_error` after it, against time.

    A study without `key` is left out, and the others keep their colours.
    """
    figure, axes = style.plate(1, 1, (7, 4), source)
    for paint, (name, bundle) in zip(style.SERIES, bundles.items(), strict=False):
        if key not in bundle:
            continue
        within, errors = key == "error", bundle[key]
        time = np.arange(errors.shape[1]) * (bundle.info["gap"] if within else 1)
        typical = errors.mean(0) if within else np.median(errors, 0)
        axes.semilogy(time, typical, color=paint, label=name)
        axes.set(xlabel="time in the window" if within else "time after the last frame")
        axes.set(ylabel=f"{'mean' if within else 'median'} relative L2 error")
    style.legend(figure, axes)
    return figure


def sweeps(panels: Mapping[str, Mapping[float, Bundle]], source: str) -> Figure:
    """Each record's error over its last seven frames. A cross is a fit that fails its check."""
    figure, axes = style.plate(1, len(panels), (10, 3.4), source, sharey=True)
    paint = style.colour("4D-Var")
    for panel, (name, bundles) in zip(axes, panels.items(), strict=True):
        errors = {value: bundle["error"][:, -7:].mean(1) for value, bundle in bundles.items()}
        panel.loglog(list(errors), [np.median(e) for e in errors.values()], color=paint)
        for value, bundle in bundles.items():
            passed = bundle["refused"] == 0
            panel.plot(
                [value] * passed.sum(),
                errors[value][passed],
                "o",
                color=paint,
                markersize=4,
                alpha=0.7,
            )
            panel.plot(
                [value] * (~passed).sum(), errors[value][~passed], "x", color="black", markersize=5
            )
        panel.set_xticks(list(errors), [f"{value:g}" for value in errors])
        panel.set_xticks([], minor=True)
        panel.set_xlabel(name)
    axes[0].set_ylabel("relative L2 error")
    return figure


def trust(bundle: Bundle, source: str) -> Figure:
    """Each frame's true error against the method's estimate, within a band of a factor of three."""
    figure, axes = style.plate(1, 1, (6, 4.6), source)
    refused, estimated, true = bundle["refused"] > 0, bundle["estimated_error"], bundle["error"]
    for name, chosen, marker, paint in (
        ("accepted", ~refused, ".", style.colour("4D-Var")),
        ("refused", refused, "x", "black"),
    ):
        points = estimated[chosen].ravel(), true[chosen].ravel()
        axes.loglog(*points, marker, color=paint, markersize=4, alpha=0.7, label=name)
    ends = np.array([np.nanmin(estimated), np.nanmax(estimated)])
    axes.fill_between(ends, ends / 3, ends * 3, color="#EEEEEE", zorder=0)
    axes.set(xlabel="estimated relative L2 error", ylabel="true relative L2 error")
    style.legend(figure, axes)
    return figure


def kinds(bundle: Bundle) -> pd.DataFrame:
    """For each kind of record: the true and the estimated error of its later half, and refusals."""
    rows = {}
    for number, kind in enumerate(bundle.info["settings"]["kinds"]):
        own, later = bundle["kind"] == number, slice(kind["frames"] // 2, kind["frames"])
        rows[kind["name"]] = {
            "true error": bundle["error"][own, later].mean(),
            "estimated error": bundle["estimated_error"][own, later].mean(),
            "refused": f"{bundle['refused'][own].sum():.0f} of {own.sum()}",
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def share_within_three(*bundles: Bundle) -> float:
    """The share of accepted frames whose error is within a factor of three of its estimate."""
    ratios = [(b["error"] / b["estimated_error"])[b["refused"] == 0].ravel() for b in bundles]
    ratio = np.concatenate(ratios)
    return float(np.mean(np.abs(np.log(ratio[np.isfinite(ratio)])) < np.log(3)))
