"""How far a difference between two methods could be luck, of the test fields or of the seeds."""

import math

import numpy as np
from scipy import stats


def paired_interval(
    first: np.ndarray, second: np.ndarray, per_trajectory: int = 1
) -> tuple[float, float, float]:
    """The mean of first − second, and its 95% interval. Scores are `([seed,] field)`.

    Fields are paired. Each `per_trajectory` consecutive ones are correlated, and count as one.
    The variance between seeds is added to that between trajectories, with Welch's degrees of
    freedom. A method with one seed is taken to vary as the other does. If both have one, the
    interval covers the fields alone.
    """
    first, second = np.atleast_2d(first), np.atleast_2d(second)
    gaps = (first.mean(0) - second.mean(0)).reshape(-1, per_trajectory).mean(1)
    terms = [(gaps.var(ddof=1) / len(gaps), len(gaps) - 1)]
    for own, other in ((first, second), (second, first)):
        if len(own) > 1:
            share = 1 / len(own) + (len(other) == 1)
            terms.append((share * own.mean(1).var(ddof=1), len(own) - 1))
    mean, variance = float(gaps.mean()), sum(part for part, _ in terms)
    if not variance:
        return mean, mean, mean
    freedom = variance**2 / sum(part**2 / count for part, count in terms)
    half = float(stats.t.ppf(0.975, freedom)) * math.sqrt(variance)
    return mean, mean - half, mean + half


def seed_tolerance(scores: np.ndarray) -> float:
    """How far two runs' mean scores may differ, 19 times in 20, from scores `(seed, field)`."""
    return float(stats.t.ppf(0.975, len(scores) - 1) * math.sqrt(2) * scores.mean(1).std(ddof=1))
