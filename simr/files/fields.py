"""A user's fields in the library's conventions, read in pieces."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from simr import spectral
from simr.errors import require
from simr.files import formats
from simr.files.layout import SPACE, Layout, choose, coordinates, listing, name_axes
from simr.files.names import meaning
from simr.files.variable import Variable, slabs
from simr.sensors import Quantity
from simr.spectral import Shape

__all__ = ["FieldFile", "Grid", "Layout", "Source", "open_fields"]

#: A file, a folder or pattern of one-snapshot files, or an array.
Source = str | Path | np.ndarray | Tensor
LARGEST_SNAPSHOT = 4096**2
_PIECE = 2**22


@dataclass(frozen=True)
class Grid:
    """Evenly spaced, rising coordinates, in the order (y, x)."""

    origin: tuple[float, float]
    spacing: tuple[float, float]

    def ticks(self, shape: Shape) -> list[np.ndarray]:
        """The y and x values of a grid of this shape."""
        return [
            start + step * np.arange(n)
            for start, step, n in zip(self.origin, self.spacing, shape, strict=True)
        ]


@dataclass(frozen=True)
class FieldFile:
    """Snapshots on the axes `lead`. Scattered sensors have `positions` (x, y), and one row."""

    name: str
    paths: list[Path]
    parts: dict[str, Variable]
    axes: list[str]
    quantity: Quantity
    fill_gaps: bool = False
    #: What else the file holds, in words.
    others: str = ""
    grid: Grid | None = None
    falling: tuple[int, ...] = ()
    positions: np.ndarray | None = None
    #: Coordinates of leading axes, such as time.
    labels: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each of the file's axes."""
        return dict(zip(self.axes, next(iter(self.parts.values())).shape, strict=True))

    @property
    def lead(self) -> dict[str, int]:
        """The axes that count snapshots."""
        return {a: n for a, n in self.sizes.items() if a not in (*SPACE, "component", "sensor")}

    @property
    def shape(self) -> Shape:
        """The grid."""
        sizes = self.sizes
        return (1, sizes["sensor"]) if "sensor" in sizes else (sizes["y"], sizes["x"])

    @property
    def channels(self) -> int:
        """1 for a scalar, 2 for a velocity."""
        return 2 if self.quantity == "velocity" else 1

    @property
    def dtype(self) -> str:
        """The precision that keeps the file's values."""
        return "float64" if next(iter(self.parts.values())).dtype.itemsize > 4 else "float32"

    @property
    def scalar_name(self) -> str | None:
        """A scalar's own name, if it has one that every output format can hold."""
        name = next(iter(self.parts)).split("/")[-1]
        plain = re.fullmatch(r"[A-Za-z]\w{0,30}", name, re.ASCII) and name not in (
            "array",
            "provenance",
            *SPACE,
            *self.axes,
        )
        return name if plain and self.channels == 1 else None

    def __len__(self) -> int:
        return math.prod(self.lead.values())

    def _read_part(self, part: Variable, start: int, stop: int) -> np.ndarray:
        lead, blocks = self.lead, []
        order = [
            self.axes.index(a) for a in (*lead, "component", "sensor", *SPACE) if a in self.axes
        ]
        for index, count in slabs(tuple(lead.values()), start, stop):
            where = dict(zip(lead, index, strict=True))
            with formats.reading(self.name):
                block = part.read(tuple(where.get(axis, slice(None)) for axis in self.axes))
            blocks.append(block.transpose(order).reshape(count, -1, *self.shape))
        return np.concatenate(blocks, dtype=float)

    def _collocated(self, part: Variable, values: Tensor) -> Tensor:
        """Move a component of a staggered, periodic grid to the cell centres."""
        if len(self.parts) == 1 or np.size(part.attrs.get("offset", 0)) != 2:
            return values
        offset = dict(zip((a for a in self.axes if a in SPACE), part.attrs["offset"], strict=True))
        y, x = (float(offset[axis] - 0.5) / n for axis, n in zip(SPACE, self.shape, strict=True))
        return spectral.resample(values, self.shape, origin=(y, x))

    def read(self, start: int = 0, stop: int | None = None, gaps: bool = False) -> Tensor:
        """Snapshots `(count, channels, y, x)` in float64. Only `gaps` allows NaNs."""
        stop = len(self) if stop is None else min(stop, len(self))
        values = torch.cat(
            [
                self._collocated(p, torch.from_numpy(self._read_part(p, start, stop)))
                for p in self.parts.values()
            ],
            1,
        )
        values = values.flip(self.falling) if self.falling else values
        if self.fill_gaps:
            values = _filled(values)
        bad = (values.isinf() if gaps else ~values.isfinite()).flatten(1).sum(1)
        first = int((bad > 0).int().argmax())
        require(
            not bad.any(),
            f"{self.name} has {bad[first]} NaN or infinite values in snapshot {start + first}; "
            "remove them, or replace NaNs by their nearest neighbours with --fill-gaps",
        )
        return values

    def pieces(self, cost: int = 0, gaps: bool = False) -> Iterator[tuple[int, Tensor]]:
        """Each piece's first index and values. A snapshot counts as at least `cost` numbers."""
        count = max(1, _PIECE // max(cost, self.channels * math.prod(self.shape)))
        for start in range(0, len(self), count):
            yield start, self.read(start, start + count, gaps)


def _filled(values: Tensor) -> Tensor:
    from scipy.ndimage import distance_transform_edt

    for plane in values.flatten(0, 1).numpy():
        missing = np.isnan(plane)
        if missing.any() and not missing.all():
            plane[:] = plane[
                tuple(distance_transform_edt(missing, return_distances=False, return_indices=True))
            ]
    return values


def _with_coordinates(file: FieldFile, ticks: dict[str, np.ndarray]) -> FieldFile:
    sizes = file.sizes
    if "time" in sizes and len(ticks.get("time", ())) == sizes["time"]:
        file = replace(file, labels={"time": ticks["time"]})
    if not ticks.keys() >= set(SPACE):
        return file
    for axis in SPACE:
        size = sizes.get("sensor") or sizes[axis]
        require(
            len(ticks[axis]) == size,
            f"{file.name} has {len(ticks[axis])} values of {axis} for an axis of {size}; name the "
            "axes with --axes",
        )
    if "sensor" in sizes:
        return replace(file, positions=np.stack([ticks["x"], ticks["y"]], 1))
    require(min(file.shape) >= 2, f"{file.name} holds a line, not a grid")
    y, x = ticks["y"], ticks["x"]
    steps = [(t[-1] - t[0]) / (len(t) - 1) for t in (y, x)]
    for axis, step in zip(SPACE, steps, strict=True):
        even = step != 0 and np.allclose(np.diff(ticks[axis]), step, rtol=0.05, atol=0)
        require(
            even,
            f"the {axis} coordinate of {file.name} is not evenly spaced; resample it to a uniform "
            "grid",
        )
    grid = Grid((float(y.min()), float(x.min())), (abs(float(steps[0])), abs(float(steps[1]))))
    falling = tuple(axis for axis, step in zip((-2, -1), steps, strict=True) if step < 0)
    # Row and column numbers say nothing about lengths.
    counting = grid.spacing == (1, 1) and grid.origin in ((0, 0), (1, 1))
    return replace(file, grid=None if counting else grid, falling=falling)


def paths_of(source: Source | None) -> list[Path]:
    """The files of a source."""
    return formats.find_files(source) if isinstance(source, str | Path) else []


def read_positions(source: Source) -> np.ndarray:
    """Sensors' positions `(sensor, 2)`, from a file or an array with x and y in each row."""
    points = open_fields(source).read()[0, 0].numpy()
    require(points.shape[1] == 2, f"the positions must be rows of x and y, not {points.shape}")
    return points


def open_fields(
    source: Source,
    layout: Layout | None = None,
    hint: Quantity | None = None,
    expected: Shape | None = None,
    scattered: bool = False,
    positions: Source | None = None,
) -> FieldFile:
    """Open a source without reading its values.

    `hint` and `expected` are the quantity and the grid that the caller wants. They settle what the
    file and `layout` leave open. Only with `scattered` may the values be off a grid.
    """
    layout = layout or Layout()
    if positions is not None:
        if not layout.axes:
            velocity = (layout.quantity or hint) == "velocity"
            layout = replace(layout, axes="...,component,sensor" if velocity else "...,sensor")
        file, points = open_fields(source, layout, hint, scattered=True), read_positions(positions)
        require(
            file.shape == (1, len(points)),
            f"{file.name} has {file.shape[1]} sensors, but --positions has {len(points)}",
        )
        return replace(file, positions=points, paths=[*file.paths, *paths_of(positions)])
    if isinstance(source, str | Path):
        name, paths = str(source), formats.find_files(source)
        variables = formats.read_variables(paths[0])
    else:
        array = source.detach().cpu().numpy() if isinstance(source, Tensor) else np.asarray(source)
        require(array.dtype.kind in "fiuc", "the array does not hold numbers")
        name, paths = "the array", []
        variables = {"array": Variable.of(array, getattr(source, "dims", None))}
        variables |= {
            k: Variable.of(v.values, v.dims) for k, v in getattr(source, "coords", {}).items()
        }
    chosen, known = choose(variables, layout, hint, name), coordinates(variables)
    if paths and not Path(name).is_file():
        fixed = [known[axis][0] for axis in SPACE if axis in known]
        variables = formats.as_series(paths, variables, chosen, fixed)
    parts = {part: variables[part] for part in chosen}
    first = parts[chosen[0]]
    require(
        len({(p.shape, p.dims) for p in parts.values()}) == 1,
        f"{' and '.join(chosen)} differ in shape or axes",
    )
    require(
        all(p.dtype.kind != "c" for p in parts.values()),
        f"{name} holds complex numbers, not a field on a grid",
    )
    require(math.prod(first.shape) > 0, f"{name} is empty: its shape is {first.shape}")

    named = meaning(chosen[0])
    quantity = layout.quantity or (named if named in ("vorticity", "velocity") else hint)
    axes = name_axes(
        variables, chosen[0], layout, len(parts) == 1 and quantity == "velocity", expected, name
    )
    sizes = dict(zip(axes, first.shape, strict=True))
    channels = len(parts) * sizes.get("component", 1)
    wanted = {None: (1, 2), "vorticity": (1,), "velocity": (2,)}[layout.quantity]
    advice = "a velocity is (..., 2, y, x); for a scalar give --quantity vorticity"
    require(
        channels in wanted, f"{name} has shape {first.shape} and {channels} component(s); {advice}"
    )
    others = {key: variable for key, variable in variables.items() if key not in chosen}
    file = FieldFile(
        name,
        paths,
        parts,
        axes,
        "velocity" if channels == 2 else "vorticity",
        layout.fill_gaps,
        listing(others) if others else "",
    )
    require(
        scattered or "sensor" not in axes,
        f"the points of {name} are not on a regular grid, which this command needs",
    )
    require(
        math.prod(file.shape) <= LARGEST_SNAPSHOT,
        f"{name} has snapshots of {file.shape[0]}×{file.shape[1]} points; the limit is 4096×4096",
    )
    ticks = {axis: values for axis, (_, values, _) in known.items()}
    for axis, dim in zip(axes, first.dims or (), strict=False):
        if dim in variables and variables[dim].shape == (sizes[axis],):
            ticks[axis] = variables[dim].values().astype(float)
    return _with_coordinates(file, ticks)
