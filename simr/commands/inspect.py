"""`simr inspect`."""

import math
from typing import Any

import numpy as np

from simr.commands import common
from simr.commands.periodicity import periodicity
from simr.files import Layout, Source, open_fields
from simr.files.layout import Ambiguous
from simr.files.variable import is_even
from simr.inference import trained


def _times(times: np.ndarray) -> str:
    if len(times) == 1:
        return f"{times[0]:.8g}"
    gaps = f"{np.diff(times).mean():.5g} apart" if is_even(times) else "unevenly spaced"
    return f"{times[0]:.8g} to {times[-1]:.8g}, {gaps}"


def inspect(source: Source, layout: Layout | None = None) -> dict[str, Any]:
    """How the other commands read a source: its variable, axes, grid and values.

    Where they would have to ask, the report has the file's contents and the question.
    """
    try:
        file = open_fields(source, layout, scattered=True)
    except Ambiguous as doubt:
        return {"undecided": str(doubt)}
    low, high, squares, missing = math.inf, -math.inf, 0.0, 0
    for start, fields in common.progress(file.pieces(gaps=True), None, "batch"):
        values = fields.numpy().ravel()
        low, high = np.fmin.reduce(values, initial=low), np.fmax.reduce(values, initial=high)
        missing += int(np.isnan(values).sum())
        squares += fields.square().nansum().item()
        if start == 0:
            periodic = periodicity(fields)
    verdict = "in doubt" if periodic is None else periodic
    present = len(file) * file.channels * math.prod(file.shape) - missing
    tasks = {name: trained.task_of(name) for name in trained.shipped_models()}
    report = {
        "files": len(file.paths),
        "variable": ", ".join(file.parts),
        "flags applied": ", ".join(file.flags) or None,
        "other variables": file.others or None,
        "axes": ", ".join(f"{axis}: {size}" for axis, size in file.sizes.items()),
        "read as": "velocity" if file.channels == 2 else "scalar",
        "snapshots": len(file),
        "grid (y×x)": "scattered" if "sensor" in file.axes else common.size_text(file.shape),
        "origin (y, x)": file.grid.origin if file.grid else None,
        "turned round": ", ".join("yx"[axis] for axis in file.falling) or None,
        "spacing (y, x)": file.grid.spacing if file.grid else None,
        "times": None if file.times is None else _times(file.times),
        "range": (float(low), float(high)) if present else None,
        "rms": math.sqrt(squares / present) if present else None,
        "NaNs": missing,
        "looks periodic": None if "sensor" in file.axes else verdict,
        "has the shape for": ", ".join(
            n for n, t in tasks.items() if (t.channels, t.coarse) == (file.channels, file.shape)
        )
        or None,
    }
    return {key: value for key, value in report.items() if value is not None}
