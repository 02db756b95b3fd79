"""The share of each grid cell that lies in a region."""

import numpy as np
import shapely
from shapely import affinity

EARTH_RADIUS = 6_371_000.0


def box(south: float, north: float, west: float, east: float) -> shapely.Geometry:
    """The box that runs eastward from `west`."""
    return shapely.box(west, south, west + ((east - west) % 360 or 360), north)


def area(shape: shapely.Geometry) -> float:
    """In m², of a shape in degrees of longitude and latitude."""
    return float(np.radians(_equal_area(shape).area) * EARTH_RADIUS**2)


def cell_shares(shape: shapely.Geometry, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """For cells with these centres, the share of each one's area in `shape`.

    On a grid of rows and columns, a cell reaches halfway to its neighbours. On any other grid it is in or out as its
    centre is.
    """
    around = shapely.union_all([affinity.translate(shape, turn) for turn in (-720, -360, 0, 360, 720)])
    for axes in [(0, 1), (1, 0)] if lat.ndim == 2 and min(lat.shape) > 1 else []:
        rows, columns = lat.transpose(axes), lon.transpose(axes)
        if (rows == rows[:, :1]).all() and (columns == columns[:1]).all():
            return _overlap(_equal_area(around), rows[:, 0], np.unwrap(columns[0], period=360)).transpose(axes)
    return shapely.intersects_xy(around, lon, lat).astype(float)


def _overlap(shape: shapely.Geometry, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    y, x = np.sin(np.radians(np.clip(_edges(lat), -90, 90)))[:, None], _edges(lon)
    cells = shapely.box(x[:-1], y[:-1], x[1:], y[1:])
    shapely.prepare(shape)
    shares = shapely.contains(shape, cells).astype(float)
    cut = shapely.intersects(shape, cells) & (shares == 0)
    shares[cut] = shapely.area(shapely.intersection(cells[cut], shape)) / shapely.area(cells[cut])
    return shares


def _edges(centres: np.ndarray) -> np.ndarray:
    padded = np.pad(centres.astype(float), 1, mode="reflect", reflect_type="odd")
    return (padded[:-1] + padded[1:]) / 2


def _equal_area(shape: shapely.Geometry) -> shapely.Geometry:
    """The shape in longitude and the sine of latitude, where areas are true."""
    return shapely.transform(shapely.segmentize(shape, 1.0), lambda p: np.c_[p[:, 0], np.sin(np.radians(p[:, 1]))])
