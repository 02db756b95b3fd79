"""The area of applicability (Meyer and Pebesma 2021): where new data are like the training data."""

from typing import Self

import numpy as np

from downwind.learning.scaling import Fitted

MOST_POINTS = 2000


class Domain(Fitted):
    columns: np.ndarray
    weights: np.ndarray
    points: np.ndarray
    threshold: float
    """The upper whisker of the distances from training points to their nearest in another block of time."""

    @classmethod
    def fit(cls, standard: np.ndarray, framed: np.ndarray, columns: np.ndarray, blocks: int, seed: int) -> Self:
        """Distances are between standardised features, each weighted by its importance in a small forest."""
        from sklearn.ensemble import ExtraTreesRegressor

        rows = np.unique(np.linspace(0, len(framed) - 1, MOST_POINTS).astype(int))
        matrix = standard[np.ix_(rows, columns)]
        forest = ExtraTreesRegressor(30, min_samples_leaf=5, max_features=0.5, random_state=seed)
        weights = forest.fit(matrix, framed[rows] / (framed.std() or 1)).feature_importances_
        points = matrix * weights
        parts = np.array_split(np.arange(len(points)), blocks)
        apart = np.concatenate([_nearest(points[part], np.delete(points, part, axis=0)) for part in parts])
        lower, upper = np.quantile(apart, [0.25, 0.75])
        return cls(columns=columns, weights=weights, points=points, threshold=upper + 1.5 * (upper - lower))

    def outside(self, standard: np.ndarray) -> np.ndarray:
        """Most steps are near one of a few training points, and only the others are held against the rest."""
        queries = standard[:, self.columns] * self.weights
        far, number = np.ones(len(queries), bool), np.arange(len(self.points))
        for turn in (number % 16 == 0, (number % 16 > 0) & (number % 4 == 0), number % 4 > 0):
            far[far] = _nearest(queries[far], self.points[turn]) > self.threshold
        return far


def _nearest(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The distance from each query to its nearest point, in batches that fit the processor's cache."""
    terms = np.vstack([-2 * points.T, (points**2).sum(axis=1)])
    batches = np.array_split(np.c_[queries, np.ones(len(queries))], len(queries) * len(points) // 2**16 + 1)
    squares = np.concatenate([(batch @ terms).min(axis=1, initial=np.inf) for batch in batches])
    return np.sqrt(np.maximum(squares + (queries**2).sum(axis=1), 0))
