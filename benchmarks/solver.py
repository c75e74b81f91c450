"""Advance fields to a relative error of 1e-4, with `simr.solver.evolve` and with its peers.

A time runs from fields on a grid to fields on that grid, without compilation. simr chooses its own
modes and steps as it runs. A peer is given the grid and steps that `search.py` found for it.
"""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor

from benchmarks import peers
from benchmarks.timing import medians, record
from simr import solver, spectral
from simr.data import Snapshots, frozen_test_set
from simr.flow import Flow
from simr.runtime import devices

PLANS = Path(__file__).parent / "plans.json"


@dataclass
class Case:
    """Fields, how far they advance, and the peers that have a chance of being the fastest."""

    flow: Flow
    fields: Tensor
    time: float
    rivals: tuple[str, ...] = tuple(peers.PEERS)
    rounds: int = 5

    @cached_property
    def reference(self) -> Tensor:
        """The answer in float64, to 1e-5. The search checks it against exponax's."""
        return solver.evolve(self.flow, self.fields.double(), self.time, tolerance=1e-5)

    def errors(self, result: Tensor, index: list[int] | slice = slice(None)) -> Tensor:
        """Each field's relative error, which is infinite if it blew up."""
        exact = self.reference[index].flatten(1)
        return ((result.flatten(1) - exact).norm(dim=1) / exact.norm(dim=1)).nan_to_num(torch.inf)


def cases() -> dict[str, Case]:
    """The Re 40 test fields, and four that `Snapshots.simulate` made at Re 1000."""
    test = spectral.to_grid(frozen_test_set("re40").modes[:100], (128, 128)).contiguous()
    fine = Snapshots.load(PLANS.with_name("re1000.safetensors"))
    exponax = ("exponax, order 3", "exponax, order 4")
    return {
        "16 fields, Re 40": Case(Flow(), test[:16], 2.0),
        "1 field, Re 40": Case(Flow(), test[:1], 2.0),
        "100 fields, Re 100": Case(Flow(100.0), test, 1.0, exponax, rounds=2),
        "4 fields, Re 1000": Case(
            fine.flow, spectral.to_grid(fine.modes, (256, 256)), 1 / 16, exponax, rounds=2
        ),
    }


def _measure(case: Case, plans: list[dict], device: torch.device) -> dict[str, object]:
    rows, results = [{"solver": "simr"}, *plans], {}
    runs = [partial(solver.evolve, case.flow, time=case.time)] + [
        peers.solver(plan["solver"], case.flow, case.time, plan["size"], plan["steps"], timed=True)
        for plan in plans
    ]

    def work(place: int) -> None:
        results[place] = runs[place](case.fields)

    # A first call compiles. Two batches are enough for that, as the last may be smaller.
    for run, row in zip(runs, rows, strict=True):
        batch = peers.batch_size(row.get("size", case.fields.shape[-1]))
        run(case.fields[: batch + len(case.fields) % batch])
    works = {place: partial(work, place) for place in range(len(rows))}
    for place, seconds in medians(works, device, case.rounds, warm_up=0).items():
        error = case.errors(results[place]).max().item()
        assert error < 1.1 * solver.TOLERANCE, f"{rows[place]} has the error {error}; search again"
        rows[place] = rows[place] | {"error": error, "seconds": seconds}
    return {"size": case.fields.shape[-1], "time": case.time, "rows": rows}


@torch.no_grad()
def main(device: torch.device) -> None:
    """Time each solver, check its error, and record. The peers are timed on a CPU alone."""
    assert device.type == "cpu", "the solvers are compared on a CPU"
    found = json.loads(PLANS.read_bytes())
    figures = {}
    for name, case in cases().items():
        with devices.reused_memory():
            figures[name] = _measure(case, found[name].pop("plans"), device) | found[name]
    record("solver", {"cases": figures}, device, "exponax", "jax", "jax-cfd", "torch-cfd")
