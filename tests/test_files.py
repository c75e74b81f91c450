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


def test_masked_filled_and_packed_values(tmp_path):
    counts = np.arange(12, dtype="i2").reshape(3, 4)
    expected = np.where(counts == 5, np.nan, 0.5 * counts + 10)
    cf = {"scale_factor": 0.5, "add_offset": 10.0, "_FillValue": np.int16(5)}
    with h5py.File(tmp_path / "packed.h5", "w") as file:
        file.create_dataset("w", data=counts).attrs.update(cf)
    xr.Dataset({"w": (("y", "x"), counts, cf)}).to_netcdf(tmp_path / "packed.nc")
    with scipy.io.netcdf_file(tmp_path / "unwritten.nc", "w") as file:
        file.createDimension("y", 3), file.createDimension("x", 4)
        file.createVariable("w", "f", ("y", "x"))[:] = np.nan_to_num(expected, nan=9.96920997e36)
    wild = np.nan_to_num(expected, nan=99)
    xr.Dataset({"w": (("y", "x"), wild, {"valid_range": [0, 50]})}).to_netcdf(tmp_path / "range.nc")
    xr.Dataset({"w": (("y", "x"), wild), "mask": (("x", "y"), counts.T == 5)}).to_netcdf(
        tmp_path / "mask.nc"
    )
    np.savez(tmp_path / "mask.npz", data=wild, mask=counts == 5)
    for source in (*tmp_path.iterdir(), np.ma.masked_greater(wild, 50)):
        assert np.array_equal(open_fields(source).read(gaps=True)[0, 0], expected, True), source


def test_dates_become_seconds(tmp_path):
    dates = np.datetime64("2020-01-01", "ns") + np.arange(4) * np.timedelta64(250, "ms")
    data = xr.DataArray(FIELDS[0], {"time": dates, "y": Y, "x": X}, name="w")
    data.to_netcdf(tmp_path / "all.nc")
    for number in range(4):
        data[number : number + 1].to_netcdf(tmp_path / f"frame{number}.nc")
    for source in (data, tmp_path / "all.nc", str(tmp_path / "frame*.nc")):
        assert np.allclose(open_fields(source).labels["time"], [0, 0.25, 0.5, 0.75])
        assert np.array_equal(read(source), FIELDS[0])


@pytest.mark.parametrize("z", [Y, Y**2])
def test_dedalus_scales_are_coordinates(z, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        task = file.create_dataset("tasks/u", data=np.stack([U[0], V[0]], 1).swapaxes(2, 3))
        scales = {0: ("t", "sim_time", np.arange(4) / 4), 2: ("x", "x_hash_1", X)}
        for axis, (label, name, values) in (scales | {3: ("z", "z_hash_2", z)}).items():
            file[f"scales/{name}"] = values
            file[f"scales/{name}"].make_scale(label)
            task.dims[axis].label = label
            task.dims[axis].attach_scale(file[f"scales/{name}"])
    if z is not Y:
        with pytest.raises(SimrError, match=r"the z coordinate.*not evenly spaced"):
            open_fields(tmp_path / "a.h5")
        return
    file = open_fields(tmp_path / "a.h5")
    assert file.grid == Grid((0, 1), (0.5, 0.25)) and file.times.tolist() == [0, 0.25, 0.5, 0.75]
    assert np.array_equal(file.read(), np.stack([U[0], V[0]], 1))


def test_channels_get_a_question_and_can_be_picked(tmp_path):
    fields = FIELDS.swapaxes(0, 1)
    hdf5(tmp_path / "a.h5", {"fields": fields})
    with pytest.raises(SimrError, match="fields:0,fields:1"):
        read(tmp_path / "a.h5")
    assert np.array_equal(read(tmp_path / "a.h5", variable="fields:0,fields:1"), fields[:, :2])
    picked = read(tmp_path / "a.h5", variable="fields:2", axes="sample,component,x,y")
    assert np.array_equal(picked, fields[:, 2].swapaxes(1, 2))
    with pytest.raises(SimrError, match="3 component"):
        read(tmp_path / "a.h5", variable="fields:3")


def test_matlabs_time_last_gets_a_question_unless_coordinates_answer_it(tmp_path):
    last = {"u": U[0].transpose(1, 2, 0), "v": V[0].transpose(1, 2, 0)}
    scipy.io.savemat(tmp_path / "a.mat", last)
    with pytest.raises(SimrError, match="ambiguous"):
        read(tmp_path / "a.mat")
    scipy.io.savemat(tmp_path / "a.mat", last | {"x": X, "y": Y, "t": np.arange(4) / 2})
    assert np.array_equal(read(tmp_path / "a.mat"), np.stack([U[0], V[0]], 1))
    assert open_fields(tmp_path / "a.mat").times.tolist() == [0, 0.5, 1, 1.5]


@pytest.mark.parametrize("version", [5, 7.3])
def test_pivlabs_cells_are_snapshots(version, tmp_path):
    x, y = np.meshgrid(X, Y)
    frames = {"x": [x] * 4, "y": [y] * 4, "u_original": U[0], "v_original": V[0]}
    frames["typevector_original"] = (U[0] < 1).astype(float)
    if version == 5:
        cells = {name: np.fromiter(arrays, object)[:, None] for name, arrays in frames.items()}
        scipy.io.savemat(tmp_path / "a.mat", cells)
    else:
        with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
            for name, arrays in frames.items():
                made = [
                    file.create_dataset(f"#refs#/{name}{n}", data=a.T) for n, a in enumerate(arrays)
                ]
                file.create_dataset(name, data=[[d.ref for d in made]], dtype=h5py.ref_dtype)
    file = open_fields(tmp_path / "a.mat")
    expected = np.stack([np.where(U[0] < 1, part[0], np.nan) for part in (U, V)], 1)
    assert np.array_equal(file.read(gaps=True), expected, True) and file.grid.spacing == (0.5, 0.25)


def test_numbered_groups_are_samples(tmp_path):
    arrays = {
        f"{n}/data": f.swapaxes(1, 2)[..., None] for n, f in zip((1, 2, 10), FIELDS, strict=True)
    }
    grid = {f"{n}/grid/{a}": v for n in (1, 2, 10) for a, v in (("x", X), ("y", Y))}
    hdf5(tmp_path / "a.h5", arrays | grid)
    assert np.array_equal(read(tmp_path / "a.h5", axes="sample,time,x,y,component"), FIELDS)
    one = read(tmp_path / "a.h5", variable="10/data", axes="time,x,y,component")
    assert np.array_equal(one, FIELDS[2])


def test_a_field_is_found_among_counts_notes_and_groups(tmp_path):
    others = {"nx": 7, "ny": 5, "note": "text", "level1/mean": X, "level2/mean": X}
    hdf5(tmp_path / "a.h5", {"w": FIELDS, **others})
    assert np.array_equal(read(tmp_path / "a.h5"), FIELDS)


def test_a_series_parses_each_file_once(tmp_path, monkeypatch):
    for number in range(5):
        np.savez(tmp_path / f"{number}.npz", u=U[0, 0], v=V[0, 0], t=number / 2)
    opened, load = [], np.load
    monkeypatch.setattr(np, "load", lambda path: opened.append(path.name) or load(path))
    assert simr.inspect(tmp_path)["times"] == "0 to 2, 0.5 apart"
    assert opened == ["0.npz", *(f"{number}.npz" for number in range(5))]


def test_a_turned_mesh_is_refused(tmp_path):
    x, y = np.meshgrid(X, Y)
    np.savez(tmp_path / "a.npz", x=x + y, y=y - x, u=U[0, 0], v=V[0, 0])
    with pytest.raises(SimrError, match="curved or turned"):
        read(tmp_path / "a.npz")
