"""Text files: a grid of numbers, or columns of positions and values."""

import csv
import re
from itertools import dropwhile
from pathlib import Path

import numpy as np

from simr.errors import SimrError, require
from simr.files.names import meaning
from simr.files.variable import Variable

_MISSING = {"", "na", "n/a", "#n/a", "null"}
#: A spreadsheet's #N/A or #DIV/0! does not start a comment.
_COMMENT = re.compile(r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))")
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


def _header(line: str, separator: str) -> list[str] | None:
    """The names in a line, if x and y are among them."""
    line = re.sub(r"^\W*variables\s*=", "", line.lstrip("#% "), flags=re.IGNORECASE)
    for mark in (separator, ",", " "):
        names = _cells(re.sub(r"\s+(?=[\[(])", "", line) or " ", mark)
        if {"x", "y"} <= {meaning(name) for name in names}:
            return names
    return None


def _is_data(cells: list[str]) -> bool:
    """Whether a row is mostly numbers. A title is not; a row with spoilt numbers is."""
    filled = [cell for cell in cells if cell]
    words = [cell for cell in filled if _number(cell) is None]
    numeric = len(filled) - sum(not re.fullmatch(r"\W*\d[\d\WeE]*", word) for word in words)
    return not words or numeric > max(1, len(filled) / 2)


def _rows(path: Path) -> tuple[list[tuple[int, list[str]]], list[str] | None]:
    """The numbered rows of data, and the nearest header above them that names x and y."""
    text = path.read_text("utf-8-sig", errors="replace")
    require("\0" not in text, f"{path} is not UTF-8 text (UTF-16, perhaps); save it as UTF-8")
    lines = {n: line for n, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;|"\x1a')}
    numeric = [
        line for line in lines.values() if not _COMMENT.match(line) and re.search(r"\d", line)
    ]
    require(numeric, f"{path} holds no rows of numbers")
    separator = _separator(numeric[len(numeric) * 2 // 3])
    rows = [(n, _cells(line, separator)) for n, line in lines.items() if not _COMMENT.match(line)]
    rows = list(dropwhile(lambda row: not _is_data(row[1]), rows))
    require(
        rows, f"{path} holds no rows of numbers that can be read, only such as {numeric[-1][:60]!r}"
    )
    headers = (_header(lines[n], separator) for n in range(rows[0][0] - 1, 0, -1) if n in lines)
    return rows, next(filter(None, headers), None)


def _table(path: Path) -> tuple[np.ndarray, list[str] | None]:
    """A file's numbers and header, without empty trailing columns or named columns of words."""
    rows, names = _rows(path)
    lines, width = [n for n, _ in rows], len(rows[0][1])
    for n, cells in rows:
        if len(cells) != width:
            raise SimrError(
                f"{path}, line {n}: {len(cells)} values, but line {lines[0]} has {width}"
            )
    columns = list(zip(*(cells for _, cells in rows), strict=True))
    while len(columns) > len([*filter(None, names or "x")]) and not any(columns[-1]):
        columns.pop()
    if names:
        require(
            len(names) >= len(columns),
            f"{path} names {len(names)} columns but has {len(columns)}; check the separator and "
            "the decimal mark",
        )
        kept = [
            (name, column)
            for name, column in zip(names, columns, strict=False)
            if name
            and (
                meaning(name) in ("x", "y", "u", "v")
                or any(_number(c) is not None for c in column if c)
            )
        ]
        names, columns = [name for name, _ in kept], [column for _, column in kept]
    dotted = any("." in cell for column in columns for cell in column)
    top = [column[0] for column in columns if column[0]]
    if dotted and not names and len(top) > 1 and top == [*map(str, range(len(top)))]:
        # The column numbers that pandas adds, and its row numbers below an empty corner.
        lines, columns = lines[1:], [column[1:] for column in columns if column[0]]
    values = [[_number(cell) for cell in column] for column in columns]
    for column, numbers in zip(columns, values, strict=True):
        for n, cell, number in zip(lines, column, numbers, strict=True):
            if number is None:
                raise SimrError(f"{path}, line {n}: {cell!r} is not a number")
            if dotted and "," in cell and _GROUPED.fullmatch(cell):
                raise SimrError(
                    f"{path}, line {n}: the comma in {cell!r} may mark thousands or decimals; save "
                    "without thousands marks"
                )
    return np.array(values, dtype=float).T, names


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
        if not (3 <= width < len(values) and _fills_grid(values[:, 0], values[:, 1])):
            return {"array": Variable.of(values)}
        extras = [f"column{number + 1}" for number in range(4, width)]
        names = ["x", "y", "value"] if width == 3 else ["x", "y", "u", "v", *extras]
    require(len(set(names)) == len(names), f"{path} has two columns of one name")
    return _columns(path, dict(zip(names, values.T, strict=True)))
