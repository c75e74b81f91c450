"""What the columns of a text file mean, in the dialects of the programs that write them."""

import math
import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from simr.errors import SimrError, require
from simr.files.names import meaning
from simr.files.text import Table, read_lines, read_table
from simr.files.variable import Variable, Variables, is_even

Columns = dict[str, np.ndarray]
#: Tecplot's list of names, which runs over any number of lines up to the next keyword.
_VARIABLES = re.compile(r'\bvariables\s*=((?:(?!\b(?:zone|datasetaux))(?:"[^"]*"|[^"]))*)', re.I)
_NUMERIC = re.compile(r'[\s"]*[-+−]?[.,]?\d')
#: Positions that differ by less than this share of the grid's spacing are one line of it.
_JITTER = 0.01


def _data_start(lines: list[str]) -> int:
    """The first line that starts with a number."""
    return next((n for n, line in enumerate(lines) if _NUMERIC.match(line)), len(lines))


def _named(path: Path, table: Table) -> Columns:
    names = table.names or []
    if "Points_0" in names:  # ParaView's spreadsheet view.
        names = [re.sub(r"_(?=[012]$)", ":", name) for name in names]
    require(len(set(names)) == len(names), f"{path} has two columns of one name")
    return dict(zip(names, table.columns, strict=True))


def _zone(path: Path, lines: list[str], skipped: int, names: list[str]) -> Columns:
    """One zone of a Tecplot file, with its time as a column."""
    start = _data_start(lines)
    head = re.sub(r'"[^"]*"', "_", " ".join(lines[:start])).upper().partition("ZONE")[2]
    for feature in re.findall(r"CELLCENTERED|VARSHARELIST|PASSIVEVARLIST|\bD\s*=\s*\(", head):
        raise SimrError(f"{path} uses Tecplot's {feature}; export all variables at the nodes")
    stated = dict(re.findall(r"(\w+)\s*=\s*([\w.+-]+)", head))
    nodes = int(stated.get("N", stated.get("NODES", 0)))  # Elements follow these, and are skipped.
    count = nodes or ("I" in stated) * math.prod(int(stated.get(key, 1)) for key in "IJK")
    if "BLOCK" in stated.get("F", "") + stated.get("DATAPACKING", ""):
        words = " ".join(lines[start:]).replace(",", " ").split()
        words = words[: nodes * len(names) or None]
        require(len(words) == count * len(names), f"{path} has a BLOCK of the wrong length")
        table = Table([], names, [*np.array(words, float).reshape(len(names), count)])
    else:
        table = read_table(path, lines[start:][: nodes or None], skipped + start, names)
    rows = len(table.columns[0])
    require(count in (0, rows), f"{path} has a zone of {rows} points, but its header says {count}")
    time = (
        {"time": np.full(rows, float(stated["SOLUTIONTIME"]))} if "SOLUTIONTIME" in stated else {}
    )
    return time | _named(path, table)


def _tecplot(path: Path, lines: list[str], listed: str) -> Columns:
    """Zones at the same points are snapshots, and others are parts of one."""
    listed = re.sub(r"\s+(?=[\[(])", " " if '"' in listed else "", listed)
    names = re.findall(r'"([^"]*)"' if '"' in listed else r"([^\s,;']+)", listed)
    body = "".join(lines[_data_start(lines) :])
    several = "Z" in body or "z" in body  # Far quicker than to search each line.
    starts = [n for n, line in enumerate(lines * several) if re.match(r"\s*zone\b", line, re.I)]
    bounds = zip([0, *starts[1:]], [*starts[1:], None], strict=True)
    zones = [_zone(path, lines[start:stop], start, names) for start, stop in bounds]
    if len(zones) == 1:
        return zones[0]
    require(all(z.keys() == zones[0].keys() for z in zones), f"{path} has zones with other columns")
    columns = {name: np.concatenate([zone[name] for zone in zones]) for name in zones[0]}
    places = [name for name in columns if meaning(name) in ("x", "y", "z", "time")]
    if all(np.array_equal(zone[name], zones[0][name]) for zone in zones for name in places):
        columns = {name: column for name, column in columns.items() if name != "time"}
        columns["zone"] = np.repeat(np.arange(len(zones)), len(zones[0][names[0]]))
    return columns


def _probes(path: Path, lines: list[str], places: list[str]) -> Columns:
    """OpenFOAM's probes: a row is a time, then a number or a vector in brackets for each."""
    bare = ["" if "#" in line else line.replace("(", " ").replace(")", " ") for line in lines]
    time, *columns = read_table(path, bare).columns
    require(len(columns) in (len(places), 3 * len(places)), f"{path} does not match its probes")
    values = np.stack(columns, 1).reshape(len(time) * len(places), -1)
    values[values < -1e299] = np.nan  # A probe outside the mesh.
    name = path.stem if meaning(path.stem) == "vorticity" else "U"
    names = ["value"] if values.shape[1] == 1 else [f"{name}:{part}" for part in range(3)]
    where = np.tile(np.loadtxt(places, ndmin=2), (len(time), 1))
    found = dict(zip([*"xyz", *names], [*where.T, *values.T], strict=True))
    return found | {"time": time.repeat(len(places))}


def _lines(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The evenly spaced lines that positions lie on, if they do, and the line of each."""
    ticks = np.unique(values)
    gaps = np.diff(ticks)
    slack = _JITTER * gaps.max(initial=0)
    ticks = ticks[np.append(True, gaps > slack)]
    index = np.searchsorted(ticks, values, "right") - 1
    return (ticks, index) if is_even(ticks) and (values - ticks[index]).max() <= slack else None


@lru_cache(maxsize=1)
def _places(x_bytes: bytes, y_bytes: bytes) -> tuple[Variables, dict[str, int], np.ndarray]:
    """The coordinates and the axes of the points, and each row's place among them.

    The files of a series share their points, so the arguments are bytes, which can be cached.
    """
    x, y = np.frombuffer(x_bytes), np.frombuffer(y_bytes)
    if (along_x := _lines(x)) and (along_y := _lines(y)):
        (xs, column), (ys, row) = along_x, along_y
        index = row * len(xs) + column
        if len(xs) * len(ys) < 2 * len(np.unique(index)):  # The points are most of the grid.
            ticks = {"y": Variable.of(ys, ("y",)), "x": Variable.of(xs, ("x",))}
            return ticks, {"y": len(ys), "x": len(xs)}, index
    points, index = np.unique(x + 1j * y, return_inverse=True)
    ticks = {"x": Variable.of(points.real, ("sensor",)), "y": Variable.of(points.imag, ("sensor",))}
    return ticks, {"sensor": len(points)}, index


def _placed(path: Path, columns: Columns) -> Variables:
    """Put each row in its place. Places that no row fills are NaN."""
    keys = {meaning(name): name for name in sorted(columns, key=lambda n: "time" in n.lower())}
    for axis in "xy":
        require(
            axis in keys or {"x", "y", "z"} - keys.keys() == {axis},
            f"the header of {path} names no {axis} among {', '.join(columns)[:200]}; call the "
            "positions x and y, or remove the header from a grid of numbers",
        )
    axes: list[str] = [key for key in ("zone", "time", "x", "y", "z") if key in keys]
    if len(axes) == len(columns) and axes[-3:] == [*"xyz"]:  # Then z is the value.
        axes.pop()
    where, plane = {key: columns.pop(keys[key]) for key in axes}, "xy"
    require(
        all(np.isfinite(v).all() for v in where.values()), f"{path} has rows without a position"
    )
    if "z" in where:  # A slice may be normal to any axis.
        spans = {key: np.ptp(where[key]) if key in where else -1 for key in "zyx"}
        plane = {"z": "xy", "y": "xz", "x": "zy"}[min(spans, key=spans.__getitem__)]
    found, sizes, index = _places(*(where[key].astype(float).tobytes() for key in plane))
    if keys.get("time") == "T" and ("zone" in where or np.bincount(index).max() == 1):
        columns["T"] = where.pop("time")  # With each point listed once, it is a temperature.
    for key in sorted(where.keys() & {"time", "zone"}):
        ticks, number = np.unique(where[key], return_inverse=True)
        index = number * math.prod(sizes.values()) + index
        found, sizes = found | {key: Variable.of(ticks, (key,))}, {key: len(ticks)} | sizes
    size, shape = math.prod(sizes.values()), tuple(sizes.values())
    require(size <= max(2**24, 16 * len(index)), f"the points in {path} move from time to time")
    if np.bincount(index).max() > 1:
        raise SimrError(
            f"{path} lists a position twice; give one plane, and for several frames a column t of "
            "numbers"
        )
    arrays = np.full((len(columns), size), np.nan)
    for array, values in zip(arrays, columns.values(), strict=True):
        array[index] = values
    return found | {
        name: Variable.of(array.reshape(shape), tuple(sizes), {"plane": plane})
        for name, array in zip(columns, arrays, strict=True)
    }


def _unnamed(path: Path, columns: list[np.ndarray], davis: bool) -> Columns | None:
    """Columns without a header: x, y and a scalar, or x, y, u, v and extras."""
    if not 3 <= len(columns) < len(columns[0]):
        return None
    placed = np.isfinite(columns[0]) & np.isfinite(columns[1])
    x, y = columns[0][placed], columns[1][placed]
    if len(x) < 4 or "sensor" in _places(x.tobytes(), y.tobytes())[1]:
        counts = len(np.unique(x)), len(np.unique(y))
        if min(counts) < 3 or math.prod(counts) != len(x):  # Nor is it a stretched grid.
            return None
    if len(columns) == 3:
        return dict(zip(("x", "y", "value"), columns, strict=True))
    if len(columns) > 4 and np.ptp(columns[2]) == 0 < np.ptp(columns[3]):
        require(davis, f"the third column of {path} is constant; add a header, such as x y z u v")
        columns = [*columns[:2], *columns[3:]]
    names = ["x", "y", "u", "v", *(f"column{n + 1}" for n in range(4, len(columns)))]
    found = dict(zip(names, columns, strict=True))
    # Programs disagree on whether 0 or 1 accepts a vector, so a flag's commonest value does.
    flags = [c.astype(int) + 3 for c in columns[4:] if (c.clip(-3, 3).round() == c).all()]
    accepted = [flag == np.bincount(flag).argmax() for flag in flags]
    return found | ({"valid": np.all(accepted, 0)} if flags else {})


def _matrix(columns: list[np.ndarray]) -> Variables:
    """A grid of numbers. Its first row may number the columns, or hold x beside an empty corner."""
    values = np.stack(columns, 1)
    if np.isnan(values[0, 0]) and is_even(values[0, 1:]) and is_even(values[1:, 0]):
        ticks = {"x": Variable.of(values[0, 1:], ("x",)), "y": Variable.of(values[1:, 0], ("y",))}
        return ticks | {"array": Variable.of(values[1:, 1:])}
    numbered = len(columns) > 1 and np.array_equal(values[0], np.arange(len(columns)))
    return {"array": Variable.of(values[1:] if numbered and (values % 1).any() else values)}


def _is_numbered(names: list[str]) -> bool:
    """Whether names only count columns, as V1, V2, V3 do."""
    stems = {re.sub(r"\d+$", "#", name) for name in names}
    return len(stems) == 1 and stems.pop().endswith("#")


def read_text(path: Path) -> Variables:
    """A grid of numbers becomes `array`; columns become variables with named axes."""
    lines = read_lines(path)
    head = "\n".join(lines[: _data_start(lines)])
    davis = bool(re.search(r'#\s*DaVis|ZONE T="Frame|Velocity u \[', head))
    if listed := _VARIABLES.search(head):
        columns = _tecplot(path, lines, listed[1])
    elif places := re.findall(r"^#\s*Probe\s+\d+\s*\((.*?)\)", head, re.M):
        columns = _probes(path, lines, places)
    elif not (table := read_table(path, lines)).names or _is_numbered(table.names):
        columns = _unnamed(path, table.columns, davis) or {}
        if not columns:
            return _matrix(table.columns)
    elif meaning(table.names[0]) == "time" and _is_numbered(table.names[1:]):
        readings = Variable.of(np.stack(table.columns[1:], 1), ("time", "sensor"))
        return {"time": Variable.of(table.columns[0], ("time",)), "array": readings}
    else:
        columns = _named(path, table)
    known = {meaning(name): column for name, column in columns.items()}
    if "chc" in known:  # Insight's 0 is a vector that it has blanked.
        columns["valid"] = known["chc"] > 0
    elif davis and {"u", "v"} <= known.keys() and "valid" not in known:
        columns["valid"] = (known["u"] != 0) | (known["v"] != 0)  # Not computed.
    return _placed(path, columns)


def read_points(path: Path) -> np.ndarray:
    """The rows of a text file of positions, in their order. A header picks x and y."""
    table = read_table(path, read_lines(path))
    known = (
        {meaning(name): column for name, column in _named(path, table).items()}
        if table.names
        else {}
    )
    named = {"x", "y"} <= known.keys()
    return np.stack([known["x"], known["y"]] if named else table.columns, 1)
