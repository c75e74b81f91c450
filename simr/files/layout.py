"""Deciding which variable of a file is the field, and what its axes are."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simr.errors import SimrError, require
from simr.files.names import REJECTS, meaning
from simr.files.variable import Variable, Variables
from simr.sensors import Quantity

SPACE = ("y", "x")
_AXES = (*SPACE, "time", "component", "sensor")


class Ambiguous(SimrError):
    """A file can be read in several ways. The message lists its contents and the way out."""


@dataclass(frozen=True)
class Layout:
    """What a user says about a file.

    Args:
        variable: The field's name, or two names for u and v. NAME:2 is NAME's third component.
        axes: Every axis in order, as in "sample,x,y,time". A leading "..." is any number of axes.
        quantity: "velocity", or "vorticity" for any scalar.
        fill_gaps: Give each missing value the nearest one in its snapshot.
        ignore_flags: Keep the readings that the file's flags and masks reject.
    """

    variable: str | None = None
    axes: str | None = None
    quantity: Quantity | None = None
    fill_gaps: bool = False
    ignore_flags: bool = False

    def __post_init__(self) -> None:
        known = self.quantity in (None, "vorticity", "velocity")
        require(known, f"the quantity is vorticity or velocity, not {self.quantity!r}")

    @property
    def names(self) -> list[str]:
        """The names in `variable`."""
        names = [name.strip() for name in self.variable.split(",")] if self.variable else []
        require(len(names) <= 2, "--variable takes one name, or two for u and v")
        return names


def listing(variables: Variables) -> str:
    """The name and shape of each variable, up to 30."""

    def shape(v: Variable) -> str:
        labels = [f"{dim}: " for dim in v.dims] if v.dims else [""] * len(v.shape)
        return ", ".join(f"{label}{n}" for label, n in zip(labels, v.shape, strict=True))

    listed = [f"{name} ({shape(v)})" for name, v in variables.items()]
    return "; ".join(listed[:30] + ["…"] * (len(listed) > 30)) or "no numbers"


class Coordinate(NamedTuple):
    """A coordinate's variable and values. A mesh changes `along` an axis, counted from the end."""

    name: str
    ticks: np.ndarray
    along: int | None = None


def _coordinate(name: str, variable: Variable) -> Coordinate | None:
    """A vector, or a mesh that changes along one axis only."""
    shape = variable.shape
    if (
        max(shape, default=1) == 1
        and not variable.dims
        and (meaning(name) in SPACE or name == "nt")
    ):
        return None  # A count, such as nx, or the place of a slice.
    if sum(n != 1 for n in shape) <= 1:
        return Coordinate(name, variable.values().ravel().astype(float))
    for axis in range(len(shape) * all(shape)):
        ticks, far = (
            variable.read(tuple(slice(None) if a == axis else edge for a in range(len(shape))))
            .ravel()
            .astype(float)
            for edge in (slice(0, 1), slice(-1, None))
        )
        if np.abs(ticks - far).max() < 1e-4 * np.ptp(ticks):
            return Coordinate(name, ticks, axis - len(shape))
    return None


def coordinates(variables: Variables, chosen: list[str]) -> dict[str, Coordinate]:
    """x, y and time, where the file has them. Of several, the nearest to the field's group."""
    names = [n for n in variables if meaning(n) in (*SPACE, "time") and n not in chosen]
    groups = {group for name in chosen for group in name.split("/")[:-1]}
    names.sort(key=lambda name: (len({*name.split("/")} & groups), -len(variables[name].shape)))
    nearest = {meaning(name): name for name in names}
    found = {axis: _coordinate(name, variables[name]) for axis, name in nearest.items()}
    require(
        not chosen
        or any(
            found.get(a, True) or sum(n > 1 for n in variables[nearest[a]].shape) != 2
            for a in SPACE
        ),
        "the mesh of x and y is curved or turned; resample it to a uniform grid",
    )
    return {axis: coordinate for axis, coordinate in found.items() if coordinate}


def choose(
    variables: Variables, layout: Layout, hint: Quantity | None, where: str
) -> tuple[list[str], list[int]]:
    """The name of the field or of its two components, and any components to pick from it."""
    if names := layout.names:
        whole, _, numbers = zip(*(name.rpartition(":") for name in names), strict=True)
        picking = len({*whole}) == 1 and whole[0] in variables and all(map(str.isdigit, numbers))
        if picking and names[0] not in variables:
            return [whole[0]], [*map(int, numbers)]
        for name in names:
            require(
                name in variables,
                f"{where} has no variable {name!r}; it holds {listing(variables)}",
            )
        return names, []
    taken = {coordinate.name for coordinate in coordinates(variables, []).values()}
    fields = [
        name
        for name, v in variables.items()
        if len(variables) == 1
        or (
            name not in taken
            and meaning(name) not in REJECTS
            and (sum(n > 1 for n in v.shape) >= 2 or "sensor" in map(meaning, v.dims or ()))
        )
    ]
    require(fields, f"{where} holds no field, only {listing(variables)}")
    if len(fields) == 1:
        return fields, []

    def called(*meanings: str) -> list[list[str]]:
        matches = [[name for name in fields if meaning(name) == m] for m in meanings]
        return [[m[0] for m in matches]] if all(len(m) == 1 for m in matches) else []

    some = variables[fields[0]]
    plane = {*some.attrs.get("plane", map(meaning, some.dims or ()))} & {*"xyz"}
    pair = "uw" if plane == {*"xz"} else "wv" if plane == {*"zy"} else "uv"
    options = {
        "vorticity": called("vorticity"),
        "velocity": (called(*pair) or called("u", "v")) + called("velocity"),
    }
    found = options.get(layout.quantity or hint or "") or options["vorticity"] + options["velocity"]
    if len(found) != 1:
        raise Ambiguous(
            f"{where} holds {listing(variables)}; choose with --variable NAME, or --variable U,V"
        )
    return found[0], []


def _stated_axes(variable: Variable, layout: Layout, held: str) -> list[str] | None:
    """The axes as the user or the file names them, unless the names leave the space open."""
    lead = [f"axis{number}" for number in range(len(variable.shape))]
    given = [axis.strip() for axis in layout.axes.split(",")] if layout.axes else variable.dims
    if given and given[0] == "...":
        given = [*lead[: max(0, len(lead) - len(given) + 1)], *given[1:]]
    axes = [meaning(axis) if meaning(axis) in _AXES else axis for axis in given or ()]
    rest = [axis for axis in axes if axis not in _AXES]
    plane = len({*SPACE} & {*axes}) == 1 and rest and "sensor" not in axes
    if plane and (not layout.axes or meaning(rest[-1]) == "z"):
        # A plane such as (x, z): the one named axis keeps its place.
        axes[axes.index(rest[-1])] = "y" if "x" in axes else "x"
    placed = {*SPACE} <= {*axes} or "sensor" in axes
    if layout.axes:
        require(len(axes) == len(lead), f"{held}, but --axes names {len(axes)} axes")
        require(placed, "--axes must name x and y, as in --axes time,y,x")
    require(len({*axes}) == len(axes), f"{held}; --axes must give each axis a name of its own")
    return axes if placed else None


def _space(
    variable: Variable, known: dict[str, Coordinate], last: int, expected: tuple[int, int] | None
) -> dict[int, str] | None:
    """Which two unnamed axes are y and x, counted from the end, or None if that is in doubt.

    They are the two that end at `last`, unless the coordinates say otherwise.
    """
    own = variable.shape[variable.attrs.get("stacked", 0) :]
    if {*SPACE} <= known.keys():
        y, x = known["y"], known["x"]
        sizes = len(y.ticks), len(x.ticks)
        ends = [end for end in (last, *range(-1, -len(own), -1)) if len(own) > -end]
        end = next((e for e in ends if {own[e - 1], own[e]} == {*sizes}), last)
        if x.along and y.along:
            x_first = x.along < y.along
        elif sizes[0] == sizes[1] and "hdf5" in variable.attrs:
            return None  # Such collections mostly put x first, and NumPy users y.
        else:
            x_first = (own[end - 1], own[end]) == sizes[::-1] != sizes
        return dict(zip((end - 1, end), "xy" if x_first else "yx", strict=True))
    if last == -1 and len(own) > 2 and own[-2:] != expected and own[-2] != own[-1]:
        # MATLAB's users put time last. Anywhere, a square before the last axis may be the grid.
        unlike_a_grid = own[0] > 2 if len(own) == 3 else min(own[-2:]) < min(own[:2])
        matlab = "matlab" in variable.attrs and unlike_a_grid
        timed = "time" in known and own.count(len(known["time"].ticks)) == 1
        if own[-3] == own[-2] or (matlab and not (timed and len(known["time"].ticks) in own[:-2])):
            return None
    return {last - 1: "y", last: "x"}


def name_axes(
    name: str,
    variable: Variable,
    known: dict[str, Coordinate],
    layout: Layout,
    components: bool | None,
    expected: tuple[int, int] | None,
    where: str,
) -> list[str]:
    """A name for each axis of a variable. y, x, sensor, component and time have a meaning.

    `components` is whether one axis holds components, if that is known.
    """
    shape, held = variable.shape, f"{where} holds {listing({name: variable})}"
    stated = _stated_axes(variable, layout, held)
    axes = stated or [
        meaning(dim) if meaning(dim) in ("time", "component") else dim
        for dim in variable.dims or (f"axis{number}" for number in range(len(shape)))
    ]
    if not stated:
        require(len(shape) >= 2, f"{held}, which is not a grid")
        trailing = components and len(shape) > 2 and shape[-1] == 2 != shape[-3]
        space = _space(variable, known, -2 if trailing else -1, expected)
        # HDF5 collections often hold u, v and ω as three channels.
        channels = "hdf5" in variable.attrs and shape[1:-2] == (3,) and not variable.dims
        if space is None or (channels and components is None and "time" not in known):
            tail = ["y", "x", *["component"] * (shape[-1] <= 3 < len(shape))]
            head = ("sample", "component" if channels else "time", *axes[2:])
            example = ",".join([*head[: len(shape) - len(tail)], *tail])
            raise Ambiguous(
                f"{held}, and its axes are ambiguous; name them in order, as in --axes {example}"
                + f", and pick channels as in --variable {name}:0,{name}:1" * channels
            )
        for place, axis in space.items():
            axes[place] = axis
    free = [place for place, axis in enumerate(axes) if axis not in _AXES]
    unnamed = [place for place in free if axes[place] == f"axis{place}"]
    if "component" not in axes and (free if not layout.axes else unnamed):
        pairs = [place for place in free if shape[place] == 2]
        place = pairs[0] if stated and len(pairs) == 1 and not layout.axes else free[-1]
        # A bare (n, 2, y, x) or (n, 2, sensor) is a velocity, by the library's convention.
        bare = place in unnamed and place == len(axes) - 3 + ("sensor" in axes) > 0
        if (components and (shape[place] == 2 or not stated or ":" in (layout.variable or ""))) or (
            components is None and bare and shape[place] == 2
        ):
            axes[place] = "component"
    if "time" in known and "time" not in axes:
        fitting = [
            p for p in unnamed if axes[p] != "component" and shape[p] == len(known["time"].ticks)
        ]
        if len(fitting) == 1:
            axes[fitting[0]] = "time"
    return axes
