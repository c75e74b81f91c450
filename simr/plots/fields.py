"""Pictures of fields. Panels that are compared share a colour scale."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simr.evaluation import Bundle, Bundles
from simr.files import Grid
from simr.plots import style

SIGNED, UNSIGNED = "RdBu_r", "magma"


def show(axes: Axes, field: np.ndarray, title: str, top: float, signed: bool = True) -> Any:
    """One panel, with x to the right and y upwards."""
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    axes.set_title(
        style.plain(title).replace(", ", ",\n", 1) if len(title) > 18 else style.plain(title),
        fontsize=9,
    )
    return axes.imshow(
        field, origin="lower", cmap=SIGNED if signed else UNSIGNED, vmin=-top * signed, vmax=top
    )


def shown_name(field: np.ndarray) -> str:
    """What a picture of a field's first channel shows."""
    return "vorticity ω" if len(field) == 1 else "velocity u"


def error_maps(
    truth: np.ndarray, estimates: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], float]:
    """The length of each estimate's error, and where their scale ends: the median of the peaks."""
    errors = {name: np.linalg.norm(field - truth, axis=0) for name, field in estimates.items()}
    return errors, float(np.median([error.max() for error in errors.values()]))


def case_study(bundles: Bundles, truth: Bundle, case: int, source: str) -> Figure:
    """The readings, the truth and each method's field, above their absolute errors.

    A velocity shows u, and the length of its error.
    """
    true, count = truth["case_fields"][case], len(bundles) + 1
    figure, axes = style.plate(2, count, (1.55 * count + 0.9, 4.1), source)
    top = float(np.abs(true[0]).max())
    estimates = {name: bundle["case_fields"][case] for name, bundle in bundles.items()}
    errors, error_top = error_maps(true, estimates)
    image = show(axes[0, 0], true[0], "Truth", top)
    show(axes[1, 0], truth["case_readings"][case, 0], "Readings", top)
    for column, (name, field) in enumerate(estimates.items(), 1):
        show(axes[0, column], field[0], name, top)
        relative = np.linalg.norm(errors[name]) / np.linalg.norm(true)
        error = show(
            axes[1, column], errors[name], f"error {relative:.1%}", error_top, signed=False
        )
    figure.colorbar(image, ax=axes[0], label=shown_name(true), shrink=0.85)
    figure.colorbar(error, ax=axes[1], label="absolute error", shrink=0.85, extend="max")
    return figure


def save_reconstruction(
    path: Path,
    readings: np.ndarray,
    members: np.ndarray,
    grid: Grid | None,
    quantity: str,
    model: str,
) -> None:
    """Draw readings `(channels, y, x)` beside the mean of `members` and any spread."""
    panels = {"readings": readings, "reconstruction": members.mean(0)}
    panels |= {"spread of the members": members.std(0, ddof=1)} if len(members) > 1 else {}
    size = (3.7 * len(panels), 3.1 * len(readings) + 0.3)
    figure, axes = style.plate(
        len(readings), len(panels), size, f"{model}, first snapshot", squeeze=False
    )
    extent = None
    if grid:
        y, x = grid.ticks(members.shape[-2:])
        extent = (x[0], x[-1] + grid.spacing[1], y[0], y[-1] + grid.spacing[0])
    for channel, name in enumerate("uv" if quantity == "velocity" else [quantity]):
        field = panels["reconstruction"][channel]
        top = np.abs(field).max()
        signed = {"cmap": SIGNED, "vmin": -top, "vmax": top}
        scale = (
            signed if field.min() < 0 < field.max() else {"vmin": field.min(), "vmax": field.max()}
        )
        for panel, (title, values) in zip(axes[channel], panels.items(), strict=True):
            colours = {"cmap": UNSIGNED} if title.startswith("spread") else scale
            figure.colorbar(
                panel.imshow(values[channel], origin="lower", extent=extent, **colours), label=name
            )
            panel.set(title=title, xlabel="x", ylabel="y")
    style.save(figure, path)
