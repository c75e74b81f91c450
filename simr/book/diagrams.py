"""Drawings of the two papers' methods, and the evidence that the data is stationary."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simr.evaluation import Bundle
from simr.plots import fields, style


def _chain(axes: Axes, y: float, boxes: dict[float, tuple[str, str]]) -> None:
    """Boxes at the given x, joined by arrows."""
    frame = {"boxstyle": "round,pad=0.45", "edgecolor": "#555555"}
    texts = [
        axes.text(
            x, y, text, ha="center", va="center", fontsize=9, bbox=frame | {"facecolor": paint}
        )
        for x, (text, paint) in boxes.items()
    ]
    for start, end in pairwise(texts):
        arrow = {"arrowstyle": "->", "shrinkA": 6, "shrinkB": 6}
        axes.annotate("", (0, 0.5), (1, 0.5), xycoords=end, textcoords=start, arrowprops=arrow)


def architecture(bundle: Bundle, source: str) -> Figure:
    """SIMR-NO from readings to field, with the sizes of the model that made `bundle`."""
    figure, axes = style.plate(1, 1, (10.5, 4.7), source)
    options, fixed, learned, spectral = bundle.info["options"], "#EEEEEE", "#FBE3D0", "#CDE6F5"
    axes.set(xlim=(0, 10), ylim=(0, 4.1))
    axes.set_axis_off()
    overview = {
        0.6: ("readings\n8×8", "white"),
        2.1: ("bicubic\nto 128²", fixed),
        3.55: ("bilinear\nto 32²", fixed),
        5.05: ("stage 1\n32² → 64²", learned),
        6.7: ("stage 2\n64² → 128²", learned),
        8.3: (f"+ head\n{options['head']} channels", learned),
        9.6: ("field\n128²", "white"),
    }
    _chain(axes, 3.65, overview)
    for stage, y in enumerate((2.3, 0.75)):
        own = {key: value[stage] for key, value in options.items() if isinstance(value, list)}
        axes.text(0.05, y + 0.5, f"Stage {stage + 1}", fontweight="bold")
        steps = {
            0.6: (f"bicubic\nb, {64 << stage}²", fixed),
            2.3: (f"lift b and 26\npositional features\nto {own['widths']} channels", learned),
            4.5: (
                f"{own['fourier_blocks']} × gated Fourier block\nGELU(g·K v + W v)\nmodes to "
                f"{own['modes']}",
                spectral,
            ),
            6.55: (f"{own['local_blocks']} × local block\nv + three 3×3\nconvolutions", learned),
            8.15: (f"project\n{options['projection']} → 1\ngiving R", learned),
            9.45: (f"b + α R\nα = {bundle['alphas'][stage]:.2f}", "white"),
        }
        _chain(axes, y, steps)
        skip = {"arrowstyle": "->", "connectionstyle": "bar,fraction=0.022", "color": "#777777"}
        axes.annotate("", (9.45, y - 0.29), (0.6, y - 0.29), arrowprops=skip)
    return figure


def sensor_task(truth: Bundle, bundle: Bundle, offset: int, source: str) -> Figure:
    """The second paper's task: sensors on the fine field, their readings, and the result."""
    true, readings = truth["case_fields"][0, 0], truth["case_readings"][0, 0]
    row = {
        "fine field and sensors": true,
        "readings": readings,
        "network's field": bundle["case_fields"][0, 0],
    }
    figure = fields.gallery([row], "velocity u", source)
    figure.set_size_inches(8.5, 3.1)
    ticks = np.arange(offset, len(true), len(true) // len(readings))
    figure.axes[0].plot(*np.meshgrid(ticks, ticks), "k.", markersize=2.5)
    return figure


def stationarity(truth: Bundle, source: str) -> Figure:
    """Dissipation as trajectories go on, the splits' distributions, and the field's memory."""
    figure, axes = style.plate(1, 3, (10.5, 3.3), source)
    axes[0].plot(truth["budget/examples"][1].T, color="#AAAAAA", linewidth=0.8)
    axes[0].plot(truth["budget/continued"][1], color="black", label="mean of all")
    axes[0].set(xlabel="time after the snapshot", ylabel="dissipation", ylim=(0, None))
    for split, dashes in {"training": "-", "validation": "--", "test": ":"}.items():
        values = np.sort(truth[f"budget/{split}"][1])
        axes[1].plot(values, np.linspace(0, 1, len(values)), dashes, color="black", label=split)
    axes[1].set(xlabel="dissipation", ylabel="share of snapshots below")
    axes[2].plot(truth["autocorrelation"], color="black")
    axes[2].axhline(0, color="#AAAAAA", linewidth=0.6)
    axes[2].set(xlabel="time lag", ylabel="correlation within a trajectory")
    for panel in axes[:2]:
        panel.legend(frameon=False, loc="lower right")
    return figure
