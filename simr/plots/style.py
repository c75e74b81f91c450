"""One label and one colour for each method, and the frame that every figure shares."""

import io
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simr.runtime import storage

#: From the Okabe–Ito and Tol palettes, which are safe for colour blindness.
_METHODS = {
    "bilinear": ("Bilinear", "#C4C4C4"),
    "bicubic": ("Bicubic", "#9A9A9A"),
    "aligned-bicubic": ("Aligned bicubic", "#666666"),
    "fourier": ("Fourier", "#88CCEE"),
    "divergence-free": ("Divergence-free", "#999933"),
    "linear": ("Best linear", "#DDCC77"),
    "fno": ("FNO", "#0072B2"),
    "edsr": ("EDSR", "#E69F00"),
    "lapsrn": ("LapSRN", "#009E73"),
    "simr-no": ("SIMR-NO", "#D55E00"),
    "picnn": ("PI-CNN", "#CC79A7"),
    "srcnn": ("SRCNN", "#882255"),
    "sensornet": ("SensorNet", "#332288"),
    "nearest": ("Nearest sensor", "#777777"),
    "filter": ("Filter", "#44AA99"),
    "kriging": ("Kriging", "#56B4E9"),
    "pod": ("POD kriging", "#117733"),
    "gappy": ("Gappy POD", "#997700"),
    "probenet": ("ProbeNet", "#CC3311"),
    "4dvar": ("4D-Var", "#44AA99"),
    "pinn": ("PINN", "#AA4499"),
    "truth": ("Truth", "#000000"),
}
_VARIANTS = {
    "800": "same data",
    "800-plain": "same data, no augmentation",
    "unwrapped": "as published",
    "uncut": "periodic input",
    "few": "few labels",
    "few-residual": "few labels + residual",
    "no-gate": "no gate",
    "one-stage": "one stage",
    "no-local": "no local blocks",
    "no-head": "no head",
    "no-position": "no positional features",
    "position": "positional features",
    "long": "longer training",
    "aligned": "aligned input",
    "sensors-only": "sensor loss alone",
}
#: Colours for several curves of one method.
SERIES = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#000000")
#: A method's own curve is solid. Variants are dashed, but for one that is drawn beside another.
_DASHES = {"": "-", "periodic input": ":"}


def label(run: str) -> str:
    """re40-fno-augmented → "FNO, augmented"."""
    rest = run.split("-", 1)[1]
    method = max((key for key in _METHODS if rest.startswith(key)), key=len)
    variant = rest.removeprefix(method).lstrip("-")
    return ", ".join(filter(None, [_METHODS[method][0], _VARIANTS.get(variant, variant)]))


def colour(name: str) -> str:
    """A label's colour. Variants share their method's, and a user's own entry is magenta."""
    return dict(_METHODS.values()).get(name.split(",")[0], "#EE3377")


def plain(text: str) -> str:
    """Text that matplotlib will not take for mathematics."""
    return text.replace("$", r"\$")


def line(name: str) -> dict[str, Any]:
    """How to draw a method's curve. A variant is dashed or dotted."""
    return {
        "label": plain(name),
        "color": colour(name),
        "linestyle": _DASHES.get(name.partition(", ")[2], "--"),
        "linewidth": 1.5,
    }


class Plate(Figure):
    """A figure that a notebook shows without pyplot or a backend."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=130)
        return buffer.getvalue()


def plate(
    rows: int, columns: int, size: tuple[float, float], source: str, **shared: Any
) -> tuple[Figure, Any]:
    """A figure and its axes. `source`, such as the profile, is printed in a corner."""
    figure = Plate(figsize=size, layout="constrained")
    axes = figure.subplots(rows, columns, **shared)
    figure.supxlabel(plain(source), x=0.995, ha="right", fontsize=8, color="#666666")
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def legend(figure: Figure, axes: Axes) -> None:
    """One legend above all panels."""
    handles, names = axes.get_legend_handles_labels()
    columns = min(len(names), int(figure.get_figwidth() // (0.7 + 0.075 * max(map(len, names)))))
    figure.legend(
        handles, names, loc="outside upper center", ncols=max(1, columns), frameon=False, fontsize=9
    )


def save(figure: Figure, path: Path) -> None:
    """Write a figure in the format of its extension."""
    with storage.atomic(path) as scratch:
        figure.savefig(scratch, dpi=150, metadata={"Creator": storage.SIGNATURE})
