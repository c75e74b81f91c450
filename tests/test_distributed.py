"""Two CPU processes under torchrun, on loopback, against one."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from simr.inference.trained import TrainedModel

TRAIN = "train data.npy --model sensornet --factor 4 --steps 20 --batch 5 --option width=8"
# bfloat16 would round each process's share of a gradient on its own.
EXACT = (
    "import simr.runtime.devices as d; d.has_bfloat16 = lambda _: False; "
    "import simr.cli as c; c.main()"
)


def launch(processes, *line):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nproc-per-node {processes} --no-python"
    torchrun += f" --master-addr 127.0.0.1 --master-port {port}"
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return subprocess.run(
        [sys.executable, *torchrun.split(), sys.executable, "-c", EXACT, *line],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch, vorticity):
    monkeypatch.chdir(tmp_path)
    np.save("data.npy", vorticity[:60, ::4, ::4])


def test_two_processes_that_share_an_odd_batch_match_one():
    one, two = (launch(count, *TRAIN.split(), "-o", f"model{count}") for count in (1, 2))
    assert one.returncode == two.returncode == 0, two.stderr
    assert len(one.stdout.splitlines()) == len(two.stdout.splitlines())
    cards = [json.loads(Path(f"model{count}/card.json").read_text()) for count in (1, 2)]
    for key in ("train", "validation"):
        alone, shared = ([record[key] for record in c["training"]["history"]] for c in cards)
        assert shared == pytest.approx(alone, rel=1e-4)
    assert alone[-1] < 0.99 * alone[0]
    weights = (TrainedModel.load(f"model{count}").network.state_dict() for count in (1, 2))
    torch.testing.assert_close(*weights, atol=2e-4, rtol=0)
    assert sorted(path.name for path in Path("model2").iterdir()) == [
        "card.json",
        "weights.safetensors",
    ]


def test_a_batch_too_small_to_share_is_refused():
    result = launch(2, *TRAIN.split(), "--batch", "1", "-o", "model")
    assert result.returncode and "2 processes cannot share a batch of 1" in result.stderr
