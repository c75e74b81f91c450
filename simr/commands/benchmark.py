"""`simr export` and `simr benchmark`: the book's tasks, for a model of one's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor, nn

from simr import evaluation, models
from simr.data import frozen_test_set
from simr.errors import require
from simr.evaluation import Bundle, tables
from simr.experiments import fitting, presets
from simr.experiments.workspace import Workspace
from simr.files import Layout, Source, check_output, open_fields
from simr.inference import reconstruction, trained
from simr.models import Model
from simr.plots import curves, fields, style
from simr.runtime import storage
from simr.training.fit import fit

#: A module on tensors `(batch, channels, y, x)`, a function on arrays, or predictions.
Entry = nn.Module | Callable[[np.ndarray], Any] | Source


class _Adapter(Model):
    """A user's module as a model, with no normalization of its own."""

    def __init__(self, module: nn.Module, benchmark: "Benchmark") -> None:
        super().__init__(benchmark.task)
        self.module = module

    def forward(self, readings: Tensor, shape: Any = None, noise: Any = 0.0) -> Tensor:
        field, wanted = (
            self.module(readings),
            (len(readings), self.task.channels, *self.task.domain.shape),
        )
        field = field.unsqueeze(1) if field.ndim == 3 else field
        require(
            field.shape == wanted,
            f"the module returns {tuple(field.shape)} for {tuple(readings.shape)}, not {wanted}",
        )
        return field.to(readings.dtype)


@dataclass(frozen=True)
class Comparison:
    """The book's table and figures, with one more row."""

    table: pd.DataFrame
    figures: dict[str, Figure]
    bundle: Bundle

    def save(self, folder: str | Path) -> None:
        """Write `table.csv`, a PNG of each figure, and the new row's bundle."""
        folder = Path(folder)
        # A spreadsheet would run a name such as "=x" as a formula.
        table = self.table.rename(lambda name: "'" * name.startswith(tuple("=+-@\t\r")) + name)
        with storage.atomic(folder / "table.csv") as scratch:
            table.to_csv(scratch, encoding="utf-8-sig")
        for name, figure in self.figures.items():
            style.save(figure, folder / f"{name}.png")
        self.bundle.save(folder / "bundle.safetensors")


class Benchmark:
    """The task `re40` or `re34` and its frozen test set. Training data is made in `root`."""

    def __init__(self, name: str, root: str | Path = "runs", device: str = "cpu") -> None:
        require(
            name in presets.TASKS, f"unknown task {name!r}; choose from {', '.join(presets.TASKS)}"
        )
        self.name, self.task, self.root, self.device = name, presets.TASKS[name], root, device

    @cached_property
    def _truth(self) -> Tensor:
        return self.task.fields(frozen_test_set(self.name).modes)

    def _plain(self, values: Tensor) -> np.ndarray:
        return (values[:, 0] if self.task.channels == 1 else values).contiguous().numpy()

    def arrays(self, split: str, profile: str = "laptop") -> tuple[np.ndarray, np.ndarray]:
        """The readings and the fine fields of "training", "validation" or "test"."""
        require(
            split in ("training", "validation", "test"),
            f"the split is training, validation or test, not {split!r}",
        )
        space = Workspace(profile, self.root, self.device)
        truth = (
            self._truth.clone()
            if split == "test"
            else self.task.fields(
                space.data(getattr(presets.splits(profile, self.name), split)).modes
            )
        )
        return self._plain(self.task.observe(truth)), self._plain(truth)

    def export(self, output: str | Path, profile: str = "laptop", overwrite: bool = False) -> None:
        """Write an .npz file with `<split>_readings` and `<split>_fields` for the three splits."""
        check_output(output, [], (".npz",), overwrite)
        arrays: dict[str, Any] = {}
        for split in ("training", "validation", "test"):
            arrays[f"{split}_readings"], arrays[f"{split}_fields"] = self.arrays(split, profile)
        with storage.atomic(Path(output)) as scratch:
            with scratch.open("wb") as file:
                np.savez(file, version=storage.FORMAT_VERSION, **arrays)
            with ZipFile(scratch, "a") as archive:
                archive.comment = storage.SIGNATURE.encode()

    def train(self, module: nn.Module, profile: str = "laptop", **changes: Any) -> pd.DataFrame:
        """Train a module in place as SIMR-NO is in that profile, and return its losses by epoch.

        `changes` replace fields of the `loop.Recipe`.
        """
        space = Workspace(profile, self.root, self.device)
        run = space.runs[f"{self.name}-simr-no"]
        assert run.recipe and run.labels
        labels = replace(run.labels, monitored=False)
        phase = fitting.labelled(space, run, labels, replace(run.recipe, **changes))
        model = fit(_Adapter(module, self).to(space.device), {"history": phase}, {})
        return pd.DataFrame(model.training["history"]).set_index("epoch")

    def _predictions(self, entry: Entry, layout: Layout | None) -> Tensor:
        readings = self.task.observe(self._truth).clone()
        if isinstance(entry, nn.Module):
            model = entry if isinstance(entry, Model) else _Adapter(entry, self)
            was_training, like = entry.training, next(entry.parameters(), readings)
            source: Source = self._plain(
                reconstruction.predict(model.to(like.device).eval(), readings)
            )
            entry.train(was_training)
        else:
            source = entry(self._plain(readings)) if callable(entry) else entry
        file = open_fields(source, layout, self.task.sensors.quantity, self.task.domain.shape)
        found = (len(file), file.channels, *file.shape)
        require(
            found == self._truth.shape,
            f"{file.name} has shape {tuple(file.sizes.values())}, but the test set's is "
            f"{self._plain(self._truth).shape}",
        )
        return file.read()

    def compare(
        self, entry: Entry, name: str = "yours", layout: Layout | None = None
    ) -> Comparison:
        """Score an entry on the test set, beside interpolation and the task's shipped models.

        The table's last columns give the entry's mean relative L2 minus each row's, with a paired
        95% interval: below zero, the entry is better.
        """
        cases, readings = presets.CASES[self.name], self.task.observe(self._truth)
        score = partial(evaluation.compare, truth=self._truth, task=self.task, cases=cases)
        own = Bundle(score(self._predictions(entry, layout)), {"name": name, "task": self.name})
        plain = reconstruction.predict(models.build("aligned-bicubic", self.task), readings)
        bundles = {style.label(f"{self.name}-aligned-bicubic"): Bundle(score(plain), {})} | {
            style.label(model): Bundle.load(trained.SHIPPED / model / presets.SHIPPED_BUNDLE)
            for model in trained.shipped_models()
            if trained.task_of(model) == self.task
        }
        require(name not in bundles, f"the table has a row {name!r} already; choose another name")
        bundles[name] = own
        truth = Bundle(
            evaluation.describe_truth(frozen_test_set(self.name).modes, self.task, cases), {}
        )
        case, caption = len(cases) // 2, f"{self.name} test set"
        figures = {
            "means": curves.mean_errors(bundles, caption),
            "distributions": curves.error_boxes(bundles, caption),
            "spectra": curves.spectra(bundles, truth, caption),
            "wavenumbers": curves.by_wavenumber(bundles, truth, caption),
            "case": fields.case_study(bundles, truth, case, caption),
        }
        return Comparison(tables.scores(bundles).join(tables.paired(bundles, name)), figures, own)
