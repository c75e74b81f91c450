"""The runs that test the papers' claims. Each changes one thing in a run of their chapters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from simr.experiments.settings import Run
from simr.flow import Flow

SEEDS = (0, 1, 2)
#: These bracket the Reynolds number of 40 that is assumed for the SIMR-NO paper.
OTHER_REYNOLDS = (35, 70)
#: The fine grids and strides on which the four networks run without having been trained there.
UNSEEN = ((96, 12), (192, 24), (256, 32), (128, 8))
#: Interpolation and the paper's best two networks, which are repeated on other data.
RIVALS = ("bicubic", "lapsrn", "simr-no")
ABLATIONS: dict[str, dict[str, Any]] = {
    "no-gate": {"gated": False},
    # With the second stage's width and modes, this comes closest in weights and operations.
    "one-stage": {"fourier_blocks": (6,), "local_blocks": (5,)},
    "no-local": {"local_blocks": (0, 0)},
    "no-head": {"head": 0},
    "no-position": {"positional": False},
}


def _variant(run: Run, suffix: str = "", **options: Any) -> Run:
    options = run.options | options
    return replace(run, name=run.name + suffix, part="claims", options=options, ships=False)


def _sensed(run: Run, suffix: str, **changes: Any) -> Run:
    task = replace(run.task, sensors=replace(run.task.sensors, **changes))
    return replace(_variant(run, suffix), task=task)


def _at(run: Run, reynolds: int) -> Run:
    return replace(
        _variant(run),
        name=run.name.replace("re40", f"re{reynolds}"),
        task=replace(run.task, flow=Flow(float(reynolds))),
        labels=run.labels and replace(run.labels, data=f"re{reynolds}-training"),
    )


def _retrained(run: Run, suffix: str, **changes: Any) -> Run:
    """Another budget for a short run. The published recipe is long and stepped already."""
    assert run.recipe
    recipe = run.recipe if run.recipe.halve_every else replace(run.recipe, **changes)
    return replace(_variant(run, suffix), recipe=recipe)


def _without_physics(run: Run) -> Run:
    assert run.windows
    return replace(_variant(run, "-sensors-only"), windows=replace(run.windows, loss="sensors"))


def _ablated(run: Run, name: str) -> Run:
    sizes = run.options or {"widths": (64, 80), "modes": (16, 32)}
    last_stage = {key: sizes[key][1:] for key in ("widths", "modes") if name == "one-stage"}
    return _variant(run, f"-{name}", **last_stage, **ABLATIONS[name])


def runs(known: Mapping[str, Run]) -> list[Run]:
    """The trials, from the chapters' runs by name."""
    fno, edsr, lapsrn, simr_no = four = [
        known[f"re40-{name}"] for name in ("fno", "edsr", "lapsrn", "simr-no")
    ]
    rivals, picnn = [known[f"re40-{name}"] for name in RIVALS], known["re34-picnn"]
    return [
        *(_variant(run).changed(seed=seed) for run in [*four, picnn] for seed in SEEDS[1:]),
        *(_ablated(simr_no, name) for name in ABLATIONS),
        *(_variant(run, "-position", positional=True) for run in (fno, edsr, lapsrn)),
        *(_variant(run, "-aligned", aligned=True) for run in four),
        _retrained(lapsrn, "-long", epochs=48),
        # A rate that stays high, and many checkpoints, give a choice among them room to matter.
        _retrained(fno, "-stepped", epochs=60, steps=40, halve_every=16),
        _sensed(rivals[0], "-centred", offset=8),
        *(_sensed(run, f"-{rule}", rule=rule) for rule in ("block", "cut") for run in rivals),
        *(_at(run, reynolds) for reynolds in OTHER_REYNOLDS for run in rivals),
        _without_physics(picnn),
        _without_physics(known["re34-srcnn"]),
    ]
