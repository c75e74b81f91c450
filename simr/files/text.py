"""Lines of text as a table of numbers, and the names above it."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np

from simr.errors import SimrError, require
from simr.files.names import is_known, meaning

_MISSING = {"", "na", "n/a", "#n/a", "null"}
#: A spreadsheet's #N/A or #DIV/0! does not start a comment.
_COMMENT = re.compile(r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_BLANK = ' \t,;|"\x1a'


@dataclass(frozen=True)
class Table:
    """The lines above the data, the header among them if there is one, and the columns."""

    above: list[str]
    names: list[str] | None
    columns: list[np.ndarray]


def read_lines(path: Path) -> list[str]:
    """The lines of a UTF-8 file."""
    text = path.read_bytes().decode("utf-8-sig", errors="replace")
    require("\0" not in text, f"{path} is not UTF-8 text (UTF-16, perhaps); save it as UTF-8")
    return text.splitlines()


def _separator(line: str) -> str:
    """The separator of a line of data. Commas are decimal marks if anything else separates."""
    for mark in ";\t|":
        if mark in line.strip():
            return " " if re.search(r"[\d.] +[-+\d]", line) and mark == "\t" else mark
    spaced = len(line.split()) > 1 and not re.search(r",\s|\s,|,\S*,", line)
    return " " if spaced or "," not in line else ","


def _cells(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    return [*map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))]


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan if cell.lower() in _MISSING else None


def _has_content(line: str) -> bool:
    return bool(line.strip(_BLANK)) and not _COMMENT.match(line)


def _is_data(line: str, separator: str) -> bool:
    """Whether a row is mostly numbers. A title is not; a row with spoilt numbers is."""
    filled = [cell for cell in _cells(line, separator) if cell]
    words = [cell for cell in filled if _number(cell) is None]
    numeric = len(filled) - sum(not re.fullmatch(r"\W*\d[\d\WeE]*", word) for word in words)
    return not words or numeric > max(1, len(filled) / 2)


@lru_cache(maxsize=64)
def _header(line: str, separator: str, width: int) -> tuple[int, list[str]]:
    """How much a line looks like the header of `width` columns, from 0 to 2, and its names."""
    bare, best = re.sub(r"\s+(?=[\[(])", "", line.lstrip("#% ")) or " ", (0, [""])
    for mark in dict.fromkeys((separator, ",", " ")):
        names = _cells(bare, mark)
        known, filled = sum(map(is_known, names)), len([*filter(None, names)])
        fits = len(names) >= width >= filled > 1 and mark == separator
        if {"x", "y"} <= {*map(meaning, names)} and (filled <= width or 2 * known > filled):
            return 2, names
        if 2 * known > filled > 1 or (fits and (known > 1 or not _COMMENT.match(line))):
            best = max(best, (1, names), key=lambda found: found[0])
    return best


def _repaired(
    path: Path, rows: dict[int, list[str]], names: list[str] | None
) -> list[np.ndarray | None]:
    """The columns of rows that NumPy refused. A named column of words is None."""
    (first, top), columns = next(iter(rows.items())), list[np.ndarray | None]()
    for n, cells in rows.items():
        if len(cells) != len(top):
            raise SimrError(
                f"{path}, line {n}: {len(cells)} values, but line {first} has {len(top)}"
            )
    words = list(zip(*rows.values(), strict=True))
    while len(words) > len([*filter(None, names or "x")]) and not any(words[-1]):
        words.pop()
    dotted = any("." in cell for column in words for cell in column)
    for name, column in zip([*(names or ()), *[None] * len(words)], words, strict=False):
        numbers = [_number(cell) for cell in column]
        idle = name is not None and meaning(name) not in ("x", "y", "u", "v")
        if idle and all(x is None for x, cell in zip(numbers, column, strict=True) if cell):
            columns.append(None)
            continue
        for n, cell, number in zip(rows, column, numbers, strict=True):
            if number is None:
                raise SimrError(f"{path}, line {n}: {cell!r} is not a number")
            if dotted and "," in cell and _GROUPED.fullmatch(cell):
                raise SimrError(
                    f"{path}, line {n}: the comma in {cell!r} may mark thousands or decimals; save "
                    "without thousands marks"
                )
        columns.append(np.array(numbers))
    return columns


def read_table(
    path: Path, lines: list[str], skipped: int = 0, names: list[str] | None = None
) -> Table:
    """The table in `lines`, which follow `skipped` others. `names` stand in for a header."""
    late = len(lines) * 2 // 3
    rows = (line for line in chain(lines[late:], lines[late::-1]) if _has_content(line))
    typical = next((line for line in rows if re.search(r"\d", line)), "")
    separator = _separator(typical)
    data = (n for n, line in enumerate(lines) if _has_content(line) and _is_data(line, separator))
    start = next(data, len(lines))
    example = f" that can be read, only such as {typical[:60]!r}" if typical else ""
    require(start < len(lines), f"{path} holds no rows of numbers{example}")
    above, body = [line for line in lines[:start] if line.strip(_BLANK)], lines[start:]
    if names is None and above:
        width = len(_cells(body[0].rstrip(_BLANK[:-2]), separator))
        found = [_header(line, separator, width) for line in reversed(above)]
        score, header = next((f for f in found if f[0] == 2), found[0])
        names = header if score else None

    columns: list[np.ndarray | None] = []
    with suppress(ValueError):
        plain = body
        if separator != "," and "," in typical and "." not in (text := "\n".join(body)):
            plain = text.replace(",", ".").split("\n")
        delimiter = None if separator == " " else separator
        columns = [*np.loadtxt(plain, delimiter=delimiter, comments=None, quotechar='"', ndmin=2).T]
    if not columns:
        numbered = enumerate(body, skipped + start + 1)
        cells = {n: _cells(line, separator) for n, line in numbered if _has_content(line)}
        columns = _repaired(path, cells, names)
    if names is None:
        return Table(above, None, [column for column in columns if column is not None])
    require(
        len(names) >= len(columns),
        f"{path} names {len(names)} columns but has {len(columns)}; check the header, the "
        "separator and the decimal mark",
    )
    kept = [
        (n, column) for n, column in zip(names, columns, strict=False) if n and column is not None
    ]
    return Table(above, [name for name, _ in kept], [column for _, column in kept])
