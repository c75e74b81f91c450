"""The pictures that only the book draws: of the methods, the data and the fields."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simr.evaluation import Bundle
from simr.models.layers import pyramid
from simr.plots import fields, style
from simr.sensors import Task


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


def architecture(bundle: Bundle, task: Task, source: str) -> Figure:
    """SIMR-NO from readings to field, with the sizes of the model that made `bundle`."""
    stages = len(bundle["alphas"])
    figure, axes = style.plate(1, 1, (10.5, 1.2 + 1.75 * stages), source)
    sides = [f"{side}²" for side, _ in pyramid(task.domain.shape)]
    sides = sides if stages > 1 else sides[-1:] * 2
    options, fixed, learned, spectral = bundle.info["options"], "#EEEEEE", "#FBE3D0", "#CDE6F5"
    axes.set(xlim=(0, 10), ylim=(3.1 - 1.55 * stages, 4.1))
    axes.set_axis_off()
    whole = [
        (f"readings\n{task.coarse[0]}×{task.coarse[1]}", "white"),
        (f"bicubic\nto {sides[-1]}", fixed),
        (f"bilinear\nto {sides[0]}", fixed),
        *((f"stage {n}\n{a} → {b}", learned) for n, (a, b) in enumerate(pairwise(sides), 1)),
        *[(f"+ head\n{options['head']} channels", learned)] * bool(options["head"]),
        (f"field\n{sides[-1]}", "white"),
    ]
    _chain(axes, 3.65, dict(zip(np.linspace(0.6, 9.6, len(whole)), whole, strict=True)))
    position = " and 26\npositional features" if options["positional"] else ""
    gated, gate = ("gated ", "g·") if options["gated"] else ("", "")
    for stage in range(stages):
        y = 2.3 - 1.55 * stage
        own = {key: value[stage] for key, value in options.items() if isinstance(value, list)}
        axes.text(0.05, y + 0.5, f"Stage {stage + 1}", fontweight="bold")
        steps = {
            0.6: (f"bicubic\nb, {sides[stage + 1]}", fixed),
            2.3: (f"lift b{position}\nto {own['widths']} channels", learned),
            4.5: (
                f"{own['fourier_blocks']} × {gated}Fourier block\nGELU({gate}K v + W v)\n"
                f"modes to {own['modes']}",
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


def sensor_task(truth: Bundle, bundle: Bundle, task: Task, case: int, source: str) -> Figure:
    """The second paper's task: sensors on the fine field, their readings, and the result."""
    true, readings = truth["case_fields"][case, 0], truth["case_readings"][case, 0]
    row = {
        "fine field and sensors": true,
        "readings": readings,
        "network's field": bundle["case_fields"][case, 0],
    }
    figure = gallery([row], "velocity u", source)
    figure.set_size_inches(8.5, 3.1)
    figure.axes[0].plot(*task.indices.flip(1).T, "k.", markersize=2.5)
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


def gallery(rows: Sequence[Mapping[str, np.ndarray]], name: str, source: str) -> Figure:
    """Rows of titled fields on one scale."""
    columns = max(map(len, rows))
    figure, axes = style.plate(
        len(rows), columns, (1.9 * columns + 0.9, 2.05 * len(rows) + 0.3), source, squeeze=False
    )
    top = max(float(np.abs(field).max()) for row in rows for field in row.values())
    for panels, row in zip(axes, rows, strict=True):
        for panel in panels[len(row) :]:
            panel.set_axis_off()
        for panel, (title, field) in zip(panels, row.items(), strict=False):
            image = fields.show(panel, field, title, top)
    figure.colorbar(image, ax=axes, label=name, shrink=0.85)
    return figure


def ensemble(bundle: Bundle, truth: Bundle, cases: Mapping[str, int], source: str) -> Figure:
    """For each case: the truth, the estimate, two members, their spread and the true error."""
    figure, axes = style.plate(
        len(cases), 6, (10.6, 1.85 * len(cases) + 0.4), source, squeeze=False
    )
    for panels, (name, case) in zip(axes, cases.items(), strict=True):
        true, best = truth["case_fields"][case, 0], bundle["case_fields"][case, 0]
        members, error = bundle["ensemble/case_members"][:, case, 0], np.abs(best - true)
        shown = {"Truth": true, "Estimate": best, "Member 1": members[0], "Member 2": members[1]}
        for panel, (title, field) in zip(panels, shown.items(), strict=False):
            image = fields.show(panel, field, title, float(np.abs(true).max()))
        fields.show(
            panels[4], bundle["ensemble/case_spread"][case, 0], "Spread", error.max(), signed=False
        )
        miss = fields.show(panels[5], error, "Error", error.max(), signed=False)
        panels[0].set_ylabel(name)
        figure.colorbar(image, ax=panels[:4], label="ω", shrink=0.85)
        figure.colorbar(miss, ax=panels[4:], shrink=0.85)
    return figure


def overview(
    rows: Sequence[tuple[np.ndarray, Mapping[str, np.ndarray], np.ndarray]], source: str
) -> Figure:
    """A row for each field's readings, its named reconstructions and its truth."""
    figure, axes = style.plate(len(rows), 5, (9.4, 2.15 * len(rows) + 0.2), source)
    for panels, (readings, estimates, true) in zip(axes, rows, strict=True):
        top, size = float(np.abs(true[0]).max()), readings.shape[-1]
        fields.show(panels[0], readings[0], f"{size}×{size} readings", top)
        for panel, (name, field) in zip(panels[1:], estimates.items(), strict=False):
            fields.show(panel, field[0], name, top)
            panel.set_xlabel(f"error {np.linalg.norm(field - true) / np.linalg.norm(true):.1%}")
        image = fields.show(panels[-1], true[0], "Truth", top)
        figure.colorbar(image, ax=panels, label=fields.shown_name(true), shrink=0.9)
    return figure
