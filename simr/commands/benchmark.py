"""`simr export` and `simr benchmark`: the book's tasks, for a model of one's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from simr import evaluation, models
from simr.data import Snapshots
from simr.errors import require
from simr.evaluation import Arrays, Bundle, tables
from simr.experiments import fitting, presets, published, records
from simr.experiments.workspace import Workspace
from simr.files import Layout, Source, check_output, open_fields
from simr.inference import reconstruction, trained
from simr.models import Model
from simr.plots import curves, fields, style
from simr.runtime import storage
from simr.sensors import Task
from simr.training.fit import fit
from simr.training.supervised import Scatter

#: A module on tensors `(batch, channels, y, x)`, a function on arrays, or predictions.
Entry = nn.Module | Callable[..., Any] | Source
SPLITS = ("training", "validation", "test")


class _Adapter(Model):
    """A user's module as a model, with no normalization of its own."""

    flexible = True

    def __init__(self, module: nn.Module, task: Task) -> None:
        super().__init__(task)
        self.module = module

    def forward(self, readings: Tensor, shape: Any = None, noise: Any = 0.0) -> Tensor:
        task = self.task
        given = [readings[:, 0, 0], task.positions.to(readings)] if task.sensors.positions else []
        field = self.module(*given or [readings])
        field = field.unsqueeze(1) if field.ndim == 3 else field
        wanted = (len(readings), task.channels, *task.domain.shape)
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
    """The task `re40`, `re34` or `re1000`, and its frozen test set.

    At Re 1000 each test record has its own 1,024 sensors. A module or a function then gets the
    readings `(frame, sensor)` of one record at a time, and x and y of its sensors, `(sensor, 2)`.

    Args:
        name: The task.
        root: The folder in which data is simulated: the training data, and the test records of
            `re1000`, which take a few minutes the first time.
        device: "cpu" or "cuda".
    """

    def __init__(self, name: str, root: str | Path = "runs", device: str = "cpu") -> None:
        require(
            name in presets.TASKS, f"unknown task {name!r}; choose from {', '.join(presets.TASKS)}"
        )
        self.name, self.task, self.root, self.device = name, presets.TASKS[name], root, device
        self._splits = presets.splits("laptop", name)

    @cached_property
    def _test(self) -> tuple[Snapshots, list[int]]:
        return Workspace("laptop", self.root, self.device).test_set(self._splits)

    def _grouped(self, snapshots: Snapshots) -> list[tuple[Task, Tensor]]:
        return records.groups(self.task, self._splits, self.task.fields(snapshots.modes))

    @cached_property
    def _groups(self) -> list[tuple[Task, Tensor]]:
        return self._grouped(self._test[0])

    def _plain(self, values: Tensor) -> np.ndarray:
        return values.squeeze((-3, -2)).contiguous().numpy()

    def _split(self, split: str, profile: str) -> dict[str, np.ndarray]:
        require(split in SPLITS, f"the split is training, validation or test, not {split!r}")
        space, data = Workspace(profile, self.root, self.device), presets.splits(profile, self.name)
        groups = (
            self._groups if split == "test" else self._grouped(space.data(getattr(data, split)))
        )
        arrays = {
            "readings": self._plain(torch.cat([task.observe(truth) for task, truth in groups])),
            "fields": self._plain(torch.cat([truth for _, truth in groups])),
        }
        if self._splits.scattered:
            places = [task.positions.float().expand(len(truth), -1, -1) for task, truth in groups]
            arrays["positions"] = torch.cat(places).numpy()
        return arrays

    def arrays(self, split: str, profile: str = "laptop") -> tuple[np.ndarray, ...]:
        """The readings and the fine fields of "training", "validation" or "test".

        At Re 1000 the positions of each field's sensors follow, `(field, sensor, 2)`.
        """
        return tuple(self._split(split, profile).values())

    def export(self, output: str | Path, profile: str = "laptop", overwrite: bool = False) -> None:
        """Write an .npz file with `<split>_readings` and `<split>_fields` for the three splits.

        At Re 1000 it also has `<split>_positions`, and every frame's readings in `test_records`,
        `(record, time, sensor)`. The test fields are every eighth frame of those records.
        """
        check_output(output, [], (".npz",), overwrite)
        arrays: dict[str, Any] = {
            f"{split}_{name}": array
            for split in SPLITS
            for name, array in self._split(split, profile).items()
        }
        if self._splits.scattered:
            whole = Workspace("laptop", self.root, self.device).data(self._splits.fresh)
            pairs = zip(self._groups, records.frames(whole), strict=True)
            read = [task.observe(task.fields(modes)) for (task, _), modes in pairs]
            arrays["test_records"] = self._plain(torch.stack(read))
        with storage.atomic(Path(output)) as scratch:
            with scratch.open("wb") as file:
                np.savez(file, version=storage.FORMAT_VERSION, **arrays)
            with ZipFile(scratch, "a") as archive:
                archive.comment = storage.SIGNATURE.encode()

    def train(self, module: nn.Module, profile: str = "laptop", **changes: Any) -> pd.DataFrame:
        """Train a module in place, and return its losses by epoch.

        It is trained as SIMR-NO is in that profile, or at Re 1000 as ProbeNet is. `changes` replace
        fields of the `loop.Recipe`.
        """
        space = Workspace(profile, self.root, self.device)
        run = space.runs.get(f"{self.name}-simr-no") or space.runs[f"{self.name}-probenet"]
        assert run.recipe and run.labels
        scatter = Scatter(*self._splits.scattered[:1] * 2) if self._splits.scattered else None
        labels = replace(run.labels, monitored=False, grid=None, extra_noise=0.0, scatter=scatter)
        phase = fitting.labelled(space, run, labels, replace(run.recipe, **changes))
        model = fit(_Adapter(module, self.task).to(space.device), {"history": phase}, {})
        return pd.DataFrame(model.training["history"]).set_index("epoch")

    def _answer(self, entry: Callable[..., Any], task: Task, readings: Tensor) -> Source:
        """What a module or a function makes of one group's readings."""
        if not isinstance(entry, nn.Module):
            places = [task.positions.numpy()] if task.sensors.positions else []
            return entry(self._plain(readings), *places)
        model = entry if isinstance(entry, Model) else _Adapter(entry, self.task)
        was_training, like = entry.training, next(entry.parameters(), readings)
        model = model.to(like.device).eval()
        placed = model.at(task.positions) if task.sensors.positions else model
        answer = reconstruction.predict(placed, readings)
        entry.train(was_training)
        return self._plain(answer)

    def _read(self, source: Source, layout: Layout | None, truth: Tensor) -> Tensor:
        """Predictions of some true fields, in any form that simr reads."""
        file = open_fields(source, layout, self.task.sensors.quantity, self.task.domain.shape)
        require(
            (len(file), file.channels, *file.shape) == truth.shape,
            f"{file.name} has shape {tuple(file.sizes.values())}, but the test set's is "
            f"{self._plain(truth).shape}",
        )
        return file.read()

    def _scored(self, entry: Entry, layout: Layout | None = None) -> Arrays:
        truth = torch.cat([true for _, true in self._groups])
        if isinstance(entry, nn.Module) or callable(entry):
            parts = [
                self._read(self._answer(entry, task, task.observe(true).clone()), layout, true)
                for task, true in self._groups
            ]
        else:
            parts = [self._read(entry, layout, truth)]
        return evaluation.compare(torch.cat(parts), truth, self.task, self._test[1])

    def compare(
        self, entry: Entry, name: str = "yours", layout: Layout | None = None
    ) -> Comparison:
        """Score an entry on the test set, beside interpolation and the task's shipped models.

        After the scores, the table gives the entry's mean relative L2 minus each row's, with a
        paired 95% interval: below zero, the entry is better. Then come the RMSE, each model's
        parameters and minutes of training on one core, and the values that others published.
        """
        (test, cases), info = self._test, {"name": name, "task": self.name}
        own = Bundle(self._scored(entry, layout), info)
        plain = "nearest" if self._splits.scattered else "aligned-bicubic"
        shipped = {
            style.label(model): Bundle.load(trained.SHIPPED / model / presets.SHIPPED_BUNDLE)
            for model in trained.shipped_models()
            if trained.task_of(model) == self.task
        }
        simple = Bundle(self._scored(models.build(plain, self.task)), {})
        bundles = {style.label(f"{self.name}-{plain}"): simple} | shipped
        require(name not in bundles, f"the table has a row {name!r} already; choose another name")
        bundles[name] = own
        length = len(self._groups[0][1]) if self._splits.scattered else 1
        table = tables.scores(bundles).join(tables.paired(bundles, name, length))
        table["RMSE"] = [np.sqrt(bundle["mse"]).mean() for bundle in bundles.values()]
        table = table.join(tables.costs(shipped).iloc[:, :2])
        if isinstance(entry, nn.Module):
            table.loc[name, "parameters"] = sum(weight.numel() for weight in entry.parameters())
        title, theirs = published.COLUMNS[self.name]
        table = table.reindex([*(row for row in theirs if row not in bundles), *bundles])
        table[title] = pd.Series({row: value for row, value in theirs.items() if row != name})

        case, caption = len(cases) // 2, f"{self.name} test set"
        sensors = records.sensors_of(self.task, self._splits, cases[case])
        truth = Bundle(evaluation.describe_truth(test.modes, sensors, cases), {})
        figures = {
            "means": curves.mean_errors(bundles, caption),
            "distributions": curves.error_boxes(bundles, caption),
            "spectra": curves.spectra(bundles, truth, caption),
            "wavenumbers": curves.by_wavenumber(bundles, truth, caption),
            "case": fields.case_study(bundles, truth, case, caption),
        }
        return Comparison(table, figures, own)
