"""An array in a file, which is read only when it is indexed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Index = tuple[int | slice, ...]


@dataclass(frozen=True)
class Variable:
    """`dims` are the axis names, where the format has them. `read` takes one entry an axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Index], np.ndarray]
    dims: tuple[str, ...] | None = None
    attrs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, array: Any, dims: tuple[str, ...] | None = None, attrs: Any = ()) -> "Variable":
        """Wrap anything that slices like a NumPy array."""
        return cls(
            tuple(array.shape),
            array.dtype,
            lambda index: np.asarray(array[index]),
            dims,
            dict(attrs),
        )

    def values(self) -> np.ndarray:
        """The whole array."""
        return self.read((slice(None),) * len(self.shape))


def slabs(lead: tuple[int, ...], start: int, stop: int) -> Iterator[tuple[Index, int]]:
    """Cover snapshots `start` to `stop`, counted flat over the axes `lead`, with blocks.

    Each comes as an index into those axes, and the number of snapshots in it.
    """
    while start < stop:
        place = [int(i) for i in np.unravel_index(start, lead)] if lead else []
        axis, size = len(lead) - 1, 1
        while axis > 0 and place[axis] == 0 and size * lead[axis] <= stop - start:
            axis, size = axis - 1, size * lead[axis]
        count = min((stop - start) // size, lead[axis] - place[axis]) if lead else 1
        index = [slice(i, i + 1) for i in place[:axis]] + [
            slice(i, i + count) for i in place[axis:][:1]
        ]
        yield (*index, *[slice(None)] * (len(lead) - len(index))), count * size
        start += count * size
