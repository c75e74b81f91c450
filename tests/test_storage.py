from pathlib import Path

import pytest
import torch
from helpers import relative

from simr.data import Snapshots
from simr.errors import SimrError
from simr.evaluation import Bundle
from simr.inference.trained import TrainedModel
from simr.runtime import storage


def test_files_of_another_kind_a_later_version_or_cut_short_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "a.safetensors"
    storage.save(path, "bundle", {"a": torch.arange(100.0)}, {"note": "ω"})
    arrays, info = storage.load(path, "bundle")
    assert arrays["a"].tolist() == list(range(100)) and info == {
        "note": "ω",
        "kind": "bundle",
        "version": 3,
    }
    with pytest.raises(SimrError, match="not a simr data set"):
        storage.load(path, "data set")
    monkeypatch.setattr(storage, "FORMAT_VERSION", 0)
    with pytest.raises(SimrError, match="newer"):
        storage.load(path, "bundle")
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-8])
    with pytest.raises(SimrError, match="truncated"):
        storage.load(tmp_path / "cut", "bundle")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["fno", "edsr", "lapsrn", "simr-no", "picnn", "sensornet"])
def test_files_of_earlier_versions_give_the_fields_that_they_gave_then(name, version):
    """Each release wrote its folder: a data set, tiny models, and a bundle of their outputs."""
    folder = Path(__file__).parent / f"data/version-{version}"
    outputs = Bundle.load(folder / "outputs.safetensors")
    network = TrainedModel.load(folder / name).network
    truth = network.task.fields(Snapshots.load(folder / "data.safetensors").modes)
    assert outputs.info["version"] == version and relative(truth, outputs["truth"]) < 1e-6
    assert relative(network(network.task.observe(truth)), outputs[name]) < 1e-5


def test_each_documented_loader_takes_its_path_as_text(tmp_path):
    folder = Path(__file__).parent / "data/version-2"
    assert TrainedModel.load(f"{folder}/fno").network.architecture == "fno"
    data = folder / "data.safetensors"
    assert torch.equal(Snapshots.load(str(data)).modes, Snapshots.load(data).modes)
    path = str(tmp_path / "bundle.safetensors")
    Bundle({"rel_l2": torch.tensor([0.5, 0.25])}, {}).save(path)
    assert Bundle.load(path)["rel_l2"].tolist() == [0.5, 0.25]
