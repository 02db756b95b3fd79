"""What one task does: read a span of steps, and reduce it to stations and periods as it goes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downwind.extraction.averaging import Periods, Tally
from downwind.extraction.columns import Statistic
from downwind.extraction.sampling import Sampler
from downwind.inputs.formulas import Formula
from downwind.inputs.grid_times import Steps
from downwind.inputs.grid_values import OpenFiles, Stream
from downwind.inputs.grids import Field

BLOCK_VALUES = 2**19
"""Values of one variable that are worked on at a time; few enough to stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Altitudes:
    lower: Formula
    upper: Formula
    stations: np.ndarray
    """The altitude wanted for each cell of a sampler; NaN for the lowest level."""


@dataclass(frozen=True, eq=False)
class Output:
    """One column, ready to compute."""

    formula: Formula
    sampler: Sampler
    statistic: Statistic
    altitudes: Altitudes | None
    scale: float
    offset: float
    least_coverage: float
    dtype: str
    patch: tuple[int, ...]
    """The shape of a station's value."""
    spread: np.ndarray | None
    """Where stations share cells, the sampler's row for each of theirs."""

    @property
    def names(self) -> set[str]:
        heights = self.altitudes.lower.names | self.altitudes.upper.names if self.altitudes else ()
        return {*self.formula.names, *(name.removesuffix(" below") for name in heights)}


@dataclass(frozen=True, eq=False)
class Job:
    """Columns that share variables, and so are read together."""

    outputs: tuple[Output, ...]
    fields: dict[str, Field]
    steps: Steps
    periods: Periods
    member: str | None
    rate_seconds: int
    """Accumulated fields are amounts in this many seconds."""

    def cells(self, name: str) -> np.ndarray:
        samplers = {output.sampler for output in self.outputs if name in output.names}
        return np.unique(np.concatenate([sampler.cells for sampler in samplers]))

    def levels(self, name: str) -> tuple[int, ...]:
        levels = self.fields[name].levels
        both = levels and len(levels.stored) > 1 and any(o.altitudes and name in o.names for o in self.outputs)
        return (0, 1) if both else (0,)

    def positions(self, name: str, steps: Steps) -> np.ndarray:
        """Where some of the job's steps lie among a variable's own."""
        own = self.fields[name].steps
        if own is None:
            return np.zeros(len(steps), np.int64)
        return np.searchsorted(own.start, steps.start) if own.stated else np.searchsorted(own.stamp, steps.stamp)


def reduce_span(jobs: list[Job], number: int, first: int, last: int) -> list[Tally]:
    """The tally of each of a job's outputs over its steps from `first` to `last`."""
    job = jobs[number]
    reach = job.periods.reach(job.steps[first:last])
    tallies = [Tally.empty(output.statistic, *reach, len(output.sampler.owners)) for output in job.outputs]
    with OpenFiles() as files:
        streams = {
            name: Stream(field, job.cells(name), files, job.levels(name), field.member_position(job.member))
            for name, field in job.fields.items()
        }
        places = [{name: _places(streams[name].cells, o.sampler.cells) for name in o.names} for o in job.outputs]
        zones = [_rows_by_zone(job.periods.zones[output.sampler.owners]) for output in job.outputs]
        length = max(8, BLOCK_VALUES // max(1, *(len(stream.cells) for stream in streams.values())))
        for start in range(first, last, length):
            steps = job.steps[start : min(start + length, last)]
            low, high = job.periods.reach(steps)
            shares = {zone: job.periods.shares(steps, zone, low, high) for zone in zones[0]}
            block = {name: stream.take(job.positions(name, steps)) for name, stream in streams.items()}
            block |= {name: block[name] * job.rate_seconds for name, field in job.fields.items() if field.accumulated}
            for output, tally, place, rows in zip(job.outputs, tallies, places, zones, strict=True):
                cells = np.broadcast_to(_in_cells(output, block, place), (len(steps), len(output.sampler.cells)))
                sampler = output.sampler
                linear = output.statistic == "mean" and not sampler.picks
                if linear and len(rows) == 1 and not np.isnan(cells).any():
                    # Without gaps the order makes no difference, and there are fewer periods than steps to sample.
                    (share,) = shares.values()
                    covered, constant = share.sum(axis=1), sampler.sample == "box-share"
                    sums = covered[:, None] * sampler(cells[:1]) if constant else sampler(share @ cells)
                    tally.add_sums(sums, covered, low)
                    continue
                sampled = sampler(cells)
                for zone, which in rows.items():
                    tally.add(sampled[:, which], shares[zone], low, which)
    return tallies


def _places(held: np.ndarray, wanted: np.ndarray) -> slice | np.ndarray:
    return slice(None) if np.array_equal(held, wanted) else np.searchsorted(held, wanted)


def _rows_by_zone(zones: np.ndarray) -> dict[int, slice | np.ndarray]:
    unique = np.unique(zones).tolist()
    return {zone: np.flatnonzero(zones == zone) if len(unique) > 1 else slice(None) for zone in unique}


def _in_cells(output: Output, block: dict[str, np.ndarray], places: dict[str, slice | np.ndarray]) -> np.ndarray:
    """An output's expression by (step, cell)."""

    def on(level: int) -> Callable[[str], np.ndarray]:
        def values(name: str) -> np.ndarray:
            stored = name if name in block else name.removesuffix(" below")
            return block[stored][:, min(level if name in block else 0, block[stored].shape[1] - 1), places[stored]]

        return values

    lowest = output.formula(on(0))
    if output.altitudes is None:
        return lowest
    lower, upper = output.altitudes.lower(on(0)), output.altitudes.upper(on(1))
    wanted = output.altitudes.stations
    with np.errstate(invalid="ignore", divide="ignore"):
        weight = np.where(np.isnan(wanted), 0, np.clip((wanted - lower) / (upper - lower), 0, 1))
    above = output.formula(on(1))
    return np.where(weight == 0, lowest, np.where(weight == 1, above, (1 - weight) * lowest + weight * above))


def tails(tallies: list[Tally], first: int) -> list[Tally]:
    """What a span adds to the periods of later spans."""
    return [tally.cut(first, tally.first + len(tally.values)) for tally in tallies]


def finish(jobs: list[Job], number: int, at: int, spans: list[list[Tally]], first: int, last: int) -> np.ndarray:
    """One output by (station, period), and by (y, x) if it is a patch."""
    output, own = jobs[number].outputs[at], spans[0][at]
    if len(spans) > 1 or own.first != first or len(own.values) < last - first:
        own = Tally.empty(own.statistic, first, last, own.values.shape[1])
        for span in spans:
            own.absorb(span[at])
    values = own.result(output.least_coverage)[: last - first]
    if (output.scale, output.offset) != (1, 0):
        values = values * output.scale + output.offset
    values = values.astype(output.dtype)
    if output.spread is not None:
        values = np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan).take(output.spread, axis=1)
    return values.reshape(last - first, -1, *output.patch).swapaxes(0, 1)
