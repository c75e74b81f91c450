"""`simr promote`: finished results into the book and the package."""

import shutil
from pathlib import Path

import numpy as np

from simr import models
from simr.book import diagrams
from simr.book.pipeline import checkout
from simr.data import frozen_test_set
from simr.errors import require
from simr.evaluation import Bundle
from simr.experiments.presets import SHIPPED_BUNDLE, TASKS
from simr.experiments.workspace import Workspace
from simr.inference import reconstruction, trained
from simr.plots import style
from simr.runtime import storage


def promote(profile: str, root: str | Path = "runs") -> list[str]:
    """Copy up-to-date bundles into the book, and the laptop profile's models into the package.

    Args:
        profile: "laptop", "wide" or "paper".
        root: The folder that `reproduce` worked in.

    Returns:
        The names of the bundles.
    """
    require(profile != "smoke", "the smoke profile is never a result")
    space, clone = Workspace(profile, root), checkout()
    done = [name for name, work in space.presets.items() if space.stored(work)]
    require(
        done, f"{space.results} holds no finished result; run simr reproduce --profile {profile}"
    )
    for name in done:
        bundle = space.bundle_file(name)
        copies = {clone / "book/results" / profile / bundle.name: bundle}
        if name in space.runs and space.runs[name].ships and profile == "laptop":
            folder, shipped = (
                space.model_folder(space.runs[name]),
                clone / "simr/assets/models" / name,
            )
            copies |= {shipped / file: folder / file for file in (trained.WEIGHTS, trained.CARD)}
            copies[shipped / SHIPPED_BUNDLE] = bundle
        for target, file in copies.items():
            with storage.atomic(target) as scratch:
                shutil.copyfile(file, scratch)
    if profile == "laptop":
        draw_overview(clone)
    return done


def draw_overview(clone: Path) -> None:
    """The picture on the first page and in the README, of fields that flatter neither network."""
    rows, results = [], clone / "book/results/laptop"
    for flow, paper in {"re40": "simr-no", "re34": "picnn"}.items():
        task, names = TASKS[flow], [f"{flow}-{paper}", f"{flow}-sensornet"]
        errors = np.stack([Bundle.load(results / f"{n}.safetensors")["rel_l2"] for n in names])
        typical = np.abs(np.log(errors.T / np.median(errors, 1))).max(1).argmin()
        truth = task.fields(frozen_test_set(flow).modes[[int(typical)]])
        networks = {f"{flow}-aligned-bicubic": models.build("aligned-bicubic", task)}
        for name in names:
            networks[name] = trained.TrainedModel.load(clone / "simr/assets/models" / name).network
        readings = task.observe(truth)
        estimates = {
            style.label(name): reconstruction.predict(network, readings)[0].numpy()
            for name, network in networks.items()
        }
        rows.append((readings[0].numpy(), estimates, truth[0].numpy()))
    style.save(diagrams.overview(rows, "laptop profile"), clone / "book/static/overview.png")
