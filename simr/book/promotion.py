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
from simr.experiments.presets import FULL_SIZE, SHIPPED_BUNDLE
from simr.experiments.workspace import Workspace
from simr.inference import reconstruction, trained
from simr.plots import style
from simr.runtime import storage

#: Each paper's own network, which the first page's picture shows.
PICTURED = ("re40-simr-no", "re34-picnn-unwrapped")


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
    if profile in FULL_SIZE and all(space.has_model(space.runs[name]) for name in PICTURED):
        draw_overview(space, clone / "book/static/overview.png")
    return done


def draw_overview(space: Workspace, path: Path) -> None:
    """The picture on the first page and in the README, of fields that flatter neither network."""
    rows = []
    for name in PICTURED:
        run, flow = space.runs[name], name.split("-")[0]
        task, own = run.task, f"{flow}-sensornet"
        folders = {name: space.model_folder(run), own: trained.locate(own)}
        bundles = (space.bundle_file(name), folders[own] / SHIPPED_BUNDLE)
        errors = np.stack([Bundle.load(bundle)["rel_l2"] for bundle in bundles])
        typical = np.abs(np.log(errors.T / np.median(errors, 1))).max(1).argmin()
        truth = task.fields(frozen_test_set(flow).modes[[int(typical)]])
        networks = {f"{flow}-aligned-bicubic": models.build("aligned-bicubic", task)}
        networks |= {key: trained.TrainedModel.load(at).network for key, at in folders.items()}
        readings = task.observe(truth)
        estimates = {
            style.label(key): reconstruction.predict(network, readings)[0].numpy()
            for key, network in networks.items()
        }
        rows.append((readings[0].numpy(), estimates, truth[0].numpy()))
    source = f"the papers' networks at their published sizes, {space.profile} profile"
    style.save(diagrams.overview(rows, source), path)
