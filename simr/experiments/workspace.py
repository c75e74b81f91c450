"""The folder in which a profile runs, and what in it is up to date."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from simr.data import Snapshots, frozen_test_set
from simr.errors import require
from simr.evaluation import Bundle
from simr.experiments import presets
from simr.experiments.settings import Run
from simr.inference import trained
from simr.runtime import devices, storage


class Workspace:
    """`<root>/<profile>/`, with `data`, `checkpoints`, `models`, `results` and `notebooks`."""

    def __init__(self, profile: str, root: str | Path = "runs", device: str = "cpu") -> None:
        self.profile, self.device = profile, devices.resolve(device)
        self.runs, self.data_sets = presets.runs(profile), presets.data_sets(profile)
        self.studies = presets.studies(profile)
        self.folder = Path(root) / profile
        self.results = self.folder / "results"

    @staticmethod
    def choose(names: str, known: list[str]) -> list[str]:
        """The items of a comma-separated list, each of which must be known."""
        wanted = [name.strip() for name in names.split(",")]
        for name in wanted:
            require(name in known, f"unknown name {name!r}; choose from {', '.join(known)}")
        return wanted

    def select(self, names: str, **changes: float | None) -> list[Run]:
        """The runs that a comma-separated list of runs and parts names, or `all`."""
        parts = dict.fromkeys(run.part for run in self.runs.values())
        wanted = self.choose(names, ["all", *parts, *self.runs])
        chosen = (run for run in self.runs.values() if {"all", run.part, run.name} & {*wanted})
        return [run.changed(**changes) for run in chosen]

    def data_file(self, name: str) -> Path:
        """Where a data set is kept."""
        return self.folder / "data" / f"{name}.safetensors"

    def model_folder(self, run: Run) -> Path:
        """Where a run's model is kept."""
        return self.folder / "models" / run.name

    def bundle_file(self, name: str) -> Path:
        """Where a bundle is kept."""
        return self.results / f"{name}.safetensors"

    def has_data(self, name: str) -> bool:
        """Whether a data set has been simulated with today's settings."""
        path, wanted = self.data_file(name), asdict(self.data_sets[name])
        return path.exists() and wanted.items() <= storage.describe(path, "data set").items()

    def data(self, name: str) -> Snapshots:
        """A data set, which is simulated first if it is not there."""
        if not self.has_data(name):
            settings = self.data_sets[name]
            print(f"{name}: simulating {settings.sampling.count} snapshots", flush=True)
            made = Snapshots.simulate(settings.flow, settings.sampling, self.device)
            made.save(self.data_file(name), self.provenance())
        return Snapshots.load(self.data_file(name))

    def test_set(self, flow_name: str) -> Snapshots:
        """A frozen test set or, for another flow, a simulated one. Smoke takes a few fields."""
        frozen = flow_name in presets.TEST_SETS
        fields = frozen_test_set(flow_name) if frozen else self.data(f"{flow_name}-fresh")
        return fields.first(6 if self.profile == "smoke" else 201)

    def cases(self, flow_name: str) -> list[int]:
        """The test fields that bundles keep."""
        cases = presets.CASES.get(flow_name, (0,))
        return list(range(len(cases)) if self.profile == "smoke" else cases)

    def provenance(self) -> dict[str, Any]:
        """The profile, the software and the hardware."""
        return {"profile": self.profile, **storage.provenance(self.device)}

    def fingerprint(self, run: Run) -> str:
        """A hash of every setting that a run's weights depend on."""
        settings = asdict(run)
        del settings["part"], settings["ships"]
        if run.task.sensors.rule == "point":  # Stored hashes name no rule for point sensors.
            del settings["task"]["sensors"]["rule"]
        return storage.digest(
            [settings, [asdict(self.data_sets[name]) for name in run.training_data]]
        )

    def has_model(self, run: Run) -> bool:
        """Whether a run has been trained with today's settings."""
        folder = self.model_folder(run)
        done = (folder / trained.CARD).exists()
        return done and trained.read_card(folder)["training"]["fingerprint"] == self.fingerprint(
            run
        )

    def has_bundle(self, name: str, fingerprint: str) -> bool:
        """Whether a bundle was made from the settings with this hash."""
        path = self.bundle_file(name)
        return path.exists() and storage.describe(path, "bundle")["fingerprint"] == fingerprint

    def bundle(self, name: str, fingerprint: str, make: Callable[[], Bundle]) -> Bundle:
        """A bundle, which is made, stamped and written first unless it is up to date."""
        if not self.has_bundle(name, fingerprint):
            made = make()
            stamp = {"name": name, "fingerprint": fingerprint, "provenance": self.provenance()}
            Bundle(made.arrays, stamp | made.info).save(self.bundle_file(name))
        return Bundle.load(self.bundle_file(name))

    def generator(self, seed: int) -> torch.Generator:
        """A seeded generator on this workspace's device."""
        return torch.Generator(self.device).manual_seed(seed)
