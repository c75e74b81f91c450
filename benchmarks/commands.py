"""Each command and its Python function, once, on a small and a large input.

A command's figures include its start-up. A function is called with the library already loaded.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, redirect_stdout
from pathlib import Path

import torch

import simr
from benchmarks.timing import record

SET_UP = """
import numpy as np, simr
_, fields = simr.Benchmark("re40").arrays("test")
for count in (1, 16, 100, 201, 2000):
    np.save(f"{count}.npy", np.resize(fields, (count, 128, 128)))
frames = [fields[0]]
while len(frames) < 49:
    frames.append(simr.solver.evolve(simr.Flow(), frames[-1], 0.25))
for count in (13, 49):
    simr.sample(np.stack(frames[:count]), f"{count}-frames.npy", like="re40-sensornet")
"""
SHIPPED = "re40-sensornet"
FOLLOW = {"time": 1, "reynolds": 100}
WINDOW = {"reynolds": 40, "gap": 0.25}
MODEL = {"model": "sensornet", "factor": 16}
#: A command, its arguments and its options. A number in a file's name counts its fields.
JOBS = [
    *(("simulate", [], {"snapshots": n, "output": f"new-{n}.npy"}) for n in (16, 100)),
    *(
        ("simulate", [], {"initial": f"{n}.npy"} | FOLLOW | {"output": f"later-{n}.npy"})
        for n in (1, 100)
    ),
    *(
        job
        for n in (16, 2000)
        for job in [
            ("inspect", [f"{n}.npy"], {}),
            ("sample", [f"{n}.npy"], {"like": SHIPPED, "output": f"read-{n}.npy"}),
            ("reconstruct", [f"read-{n}.npy"], {"model": SHIPPED, "output": f"fine-{n}.npy"}),
            ("score", [f"fine-{n}.npy", f"{n}.npy"], {}),
        ]
    ),
    *(("assimilate", [f"{n}-frames.npy"], WINDOW | {"output": f"fit-{n}.npy"}) for n in (13, 49)),
    *(("train", [f"{n}.npy"], MODEL | {"steps": 10, "output": f"model-{n}"}) for n in (16, 2000)),
    ("benchmark", ["201.npy"], {"output": "report"}),
]  # fmt: skip
ON_DEVICE = ("simulate", "reconstruct", "assimilate", "train")


def _command(line: str) -> dict[str, float]:
    """A child's peak memory starts at its parent's, which is that of importing torch."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", *line.split()], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert not status, f"{line} failed"
    return {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_bytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
    }


def _function(name: str, arguments: list[str], options: dict) -> dict[str, float]:
    def benchmark(source: str, output: str) -> None:
        simr.Benchmark("re40").compare(source).save(Path(output))

    function = benchmark if name == "benchmark" else getattr(simr, name)
    options = options | ({"output": f"python-{options['output']}"} if "output" in options else {})
    start, cpu = time.perf_counter(), time.process_time()
    with redirect_stdout(io.StringIO()):
        function(*arguments, **options)
    return {
        "function_seconds": time.perf_counter() - start,
        "function_cpu_seconds": time.process_time() - cpu,
    }


def main(device: torch.device) -> None:
    """Run all commands and then all functions, in a scratch folder."""
    jobs = {}
    for name, arguments, options in JOBS:
        on = {"device": str(device)} if name in ON_DEVICE and device.type != "cpu" else {}
        flags = [f"--{key} {value}" for key, value in (options | on).items()]
        jobs[" ".join(["simr", name, *arguments, *flags])] = (name, arguments, options | on)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        subprocess.run([sys.executable, "-c", SET_UP], check=True)
        rows = {line: _command(line) for line in ["simr --help", *jobs]}
        for line, job in jobs.items():
            rows[line] |= _function(*job)
    record("commands", {"rows": rows}, device)
