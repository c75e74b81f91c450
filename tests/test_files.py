import h5py
import numpy as np
import pytest
import scipy.io
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import simr
from simr.errors import SimrError
from simr.files import Grid, Layout, Output, open_fields, writing
from simr.files.variable import slabs

FIELDS = np.random.default_rng(0).normal(size=(3, 4, 5, 7))  # sample, time, y, x
U, V, Y, X = FIELDS, FIELDS[::-1] * 2, 0.5 * np.arange(5), 1 + 0.25 * np.arange(7)


def read(source, **layout):
    file = open_fields(source, Layout(**layout))
    values = file.read().reshape(*file.lead.values(), file.channels, *file.shape).numpy()
    return values if file.channels == 2 else values[..., 0, :, :]


def hdf5(path, arrays, **options):
    with h5py.File(path, "w", **options) as file:
        file.update(arrays)


WRITERS = {
    "a.npy": lambda path: np.save(path, np.asfortranarray(FIELDS).astype(">f8")),
    "a.npz": lambda path: np.savez_compressed(path, field=FIELDS, t=np.arange(4), nu=0.1),
    "a.NC": lambda path: xr.DataArray(
        FIELDS.transpose(0, 3, 2, 1), dims=("s", "X", "Y", "t"), name="w"
    ).to_netcdf(path),
    "classic.nc": lambda path: xr.DataArray(FIELDS, name="w").to_netcdf(path, engine="scipy"),
    "a.h5": lambda path: hdf5(path, {"group/field": FIELDS}),
    "v5.mat": lambda path: scipy.io.savemat(
        path, {"Omega": FIELDS, "note": "text", "t": np.arange(4.0)}
    ),
    "v73.mat": lambda path: hdf5(path, {"Omega": FIELDS.T}, userblock_size=512),
    "a.pt": lambda path: torch.save({"w": torch.tensor(FIELDS), "step": 3}, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_array_and_refuses_damage(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    assert np.array_equal(read(path), FIELDS)
    damaged = tmp_path / f"cut-{name}"
    damaged.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(SimrError, match="corrupt"):
        read(damaged)


def test_ambiguity_lists_the_contents_and_the_option(tmp_path):
    torch.save({"x": torch.tensor(U[0]), "y": torch.tensor(V[0])}, tmp_path / "a.pt")
    with pytest.raises(SimrError, match=r"x \(4, 5, 7\); y \(4, 5, 7\).*--variable"):
        read(tmp_path / "a.pt")
    assert "y (4, 5, 7)" in simr.inspect(tmp_path / "a.pt")["undecided"]
    assert np.array_equal(read(tmp_path / "a.pt", variable="y"), V[0])
    time_last = np.random.default_rng(0).normal(size=(2, 6, 6, 3))
    with pytest.raises(SimrError, match="--axes"):
        read(time_last)
    assert np.array_equal(read(time_last, axes="sample,x,y,time"), time_last.transpose(0, 3, 2, 1))


def test_hdf5_collections_with_x_first(tmp_path):
    both = np.stack([U, V], 2)
    hdf5(
        tmp_path / "pde.h5",
        {"Vx": U.swapaxes(2, 3), "Vy": V.swapaxes(2, 3), "x-coordinate": X, "y-coordinate": Y},
    )
    hdf5(
        tmp_path / "well.h5",
        {
            "t1_fields/velocity": both.transpose(0, 1, 4, 3, 2),
            "t0_fields/p": U,
            "dimensions/x": X,
            "dimensions/y": Y,
        },
    )
    assert np.array_equal(read(tmp_path / "pde.h5"), both)
    assert np.array_equal(read(tmp_path / "well.h5"), both)
    hdf5(tmp_path / "square.h5", {"omega": U[..., :5], "x": Y, "y": Y})
    with pytest.raises(SimrError, match="ambiguous"):
        read(tmp_path / "square.h5")


def test_meshes_settle_the_axes(tmp_path):
    x, y = np.meshgrid(Y, Y[::-1], indexing="ij")
    scipy.io.savemat(tmp_path / "a.mat", {"X": x, "Y": y, "u": -y, "v": x})
    u, v = read(tmp_path / "a.mat")
    assert np.allclose(np.gradient(v, 0.5, axis=1) - np.gradient(u, 0.5, axis=0), 2)


def test_axes_of_other_names_keep_their_coordinates():
    field = FIELDS[0, 0]
    assert np.array_equal(read(xr.DataArray(field[::-1], {"lat": Y[::-1], "lon": X})), field)
    assert np.array_equal(read(xr.DataArray(field[::-1].T, {"x": X, "z": Y[::-1]})), field)


def test_staggered_components_meet_at_the_cell_centres(tmp_path):
    centres = 2 * np.pi * (np.arange(16) + 0.5) / 16
    x, y, half = centres[:, None], centres[None], np.pi / 16
    parts = {
        "u": (("x", "y"), np.sin(x + half) * np.cos(y), {"offset": [1, 0.5]}),
        "v": (("x", "y"), -np.cos(x) * np.sin(y + half), {"offset": [0.5, 1]}),
    }
    xr.Dataset(parts, {"x": centres, "y": centres}).to_netcdf(tmp_path / "a.nc")
    assert np.allclose(
        read(tmp_path / "a.nc"), [(np.sin(x) * np.cos(y)).T, -(np.cos(x) * np.sin(y)).T]
    )


def test_a_series_is_read_in_natural_order(tmp_path):
    for number, field in zip((1, 2, 10), FIELDS[:, 0], strict=True):
        scipy.io.savemat(tmp_path / f"{number}.mat", {"Omega": field.T, "time": float(number)})
    assert np.array_equal(read(tmp_path, axes="time,x,y"), FIELDS[:, 0])
    assert np.array_equal(read(str(tmp_path / "1*.mat"), axes="...,x,y"), FIELDS[::2, 0])
    scipy.io.savemat(tmp_path / "11.mat", {"Omega": np.ones((3, 3))})
    with pytest.raises(SimrError, match=r"11\.mat does not match"):
        read(tmp_path)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"a": 1}]))
    torch.save(torch.nn.Linear(1, 1), tmp_path / "a.pt")
    for name in ("a.npy", "a.pt"):
        with pytest.raises(SimrError, match=r"objects|more than tensors"):
            read(tmp_path / name)


def test_gaps_are_refused_or_filled():
    field = np.arange(12.0).reshape(3, 4)
    field[:, 3] = np.nan
    with pytest.raises(SimrError, match=r"3 NaN.*--fill-gaps"):
        read(field)
    assert read(field, fill_gaps=True)[:, 3].tolist() == [2, 6, 10]
    assert np.isnan(field[0, 3]) and simr.inspect(field)["NaNs"] == 3


def test_uneven_coordinates_and_huge_snapshots_are_refused():
    with pytest.raises(SimrError, match="evenly spaced"):
        read(xr.DataArray(FIELDS[0, 0], {"y": Y**2, "x": X}))
    with pytest.raises(SimrError, match="limit"):
        open_fields(np.broadcast_to(0.0, (5000, 5000)))


@given(st.lists(st.integers(1, 4), max_size=3), st.data())
def test_slabs_cover_any_range_in_order(lead, data):
    numbers = np.arange(np.prod(lead, dtype=int)).reshape(lead)
    start = data.draw(st.integers(0, numbers.size - 1))
    stop = data.draw(st.integers(start + 1, numbers.size))
    blocks = [(np.ravel(numbers[index]), count) for index, count in slabs(tuple(lead), start, stop)]
    assert all(len(block) == count for block, count in blocks)
    assert np.concatenate([block for block, _ in blocks]).tolist() == list(range(start, stop))


@pytest.mark.parametrize("name", ["out.npy", "out.nc", "out.mat"])
def test_what_is_written_in_pieces_reads_back(name, tmp_path):
    both = np.stack([U, V], 2)
    about = {"source": "=données.csv"}
    output = Output(
        tmp_path / name,
        {"sample": 3, "time": 4},
        "velocity",
        (5, 7),
        Grid((0, 1), (0.5, 0.25)),
        about,
        dtype="float64",
    )
    with writing(output) as put:
        put(5, torch.tensor(both).flatten(0, 1)[5:])
        put(0, torch.tensor(both).flatten(0, 1)[:5])
    assert np.array_equal(read(tmp_path / name, quantity="velocity"), both)
    if name.endswith(".nc"):
        data = xr.load_dataset(tmp_path / name)
        assert np.array_equal(data.x, X) and data.source == "=données.csv" and data.version == 3
    before = (tmp_path / name).read_bytes()
    with pytest.raises(KeyError), writing(output):
        raise KeyError
    assert (tmp_path / name).read_bytes() == before and len(list(tmp_path.iterdir())) == 1
