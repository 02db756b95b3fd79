"""The linear part of a fit: a backbone that goes on responding outside the training data, and the weekly cycle."""

import numpy as np

from downwind.learning.timeline import NO_WEEKDAY

TOLERANCE = 1.08
"""The backbone's penalty is the largest whose held-out error is within this factor of the least."""
FULL_VARIATION = 0.5


def backbone(
    standard: np.ndarray, target: np.ndarray, variations: np.ndarray, emphasis: np.ndarray, own: np.ndarray
) -> np.ndarray:
    """Ridge slopes of the amounts, and of the model's `own` estimate, with the other features held equal.

    Only amounts follow emissions out of the training range, so the other features get no slope. An amount that hardly
    varied has an uncertain slope, and is shrunk more. The model's own is hardly shrunk: that would damp the response.
    """
    amount = variations > 0
    freedom = np.where(own, 5, emphasis**2 * np.where(amount, np.minimum(variations / FULL_VARIATION, 1), 1))
    return _ridge(standard * freedom, target) * freedom * (amount | own)


def _ridge(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    x, y = matrix - matrix.mean(axis=0), target - target.mean()
    gram, moment = x.T @ x, x.T @ y
    penalties = len(y) * np.logspace(-3, 1, 13)
    errors = np.zeros(len(penalties))
    for block in np.array_split(np.arange(len(y)), 6):
        values, vectors = np.linalg.eigh(gram - x[block].T @ x[block])
        slopes = vectors @ ((vectors.T @ (moment - x[block].T @ y[block]))[:, None] / (values[:, None] + penalties))
        errors += ((x[block] @ slopes - y[block, None]) ** 2).sum(axis=0)
    return np.linalg.solve(gram + penalties[errors <= TOLERANCE * errors.min()].max() * np.eye(len(gram)), moment)


def weekly(residual: np.ndarray, weekday: np.ndarray, logarithmic: bool) -> np.ndarray:
    """Each weekday's mean residual, shrunk by the share of their spread that chance explains; then their average."""
    counts = np.bincount(weekday, minlength=NO_WEEKDAY + 1)[:NO_WEEKDAY]
    sums = np.bincount(weekday, residual - residual.mean(), NO_WEEKDAY + 1)[:NO_WEEKDAY]
    means = sums / np.maximum(counts, 1)
    between = (counts * means**2).sum() / (NO_WEEKDAY - 1)
    means *= max(1 - 0.5 * residual.var() / between, 0) if between else 0
    return np.append(means, np.log(np.exp(means).mean()) if logarithmic else means.mean())
