"""Text files: a grid of numbers, or columns of positions and values."""

import csv
import re
from pathlib import Path

import numpy as np

from simr.errors import SimrError, require
from simr.files.names import meaning
from simr.files.variable import Variable

_MISSING = {"", "na", "n/a", "#n/a", "null"}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def _separator(line: str) -> str:
    """The separator of a line of data. Commas are decimal marks if anything else separates."""
    for mark in ";\t|":
        if mark in line.strip():
            return mark
    spaced = len(line.split()) > 1 and not re.search(r",\s|\s,|,\S*,", line)
    return " " if spaced or "," not in line else ","


def _cells(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def _number(cell: str) -> float | None:
    if cell.lower() in _MISSING:
        return np.nan
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def _is_data(cells: list[str]) -> bool:
    return all(_number(cell) is not None for cell in cells)


def _header(lines: list[str], separator: str) -> list[str] | None:
    """The nearest line above the data that names x and y."""
    for line in reversed(lines):
        line = re.sub(r"^\W*variables\s*=", "", line.lstrip("#% "), flags=re.IGNORECASE)
        for mark in (separator, ",", " "):
            names = _cells(re.sub(r"\s+(?=[\[(])", "", line) or " ", mark)
            if {"x", "y"} <= {meaning(name) for name in names}:
                return names
    return None


def _table(path: Path) -> tuple[np.ndarray, list[str] | None]:
    """A file's numbers and, if it names x and y, its header."""
    text = path.read_text("utf-8-sig", errors="replace")
    require("\0" not in text, f"{path} is not UTF-8 text (UTF-16, perhaps); save it as UTF-8")
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;|"\x1a')]
    numeric = [
        line for _, line in lines if re.match(r"[\s\"',;|+−.-]*(\d|nan)", line, re.IGNORECASE)
    ]
    require(numeric, f"{path} holds no rows of numbers")
    separator = _separator(numeric[len(numeric) // 2])
    rows = [
        (n, _cells(line, separator)) for n, line in lines if not re.match(r"\s*(#(?!N/A)|%)", line)
    ]
    start = next((place for place, (_, cells) in enumerate(rows) if _is_data(cells)), None)
    if start is None:
        cell = next(cell for cell in _cells(numeric[-1], separator) if _number(cell) is None)
        raise SimrError(f"{path} holds no row of numbers alone: {cell!r} is not a number")
    rows = rows[start:]
    above = [line for n, line in lines if n < rows[0][0]]
    for line in above[-1:]:
        cells = _cells(line, separator)
        words = [cell for cell in cells if _number(cell) is None]
        spoilt = len(cells) == len(rows[0][1]) and 2 * len(words) < sum(map(bool, cells))
        require(
            not spoilt or line.lstrip()[0] in "#%",
            f"{path}, line {rows[0][0] - 1}: {words[:1]} is not a number",
        )
    width, dotted = len(rows[0][1]), any("." in cell for _, cells in rows for cell in cells)
    for n, cells in rows:
        for cell in cells:
            require(_number(cell) is not None, f"{path}, line {n}: {cell!r} is not a number")
            require(
                not (dotted and _GROUPED.fullmatch(cell)),
                f"{path}, line {n}: the comma in {cell!r} may mark thousands or decimals; save "
                "without thousands marks",
            )
        require(
            len(cells) == width,
            f"{path}, line {n}: {len(cells)} values, but line {rows[0][0]} has {width}",
        )
    values = np.array([[_number(cell) for cell in cells] for _, cells in rows], dtype=float)
    while values.shape[1] > 1 and not any(cells[values.shape[1] - 1] for _, cells in rows):
        values = values[:, :-1]
    return values, _header(above, separator)


def _fills_grid(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the points are most of an evenly spaced grid."""
    axes = np.unique(x), np.unique(y)
    if min(map(len, axes)) < 2 or len(axes[0]) * len(axes[1]) > 2 * len(
        np.unique([x, y], axis=1).T
    ):
        return False
    return all(np.allclose(np.diff(axis), np.diff(axis).mean(), rtol=0.05, atol=0) for axis in axes)


def _columns(path: Path, columns: dict[str, np.ndarray]) -> dict[str, Variable]:
    """Put each row in its place. Places that no row fills are NaN."""
    keys = {meaning(name): name for name in columns if meaning(name) in ("time", "y", "x")}
    where: dict[str, np.ndarray] = {
        key: columns.pop(keys[key]) for key in ("time", "y", "x") if key in keys
    }
    require(
        all(np.isfinite(v).all() for v in where.values()), f"{path} has rows without a position"
    )
    if not _fills_grid(where["x"], where["y"]):
        points, number = np.unique([where.pop("x"), where.pop("y")], axis=1, return_inverse=True)
        where["sensor"] = number.ravel()
    axes = {key: np.unique(values, return_inverse=True) for key, values in where.items()}
    index, shape = tuple(i for _, i in axes.values()), [len(ticks) for ticks, _ in axes.values()]
    flat = np.ravel_multi_index(index, shape)
    require(
        len(np.unique(flat)) == len(flat),
        f"{path} lists a position twice; for several frames, add a column t",
    )
    found = {key: Variable.of(ticks, (key,)) for key, (ticks, _) in axes.items() if key != "sensor"}
    if "sensor" in axes:
        found |= {
            "x": Variable.of(points[0], ("sensor",)),
            "y": Variable.of(points[1], ("sensor",)),
        }
    for name, values in columns.items():
        array = np.full(shape, np.nan)
        array[index] = values
        found[name] = Variable.of(array, tuple(axes))
    return found


def read_text(path: Path) -> dict[str, Variable]:
    """A grid becomes `array`; columns become variables with named axes.

    Without a header, columns are x, y and a scalar, or x, y, u, v and extras.
    """
    values, names = _table(path)
    width = values.shape[1]
    if names is None:
        if np.isnan(values[0, 0]) and np.array_equal(values[0, 1:], np.arange(width - 1)):
            values = values[1:, 1:]  # The row and column numbers that pandas adds.
        if not (3 <= width < len(values) and _fills_grid(values[:, 0], values[:, 1])):
            return {"array": Variable.of(values)}
        extras = [f"column{number + 1}" for number in range(4, width)]
        names = ["x", "y", "value"] if width == 3 else ["x", "y", "u", "v", *extras]
    while len(names) > width and not names[-1]:
        names.pop()
    require(
        len(names) >= width,
        f"{path} names {len(names)} columns but has {width}; check the separator and decimal mark",
    )
    named = [name for name in names if name]
    require(len(set(named)) == len(named), f"{path} has two columns of one name")
    return _columns(
        path, {name: column for name, column in zip(names, values.T, strict=False) if name}
    )
