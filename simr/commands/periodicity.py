"""Whether fields join up at their edges."""

import torch
from torch import Tensor

#: A line's roughness is this quantile along it, so that outliers in a tenth of it do not count.
_QUANTILE = 0.85
#: The seam's roughness over that of the lines beside it. On simulated periodic fields it stays
#: below the first figure, and a seam above the second is a break.
_SMOOTH, _BROKEN = 1.5, 3.0
#: The lines on each side that the seam is compared with.
_BESIDE = 3
#: More snapshots add time, and no certainty.
_SNAPSHOTS = 16


def _size(values: Tensor) -> Tensor:
    """The robust size of each entry of the first axis."""
    return values.flatten(1).abs().nanquantile(_QUANTILE, dim=1)


def _joins(lines: Tensor, spread: Tensor) -> bool | None:
    """The verdict for the first axis. Differences of order 1 see a jump, and 2 and 4 a kink."""
    ratios, floor = [], 1e-6 * spread  # Single precision's rounding is no roughness.
    for order in (1, 2, 4):
        reach = order + _BESIDE
        if len(lines) < 2 * reach:
            continue
        sizes = _size(torch.cat([lines[-reach:], lines[:reach]]).diff(order, dim=0))
        beside = torch.cat([sizes[:_BESIDE], sizes[-_BESIDE:]]).max()
        ratios.append(sizes[_BESIDE:-_BESIDE].max() / (beside + floor))
        if order == 1:  # Where neighbouring lines are unrelated, a break would not show.
            telling = beside < 0.75 * spread
    if any(ratio > _BROKEN for ratio in ratios):
        return False
    return True if ratios and telling and all(ratio < _SMOOTH for ratio in ratios) else None


def periodicity(fields: Tensor) -> bool | None:
    """Whether fields join up at all four edges: True, False, or None if it is in doubt.

    The seam between the last line and the first is compared with the lines beside it, so nothing
    in the interior can change the verdict. Coarse or noisy fields, and edges that are missing,
    leave doubt.

    Args:
        fields: `(snapshot, channels, y, x)`. NaN is a missing value.
    """
    fields = fields[:: 1 + (len(fields) - 1) // _SNAPSHOTS].double()
    thinned = fields[..., :: 1 + fields.shape[-2] // 128, :: 1 + fields.shape[-1] // 128].flatten(2)
    spread = _size((thinned - thinned.nanmedian(2, keepdim=True).values)[None])[0]
    verdicts = [_joins(fields.movedim(axis, 0), spread) for axis in (-2, -1)]
    return False if False in verdicts else None if None in verdicts else True
