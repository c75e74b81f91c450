"""The settings of the assimilation studies, in each profile."""

from dataclasses import dataclass, field, replace

from simr.experiments.settings import Stored, same


@dataclass(frozen=True)
class Study:
    """Assimilation of `records` fresh records from `sensors`² vorticity sensors, in one bundle.

    The method is told the Reynolds number `assumed`, by default the true one, and may `estimate`
    it from there. `warm` allows a learned first guess. With `pinn_steps`, a coordinate network
    does the fitting instead. `forecast` is how long to run on from the last frame, and `film`
    keeps the first record's fields.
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
    part: str = field(default="assimilation", compare=False)

    def is_in(self, info: Stored, arrays: set[str]) -> bool:
        """Whether a bundle with this description is up to date."""
        return same(info["settings"], self)


def studies(profile: str) -> dict[str, Study]:
    """The assimilation studies. The sweeps start cold, on a few records a point."""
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
