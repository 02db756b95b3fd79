"""Where a grid's cells are, and how large. A cell is named by its position in the flattened horizontal dimensions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from downwind.errors import InputError

RADIUS_KM = 6371.0


def distance_km(lat: Any, lon: Any, other_lat: Any, other_lon: Any) -> np.ndarray:
    chord = np.linalg.norm(unit_vectors(lat, lon) - unit_vectors(other_lat, other_lon), axis=-1)
    return 2 * RADIUS_KM * np.arcsin(np.minimum(chord / 2, 1))


def unit_vectors(lat: Any, lon: Any) -> np.ndarray:
    lat, lon = np.broadcast_arrays(np.radians(lat), np.radians(lon))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def signed(lon: Any) -> Any:
    return (lon + 180) % 360 - 180


@dataclass(frozen=True)
class Axis:
    """Latitudes or longitudes in rising order."""

    centres: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    stored: np.ndarray
    """The position of each in the file."""
    wraps: bool = False

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Halfway between two centres, the northern or eastern one."""
        return np.searchsorted((self.centres[:-1] + self.centres[1:]) / 2, values + 1e-9)

    def holds(self, values: np.ndarray) -> np.ndarray:
        cell = np.maximum(np.searchsorted(self.lower, values + 1e-9) - 1, 0)
        return (values >= self.lower[cell] - 1e-4) & (values <= self.upper[cell] + 1e-4)


class Geometry:
    """A grid of any kind. Its rows run from south to north, and its columns from west to east."""

    shape: tuple[int, ...]
    """Of the horizontal dimensions, as stored."""
    wraps = False

    def centres(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def locate(self, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cell nearest to each point, and whether the point lies within the grid."""
        raise NotImplementedError

    def areas(self, cells: np.ndarray) -> np.ndarray:
        """In m²."""
        raise NotImplementedError

    @property
    def table(self) -> np.ndarray:
        """The cells, by row and column."""
        raise NotImplementedError

    @property
    def cells(self) -> np.ndarray:
        """All cells: `table`, or a list of them where the grid has no rows."""
        return self.table if len(self.shape) == 2 else np.arange(self.shape[0])

    @property
    def extent(self) -> str:
        raise NotImplementedError

    def around(self, cells: np.ndarray, size: int) -> np.ndarray:
        """The size × size cells centred on each of `cells`, with -1 where there is none."""
        table = self.table
        place = np.zeros(np.prod(self.shape), np.int64)
        place[table.ravel()] = np.arange(table.size)
        row, column = np.divmod(place[cells], table.shape[1])
        steps = np.arange(size) - size // 2
        rows, columns = row[:, None, None] + steps[:, None], column[:, None, None] + steps
        if self.wraps:
            if size > table.shape[1]:
                raise InputError(f"A box of {size} cells is wider than the globe, which has {table.shape[1]}.")
            columns = columns % table.shape[1]
        exists = (rows >= 0) & (rows < table.shape[0]) & (columns >= 0) & (columns < table.shape[1])
        return np.where(exists, table[rows.clip(0, table.shape[0] - 1), columns.clip(0, table.shape[1] - 1)], -1)


class Rectilinear(Geometry):
    def __init__(
        self, lat: np.ndarray, lon: np.ndarray, lat_bounds: np.ndarray | None, lon_bounds: np.ndarray | None
    ) -> None:
        self.shape = (lat.size, lon.size)
        self.sized = (lat.size > 1 or lat_bounds is not None) and (lon.size > 1 or lon_bounds is not None)
        self.lon = _longitudes(lon, lon_bounds)
        self.lat = _latitudes(lat, lat_bounds, self.lon.wraps)
        self.wraps = self.lon.wraps
        self._row, self._column = np.zeros(lat.size, np.int64), np.zeros(lon.size, np.int64)
        self._row[self.lat.stored] = np.arange(self.lat.stored.size)
        self._column[self.lon.stored] = np.arange(self.lon.stored.size)

    def unwrapped(self, lon: np.ndarray) -> np.ndarray:
        """Longitudes in the range of the grid's own."""
        west = (self.lon.centres[0] + self.lon.centres[-1] - 360) / 2 - 1e-9
        return lon - 360 * np.floor((lon - west) / 360)

    def cell(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.lat.stored[rows] * self.shape[1] + self.lon.stored[columns]

    def _places(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._row[cells // self.shape[1]], self._column[cells % self.shape[1]]

    def centres(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = self._places(cells)
        return self.lat.centres[rows], signed(self.lon.centres[columns]).round(10)

    def locate(self, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lon = self.unwrapped(lon)
        inside = self.lat.holds(lat) & (self.wraps | self.lon.holds(lon))
        return self.cell(self.lat.nearest(lat), self.lon.nearest(lon)), inside

    def areas(self, cells: np.ndarray) -> np.ndarray:
        if not self.sized:
            raise InputError("A grid of one row or column, without bounds, has no cell areas. Use nearest sampling.")
        rows, columns = self._places(cells)
        height = np.sin(np.radians(self.lat.upper)) - np.sin(np.radians(self.lat.lower))
        return (RADIUS_KM * 1000) ** 2 * height[rows] * np.radians(self.lon.upper - self.lon.lower)[columns]

    @property
    def table(self) -> np.ndarray:
        return self.lat.stored[:, None] * self.shape[1] + self.lon.stored

    @property
    def extent(self) -> str:
        west, east = (-180, 180) if self.wraps else signed(self.lon.centres[[0, -1]])
        return _extent(self.lat.centres[0], self.lat.centres[-1], west, east)


class Scattered(Geometry):
    """A grid whose cells each have their own latitude and longitude: curvilinear in 2-D, unstructured in 1-D."""

    def __init__(self, lat: np.ndarray, lon: np.ndarray, areas: np.ndarray | None = None) -> None:
        self.shape, self.lat, self.lon, self.stated_areas = lat.shape, lat.ravel(), signed(lon.ravel()), areas

    def __reduce__(self) -> tuple[Any, ...]:
        return Scattered, (self.lat.reshape(self.shape), self.lon.reshape(self.shape), self.stated_areas)

    @cached_property
    def _points(self) -> np.ndarray:
        return unit_vectors(self.lat, self.lon)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self._points)

    def centres(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.lat[cells], self.lon[cells]

    def neighbours(self, cells: np.ndarray) -> np.ndarray:
        """Each cell and those beside it, with -1 where there is none."""
        if len(self.shape) == 2:
            return self.around(cells, 3).reshape(-1, 9)[:, [4, 1, 3, 5, 7]]
        return self._tree.query(self._points[cells], k=list(range(1, min(7, self.lat.size) + 1)))[1]

    def locate(self, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = unit_vectors(lat, lon)
        chord, cells = self._tree.query(points)
        if len(self.shape) == 2:
            # The point's offset from the centre, in cells. Inner cells get some slack, since cells are not rectangles.
            sides = np.stack([side[cells] for side in self._sides], axis=-1)
            offset = (np.linalg.pinv(sides) @ (points - self._points[cells])[..., None])[..., 0]
            reach = np.where((self.neighbours(cells) >= 0).all(axis=1), 2, 0.55)
            return cells, (np.abs(offset).max(axis=1) <= reach) & (chord <= 2 * np.linalg.norm(sides, axis=(1, 2)))
        nearest = self.neighbours(cells)[:, :5]
        offsets = self._points[nearest] - self._points[cells, None]
        gaps = np.linalg.norm(offsets, axis=-1)
        return cells, chord <= 0.75 * gaps.max(axis=1) + 1e-6

    @cached_property
    def _sides(self) -> list[np.ndarray]:
        """The step to the next cell along each stored dimension."""
        return [np.gradient(self._points.reshape(*self.shape, 3), axis=axis).reshape(-1, 3) for axis in (0, 1)]

    def areas(self, cells: np.ndarray) -> np.ndarray:
        if self.stated_areas is not None:
            return self.stated_areas.ravel()[cells]
        if len(self.shape) == 1:
            raise InputError("This unstructured grid states no cell areas. Add them: cdo merge IN -gridarea IN OUT")
        return (RADIUS_KM * 1000) ** 2 * np.linalg.norm(np.cross(*(side[cells] for side in self._sides)), axis=-1)

    @cached_property
    def table(self) -> np.ndarray:
        if len(self.shape) == 1:
            raise InputError("An unstructured grid has no boxes of cells. Use nearest sampling, or remap it with CDO.")
        table = np.arange(self.lat.size).reshape(self.shape)
        middle = table[self.shape[0] // 2, self.shape[1] // 2]
        east = np.cross([0, 0, 1], self._points[middle])
        north = np.cross(self._points[middle], east)
        up, across = (side[middle] for side in self._sides)
        if abs(up @ north) / np.linalg.norm(up) < abs(across @ north) / np.linalg.norm(across):
            table, up, across = table.T, across, up
        return table[:: 1 if up @ north >= 0 else -1, :: 1 if across @ east >= 0 else -1]

    @cached_property
    def wraps(self) -> bool:  # type: ignore[override]
        if len(self.shape) == 1 or self.table.shape[1] < 4:
            return False
        first, second, last = self._points[self.table[self.table.shape[0] // 2, [0, 1, -1]]]
        return bool(0.5 < np.linalg.norm(last - first) / np.linalg.norm(second - first) < 1.5)

    @property
    def extent(self) -> str:
        return _extent(self.lat.min(), self.lat.max(), self.lon.min(), self.lon.max())


def position(lat: float, lon: float) -> str:
    return f"{_degrees(lat, 'NS')}, {_degrees(signed(lon), 'EW')}"


def _degrees(value: float, sides: str) -> str:
    return f"{abs(round(value, 2)):g} {sides[int(value < 0)]}"


def _extent(south: float, north: float, west: float, east: float) -> str:
    return f"{_degrees(south, 'NS')} to {_degrees(north, 'NS')}, {_degrees(west, 'EW')} to {_degrees(east, 'EW')}"


def _edges(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Halfway to each neighbour. A lone centre is taken to stand for one degree."""
    gaps = np.diff(centres) if centres.size > 1 else np.ones(1)
    return centres - np.append(gaps[0], gaps)[: centres.size] / 2, centres + np.append(gaps, gaps[-1])[
        -centres.size :
    ] / 2


def _longitudes(lon: np.ndarray, bounds: np.ndarray | None) -> Axis:
    circle, stored = np.unique(signed(lon).round(10), return_index=True)  # a file may hold both 0 and 360
    gaps = np.diff(circle, append=circle[0] + 360)
    wraps = circle.size > 2 and gaps.max() < 1.5 * np.median(gaps)
    first = 0 if wraps else (int(gaps.argmax()) + 1) % circle.size
    centres, stored = np.concatenate([circle[first:], circle[:first] + 360]), np.roll(stored, -first)
    if bounds is not None:
        sides = np.sort(signed(bounds[stored] - centres[:, None]), axis=1)
        lower, upper = centres + sides[:, 0], centres + sides[:, 1]
        return Axis(centres, lower, upper, stored, bool(wraps and (upper - lower).sum() > 359))
    if wraps:
        return Axis(centres, centres - np.roll(gaps, 1) / 2, centres + gaps / 2, stored, True)
    return Axis(centres, *_edges(centres), stored)


def _latitudes(lat: np.ndarray, bounds: np.ndarray | None, wraps: bool) -> Axis:
    centres, stored = np.unique(lat, return_index=True)
    if bounds is not None:
        return Axis(centres, bounds[stored].min(axis=1).clip(-90, 90), bounds[stored].max(axis=1).clip(-90, 90), stored)
    lower, upper = _edges(centres)
    if wraps and centres.size > 2:
        if lower[0] < -80 + centres[1] - centres[0] and abs(centres[0] + centres[-1]) < 1e-3:
            from scipy.special import roots_legendre

            roots, weights = roots_legendre(centres.size)
            if np.allclose(np.degrees(np.arcsin(roots)), centres, rtol=0, atol=0.02 * (centres[1] - centres[0])):
                edges = np.degrees(np.arcsin((np.append(0, np.cumsum(weights)) - 1).clip(-1, 1)))
                lower, upper = edges[:-1].copy(), edges[1:].copy()
        # The outer rows of a global grid reach the poles.
        lower[0] = -90 if centres[0] + 90 < 0.9 * (centres[1] - centres[0]) else lower[0]
        upper[-1] = 90 if 90 - centres[-1] < 0.9 * (centres[-1] - centres[-2]) else upper[-1]
    return Axis(centres, lower.clip(-90, 90), upper.clip(-90, 90), stored)
