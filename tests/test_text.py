import numpy as np
import pandas as pd
import pytest

from simr.errors import SimrError
from simr.files import open_fields

GRID = np.array([[0.5, -1.25, 3.0], [2.5, 1e-3, -4.75]])
ROWS = [
    (x, y, GRID[j, i], 2 * GRID[j, i])
    for j, y in enumerate((0.0, 0.5))
    for i, x in enumerate((1.0, 1.5, 2.0))
]
COLUMNS = "x,y,u,v\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
NUMBERS = "".join(",".join(map(str, row)) + "\n" for row in GRID)
SAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: "  " + text.replace(",", "   "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": lambda text: text.replace(",", " ").replace(".", ","),
    "upper case": str.upper,
    "title and empty rows": lambda text: (
        "Run 7, 20 °C\n\n" + text.replace("\n", "\n,,,\n", 2) + "\n\n"
    ),
    "comments": lambda text: "# " + text if text[0] == "x" else "% made by hand\n" + text,
    "units": lambda text: text.replace(
        "x,y,u,v", '"x [mm]","y [mm]","Velocity u [m/s]","Velocity v [m/s]"'
    ),
    "no header": lambda text: text.removeprefix("x,y,u,v\n"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
}


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    return open_fields(tmp_path / "a.csv", scattered=True).read(**options).numpy()


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(way, tmp_path):
    assert np.array_equal(read(tmp_path, SAVED[way](COLUMNS))[0], [GRID, 2 * GRID])
    assert np.array_equal(read(tmp_path, SAVED[way](NUMBERS))[0, 0], GRID)


def test_the_order_of_rows_and_columns_does_not_matter(tmp_path):
    table = pd.DataFrame(ROWS, columns=list("xyuv"))[["v", "y", "u", "x"]].iloc[::-1]
    assert np.array_equal(read(tmp_path, table.to_csv())[0], [GRID, 2 * GRID])
    assert np.array_equal(
        read(tmp_path, table.assign(note="checked").to_csv())[0], [GRID, 2 * GRID]
    )
    for index in (True, False):
        assert np.array_equal(read(tmp_path, pd.DataFrame(GRID).to_csv(index=index))[0, 0], GRID)


def test_an_absent_row_is_a_gap(tmp_path):
    values = read(tmp_path, COLUMNS.replace("1.5,0.0,-1.25,-2.5\n", ""), gaps=True)
    assert np.isnan(values[0, :, 0, 1]).all() and np.isnan(values).sum() == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (COLUMNS.replace("3.0", "oops"), "line 4: 'oops'"),
        (NUMBERS.replace("3.0", "oops"), "line 1"),
        (COLUMNS.replace(",6.0", ""), "line 4: 3 values"),
        (COLUMNS + "1.0,0.0,5,5\n", "twice"),
        ("1.5;1,234\n2.5;3\n", "thousands"),
        (NUMBERS.replace("0.5", "#DIV/0!"), "line 1: '#DIV/0!'"),
        ("x,y,u,v\n", "no rows"),
    ],
)
def test_damage_is_named(text, cause, tmp_path):
    with pytest.raises(SimrError, match=cause):
        read(tmp_path, text)


def test_utf16_is_named(tmp_path):
    with pytest.raises(SimrError, match="UTF-8"):
        read(tmp_path, COLUMNS, "utf-16")
