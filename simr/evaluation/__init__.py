"""Scores into bundles, and bundles into intervals and tables."""

from simr.evaluation.bundles import Arrays, Bundle, Bundles
from simr.evaluation.scores import (
    compare,
    describe_truth,
    ensemble_scores,
    equation_residual,
    error_against_noise,
    noisy_readings,
)

__all__ = [
    "Arrays",
    "Bundle",
    "Bundles",
    "compare",
    "describe_truth",
    "ensemble_scores",
    "equation_residual",
    "error_against_noise",
    "noisy_readings",
]
