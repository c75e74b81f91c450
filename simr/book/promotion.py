"""`simr promote`: finished results into the book and the package."""

import shutil
from pathlib import Path

from simr.book.pipeline import checkout
from simr.errors import require
from simr.evaluation import Bundle
from simr.experiments.workspace import Workspace
from simr.inference import trained
from simr.plots import fields, style
from simr.runtime import storage


def promote(profile: str, root: str | Path = "runs") -> list[str]:
    """Copy up-to-date bundles into the book, and the laptop profile's models into the package.

    Args:
        profile: "laptop" or "paper".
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
        copies = {space.bundle_file(name): clone / "book/results" / profile}
        if profile == "laptop" and name in space.runs and space.runs[name].ships:
            folder = space.model_folder(space.runs[name])
            copies |= {
                folder / f: clone / "simr/assets/models" / name
                for f in (trained.WEIGHTS, trained.CARD)
            }
        for file, target in copies.items():
            with storage.atomic(target / file.name) as scratch:
                shutil.copyfile(file, scratch)
    if profile == "laptop":
        _draw_overview(clone / "book")
    return done


def _draw_overview(book: Path) -> None:
    """The picture on the first page and in the README, from the book's bundles."""

    def load(name: str) -> Bundle:
        return Bundle.load(book / f"results/laptop/{name}.safetensors")

    rows = []
    for flow, paper in {"re40": "simr-no", "re34": "picnn"}.items():
        names = (f"{flow}-{method}" for method in ("aligned-bicubic", paper, "sensornet"))
        rows.append((load(f"{flow}-truth"), {style.label(name): load(name) for name in names}))
    style.save(fields.overview(rows, "laptop profile"), book / "static/overview.png")
