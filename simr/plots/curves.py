"""Bars, boxes and curves that compare methods."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simr.evaluation import Bundle, Bundles
from simr.plots import style

ERROR = "relative L2 error"
_THEIRS = "as published, for the paper's own setting"


def _names(axes: Axes, names: Sequence[str]) -> None:
    axes.set_xticks(
        range(len(names)), [style.plain(name).replace(" ", "\n", 1) for name in names], fontsize=9
    )


def mean_errors(
    bundles: Bundles, source: str, published: Mapping[str, Sequence[float]] | None = None
) -> Figure:
    """Each mean error and its standard deviation; hatched, the published (mean, deviation)."""
    figure, axes = style.plate(1, 1, (max(6.5, 1.15 * len(bundles)), 3.6), source)
    shift = 0.2 if published else 0.0
    for place, (name, bundle) in enumerate(bundles.items()):
        errors, paint = bundle["rel_l2"], style.colour(name)
        bars = axes.bar(
            place - shift, errors.mean(), 0.38, yerr=errors.std(), color=paint, capsize=3
        )
        axes.bar_label(bars, fmt="%.3f", fontsize=8)
        if published and name in published:
            mean, *spread = published[name]
            look = {"color": "white", "edgecolor": paint, "hatch": "////", "capsize": 3}
            axes.bar_label(
                axes.bar(place + shift, mean, 0.38, yerr=spread or None, **look),
                fmt="%.3f",
                fontsize=8,
            )
    _names(axes, list(bundles))
    axes.set_ylabel(f"mean {ERROR}")
    if published:
        axes.set_title(f"solid: measured here; hatched: {_THEIRS}", fontsize=9, loc="right")
    return figure


def error_boxes(
    bundles: Bundles, source: str, published: Mapping[str, Sequence[float]] | None = None
) -> Figure:
    """Box plots of the samples' errors; beside each, the three published quartiles."""
    figure, axes = style.plate(1, 1, (max(6.5, 1.15 * len(bundles)), 3.8), source)
    for place, (name, bundle) in enumerate(bundles.items()):
        look: dict[str, Any] = {
            "boxprops": {"facecolor": style.colour(name)},
            "medianprops": {"color": "black"},
        }
        look["flierprops"] = {"markersize": 2.5}
        axes.boxplot(bundle["rel_l2"], positions=[place], widths=0.4, patch_artist=True, **look)
        if published and name in published:
            low, middle, high = published[name]
            axes.errorbar(
                place + 0.32,
                middle,
                [[middle - low], [high - middle]],
                fmt="D",
                color="black",
                markersize=4,
                capsize=3,
            )
    _names(axes, list(bundles))
    axes.set(ylabel=ERROR, ylim=(0, None))
    if published:
        axes.set_title(f"diamonds: median and quartiles {_THEIRS}", fontsize=9, loc="right")
    return figure


def shells(truth: Bundle) -> np.ndarray:
    """The shells from 1 to the grid's Nyquist wavenumber."""
    return np.arange(1, truth["case_fields"].shape[-1] // 2 + 1)


def spectra(bundles: Bundles, truth: Bundle, source: str, case: int | None = None) -> Figure:
    """Enstrophy and energy spectra and cumulative POD energy, of one case or the whole test set."""
    figure, axes = style.plate(1, 3, (10.5, 3.9), source)
    k, limit = shells(truth), int(truth["limit"])
    for name, bundle in {**bundles, "Truth": truth}.items():
        for panel, key in zip(axes, ("enstrophy", "energy"), strict=False):
            values = bundle[key] if case is None else bundle[f"case_{key}"][case]
            panel.loglog(k, values[k], **style.line(name))
        shares = bundle["snapshot_pod"][:60] if case is None else bundle["case_pod"][case, :15]
        axes[2].plot(np.arange(1, len(shares) + 1), shares, **style.line(name))
    for panel, (title, decades) in zip(
        axes, {"enstrophy spectrum": 11, "energy spectrum": 14}.items(), strict=False
    ):
        top = 3 * max(np.max(line.get_ydata()) for line in panel.lines)
        panel.axvspan(min(limit, k[-1]), k[-1], color="#EEEEEE", zorder=0)
        panel.set(
            xlabel="wavenumber k", ylabel=title, xlim=(1, k[-1]), ylim=(top / 10**decades, top)
        )
    axes[2].set(xlabel="POD modes", ylabel="cumulative share of POD energy")
    axes[2].xaxis.get_major_locator().set_params(integer=True)
    style.legend(figure, axes[0])
    return figure


def by_wavenumber(bundles: Bundles, truth: Bundle, source: str, limit: int = 30) -> Figure:
    """In each shell: the energy over the truth's, the relative error, and the coherence."""
    figure, axes = style.plate(1, 3, (10.5, 3.9), source)
    k = shells(truth)[:limit]
    for name, bundle in bundles.items():
        axes[0].semilogy(k, bundle["energy"][k] / truth["energy"][k], **style.line(name))
        axes[1].semilogy(k, bundle["error_by_wavenumber"][k], **style.line(name))
        axes[2].plot(k, bundle["coherence"][k], **style.line(name))
    axes[0].axhspan(0.5, 2, color="#EEEEEE", zorder=0)
    titles = ("energy over the truth's", "relative error in the shell", "coherence with the truth")
    for panel, title in zip(axes, titles, strict=True):
        panel.axhline(1, color="black", linewidth=0.6)
        panel.set(xlabel="wavenumber k", ylabel=title)
    axes[2].set_ylim(-0.1, 1.03)
    style.legend(figure, axes[0])
    return figure
