from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from helpers import mean_error
from scipy.spatial import KDTree

import simr
from simr.errors import SimrError
from simr.experiments import presets
from simr.inference import trained


@pytest.fixture
def one_rival(monkeypatch):
    monkeypatch.setattr(trained, "shipped_models", lambda: ["re40-sensornet"])


@pytest.mark.parametrize("name", trained.shipped_models())
def test_a_shipped_model_comes_with_the_books_own_bundle(name):
    book = Path(__file__).parent.parent / f"book/results/laptop/{name}.safetensors"
    assert (trained.SHIPPED / name / "bundle.safetensors").read_bytes() == book.read_bytes()


def test_predictions_get_a_row_with_paired_intervals(simr_command, vorticity, one_rival):
    simr_command("benchmark mine.npy -o out --name =1+$x", mine=0.9 * vorticity)
    table = pd.read_csv("out/table.csv", index_col=0)
    assert table.loc["'=1+$x", "relative L2"] == pytest.approx(0.1)
    rival, difference, low, high = table.loc["SensorNet"].iloc[[0, 4, 5, 6]]
    assert rival == pytest.approx(
        simr.TrainedModel.load("re40-sensornet").scores["rel_l2"], rel=1e-3
    )
    assert difference == pytest.approx(0.1 - rival) and low < difference < high
    assert table.loc["SIMR-NO", "published relative L2"] == 0.2604
    assert table.loc["SensorNet", "parameters"] > 1e6
    assert not table.columns.str.startswith("=").any()
    assert "(201, 128, 128)" in simr_command(
        "benchmark mine.npy -o out", fails=True, mine=vorticity[:5]
    )


def test_a_module_trains_and_scores_like_a_function(tmp_path, vorticity, one_rival):
    task = simr.Benchmark("re40", tmp_path)
    module = torch.nn.Sequential(torch.nn.Conv2d(1, 256, 3, padding=1), torch.nn.PixelShuffle(16))
    history = task.train(module, "smoke", steps=20)
    assert history.train[2] < history.train[1]
    with torch.no_grad():
        expected = mean_error(
            module(torch.from_numpy(vorticity[:, None, ::16, ::16]))[:, 0], vorticity
        )
    assert task.compare(module).table.loc["yours", "relative L2"] == pytest.approx(
        expected, rel=1e-4
    )

    def turned(readings):
        fields = module(torch.from_numpy(readings[:, None]))[:, 0].detach().numpy()
        return xr.DataArray(fields, dims=("sample", "y", "x")).transpose("sample", "x", "y")

    for function in (turned, lambda readings: module(torch.from_numpy(readings[:, None]))):
        table = task.compare(function).table
        assert table.loc["yours", "relative L2"] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(SimrError, match="shape"):
        task.compare(lambda readings: np.repeat(readings, 16, axis=1))
    task.export(tmp_path / "task.npz", "smoke")
    arrays = np.load(tmp_path / "task.npz")
    assert np.array_equal(arrays["test_fields"], vorticity)
    assert np.array_equal(arrays["training_readings"], arrays["training_fields"][:, ::16, ::16])


def test_each_record_at_re_1000_has_its_own_sensors(tmp_path, monkeypatch):
    usual = presets.splits
    monkeypatch.setattr(presets, "splits", lambda _, flow: usual("smoke", flow))
    monkeypatch.setattr(trained, "shipped_models", list)
    task = simr.Benchmark("re1000", tmp_path)
    task.export(tmp_path / "task.npz", "smoke")
    arrays = np.load(tmp_path / "task.npz")
    truth, places = arrays["test_fields"], arrays["test_positions"]
    columns, rows = np.rint(places * 128 / np.pi).astype(int).transpose(2, 0, 1)
    read = truth[np.arange(4)[:, None], rows, columns]
    assert np.allclose(arrays["test_readings"], read, atol=1e-3)
    assert np.allclose(arrays["test_records"][:, ::8].reshape(4, -1), read, atol=1e-3)
    assert (places[0] == places[1]).all() and (places[0] != places[2]).any()

    def nearest(readings, positions):
        points = np.stack(np.meshgrid(*[np.arange(256) * np.pi / 128] * 2), -1)
        return readings[:, KDTree(positions, boxsize=2 * np.pi).query(points)[1]]

    table = task.compare(nearest).table
    expected = np.concatenate([nearest(read[i : i + 2], places[i]) for i in (0, 2)]) - truth
    assert table.loc["yours", "RMSE"] == pytest.approx(
        np.sqrt((expected**2).mean((1, 2))).mean(), 0.01
    )
    assert table.loc["Nearest sensor", "RMSE"] == pytest.approx(table.loc["yours", "RMSE"], 0.01)
    assert table.loc["Stochastic interpolant"].dropna().tolist() == [1.179]

    class Constant(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.level = torch.nn.Parameter(torch.ones(()))

        def forward(self, readings, positions):
            assert positions.shape == (readings.shape[1], 2) == (1024, 2)
            return self.level.expand(len(readings), 256, 256)

    task.train(module := Constant(), "smoke")
    assert module.level < 1
