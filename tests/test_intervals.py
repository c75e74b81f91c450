import numpy as np
import pytest
from scipy import stats

from simr.evaluation.intervals import paired_interval, seed_tolerance


def test_one_seed_each_gives_the_paired_t_interval():
    rng = np.random.default_rng(1)
    shared, own = 10 * rng.normal(size=40), rng.normal(size=40)
    mean, *ends = paired_interval(shared + own + 1, shared)
    assert mean == pytest.approx(1 + own.mean())
    assert ends == pytest.approx(stats.ttest_rel(shared + own + 1, shared).confidence_interval())
    assert paired_interval(shared, shared) == (0, 0, 0)


@pytest.mark.parametrize("seeds", [(3, 3), (1, 3), (3, 1)])
@pytest.mark.parametrize(("by_seed", "by_trajectory"), [(1.0, 0.5), (0.02, 1.0)])
def test_intervals_cover_the_truth_despite_seeds_and_trajectories(seeds, by_seed, by_trajectory):
    rng = np.random.default_rng(0)

    def scores(count):
        trajectories = by_trajectory * rng.normal(size=20).repeat(10)
        noise = 0.1 * rng.normal(size=(count, 200))
        return by_seed * rng.normal(size=(count, 1)) + trajectories + noise

    pairs = [(scores(seeds[0]), scores(seeds[1])) for _ in range(400)]
    careful = np.array([paired_interval(a, b, per_trajectory=10) for a, b in pairs])
    naive = np.array([paired_interval(a.mean(0), b.mean(0)) for a, b in pairs])
    assert 0.91 < np.mean(careful[:, 1] * careful[:, 2] < 0) < 0.985
    assert np.mean(naive[:, 1] * naive[:, 2] < 0) < 0.6


def test_the_tolerance_covers_19_reruns_in_20():
    runs = np.random.default_rng(0).normal(size=(2000, 5, 1))
    within = [abs(run[3] - run[4]) < seed_tolerance(run[:3]) for run in runs]
    assert np.mean(within) == pytest.approx(0.95, abs=0.015)
