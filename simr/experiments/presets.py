"""Every data set and run of the book, in each profile."""

from dataclasses import replace
from typing import Any

from simr.errors import require
from simr.experiments.settings import DataSet, Labels, Run, Windows
from simr.flow import Flow
from simr.sensors import Domain, Sensors, Task
from simr.simulation import Sampling, Window
from simr.training import Recipe

PROFILES = ("smoke", "laptop", "paper")
RE40_FLOW, RE34_FLOW = Flow(reynolds=40.0), Flow(reynolds=34.0)
RE40 = Task(Domain((128, 128)), Sensors("vorticity", stride=16), RE40_FLOW)
RE34 = Task(Domain((150, 150)), Sensors("velocity", stride=15, offset=7), RE34_FLOW)
TASKS = {"re40": RE40, "re34": RE34}

#: How the frozen test sets were made. The flow is chaotic, so only the files can be repeated.
TEST_SETS = {
    "re40": DataSet(RE40_FLOW, Sampling(201, 42, seed=3)),
    "re34": DataSet(RE34_FLOW, Sampling(200, 30, seed=13)),
}
#: The test fields that bundles keep. For Re 40 they are the best, the median and the worst by the
#: mean error of the four shipped networks, which the book asserts. Fixing them lets a model be
#: evaluated without the others' weights.
CASES = {"re40": (0, 1, 2), "re34": (0,)}
NOISE_LEVELS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2)

FOUR = ("fno", "edsr", "lapsrn", "simr-no")
#: Narrower, never shallower. Left out, an option has its published value.
NARROW: dict[str, dict[str, Any]] = {
    "fno": {"width": 16, "projection": 32},
    "edsr": {"width": 16},
    "lapsrn": {"width": 32},
    "simr-no": {"widths": (16, 16), "modes": (8, 16), "projection": 32, "head": 16},
    "picnn": {"width": 16},
    "srcnn": {"width": 32},
}


def check_profile(profile: str) -> None:
    """Refuse a profile that does not exist."""
    require(profile in PROFILES, f"unknown profile {profile!r}; choose from {', '.join(PROFILES)}")


def data_sets(profile: str) -> dict[str, DataSet]:
    """The simulations. Their seeds differ, so no two share a trajectory."""
    check_profile(profile)
    sets = {
        "re40-training": DataSet(RE40_FLOW, Sampling(800, 42, seed=1)),
        "re40-validation": DataSet(RE40_FLOW, Sampling(200, 42, seed=2)),
        "re40-fresh": DataSet(RE40_FLOW, Sampling(1000, 42, seed=6)),
    }
    if profile == "smoke":
        return {
            name: replace(data, sampling=replace(data.sampling, count=8, spin_up=10.0))
            for name, data in sets.items()
        }
    return sets


def _simr_no(profile: str) -> list[Run]:
    full = profile == "paper"
    recipe = Recipe() if full else Recipe(epochs=12, steps=200, batch=4, rate=3e-3, halve_every=None)
    labels = Labels("re40-training")
    return [
        Run("re40-bicubic", "simr-no", RE40, "bicubic"),
        Run("re40-aligned-bicubic", "simr-no", RE40, "aligned-bicubic"),
        *(
            Run(f"re40-{name}", "simr-no", RE40, name, {} if full else NARROW[name], recipe, labels, ships=True)
            for name in FOUR
        ),
    ]


def _tiny(run: Run) -> Run:
    """The same code path in a second or two."""

    def brief(recipe: Recipe) -> Recipe:
        return replace(recipe, epochs=2, steps=1, batch=2)

    narrow = {"width": 8, "widths": (4, 4), "spread": 8, "projection": 4, "head": 4}
    return replace(
        run,
        options={key: narrow.get(key, value) for key, value in run.options.items()},
        recipe=brief(run.recipe) if run.recipe else None,
        sampler=(run.sampler[0], brief(run.sampler[1])) if run.sampler else None,
    )


def runs(profile: str) -> dict[str, Run]:
    """The runs of a profile, in the order of the book."""
    check_profile(profile)
    every = [*_simr_no(profile)]
    return {run.name: _tiny(run) if profile == "smoke" else run for run in every}
