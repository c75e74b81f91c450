"""The runs that test the papers' claims. Each changes one thing in a run of their chapters."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from simr import models
from simr.experiments.settings import Run, Splits
from simr.experiments.variants import changed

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


def _trial(run: Run, suffix: str, **changes: Any) -> Run:
    """A run with some settings changed, and with a bundle of scores alone."""
    run = changed(run, changes)[0]
    labels: dict[str, Any] = {"name": run.name + suffix, "part": "claims", "variant": ""}
    return replace(run, **labels, ships=False, extras=(), fixed=tuple(changes))


def _at(run: Run, reynolds: int, splits: Splits) -> Run:
    return replace(
        _trial(run, "", reynolds=reynolds),
        name=f"re{reynolds}-{run.architecture}",
        splits=splits,
        labels=run.labels and replace(run.labels, data=splits.training),
    )


def _without_physics(run: Run) -> Run:
    assert run.windows
    return replace(_trial(run, "-sensors-only"), windows=replace(run.windows, loss="sensors"))


def runs(known: Mapping[str, Run], splits: Callable[[str], Splits]) -> list[Run]:
    """The trials, from the chapters' runs by name, and each flow's data."""
    fno, edsr, lapsrn, simr_no = four = [
        known[f"re40-{name}"] for name in ("fno", "edsr", "lapsrn", "simr-no")
    ]
    rivals, picnn = [known[f"re40-{name}"] for name in RIVALS], known["re34-picnn"]
    sizes = models.defaults_of("simr-no") | simr_no.options
    last_stage = {"one-stage": {key: sizes[key][1:] for key in ("widths", "modes")}}
    # The published recipe is long and stepped already, so its runs stay as they are.
    brief = fno.recipe and not fno.recipe.halve_every
    longer = {"epochs": 48} if brief else {}
    # A rate that stays high, and many checkpoints, give a choice among them room to matter.
    stepped = {"epochs": 60, "steps": 40, "halve_every": 16} if brief else {}
    return [
        *(_trial(run, f"+seed={seed}", seed=seed) for run in [*four, picnn] for seed in SEEDS[1:]),
        *(
            _trial(simr_no, f"-{name}", **last_stage.get(name, {}), **options)
            for name, options in ABLATIONS.items()
        ),
        *(_trial(run, "-position", positional=True) for run in (fno, edsr, lapsrn)),
        *(_trial(run, "-aligned", aligned=True) for run in four),
        _trial(lapsrn, "-long", **longer),
        _trial(fno, "-stepped", **stepped),
        _trial(rivals[0], "-centred", offset=8),
        *(_trial(run, f"-{rule}", rule=rule) for rule in ("block", "cut") for run in rivals),
        *(_at(run, re, splits(f"re{re}")) for re in OTHER_REYNOLDS for run in rivals),
        _without_physics(picnn),
        _without_physics(known["re34-srcnn"]),
    ]
