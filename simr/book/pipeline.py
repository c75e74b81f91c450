"""Runs the notebooks through papermill, in order, and skips what is up to date."""

import os
import re
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from simr.errors import SimrError, require
from simr.experiments import presets
from simr.experiments.settings import Experiment, Run
from simr.experiments.workspace import Workspace
from simr.runtime import distributed, storage

#: Each computing notebook, and the parameter that lists its work.
COMPUTE = {"simulate": "data", "train": "run", "evaluate": "run", "assimilate": "study"}
#: Each figure notebook, and the parts whose bundles it reads. The first is its own.
FIGURES = {
    "flow": ["simr-no"],
    "simr-no-method": ["simr-no"],
    "simr-no-results": ["simr-no"],
    "simr-no-cases": ["simr-no"],
    "picnn-results": ["picnn"],
    "picnn-repairs": ["repairs", "picnn"],
    "comparison-results": ["comparison", "simr-no", "picnn", "repairs"],
    "trial-ranking": ["claims", "simr-no"],
    "trial-design": ["claims", "simr-no"],
    "trial-spectra": ["claims", "simr-no"],
    "trial-protocol": ["claims", "simr-no"],
    "trial-picnn": ["claims", "picnn", "repairs"],
    "sensornet-vorticity": ["sensornet", "simr-no"],
    "sensornet-ensembles": ["sensornet", "simr-no"],
    "sensornet-velocity": ["sensornet", "simr-no", "picnn", "repairs"],
    "real-sensors": ["sensors"],
    "assimilation-results": ["assimilation"],
    "re1000": ["re1000"],
}
#: The parts that repeat the papers' own figures. They run first, so that a reader may stop there.
PAPERS = ("simr-no", "picnn")
#: The pages that the book draws from the `wide` profile. It draws the others from `laptop`.
AT_FULL_SIZE = ("simr-no-method", "simr-no-results", "simr-no-cases", "picnn-results", "trial-size")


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
    import zmq
    from traitlets.config import Config

    # The kernel is a bare `python`.
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    )
    try:
        with TemporaryDirectory() as private, storage.atomic(output) as scratch:
            local = {"transport": "ipc", "ip": f"{private}/kernel"} if zmq.has("ipc") else {}
            papermill.execute_notebook(
                notebook,
                scratch,
                dict(parameters),
                progress_bar=False,
                stdout_file=sys.stdout,
                config=Config(KernelManager=local),
            )
    except papermill.PapermillExecutionError as error:
        message = re.sub(r"\s+", " ", error.evalue)
        raise SimrError(f"{notebook.name} failed: {error.ename}: {message}") from error


def _chosen(space: Workspace, only: str | None) -> tuple[list[str], list[str]]:
    """The parts or bundles that were asked for, and the figure notebooks that show them."""
    parts = list(dict.fromkeys(needs[0] for needs in FIGURES.values()))
    groups = {"papers": list(PAPERS), **dict.fromkeys([None, "figures", *COMPUTE], parts)}
    known = dict.fromkeys([*filter(None, groups), *parts, *FIGURES, *space.presets])
    require(
        only is None or only in known, f"unknown stage {only!r}; choose from {', '.join(known)}"
    )
    if only in FIGURES:
        return FIGURES[only], [only]
    wanted = groups.get(only, [str(only)])
    if space.changes and only in groups:
        wanted = [part for part in wanted if space.applied(space.names(part))] or wanted
    return wanted, [
        name for name, needs in FIGURES.items() if needs[0] in wanted and only not in COMPUTE
    ]


def _pending(space: Workspace, names: list[str]) -> dict[str, list[str]]:
    """The bundles, among `names`, for which each computing notebook has work."""
    stale = [work for work in map(space.__getitem__, names) if not space.stored(work)]
    runs = [work for work in stale if isinstance(work, Run)]
    untrained = [run for run in runs if run.training_data and not space.has_model(run)]
    needed = [*(d for run in untrained for d in run.training_data), *(r.splits.fresh for r in runs)]
    # A variant's own data is made by the notebook that first needs it.
    known = presets.data_sets(space.profile).values()
    missing = [data.name for data in needed if data in known and not space.has_data(data)]
    return {
        "simulate": [*dict.fromkeys(missing), *(w.name for w in stale if type(w) is Experiment)],
        "train": [run.name for run in untrained],
        "evaluate": [run.name for run in runs],
        "assimilate": [work.name for work in stale if not isinstance(work, Experiment)],
    }


def reproduce(
    profile: str,
    device: str = "cpu",
    only: str | None = None,
    root: str | Path = "runs",
    parameters: Mapping[str, Any] | None = None,
) -> Path:
    """Simulate, train, evaluate and draw, and skip whatever is up to date.

    Under torchrun all processes train, and the first does the rest.

    Args:
        profile: "smoke", "laptop", "wide" or "paper".
        device: "cpu" or "cuda".
        only: A notebook, "figures", "papers", a part of the book, or one run or study.
        root: Everything goes into `<root>/<profile>`.
        parameters: Changes to the flow, the sensors, the data, the models or the recipe, such as
            `{"width": 32, "reynolds": 60}`. Their results get a folder of their own.

    Returns:
        The folder of the executed notebooks.
    """
    require(find_spec("papermill"), "reproduce needs the book's tools; pip install '.[book]'")
    space = Workspace(profile, Path(root).resolve(), device, parameters)
    wanted, figures = _chosen(space, only)
    space.check(space.names(",".join(wanted)))
    allowed = [] if only == "figures" else [only] if only in COMPUTE else COMPUTE
    source, executed = checkout() / "notebooks", space.output / "notebooks"
    shared: dict[str, Any] = {
        "profile": profile,
        "device": device,
        "root": str(space.folder.parent),
    }
    shared["changes"] = dict(space.changes)
    main, papers = distributed.is_main(), [name for name in figures if FIGURES[name][0] in PAPERS]
    for pages in (papers, figures[len(papers) :]) if 0 < len(papers) < len(figures) else (figures,):
        needs = [part for page in pages for part in FIGURES[page]] or wanted
        for notebook, names in _pending(space, space.names(",".join(needs))).items():
            if notebook in allowed and main:
                print(f"{notebook}: {', '.join(names) or 'up to date'}", flush=True)
            if notebook in allowed and names and (main or notebook == "train"):
                name, values = f"{notebook}.ipynb", {COMPUTE[notebook]: ",".join(names)}
                execute(source / name, executed / name, shared | values)
        for page in pages * main:
            _draw(space, source / f"{page}.ipynb", executed / f"{page}.ipynb", shared)
    if main:
        print(f"The executed notebooks are in {executed}, and the bundles in {space.results}.")
    return executed


def _draw(space: Workspace, page: Path, output: Path, shared: Mapping[str, Any]) -> None:
    """Run a figure notebook, unless it is newer than its source, the bundles and the library."""
    inputs = [
        page,
        *space.results.glob("*"),
        *space.folder.glob("results/*"),
        *Path(__file__).parents[1].rglob("*.py"),
    ]
    fresh = output.exists() and all(p.stat().st_mtime <= output.stat().st_mtime for p in inputs)
    print(f"{page.stem}: {'up to date' if fresh else 'drawing'}", flush=True)
    if not fresh:
        execute(page, output, {**shared, "results": str(space.results)})
