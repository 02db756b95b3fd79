"""Where each step of a series lies in its own calendar."""

import datetime
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from downwind.errors import InputError
from downwind.inputs.timezones import zone

STEPS_A_DAY = {"daily": 1, "hourly": 24}
NO_WEEKDAY = 7
REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


@dataclass(frozen=True)
class Timeline:
    season: np.ndarray
    """The part of the local year that has passed, from 0 to 1."""
    hour: np.ndarray
    weekday: np.ndarray
    """Monday is 0. Calendars without real weeks have NO_WEEKDAY."""
    date: np.ndarray
    """The local date as the number YYYYMMDD, which every calendar has."""

    @classmethod
    def of(cls, time: pd.Index, frequency: str, timezone: str | None) -> Timeline:
        """Hours are in UTC and are moved to `timezone`; days are local already."""
        if frequency == "hourly" and timezone:
            if isinstance(time, pd.DatetimeIndex):
                time = time.tz_localize("UTC").tz_convert(zone(timezone)).tz_localize(None)
            else:
                moment = datetime.datetime(2021, 1, 1, tzinfo=zone(timezone))
                time = time + ((moment.utcoffset() or datetime.timedelta()) - (moment.dst() or datetime.timedelta()))
        parts = xr.DataArray(time, dims="time").dt
        real = parts.calendar in REAL_CALENDARS
        return cls(
            season=((parts.dayofyear - 1) / parts.days_in_year).to_numpy(),
            hour=np.asarray(time.hour),
            weekday=np.asarray(time.day_of_week if isinstance(time, pd.DatetimeIndex) else time.dayofweek)
            if real
            else np.full(len(time), NO_WEEKDAY),
            date=stamps(time) // 100,
        )


class Clock:
    """A time axis that many stations share. On a model's calendar, reading it costs more than a prediction."""

    def __init__(self, time: pd.Index, frequency: str) -> None:
        self.time, self.frequency = time, frequency
        self._timelines: dict[str | None, Timeline] = {}

    @cached_property
    def positions(self) -> np.ndarray:
        return positions(self.time, self.frequency)

    def timeline(self, timezone: str | None) -> Timeline:
        if (place := timezone if self.frequency == "hourly" else None) not in self._timelines:
            self._timelines[place] = Timeline.of(self.time, self.frequency, place)
        return self._timelines[place]


def stamps(time: pd.Index) -> np.ndarray:
    """Each time as the number YYYYMMDDHH, so that different calendars are joined by date."""
    return ((np.asarray(time.year, dtype=np.int64) * 100 + time.month) * 100 + time.day) * 100 + np.asarray(time.hour)


def date_number(date: datetime.date) -> int:
    return date.year * 10_000 + date.month * 100 + date.day


def positions(time: pd.Index, frequency: str) -> np.ndarray:
    """Steps since the first time, by the clock. Times that are no series of this frequency are refused."""
    seconds = np.asarray(pd.to_timedelta(np.asarray(time) - np.asarray(time)[0]).total_seconds())
    steps = seconds * STEPS_A_DAY[frequency] / 86_400
    gaps = np.diff(steps)
    if (gaps <= 0).any():
        raise InputError(f"Times must increase and not repeat, but {time[1:][gaps <= 0][0]} does not.")
    if (steps != steps.round()).any() or (len(gaps) > 2 and gaps.min() > 1):
        raise InputError(f"The model takes {frequency} means, but these times are not {frequency}. Average them first.")
    return steps.astype(np.int64)
