"""Time and peak memory of the commands on large files: python benchmarks/commands.py

Each line is one whole command, start-up included. Run it on an idle machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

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


def measure(line: str) -> None:
    """Run one simr command, and print its elapsed time and its peak resident memory."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "simr", *line.split()]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"simr {line} failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{time.perf_counter() - start:6.1f} s {megabytes:6.0f} MB  simr {line}", flush=True)


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    # A child inherits its parent's peak, so this process never loads the data itself.
    subprocess.run([sys.executable, "-c", SET_UP], check=True)
    measure("--help")
    measure("reconstruct thousand.npy -o fine.npy --model re40-sensornet")
    for count in (10_000, 100_000):
        measure(f"sample {count}.npy -o readings-{count}.npy --like small")
        measure(f"reconstruct readings-{count}.npy -o fine-{count}.nc --model small")
        measure(f"score fine-{count}.nc {count}.npy")
