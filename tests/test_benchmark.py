from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import mean_error

import simr
from simr.errors import SimrError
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
    with pytest.raises(SimrError, match="shape"):
        task.compare(lambda readings: np.repeat(readings, 16, axis=1))
    task.export(tmp_path / "task.npz", "smoke")
    arrays = np.load(tmp_path / "task.npz")
    assert np.array_equal(arrays["test_fields"], vorticity)
    assert np.array_equal(arrays["training_readings"], arrays["training_fields"][:, ::16, ::16])
