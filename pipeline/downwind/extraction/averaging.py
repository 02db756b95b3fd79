"""From steps to local days, hours or months. A step counts by the time that it spends in each."""

import calendar as real_calendar
import datetime
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from downwind.errors import InputError, some
from downwind.extraction.columns import Frequency, Statistic
from downwind.inputs import calendars
from downwind.inputs.calendars import DAY, HOUR
from downwind.inputs.grid_times import MONTH, Steps
from downwind.inputs.stations import Station

LONGEST_STEP = {"hourly": HOUR, "daily": DAY, "monthly": 31 * DAY}
MOST_PERIODS = 20_000_000


@dataclass(frozen=True, eq=False)
class Periods:
    """The intervals of a result, in each time zone that its stations have."""

    labels: np.ndarray
    start: np.ndarray
    """By (zone, period), in UTC."""
    end: np.ndarray
    zones: np.ndarray
    """The zone of each station."""

    def reach(self, steps: Steps) -> tuple[int, int]:
        """The range of periods that some steps fall in."""
        first = min(np.searchsorted(end, steps.start[0], side="right") for end in self.end)
        return int(first), int(max(first, *(np.searchsorted(start, steps.end[-1]) for start in self.start)))

    def shares(self, steps: Steps, zone: int, first: int, last: int) -> sparse.csr_array:
        """The share of each period from `first` to `last` that each step covers."""
        start, end = self.start[zone, first:last], self.end[zone, first:last]
        low = np.searchsorted(steps.end, start, side="right")
        counts = np.maximum(np.searchsorted(steps.start, end) - low, 0) * (end > start)
        rows, offsets = np.repeat(np.arange(len(start)), counts), np.append(0, np.cumsum(counts))
        columns = np.arange(offsets[-1]) - offsets[rows] + low[rows]
        seconds = np.minimum(end[rows], steps.end[columns]) - np.maximum(start[rows], steps.start[columns])
        return sparse.csr_array((seconds / (end - start)[rows], columns, offsets), (len(start), len(steps)))


def periods_of(steps: Steps, frequency: Frequency, stations: Sequence[Station], what: str) -> Periods:
    """A complete axis over the steps. `what` names them in messages."""
    zones = np.zeros(len(stations), np.int64)
    if frequency == "native":
        return Periods(*_native(steps), zones)
    step = steps.step
    if step > LONGEST_STEP[frequency] or (step == 1 and len(steps) == 1):
        has = f"steps of {duration(step)}" if step > 1 else "a single step of unknown length"
        raise InputError(
            f"{what} has {has}, which cannot give {frequency} values. Use finer output, or a longer frequency."
        )
    offsets: list[str] = []
    if frequency != "hourly" and step < DAY:
        if lacking := [station.id for station in stations if station.timezone is None]:
            raise InputError(
                f"{what} has steps of {duration(step)}, so the local days of {some(lacking)} depend on a time zone. "
                "Add a timezone column to the station list, or set `timezone` (--timezone), which may be UTC."
            )
        unique, zones = np.unique([str(station.timezone) for station in stations], return_inverse=True)
        offsets = unique.tolist()
    span = np.array([steps.start[0] - DAY, steps.end[-1] + DAY])
    if frequency == "monthly":
        first, last = calendars.months_of(span, steps.calendar)
        edges = calendars.month_starts(np.arange(first, last + 2), steps.calendar)
    else:
        length = LONGEST_STEP[frequency]
        edges = np.arange(span[0] // length, span[1] // length + 2) * length
    utc = np.stack([_in_utc(edges, name, steps.calendar) for name in offsets] or [edges])
    first, last = Periods(edges[:-1], utc[:, :-1], utc[:, 1:], zones).reach(steps)
    return Periods(edges[first:last], utc[:, first:last], utc[:, first + 1 : last + 1], zones)


def _native(steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps themselves, with an empty period for each that is missing from a regular axis."""
    step, labels = steps.step, steps.labels
    if step >= MONTH:
        months = calendars.months_of(steps.start, steps.calendar)
        absent = np.setdiff1d(np.arange(months[0], months[-1], max(1, round(step / (30.4 * DAY)))), months)
        gaps = calendars.month_starts(absent, steps.calendar) if absent.size else absent
    elif ((labels - labels[0]) % step == 0).all() and (labels[-1] - labels[0]) // step < MOST_PERIODS:
        gaps = np.setdiff1d(np.arange(labels[0], labels[-1], step), labels, assume_unique=True)
    else:
        gaps = labels[:0]
    at = np.searchsorted(labels, gaps).clip(max=len(labels) - 1)
    start, end = (np.insert(side, at, steps.start[at]) for side in (steps.start, steps.end))
    return np.insert(labels, at, gaps), start[None], end[None]


def _in_utc(midnights: np.ndarray, name: str, calendar: str) -> np.ndarray:
    """When local days begin. A model calendar keeps the clock of the real date of the same name."""
    from downwind.inputs.timezones import zone

    info = zone(name)
    if (fixed := info.utcoffset(None)) is not None:
        return midnights - int(fixed.total_seconds())
    months = calendars.months_of(midnights, calendar)
    days = (midnights - calendars.month_starts(months, calendar)) // DAY + 1
    offsets = []
    for year, month, day in zip(
        (months // 12).clip(1, 9999).tolist(), (months % 12 + 1).tolist(), days.tolist(), strict=True
    ):
        day = day if day <= 28 else min(day, real_calendar.monthrange(year, month)[1])
        offsets.append((info.utcoffset(datetime.datetime(year, month, day)) or datetime.timedelta()).total_seconds())
    return midnights - np.array(offsets, np.int64)


def duration(seconds: int) -> str:
    if MONTH <= seconds <= 31 * DAY:
        return "a month"
    size, unit = next(
        (size, unit) for size, unit in ((DAY, "d"), (HOUR, "h"), (60, "min"), (1, "s")) if seconds % size == 0
    )
    return f"{seconds // size} {unit}"


@dataclass
class Tally:
    """A statistic in the making, by (period, row), with the share of each period that has counted so far."""

    statistic: Statistic
    first: int
    values: np.ndarray
    covered: np.ndarray

    @classmethod
    def empty(cls, statistic: Statistic, first: int, last: int, rows: int) -> Tally:
        shape = (last - first, rows)
        return cls(statistic, first, np.full(shape, 0.0 if statistic == "mean" else np.nan), np.zeros(shape))

    def add(self, values: np.ndarray, shares: sparse.csr_array, first: int, rows: slice | np.ndarray) -> None:
        """Count values by (step, row) toward the periods from `first` on."""
        where = (slice(first - self.first, first - self.first + shares.shape[0]), rows)
        gaps = np.isnan(values)
        if gaps.any():
            self.covered[where] += shares @ (~gaps).astype(np.float64)
        else:
            self.covered[where] += shares.sum(axis=1)[:, None]
        if self.statistic == "mean":
            self.values[where] += shares @ (np.where(gaps, 0, values) if gaps.any() else values)
        elif shares.nnz:
            extremes = np.full((shares.shape[0], values.shape[1]), np.nan)
            filled = np.diff(shares.indptr) > 0
            extremes[filled] = self._pick.reduceat(values[shares.indices], shares.indptr[:-1][filled])
            self.values[where] = self._pick(self.values[where], extremes)

    def add_sums(self, sums: np.ndarray, covered: np.ndarray, first: int) -> None:
        """Count values that are already weighted by their shares, and summed by (period, row)."""
        where = slice(first - self.first, first - self.first + len(sums))
        self.values[where] += sums
        self.covered[where] += covered[:, None]

    @property
    def _pick(self) -> np.ufunc:
        return {"mean": np.add, "max": np.fmax, "min": np.fmin}[self.statistic]

    def cut(self, first: int, last: int) -> Tally:
        """A copy of the periods from `first` to `last` that it has."""
        first = max(first, self.first)
        part = slice(first - self.first, max(last - self.first, 0))
        return Tally(self.statistic, first, self.values[part].copy(), self.covered[part].copy())

    def absorb(self, other: Tally) -> None:
        other = other.cut(self.first, self.first + len(self.values))
        where = slice(other.first - self.first, other.first - self.first + len(other.values))
        self.values[where] = self._pick(self.values[where], other.values)
        self.covered[where] += other.covered

    def result(self, least_coverage: float) -> np.ndarray:
        enough = self.covered >= least_coverage - 1e-9
        return np.divide(
            self.values,
            self.covered if self.statistic == "mean" else 1,
            out=np.full(enough.shape, np.nan),
            where=enough,
        )
