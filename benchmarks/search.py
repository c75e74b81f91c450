"""Find each peer's fewest steps, on the fields' grid and on its own best one, for `solver.py`.

The outcome does not depend on the machine's speed, so it is kept in `plans.json`.
"""

import json
import math
from collections.abc import Callable
from functools import cache

import jax
import torch

from benchmarks import peers
from benchmarks.solver import PLANS, Case, cases
from simr import spectral
from simr.flow import Equation
from simr.solver import STABLE, TOLERANCE, advance

#: Grids that suit an FFT.
SIZES = sorted({factor << power for factor in (8, 9, 10, 12, 14, 15) for power in range(3, 7)})


def fewest_steps(error: Callable[[int], float], guess: int) -> int | None:
    """The fewest steps within the tolerance, to 3%, or None if more steps do not help."""
    low, high = guess // 3, guess
    while error(high) > TOLERANCE:
        low, high = high, 2 * high
        if error(high) > TOLERANCE and error(low) < min(2 * error(high), 1):
            return None
    while high > 1.03 * low + 1:
        middle = (low + high) // 2
        low, high = (low, middle) if error(middle) <= TOLERANCE else (middle, high)
    return high


def _on_grid(case: Case, name: str, size: int, hard: list[int]) -> dict | None:
    """Search on the `hard` fields, then try all, and go again with any that fails."""

    def errors(steps: int, index: list[int] | slice) -> torch.Tensor:
        run = peers.solver(name, case.flow, case.time, size, steps, timed=False)
        return case.errors(run(case.fields[index]), index)

    modes = spectral.as_modes(case.fields)
    guess = math.ceil(case.time * size / 2 * Equation(case.flow, modes).speed(modes) / STABLE)
    while steps := fewest_steps(cache(lambda n: errors(n, hard).max().item()), guess):
        print(name, size, steps, flush=True)
        worst = errors(steps, slice(None)).max(0)
        if worst.values <= TOLERANCE or int(worst.indices) in hard:
            return {"solver": name, "size": size, "steps": steps}
        hard.append(int(worst.indices))
    return None


def _best_grid(case: Case, name: str, least: float, hard: list[int]) -> dict:
    """The first grid that is enough, or a finer one while that takes less work in all."""
    sizes = (size for size in SIZES if size >= least)
    best = next(filter(None, (_on_grid(case, name, size, hard) for size in sizes)))
    for size in sizes:
        as_costly = math.floor(best["steps"] * (best["size"] / size) ** 2)
        run = peers.solver(name, case.flow, case.time, size, as_costly, timed=False)
        if case.errors(run(case.fields[hard]), hard).max() > TOLERANCE:
            break
        best = _on_grid(case, name, size, hard) or best
    return best


def _search(case: Case) -> dict[str, object]:
    rings = spectral.ring_squares(spectral.as_modes(case.reference))
    hard = [int((rings[:, rings.shape[1] // 2 :].sum(1) / rings.sum(1)).argmax())]
    # A grid must have three times the modes that matter, so twice simr's limit is too few.
    limit = spectral.limit_of(advance(case.flow, spectral.as_modes(case.fields[hard]), case.time))
    own, plans = case.fields.shape[-1], []
    for name in case.rivals:
        least = min((plan["size"] for plan in plans), default=2 * limit)
        best = _best_grid(case, name, least, hard)
        plans += [best, _on_grid(case, name, own, hard)] if best["size"] < own else [best]
    size = next(size for size in SIZES if size >= 1.15 * best["size"])
    with jax.enable_x64():
        run = peers.solver("exponax, order 4", case.flow, case.time, size, 2 * best["steps"], False)
        check = case.errors(run(case.fields[hard[:1]].double()), hard[:1]).item()
    return {"reference_error": check, "plans": plans}


@torch.no_grad()
def main(device: torch.device) -> None:
    """Search for the cases that `plans.json` lacks."""
    found = json.loads(PLANS.read_bytes()) if PLANS.exists() else {}
    for name, case in cases().items():
        found[name] = found.get(name) or _search(case)
        PLANS.write_text(json.dumps(found, indent=1) + "\n", "utf-8")
