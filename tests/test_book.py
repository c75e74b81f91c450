"""What makes the notebooks true under parameters, and able to fail."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from simr.book import notebook, parameters, pipeline, promotion, references, tables
from simr.book.tables import Table
from simr.errors import SimrError
from simr.evaluation import Bundle
from simr.experiments.workspace import Workspace
from simr.inference.trained import locate
from simr.plots import style

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"


def picture(curve=(1, 1e-4, 1e-9), bar=0.5, field=((1, 2), (3, -4))):
    figure, axes = style.plate(1, 3, (6, 2), "")
    axes[0].semilogy(curve)
    axes[1].bar(0, bar)
    axes[2].imshow(np.array(field))
    return figure


def table(middle=50.0):
    return Table(pd.DataFrame({"error": [*range(50), middle, *range(50)]}, dtype=float), "")


@pytest.mark.parametrize(
    "changed",
    [
        lambda: (picture(curve=(1, 1e-4, 1.01e-9)), table()),
        lambda: (picture(bar=0.501), table()),
        lambda: (picture(field=((1, 3), (2, -4))), table()),
        lambda: (picture(field=((-1, -2), (-3, 4))), table()),
        lambda: (picture(), table(50.01)),
        lambda: (picture(),),
    ],
)
def test_any_change_to_what_is_shown_differs_from_its_references(changed, monkeypatch, tmp_path):
    def settle(mode, *shown):
        monkeypatch.setenv("SIMR_REFERENCES", mode)
        references.watch()
        for one in shown:
            references.record(one)
        references.settle(tmp_path / "page.json")

    settle("write", picture(), table())
    settle("check", picture(), table())
    with pytest.raises(AssertionError, match="make references"):
        settle("check", *changed())


def results(monkeypatch, page, folder=None, **changes):
    monkeypatch.delenv("SIMR_PROFILE", raising=False)
    monkeypatch.setattr(parameters, "_given", lambda: dict(changes))
    return notebook.Results(page, folder)


def test_only_the_stored_results_get_the_books_readings_and_names(monkeypatch, tmp_path):
    book = results(monkeypatch, "simr-no-cases")
    assert book.in_book and book.cases("re40-truth")[0] == "best case"
    rerun = results(monkeypatch, "simr-no-cases", tmp_path)
    assert not rerun.in_book and rerun.cases("re40-truth")[0] == "test field 173"
    other = results(monkeypatch, "simr-no-cases", reynolds=60, stride=8)
    assert not other.in_book and other.cases("re40-truth")[0] == "weakest field"
    assert other.setting("re40-truth") == "16×16 vorticity at Re 60"


def test_a_notebook_refuses_a_parameter_that_does_nothing_for_it(monkeypatch):
    assert results(monkeypatch, "picnn-results", frames=3).source == "laptop profile, frames = 3"
    for page in ("simr-no-results", "assimilation-results", "browse"):
        with pytest.raises(SimrError, match="frames has no effect"):
            results(monkeypatch, page, frames=3)


@pytest.mark.parametrize("page", pipeline.FIGURES)
def test_a_figure_notebook_takes_the_pipelines_parameters_and_checks_itself(page):
    cells = json.loads((NOTEBOOKS / f"{page}.ipynb").read_bytes())["cells"]
    (declared,) = (c["source"] for c in cells if "parameters" in c["metadata"].get("tags", []))
    names = {line.split(" = ")[0] for line in declared}
    assert {"profile", "device", "root", "results", "changes"} <= names
    assert cells[-1]["source"][-1] == "run.check()"
    assert f'Results("{page}", results)' in "".join(line for c in cells for line in c["source"])
    assert not any("{glue" in line for cell in cells for line in cell["source"])


def test_a_profile_that_is_stored_in_part_is_drawn_from_the_readers_own_run(monkeypatch, tmp_path):
    (tmp_path / "book/results/wide").mkdir(parents=True)
    (tmp_path / "book/results/wide/re40-fno.safetensors").touch()
    monkeypatch.setattr(pipeline, "checkout", lambda: tmp_path)
    monkeypatch.setattr(notebook, "workspace", lambda _, usual: Workspace("wide", tmp_path))
    assert notebook.Results("simr-no-results").folder == (tmp_path / "wide/results").resolve()


@pytest.mark.parametrize(
    ("cell", "profile", "in_book"),
    [
        ("profile = None", "wide", True),
        ("profile = 'laptop'", "laptop", False),
        ("profile = None\nwidth = 8", "laptop", False),
        ("profile = 'wide'\nwidth = 8", "wide", False),
    ],
)
def test_a_papers_page_is_at_full_size_until_the_reader_asks_for_more(
    cell, profile, in_book, monkeypatch
):
    shell = SimpleNamespace(user_ns={"In": [cell, ""]})
    exec(cell, shell.user_ns)
    monkeypatch.setattr(parameters, "get_ipython", lambda: shell)
    monkeypatch.delenv("SIMR_PROFILE", raising=False)
    run = notebook.Results("picnn-results")
    assert (run.space.profile, run.in_book) == (profile, in_book)
    assert run.source.startswith("published sizes") == in_book


def test_convergence_follows_the_best_epoch_of_each_quarter():
    errors = [20, 10, 5, 6, 4, 4.5, 7, 8]
    history = [{"validation": error**2, "train": 16} for error in errors]
    table = tables.convergence({"net": SimpleNamespace(info={"training": {"history": history}})})
    np.testing.assert_allclose(table.loc["net"].astype(float), [50, 20, 0, 4])


def test_the_first_pages_picture_shows_fields_that_are_typical_for_both_networks(monkeypatch):
    space, drawn, names = Workspace("laptop"), [], ("re40-simr-no", "re34-picnn")
    monkeypatch.setattr(promotion, "PICTURED", names)
    monkeypatch.setattr(space, "model_folder", lambda run: locate(run.name))
    monkeypatch.setattr(space, "results", NOTEBOOKS.parent / "book/results/laptop")
    monkeypatch.setattr(style, "save", lambda figure, _: drawn.extend(figure.axes))
    promotion.draw_overview(space, Path("overview.png"))
    for row, name in enumerate(names):
        for column, model in enumerate([name, f"{name[:4]}-sensornet"], 2):
            errors = Bundle.load(space.bundle_file(model))["rel_l2"]
            shown = float(drawn[5 * row + column].get_xlabel().split()[1].rstrip("%")) / 100
            low, high = np.quantile(errors, [0.4, 0.6]).round(3)
            assert low <= round(shown, 3) <= high, model
