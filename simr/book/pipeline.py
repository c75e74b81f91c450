"""Runs the notebooks through papermill, in order, and skips what is up to date."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from simr.errors import SimrError, require
from simr.evaluation import Bundle
from simr.experiments import presets, scoring, studies, truths
from simr.experiments.workspace import Workspace
from simr.inference import trained
from simr.runtime import distributed, storage

COMPUTE = ("simulate", "train", "evaluate", "assimilate")
#: Each figure notebook, and the parts whose bundles it reads. The first is its own.
FIGURES = {
    "flow": ["simr-no"],
    "simr-no-method": ["simr-no"],
    "simr-no-results": ["simr-no"],
    "simr-no-cases": ["simr-no"],
    "picnn-results": ["picnn"],
    "comparison-results": ["comparison", "simr-no", "picnn"],
    "trial-ranking": ["claims", "simr-no"],
    "trial-design": ["claims", "simr-no"],
    "trial-spectra": ["claims", "simr-no"],
    "trial-protocol": ["claims", "simr-no"],
    "trial-picnn": ["claims", "picnn"],
    "sensornet-vorticity": ["sensornet", "simr-no"],
    "sensornet-ensembles": ["sensornet", "simr-no"],
    "sensornet-velocity": ["sensornet", "simr-no", "picnn"],
    "assimilation-results": ["assimilation"],
}
_VARIANTS = ("seed", "epochs", "rate", "frames")


def checkout() -> Path:
    """The clone with the notebooks: the working directory, or where simr was imported from."""
    places = [
        p for p in (Path.cwd(), Path(__file__).parents[2]) if (p / "notebooks/train.ipynb").exists()
    ]
    require(places, "the notebooks are not here; run this in a clone of the repository")
    return places[0]


def execute(notebook: Path, output: Path, parameters: Mapping[str, Any]) -> None:
    """Run one notebook with this interpreter. `output` appears only if the run succeeds."""
    import papermill

    # The kernel is a bare `python`.
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    )
    options: dict[str, Any] = {"progress_bar": False, "stdout_file": sys.stdout}
    try:
        with storage.atomic(output) as scratch:
            papermill.execute_notebook(notebook, scratch, dict(parameters), **options)
    except papermill.PapermillExecutionError as error:
        message = re.sub(r"\s+", " ", error.evalue)
        raise SimrError(f"{notebook.name} failed: {error.ename}: {message}") from error


def _targets(space: Workspace, only: str | None) -> tuple[set[str], set[str]]:
    """The parts, runs and studies to compute, and the notebooks that may run."""
    parts = {part for needs in FIGURES.values() for part in needs}
    if only is None or only in COMPUTE:
        return parts, {only} if only else {*COMPUTE, *FIGURES}
    known = [*COMPUTE, "figures", *sorted(parts), *FIGURES, *space.runs, *space.studies]
    require(only in known, f"unknown stage {only!r}; choose from {', '.join(known)}")
    figures = {name for name, needs in FIGURES.items() if only in ("figures", name, needs[0])}
    if only == "figures":
        return parts, figures
    return {only, *(part for name in figures for part in FIGURES[name])}, {*COMPUTE, *figures}


def _pending(
    space: Workspace, wanted: set[str], changes: Mapping[str, Any]
) -> Iterator[tuple[str, str, list[str]]]:
    """Each computing notebook, the parameter that lists its work, and the work that is stale."""
    runs = {
        name: run.changed(**changes)
        for name, run in space.runs.items()
        if {name, run.part} & wanted
    }
    stale = {
        n: r
        for n, r in runs.items()
        if not space.has_bundle(r.name, scoring.run_fingerprint(space, r))
    }
    untrained = {
        name: run for name, run in stale.items() if run.training_data and not space.has_model(run)
    }
    data = {name for run in untrained.values() for name in run.training_data}
    data |= {f"{run.flow_name}-fresh" for run in stale.values()}
    flows = {run.flow_name for run in runs.values() if run.part in wanted} & {*presets.TASKS}
    stale_flows = [
        f"{f}-truth"
        for f in sorted(flows)
        if not space.has_bundle(f"{f}-truth", truths.fingerprint(space, f))
    ]
    yield (
        "simulate",
        "data",
        [name for name in sorted(data) if not space.has_data(name)] + stale_flows,
    )
    yield "train", "run", list(untrained)
    yield "evaluate", "run", list(stale)
    chosen = [study for name, study in space.studies.items() if {name, "assimilation"} & wanted]
    yield (
        "assimilate",
        "study",
        [s.name for s in chosen if not space.has_bundle(s.name, studies.fingerprint(s))],
    )


def reproduce(
    profile: str,
    device: str = "cpu",
    only: str | None = None,
    root: str | Path = "runs",
    parameters: Mapping[str, Any] | None = None,
) -> None:
    """Simulate, train, evaluate and draw, into `<root>/<profile>`.

    `only` is a notebook, "figures", a part of the book, or one run or study. `parameters` go to the
    training and evaluation notebooks, and make variants of the runs under names of their own.
    Under torchrun all processes train, and the first does the rest.
    """
    require(find_spec("papermill"), "reproduce needs the book's tools; pip install '.[book]'")
    space, changes = Workspace(profile, Path(root).resolve(), device), dict(parameters or {})
    for name in changes:
        require(
            name in _VARIANTS,
            f"unknown notebook parameter {name!r}; choose from {', '.join(_VARIANTS)}",
        )
    wanted, allowed = _targets(space, only)
    if not distributed.is_main():
        allowed &= {"train"}
    source, executed = checkout() / "notebooks", space.folder / "notebooks"
    for notebook, key, work in _pending(space, wanted, changes):
        if notebook in allowed:
            print(f"{notebook}: {', '.join(work) or 'up to date'}", flush=True)
        if notebook in allowed and work:
            values = {
                "profile": profile,
                "device": device,
                "root": str(space.folder.parent),
                key: ",".join(work),
            }
            execute(
                source / f"{notebook}.ipynb",
                executed / f"{notebook}.ipynb",
                values | (changes if key == "run" else {}),
            )
    for notebook in (name for name in FIGURES if name in allowed and not changes):
        page, output = source / f"{notebook}.ipynb", executed / f"{notebook}.ipynb"
        inputs = [
            page,
            *space.results.glob("*.safetensors"),
            *Path(__file__).parents[1].rglob("*.py"),
        ]
        fresh = output.exists() and all(
            path.stat().st_mtime <= output.stat().st_mtime for path in inputs
        )
        print(f"{notebook}: {'up to date' if fresh else 'drawing'}", flush=True)
        if not fresh:
            execute(page, output, {"profile": profile, "results": str(space.results)})


def promote(profile: str, root: str | Path = "runs") -> list[str]:
    """Copy up-to-date bundles into the book, and the laptop profile's models into the package."""
    require(profile != "smoke", "the smoke profile is never a result")
    space, clone = Workspace(profile, root), checkout()
    current = {name: scoring.run_fingerprint(space, run) for name, run in space.runs.items()}
    current |= {f"{flow}-truth": truths.fingerprint(space, flow) for flow in presets.TASKS}
    current |= {name: studies.fingerprint(study) for name, study in space.studies.items()}
    done = [name for name, fingerprint in current.items() if space.has_bundle(name, fingerprint)]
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
    from simr.plots import fields, style

    def load(name: str) -> Bundle:
        return Bundle.load(book / f"results/laptop/{name}.safetensors")

    rows = []
    for flow, paper in {"re40": "simr-no", "re34": "picnn"}.items():
        names = (f"{flow}-{method}" for method in ("aligned-bicubic", paper, "sensornet"))
        rows.append((load(f"{flow}-truth"), {style.label(name): load(name) for name in names}))
    style.save(fields.overview(rows, "laptop profile"), book / "static/overview.png")
