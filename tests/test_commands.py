"""score, sample, simulate --initial and inspect, against answers worked by hand."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import xarray as xr
from skimage.metrics import structural_similarity

import simr
from simr.cli import _pairs
from simr.commands.periodicity import periodicity
from simr.errors import SimrError
from simr.files import open_fields

NOISE = np.random.default_rng(0).normal(size=(3, 2, 9, 12))


def waves(y, x):
    return np.sin(x + 2 * y) + 0.5 * np.cos(3 * x - y + 1)


def on_grid(function, size, start=0.0):
    ticks = start + 2 * np.pi * np.arange(size) / size
    return xr.DataArray(
        function(*np.meshgrid(ticks, ticks, indexing="ij")), {"y": ticks, "x": ticks}
    )


def test_missing_truth_is_left_out_and_counted(simr_command):
    guess, truth = NOISE[:, 0] + 0.3 * NOISE[:, 1], NOISE[:, 0].copy()
    truth[0], truth[1:, :, 8:] = np.nan, np.nan
    scores = json.loads(simr_command("score a.npy b.npy --json --fill-gaps", a=guess, b=truth))
    pairs = [*zip(guess[1:, :, :8], truth[1:, :, :8], strict=True)]
    by_hand = {
        "rel_l2": [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs],
        "mse": [np.mean((a - b) ** 2) for a, b in pairs],
        "ssim": [structural_similarity(a, b, data_range=np.ptp(b)) for a, b in pairs],
    }
    assert all(scores[name]["mean"] == pytest.approx(np.mean(v)) for name, v in by_hand.items())
    assert (scores["samples"], scores["missing"]) == (2, 108 + 72)
    assert "180 missing" in simr_command("score a.npy b.npy")
    assert "--fill-gaps" in simr_command("score b.npy a.npy", fails=True)


def test_two_channels_are_scored_as_one_velocity():
    truth = np.ones((3, 2, 4, 5)) * np.reshape([3, 4], (2, 1, 1))
    scores = simr.score(truth * np.reshape([0, 1], (2, 1, 1)), truth)
    assert scores["samples"] == 3 and scores["rel_l2"]["mean"] == pytest.approx(0.6)
    assert simr.score(truth, truth, simr.Layout(quantity="vorticity"))["samples"] == 6


def test_other_times_are_refused():
    def at(times):
        return xr.DataArray(NOISE[:, 0], {"time": times}, ("time", "y", "x"))

    seconds = np.arange(3)
    dates = np.datetime64("2020-01-01", "ns") + seconds * np.timedelta64(1, "s")
    for times, others in ((seconds, seconds / 2), (dates, dates + np.timedelta64(1, "h"))):
        assert simr.score(at(times), at(times))["mse"]["max"] == 0
        with pytest.raises(SimrError, match="different times"):
            simr.score(at(times), at(others))


def test_a_bare_array_is_scored_the_right_way_up():
    rising = NOISE[0, 0]
    truth = xr.DataArray(rising[::-1], {"y": -0.5 * np.arange(9), "x": 0.5 * np.arange(12)})
    assert simr.score(rising, truth)["mse"]["max"] == 0
    with pytest.warns(UserWarning, match="falling"):
        assert simr.score(truth.values, truth)["mse"]["max"] == 0


def test_a_factor_crops_nothing_and_keeps_gaps(tmp_path):
    fields = NOISE.copy()
    fields[1, 0, 4, 5], fields[2, 1, 5, 5] = np.nan, np.nan
    coordinates = {"y": 1 + 0.5 * np.arange(9), "x": 2 + 0.25 * np.arange(12)}
    data = xr.DataArray(fields, coordinates, ("time", "component", "y", "x"))
    simr.sample(data, tmp_path / "a.nc", factor=5)
    written = xr.load_dataset(tmp_path / "a.nc").velocity
    xr.testing.assert_allclose(written, data[..., ::5, ::5])


@pytest.mark.parametrize("name", ["a.nc", "a.mat"])
def test_scattered_readings_are_taken_at_the_stated_coordinates(name, tmp_path):
    positions = np.random.default_rng(0).uniform(-np.pi, np.pi, (7, 2))
    simr.sample(on_grid(waves, 32, -3.0), tmp_path / name, positions=positions)
    file = open_fields(tmp_path / name, scattered=True)
    assert np.allclose(file.read().flatten(), waves(*positions.T[::-1]))
    assert np.array_equal(file.positions, positions)
    with pytest.raises(SimrError, match="units"):
        simr.sample(on_grid(waves, 32), positions=10 * positions)


def test_a_scattered_sensor_in_a_gap_is_missing():
    field = np.add.outer(np.arange(20.0), np.arange(20.0) ** 2)
    field[5, 5] = np.nan
    readings = simr.sample(field, positions=np.array([[5.2, 5.1], [12.0, 3.0]]))
    assert np.isnan(readings[0]) and readings[1] == pytest.approx(147)


def test_a_models_sensors_stay_with_the_forcing_on_cell_centres():
    readings = simr.sample(on_grid(waves, 64, np.pi / 64), like="re40-fno")
    assert np.allclose(readings, on_grid(waves, 8))


@pytest.mark.parametrize("start", [np.pi / 16, -1.0])
def test_the_laminar_state_stays_wherever_the_grid_starts(start, device):
    laminar = on_grid(lambda y, x: -10 / 4 * np.cos(4 * y), 16, start)
    later = simr.simulate(initial=laminar, time=1, reynolds=10, device=str(device))
    assert np.allclose(later, laminar, atol=1e-4)


def test_periodicity_has_three_answers_and_ignores_outliers(vorticity):
    whole = torch.tensor(vorticity[:2, None])
    crop, repeated = whole[..., :80, :90].clone(), torch.cat([whole, whole[..., :1]], -1)
    verdicts = [periodicity(f) for f in (whole, crop, repeated, whole[..., ::16, ::16])]
    assert verdicts == [True, False, False, None]
    for fields, verdict in ((whole, True), (crop, False)):
        fields[0, 0, 40, 40], fields[0, 0, 0, 9], fields[0, 0, 1, 30] = 1e4, 1e4, 1e4
        fields[1, 0, :, 20:25] = np.nan
        assert periodicity(fields) is verdict
    assert simr.inspect(NOISE)["looks periodic"] == "in doubt"


def test_parameters_are_json_or_plain_strings():
    given = _pairs(["rule=block", "rate=3e-4", "widths=[16,32]", "gated=false"])
    assert given == {"rule": "block", "rate": 3e-4, "widths": [16, 32], "gated": False}
    with pytest.raises(SimrError, match="NAME=VALUE"):
        _pairs(["seed"])


def test_the_help_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; from simr.cli import main; main()"
    text = subprocess.check_output([sys.executable, "-c", code, "sample", "--help"], text=True)
    assert "--positions" in text and "--ignore-flags" in text


def test_a_model_whose_grid_was_cropped_still_samples_its_source(monkeypatch):
    cropped = simr.Task(simr.Domain((8, 12), (8, 12), False), simr.Sensors("velocity", 4))
    monkeypatch.setattr("simr.inference.trained.task_of", lambda name: cropped)
    with pytest.warns(UserWarning, match="first 8×12 of these 9×12"):
        assert np.array_equal(simr.sample(NOISE, like="old"), NOISE[..., :8:4, ::4])
