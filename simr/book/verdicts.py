"""Figures that put a claim on trial."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from simr.evaluation import Bundle
from simr.plots import style
from simr.plots.curves import ERROR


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
    figure, axes = style.plate(1, len(seeds), (10, 3.5), source, sharey=True)
    blocks = [
        (stage, block)
        for stage, count in enumerate(bundle.info["options"]["fourier_blocks"], 1)
        for block in range(1, count + 1)
    ]
    for seed, (panel, curves) in enumerate(zip(axes, seeds, strict=True)):
        for (stage, block), curve in zip(blocks, curves, strict=True):
            panel.plot(
                np.linspace(0, 1, len(curve)),
                curve,
                "--" if stage == 1 else "-",
                color=colormaps["viridis"]((block - 1) / 4.6),
                label=f"stage {stage}, block {block}",
            )
        panel.set(xlabel="normalized radius ρ", title=f"seed {seed}", ylim=(0, 1.02))
    axes[0].set_ylabel("gate g(ρ)")
    style.legend(figure, axes[0])
    return figure
