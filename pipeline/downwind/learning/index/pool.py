"""The stations of one target as one data set, in which those that share a cell are averaged."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from downwind.learning import splits
from downwind.learning.index.background import WithBackground
from downwind.learning.index.patches import Cell, Patches, patch_columns, stacked
from downwind.learning.task import Task


@dataclass(frozen=True)
class Pool:
    """A sample is a cell on a day. `days` has a row for each station on a day, with the sample that it is part of."""

    task: Task
    """Any one station's: they share the study, the target, the columns and the period."""
    patches: Patches
    days: pd.DataFrame
    samples: np.ndarray
    """In order of time."""

    @classmethod
    def of(cls, stations: Iterable[tuple[WithBackground, Cell, xr.Dataset]], time: pd.Index) -> Self:
        """`time` spans every station's series, of which one is in memory at a time."""
        tasks, tables, places = list[Task](), list[pd.DataFrame](), dict[tuple[Cell, str | None], int]()

        def distinct() -> Iterator[tuple[Cell, np.ndarray]]:
            for paired, cell, series in stations:
                tasks.append(task := paired.task)
                if (place := (cell, task.station.timezone)) not in places:
                    places[place] = len(places)
                    yield (
                        cell,
                        stacked(
                            [series[column.name].reindex(time=time).variable for column in patch_columns(task.columns)]
                        ),
                    )
                steps = paired.record
                table = {
                    "station": task.station.id,
                    "place": places[place],
                    "step": time.get_indexer(paired.time[steps]),
                }
                table |= {"observed": paired.observed[steps], "background": paired.background[steps]}
                tables.append(
                    pd.DataFrame(table | {"train": np.isin(steps, paired.train), "test": np.isin(steps, paired.test)})
                )

        patches = Patches.collect(distinct(), time)
        days = pd.concat(tables, ignore_index=True).astype({"station": "category"})
        numbers, sample = np.unique(days["step"] * len(places) + days["place"], return_inverse=True)
        steps, where = np.divmod(numbers, len(places))
        return cls(tasks[0], patches, days.assign(sample=sample), np.column_stack([where, steps]))

    def mean(self, column: str) -> np.ndarray:
        """Each sample's mean over the stations that report on its day."""
        return self.days.groupby("sample")[column].mean().to_numpy()

    def rows(self, period: str) -> np.ndarray:
        """The samples of "train" or "test"."""
        return np.unique(self.days["sample"][self.days[period]])

    def day_numbers(self, rows: np.ndarray) -> np.ndarray:
        return self.patches.positions[self.samples[rows, 1]]

    @cached_property
    def folds(self) -> Sequence[splits.Fold]:
        """Blocks of time that are the same everywhere, so that no neighbour gives a held-out day away."""
        rows = self.rows("train")
        days, day = np.unique(self.day_numbers(rows), return_inverse=True)
        return [
            splits.Fold(rows[np.isin(day, fold.train)], rows[np.isin(day, fold.held_out)])
            for fold in splits.folds(self.task.study.split, days)
        ]
