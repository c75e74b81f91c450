import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from simr.book import pipeline
from simr.errors import SimrError
from simr.evaluation import Bundle
from simr.experiments import presets, scoring, studies
from simr.experiments.workspace import Workspace

CLONE = Path(__file__).parent.parent


def test_one_run_is_made_once_and_a_variant_leaves_it_alone(simr_command, monkeypatch):
    calls = []

    def in_process(notebook, output, parameters):
        calls.append(notebook.stem)
        cells = nbformat.read(notebook, 4).cells
        exec(
            cells[2].source,
            {"seed": None, "epochs": None, "rate": None, "frames": None} | parameters,
        )

    monkeypatch.setattr(pipeline, "execute", in_process)
    simr_command("reproduce --profile smoke --only re40-lapsrn")
    bundle = Path("runs/smoke/results/re40-lapsrn.safetensors")
    before = bundle.read_bytes()
    assert "train: up to date" in simr_command("reproduce --profile smoke --only re40-lapsrn")
    assert calls == ["simulate", "train", "evaluate"]
    simr_command("reproduce --profile smoke --only re40-lapsrn -p seed=1")
    variant = Bundle.load(bundle.with_name("re40-lapsrn+seed=1.safetensors"))
    assert variant["rel_l2"].mean() != Bundle.load(bundle)["rel_l2"].mean()
    for options in ("-p sed=1", "--only re40-lapsnr", "--profile laptp"):
        assert "unknown" in simr_command(f"reproduce --profile smoke {options}", fails=True)
    assert "never a result" in simr_command("promote --profile smoke", fails=True)
    assert bundle.read_bytes() == before


def test_a_notebook_refuses_a_misspelt_parameter_from_papermill(tmp_path):
    parameters = {"profile": "smoke", "root": str(tmp_path), "devise": "cuda"}
    with pytest.raises(SimrError, match="unknown parameter devise"):
        pipeline.execute(CLONE / "notebooks/train.ipynb", tmp_path / "out.ipynb", parameters)
    assert not list(tmp_path.iterdir())


def test_the_committed_bundles_come_from_todays_presets():
    space = Workspace("laptop")
    space.results = CLONE / "book/results/laptop"
    expected = {name: scoring.run_fingerprint(space, run) for name, run in space.runs.items()}
    expected |= {name: studies.fingerprint(study) for name, study in space.studies.items()}
    assert [
        name for name, fingerprint in expected.items() if not space.has_bundle(name, fingerprint)
    ] == []


@pytest.mark.parametrize("profile", presets.PROFILES)
def test_the_four_networks_share_one_recipe(profile):
    runs = [presets.runs(profile)[f"re40-{name}"] for name in presets.FOUR]
    assert len({(run.recipe, run.labels) for run in runs}) == 1
    assert all(not run.options for run in runs) == (profile == "paper")


def test_notebooks_are_committed_without_outputs():
    cells = [
        cell for path in CLONE.glob("notebooks/*.ipynb") for cell in nbformat.read(path, 4).cells
    ]
    assert cells and not any(cell.get("outputs") for cell in cells)


def test_help_needs_no_torch():
    code = "import sys, simr.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
