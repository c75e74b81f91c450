import pytest
import torch

from simr import storage
from simr.errors import SimrError


def test_files_of_another_kind_a_later_version_or_cut_short_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "a.safetensors"
    storage.save(path, "bundle", {"a": torch.arange(100.0)}, {"note": "ω"})
    arrays, info = storage.load(path, "bundle")
    assert arrays["a"].tolist() == list(range(100)) and info == {
        "note": "ω",
        "kind": "bundle",
        "version": 1,
    }
    with pytest.raises(SimrError, match="not a simr data set"):
        storage.load(path, "data set")
    monkeypatch.setattr(storage, "FORMAT_VERSION", 0)
    with pytest.raises(SimrError, match="newer"):
        storage.load(path, "bundle")
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-8])
    with pytest.raises(SimrError, match="truncated"):
        storage.load(tmp_path / "cut", "bundle")
