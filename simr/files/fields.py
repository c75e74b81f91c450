"""A user's fields in the library's conventions, read in pieces."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from simr import spectral
from simr.errors import SimrError, require
from simr.files import formats
from simr.files.columns import read_points
from simr.files.layout import SPACE, Layout, choose, coordinates, listing, name_axes
from simr.files.names import meaning
from simr.files.series import Series, flags_of, groups_of, joined
from simr.files.variable import Variable, Variables, is_even, slabs
from simr.sensors import Quantity
from simr.spectral import Shape

#: A file, a folder or pattern of one-snapshot files, or an array.
Source = str | Path | np.ndarray | Tensor
LARGEST_SNAPSHOT = 4096**2
#: The numbers in one piece: 32 MiB.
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
    #: The field's variable or variables, and the two as one, with the flags applied.
    parts: Variables
    field: Variable
    axes: list[str]
    #: The components to take, of the parts or along the file's component axis.
    picks: list[int]
    fill_gaps: bool
    #: The flags that are applied, and what else the file holds, in words.
    flags: list[str]
    others: str
    #: Fetches the snapshots' times, which count from `epoch`, in POSIX time, if there is one.
    clock: Callable[[], np.ndarray | None]
    epoch: float | None
    grid: Grid | None = None
    #: The axes, -2 for y and -1 for x, that are turned round because their coordinates fall.
    falling: tuple[int, ...] = ()
    positions: np.ndarray | None = None

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each of the file's axes."""
        return dict(zip(self.axes, self.field.shape, strict=True))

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
        return len(self.picks)

    @property
    def quantity(self) -> Quantity:
        """What the values are. Any scalar counts as vorticity."""
        return "velocity" if self.channels == 2 else "vorticity"

    @property
    def dtype(self) -> str:
        """The precision that keeps the file's values."""
        return "float64" if self.field.dtype.itemsize > 4 else "float32"

    @property
    def scalar_name(self) -> str | None:
        """A scalar's own name, if it has one that every output format can hold."""
        name = next(iter(self.parts)).split("/")[-1]
        taken = name in ("array", "provenance", "time", *SPACE, *self.axes)
        plain = re.fullmatch(r"[A-Za-z]\w{0,30}", name, re.ASCII) and not taken
        return name if plain and self.channels == 1 else None

    @cached_property
    def times(self) -> np.ndarray | None:
        """The values along the time axis, or the time of a single snapshot, if they are stated."""
        times = self.clock()
        fits = times is not None and len(times) == self.sizes.get("time", len(self) == 1)
        return times if fits else None

    @property
    def labels(self) -> dict[str, np.ndarray]:
        """The coordinates of the leading axes."""
        return {"time": self.times} if "time" in self.axes and self.times is not None else {}

    def __len__(self) -> int:
        return math.prod(self.lead.values())

    def _collocated(self, values: Tensor) -> Tensor:
        """Move the components of a staggered, periodic grid to the cell centres."""
        for number, part in enumerate(self.parts.values()):
            if len(self.parts) == 2 == np.size(part.attrs.get("offset", 0)):
                space = (axis for axis in self.axes if axis in SPACE)
                offset = dict(zip(space, part.attrs["offset"], strict=True))
                y, x = (float(offset[a] - 0.5) / n for a, n in zip(SPACE, self.shape, strict=True))
                values[:, number] = spectral.resample(values[:, number], self.shape, origin=(y, x))
        return values

    def read(self, start: int = 0, stop: int | None = None, gaps: bool = False) -> Tensor:
        """Snapshots `(count, channels, y, x)` in float64.

        Values that are missing, rejected or infinite are NaN with `gaps`, and else an error.
        """
        stop = len(self) if stop is None else min(stop, len(self))
        lead, axes, done = self.lead, [*self.axes, "..."], 0
        order = [axes.index(a) for a in (*lead, "...", "component", "sensor", *SPACE) if a in axes]
        array = np.empty((stop - start, self.channels, *self.shape))
        for index, count in slabs(tuple(lead.values()), start, stop):
            where = dict(zip(lead, index, strict=True))
            with formats.reading(self.name):
                block = self.field.read(tuple(where.get(axis, slice(None)) for axis in self.axes))
            block = block.transpose(order).reshape(count, -1, *self.shape)
            for channel, pick in enumerate(self.picks):
                array[done : done + count, channel] = block[:, pick]
            done += count
        if not (whole := np.isfinite(array).all()):
            array[np.isinf(array)] = np.nan
        values = self._collocated(torch.from_numpy(array))
        values = values.flip(self.falling) if self.falling else values
        if self.fill_gaps:
            require("sensor" not in axes, "--fill-gaps is for grids, not for scattered sensors")
            values = filled(values)
        if not (gaps or whole) and (bad := values.isnan().sum((1, 2, 3))).any():
            first = int((bad > 0).int().argmax())
            rejected = f", or that {' or '.join(self.flags)} rejects," if self.flags else ""
            raise SimrError(
                f"{self.name} has {bad[first]} NaN or infinite values{rejected} in snapshot "
                f"{start + first}; replace them by their nearest neighbours with --fill-gaps"
            )
        return values

    def pieces(self, cost: int = 0, gaps: bool = False) -> Iterator[tuple[int, Tensor]]:
        """Each piece's first index and values. A snapshot counts as at least `cost` numbers."""
        count = max(1, _PIECE // max(cost, self.channels * math.prod(self.shape)))
        for start in range(0, len(self), count):
            yield start, self.read(start, start + count, gaps)


def filled(values: Tensor) -> Tensor:
    """Fields `(count, channels, y, x)` with the nearest known value in place of each NaN."""
    from scipy.ndimage import distance_transform_edt

    values = values.clone(memory_format=torch.contiguous_format)
    for plane in values.flatten(0, 1).numpy():
        missing = np.isnan(plane)
        if missing.any() and not missing.all():
            nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
            plane[:] = plane[tuple(nearest)]
    return values


def _located(file: FieldFile, ticks: dict[str, np.ndarray]) -> FieldFile:
    """The file with the grid or the positions that its coordinates state."""
    sizes, steps = file.sizes, {}
    for axis in (axis for axis in SPACE if axis in ticks):
        values, size = ticks[axis], sizes.get("sensor") or sizes[axis]
        if len(values) != size and not {*SPACE} <= ticks.keys():
            return file  # A lone x or y may be anything, such as the place of a slice.
        require(
            len(values) == size,
            f"{file.name} has {len(values)} values of {axis} for an axis of {size}; name the axes "
            "with --axes",
        )
        if "sensor" not in sizes:
            own = (file.field.dims or file.axes)[file.axes.index(axis)]
            require(size >= 2, f"{file.name} holds a line, not a grid")
            require(
                is_even(values),
                f"the {own} coordinate of {file.name} is not evenly spaced; resample it to a "
                "uniform grid",
            )
            steps[axis] = float(values[-1] - values[0]) / (size - 1)
    file = replace(file, falling=tuple(SPACE.index(a) - 2 for a in steps if steps[a] < 0))
    if not {*SPACE} <= ticks.keys():
        return file
    if "sensor" in sizes:
        return replace(file, positions=np.stack([ticks["x"], ticks["y"]], 1))
    origin = float(ticks["y"].min()), float(ticks["x"].min())
    grid = Grid(origin, (abs(steps["y"]), abs(steps["x"])))
    # Row and column numbers say nothing about lengths.
    return (
        file if grid.spacing == (1, 1) and origin in ((0, 0), (1, 1)) else replace(file, grid=grid)
    )


def paths_of(source: Source | None) -> list[Path]:
    """The files of a source."""
    return formats.find_files(source) if isinstance(source, str | Path) else []


def read_positions(source: Source) -> np.ndarray:
    """Sensors' positions `(sensor, 2)`: x and y in each row, or in variables of those names."""
    paths = paths_of(source)
    if paths and formats.is_text(paths[0]):
        points = read_points(paths[0])
    else:
        variables = formats.read_variables(paths[0]) if paths else formats.array_variables(source)
        arrays = {meaning(name): variable for name, variable in variables.items()}
        if {*SPACE} <= arrays.keys() and arrays["x"].shape == arrays["y"].shape:
            points = np.stack([arrays[axis].values().ravel() for axis in "xy"], 1)
        else:
            require(len(variables) == 1, f"{source} holds {listing(variables)}, not positions")
            points = next(iter(variables.values())).values()
    require(
        points.shape[1:] == (2,) and len(points) and np.isfinite(points).all(),
        f"the positions must be rows of x and y with none missing, and have shape {points.shape}",
    )
    return points.astype(float)


def _opened(
    source: Source, layout: Layout, hint: Quantity | None, expected: Shape | None, listed: bool
) -> tuple[FieldFile, dict[str, np.ndarray]]:
    """A source's field and its coordinates. `listed` sensors have their positions elsewhere."""
    paths = paths_of(source)
    name = str(source) if paths else "the array"
    variables = formats.read_variables(paths[0]) if paths else formats.array_variables(source)
    members: list[Path] | list[str] = paths if paths and not Path(name).is_file() else []
    load: Callable[..., Variables] = formats.read_variables
    explicit = any(wanted.split(":")[0] in variables for wanted in layout.names)
    if not members and not explicit and (groups := groups_of(variables)):
        members, load, variables = [*groups], groups.__getitem__, next(iter(groups.values()))
        layout = replace(layout, variable=layout.variable and layout.variable.replace("*/", ""))

    chosen, picks = choose(variables, layout, hint, name)
    parts, known = {part: variables[part] for part in chosen}, coordinates(variables, chosen)
    field, flagged = parts[chosen[0]], not layout.ignore_flags
    alike = all((p.shape, p.dims) == (field.shape, field.dims) for p in parts.values())
    require(alike and len(parts) == len(chosen), f"{' and '.join(chosen)} are not two like arrays")
    real = all(part.dtype.kind in "fiu" for part in parts.values())
    require(real, f"{name} holds complex numbers or truth values, not a field on a grid")
    require(math.prod(field.shape) > 0, f"{name} is empty: its shape is {field.shape}")
    scales = {d: field.attrs.get("scales", {}).get(d) or d for d in field.dims or ()}
    series = Series(members, load, variables, chosen, known, flagged) if members else None
    field = series.field if series else joined(variables, chosen, flagged)

    named = meaning(chosen[0])
    quantity = layout.quantity or (named if named in ("vorticity", "velocity") else hint)
    single = quantity == "velocity" if quantity else None
    components = bool(picks) or (len(parts) == 1 and single)
    if listed and not layout.axes and "sensor" not in map(meaning, field.dims or ()):
        layout = replace(layout, axes=",".join([*(field.dims or ("...", ""))[:-1], "sensor"]))
    axes = name_axes(chosen[0], field, known, layout, components, expected, name)
    ticks = {axis: coordinate.ticks for axis, coordinate in known.items()}
    clock = variables[known["time"].name] if "time" in known else field
    for axis, dim, size in zip(axes, field.dims or (), field.shape, strict=False):
        if (scale := variables.get(scales.get(dim, ""))) and scale.shape == (size,):
            ticks[axis], clock = scale.values().astype(float), scale if axis == "time" else clock
    if series and series.clock and axes[0] == "axis0":
        axes[0] = "time"

    count = len(parts) * dict(zip(axes, field.shape, strict=True)).get("component", 1)
    picks, first = picks or [*range(count)], chosen[0]
    wanted = {None: (1, 2), "vorticity": (1,), "velocity": (2,)}[layout.quantity]
    require(
        len(picks) in wanted and max(picks) < count,
        f"{name} has shape {field.shape} and {count} component(s); a velocity is (..., 2, y, x), "
        f"a scalar needs --quantity vorticity, and --variable {first}:0,{first}:1 picks components",
    )
    flags = [*flags_of(variables, chosen)] * flagged
    others = {key: v for key, v in variables.items() if key not in (*chosen, *flags)}
    about = layout.fill_gaps, flags, listing(others) if others else ""
    times = series.times if series and series.clock else lambda: ticks.get("time")
    file = FieldFile(
        name, paths, parts, field, axes, picks, *about, times, clock.attrs.get("epoch")
    )
    return file, ticks


def open_fields(
    source: Source,
    layout: Layout | None = None,
    hint: Quantity | None = None,
    expected: Shape | None = None,
    scattered: bool = False,
    positions: Source | None = None,
) -> FieldFile:
    """Open a source without reading all its values.

    Args:
        source: A file, a folder or pattern of files, or an array.
        layout: What the user says about it.
        hint: The quantity that the caller wants. It settles what the file and `layout` leave open.
        expected: The grid that the caller wants, likewise.
        scattered: Whether the values may be off a grid.
        positions: x and y of each sensor, for a source `(..., [2,] sensor)`.
    """
    file, ticks = _opened(source, layout or Layout(), hint, expected, positions is not None)
    require(
        scattered or positions is not None or "sensor" not in file.axes,
        f"the points of {file.name} are not on a regular grid, which this command needs",
    )
    require(
        math.prod(file.shape) <= LARGEST_SNAPSHOT,
        f"{file.name} has snapshots of {file.shape[0]}×{file.shape[1]} points; the limit is "
        "4096×4096",
    )
    if file.flags:
        first = replace(file, fill_gaps=False).read(0, 1, gaps=True)
        require(
            first.nan_to_num().any() or not first.isnan().any(),
            f"{' and '.join(file.flags)} in {file.name} would reject every reading that is not "
            "zero, so it may mean the opposite; invert it, or give --ignore-flags",
        )
    if positions is None:
        return _located(file, ticks)
    points = read_positions(positions)
    require(
        file.shape == (1, len(points)),
        f"{file.name} has {math.prod(file.shape)} sensors, but --positions has {len(points)} rows",
    )
    return replace(file, positions=points, paths=[*file.paths, *paths_of(positions)])
