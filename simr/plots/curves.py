"""Bars, boxes and curves that compare methods."""

from collections.abc import Mapping, Sequence

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simr.evaluation import Bundle, Bundles
from simr.plots import style

ERROR = "relative L2 error"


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
    axes.set_title(
        "solid: measured here; hatched: published" if published else "", fontsize=9, loc="right"
    )
    return figure


def error_boxes(
    bundles: Bundles, source: str, published: Mapping[str, Sequence[float]] | None = None
) -> Figure:
    """Box plots of the samples' errors; beside each, the three published quartiles."""
    figure, axes = style.plate(1, 1, (max(6.5, 1.15 * len(bundles)), 3.8), source)
    for place, (name, bundle) in enumerate(bundles.items()):
        errors = bundle["rel_l2"]
        sns.boxplot(
            x=np.full(len(errors), place),
            y=errors,
            native_scale=True,
            width=0.4,
            color=style.colour(name),
            saturation=1,
            fliersize=2.5,
            ax=axes,
        )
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
    axes.set_title(
        "diamonds: published median and quartiles" if published else "", fontsize=9, loc="right"
    )
    return figure


def _shells(truth: Bundle) -> tuple[np.ndarray, int]:
    """The shells up to the grid's Nyquist wavenumber, and the last that the simulation fills."""
    return np.arange(1, truth["case_fields"].shape[-1] // 2 + 1), int(truth["limit"])


def spectra(bundles: Bundles, truth: Bundle, source: str, case: int | None = None) -> Figure:
    """Enstrophy and energy spectra and cumulative POD energy, of one case or the whole test set."""
    figure, axes = style.plate(1, 3, (10.5, 3.9), source)
    k, limit = _shells(truth)
    for name, bundle in {**bundles, "Truth": truth}.items():
        for panel, key in zip(axes, ("enstrophy", "energy"), strict=False):
            values = bundle[key] if case is None else bundle[f"case_{key}"][case]
            panel.loglog(k, values[k], **style.line(name))
        shares = bundle["snapshot_pod"][:60] if case is None else bundle["case_pod"][case, :15]
        axes[2].plot(np.arange(1, len(shares) + 1), shares, **style.line(name))
    for panel, (title, floor) in zip(
        axes, {"enstrophy spectrum": 1e-11, "energy spectrum": 1e-14}.items(), strict=False
    ):
        panel.axvspan(limit, k[-1], color="#EEEEEE", zorder=0)
        panel.set(xlabel="wavenumber k", ylabel=title, xlim=(1, k[-1]), ylim=(floor, 3))
    axes[2].set(xlabel="POD modes", ylabel="cumulative share of POD energy")
    axes[2].xaxis.get_major_locator().set_params(integer=True)
    style.legend(figure, axes[0])
    return figure


def by_wavenumber(bundles: Bundles, truth: Bundle, source: str, limit: int = 30) -> Figure:
    """In each shell: the energy over the truth's, the relative error, and the coherence."""
    figure, axes = style.plate(1, 3, (10.5, 3.9), source)
    k = np.arange(1, limit + 1)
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


def learning(
    bundles: Bundles, source: str, keys: Sequence[str] = ("train", "validation", "test")
) -> Figure:
    """Losses by epoch, one panel for each of `keys`."""
    figure, axes = style.plate(1, len(keys), (3.3 * len(keys) + 0.5, 3.4), source, sharey=True)
    for panel, key in zip(axes, keys, strict=True):
        for name, bundle in bundles.items():
            history = bundle.info["training"]["history"]
            panel.semilogy(
                [r["epoch"] for r in history], [r[key] for r in history], **style.line(name)
            )
        panel.set(xlabel="epoch", title={"train": "training"}.get(key, key))
        panel.xaxis.get_major_locator().set_params(integer=True)
    axes[0].set_ylabel("loss")
    style.legend(figure, axes[0])
    return figure


def edge_errors(bundles: Bundles, source: str) -> Figure:
    """The rms error against the distance from the domain's edge."""
    figure, axes = style.plate(1, 1, (6.5, 3.6), source)
    for name, bundle in bundles.items():
        axes.plot(bundle["error_by_depth"][:46], **style.line(name))
    axes.set(xlabel="grid points from the edge", ylabel="rms error of the velocity", ylim=(0, None))
    style.legend(figure, axes)
    return figure


def noise_errors(panels: Mapping[str, Bundles], source: str) -> Figure:
    """The mean error against the noise. Dotted: a model that can be told the noise, but is not."""
    figure, axes = style.plate(1, len(panels), (10, 4), source)
    for panel, (title, bundles) in zip(axes, panels.items(), strict=True):
        for name, bundle in bundles.items():
            levels, look = 100 * bundle["noise_levels"], style.line(name)
            panel.semilogy(levels, bundle["noise_stated"], marker="o", markersize=3, **look)
            if not np.array_equal(bundle["noise_stated"], bundle["noise_unstated"]):
                panel.semilogy(
                    levels,
                    bundle["noise_unstated"],
                    **look | {"linestyle": ":", "label": f"{name}, not told"},
                )
        panel.set(title=title, xlabel="noise, % of the readings' rms", ylabel=f"mean {ERROR}")
        panel.legend(fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(0, -0.2), ncols=2)
    return figure


def error_against_cost(bundles: Bundles, source: str) -> Figure:
    """The mean error on fresh fields against training time and against parameters."""
    figure, axes = style.plate(1, 2, (10, 4.6), source, sharey=True)
    for name, bundle in bundles.items():
        paint, error = style.colour(name), bundle["fresh_rel_l2"].mean()
        marker = "s" if "no augmentation" in name else "^" if "," in name else "o"
        for panel, cost in zip(
            axes, (bundle.training_minutes, bundle.info["cost"]["parameters"]), strict=True
        ):
            panel.loglog(cost, error, marker, color=paint, label=name, markersize=7)
    axes[0].set(xlabel="training time, minutes", ylabel=f"mean {ERROR}")
    axes[1].set_xlabel("parameters")
    ticks = [0.05, 0.1, 0.2, 0.4]
    axes[0].set_yticks(ticks, list(map(str, ticks)))
    axes[0].tick_params(axis="y", which="minor", labelleft=False)
    style.legend(figure, axes[0])
    return figure


def calibration(bundle: Bundle, truth: Bundle, source: str) -> Figure:
    """The members' enstrophy spectrum over the truth's, and their spread against the error."""
    figure, axes = style.plate(1, 2, (9, 3.6), source)
    k, look = np.arange(1, 21), style.line("SensorNet")
    axes[0].axhspan(0.85, 1.15, color="#EEEEEE")
    axes[0].plot(
        k,
        (bundle["ensemble/enstrophy"] / bundle["ensemble/true_enstrophy"])[k],
        **look | {"label": "members"},
    )
    axes[0].plot(
        k,
        bundle["enstrophy"][k] / truth["enstrophy"][k],
        **look | {"label": "single estimate", "linestyle": ":"},
    )
    axes[0].set(
        xlabel="wavenumber k", ylabel="enstrophy over the truth's", ylim=(0.4, 1.3), xticks=k[3::4]
    )
    axes[0].legend(frameon=False, loc="lower left")
    spread, error = bundle["ensemble/spread"], bundle["ensemble/rel_l2"]
    axes[1].loglog(spread, error, ".", color=look["color"], markersize=3, alpha=0.5)
    axes[1].axline((0.1, 0.1), (0.2, 0.2), color="black", linewidth=0.6)
    axes[1].set(xlabel="relative spread of the members", ylabel=f"{ERROR} of their mean")
    return figure
