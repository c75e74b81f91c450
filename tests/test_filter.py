"""The filter, at a Reynolds number that is low enough for a quick test."""

from functools import cache

import numpy as np
import pytest
from helpers import relative

import simr
from simr import solver, spectral
from simr.data import frozen_test_set
from simr.data.simulation import Window
from simr.errors import SimrError
from simr.inference.assimilation import filtering, start, windows

FLOW = {"reynolds": 200, "drag": 0.1}
POINTS = np.random.default_rng(0).choice(128**2, 1000, replace=False)
PLACES = np.stack([POINTS % 128, POINTS // 128], 1) * np.pi / 64


@cache
def truth():
    flow, first = simr.Flow(**FLOW), spectral.with_limit(frozen_test_set("re1000").modes[:1], 63)
    record = Window(48, 1 / 16, "accurate").unroll(flow, solver.evolve(flow, first, 0.5, 2.0))
    return spectral.to_grid(record[0], (128, 128)).numpy()


def readings(frames=48):
    return truth()[:frames].reshape(frames, -1)[:, POINTS].copy()


@pytest.fixture(autouse=True)
def brief_filter(monkeypatch):
    monkeypatch.setattr(windows, "MOST_REYNOLDS", 100)
    monkeypatch.setattr(start, "STAGES", [(*stage[:2], stage[2] // 2) for stage in start.STAGES])


def test_a_record_with_noise_gaps_and_a_spike(monkeypatch):
    monkeypatch.setattr(filtering, "_MOST_FRAMES", 24)
    rng = np.random.default_rng(0)
    given = readings() + 0.05 * rng.normal(size=(48, 1000))
    given[rng.random(given.shape) < 0.1] = given[30] = np.nan
    given[40, 7] = 25
    result = simr.assimilate(given, positions=PLACES, gap=1 / 16, **FLOW)
    errors = np.array([relative(*pair) for pair in zip(result.fields, truth(), strict=True)])
    assert errors[-8:].max() < 0.015 and errors.mean() < 0.04
    assert (errors / 3 < result.errors).all() and (result.errors < 3 * errors).all()
    assert [place for place in result.outliers if place[1]] == [(0, 40, 7)]
    assert result.noise[-1] == pytest.approx(0.05, rel=0.3)


def test_the_first_frame_and_a_whole_stretch_may_be_missing(monkeypatch):
    monkeypatch.setattr(filtering, "_MOST_FRAMES", 12)
    given = readings(36)
    given[0] = given[24:] = np.nan
    result = simr.assimilate(given, positions=PLACES, gap=1 / 16, **FLOW)
    assert relative(result.fields[-1], truth()[35]) < min(0.1, 3 * result.errors[-1])
    assert np.isfinite(result.noise).all()


@pytest.mark.parametrize(
    ("frames", "options", "cause"),
    [
        (5, {"positions": PLACES[:, ::-1].copy()}, "do not determine|order of x and y"),
        (5, {"positions": PLACES * [1, 0.3]}, "do not determine|order of x and y"),
        (32, {"gap": 0.075}, "--gap"),
        (5, {"reynolds": 2001}, "limited to --reynolds 2000"),
    ],
)
def test_a_wrong_fit_is_refused(frames, options, cause):
    with pytest.raises(SimrError, match=cause):
        simr.assimilate(readings(frames), **{"positions": PLACES, "gap": 1 / 16, **FLOW} | options)
