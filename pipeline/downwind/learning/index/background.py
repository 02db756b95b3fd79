"""The background B: the slow part of a station's concentration, which the weather index leaves out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from downwind.errors import InputError
from downwind.learning.task import Paired, Task
from downwind.learning.timeline import Timeline, stamps
from downwind.study.choices import WeatherIndex

BACKGROUND = "background"
"""The name of the optional series that gives a model the observed background."""
LEAST_SHARE = 0.25
"""A mean needs observations on this share of one window's days."""
YEAR = 365


def background(observed: pd.Series, dates: pd.DatetimeIndex, settings: WeatherIndex) -> np.ndarray:
    """B on each of `dates`: the mean of the observations in a window of this year and one of last year.

    Last year's is centred on the same date, or on 28 February for the 29th. This year's is centred too, or else ends
    on the day before. Where they hold too few observations, the mean of all up to the end of this year's stands in.
    """
    observed, window = observed.dropna().sort_index(), settings.window_days
    if settings.base_period:
        base = observed[pd.Timestamp(settings.base_period[0]) : pd.Timestamp(settings.base_period[1])]
        table = seasonal(base.to_numpy(), _season(base.index), window) if len(base) else np.full(YEAR, np.nan)
        return on_season(table, _season(dates))
    totals, day = np.append(0, np.cumsum(observed.to_numpy(float))), pd.Timedelta(days=1)

    def within(last: pd.DatetimeIndex, days: int | None) -> np.ndarray:
        end = observed.index.searchsorted(last, "right")
        start = observed.index.searchsorted(last - days * day, "right") if days else 0
        return np.array([totals[end] - totals[start], end - start])

    half = window // 2 * day
    last = dates + half if settings.background == "centred" else dates - day
    near = within(last, window) + within(dates - pd.DateOffset(years=1) + half, window)
    total, count = np.where(near[1] >= LEAST_SHARE * window, near, within(last, None))
    return total / np.where(count > 0, count, np.nan)


def seasonal(observed: np.ndarray, season: np.ndarray, window: int) -> np.ndarray:
    """For each day of the year, the mean over all years in a window around it; the overall mean where there are few."""
    day = _day(season)
    apart = np.abs(np.arange(YEAR)[:, None] - np.arange(YEAR))
    near = np.minimum(apart, YEAR - apart) <= window // 2
    total, count = near @ np.bincount(day, observed, YEAR), near @ np.bincount(day, minlength=YEAR)
    return np.where((count >= LEAST_SHARE * window) & (total > 0), total / np.maximum(count, 1), observed.mean())


def on_season(table: np.ndarray, season: np.ndarray) -> np.ndarray:
    return table[_day(season)]


def _day(season: np.ndarray) -> np.ndarray:
    return np.rint(season * YEAR).astype(int) % YEAR


def _season(dates: pd.Index) -> np.ndarray:
    return Timeline.of(dates, "daily", None).season


def own_cell(series: xr.Dataset) -> xr.Dataset:
    """The middle of each patch."""
    return series.isel({axis: series.sizes[axis] // 2 for axis in ("y", "x") if axis in series.dims}, drop=True)


@dataclass(frozen=True)
class WithBackground(Paired):
    """A station's own cell and its observations, with the background of each step."""

    background: np.ndarray

    @classmethod
    def of(cls, task: Task, series: xr.Dataset, observed: pd.Series) -> WithBackground:
        """The background of the days before the test period never holds an observation of it."""
        paired, settings = Paired.of(task, own_cell(series), observed), settings_of(task)
        test_from = pd.Timestamp(task.period.test_from)
        if settings.base_period and settings.base_period[1] >= task.period.test_from:
            raise InputError(f"`weather_index.base_period` must end before the test period, from {test_from.date()}.")
        dates = pd.to_datetime((stamps(paired.time) // 100).astype(str), format="%Y%m%d", errors="coerce")
        values = np.full(len(dates), np.nan)
        for steps, known in ((dates < test_from, observed[observed.index < test_from]), (dates >= test_from, observed)):
            values[steps] = background(known, dates[steps], settings)
        return cls(task, paired.time, paired.values, paired.observed, np.where(values > 0, values, np.nan))

    @cached_property
    def record(self) -> np.ndarray:
        steps = super().record
        return steps[np.isfinite(self.background[steps])]


def settings_of(task: Task) -> WeatherIndex:
    assert task.study.weather_index
    return task.study.weather_index


def pair(task: Task, series: xr.Dataset, observed: pd.Series) -> Paired:
    """A station's series and observations, as its study needs them."""
    return (WithBackground if task.study.weather_index else Paired).of(task, series, observed)
