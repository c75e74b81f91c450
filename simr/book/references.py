"""The numbers behind a notebook's figures and tables, and the stored ones that they must equal.

nbval passes when a picture changes. So `notebooks/conftest.py` sets `SIMR_REFERENCES` to "check"
or to "write", and then the numbers are read back out of whatever each cell ends with.
"""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from IPython.core.getipython import get_ipython
from matplotlib.figure import Figure

from simr.book.tables import Table

#: Pages draw stored results, so only rounding may differ. References keep seven digits.
_TOLERANCE = 1e-5

_shown: dict[str, Any] = {}
_counts = Counter[str]()


def _drawn(figure: Figure) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each panel's curves, marks, bars and pictures, on the scales on which a reader sees them."""
    for number, panel in enumerate(figure.axes, 1):
        points = [line.get_xydata() for line in panel.lines]
        for shape in panel.patches:
            points.append(shape.get_patch_transform().transform(shape.get_path().vertices))
        for marks in panel.collections:
            points += [marks.get_offsets(), *(path.vertices for path in marks.get_paths())]
        arrays = [panel.transScale.transform(xy).T for xy in points if np.size(xy)]
        pictures = [np.asarray(image.get_array()) for image in panel.images]
        if panel.get_label() != "<colorbar>":
            yield f"panel {number}", [*(axis for xy in arrays for axis in xy), *pictures]


def _digest(array: np.ndarray) -> float:
    """One number that moves with any value, and with their order: a mean with uneven weights."""
    values = np.nan_to_num(np.ravel(array).astype(float), posinf=0, neginf=0)
    weights = 1 + np.arange(1, len(values) + 1) * (5**0.5 - 1) / 2 % 1
    return float(np.mean(weights * (np.abs(values) + values / 2)))


def numbers(shown: Figure | Table) -> dict[str, list[Any]]:
    """The cells of each row of a table, or a digest of each array in each panel of a figure."""
    if isinstance(shown, Table):
        frame = shown.frame.astype(object).where(shown.frame.notna(), None)
        return dict(zip(map(str, frame.index), frame.to_numpy().tolist(), strict=True))
    return {name: [_digest(array) for array in arrays] for name, arrays in _drawn(shown)}


def note(name: str, *values: Any) -> None:
    """Add some numbers or words to what has been shown."""
    _shown[name] = [v if v is None or isinstance(v, str) else float(f"{v:.7g}") for v in values]


def record(shown: Figure | Table) -> None:
    """Add the next figure or table to what has been shown."""
    kind = "table" if isinstance(shown, Table) else "figure"
    _counts[kind] += 1
    for name, values in numbers(shown).items():
        note(f"{kind} {_counts[kind]}, {name}", *values)


def _after(cell: Any) -> None:
    if isinstance(cell.result, Figure | Table):
        record(cell.result)


def watch() -> None:
    """From now on, note each figure and table that a cell ends with, if this is a test."""
    _shown.clear()
    _counts.clear()
    if (shell := get_ipython()) and os.environ.get("SIMR_REFERENCES"):
        shell.events.register("post_run_cell", _after)


def _equal(new: Any, old: Any) -> bool:
    if isinstance(new, list) and isinstance(old, list):
        return len(new) == len(old) and all(map(_equal, new, old))
    if isinstance(new, float) and isinstance(old, float):
        return bool(np.isclose(new, old, rtol=_TOLERANCE, atol=0))
    return bool(new == old)


def settle(path: Path) -> None:
    """Compare what has been shown with the references at `path`, or write them."""
    mode = os.environ.get("SIMR_REFERENCES")
    if mode == "write":
        lines = (json.dumps({name: row}, ensure_ascii=False)[1:-1] for name, row in _shown.items())
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    elif mode:
        stored = json.loads(path.read_bytes())
        wrong = [
            f"{name}: {_shown.get(name)}, not {stored.get(name)}"
            for name in stored | _shown
            if not _equal(_shown.get(name), stored.get(name))
        ]
        advice = f"This differs from {path.name}. If that is intended, run make references."
        assert not wrong, "\n".join([advice, *wrong])
