"""The weather index's loader and networks: samples a second on one core, and memory at the paper's number of samples.

    python benchmarks/deep.py [--tiny]

The data are synthetic. The first row is as large as the Germany study. The second is as large as the paper: 640 cells
with stations among 100 × 120, for 2,500 days of 30 variables.
"""

import datetime
import itertools
import time

import numpy as np
import pandas as pd
import psutil
import xarray as xr
from measuring import heading, parser, row

from downwind.extraction.columns import Column
from downwind.inputs.stations import Station
from downwind.learning.index import networks
from downwind.learning.index.background import WithBackground
from downwind.learning.index.descent import Descent, Examples
from downwind.learning.index.methods import NETWORKS
from downwind.learning.index.patches import Cell, View
from downwind.learning.index.pool import Pool
from downwind.learning.splits import Period
from downwind.learning.task import Task
from downwind.study.loading import build_study

START = NETWORKS["deepwia"].start
STUDY = build_study(
    {"name": "deep", "recipe": "weather-index", "model": "m", "observations": "o", "targets": {"c": {}}}
)


class World:
    """Each cell's series is a shared one plus the cell's number, so every gathered value can be checked."""

    def __init__(self, places, days, variables, shape):
        random = np.random.default_rng(0)
        self.time = pd.date_range("2015-01-01", periods=days + 1)  # the first day has no background
        self.shared, self.width = random.normal(size=(days + 1, variables)).astype("f4"), shape[1] + 8
        self.corners = np.column_stack(np.divmod(random.choice(np.prod(shape), places, replace=False), shape[1]))
        self.columns = tuple(Column(f"v{number}", f"v{number}", "patch", 9) for number in range(variables))
        self.peak = 0

    def patch(self, place, days=slice(None)):
        """By (day, y, x, variable)."""
        y, x = self.corners[place, :, None] + np.arange(9)
        return (y[:, None] * self.width + x).astype("f4")[:, :, None] + self.shared[days, None, None]

    def stations(self):
        observed, period = (
            pd.Series(np.exp(self.shared[:, 0]), self.time),
            Period(None, datetime.date(2030, 1, 1), None),
        )
        for place, (y, x) in enumerate(self.corners):
            coordinates = {"time": self.time, "variable": [column.name for column in self.columns]}
            series = xr.DataArray(self.patch(place), coordinates, ("time", "y", "x", "variable")).to_dataset("variable")
            task = Task(STUDY, Station(str(place)), "c", None, self.columns, None, None, period)
            yield WithBackground.of(task, series, observed), Cell(y / 4, x / 4, 25, 81), series
            self.watch()

    def watch(self, *_):
        """Follows the process's own memory. Pages of a mapped file are the system's cache, and are given up at need."""
        memory = psutil.Process().memory_info()
        self.peak = max(self.peak, memory.rss - getattr(memory, "shared", 0))


def rate(work, batches, seconds=np.inf):
    """Samples a second, after one batch to warm up."""
    work(next(batches))
    start, done = time.perf_counter(), 0
    for batch in batches:
        work(batch)
        done += len(batch)
        if time.perf_counter() - start > seconds:
            break
    return round(done / (time.perf_counter() - start))


def measure(world, seconds, batch_size):
    pool = Pool.of(world.stations(), world.time)
    patches, samples = pool.patches, pool.samples
    view = View.fit(patches, samples, world.columns, 3, 9)
    shuffled = np.array_split(np.random.default_rng(0).permutation(samples), len(samples) // batch_size)
    for (place, step), found in zip(shuffled[0], patches.gather(shuffled[0], 3, 9), strict=True):
        assert np.array_equal(found, world.patch(place, np.maximum(step + np.arange(-2, 1), 0)))

    examples = Examples(lambda batch: view(patches, batch), samples, pool.mean("observed"))
    rates = [rate(lambda batch: world.watch(examples.load(batch)), iter(shuffled))]
    inputs, peaks = itertools.repeat(examples.load(shuffled[0])), [world.peak]
    for size in ("small", "paper"):
        descent = Descent(examples, size, START, 0)
        descent.network.register_forward_hook(world.watch)  # when all activations are held
        with networks.repeatable():
            rates.append(rate(lambda batch, step=descent.step: step(batch, batch[:, 0, 0, 0, 0]), inputs, seconds))
        peaks.append(world.peak)
    written_out = len(samples) * 3 * 81 * len(world.columns) * 4
    sizes = (round(size / 1e6) for size in (written_out, patches.values.nbytes, *peaks))
    row(len(samples), len(world.columns), *rates, *sizes)


if __name__ == "__main__":
    tiny = parser(__doc__).parse_args().tiny
    speeds = ("loader, /s", "small network, /s", "paper's network, /s")
    memory = ("all patches, MB", "scratch file, MB", "memory: loader, MB", "small, MB", "paper's, MB")
    heading(f"The weather index on {networks.device()} (synthetic data)", "samples", "variables", *speeds, *memory)
    for shape in [(4, 20, 3, (6, 6))] if tiny else [(11, 1095, 3, (4, 4)), (640, 2500, 30, (100, 120))]:
        measure(World(*shape), 0 if tiny else 5, 8 if tiny else START["batch_size"])
