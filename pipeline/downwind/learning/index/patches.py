"""Patches of cells, gathered for one batch at a time from series in which each cell is held once."""

import hashlib
import math
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from downwind.extraction.columns import Column
from downwind.learning.index.inputs import RAIN_UNITS, WASHING_RAIN
from downwind.learning.scaling import Fitted, Scaler
from downwind.learning.timeline import Timeline, positions

CONTEXT = ("latitude", "longitude", "longitude", "day_of_year", "day_of_year")
"""The channels that are the same throughout a sample. An angle has two."""
SCALING_SAMPLES = 2000


class Cell(NamedTuple):
    """A station's cell."""

    lat: float
    lon: float
    km: float
    """The root of its area."""
    patch: int
    """How many cells of its patch lie on the grid."""


def patch_columns(columns: Iterable[Column]) -> list[Column]:
    return [column for column in columns if column.sample == "patch"]


def stacked(variables: Iterable[xr.Variable]) -> np.ndarray:
    """One place's patches by (y, x, step, variable)."""
    return np.stack([variable.transpose("y", "x", "time").to_numpy() for variable in variables], axis=-1, dtype="f4")


@dataclass(frozen=True)
class Patches:
    """The series around some places. A sample is a row of two numbers: a place and a step."""

    values: np.ndarray
    """By (cell, step, variable)."""
    cells: np.ndarray
    """The cells of each place's patch, by (place, y, x)."""
    places: np.ndarray
    """The latitude and longitude of each patch's middle."""
    positions: np.ndarray
    season: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, cells: np.ndarray, places: np.ndarray, time: pd.Index) -> Self:
        season = Timeline.of(time, "daily", None).season
        return cls(np.ascontiguousarray(values, "f4"), cells, places, positions(time, "daily"), season)

    @classmethod
    def at(cls, cell: Cell, patch: np.ndarray, time: pd.Index) -> Self:
        """From one place's `stacked` patches."""
        cells = np.arange(len(patch) ** 2).reshape(1, len(patch), -1)
        return cls.of(patch.reshape(-1, *patch.shape[2:]), cells, np.array([(cell.lat, cell.lon)]), time)

    @classmethod
    def collect(cls, patches: Iterable[tuple[Cell, np.ndarray]], time: pd.Index) -> Self:
        """From each place's `stacked` patches. Distinct cells go to a temporary file, so memory holds one patch."""
        known: dict[bytes, int] = {}
        cells, places = [], []
        with tempfile.TemporaryFile() as file:
            for cell, patch in patches:
                places.append((cell.lat, cell.lon))
                for series in np.ascontiguousarray(patch, "f4").reshape(-1, *patch.shape[2:]):
                    if (digest := hashlib.sha256(series).digest()) not in known:
                        known[digest] = len(known)
                        file.write(series)
                    cells.append(known[digest])
            file.flush()
            values = np.memmap(file, "f4", "r", shape=(len(known), *patch.shape[2:]))
        return cls.of(values, np.reshape(cells, (-1, *patch.shape[:2])), np.array(places), time)

    def gather(self, samples: np.ndarray, days: int, width: int) -> np.ndarray:
        """By (sample, day, y, x, variable). The next day stands in for one that the series lacks."""
        place, step = samples.T
        steps = np.searchsorted(self.positions, self.positions[step, None] + np.arange(1 - days, 1))
        edge = (self.cells.shape[1] - width) // 2
        cells = self.cells[place, None, edge : edge + width, edge : edge + width]
        rows = cells * self.values.shape[1] + steps[:, :, None, None]
        return self.values.reshape(-1, self.values.shape[2]).take(rows, axis=0)

    def context(self, samples: np.ndarray) -> np.ndarray:
        cells, days = samples[:, 0], samples[:, 1]
        (lat, lon), turn = np.radians(self.places[cells]).T, 2 * np.pi * self.season[days]
        return np.column_stack([lat, np.cos(lon), np.sin(lon), np.cos(turn), np.sin(turn)])


class View(Fitted):
    """How samples become standardised channels: the variables, wet deposition, `CONTEXT`, and a mask."""

    days: int
    cells: int
    variables: list[str]
    rain: int | None
    """The variable that gives the wet deposition potency."""
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, patches: Patches, samples: np.ndarray, columns: Sequence[Column], days: int, cells: int) -> Self:
        names = [column.name for column in columns]
        rain = next((at for at, one in enumerate(columns) if (one.name, one.units) == ("rain", RAIN_UNITS)), None)
        some = np.random.default_rng(0).permutation(samples)[:SCALING_SAMPLES]
        fields = _with_deposition(patches.gather(some, 1, cells), rain)
        scalers = Scaler.fit(fields.reshape(-1, fields.shape[-1]).astype(float)), Scaler.fit(patches.context(samples))
        centre, spread = (np.concatenate([getattr(one, name) for one in scalers]) for name in ("centre", "spread"))
        return cls(days=days, cells=cells, variables=names, rain=rain, centre=centre, spread=spread)

    @property
    def channels(self) -> list[str]:
        """The input that each channel but the mask belongs to."""
        return [*self.variables, *["wet_deposition"] * (self.rain is not None), *CONTEXT]

    def without(self, inputs: Sequence[str]) -> Self:
        """With these inputs at zero, which for a network is the same as zeroing their weights in its first layer."""
        return self.model_copy(update={"spread": np.where(np.isin(self.channels, inputs), np.inf, self.spread)})

    def __call__(self, patches: Patches, samples: np.ndarray) -> np.ndarray:
        """By (sample, day, y, x, channel). A missing value gets the mean, and the mask is 1 in cells that have none."""
        fields = _with_deposition(patches.gather(samples, self.days, self.cells), self.rain)
        count, missing = fields.shape[-1], np.isnan(fields)
        fields -= self.centre[:count].astype("f4")
        fields /= self.spread[:count].astype("f4")
        np.putmask(fields, missing, 0)
        batch = np.empty((*fields.shape[:-1], len(self.centre) + 1), "f4")
        context = (patches.context(samples) - self.centre[count:]) / self.spread[count:]
        batch[..., :count] = fields
        batch[..., count:-1] = context.astype("f4")[:, None, None, None]
        batch[..., -1] = missing.all(axis=-1)
        return batch

    def flat(self, patches: Patches, samples: np.ndarray) -> np.ndarray:
        """By (sample, feature), for methods that know nothing of space and time."""
        batch, count = self(patches, samples), len(self.centre) - len(CONTEXT)
        return np.hstack([batch[..., :count].reshape(len(batch), -1), batch[:, 0, 0, 0, count:-1]])

    @property
    def features(self) -> int:
        return (len(self.centre) - len(CONTEXT)) * self.days * self.cells**2 + len(CONTEXT)


def _with_deposition(fields: np.ndarray, rain: int | None) -> np.ndarray:
    if rain is None:
        return fields
    potency = np.float32(math.e) * np.heaviside(WASHING_RAIN - fields[..., rain, None], np.float32(0))
    return np.concatenate([fields, potency], axis=-1)
