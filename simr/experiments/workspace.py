"""The folder in which a profile runs, and what in it is up to date."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from simr import models, spectral
from simr.data import Snapshots, frozen_test_set
from simr.errors import require
from simr.evaluation import Bundle
from simr.experiments import presets, records, study_presets, variants
from simr.experiments.settings import DataSet, Experiment, FaultStudy, Run, Splits, same
from simr.experiments.study_presets import Study
from simr.inference import trained
from simr.runtime import devices, storage

Preset = Experiment | Study | FaultStudy


class Workspace:
    """`<root>/<profile>/`, with `data`, `checkpoints`, `models`, `results` and `notebooks`.

    With `changes` to the presets, results and notebooks go to `variants/<changes>/` instead. Data
    and models are shared, and those that the changes affect get names of their own.
    """

    def __init__(
        self,
        profile: str,
        root: str | Path = "runs",
        device: str = "cpu",
        changes: variants.Changes | None = None,
    ) -> None:
        self.profile, self.device, self.changes = profile, devices.resolve(device), changes or {}
        variants.check_names(self.changes)
        self.runs, self.studies = presets.runs(profile), study_presets.studies(profile)
        faults = presets.fault_study(profile)
        #: All that ends in a bundle, as the book has it.
        self.presets: dict[str, Preset] = {
            **presets.truths(profile),
            **self.runs,
            **self.studies,
            faults.name: faults,
        }
        self.folder = Path(root) / profile
        label = variants.suffix(self.changes).removeprefix("+")
        self.output = self.folder / "variants" / label if self.changes else self.folder
        self.results = self.output / "results"

    def __getitem__(self, name: str) -> Preset:
        """The settings of a bundle, with this workspace's changes."""
        require(
            name in self.presets, f"unknown name {name!r}; choose from {', '.join(self.presets)}"
        )
        work = self.presets[name]
        return variants.changed(work, self.changes)[0] if isinstance(work, Experiment) else work

    def names(self, listed: str) -> list[str]:
        """The bundles that a comma-separated list of them and of the book's parts names."""
        wanted = {name.strip() for name in listed.split(",")}
        known = ["all", *dict.fromkeys(work.part for work in self.presets.values()), *self.presets]
        for name in wanted:
            require(name in known, f"unknown name {name!r}; choose from {', '.join(known)}")
        return [name for name, work in self.presets.items() if {"all", work.part, name} & wanted]

    def applied(self, names: Iterable[str]) -> set[str]:
        """The changes that apply to some of these bundles."""
        chosen = (self.presets[name] for name in names)
        used = (variants.changed(w, self.changes)[1] for w in chosen if isinstance(w, Experiment))
        return set().union(*used)

    def select(self, listed: str) -> list[Run]:
        """The runs among `names`, with this workspace's changes, which are checked first."""
        self.check(self.names(listed))
        return [run for name in self.names(listed) if isinstance(run := self[name], Run)]

    def check(self, names: list[str]) -> None:
        """Refuse changes that do nothing for these bundles, or that a model cannot take."""
        idle = ", ".join(sorted(self.changes.keys() - self.applied(names)))
        require(not idle, f"the parameter {idle} has no effect on what you chose; leave it out")
        for run in (self[name] for name in names):
            if isinstance(run, Run) and run.variant:
                models.build(run.architecture, run.task, **run.options)

    def data_file(self, data: DataSet) -> Path:
        """Where a data set is kept."""
        return self.folder / "data" / f"{data.name}.safetensors"

    def model_folder(self, run: Run) -> Path:
        """Where a run's model is kept."""
        return self.folder / "models" / (run.name + run.variant)

    def bundle_file(self, name: str) -> Path:
        """Where a bundle is kept."""
        return self.results / f"{name}.safetensors"

    def has_data(self, data: DataSet) -> bool:
        """Whether a data set has been simulated with today's settings."""
        path = self.data_file(data)
        return path.exists() and same(storage.describe(path, "data set"), data)

    def has_model(self, run: Run) -> bool:
        """Whether a run has been trained with today's settings."""
        folder = self.model_folder(run)
        return (folder / trained.CARD).exists() and run.trained_in(
            trained.read_card(folder)["training"]
        )

    def stored(self, work: Preset) -> Bundle | None:
        """A bundle that was made with today's settings, here or for the unchanged presets."""
        for folder in (self.results, self.folder / "results"):
            if (path := folder / f"{work.name}.safetensors").exists():
                bundle = Bundle.load(path)
                if work.is_in(bundle.info, set(bundle.arrays)):
                    return bundle
        return None

    def data(self, data: DataSet) -> Snapshots:
        """A data set, which is simulated first if it is not there."""
        if not self.has_data(data):
            print(f"{data.name}: simulating {data.sampling.count} snapshots", flush=True)
            made = Snapshots.simulate(data.flow, data.sampling, self.device)
            made.save(self.data_file(data), self.provenance())
        return Snapshots.load(self.data_file(data))

    def test_set(self, splits: Splits) -> tuple[Snapshots, list[int]]:
        """The test fields, and those among them that bundles keep."""
        fields = frozen_test_set(splits.frozen) if splits.frozen else self.data(splits.fresh)
        if splits.scattered:
            fields = replace(fields, modes=records.frames(fields, records.EVERY).flatten(0, 1))
        fields = fields.first(splits.tested)
        order = spectral.mean_square(fields.modes).argsort()
        kept = [len(order) // 2] if splits.scattered else [0, len(order) // 2, -1]
        return fields, list(splits.cases or order[kept].tolist())

    def bundle[Work: Preset](
        self, work: Work, make: Callable[["Workspace", Work], Bundle]
    ) -> Bundle:
        """A bundle, which is made, stamped and written first unless it is up to date."""
        if stored := self.stored(work):
            return stored
        made = make(self, work)
        stamp = {"name": work.name, "provenance": self.provenance()}
        Bundle(made.arrays, stamp | made.info).save(self.bundle_file(work.name))
        return Bundle.load(self.bundle_file(work.name))

    def provenance(self) -> dict[str, Any]:
        """The profile, the software and the hardware."""
        return {"profile": self.profile, **storage.provenance(self.device)}

    def generator(self, seed: int) -> torch.Generator:
        """A seeded generator on this workspace's device."""
        return torch.Generator(self.device).manual_seed(seed)
