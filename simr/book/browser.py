"""A slider over test fields, as plain HTML that needs no server and no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

from simr.plots.fields import SIGNED, UNSIGNED, error_maps, shown_name

_SWITCH = (
    "this.closest('.browser').querySelectorAll('.sample')"
    ".forEach((sample, i) => sample.hidden = i != this.value)"
)


def _panel(title: str, shares: np.ndarray, palette: str) -> str:
    pixels, buffer = colormaps[palette](shares[::-1].clip(0, 1), bytes=True), io.BytesIO()
    Image.fromarray(pixels[..., :3]).save(buffer, "webp", quality=85, lossless=len(shares) < 32)
    source = "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
    return f'<div>{escape(title)}<img alt="{escape(title)}" src="{source}"></div>'


def _scale(palette: str, low: float, name: str, high: float) -> str:
    stops = ",".join(to_hex(colormaps[palette](share)) for share in np.linspace(0, 1, 11))
    bar = f'<span class="bar" style="background:linear-gradient(90deg,{stops})"></span>'
    return f'<p class="scale">{name}: {low:.2g} {bar} {high:.2g}</p>'


def _sample(readings: np.ndarray, truth: np.ndarray, estimates: Mapping[str, np.ndarray]) -> str:
    """A velocity shows u, and the length of its error."""
    top = float(np.abs(truth[0]).max())
    errors, error_top = error_maps(truth, estimates)

    def field(title: str, values: np.ndarray) -> str:
        return _panel(title, (values[0] / top + 1) / 2, SIGNED)

    columns = [field("Truth", truth) + field("Readings", readings)]
    for name, error in errors.items():
        title = f"error {np.linalg.norm(error) / np.linalg.norm(truth):.1%}"
        columns.append(field(name, estimates[name]) + _panel(title, error / error_top, UNSIGNED))
    return (
        f'<div class="methods">{"".join(f"<div>{column}</div>" for column in columns)}</div>'
        + _scale(SIGNED, -top, shown_name(truth), top)
        + _scale(UNSIGNED, 0, "absolute error", error_top)
    )


def slider(
    titles: Sequence[str],
    readings: np.ndarray,
    truth: np.ndarray,
    estimates: Mapping[str, np.ndarray],
) -> str:
    """Show one of the samples `(sample, channels, y, x)` at a time, from the middle one on."""
    start = len(titles) // 2
    samples = [
        f'<div class="sample"{" hidden" * (i != start)}><p>{escape(title)}</p>'
        f"{_sample(readings[i], truth[i], {name: e[i] for name, e in estimates.items()})}</div>"
        for i, title in enumerate(titles)
    ]
    control = f'type="range" max="{len(titles) - 1}" value="{start}" autocomplete="off"'
    return (
        f'<div class="browser"><label>easiest <input {control} aria-label="test field" '
        f'oninput="{_SWITCH}"> hardest</label>{"".join(samples)}</div>'
    )
