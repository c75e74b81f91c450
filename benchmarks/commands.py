"""Time and peak memory of whole commands, start-up included.

A child's peak starts at its parent's, so none reads lower than that of importing torch.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from statistics import median
from unittest.mock import patch

import torch

import simr
from benchmarks import work
from benchmarks.timing import peak_bytes, record
from simr import solver, spectral

DATA_SET = "simulate -o data.npy --snapshots 1001"
SET_UP = """
import numpy as np, simr
readings, fields = simr.Benchmark("re40").arrays("test")
np.save("thousand.npy", np.resize(readings, (1000, 8, 8)))
small = fields[:, ::4, ::4]
options = {"width": 16, "blocks": 1, "factor": 4}
simr.train(small, "small", model="sensornet", factor=4, steps=20, options=options, report=len)
for count in (10_000, 100_000):
    np.save(f"{count}.npy", np.resize(small, (count, 32, 32)))
"""


def _once(line: str) -> tuple[float, int]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "simr", *line.split()]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert not status, f"simr {line} failed"
    return time.perf_counter() - start, peak_bytes(usage)


def _data_set_work(device: torch.device) -> dict[str, float]:
    """The solver's work for the data set, from the steps that it takes."""
    with patch.object(solver, "integrate", wraps=solver.integrate) as integrate:
        simr.simulate("counted.npy", snapshots=1001, device=str(device))
    calls = [(call.args[1], call.args[3]) for call in integrate.call_args_list]
    return {
        key: sum(len(m) * steps * work.solver_step(spectral.limit_of(m))[key] for m, steps in calls)
        for key in ("operations", "bytes")
    }


def main(device: torch.device) -> None:
    """Run each command three times, in a scratch folder."""
    on = "" if device.type == "cpu" else f" --device {device}"
    lines = [
        "--help",
        DATA_SET + on,
        f"reconstruct thousand.npy -o a.npy --model re40-sensornet{on}",
    ]
    for count in (10_000, 100_000):
        lines += [
            f"sample {count}.npy -o coarse.npy --like small",
            f"reconstruct coarse.npy -o {count}.nc --model small{on}",
            f"score {count}.nc {count}.npy",
        ]
    rows = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        subprocess.run([sys.executable, "-c", SET_UP], check=True)
        for line in lines:
            seconds, peaks = zip(*(_once(line) for _ in range(3)), strict=True)
            rows[line] = {"seconds": median(seconds), "peak_bytes": max(peaks)}
        needed = _data_set_work(device)
    record("commands", {"rows": rows, "data_set": needed | rows[DATA_SET + on]}, device)
