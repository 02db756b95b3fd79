"""The sampling error of an ensemble's mean, and intervals from several independent errors."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

CONFIDENCE = 0.9
ENOUGH_MEMBERS = 5


class Error(NamedTuple):
    """A standard error, and the degrees of freedom of its estimate."""

    sd: float
    freedom: float

    def times(self, factor: float) -> Error:
        return Error(self.sd * abs(factor), self.freedom)


def weather_error(members: Iterable[np.ndarray]) -> Error:
    """The error of a mean over members and years, from each member's yearly means; NaN for a single year.

    Members are independent, but the years of one member need not be. So the members' means are the sample if there are
    enough of them, or if they differ by more than their years explain (F test at 5 %). Otherwise each year counts.
    """
    runs = [run[np.isfinite(run)] for run in members if np.isfinite(run).any()]
    lengths = np.array([len(run) for run in runs])
    count, years = len(runs), int(lengths.sum())
    if years < 2:
        return Error(np.nan, np.nan)
    pooled = np.concatenate(runs)
    if 1 < count < years:
        offsets = np.array([run.mean() for run in runs]) - pooled.mean()
        between = lengths @ offsets**2 / (count - 1)
        within = sum(len(run) * run.var() for run in runs) / (years - count)
        if count >= ENOUGH_MEMBERS or between > within * special.fdtri(count - 1, years - count, 0.95):
            return Error(float(np.sqrt(count / (count - 1)) * np.linalg.norm(lengths * offsets) / years), count - 1)
    return Error(float(pooled.std(ddof=1) / np.sqrt(years)), years - 1)


def combined(errors: Sequence[Error]) -> Error:
    """The error of a sum of independent parts, with the degrees of freedom of Welch and Satterthwaite."""
    variance = sum(error.sd**2 for error in errors)
    if not variance > 0:
        return Error(float(variance), np.inf)
    return Error(float(np.sqrt(variance)), variance**2 / sum(e.sd**4 / e.freedom for e in errors if e.sd > 0))


def half_width(error: Error) -> float:
    """Half the width of the two-sided Student interval at `CONFIDENCE`."""
    return float(error.sd * special.stdtrit(error.freedom, (1 + CONFIDENCE) / 2))
