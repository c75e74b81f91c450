from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import mean_error

import simr
from simr import spectral
from simr.commands.training import starters
from simr.commands.training.data import augmentation, split
from simr.commands.training.starters import STARTERS
from simr.data import frozen_test_set
from simr.data.simulation import Window
from simr.errors import SimrError
from simr.experiments.presets import RE34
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


def lab(vorticity):
    """A window of the flow in other units, on a grid that no factor divides."""
    fields = 300 + 50 * vorticity[:, 10:93:2, 20:118:2]
    grid = {"time": np.arange(201), "y": 0.2 * np.arange(42) - 3, "x": 0.2 * np.arange(49)}
    return xr.DataArray(fields, grid, name="temperature")


def test_a_student_trains_on_a_window_of_a_flow_in_other_units(simr_command, vorticity):
    fields = lab(vorticity)
    fields.to_netcdf("lab.nc")
    log = simr_command(
        "train lab.nc -o mine --model picnn --factor 4 --steps 100 --option layers=5"
    )
    assert "not periodic" in log and "time block" in log
    scores = simr.TrainedModel.load("mine").scores["held_out_rel_l2"]
    assert scores["model"] < 0.98 * scores["aligned-bicubic"]
    assert scores["mean"] == pytest.approx(
        mean_error(fields[:133].mean("time").expand_dims(time=30), fields[-30:]), rel=1e-3
    )
    assert ("pod is better" in log) == (scores["pod"] < scores["model"]) != ("is the best" in log)
    simr_command("sample lab.nc -o readings.nc --like mine")
    simr_command("reconstruct readings.nc -o fine.nc --model mine --noise 0")
    fine = xr.load_dataset("fine.nc")
    assert np.allclose(fine.x, fields.x) and np.allclose(fine.y, fields.y)
    assert mean_error(fine.temperature[-30:], fields[-30:]) == pytest.approx(
        scores["model"], rel=1e-2
    )
    assert "units" in simr_command(
        "reconstruct a.npy -o b.npy --model mine", fails=True, a=vorticity[0, :11, :13] * 9e3
    )
    assert "periodic" in simr_command("train lab.nc -o other --model sensornet", fails=True)
    assert "not periodic" in simr_command(
        "train lab.nc -o other --model fno --periodic", fails=True
    )
    assert not Path("other").exists()


def test_without_a_model_pod_is_kept_unless_the_network_beats_it(vorticity, tmp_path):
    fields, said = lab(vorticity)[:60].copy(), []
    fields.values[np.random.default_rng(0).random(fields.shape) < 0.02] = np.nan
    positions = np.random.default_rng(1).uniform([0, -3], [9.6, 5.2], (60, 2))
    scores = simr.train(
        fields,
        tmp_path,
        positions=positions,
        steps=2,
        rate=1.0,
        options={"width": 8},
        report=said.append,
    )
    network = simr.TrainedModel.load(tmp_path).network
    assert network.architecture == "pod" and np.allclose(network.task.positions, positions)
    assert scores["model"] == scores["pod"] < 0.9 * scores["mean"] and "thin-plate" in scores
    assert any("pod, which is kept" in line for line in said)


def test_a_folder_is_neither_overwritten_nor_shared(vorticity, tmp_path):
    train = partial(simr.train, vorticity[:8, ::4, ::4], model="pod", periodic=True)
    (tmp_path / "weights.safetensors").write_bytes(b"mine")
    with pytest.raises(SimrError, match="holds another weights"):
        train(tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"]

    def second(line):
        with pytest.raises(SimrError, match="another training"):
            train(tmp_path / "new")

    train(tmp_path / "new", report=second)
    assert {path.name for path in (tmp_path / "new").iterdir()} == {trained.CARD, trained.WEIGHTS}
    with pytest.raises(SimrError, match="holds a model"):
        train(tmp_path / "new")


@pytest.mark.parametrize("architecture", sorted(STARTERS.keys() - {"pod"}))
def test_every_architecture_trains_on_velocity_and_fine_tunes(
    architecture, velocity, tmp_path, device
):
    options = {"steps": 1, "batch": 2, "periodic": True, "device": str(device)}
    fields, layout = velocity[:8, :, ::5, ::3], simr.Layout(quantity="velocity")
    first = simr.train(
        fields, tmp_path / "a", model=architecture, factor=5, shifts="x", layout=layout, **options
    )
    task = trained.task_of(tmp_path / "a")
    assert task.coarse == (6, 10) and task.flow is None
    second = simr.train(fields, tmp_path / "b", model=tmp_path / "a", rate=1e-9, **options)
    # ProbeNet's covariance was taken again after its score.
    near = pytest.approx(first["model"], rel=2e-2 if architecture == "probenet" else 1e-4)
    assert second["model"] == second["parent"] == near


def test_fine_tuning_keeps_what_the_parent_knows_and_never_returns_worse(vorticity, tmp_path):
    parent, said = simr.TrainedModel.load("re40-sensornet").network, []
    with torch.no_grad():
        own = mean_error(
            parent(torch.tensor(vorticity[34:40, None, ::16, ::16]))[:, 0], vorticity[34:40]
        )
    tune = partial(simr.train, vorticity[:40], model="re40-sensornet", steps=1, report=said.append)
    scores = tune(tmp_path / "ruined", rate=0.3)
    assert [scores["model"], scores["parent"]] == pytest.approx([own, own], rel=1e-3)
    assert "Kolmogorov flow at Re 40" in said[0]
    heir = starters.heir(parent, parent.task, "")
    torch.testing.assert_close(heir.state_dict(), parent.state_dict())
    assert heir.draws and heir.noise_range == parent.noise_range


def test_the_energy_budget_notices_another_flow(vorticity, tmp_path):
    train = partial(simr.train, output=tmp_path, model="pod", kolmogorov=40)
    with pytest.raises(SimrError, match="not Kolmogorov"):
        train(vorticity[:40].swapaxes(1, 2))
    with pytest.raises(SimrError, match="not Kolmogorov"):
        train(vorticity[:, ::2, ::2], drag=0.04)
    # The laminar state with drag 0.4 is u = sin 4y / (16 / 40 + 0.4).
    laminar = np.broadcast_to(-5 * np.cos(np.arange(32) * np.pi / 4)[:, None], (8, 32, 32))
    with pytest.raises(SimrError, match=r"--drag 0\.4 would"):
        train(laminar)
    with pytest.raises(SimrError, match="at least 6"):
        train(vorticity[0])


def test_readings_alone_train_a_model_that_beats_interpolation(velocity, tmp_path):
    modes = spectral.with_limit(frozen_test_set("re34").modes[40:], 19)
    frames = Window(2, 0.02, "accurate").unroll(RE34.flow, modes)
    readings = RE34.fields(frames, (50, 50))[..., 2::5, 2::5].numpy()
    options = {"factor": 5, "offset": 2, "kolmogorov": 34, "gap": 0.02, "label_free": True}
    losses = simr.train(readings, tmp_path, steps=80, options={"width": 24, "blocks": 2}, **options)
    network, truth = (
        simr.TrainedModel.load(tmp_path).network,
        torch.tensor(velocity[:, :, ::3, ::3]),
    )
    plain = simr.models.build("divergence-free", network.task)
    with torch.no_grad():
        own, rival = (mean_error(m(truth[..., 2::5, 2::5]), truth) for m in (network, plain))
    assert own < 0.99 * rival and losses["model"] < 0.9 * losses["divergence-free"]


@pytest.mark.parametrize(("shifts", "moved"), [("x", {1}), ("y", {0}), ("xy", {0, 1})])
def test_declared_shifts_roll_each_field_along_those_axes(shifts, moved):
    task = Task(Domain((6, 8)), Sensors("velocity", 2))
    field = torch.arange(96.0).view(2, 6, 8)
    rolled = augmentation(task, shifts)(field.expand(20, -1, -1, -1), torch.Generator())
    steps = [tuple((copy[0] == 0).nonzero()[0].tolist()) for copy in rolled]
    assert torch.equal(rolled, torch.stack([field.roll(step, (1, 2)) for step in steps]))
    assert {axis for step in steps for axis in (0, 1) if step[axis]} == moved
