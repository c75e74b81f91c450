"""Every data set and run of the book, in each profile."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from simr.data.simulation import Sampling, Window
from simr.errors import require
from simr.experiments import trials
from simr.experiments.settings import DataSet, Experiment, FaultStudy, Labels, Physics, Run, Splits
from simr.flow import Flow
from simr.sensors import Domain, Sensors, Task
from simr.training.label_free import RESIDUAL_LIMIT, SENSOR_WEIGHT
from simr.training.loop import Recipe
from simr.training.supervised import Scatter

PROFILES = ("smoke", "laptop", "wide", "paper")
#: The profiles in which the papers' networks have their published sizes. The first has schedules
#: that a CPU can finish.
FULL_SIZE = ("wide", "paper")
RE40 = Task(Domain((128, 128)), Sensors("vorticity", stride=16), Flow(40.0))
RE34 = Task(Domain((150, 150)), Sensors("velocity", stride=15, offset=7), Flow(34.0))
#: The benchmark of Shu, Li and Farimani. Its test records have sensors of their own.
RE1000 = Task(Domain((256, 256)), Sensors("vorticity", stride=8), Flow(1000.0, drag=0.1))
TASKS = {"re40": RE40, "re34": RE34, "re1000": RE1000}

#: The test fields that bundles keep. For Re 40 they are the best, the median and the worst by the
#: mean error of the paper's four networks, narrow or at full size, which the book asserts. Fixing
#: them lets a model be evaluated without the others' weights.
CASES = {"re40": (173, 4, 98), "re34": (0,)}
FULL_SIZE_CASES = CASES | {"re40": (173, 5, 98)}
#: What a shipped model's bundle is called beside its weights, where `Benchmark` reads it.
SHIPPED_BUNDLE = "bundle.safetensors"
NOISE_LEVELS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2)
#: Besides its case studies, a bundle may hold the error against the noise.
_NOISE = ("case_fields", "noise_stated")

#: What a reader's parameters cannot change in a benchmark with stored records.
_BENCHMARK = (*asdict(Flow()), *asdict(RE1000.sensors), "size")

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


def check_profile(profile: str) -> None:
    """Refuse a profile that does not exist."""
    require(profile in PROFILES, f"unknown profile {profile!r}; choose from {', '.join(PROFILES)}")


def data_sets(profile: str) -> dict[str, DataSet]:
    """The simulations. Their seeds or flows differ, so no two share a trajectory.

    The frozen test sets were made as the fresh fields are, with the seeds 3 and 13. The flow is
    chaotic, so only their files can be repeated. At Re 1000 the records would be too large to keep,
    so their starts are frozen: the first 8 trajectories of the training data's kind, with seed 23.
    """
    check_profile(profile)
    re40 = {
        "training": Sampling(800, 42, seed=1),
        "validation": Sampling(200, 42, seed=2),
        "fresh": Sampling(1000, 42, seed=6),
        "long": Sampling(102_400, 21, seed=4, per_trajectory=200, spacing=1.0),
        "sampler": Sampling(12_800, 21, seed=5, per_trajectory=100, spacing=2.0),
        "probes": Sampling(38_400, 21, seed=7, per_trajectory=150, spacing=2.0),
    }
    re34 = {
        "training": Sampling(2048, 30, seed=11, per_trajectory=8, spacing=10.0),
        "validation": Sampling(256, 30, seed=12),
        "fresh": Sampling(1000, 30, seed=16),
        "long": Sampling(25_600, 30, seed=14, per_trajectory=100, spacing=1.0),
    }
    records, frames = (2, 9) if profile == "smoke" else (8, 193)
    re1000 = {
        "training": Sampling(3200, 74, seed=21, per_trajectory=200, spacing=0.4, spin_up=20.0),
        "validation": Sampling(48, 85, seed=22, per_trajectory=12, spacing=1.0, spin_up=20.0),
        "fresh": Sampling(records * frames, 127, 0, frames, 1 / 32, spin_up=0.0, start="re1000"),
    }
    other = {name: re40[name] for name in ("training", "validation")}
    other["fresh"] = replace(re40["fresh"], count=400)
    flows = {RE40.flow: re40, RE34.flow: re34, RE1000.flow: re1000}
    flows |= {Flow(float(reynolds)): other for reynolds in trials.OTHER_REYNOLDS}
    sets = [
        DataSet(
            f"re{flow.reynolds:g}-{role}",
            flow,
            replace(sampling, count=8, spin_up=sampling.spin_up / 10)
            if profile == "smoke" and not sampling.start
            else sampling,
        )
        for flow, roles in flows.items()
        if flow
        for role, sampling in roles.items()
    ]
    return {data.name: data for data in sets}


def splits(profile: str, flow: str) -> Splits:
    """The data of a flow, such as "re40". The smoke profile tests on a few fields."""
    data, cases = data_sets(profile), (FULL_SIZE_CASES if profile in FULL_SIZE else CASES).get(flow)
    sets = (data[f"{flow}-{role}"] for role in ("training", "validation", "fresh"))
    full = Splits(next(sets), next(sets), next(sets), flow if flow in CASES else None, cases)
    if full.fresh.sampling.start:
        return replace(full, scattered=(1024, 3277)[: 1 if profile == "smoke" else 2])
    if profile == "smoke":
        return replace(full, cases=cases and tuple(range(len(cases))), tested=6)
    return full


def truths(profile: str) -> dict[str, Experiment]:
    """The tasks, whose bundles describe the true fields."""
    every = [
        Experiment("re40-truth", "simr-no", RE40, splits(profile, "re40")),
        Experiment("re34-truth", "picnn", RE34, splits(profile, "re34")),
        Experiment("re1000-truth", "re1000", RE1000, splits(profile, "re1000"), fixed=_BENCHMARK),
    ]
    return {truth.name: truth for truth in every}


def _on(flow: str, profile: str, part: str) -> Callable[..., Run]:
    """A maker of runs on one of the `TASKS`, which are called `<flow>-<name>`."""

    def run(name: str, architecture: str, **settings: Any) -> Run:
        data = splits(profile, flow)
        return Run(f"{flow}-{name}", part, TASKS[flow], data, architecture, **settings)

    return run


def _simr_no(profile: str) -> list[Run]:
    full, run = profile in FULL_SIZE, _on("re40", profile, "simr-no")
    brief = Recipe(epochs=12, steps=200, batch=4, rate=3e-3, halve_every=None)
    recipe = {"paper": Recipe(), "wide": Recipe(30, halve_every=8, patience=8)}.get(profile, brief)
    labels, extras = Labels(splits(profile, "re40").training, monitored=True), (*_NOISE, "unseen")
    network = partial(run, recipe=recipe, labels=labels, ships=not full, extras=extras)
    return [
        *(run(name, name, extras=_NOISE) for name in ("bicubic", "aligned-bicubic")),
        *(network(name, name, options={} if full else NARROW[name]) for name in FOUR),
    ]


def _picnn(profile: str) -> list[Run]:
    full = profile in FULL_SIZE
    narrow = {name: {} if full else options for name, options in NARROW.items()}
    run, training = _on("re34", profile, "picnn"), splits(profile, "re34").training
    windows = Physics(training, "physics-informed", RESIDUAL_LIMIT, weight=SENSOR_WEIGHT)
    recipe = Recipe(10, 300, batch=1, rate=3e-3, halve_every=None, optimizer="muon", mixed=False)
    supervised = Recipe(epochs=5, steps=200, batch=4, rate=3e-3, halve_every=None)
    few = replace(supervised, steps=60, mixed=False)
    if full:
        recipe = Recipe(20, 256, batch=8, rate=3e-4, halve_every=None, mixed=False)
        supervised = Recipe(epochs=150, halve_every=40)
        few = Recipe(epochs=20, batch=4, halve_every=None, mixed=False)
    if profile == "wide":
        recipe = replace(recipe, epochs=8, steps=640, batch=1)
        supervised = replace(supervised, epochs=15, halve_every=4)

    def label_free(part: str, name: str, architecture: str, **options: Any) -> Run:
        options, run = narrow[architecture] | options, _on("re34", profile, part)
        return run(name, architecture, options=options, recipe=recipe, windows=windows)

    picnn = label_free("repairs", "picnn", "picnn", limit=RESIDUAL_LIMIT)
    re40 = splits(profile, "re40")
    simr_no = _on("re34", profile, "comparison")(
        "simr-no", "simr-no", options=narrow["simr-no"], recipe=supervised, labels=Labels(training)
    )
    few_labels = replace(simr_no, name="re34-simr-no-few", recipe=few, labels=Labels(training, 8))
    return [
        *(run(name, name, extras=_NOISE) for name in INTERPOLATORS),
        label_free("picnn", "picnn-unwrapped", "picnn", aligned=False),
        label_free("picnn", "srcnn-unwrapped", "srcnn", aligned=False),
        label_free("repairs", "picnn-uncut", "picnn"),
        replace(picnn, ships=not full, extras=_NOISE),
        label_free("repairs", "srcnn", "srcnn", limit=RESIDUAL_LIMIT),
        replace(
            picnn,
            name="re40-picnn",
            part="comparison",
            task=RE40,
            splits=re40,
            # A misfit in vorticity is about k² = 25 times one in velocity. With the velocity
            # task's weight and rate, every ReLU dies in the first epoch.
            windows=replace(windows, data=re40.training, weight=1.0),
            recipe=replace(recipe, rate=min(recipe.rate, 1e-3)),
        ),
        simr_no,
        few_labels,
        replace(few_labels, name="re34-simr-no-few-residual", windows=windows, blend=0.1),
    ]


def _muon(epochs: int, steps: int, batch: int, rate: float, mixed: bool = True) -> Recipe:
    return Recipe(epochs, steps, batch, rate, None, optimizer="muon", decay=0.05, mixed=mixed)


def _sensornet(profile: str) -> list[Run]:
    run, data = _on("re40", profile, "sensornet"), data_sets(profile)
    labels = Labels(data["re40-training"], measure="rel_l2", augment=True, grid=48)
    recipe = replace(_muon(10, 800, 32, 8e-3), decay=0.15)
    small = run(
        "sensornet-800",
        "sensornet",
        options={"width": 64, "blocks": 6},
        recipe=recipe,
        labels=labels,
    )
    long = replace(labels, data=data["re40-long"], extra_noise=0.2)
    return [
        run("linear", "linear", labels=labels),
        *(
            replace(
                paper,
                name=f"{paper.name}-augmented",
                part="sensornet",
                labels=replace(paper.labels, augment=True),
                ships=False,
                extras=small.extras,
            )
            for paper in _simr_no(profile)
            if paper.labels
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
            restart=(replace(long, data=data["re40-probes"]), _muon(22, 250, 128, 3.5e-3)),
            sampler=(replace(long, data=data["re40-sampler"]), _muon(4, 250, 16, 4e-3)),
            ships=True,
            extras=(*_NOISE, "ensemble/rel_l2"),
        ),
    ]


def _label_free_sensornet(profile: str) -> list[Run]:
    data = data_sets(profile)
    exact = Physics(data["re34-long"], "residual-norm", limit=19)
    options = {"width": 64, "blocks": 5, "factor": 4}
    recipe = _muon(10, 500, 16, 5e-3, mixed=False)
    clean = _on("re34", profile, "sensornet")(
        "sensornet",
        "sensornet",
        options=options,
        recipe=recipe,
        windows=exact,
        ships=True,
        extras=_NOISE,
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
            windows=Physics(exact.data, "forecast", 15, Window(3, 0.25, "accurate"), weight=1.0),
            fixed=("noise",),
        ),
        *(
            replace(
                clean,
                name=f"re34-sensornet-{name}",
                options=options | {"width": 48, "blocks": 4},
                recipe=replace(recipe, epochs=2),
                windows=replace(exact, data=data["re34-training"], window=window),
                ships=False,
                extras=("case_fields",),
                fixed=("gap", "scheme"),
            )
            for name, window in frames.items()
        ),
    ]


def _any_sensors(profile: str) -> list[Run]:
    """Models for any layout. Their task's sensors, the 8×8 grid, are only those of the test set."""
    run, data = _on("re40", profile, "sensors"), data_sets(profile)
    labels = Labels(data["re40-probes"], None, "rel_l2", True, 48, 0.2, Scatter(32, 256, 0.95))
    extras = (*_NOISE, "layouts/rel_l2")
    return [
        run("kriging", "kriging", options={"size": 48}, labels=labels, extras=extras),
        run("pod", "pod", options={"size": 48}, labels=labels, extras=(*extras, "layouts/gappy")),
        run(
            "probenet",
            "probenet",
            options={"size": 48, "patch": 3},
            recipe=_muon(30, 700, 16, 3.5e-3),
            labels=labels,
            ships=True,
            extras=extras,
        ),
    ]


def _benchmark(profile: str) -> list[Run]:
    """Models of one frame at Re 1000. A grid of 150² holds all modes of the training data."""
    run = partial(_on("re1000", profile, "re1000"), fixed=_BENCHMARK)
    data = splits(profile, "re1000").training
    labels = Labels(data, None, "rel_l2", True, 150, 0.1, Scatter(320, 2800))
    return [
        run("nearest", "nearest"),
        run("kriging", "kriging", options={"size": 128}, labels=labels),
        run(
            "probenet",
            "probenet",
            options={"size": 128},
            recipe=_muon(12, 740, 6, 6e-3),
            labels=labels,
            ships=True,
        ),
    ]


def fault_study(profile: str) -> FaultStudy:
    """Three files of fresh fields for each fault, and one from each of three nearby flows."""
    fresh = splits(profile, "re40").fresh
    few = replace(fresh.sampling, count=min(100, fresh.sampling.count))
    others = tuple(DataSet(f"re{re}-few", Flow(float(re)), few) for re in (30, 50, 60))
    return FaultStudy("re40-faults", "re40-sensornet", fresh, 300, others)


def _tiny(run: Run) -> Run:
    """The same code path in a second or two."""

    def brief(recipe: Recipe) -> Recipe:
        return replace(recipe, epochs=2, steps=1, batch=2)

    narrow = {"width": 8, "spread": 8, "projection": 4, "head": min(4, run.options.get("head", 4))}
    narrow["widths"] = (4,) * len(run.options.get("widths", ()))
    later: dict[str, Any] = {key: (data, brief(plan)) for key, (data, plan) in run.later.items()}
    return replace(
        run,
        options={key: narrow.get(key, value) for key, value in run.options.items()},
        recipe=brief(run.recipe) if run.recipe else None,
        **later,
    )


def runs(profile: str) -> dict[str, Run]:
    """The runs of a profile, in the order of the book."""
    check_profile(profile)
    every = [
        *_simr_no(profile),
        *_picnn(profile),
        *_sensornet(profile),
        *_label_free_sensornet(profile),
    ]
    every += [*_any_sensors(profile), *_benchmark(profile)]
    every += trials.runs({run.name: run for run in every}, partial(splits, profile))
    return {run.name: _tiny(run) if profile == "smoke" else run for run in every}
