"""Times on any CF calendar, held as whole seconds since 1970 of that calendar."""

import re
from typing import Literal

import cftime
import numpy as np
import pandas as pd

from downwind.errors import InputError

HOUR, DAY = 3600, 86_400
REAL = "proleptic_gregorian"
EPOCH = "seconds since 1970-01-01"
ALIASES = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap", "365": "noleap", "360": "360_day"}
REFORM = int(np.datetime64("1582-10-15", "s").astype(np.int64))


def is_time(units: object) -> bool:
    return bool(re.match(r"\s*\w+ +(since|as) ", str(units)))


def decode(values: np.ndarray, units: str, calendar: str | None) -> tuple[np.ndarray, str]:
    """The seconds that a file's time values stand for, and their calendar."""
    calendar = (calendar or "standard").strip().lower()
    calendar = ALIASES.get(calendar, calendar)
    try:
        if not np.isfinite(values).all() or np.abs(values).max(initial=0) > 1e30:
            raise ValueError("some values are missing")
        seconds = _decode(values, units.strip(), calendar)
    except (ValueError, OverflowError, TypeError) as error:
        raise InputError(f'times in "{units}" on the calendar "{calendar}" cannot be read: {error}.') from None
    return seconds, REAL if calendar == "standard" and (seconds >= REFORM).all() else calendar


def _decode(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    if units.startswith("day as %Y%m%d"):
        days = np.floor(values).astype(np.int64)
        dates = from_dates(days // 10_000, days // 100 % 100, days % 100, calendar)
        return dates + np.rint((values - days) * DAY).astype(np.int64)
    if units.startswith("month as %Y%m"):
        months = np.floor(values).astype(np.int64)
        return month_starts(months // 100 * 12 + months % 100 - 1, calendar)
    unit, _, origin = units.partition(" since ")
    start = cftime.num2date(0, f"seconds since {origin}", calendar)
    if unit.lower().rstrip("s") in ("month", "year"):
        months = values * (12 if unit.lower().startswith("y") else 1) + start.year * 12 + start.month - 1
        whole = np.floor(months).astype(np.int64)
        first, last = month_starts(whole, calendar), month_starts(whole + 1, calendar)
        within = (start.day - 1) * DAY + start.hour * HOUR + np.rint((months - whole) * (last - first)).astype(np.int64)
        return first + np.minimum(within, last - first - 1)
    second = 1e-9 if unit.startswith("nano") else (cftime.num2date(1, units, calendar) - start).total_seconds()
    seconds = values.astype(np.float64) * second + float(cftime.date2num(start, EPOCH, calendar))
    # Single precision blurs stamps by minutes, which would make the steps uneven.
    blur = float(np.spacing(np.abs(values).max(initial=0))) * second if values.dtype.kind == "f" else 0
    grain = next((grain for grain in (1, 60, 900) if grain >= blur), 1800)
    return np.rint(seconds / grain).astype(np.int64) * grain


def from_dates(years: np.ndarray, months: np.ndarray, days: np.ndarray, calendar: str) -> np.ndarray:
    """The start of each date."""
    count = years * 12 + months - 1
    seconds = month_starts(count, calendar) + (days - 1) * DAY
    if ((months < 1) | (months > 12) | (days < 1) | (seconds >= month_starts(count + 1, calendar))).any():
        raise ValueError("some dates do not exist")
    return seconds


def month_starts(months: np.ndarray, calendar: str) -> np.ndarray:
    """The start of each month, counted from January of year 0."""
    if calendar == REAL:
        return (np.asarray(months) - 1970 * 12).astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)
    unique, inverse = np.unique(months, return_inverse=True)
    dates = [cftime.datetime(month // 12, month % 12 + 1, 1, calendar=calendar) for month in unique]
    return np.asarray(cftime.date2num(dates, EPOCH, calendar), np.int64)[inverse].reshape(np.shape(months))


def months_of(seconds: np.ndarray, calendar: str) -> np.ndarray:
    """The month that holds each time, counted from January of year 0."""
    first, last = cftime.num2date([seconds.min(), seconds.max()], EPOCH, calendar)
    months = np.arange(first.year * 12 + first.month - 1, last.year * 12 + last.month)
    return months[np.searchsorted(month_starts(months, calendar), seconds, side="right") - 1]


def to_index(seconds: np.ndarray, calendar: str) -> pd.Index:
    """datetime64 for the real calendar, and cftime for the others."""
    if calendar != REAL:
        from xarray import CFTimeIndex

        return CFTimeIndex(cftime.num2date(seconds, EPOCH, calendar))
    unit: Literal["ns", "s"] = "ns" if np.abs(seconds).max(initial=0) < 9.2e9 else "s"
    return pd.DatetimeIndex(seconds.astype("datetime64[s]")).as_unit(unit)


def from_index(index: pd.Index) -> tuple[np.ndarray, str]:
    if isinstance(index, pd.DatetimeIndex):
        return index.to_numpy().astype("datetime64[s]").astype(np.int64), REAL
    return np.rint(cftime.date2num(list(index), EPOCH, index[0].calendar)).astype(np.int64), index[0].calendar


def show(seconds: int, calendar: str) -> str:
    return str(cftime.num2date(int(seconds), EPOCH, calendar)).removesuffix(":00").removesuffix(" 00:00")
