"""A file as records in time."""

import math

import numpy as np
import torch
from torch import Tensor

from simr.errors import require
from simr.files import FieldFile


def records(lead: dict[str, int]) -> Tensor:
    """The index of each snapshot, `(record, time)`. Without a time axis, the last one serves."""
    index = torch.arange(math.prod(lead.values())).reshape(tuple(lead.values()) or (1,))
    index = index.movedim(list(lead).index("time") if "time" in lead else -1, -1)
    return index.reshape(-1, index.shape[-1])


def gap_of(file: FieldFile, gap: float | None) -> float:
    """The time between frames: the one given, which the file's times must match, or theirs."""
    steps = np.diff(file.labels["time"]) if "time" in file.labels else np.ones(0)
    if not len(steps) or (steps == 1).all():  # Frame numbers are not times.
        steps = steps[:0] if gap else steps
    require(
        gap is not None or len(steps),
        f"{file.name} has no times; give the time between frames with --gap",
    )
    gap = float(steps[0]) if gap is None else gap
    require(
        np.allclose(steps, gap, rtol=0.02),
        f"the times in {file.name} are not all {gap:g} apart; write a missing frame as NaNs",
    )
    return gap
