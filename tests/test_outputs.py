import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
import torch
import xarray as xr

import simr
from simr.errors import SimrError
from simr.runtime import storage

FIELDS = np.random.default_rng(0).normal(size=(3, 8, 8))
FOREIGN = {
    "out.npy": lambda path: np.save(path, FIELDS),
    "out.mat": lambda path: scipy.io.savemat(path, {"thesis": FIELDS}),
    "out.nc": lambda path: xr.DataArray(FIELDS, name="thesis").to_netcdf(path),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_only_what_simr_wrote_is_replaced(name, simr_command, tmp_path):
    FOREIGN[name](tmp_path / name)
    before, line = (tmp_path / name).read_bytes(), f"sample a.npy -o {name} --factor"
    assert "--overwrite" in simr_command(f"{line} 2", fails=True, a=FIELDS)
    assert (tmp_path / name).read_bytes() == before
    simr_command(f"{line} 2 --overwrite")
    simr_command(f"{line} 4")
    assert np.array_equal(simr.sample(name, factor=1), FIELDS[:, ::4, ::4])
    assert "input" in simr_command(f"sample {name} -o {name} --factor 1 --overwrite", fails=True)


def test_an_output_that_has_gained_a_variable_is_kept(tmp_path):
    simr.sample(FIELDS, tmp_path / "out.nc", factor=2)
    xr.Dataset({"mine": ("n", [1.0])}).to_netcdf(tmp_path / "out.nc", mode="a")
    with pytest.raises(SimrError, match="--overwrite"):
        simr.sample(FIELDS, tmp_path / "out.nc", factor=2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o out.npy --size 1000000000", "at most 4,096"),
        ("-o out.npy --snapshots 1000000000", "at most 10,000,000"),
        ("-o out.npy --spacing 1 --trajectories 1000000000", "--trajectories"),
        ("-o out.npy --spacing 1e9", "--spacing"),
        ("-o out.npy --initial a.npy --time 1e9", "--time"),
        ("-o out.npy --size 4096 --snapshots 10000000", "more than is free"),
        ("-o out.mat --snapshots 100000", ".mat file holds 2"),
        ("-o a.npy/out.npy", "cannot write"),
    ],
)
def test_impossible_requests_are_refused_before_any_work(options, cause, simr_command, tmp_path):
    assert cause in simr_command(f"simulate {options}", fails=True, a=FIELDS)
    assert os.listdir(tmp_path) == ["a.npy"]  # noqa: PTH208


def test_a_result_larger_than_the_memory_is_refused():
    with pytest.raises(SimrError, match="free memory"):
        simr.simulate(size=4096, snapshots=10**6)


def test_sigterm_leaves_nothing(simr_command, monkeypatch, tmp_path):
    monkeypatch.setattr(
        "simr.commands.sample.add_noise", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    with pytest.raises(AssertionError, match="143"):
        simr_command("sample a.npy -o out.npy --factor 2", a=FIELDS)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]


def test_the_next_write_removes_what_a_dead_process_left(tmp_path, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: dead.pid)
        unfinished = storage.atomic(tmp_path / "killed")
        left = unfinished.__enter__()
    left.write_text("half")
    with storage.atomic(tmp_path / "running") as running:
        running.write_text("whole")
        storage.save(tmp_path / "saved", "bundle", {"a": torch.ones(2)}, {})
        assert running.exists() and not left.exists()
    modes = {path.name: path.stat().st_mode for path in tmp_path.iterdir()}
    assert modes.keys() == {"running", "saved"} and modes["saved"] == modes["running"]
