import numpy as np
import pandas as pd
import pytest

from simr.errors import SimrError
from simr.files import Layout, open_fields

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


X, Y = np.meshgrid(0.25 * np.arange(1, 5), 0.5 * np.arange(1, 4))
U, V, ZERO, ONE = 1 + np.sin(X) * np.cos(Y), -np.cos(X) * np.sin(Y), 0 * X, 0 * X + 1
BAD = np.isin(np.arange(12), (1, 6)).reshape(3, 4)


def rows(*columns, separator=" "):
    table = np.stack(columns, -1).reshape(-1, len(columns))
    return "".join(separator.join(map(repr, row)) + "\n" for row in table.tolist())


def spoilt(value):
    return X, Y, np.where(BAD, value, U), np.where(BAD, value, V)


TECPLOT = 'TITLE = "zone 1, BLOCK"\nVARIABLES = "X"\n"Y"\n"Z"\n"U"\n"V"\n'
WHOLE = {
    "Tecplot": TECPLOT + 'ZONE T="a"\n I=4, J=3, K=1\n F=POINT\n' + rows(X, Y, ZERO, U, V),
    "Tecplot, unquoted": "variables = x,y,T,u,v\nzone i=4 j=3\n" + rows(X, Y, U + V, U, V),
    "Tecplot blocks": TECPLOT
    + "ZONE I=4, J=3, DATAPACKING=BLOCK\n"
    + rows(*np.reshape([X, Y, ZERO, U, V], (-1, 5)).T),
    "Tecplot elements": TECPLOT
    + "ZONE N=12, E=1, F=FEPOINT, ET=QUADRILATERAL\n"
    + rows(X, Y, ZERO, U, V)
    + "1 2 6 5\n",
    "Tecplot tiles": TECPLOT
    + "".join("ZONE I=4\n" + rows(*(a[j] for a in (X, Y, ZERO, U, V))) for j in range(3)),
    "ParaView": '"U:0","U:1","U:2","p","Points:0","Points:1","Points:2"\n'
    + rows(U, V, ZERO, X * Y, X, Y, ONE, separator=","),
    "ParaView, normal to y": "Points_0,Points_1,Points_2,Velocity_0,Velocity_1,Velocity_2\n"
    + rows(X, ONE, Y, U, X * Y, V, separator=","),
    "a row of units": "x y u v\nmm mm m/s m/s\n" + rows(X, Y, U, V),
    "jitter": "x y u v\n" + rows(X + 1e-9 * U, Y + 1e-9 * V, U, V),
    "a signal-to-noise ratio": rows(X, Y, U, V, 5 + U),
}
REJECTED = {
    "Insight": 'TITLE="a" VARIABLES="X mm", "Y mm", "U m/s", "V m/s", "CHC", DATASETAUXDATA '
    'Application="PIV" DATASETAUXDATA SourceImageWidth="64" ZONE I=4, J=3, F=POINT\n'
    + rows(*spoilt(300), np.where(BAD, [[-1], [0], [0]], [1, 2, 1, 4]), separator=", "),
    "OpenPIV, masked": "# x\ty\tu\tv\tflags\tmask\n" + rows(*spoilt(0), ZERO, BAD, separator="\t"),
    "OpenPIV, flagged": "# x y u v flags mask\n" + rows(*spoilt(9), BAD, ZERO),
    "OpenPIV without a header": rows(*spoilt(9), 5 + U, BAD),
    "PIVlab without a header": rows(*spoilt(9), 1 + BAD, separator=","),
    "PIVlab": "PIVlab, ASCII chart output - 01-Jan-2024\nFRAME: 1, filenames: A: a.tif & B: b.tif, "
    "conversion factor xy (px -> m): 0.5\nx [m],y [m],u [m/s],v [m/s],Vector type [-]\n"
    + rows(*spoilt(9), np.where(BAD, [[0], [2], [0]], 1), separator=","),
    "DaVis": '#DaVis 8.1.6 2D-vector 32 3 4 "position" "mm" "position" "mm" "velocity" "m/s"\n'
    + rows(*spoilt(0), separator="\t").replace(".", ","),
    "DaVis as Tecplot": 'VARIABLES = "x", "y", "Vx", "Vy", "isValid"\nZONE T="Frame 0", I=4, J=3\n'
    + rows(*spoilt(0), ~BAD),
    "ParaView": "U:0,U:1,vtkValidPointMask,Points:0,Points:1\n"
    + rows(*spoilt(0)[2:], ~BAD, X, Y, separator=","),
}


@pytest.mark.parametrize("program", WHOLE)
def test_exports_give_the_velocity_at_its_coordinates(program, tmp_path):
    assert np.array_equal(read(tmp_path, WHOLE[program]), [[U, V]])
    grid = open_fields(tmp_path / "a.csv").grid
    assert np.allclose([grid.origin, grid.spacing], (0.5, 0.25))


@pytest.mark.parametrize("program", REJECTED)
def test_rejected_vectors_are_missing(program, tmp_path):
    values = read(tmp_path, REJECTED[program], gaps=True)
    assert np.array_equal(values[0], spoilt(np.nan)[2:], equal_nan=True)
    assert open_fields(tmp_path / "a.csv", Layout(ignore_flags=True)).read().isfinite().all()


@pytest.mark.parametrize("time", ["", "SOLUTIONTIME={}"])
def test_zones_are_snapshots(time, tmp_path):
    zones = (f"ZONE I=4 J=3 {time.format(t)}\n" + rows(X, Y, ZERO, t * U, V) for t in (0.5, 2))
    assert np.array_equal(read(tmp_path, TECPLOT + "".join(zones)), [[U / 2, V], [2 * U, V]])
    times = open_fields(tmp_path / "a.csv").times
    assert times.tolist() == [0.5, 2] if time else times is None


def test_openfoam_probes(tmp_path):
    head = "# Probe 0 (0 1 0.5)\n# Probe 1 (2 3 0.5)\n#   Probe   0   1\n#   Time\n"
    (tmp_path / "U").write_text(
        head + "10   (1 2 0)  (3 4 0)\n10.5   (5 6 0)  (-1e+300 -1e+300 0)\n"
    )
    file = open_fields(tmp_path / "U", scattered=True)
    expected = [[[1, 3], [2, 4]], [[5, np.nan], [6, np.nan]]]
    assert np.array_equal(file.read(gaps=True)[:, :, 0], expected, equal_nan=True)
    assert file.positions.tolist() == [[0, 1], [2, 3]] and file.times.tolist() == [10, 10.5]
    assert read(tmp_path, head + "10 1 2\n11 3 4\n").tolist() == [[[[1, 2]]], [[[3, 4]]]]


def test_a_table_of_readings_takes_its_positions_in_their_order(tmp_path):
    (tmp_path / "a.csv").write_text("t,p1,p2,p3\n0,1,2,3\n0.5,4,5,6\n")
    (tmp_path / "xy.csv").write_text("name,y,x\nc,0,3\nb,1,2\na,2,1\n")
    file = open_fields(tmp_path / "a.csv", positions=tmp_path / "xy.csv")
    assert file.read().flatten().tolist() == [1, 2, 3, 4, 5, 6] and file.times.tolist() == [0, 0.5]
    assert file.positions.tolist() == [[3, 0], [2, 1], [1, 2]]
    with pytest.raises(SimrError, match=r"3 sensors, but --positions has 2"):
        open_fields(tmp_path / "a.csv", positions=np.ones((2, 2)))


def test_a_grid_of_numbers_with_its_coordinates_around_it(tmp_path):
    text = pd.DataFrame(U, Y[:, 0], X[0])[::-1].to_csv()
    assert np.array_equal(read(tmp_path, text)[0, 0], U)
    assert np.array_equal(read(tmp_path, "V1 V2 V3 V4\n" + rows(*U.T))[0, 0], U)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("east north speed heading\n" + rows(X, Y, U, V), "names no x"),
        (rows(X, Y, ZERO, U, V), "add a header"),
        (rows(np.where(BAD, np.nan, X), Y, U, V), "without a position"),
        ("x y u v mask\n" + rows(*spoilt(0), ~BAD), "may mean the opposite"),
        (TECPLOT + "ZONE I=4, J=4\n" + rows(X, Y, ZERO, U, V), "12 points.*16"),
        (WHOLE["Tecplot blocks"].replace("J=3", "J=3 VARLOCATION=([4,5]=CELLCENTERED)"), "nodes"),
        ("x y z u v\n" + rows(X, Y, ZERO, U, V) + rows(X, Y, ONE, U, V), "one plane"),
    ],
)
def test_what_is_not_understood_is_refused(text, cause, tmp_path):
    with pytest.raises(SimrError, match=cause):
        read(tmp_path, text)
