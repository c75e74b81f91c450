"""The curves that only the book draws."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from simr.evaluation import Bundle, Bundles
from simr.plots import curves, style
from simr.plots.curves import ERROR


def learning(bundles: Bundles, source: str) -> Figure:
    """Losses by epoch, on the training, validation and test fields."""
    figure, axes = style.plate(1, 3, (10.4, 3.4), source, sharey=True)
    for panel, key in zip(axes, ("train", "validation", "test"), strict=True):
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
    axes[0].yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axes[0].yaxis.set_major_formatter("{x:g}")
    axes[0].tick_params(axis="y", which="minor", labelleft=False)
    style.legend(figure, axes[0])
    return figure


def calibration(bundle: Bundle, truth: Bundle, source: str) -> Figure:
    """The members' enstrophy spectrum over the truth's, and their spread against the error."""
    figure, axes = style.plate(1, 2, (9, 3.6), source)
    k, look = curves.shells(truth)[:20], style.line("SensorNet")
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
    axes[0].set(xlabel="wavenumber k", ylabel="enstrophy over the truth's", xticks=k[3::4])
    axes[0].set_yscale("log", base=2)
    axes[0].yaxis.set_major_formatter("{x:g}")
    axes[0].legend(frameon=False, loc="upper left")
    spread, error = bundle["ensemble/spread"], bundle["ensemble/rel_l2"]
    axes[1].loglog(spread, error, ".", color=look["color"], markersize=3, alpha=0.5)
    axes[1].axline((0.1, 0.1), (0.2, 0.2), color="black", linewidth=0.6)
    axes[1].set(xlabel="relative spread of the members", ylabel=f"{ERROR} of their mean")
    return figure


def differences(table: pd.DataFrame, against: str, source: str) -> Figure:
    """The rows of `tables.differences`, each with its interval."""
    figure, axes = style.plate(1, 1, (7.5, 1.1 + 0.36 * len(table)), source)
    for place, (name, row) in enumerate(table.iterrows()):
        gap, half = row["difference"], row["to"] - row["difference"]
        axes.errorbar(gap, place, xerr=half, fmt="o", color=style.colour(str(name)), capsize=3)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(range(len(table)), table.index)
    axes.set(xlabel=f"mean {ERROR} minus {against}", ylim=(len(table) - 0.5, -0.5))
    return figure


def gates(seeds: np.ndarray, bundle: Bundle, source: str) -> Figure:
    """SIMR-NO's gates `(seed, block, radius)`, a panel for each seed."""
    size = (4 + 2 * len(seeds), 3.5)
    figure, (axes,) = style.plate(1, len(seeds), size, source, sharey=True, squeeze=False)
    counts = bundle.info["options"]["fourier_blocks"]
    blocks = [
        (stage, block) for stage, count in enumerate(counts, 1) for block in range(1, count + 1)
    ]
    for seed, (panel, learned) in enumerate(zip(axes, seeds, strict=True)):
        for (stage, block), curve in zip(blocks, learned, strict=True):
            panel.plot(
                np.linspace(0, 1, len(curve)),
                curve,
                "--" if stage == 1 else "-",
                color=colormaps["viridis"](0.87 * (block - 1) / max(1, max(counts) - 1)),
                label=f"stage {stage}, block {block}",
            )
        title = f"run {seed + 1}" if len(seeds) > 1 else ""
        panel.set(xlabel="normalized radius ρ", title=title, ylim=(0, 1.02))
    axes[0].set_ylabel("gate g(ρ)")
    style.legend(figure, axes[0])
    return figure
