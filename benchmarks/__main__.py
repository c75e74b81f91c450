"""python -m benchmarks [NAME ...] [--device cuda]. Run it on an idle machine."""

import argparse
import importlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from simr.runtime import devices

NAMES = ("solver", "layer", "step", "commands")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)} or search")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    device = devices.resolve(arguments.device)
    if unknown := {*arguments.names} - {*NAMES, "search"}:
        parser.error(f"unknown benchmark {', '.join(unknown)}")
    for name in arguments.names or [n for n in NAMES if n != "solver" or device.type == "cpu"]:
        # A process each, so that none inherits another's heap or threads.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(importlib.import_module(f"benchmarks.{name}").main, device).result()
