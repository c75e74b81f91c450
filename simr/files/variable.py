"""An array in a file, which is read only when it is indexed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

Index = tuple[slice, ...]


@dataclass(frozen=True)
class Variable:
    """`dims` are the axis names, where the format has them. `read` takes one slice an axis.

    `attrs` are a reader's notes: `hdf5` or `matlab` for formats with habits of their own, `simr` if
    simr wrote it, `stacked` if the first axis counts files, groups or cells, the `scales` of its
    axes, the `plane` of a slice, a staggered grid's `offset`, and the `epoch` of its times.
    """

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

    def stacked(self, count: int, member: Callable[[int], "Variable"], dim: str) -> "Variable":
        """`count` variables like this one along a new first axis, each fetched when it is read."""

        def read(index: Index) -> np.ndarray:
            return np.stack([member(i).read(index[1:]) for i in range(count)[index[0]]])

        dims, attrs = self.dims and (dim, *self.dims), self.attrs | {"stacked": 1}
        return replace(self, shape=(count, *self.shape), read=read, dims=dims, attrs=attrs)


Variables = dict[str, Variable]


def is_even(ticks: np.ndarray) -> bool:
    """Whether values are evenly spaced, within the 5% that rounding in a text file may cause."""
    steps = np.diff(ticks)
    return len(steps) > 0 and bool(np.abs(steps - steps.mean()).max() < 0.05 * abs(steps.mean()))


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
