"""Deciding which variable of a file is the field, and what its axes are."""

import math
from dataclasses import dataclass

import numpy as np

from simr.errors import SimrError, require
from simr.files.formats import Variables
from simr.files.names import meaning
from simr.files.variable import Variable
from simr.sensors import Quantity

SPACE = ("y", "x")


class Ambiguous(SimrError):
    """A file can be read in several ways. The message lists its contents and the way out."""


@dataclass(frozen=True)
class Layout:
    """What a user says about a file.

    `variable` is one name, or two for u and v. `axes` names every axis in order, as in
    "sample,x,y,time"; a leading "..." stands for any number of axes. With `fill_gaps`, each NaN
    takes the nearest value in its snapshot.
    """

    variable: str | None = None
    axes: str | None = None
    quantity: Quantity | None = None
    fill_gaps: bool = False

    def __post_init__(self) -> None:
        known = self.quantity in (None, "vorticity", "velocity")
        require(known, f"the quantity is vorticity or velocity, not {self.quantity!r}")


def listing(variables: Variables) -> str:
    """Each variable's name and shape."""

    def shape(v: Variable) -> str:
        return (
            ", ".join(f"{d}: {n}" for d, n in zip(v.dims, v.shape, strict=True))
            if v.dims
            else ", ".join(map(str, v.shape))
        )

    return "; ".join(f"{name} ({shape(v)})" for name, v in variables.items()) or "no numbers"


def _ticks(variable: Variable) -> tuple[np.ndarray, int | None] | None:
    """A coordinate's values and, if it is a mesh, the axis along which they change."""
    if math.prod(variable.shape) == max(variable.shape, default=0):
        return variable.values().ravel().astype(float), None
    if len(variable.shape) == 2:
        mesh = variable.values().astype(float)
        for axis in (0, 1):
            if not np.ptp(mesh, axis=1 - axis).any():
                return mesh.take(0, axis=1 - axis), axis
    return None


def coordinates(variables: Variables) -> dict[str, tuple[str, np.ndarray, int | None]]:
    """For x, y and time, where the file has them: the variable's name, and `_ticks`."""
    named = (
        (name, _ticks(v)) for name, v in variables.items() if meaning(name) in (*SPACE, "time")
    )
    return {meaning(name): (name, *ticks) for name, ticks in named if ticks}


def choose(variables: Variables, layout: Layout, hint: Quantity | None, where: str) -> list[str]:
    """The name of the field, or those of its two components."""
    if layout.variable:
        names = [name.strip() for name in layout.variable.split(",")]
        require(len(names) <= 2, "--variable takes one name, or two for u and v")
        for name in names:
            require(
                name in variables,
                f"{where} has no variable {name!r}; it holds {listing(variables)}",
            )
        return names
    taken = {name for name, *_ in coordinates(variables).values()}
    fields = [
        name
        for name, v in variables.items()
        if name not in taken and (len(variables) == 1 or sum(n > 1 for n in v.shape) >= 2)
    ]
    if len(fields) == 1:
        return fields

    def called(*meanings: str) -> list[list[str]]:
        matches = [[name for name in fields if meaning(name) == m] for m in meanings]
        return [[m[0] for m in matches]] if all(len(m) == 1 for m in matches) else []

    options = {"vorticity": called("vorticity"), "velocity": called("u", "v") + called("velocity")}
    wanted = layout.quantity or hint
    found = (
        options[wanted]
        if wanted and options[wanted]
        else options["vorticity"] + options["velocity"]
    )
    require(fields, f"{where} holds no field, only {listing(variables)}")
    if len(found) != 1:
        raise Ambiguous(
            f"{where} holds {listing(variables)}; choose with --variable NAME, or --variable U,V"
        )
    return found[0]


def _space_order(
    variables: Variables, shape: tuple[int, ...], hdf5: bool
) -> tuple[str, str] | None:
    """Two unnamed spatial axes are (y, x), unless coordinates say otherwise or leave doubt."""
    known = coordinates(variables)
    if not {"x", "y"} <= known.keys():
        return ("y", "x")
    (_, x, along), (_, y, _) = known["x"], known["y"]
    if along is not None:
        return ("x", "y") if along == 0 else ("y", "x")
    if len(x) == len(y) and hdf5:  # Such collections mostly put x first, and NumPy users y.
        return None
    return ("x", "y") if shape == (len(x), len(y)) != (len(y), len(x)) else ("y", "x")


def name_axes(
    variables: Variables,
    name: str,
    layout: Layout,
    has_components: bool,
    expected: tuple[int, int] | None,
    where: str,
) -> list[str]:
    """A name for each axis of a variable. y, x, sensor, component and time have a meaning."""
    variable = variables[name]
    shape = variable.shape
    lead = [f"axis{number}" for number in range(len(shape))]
    held = f"{where} holds {listing({name: variable})}"
    given = (
        [axis.strip() for axis in layout.axes.split(",")] if layout.axes else variable.dims or lead
    )
    if "..." in given[:1]:
        given = [*lead[: max(0, len(shape) - len(given) + 1)], *given[1:]]
    axes = [
        meaning(axis) if meaning(axis) in (*SPACE, "time", "component", "sensor") else axis
        for axis in given
    ]
    if len({*SPACE} & {*axes}) == 1 and not layout.axes:
        # A plane such as (x, z): the one named axis keeps its place.
        rest = [a for a in axes if a not in (*SPACE, "time", "component")]
        if rest and "sensor" not in axes:
            axes[axes.index(rest[-1])] = "y" if "x" in axes else "x"
    if {"x", "y"} <= set(axes) or "sensor" in axes or layout.axes:
        require(len(axes) == len(shape), f"{held}, but --axes names {len(axes)} axes")
        require(
            len(set(axes)) == len(axes), f"{held}; --axes must give each axis a name of its own"
        )
        require(
            {"x", "y"} <= set(axes) or "sensor" in axes,
            "--axes must name x and y, as in --axes time,y,x",
        )
        pairs = [
            a for a, n in zip(axes, shape, strict=True) if n == 2 and a not in (*SPACE, "time")
        ]
        if has_components and "component" not in axes and len(pairs) == 1 and not layout.axes:
            axes[axes.index(pairs[0])] = "component"
        return axes
    require(len(shape) >= 2, f"{held}, which is not a grid")
    order = _space_order(variables, shape[-2:], bool(variable.attrs.get("hdf5")))
    if has_components and len(shape) > 2 and shape[-1] == 2 != shape[-3]:
        order = _space_order(variables, shape[-3:-1], bool(variable.attrs.get("hdf5")))
        if order:
            return [*axes[:-3], *order, "component"]
    trailing = len(shape) > 2 and shape[-3] == shape[-2] != shape[-1] and shape[-2:] != expected
    if order is None or (trailing and not coordinates(variables).keys() >= {"x", "y"}):
        example = ",".join([*("sample", "time", *lead)[: len(shape) - 2], "y", "x"])
        raise Ambiguous(
            f"{held}, and its axes are ambiguous; name them in order, as in --axes {example}"
        )
    axes[-2:] = order
    if has_components and len(shape) > 2:
        axes[-3] = "component"
    return axes
