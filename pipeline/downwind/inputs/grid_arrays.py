"""Whole fields as lazy xarray values, for maps and regional means."""

import itertools
import uuid
from collections.abc import Sequence

import dask
import dask.array as da
import numpy as np
import xarray as xr

from downwind.errors import InputError, some
from downwind.inputs import calendars
from downwind.inputs.grid_values import OpenFiles, Stream, chunk_starts
from downwind.inputs.grids import Field, Grids, same_grid

BLOCK_BYTES = 32 * 2**20


def lazy_fields(grids: Grids, names: Sequence[str], member: str | None = None) -> xr.Dataset:
    """Variables of one grid and time axis, at the lowest level, by (time, y, x) or (time, cell).

    Rows run from south to north. `lat`, `lon` and `area` (m²) are given for each cell, and `seconds` for each interval,
    whose start is `time`.
    """
    fields = [grids[name] for name in names]
    geometry, steps = fields[0].geometry, next((field.steps for field in fields if field.steps is not None), None)
    if steps is None:
        raise InputError(f"{some(names)} has no time axis. Check the path.")
    for field in fields:
        own = field.steps or steps
        if (
            not same_grid(field.geometry, geometry)
            or own.calendar != steps.calendar
            or not np.array_equal(own.start, steps.start)
        ):
            raise InputError(
                f'"{field.name}" and "{names[0]}" differ in grid or times. Use output that is written together.'
            )
    cells = geometry.cells
    space = ("y", "x") if cells.ndim == 2 else ("cell",)
    lat, lon = geometry.centres(cells)
    dataset = xr.Dataset(
        coords={
            "time": calendars.to_index(steps.start, steps.calendar),
            "seconds": ("time", steps.end - steps.start),
            "lat": (space, lat),
            "lon": (space, lon),
            "area": (space, geometry.areas(cells), {"units": "m2"}),
        }
    )
    for field in fields:
        values, unit = _lazy(field, cells, field.member_position(member)), field.units
        attrs = {"units": f"{unit} s-1" if field.accumulated else unit} if unit else {}
        dataset[field.name] = (
            (("time", *space), values, attrs) if field.steps is not None else (space, values[0], attrs)
        )
    return dataset


def _lazy(field: Field, cells: np.ndarray, member: int) -> da.Array:
    count = len(field.rows)
    starts = np.flatnonzero(chunk_starts(field))
    cuts = starts[np.unique(starts // max(1, BLOCK_BYTES // (8 * cells.size)), return_index=True)[1]].tolist()
    shared = dask.delayed((field, cells), name=f"field-{uuid.uuid4().hex}", traverse=False)
    blocks = [
        da.from_delayed(dask.delayed(_read)(shared, member, first, last), (last - first, *cells.shape), np.float64)
        for first, last in itertools.pairwise([*cuts, count])
    ]
    return da.concatenate(blocks)


def _read(shared: tuple[Field, np.ndarray], member: int, first: int, last: int) -> np.ndarray:
    field, cells = shared
    with OpenFiles() as files:
        values = Stream(field, cells.ravel(), files, member=member).take(np.arange(first, last))
    return values.reshape(-1, *cells.shape).astype(np.float64)
