"""`simr inspect`."""

import math
from typing import Any

from simr.commands import common
from simr.commands.periodicity import periodicity
from simr.files import Layout, Source, open_fields
from simr.files.layout import Ambiguous
from simr.inference import trained


def inspect(source: Source, layout: Layout | None = None) -> dict[str, Any]:
    """How the other commands read a source: its variable, axes, grid and values.

    Where they would have to ask, the report has the file's contents and the question.
    """
    try:
        file = open_fields(source, layout, scattered=True)
    except Ambiguous as doubt:
        return {"undecided": str(doubt)}
    low, high, squares, missing, periodic = math.inf, -math.inf, 0.0, 0, False
    for start, fields in common.progress(file.pieces(gaps=True), None, "batch"):
        known = fields[~fields.isnan()]
        missing, squares = (
            missing + fields.numel() - len(known),
            squares + known.square().sum().item(),
        )
        if len(known):
            low, high = min(low, known.min().item()), max(high, known.max().item())
        if start == 0:
            periodic = periodicity(fields)
    present = len(file) * file.channels * math.prod(file.shape) - missing
    tasks = {name: trained.task_of(name) for name in trained.shipped_models()}
    report = {
        "files": len(file.paths),
        "variable": ", ".join(file.parts),
        "other variables": file.others or None,
        "axes": ", ".join(f"{axis}: {size}" for axis, size in file.sizes.items()),
        "read as": "velocity" if file.channels == 2 else "scalar",
        "snapshots": len(file),
        "grid (y×x)": "scattered" if "sensor" in file.axes else common.size_text(file.shape),
        "origin (y, x)": file.grid.origin if file.grid else None,
        "spacing (y, x)": file.grid.spacing if file.grid else None,
        "range": (low, high) if present else None,
        "rms": math.sqrt(squares / present) if present else None,
        "NaNs": missing,
        "looks periodic": periodic,
        "has the shape for": ", ".join(
            n for n, t in tasks.items() if (t.channels, t.coarse) == (file.channels, file.shape)
        )
        or None,
    }
    return {key: value for key, value in report.items() if value is not None}
