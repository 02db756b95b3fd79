"""Feature selection. Each function returns the columns that it keeps."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from downwind.learning.space import Space, linear

THRESHOLDS: Space = {"red_thresh": linear(0.5, 1), "rel_thresh": linear(0, 0.5)}
THRESHOLD_START = {"red_thresh": 0.95, "rel_thresh": 0.05}


def correlations(matrix: np.ndarray) -> np.ndarray:
    """Absolute Pearson correlations between columns; zero for a constant one."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(np.abs(np.atleast_2d(np.corrcoef(matrix, rowvar=False))))


def rank_correlations(matrix: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Absolute Spearman correlations between the features, and of each with the target."""
    from scipy.stats import rankdata

    every = correlations(rankdata(np.column_stack([matrix, target]), axis=0))
    return every[:-1, :-1], every[:-1, -1]


def by_thresholds(between: np.ndarray, relevance: np.ndarray, red_thresh: float, rel_thresh: float) -> np.ndarray:
    """Vartiainen et al. (2025), section 4.3.

    Drop the feature in most pairs above `red_thresh` until no pair is left. A tie goes against the larger sum of those
    correlations, then against the earlier column. Then drop features below `rel_thresh`, but never the last one.
    """
    high = np.where(between > red_thresh, between, 0)
    np.fill_diagonal(high, 0)
    kept = np.ones(len(high), dtype=bool)
    while high.any():
        counts = (high > 0).sum(axis=1)
        worst = np.argmax(np.where(counts == counts.max(), high.sum(axis=1).round(10), -1))
        kept[worst] = False
        high[worst, :] = high[:, worst] = 0
    return np.flatnonzero(kept & (relevance >= min(rel_thresh, relevance[kept].max())))


def by_importance(between: np.ndarray, importance: np.ndarray, least: float, most_correlation: float) -> np.ndarray:
    """Miinalainen et al. (2023), section 2.6.

    Drop features below `least` times an equal share, then the less important of each pair that is too correlated.
    """
    kept: list[int] = []
    for column in np.argsort(-importance, kind="stable"):
        if importance[column] >= least * importance.mean() and (between[column, kept] <= most_correlation).all():
            kept.append(column)
    return np.sort(kept)


def subsets(inputs: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Every non-empty subset, the smallest first."""
    for size in range(1, len(inputs) + 1):
        yield from itertools.combinations(inputs, size)


def rank(scores: Sequence[tuple[float, float, float]], sizes: Sequence[int], tie: float) -> list[int]:
    """The order of candidates by (R², MAE, RMSE). Within `tie` of the best R² that is left, fewer inputs go first."""
    left = sorted(range(len(scores)), key=lambda index: (-scores[index][0], *scores[index][1:]))
    order = []
    while left:
        near = [index for index in left if scores[index][0] >= scores[left[0]][0] - tie]
        order.append(min(near, key=lambda index: sizes[index]))
        left.remove(order[-1])
    return order
