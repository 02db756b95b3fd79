"""Features on a common scale, with their gaps filled."""

from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict


class Fitted(BaseModel):
    """A part of a model: frozen, and saved as its fields."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, extra="forbid")


class Scaler(Fitted):
    centre: np.ndarray
    spread: np.ndarray
    """Infinite for a feature that did not vary in training, which then is always zero."""
    correlation: np.ndarray
    low: np.ndarray
    width: np.ndarray
    """With `low`, the standardised range of each feature in training."""

    @classmethod
    def fit(cls, matrix: np.ndarray) -> Self:
        masked = np.ma.masked_invalid(matrix)
        centre, spread = masked.mean(axis=0).filled(0), masked.std(axis=0).filled(0)
        spread = np.where(spread > 1e-6 * np.abs(centre), spread, np.inf)
        standard = np.nan_to_num((matrix - centre) / spread)
        width = np.ptp(standard, axis=0)
        return cls(
            centre=centre,
            spread=spread,
            correlation=standard.T @ standard / len(standard),
            low=standard.min(axis=0),
            width=np.where(width > 0, width, 1),
        )

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        standard = (matrix - self.centre) / self.spread
        return self.fill(standard, np.isnan(standard), np.ones(len(self.centre), bool))

    def fill(self, standard: np.ndarray, missing: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Give each missing feature, in place, its linear estimate from the known ones `among` those of its step."""
        incomplete = np.flatnonzero(missing.any(axis=1))
        patterns, which = np.unique(missing[incomplete], axis=0, return_inverse=True)
        for index, gap in enumerate(patterns):
            rows, known = incomplete[which == index], among & ~gap
            among_known = self.correlation[np.ix_(known, known)] + 0.05 * np.eye(known.sum())
            weights = np.linalg.solve(among_known, self.correlation[np.ix_(known, gap)])
            standard[np.ix_(rows, gap)] = standard[np.ix_(rows, known)] @ weights
        return standard
