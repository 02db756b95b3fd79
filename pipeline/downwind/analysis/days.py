"""The local days of a daily or hourly time axis, on any calendar."""

from dataclasses import dataclass
from typing import Self

import numpy as np

LEAST_HOURS = 18


@dataclass(frozen=True)
class Days:
    """Each array has an item for each day."""

    year: np.ndarray
    month: np.ndarray
    day: np.ndarray
    starts: np.ndarray
    """The step at which the day begins."""
    hourly: bool

    @classmethod
    def of(cls, dates: np.ndarray, frequency: str) -> Self:
        """From the local date of each step, as the number YYYYMMDD."""
        dates, starts = np.unique(dates, return_index=True)
        return cls(dates // 10_000, dates // 100 % 100, dates % 100, starts, frequency == "hourly")

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Daily means along the last axis; NaN for a day with too few hours."""
        if not self.hourly:
            return values
        hours = np.add.reduceat(np.isfinite(values), self.starts, axis=-1, dtype=int)
        sums = np.add.reduceat(np.nan_to_num(values), self.starts, axis=-1, dtype=float)
        return np.where(hours >= LEAST_HOURS, sums / np.maximum(hours, 1), np.nan)

    def month_of(self, steps: np.ndarray) -> np.ndarray:
        return self.month[np.searchsorted(self.starts, steps, side="right") - 1]
