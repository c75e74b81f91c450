import numpy as np
import pytest
import torch
import xarray as xr
from helpers import mean_error

import simr
from simr.commands.training_data import augmentation, split
from simr.errors import SimrError
from simr.experiments.presets import STARTERS
from simr.inference import trained
from simr.sensors import Domain, Sensors, Task


def test_splits_keep_trajectories_and_time_blocks_apart():
    parts, rule = split({"time": 5, "run": 10})
    assert rule == "trajectory" and [set((p % 10).tolist()) for p in parts] == [
        set(range(6)),
        {6, 7},
        {8, 9},
    ]
    parts, rule = split({"time": 100})
    assert rule == "time block" and [(p.min(), p.max()) for p in parts] == [
        (0, 65),
        (68, 82),
        (85, 99),
    ]


def test_a_student_trains_on_a_window_of_a_flow_in_other_units(simr_command, vorticity):
    fields = 300 + 50 * vorticity[:, 10:93:2, 20:118:2]
    grid = {"time": np.arange(201), "y": 0.2 * np.arange(42), "x": 0.2 * np.arange(49)}
    xr.DataArray(fields, grid, name="temperature").to_netcdf("lab.nc")
    log = simr_command(
        "train lab.nc -o mine --model picnn --factor 4 --steps 150 --option layers=5"
    )
    assert "not periodic" in log and "time block" in log
    scores = simr.TrainedModel.load("mine").scores["held_out_rel_l2"]
    assert scores["model"] < 0.95 * scores["aligned-bicubic"]
    simr_command("sample lab.nc -o readings.nc --like mine")
    simr_command("reconstruct readings.nc -o fine.nc --model mine")
    fine = xr.load_dataset("fine.nc")
    assert np.allclose(fine.x, grid["x"][:48])
    assert mean_error(fine.temperature.values[-30:], fields[-30:, :40, :48]) == pytest.approx(
        scores["model"], rel=1e-3
    )
    assert "units" in simr_command(
        "reconstruct a.npy -o b.npy --model mine", fails=True, a=vorticity[0, :10, :12] * 9e3
    )
    assert "holds a model" in simr_command("train lab.nc -o mine --model fno", fails=True)
    assert "periodic" in simr_command("train lab.nc -o other --model sensornet", fails=True)
    assert "not periodic" in simr_command(
        "train lab.nc -o other --model fno --periodic", fails=True
    )


@pytest.mark.parametrize("architecture", STARTERS)
def test_every_architecture_trains_on_velocity_and_fine_tunes(
    architecture, velocity, tmp_path, device
):
    options = {
        "steps": 1,
        "batch": 2,
        "layout": simr.Layout(quantity="velocity"),
        "device": str(device),
    }
    fields = velocity[:8, :, ::5, ::3]
    simr.train(fields, tmp_path / "a", model=architecture, factor=5, shifts="x", **options)
    assert (
        trained.task_of(tmp_path / "a").coarse == (6, 10)
        and trained.task_of(tmp_path / "a").flow is None
    )
    assert simr.train(fields, tmp_path / "b", model=tmp_path / "a", **options)["model"] < 1.5


def test_fine_tuning_starts_from_the_shipped_weights(vorticity, tmp_path):
    scores = simr.train(
        vorticity[:40], tmp_path / "a", model="re40-sensornet", kolmogorov=40, steps=2, rate=1e-5
    )
    assert scores["model"] < 0.15 and scores["aligned-bicubic"] > 0.5
    with pytest.raises(SimrError, match="not Kolmogorov"):
        simr.train(vorticity[:40].swapaxes(1, 2), tmp_path / "b", model="sensornet", kolmogorov=40)
    with pytest.raises(SimrError, match="at least 6"):
        simr.train(vorticity[0], tmp_path / "b", model="sensornet")


@pytest.mark.parametrize(("shifts", "moved"), [("", set()), ("x", {1}), ("y", {0}), ("xy", {0, 1})])
def test_declared_shifts_roll_each_field_along_those_axes(shifts, moved):
    task = Task(Domain((6, 8)), Sensors("velocity", 2))
    field = torch.arange(96.0).view(2, 6, 8)
    rolled = augmentation(task, shifts)(field.expand(20, -1, -1, -1), torch.Generator())
    steps = [tuple((copy[0] == 0).nonzero()[0].tolist()) for copy in rolled]
    assert torch.equal(rolled, torch.stack([field.roll(step, (1, 2)) for step in steps]))
    assert {axis for step in steps for axis in (0, 1) if step[axis]} == moved
