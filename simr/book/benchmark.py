"""Figures and tables of the chapter on Re 1000."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from simr.evaluation import Bundle, Bundles
from simr.evaluation.intervals import paired_interval
from simr.evaluation.tables import by_rows
from simr.experiments import published
from simr.plots import curves, style

_THEIRS = "published by a third party"


def likeness(truth: Bundle, nearest: Bundle) -> pd.DataFrame:
    """Statistics of the test records, beside those of the original files."""
    return pd.DataFrame(
        {
            "here": [truth["deviation"], truth["kurtosis"], nearest["rmse"][0].mean()],
            _THEIRS: [
                published.RE1000_DEVIATION,
                published.RE1000_KURTOSIS,
                published.RE1000_RMSE["Nearest sensor"],
            ],
        },
        ["standard deviation of the vorticity", "excess kurtosis", "RMSE of the nearest sensor"],
        dtype=float,
    )


def single_frames(bundles: Bundles) -> pd.DataFrame:
    """The RMSE of each method's estimate and of one sample, its cost, and the published values."""
    rows: dict[str, dict[str, object]] = {}
    for name, bundle in bundles.items():
        errors = zip(bundle["counts"], bundle["rmse"].mean(1), strict=True)
        rows[name] = {f"{count:,.0f} sensors": error for count, error in errors}
        if "member/rmse" in bundle:
            rows[name]["one sample"] = bundle["member/rmse"].mean()
        if count := bundle.info["cost"]["parameters"]:
            rows[name]["parameters"] = f"{count:,}"
            rows[name]["training"] = f"{bundle.training_minutes / 60:.1f} core-hours"
    columns = [*dict.fromkeys(key for row in rows.values() for key in row)]
    for name, error in published.RE1000_RMSE.items():
        rows[name] = rows.get(name, {}) | {_THEIRS: error}
    rows["Stochastic interpolant"]["training"] = f"{published.RE1000_GPU_HOURS} GPU-hours"
    return by_rows(rows).loc[[*rows], [*columns[:-2], _THEIRS, *columns[-2:]]]


def interval(bundle: Bundle, records: int) -> tuple[float, float, float]:
    """The mean RMSE with the first number of sensors, and its 95% interval over the records."""
    errors = bundle["rmse"][0]
    return paired_interval(errors, 0 * errors, len(errors) // records)


def spectra(bundles: Bundles, truth: Bundle, source: str) -> Figure:
    """The enstrophy spectra of estimates and of single samples, and their ratios to the truth's."""
    figure, axes = style.plate(1, 2, (9.5, 3.9), source)
    k, true = curves.shells(truth)[:60], truth["enstrophy"]
    lines = {name: bundle["enstrophy"] for name, bundle in bundles.items()}
    lines |= {f"{n}, one sample": b["member/enstrophy"] for n, b in bundles.items()}
    for name, values in (lines | {"Truth": true}).items():
        axes[0].loglog(k, values[k], **style.line(name))
        axes[1].plot(k, (values / true)[k], **style.line(name))
    axes[0].set(xlabel="wavenumber k", ylabel="enstrophy spectrum")
    axes[1].set(xlabel="wavenumber k", ylabel="enstrophy over the truth's", ylim=(0, None))
    style.legend(figure, axes[0])
    return figure


def rmse(study: Bundle, key: str = "error") -> np.ndarray:
    """A study's true or estimated errors in the vorticity's units, `(record, frame)`."""
    return study[key] * study["rms"]


def convergence(studies: Mapping[str, Bundle], source: str) -> Figure:
    """The filter's mean RMSE against time, and dotted its own estimate of that."""
    figure, axes = style.plate(1, 1, (7, 4.2), source)
    for paint, (name, study) in zip(style.SERIES, studies.items(), strict=False):
        time = study.info["gap"] * np.arange(study["error"].shape[1])
        axes.semilogy(time, rmse(study).mean(0), color=paint, label=name)
        axes.semilogy(time, rmse(study, "estimated_error").mean(0), ":", color=paint)
    axes.set(xlabel="time", ylabel="RMSE of the vorticity")
    axes.set_title("solid: true; dotted: the filter's own estimate", fontsize=9, loc="right")
    style.legend(figure, axes)
    return figure


def record_errors(studies: Mapping[str, Bundle]) -> pd.DataFrame:
    """The filter's RMSE over whole records and at their ends, and its processor time."""
    return by_rows(
        {
            name: {
                "records": len(rmse(study)),
                "all frames": rmse(study).mean(),
                "worst record": rmse(study).mean(1).max(),
                "first frame": rmse(study)[:, 0].mean(),
                "last frame": rmse(study)[:, -1].mean(),
                "CPU seconds a record": study["cpu_seconds"].mean(),
            }
            for name, study in studies.items()
        }
    )
