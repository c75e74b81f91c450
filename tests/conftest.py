import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from hypothesis import settings

from simr import cli
from simr.data import frozen_test_set
from simr.experiments.presets import RE34, RE40

# A machine that only trains need not have the book's tools.
collect_ignore = [] if find_spec("IPython") else ["test_book.py"]
ON_A_DEVICE = ("simulate", "reconstruct", "assimilate", "train", "reproduce", "export")

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where tests and commands compute")


@pytest.fixture
def device(request):
    return torch.device(request.config.getoption("--device"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def vorticity():
    """The frozen Re 40 fields, (201, 128, 128)."""
    return RE40.fields(frozen_test_set("re40").modes)[:, 0].numpy()


@pytest.fixture(scope="session")
def velocity():
    """Frozen Re 34 fields, (40, 2, 150, 150)."""
    return RE34.fields(frozen_test_set("re34").modes[:40]).numpy()


@pytest.fixture
def simr_command(monkeypatch, tmp_path, capsys, device):
    """Run a command line in a scratch folder; give its output, or its error if it must fail."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False, **arrays):
        for name, array in arrays.items():
            np.save(name, array)
        if line.startswith(ON_A_DEVICE) and "--device" not in line:
            line += f" --device {device}"
        monkeypatch.setattr(sys, "argv", ["simr", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        if not fails:
            assert not stop.value.code, stop.value.code
            return capsys.readouterr().out
        assert stop.value.code.startswith("error: ") and "\n" not in stop.value.code
        return stop.value.code

    return run
