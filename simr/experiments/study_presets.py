"""The settings of the assimilation studies, in each profile."""

from dataclasses import dataclass, field, replace
from typing import Literal

from simr.experiments import presets
from simr.experiments.settings import DataSet, Stored, same
from simr.sensors import Quantity


@dataclass(frozen=True)
class Study:
    """Assimilation of `records` fresh records from `sensors`² sensors, in one bundle.

    A share `missing` of the readings is lost, `spikes` of them are far off, and `transposed` swaps
    x and y. The method is told the Reynolds number `assumed`, `assumed_gap` and `assumed_noise`,
    by default the true ones, and may `estimate` the first. `warm` allows a learned first guess.
    With `pinn_steps`, a coordinate network does the fitting instead. `forecast` is how long to
    run on from the last frame, and `film` keeps the first record's fields. A study of `kinds`
    holds their records, one kind after another.

    With `data`, the records are that data set's first, and each has `count` sensors of its own.
    """

    name: str = field(compare=False)
    reynolds: float = 40.0
    noise: float = 0.0
    sensors: int = 8
    records: int = 30
    frames: int = 13
    warm: bool = False
    assumed: float | None = None
    estimate: bool = False
    pinn_steps: int = 0
    forecast: int = 0
    film: bool = False
    seed: int = 21
    spin_up: float = 100.0
    quantity: Quantity = "vorticity"
    layout: Literal["grid", "random", "line"] = "grid"
    gap: float = 0.25
    missing: float = 0.0
    spikes: int = 0
    transposed: bool = False
    assumed_gap: float | None = None
    assumed_noise: float | Literal["unknown"] | None = None
    kinds: tuple["Study", ...] = ()
    data: DataSet | None = None
    count: int = 1024
    part: str = field(default="assimilation", compare=False)

    def is_in(self, info: Stored, arrays: set[str]) -> bool:
        """Whether a bundle with this description is up to date."""
        return same(info["settings"], self) and (not self.film or "film/truth" in arrays)


def _kinds(records: int) -> tuple[Study, ...]:
    """Records that test the estimate of the error: sound ones, then some that should be refused."""
    usual = Study("", records=records, warm=True, assumed_noise="unknown", spin_up=50.0)
    kinds = {
        "8×8, clean": usual,
        "8×8, σ = 0.1": replace(usual, noise=0.1),
        "8×8, σ = 0.5, stated": replace(usual, noise=0.5, assumed_noise=None),
        "8×8, σ = 0.05, stated as 1": replace(usual, noise=0.05, assumed_noise=1.0),
        "8×8, 30% missing": replace(usual, noise=0.03, missing=0.3),
        "8×8, one spike": replace(usual, spikes=1),
        "8×8, σ = 0.1, ten spikes": replace(usual, noise=0.1, spikes=10),
        "8×8, four frames": replace(usual, frames=4),
        "8×8, a gap of 0.75": replace(usual, gap=0.75, frames=5),
        "8×8, 22 frames": replace(usual, noise=0.05, frames=22),
        "8×8, a gap 2% off": replace(usual, assumed_gap=0.245),
        "6×6, σ = 0.05": replace(usual, sensors=6, noise=0.05),
        "16×16, σ = 0.02": replace(usual, sensors=16, noise=0.02),
        "49 at random": replace(usual, sensors=7, layout="random"),
        "25 of velocity, σ = 0.02": replace(
            usual, sensors=5, layout="random", quantity="velocity", noise=0.02
        ),
        "Re 28, estimated": replace(usual, reynolds=28.0, assumed=40.0, estimate=True),
        "Re 80, σ = 0.1": replace(usual, reynolds=80.0, noise=0.1),
        "4×4": replace(usual, sensors=4),
        "36 on one line": replace(usual, sensors=6, layout="line"),
        "a gap 20% off": replace(usual, assumed_gap=0.2),
        "Re 25% off, σ = 0.1": replace(usual, noise=0.1, assumed=50.0),
        "transposed, σ stated as 2": replace(usual, transposed=True, assumed_noise=2.0),
    }
    return tuple(
        replace(kind, name=name, seed=seed) for seed, (name, kind) in enumerate(kinds.items(), 700)
    )


def _filtered(profile: str) -> list[Study]:
    """The filter on the test records at Re 1000, and on short records of other kinds."""
    data = presets.splits(profile, "re1000").fresh
    usual = Study("", 1000.0, records=8, frames=193, gap=1 / 32, data=data, part="re1000")
    usual = replace(usual, layout="random", assumed_noise="unknown")
    short = replace(usual, records=1, frames=65)
    kinds = {
        "400 sensors": replace(short, count=400, frames=193),
        "400 of velocity": replace(short, count=400, quantity="velocity"),
        "100 spikes": replace(short, spikes=100),
        "13 frames": replace(short, frames=13),
        "on one line": replace(short, count=256, layout="line", frames=13),
        "a gap 20% off": replace(short, assumed_gap=0.025),
        "transposed, σ stated as 2": replace(short, transposed=True, assumed_noise=2.0, frames=13),
    }
    listed = tuple(replace(kind, name=name) for name, kind in kinds.items())
    return [
        replace(usual, name="re1000-filter", film=True),
        replace(usual, name="re1000-filter-dense", count=3277, records=4),
        # The noise is 5% of the flow's rms vorticity.
        replace(usual, name="re1000-filter-noisy", noise=0.23, missing=0.1, records=4),
        replace(usual, name="re1000-filter-trust", kinds=listed),
    ]


def studies(profile: str) -> dict[str, Study]:
    """The assimilation studies. The sweeps start cold, on a few records a point."""
    sweep = Study("", noise=0.1, records=30 if profile == "paper" else 4)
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
        Study("4dvar-trust", kinds=_kinds(30 if profile == "paper" else 3)),
        *_filtered(profile),
    ]
    return {study.name: _small(study) if profile == "smoke" else study for study in every}


def _small(study: Study) -> Study:
    return replace(
        study,
        reynolds=study.reynolds if study.data else min(study.reynolds, 40.0),
        count=min(study.count, 1024),
        records=1,
        frames=3,
        spin_up=10.0,
        forecast=min(study.forecast, 2),
        pinn_steps=min(study.pinn_steps, 5),
        kinds=tuple(map(_small, study.kinds[:2])),
    )
