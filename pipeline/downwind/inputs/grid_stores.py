"""Fields written as a Zarr store that is laid out for extraction."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc

from downwind.inputs import calendars
from downwind.inputs.grid_geometry import Geometry, Rectilinear, Scattered
from downwind.inputs.grid_levels import Levels
from downwind.inputs.grid_times import Steps
from downwind.inputs.grid_values import OpenFiles, Stream
from downwind.inputs.grids import Field, Grids
from downwind.storage import zarr_store

BLOCK_BYTES = 96 * 2**20
"""What one task reads, and writes as whole chunks."""
CHUNK_BYTES = 4 * 2**20
LONGEST_CHUNK = 2048


@dataclass(frozen=True, eq=False)
class Block:
    """Some steps and levels of one member of a field, over the whole grid."""

    field: Field
    array: zarr.Array
    member: int
    steps: slice
    levels: slice

    def write(self) -> None:
        field, cells = self.field, self.field.geometry.cells
        with OpenFiles() as files:
            stream = Stream(field, cells.ravel(), files, range(self.levels.start, self.levels.stop), self.member)
            values = stream.take(np.arange(self.steps.start, self.steps.stop))
        if field.accumulated and field.steps:
            values = values * (field.steps.end - field.steps.start)[self.steps, None, None]
        values = values.reshape(*values.shape[:2], *cells.shape)
        place: list[Any] = [self.member] if field.members else []
        place += [self.steps] if field.steps is not None else []
        place += [self.levels] if field.levels else []
        self.array[(*place, ...)] = values[
            slice(None) if field.steps is not None else 0, slice(None) if field.levels else 0
        ]


class StoreLayout:
    """Creates the arrays of a store, without the group that makes it readable."""

    def __init__(self, url: str, grids: Grids) -> None:
        self.url, self.grids = url, grids
        self._names = set(grids.fields)
        self._dims: dict[Any, tuple[tuple[str, ...], tuple[str, ...]]] = {}

    def blocks(self) -> Iterator[Block]:
        for field in self.grids.fields.values():
            yield from self._blocks(field)

    def _blocks(self, field: Field) -> Iterator[Block]:
        cells, piece = field.geometry.cells, field.pieces[0]
        dtype = np.result_type(*(piece.packing.dtype for piece in field.pieces))
        count, layers = len(field.rows), len(field.levels.stored) if field.levels else 1
        together = min(layers, piece.chunks[piece.level]) if piece.level is not None else 1
        length = min(count, LONGEST_CHUNK, max(1, BLOCK_BYTES // (cells.size * together * dtype.itemsize)))
        side = max(16, math.floor((CHUNK_BYTES / (length * dtype.itemsize)) ** (1 / cells.ndim)))
        dims, shape, chunks = list[str](), [], []
        for value, describe, size, chunk in (
            (field.members, self._members, len(field.members), 1),
            (field.steps, self._time, count, length),
            (field.levels, self._levels, layers, 1),
        ):
            if value:
                dims += self._once(value, describe)[0]
                shape.append(size)
                chunks.append(chunk)
        space, coordinates = self._once(field.geometry, self._grid)
        attrs = field.attrs | {"units": field.units, "coordinates": " ".join(coordinates)}
        attrs["accumulated"] = "step" if field.accumulated else None
        tile = [math.ceil(size / math.ceil(size / side)) for size in cells.shape]
        array = self._create(field.name, [*dims, *space], (*shape, *cells.shape), (*chunks, *tile), dtype, attrs)
        for member, first, level in itertools.product(
            range(max(1, len(field.members))), range(0, count, length), range(0, layers, together)
        ):
            steps, levels = slice(first, min(first + length, count)), slice(level, min(level + together, layers))
            yield Block(field, array, member, steps, levels)

    def _create(self, name: str, dims: Any, shape: Any, chunks: Any, dtype: Any, attrs: dict[str, Any]) -> zarr.Array:
        return zarr.create_array(
            zarr_store(f"{self.url}/{name}"),
            shape=shape,
            chunks=chunks,
            dtype=dtype,
            fill_value=np.nan if np.dtype(dtype).kind == "f" else None,
            compressors=Blosc("lz4", shuffle=Blosc.SHUFFLE),
            attributes={key: value for key, value in attrs.items() if value} | {"_ARRAY_DIMENSIONS": list(dims)},
            zarr_format=2,
            config={"write_empty_chunks": True},
        )

    def _write(self, name: str, dims: tuple[str, ...], values: Any, **attrs: Any) -> None:
        values = np.asarray(values)
        self._create(name, dims, values.shape, values.shape, values.dtype, attrs)[...] = values

    def _name(self, stem: str) -> str:
        """A name that no variable or other axis has."""
        name = next(name for n in itertools.count(1) if (name := stem if n == 1 else f"{stem}_{n}") not in self._names)
        self._names.add(name)
        return name

    def _once(self, value: Any, describe: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The dimensions and further coordinates of an axis or grid, which is written when it is first met."""
        if value not in self._dims:
            self._dims[value] = describe(value)
        return self._dims[value]

    def _members(self, members: tuple[str, ...]) -> Any:
        name = self._name("member")
        self._write(name, (name,), members, standard_name="realization")
        return (name,), ()

    def _time(self, steps: Steps) -> Any:
        name = self._name("time")
        bounds = self._name(f"{name}_bnds") if steps.stated else None
        self._write(name, (name,), steps.stamp, units=calendars.EPOCH, calendar=steps.calendar, bounds=bounds)
        if bounds:
            self._write(bounds, (name, "bnds"), np.stack([steps.start, steps.end], axis=1))
        return (name,), ()

    def _levels(self, levels: Levels) -> Any:
        name = self._name("lev")
        if levels.kind == "hybrid":
            a, b = self._name("ap"), self._name("b")
            self._write(a, (name,), levels.a, units="Pa")
            self._write(b, (name,), levels.b)
            terms = f"ap: {a} b: {b} ps: {levels.surface_pressure or 'ps'}"
            values = np.array(levels.a) / 101_325 + levels.b
            kind = "atmosphere_hybrid_sigma_pressure_coordinate"
            self._write(name, (name,), values, standard_name=kind, formula_terms=terms, positive="down")
        elif levels.kind == "pressure":
            self._write(name, (name,), levels.a, standard_name="air_pressure", units="Pa", positive="down")
        elif levels.kind == "other":
            self._write(name, (name,), np.arange(1, len(levels.stored) + 1), long_name="level", positive="up")
        else:
            self._write(name, (name,), levels.a, standard_name=levels.kind, units="m", positive="up")
        return (name,), ()

    def _grid(self, geometry: Geometry) -> Any:
        lat, lon = self._name("lat"), self._name("lon")
        if isinstance(geometry, Rectilinear):
            for name, axis, unit in ((lat, geometry.lat, "degrees_north"), (lon, geometry.lon, "degrees_east")):
                bounds = self._name(f"{name}_bnds") if geometry.sized else None
                self._write(name, (name,), axis.centres, units=unit, bounds=bounds)
                if bounds:
                    self._write(bounds, (name, "bnds"), np.stack([axis.lower, axis.upper], axis=1))
            return (lat, lon), ()
        assert isinstance(geometry, Scattered)
        cells = geometry.cells
        dims = tuple(self._name(stem) for stem in (("y", "x") if cells.ndim == 2 else ("cell",)))
        self._write(lat, dims, geometry.lat[cells], units="degrees_north")
        self._write(lon, dims, geometry.lon[cells], units="degrees_east")
        if geometry.stated_areas is not None:
            self._write(self._name("cell_area"), dims, geometry.areas(cells), standard_name="cell_area", units="m2")
        return dims, (lat, lon)
