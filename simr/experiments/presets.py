"""Every data set and run of the book, in each profile."""

from dataclasses import replace
from typing import Any

from simr.data.simulation import Sampling, Window
from simr.errors import require
from simr.experiments import trials
from simr.experiments.settings import DataSet, Labels, Run, Study, Windows
from simr.flow import Flow
from simr.sensors import Domain, Sensors, Task
from simr.training.loop import Recipe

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
CASES = {"re40": (173, 4, 98), "re34": (0,)}
NOISE_LEVELS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2)
#: The second paper's residual covers wavenumbers up to 30.
RESIDUAL_LIMIT = 30
#: Its α = 1e5 weighs the sensors against a residual that is 61² times the physical mean square.
SENSOR_WEIGHT = 1e5 / 61**2

FOUR = ("fno", "edsr", "lapsrn", "simr-no")
INTERPOLATORS = ("bilinear", "bicubic", "aligned-bicubic", "fourier", "divergence-free")
#: Narrower, never shallower. Left out, an option has its published value.
NARROW: dict[str, dict[str, Any]] = {
    "fno": {"width": 16, "projection": 32},
    "edsr": {"width": 16},
    "lapsrn": {"width": 32},
    "simr-no": {"widths": (16, 16), "modes": (8, 16), "projection": 32, "head": 16},
    "picnn": {"width": 16},
    "srcnn": {"width": 32},
}
_ADAM = Recipe(batch=4, rate=3e-3, halve_every=None)
#: What `simr train` starts from: each architecture's options and recipe.
STARTERS: dict[str, tuple[dict[str, Any], Recipe]] = {
    **{name: (options, _ADAM) for name, options in NARROW.items()},
    "picnn": (NARROW["picnn"], replace(_ADAM, optimizer="muon")),
    "sensornet": ({}, replace(_ADAM, batch=16, rate=6e-3, optimizer="muon", decay=0.05)),
}


def check_profile(profile: str) -> None:
    """Refuse a profile that does not exist."""
    require(profile in PROFILES, f"unknown profile {profile!r}; choose from {', '.join(PROFILES)}")


def data_sets(profile: str) -> dict[str, DataSet]:
    """The simulations. Their seeds or flows differ, so no two share a trajectory."""
    check_profile(profile)
    sets = {
        "re40-training": DataSet(RE40_FLOW, Sampling(800, 42, seed=1)),
        "re40-validation": DataSet(RE40_FLOW, Sampling(200, 42, seed=2)),
        "re40-fresh": DataSet(RE40_FLOW, Sampling(1000, 42, seed=6)),
        "re40-long": DataSet(
            RE40_FLOW, Sampling(102_400, 21, seed=4, per_trajectory=200, spacing=1.0)
        ),
        "re40-sampler": DataSet(
            RE40_FLOW, Sampling(12_800, 21, seed=5, per_trajectory=100, spacing=2.0)
        ),
        "re34-training": DataSet(
            RE34_FLOW, Sampling(2048, 30, seed=11, per_trajectory=8, spacing=10.0)
        ),
        "re34-validation": DataSet(RE34_FLOW, Sampling(256, 30, seed=12)),
        "re34-fresh": DataSet(RE34_FLOW, Sampling(1000, 30, seed=16)),
        "re34-long": DataSet(
            RE34_FLOW, Sampling(25_600, 30, seed=14, per_trajectory=100, spacing=1.0)
        ),
    }
    for reynolds in trials.OTHER_REYNOLDS:
        for split, count in {"training": 800, "validation": 200, "fresh": 400}.items():
            sampling = replace(sets[f"re40-{split}"].sampling, count=count)
            sets[f"re{reynolds}-{split}"] = DataSet(Flow(float(reynolds)), sampling)
    if profile == "smoke":
        return {
            name: replace(data, sampling=replace(data.sampling, count=8, spin_up=10.0))
            for name, data in sets.items()
        }
    return sets


def _simr_no(profile: str) -> list[Run]:
    full = profile == "paper"
    recipe = (
        Recipe() if full else Recipe(epochs=12, steps=200, batch=4, rate=3e-3, halve_every=None)
    )
    labels = Labels("re40-training")
    return [
        Run("re40-bicubic", "simr-no", RE40, "bicubic"),
        Run("re40-aligned-bicubic", "simr-no", RE40, "aligned-bicubic"),
        *(
            Run(
                f"re40-{name}",
                "simr-no",
                RE40,
                name,
                {} if full else NARROW[name],
                recipe,
                labels,
                ships=True,
            )
            for name in FOUR
        ),
    ]


def _picnn(profile: str) -> list[Run]:
    full = profile == "paper"
    narrow = {name: {} if full else options for name, options in NARROW.items()}
    windows = Windows("re34-training", "physics-informed", RESIDUAL_LIMIT, weight=SENSOR_WEIGHT)
    recipe = Recipe(10, 300, batch=1, rate=3e-3, halve_every=None, optimizer="muon", mixed=False)
    supervised = Recipe(epochs=5, steps=200, batch=4, rate=3e-3, halve_every=None)
    few = replace(supervised, steps=60, mixed=False)
    if full:
        recipe = Recipe(20, 256, batch=8, rate=3e-4, halve_every=None, mixed=False)
        supervised = Recipe(epochs=150, halve_every=40)
        few = Recipe(epochs=20, batch=4, halve_every=None, mixed=False)

    def label_free(name: str, architecture: str, **options: Any) -> Run:
        return Run(
            name,
            "picnn",
            RE34,
            architecture,
            narrow[architecture] | options,
            recipe,
            windows=windows,
        )

    simr_no = Run(
        "re34-simr-no",
        "comparison",
        RE34,
        "simr-no",
        narrow["simr-no"],
        supervised,
        Labels("re34-training"),
    )
    few_labels = replace(
        simr_no, name="re34-simr-no-few", recipe=few, labels=Labels("re34-training", count=8)
    )
    return [
        *(Run(f"re34-{name}", "picnn", RE34, name) for name in INTERPOLATORS),
        replace(label_free("re34-picnn", "picnn", limit=RESIDUAL_LIMIT), ships=True),
        label_free("re34-picnn-uncut", "picnn"),
        label_free("re34-picnn-unwrapped", "picnn", aligned=False),
        label_free("re34-srcnn", "srcnn", limit=RESIDUAL_LIMIT),
        replace(
            label_free("re40-picnn", "picnn", limit=RESIDUAL_LIMIT),
            part="comparison",
            task=RE40,
            # A misfit in vorticity is about k² = 25 times one in velocity. With the velocity
            # task's weight and rate, every ReLU dies in the first epoch.
            windows=replace(windows, data="re40-training", weight=1.0),
            recipe=replace(recipe, rate=min(recipe.rate, 1e-3)),
        ),
        simr_no,
        few_labels,
        replace(few_labels, name="re34-simr-no-few-residual", windows=windows, blend=0.1),
    ]


def _muon(epochs: int, steps: int, batch: int, rate: float, mixed: bool = True) -> Recipe:
    return Recipe(epochs, steps, batch, rate, None, optimizer="muon", decay=0.05, mixed=mixed)


def _sensornet(profile: str) -> list[Run]:
    labels = Labels("re40-training", measure="rel_l2", augment=True, grid=48)
    small = Run(
        "re40-sensornet-800",
        "sensornet",
        RE40,
        "sensornet",
        {"width": 64, "blocks": 6},
        replace(_muon(10, 800, 32, 8e-3), decay=0.15),
        labels,
    )
    long = replace(labels, data="re40-long", extra_noise=0.2)
    return [
        Run("re40-linear", "sensornet", RE40, "linear", labels=labels),
        *(
            replace(
                run,
                name=f"{run.name}-augmented",
                part="sensornet",
                labels=replace(run.labels, augment=True),
                ships=False,
            )
            for run in _simr_no(profile)
            if run.labels
        ),
        replace(
            small,
            name="re40-sensornet-800-plain",
            recipe=_muon(10, 150, 32, 8e-3),
            labels=replace(labels, augment=False),
        ),
        small,
        replace(
            small,
            name="re40-sensornet",
            options={"width": 96, "blocks": 8, "spread": 48},
            recipe=_muon(28, 500, 64, 6e-3),
            labels=long,
            sampler=(replace(long, data="re40-sampler"), _muon(4, 250, 16, 4e-3)),
            ships=True,
        ),
    ]


def _label_free_sensornet() -> list[Run]:
    exact = Windows("re34-long", "residual-norm", limit=19)
    options = {"width": 64, "blocks": 5, "factor": 4}
    recipe = _muon(10, 500, 16, 5e-3, mixed=False)
    clean = Run(
        "re34-sensornet", "sensornet", RE34, "sensornet", options, recipe, windows=exact, ships=True
    )
    frames = {
        "euler": Window(),
        "gap-0.005": Window(scheme="accurate"),
        "gap-0.05": Window(gap=0.05, scheme="accurate"),
    }
    return [
        clean,
        replace(
            clean,
            name="re34-sensornet-noisy",
            task=replace(RE34, sensors=replace(RE34.sensors, noise=0.05)),
            recipe=_muon(10, 900, 16, 5e-3),
            windows=Windows("re34-long", "forecast", 15, Window(3, 0.25, "accurate"), weight=1.0),
        ),
        *(
            replace(
                clean,
                name=f"re34-sensornet-{name}",
                options=options | {"width": 48, "blocks": 4},
                recipe=replace(recipe, epochs=2),
                windows=replace(exact, data="re34-training", window=window),
                ships=False,
            )
            for name, window in frames.items()
        ),
    ]


def _tiny(run: Run) -> Run:
    """The same code path in a second or two."""

    def brief(recipe: Recipe) -> Recipe:
        return replace(recipe, epochs=2, steps=1, batch=2)

    narrow = {"width": 8, "spread": 8, "projection": 4, "head": min(4, run.options.get("head", 4))}
    narrow["widths"] = (4,) * len(run.options.get("widths", ()))
    return replace(
        run,
        options={key: narrow.get(key, value) for key, value in run.options.items()},
        recipe=brief(run.recipe) if run.recipe else None,
        sampler=(run.sampler[0], brief(run.sampler[1])) if run.sampler else None,
    )


def runs(profile: str) -> dict[str, Run]:
    """The runs of a profile, in the order of the book."""
    check_profile(profile)
    every = [*_simr_no(profile), *_picnn(profile), *_sensornet(profile), *_label_free_sensornet()]
    every += trials.runs({run.name: run for run in every})
    return {run.name: _tiny(run) if profile == "smoke" else run for run in every}


def studies(profile: str) -> dict[str, Study]:
    """The assimilation studies. The sweeps start cold, on a few records a point."""
    check_profile(profile)
    sweep = Study("", noise=0.1, records=4 if profile == "laptop" else 30)
    every = [
        Study("4dvar-clean", warm=True, forecast=60),
        Study("4dvar-noisy", noise=0.1, warm=True, forecast=60),
        Study("4dvar-clean-cold"),
        Study("4dvar-noisy-cold", noise=0.1),
        Study("4dvar-re100", 100.0, noise=0.1, forecast=60),
        Study("4dvar-film", noise=0.1, records=1, frames=37, warm=True, film=True),
        *(replace(sweep, name=f"4dvar-sensors-{n}", sensors=n) for n in (3, 4, 5, 6, 12)),
        *(replace(sweep, name=f"4dvar-noise-{s:g}", noise=s) for s in (0.03, 0.3, 1.0)),
        *(replace(sweep, name=f"4dvar-reynolds-{r:g}", reynolds=r) for r in (65.0, 180.0)),
        replace(sweep, name="4dvar-reynolds-400", reynolds=400.0, records=sweep.records // 2),
        *(
            replace(
                sweep,
                name=f"4dvar-estimate-{r:g}",
                reynolds=r,
                noise=0.0,
                assumed=40.0,
                estimate=True,
            )
            for r in (30.0, 70.0)
        ),
        replace(sweep, name="4dvar-wrong-flow", reynolds=100.0, assumed=40.0),
        # Equal counts and seeds give the two the same records.
        Study("4dvar-pinn", records=3, pinn_steps=2500),
        Study("4dvar-pinn-rival", records=3),
    ]
    if profile == "smoke":
        every = [
            replace(
                study,
                reynolds=min(study.reynolds, 40.0),
                records=1,
                frames=3,
                spin_up=10.0,
                forecast=min(study.forecast, 2),
                pinn_steps=min(study.pinn_steps, 5),
            )
            for study in every
        ]
    return {study.name: study for study in every}
