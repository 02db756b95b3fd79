"""Radiative forcing between two ensembles, after Miinalainen et al. (2023, section 2.8).

All fluxes are at the top of the atmosphere and positive downward, so a positive forcing warms.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from downwind.analysis.spread import CONFIDENCE, combined, half_width, weather_error

EXPRESSIONS = {
    "RF_ARI": ("FSW_TOTAL_TOP + FLW_TOTAL_TOP", "rsutaf + rlutaf - rsut - rlut"),
    "ERF": ("srad0 + trad0", "rsdt - rsut - rlut", "rtmt"),
}
"""The flux whose change is each forcing, in the names of ECHAM and then of CMIP6."""
WHOLE_YEAR = 0.98


def known_expression(quantity: str, variables: Collection[str]) -> str | None:
    return next((text for text in EXPRESSIONS[quantity] if set(text.split()[::2]) <= set(variables)), None)


def whole_years(months: np.ndarray, days: np.ndarray, year_length: float) -> np.ndarray:
    """Each step's year, counted in twelve months from the first; -1 in a year that the steps do not fill.

    `months` counts the month in the middle of each step from any origin, and `days` is each step's length.
    """
    year = (months - months[0]) // 12
    return np.where(np.bincount(year, days)[year] >= WHOLE_YEAR * year_length, year, -1)


def yearly_means(blocks: Iterable[np.ndarray], years: np.ndarray, days: np.ndarray) -> Iterator[np.ndarray]:
    """Each whole year's mean map, from consecutive blocks of (step, cell) that are taken one at a time."""
    total, start = np.zeros(1), 0
    for block in blocks:
        here = slice(start, start := start + len(block))
        for year in np.unique(years[here][years[here] >= 0]):
            own = years[here] == year
            total = total + days[here][own] @ block[own]
            if year not in years[start:]:
                yield total / days[years == year].sum()
                total = np.zeros(1)


@dataclass(frozen=True)
class Fluxes:
    """One flux of one member, reduced to yearly means."""

    regional: np.ndarray
    """Area-weighted means, as (region, year)."""
    mean: np.ndarray
    squares: np.ndarray
    """Maps of the mean over years, and of the sum of squared deviations from it."""

    @classmethod
    def of(cls, yearly_maps: Iterable[np.ndarray], weights: np.ndarray) -> Fluxes:
        """`weights` is each cell's area in each region, as (region, cell). The maps are taken one at a time."""
        regional, mean, squares = [], np.zeros(weights.shape[1]), np.zeros(weights.shape[1])
        for count, field in enumerate(yearly_maps, 1):
            regional.append(np.where(weights > 0, field * weights, 0).sum(axis=1) / weights.sum(axis=1))
            squares = squares + (field - mean) ** 2 * (count - 1) / count
            mean = mean + (field - mean) / count
        return cls(np.transpose(regional), mean, squares)


class Ensemble:
    """One flux of a scenario's members, added up one member at a time. Every year counts alike."""

    def __init__(self) -> None:
        self.members: list[np.ndarray] = []
        self.years = 0
        self.mean: np.ndarray | float = 0.0
        self._squares: np.ndarray | float = 0.0

    def add(self, fluxes: Fluxes, cells: np.ndarray | slice = slice(None)) -> None:
        """`cells` picks the member's cell for each cell of the maps."""
        count, offset = fluxes.regional.shape[1], fluxes.mean[cells] - self.mean
        self._squares = self._squares + fluxes.squares[cells] + offset**2 * count * self.years / (count + self.years)
        self.mean = self.mean + offset * count / (count + self.years)
        self.years += count
        self.members.append(fluxes.regional)

    @property
    def variance(self) -> np.ndarray | float:
        return self._squares / (self.years - 1) if self.years > 1 else self._squares * np.nan


def regional_forcing(scenario: Sequence[np.ndarray], reference: Sequence[np.ndarray]) -> dict[str, float]:
    """The forcing from each member's yearly means over a region.

    `sigma` is the paper's: the root of the summed variances of single years. `low` and `high` bound the mean.
    """
    after, before = np.concatenate(scenario), np.concatenate(reference)
    forcing = after.mean() - before.mean()
    width = half_width(combined([weather_error(scenario), weather_error(reference)]))
    return {
        "forcing": forcing,
        "sigma": np.sqrt(after.var(ddof=1) + before.var(ddof=1)) if min(after.size, before.size) > 1 else np.nan,
        "low": forcing - width,
        "high": forcing + width,
        "confidence_pct": round(100 * CONFIDENCE),
        "years": after.size,
        "reference_years": before.size,
        "members": len(scenario),
    }
