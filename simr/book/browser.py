"""Sliders over test fields and over time, as plain HTML that needs no server and no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

from simr.evaluation import Bundle
from simr.plots.fields import SIGNED, UNSIGNED, error_maps, shown_name

_SWITCH = (
    "this.closest('.browser').querySelectorAll('.sample')"
    ".forEach((sample, i) => sample.hidden = i != this.value)"
)
#: Five frames a second, until the button is pressed again or the slider is touched.
_PLAY = (
    "const slider = this.parentNode.querySelector('input'); clearInterval(this.timer);"
    "if (this.textContent == 'Pause') { this.textContent = 'Play'; return }"
    "this.textContent = 'Pause';"
    "slider.onchange = () => this.textContent == 'Pause' && this.click();"
    "this.timer = setInterval(() => {"
    "slider.value = (+slider.value + 1) % (+slider.max + 1); slider.oninput() }, 200)"
)


def _panel(title: str, shares: np.ndarray, palette: str) -> str:
    colours, buffer = colormaps[palette].with_extremes(bad="#BBBBBB"), io.BytesIO()
    pixels = colours(shares[::-1].clip(0, 1), bytes=True)
    coarse = len(shares) < 32 or bool(np.isnan(shares).any())
    Image.fromarray(pixels[..., :3]).save(buffer, "webp", quality=85, lossless=coarse)
    source = "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
    look = ' class="coarse"' * coarse
    return f'<div>{escape(title)}<img{look} alt="{escape(title)}" src="{source}"></div>'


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


def _one_at_a_time(views: Sequence[str], start: int, name: str, before: str, after: str) -> str:
    """A slider called `name`, between two pieces of HTML, that chooses which view is shown."""
    samples = [
        f'<div class="sample"{" hidden" * (i != start)}>{v}</div>' for i, v in enumerate(views)
    ]
    control = f'type="range" max="{len(views) - 1}" value="{start}" autocomplete="off"'
    return (
        f'<div class="browser"><div class="controls">{before}<input {control} aria-label="{name}" '
        f'oninput="{_SWITCH}">{after}</div>{"".join(samples)}</div>'
    )


def slider(
    titles: Sequence[str],
    readings: np.ndarray,
    truth: np.ndarray,
    estimates: Mapping[str, np.ndarray],
) -> str:
    """Show one of the samples `(sample, channels, y, x)` at a time, from the middle one on."""
    views = [
        f"<p>{escape(title)}</p>"
        + _sample(readings[i], truth[i], {name: own[i] for name, own in estimates.items()})
        for i, title in enumerate(titles)
    ]
    return _one_at_a_time(views, len(views) // 2, "test field", "easiest", "hardest")


def film(bundle: Bundle) -> str:
    """A record's readings, their reconstruction, the truth and the error, frame by frame."""
    truth, miss = (bundle[f"film/{key}"] * bundle[f"film/{key}_unit"] for key in ("truth", "miss"))
    top, error_top, views = np.abs(truth).max(), np.quantile(np.abs(miss), 0.9995), []
    shown = {"Readings": bundle["film/readings"], "Estimate": truth + miss, "Truth": truth}
    for i, frame in enumerate(bundle["film/frames"].astype(int)):
        panels = [_panel(title, (own[i] / top + 1) / 2, SIGNED) for title, own in shown.items()]
        panels.append(_panel("Error", np.abs(miss[i]) / error_top, UNSIGNED))
        time, error = frame * bundle.info["gap"], bundle["error"][0, frame]
        views.append(
            f"<p>At t = {time:.2f} the relative error is {error:.1%}.</p>"
            f'<div class="methods">{"".join(panels)}</div>'
            + _scale(SIGNED, -top, "vorticity ω", top)
            + _scale(UNSIGNED, 0, "absolute error", error_top)
        )
    button = f'<button type="button" onclick="{_PLAY}">Play</button>'
    return _one_at_a_time(views, 0, "time", button, "")
