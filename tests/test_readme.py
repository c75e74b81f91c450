"""The README's figures are typed by hand, so each is compared with the stored result behind it."""

import json
from pathlib import Path

from simr.book import tables
from simr.evaluation import Bundle
from simr.experiments import published

CLONE = Path(__file__).parent.parent
README = (CLONE / "README.md").read_text(encoding="utf-8")


def bundle(name, profile="laptop"):
    return Bundle.load(CLONE / f"book/results/{profile}/{name}.safetensors")


def error(name, profile="laptop"):
    return bundle(name, profile)["fresh_rel_l2"].mean()


def training_fields(name):
    sets = bundle(name).info["training"]["data"]
    learned = [data for key, data in sets.items() if not key.endswith(("validation", "sampler"))]
    return sum(data["sampling"]["count"] for data in learned)


def timings(name):
    return json.loads((CLONE / f"book/results/speed/{name}-cpu.json").read_bytes())


def test_the_table_of_results():
    records = bundle("4dvar-clean")["error"]
    scattered = bundle("re40-probenet")["layouts/rel_l2"][1]
    for text in (
        f"on {len(bundle('re40-sensornet')['fresh_rel_l2']):,} fresh fields or {len(records)} ",
        f"| {published.SIMR_NO_ERRORS['SIMR-NO'][0]} | {error('re40-simr-no', 'wide'):.3f} | "
        "SensorNet: "
        f"{error('re40-sensornet-800'):.3f} on the paper's {training_fields('re40-sensornet-800')} "
        f"fields, {error('re40-sensornet'):.3f} on {training_fields('re40-sensornet'):,} |",
        f"| {published.PICNN_ERRORS['PI-CNN, as published'][0]} | "
        f"{error('re34-picnn-unwrapped', 'wide'):.3f} as published, {error('re34-picnn'):.3f} "
        f"narrow with our two repairs | SensorNet: {error('re34-sensornet'):.4f} |",
        f"64 random sensors | | | ProbeNet: {scattered.mean():.3f} |",
        f"{records.shape[1]} frames, the last seven | | | 4D-Var: {records[:, -7:].mean():.4f} |",
    ):
        assert text in README


def test_the_benchmark_at_re_1000():
    study, best = bundle("re1000-filter"), published.RE1000_RMSE["Stochastic interpolant"]
    for text in (
        f"is {bundle('re1000-probenet')['rmse'][0].mean():.2f} from one frame",
        f"and {(study['error'] * study['rms']).mean():.3f} from a whole record",
        f"published {best}, ",
        f"about {best / 2**0.5:.2f}, ",
    ):
        assert text in README


def test_the_verdicts():
    own, fno = (bundle(name, "wide") for name in ("re40-simr-no", "re40-fno"))
    lead = 1 - own["rel_l2"].mean() / fno["rel_l2"].mean()
    assert f"leads FNO by {lead:.1%}, not {published.SIMR_NO_GAINS['FNO']:.1%}" in README
    shell = tables.reach({"own": [own]}, bundle("re40-truth")).iloc[0, 0]
    assert f"follows the spectrum to k = {shell}," in README


def test_the_lengths_of_training():
    own, picnn = (
        bundle(n, "wide").info["training"] for n in ("re40-simr-no", "re34-picnn-unwrapped")
    )
    steps = len(picnn["history"]) * picnn["settings"]["recipe"]["steps"]
    assert f"{len(own['history'])} epochs of 300 for SIMR-NO, and {steps:,} steps" in README


def test_the_speed():
    ours, *peers = timings("solver")["cases"]["16 fields, Re 40"]["rows"]
    same = min(row["seconds"] for row in peers if row["size"] == 128) / ours["seconds"]
    best = min(row["seconds"] for row in peers) / ours["seconds"]
    assert f"the solver is {same:.1f} times as fast" in README
    assert f"and {best:.1f} times when" in README
    lost = [
        name
        for name, case in timings("solver")["cases"].items()
        if min(case["rows"], key=lambda row: row["seconds"])["solver"] != "simr"
    ]
    assert lost == ["1 field, Re 40", "4 fields, Re 1000"]
    assert "beat it for a single field, and at Re 1000" in README
    rows = timings("step")["rows"]
    gain = rows["plain, float32"]["seconds"] / rows["simr, float32"]["seconds"]
    assert f"SIMR-NO is {gain:.1f} times as fast" in README
