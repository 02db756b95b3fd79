"""What the methods are fitted to, and the way back to a concentration."""

from typing import Literal, Self

import numpy as np

from downwind.learning.scaling import Fitted

OFFSET_SHARE = 0.02
CEILING_FACTOR = 3
MOST_HELD_OUT_EXCESS = 1.03


class Frame(Fitted):
    kind: Literal["direct", "bias", "log", "ratio"]
    offset: float
    """Added before a logarithm, so that observed zeros and small negative values, which count as zero, are kept."""
    ceiling: float
    """The largest logarithm that is transformed back. Above the data, an exponential would run away."""

    @classmethod
    def fit(cls, kind: Literal["direct", "bias", "log", "ratio"], observed: np.ndarray) -> Self:
        offset = OFFSET_SHARE * float(np.abs(observed).mean())
        return cls(kind=kind, offset=offset, ceiling=float(np.log(CEILING_FACTOR * (np.abs(observed).max() + offset))))

    @property
    def logarithmic(self) -> bool:
        return self.kind in ("log", "ratio")

    def forward(self, observed: np.ndarray, base: np.ndarray) -> np.ndarray:
        return (self.log(observed) if self.logarithmic else observed) - self._anchor(base)

    def back(self, framed: np.ndarray, base: np.ndarray, smearing: float = 1.0) -> np.ndarray:
        """Concentrations, never negative. `smearing` turns the median of a log-scale fit into a mean."""
        value = framed + self._anchor(base)
        if self.logarithmic:
            value = np.exp(np.minimum(value, self.ceiling)) * smearing - self.offset
        return np.maximum(value, 0)

    def shortfall(self, observed: np.ndarray, estimates: np.ndarray) -> float:
        """The factor that gives unsmeared estimates the observed mean."""
        return float((observed.mean() + self.offset) / (estimates.mean() + self.offset)) if self.logarithmic else 1.0

    def scaled(self, estimates: np.ndarray, factor: float) -> np.ndarray:
        return np.maximum((estimates + self.offset) * factor - self.offset, 0)

    def log(self, concentration: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(concentration, 0) + self.offset)

    def _anchor(self, base: np.ndarray) -> np.ndarray | float:
        return {"bias": base, "ratio": self.log(base)}.get(self.kind, 0.0)


def smearing_factor(held_out: float, in_sample: float) -> float:
    """The factor for a final fit, between its shortfalls out of fold and on its own training data.

    Folds see less data than the final fit, and so overstate the factor a little. Training data can understate it a lot.
    """
    return max((held_out * in_sample) ** 0.5, held_out / MOST_HELD_OUT_EXCESS)
