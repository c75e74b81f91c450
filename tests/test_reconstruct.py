import json
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import mean_error, relative

import simr
from simr import metrics
from simr.errors import SimrError

pytestmark = pytest.mark.filterwarnings("ignore:.*unusual for")


def test_sample_reconstruct_and_score_from_the_command_line(simr_command, vorticity):
    truth = vorticity[:6].reshape(2, 3, 128, 128)
    simr_command("sample truth.npy -o readings.nc --like re40-simr-no", truth=truth)
    assert np.array_equal(xr.load_dataset("readings.nc").vorticity, truth[..., ::16, ::16])
    simr_command("reconstruct readings.nc -o fine.npy --model re40-simr-no --figure fine.png")
    scores = json.loads(simr_command("score fine.npy truth.npy --json"))
    expected = mean_error(np.load("fine.npy").reshape(6, 128, 128), vorticity[:6])
    assert scores["rel_l2"]["mean"] == pytest.approx(expected, rel=1e-5) and expected < 0.35
    assert Path("fine.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads(simr_command("score truth.npy truth.npy --json"))["psnr"]["mean"] is None
    assert "re40-fno" in simr_command("inspect readings.nc")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reconstruct blank.npy -o out.npy --model re40-fno", "missing"),
        ("reconstruct fine.npy -o out.npy --model re40-fno", "shape (..., 8, 8)"),
        ("reconstruct good.npy -o out.npy --model re34-picnn", "shape"),
        ("reconstruct good.npy -o out.npy --model re40-fon", "unknown model"),
        ("reconstruct good.npy -o good.npy --model re40-fno", "never overwritten"),
        ("reconstruct good.npy -o out.txt --model re40-fno", "must end in"),
        ("reconstruct good.npy -o out.npy --model re40-fno --members 4", "not an ensemble"),
        ("reconstruct good.npy -o out.npy --model re40-fno --size 0", "--size"),
        ("reconstruct good.npy -o out.npy --model re40-fno --size 1000000000", "--size"),
        ("reconstruct good.npy -o out.npy --model re40-sensornet --members 1000000000", "at most"),
        ("reconstruct good.npy -o out.npy --model re40-fno --noise -1", "--noise"),
        ("reconstruct good.npy -o out.npy --model re40-fno --figure a.gif", "must end in"),
        ("reconstruct good.npy -o out.npy --model re40-fno --figure good.npy/a.png", "good.npy"),
        ("reconstruct good.npy -o fine.npy --model re40-fno", "--overwrite"),
        ("reconstruct good.npy -o out.npy --model re40-fno --device tpu", "device"),
        ("reconstruct absent.npy -o out.npy --model re40-fno", "does not exist"),
        ("sample crop.npy -o out.npy --like re40-fno", "not periodic"),
        ("score good.npy fine.npy", "shape"),
        ("score nan.npy good.npy", "NaN"),
        ("simulate -o out.npy --reynolds 100000", "under-resolved"),
        ("simulate -o out.npy --initial small.npy --time 3 --reynolds 500", "under-resolved"),
        ("simulate -o out.npy --initial crop.npy --time 1", "not periodic"),
        ("simulate -o out.npy --initial fine.npy", "go together"),
        ("simulate -o out.npy --snapshots 0", "1 or more"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(line, cause, simr_command, vorticity):
    good = vorticity[:2, ::16, ::16]
    arrays = {
        "good": good,
        "fine": vorticity[:2],
        "crop": vorticity[:2, :96, :96],
        "out": np.arange(3),
        "blank": np.full_like(good, np.nan),
    }
    arrays |= {"nan": np.where(np.eye(8), np.nan, good), "small": vorticity[0, ::2, ::2]}
    line += " --overwrite" * ("-o out.npy" in line)
    assert cause in simr_command(line, fails=True, **arrays)
    assert {path.name for path in Path().iterdir()} == {f"{name}.npy" for name in arrays}
    assert np.array_equal(np.load("out.npy"), np.arange(3)) and np.array_equal(
        np.load("good.npy"), good
    )


def test_coordinates_are_honoured(vorticity, tmp_path):
    ticks, readings = np.arange(8) * np.pi / 4, vorticity[0, ::16, ::16]
    turned = xr.DataArray(readings[::-1].T, {"x": ticks + 1, "y": ticks[::-1]})
    simr.reconstruct(turned, tmp_path / "a.nc", model="re40-fno")
    result = xr.load_dataset(tmp_path / "a.nc")
    assert relative(result.vorticity, simr.reconstruct(readings, model="re40-fno")) < 1e-6
    assert result.x[0] == pytest.approx(1) and result.model == "re40-fno"
    with pytest.raises(SimrError, match="crop or in other units"):
        simr.reconstruct(xr.DataArray(readings, {"y": ticks / 2, "x": ticks / 2}), model="re40-fno")


def test_sensornet_gives_any_grid_through_the_readings(vorticity, velocity, device):
    readings = vorticity[:4, ::16, ::16]
    for size in (8, 40, 256):
        fine = simr.reconstruct(readings, model="re40-sensornet", size=size, device=str(device))
        assert relative(fine[..., :: size // 8, :: size // 8], readings) < 1e-5
    fine = simr.reconstruct(velocity[..., 7::15, 7::15], model="re34-sensornet", device=str(device))
    assert mean_error(fine, velocity) < 0.004
    assert metrics.divergence(torch.from_numpy(fine)).max() < 1e-5


def test_members_come_first_repeat_with_the_seed_and_keep_the_readings(vorticity):
    readings = vorticity[:6, ::16, ::16].reshape(2, 3, 8, 8)
    members, again, other = (
        simr.reconstruct(readings, model="re40-sensornet", members=5, seed=s) for s in (0, 0, 1)
    )
    assert members.shape == (5, 2, 3, 128, 128) and np.array_equal(members, again)
    assert relative(members, other) > 0.01
    assert relative(members[3, ..., ::16, ::16], readings) < 1e-5
    assert mean_error(members.mean(0).reshape(6, 128, 128), vorticity[:6]) < 0.15


@pytest.mark.parametrize(("name", "sigma"), [("re40-sensornet", 0.3), ("re34-sensornet", 0.04)])
def test_stating_the_noise_lowers_the_error(name, sigma, vorticity, velocity):
    fields = vorticity[:40] if name.startswith("re40") else velocity
    readings = simr.sample(fields, like=name, noise=sigma)
    told, untold = (
        simr.reconstruct(readings, model=name, noise=s, check=False) for s in (sigma, 0)
    )
    assert mean_error(told, fields) < 0.9 * mean_error(untold, fields)


def test_sample_converts_grids_and_quantities(velocity):
    k = np.fft.fftfreq(150, 1 / 150)
    u, v = np.fft.fft2(velocity[0])
    omega = np.fft.ifft2(1j * (k * v - k[:, None] * u)).real
    readings = simr.sample(omega, like="re34-picnn", layout=simr.Layout(quantity="vorticity"))
    assert relative(readings, velocity[0, :, 7::15, 7::15]) < 1e-4
    with pytest.raises(SimrError, match="not divergence-free"):
        simr.sample(
            velocity[0].swapaxes(1, 2), like="re40-fno", layout=simr.Layout(quantity="velocity")
        )
