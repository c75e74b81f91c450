import json
import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pytest

import simr
from simr.book import pipeline
from simr.errors import SimrError
from simr.evaluation import Bundle
from simr.experiments import fitting, presets, scoring, variants
from simr.experiments.settings import same
from simr.experiments.workspace import Workspace
from simr.training.loop import Recipe

CLONE = Path(__file__).parent.parent


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_is_made_once_and_a_variant_through_papermill_leaves_it_alone(simr_command):
    pytest.importorskip("papermill")
    space = Workspace("smoke")
    scoring.evaluate(space, space.runs["re40-lapsrn"])
    book = contents("runs")
    assert not any("checkpoint" in path.name for path in book)
    assert "train: up to date" in simr_command("reproduce --profile smoke --only re40-lapsrn")
    said = simr_command("reproduce --profile smoke --only re40-lapsrn -p width=6 -p stride=8")
    folder = Path("runs/smoke/variants/stride=8+width=6")
    assert str(folder / "notebooks") in said and (folder / "notebooks/train.ipynb").exists()
    variant = Bundle.load(folder / "results/re40-lapsrn.safetensors").info
    assert variant["options"]["width"] == 6
    assert simr.TrainedModel.load(
        "runs/smoke/models/re40-lapsrn+stride=8+width=6"
    ).network.task.coarse == (16, 16)
    assert book.items() <= contents("runs").items()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-p sed=1", "unknown parameter"),
        ("--only re40-lapsnr", "unknown stage"),
        ("--profile laptp", "unknown profile"),
        ("--only simr-no -p frames=3", "no effect"),
        ("--only re40-bicubic -p width=3", "no effect"),
        ("--only assimilation -p epochs=3", "no effect"),
        ("--only simr-no -p stride=7", "does not divide"),
        ("--only simr-no -p epochs=1.5", "must be like"),
        ("--only simr-no -p width=-1", "cannot be built"),
    ],
)
def test_a_wrong_parameter_is_refused_before_any_work(simr_command, options, cause):
    assert cause in simr_command(f"reproduce --profile smoke {options}", fails=True)
    assert not Path("runs").exists()


def test_the_smoke_profile_is_never_promoted(simr_command):
    assert "never a result" in simr_command("promote --profile smoke", fails=True)


def test_a_notebook_refuses_a_misspelt_parameter_from_papermill(tmp_path, capfd):
    pytest.importorskip("papermill")
    parameters = {"profile": "smoke", "root": str(tmp_path), "devise": "cuda"}
    with pytest.raises(SimrError, match="unknown parameter 'devise'"):
        pipeline.execute(CLONE / "notebooks/train.ipynb", tmp_path / "out.ipynb", parameters)
    assert not list(tmp_path.iterdir()) and "TCP" not in capfd.readouterr().err


def test_parameters_reach_the_flow_the_data_the_sensors_and_the_model():
    space = Workspace("laptop", changes={"width": 32, "reynolds": 60, "stride": 8, "snapshots": 50})
    run, plain = space["re40-simr-no"], space.runs["re40-simr-no"]
    assert run.options == plain.options | {"widths": (32, 32)} and run.task.coarse == (16, 16)
    data = [*run.training_data, run.splits.fresh]
    assert {run.task.flow, *(d.flow for d in data)} == {simr.Flow(60.0)} and not run.splits.frozen
    assert [d.sampling.count for d in data] == [50, 200, 1000]
    assert space["re40-bicubic"].variant == "+reynolds=60+stride=8"
    assert space["re40-bicubic-centred"].task.sensors.offset == 4
    assert space["re70-lapsrn"].task.flow.reynolds == 70
    assert Workspace("laptop", changes={"reynolds": 40})["re40-simr-no"].splits == plain.splits


def test_the_committed_full_size_bundles_are_up_to_date():
    space = Workspace("wide")
    space.results = CLONE / "book/results/wide"
    names = [path.stem for path in space.results.iterdir()]
    assert names and all(space.stored(space[name]) for name in names)


def test_the_committed_bundles_are_up_to_date_until_a_setting_changes():
    space = Workspace("laptop")
    space.results = CLONE / "book/results/laptop"
    space.folder = space.results.parent
    assert [name for name, work in space.presets.items() if not space.stored(work)] == []
    for changes in ({"epochs": 11}, {"modes": 15}, {"noise": 0.1}, {"snapshots": 9}, {"drag": 0.1}):
        assert not space.stored(variants.changed(space.runs["re40-fno"], changes)[0])


def test_a_restart_goes_on_from_the_trained_weights_and_its_time_counts(tmp_path):
    space = Workspace("smoke", tmp_path)
    run = space.runs["re40-sensornet"]
    labels, recipe = run.restart
    run = replace(run, restart=(labels, replace(recipe, rate=1e-12)))
    training = fitting.fit(space, run).training
    phases = [training[name] for name in ("history", "restart_history", "sampler_history")]
    first, second = (min(epoch["validation"] for epoch in phase) for phase in phases[:2])
    assert second == pytest.approx(first, rel=1e-5)
    seconds = sum(epoch["cpu_seconds"] for phase in phases for epoch in phase)
    assert Bundle({}, {"training": training}).training_minutes == pytest.approx(seconds / 60)


def test_a_new_setting_with_a_default_makes_nothing_stale():
    @dataclass(frozen=True)
    class Later(Recipe):
        warm_up: int = 0

    stored = json.loads(json.dumps(asdict(Recipe(epochs=3))))
    assert same(stored, Later(epochs=3))
    assert not same(stored, Later(epochs=3, warm_up=5)) and not same(stored, Later())


@pytest.mark.parametrize("profile", presets.PROFILES)
def test_the_four_networks_share_one_recipe(profile):
    runs = [presets.runs(profile)[f"re40-{name}"] for name in presets.FOUR]
    assert len({(run.recipe, run.labels) for run in runs}) == 1
    assert all(not run.options for run in runs) == (profile in presets.FULL_SIZE)


def test_notebooks_are_committed_without_outputs():
    cells = [
        cell
        for path in CLONE.glob("notebooks/*.ipynb")
        for cell in json.loads(path.read_bytes())["cells"]
    ]
    assert cells and not any(cell.get("outputs") for cell in cells)


def test_help_needs_no_torch():
    assert {"Flow", "solver", "models", "metrics"} <= {*dir(simr)}
    code = "import sys, simr.cli; dir(simr); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
