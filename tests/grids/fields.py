"""Small synthetic model files, and a short way to extract from them."""

import numpy as np
import xarray as xr

from downwind.extraction.columns import Column
from downwind.extraction.series import extract_series
from downwind.inputs.catalog import Source
from downwind.inputs.stations import Station

LAT, LON = np.arange(-75.0, 76, 30), np.arange(0.0, 360, 30)
HERE = Station("here", 44.0, 62.0, timezone="UTC")
CELL = {"lat": 45.0, "lon": 60.0}


def world(steps=16, freq="3h", start="2016-01-01", lat=LAT, lon=LON, seed=0, calendar="standard", name="x", units="K"):
    time = xr.date_range(start, periods=steps, freq=freq, calendar=calendar)
    values = np.random.default_rng(seed).uniform(1, 2, (steps, len(lat), len(lon)))
    return xr.Dataset(
        {name: (("time", "lat", "lon"), values, {"units": units})}, {"time": time, "lat": lat, "lon": lon}
    )


def save(dataset, path, **options):
    if path.suffix == ".zarr":
        dataset.to_zarr(path, consolidated=False, **options)
    else:
        dataset.to_netcdf(path, **options)
    return path


def lazy(paths, columns="x", stations=(HERE,), frequency="native", member=None, **settings):
    columns = [Column(columns, columns)] if isinstance(columns, str) else columns
    source = Source.of(*(paths if isinstance(paths, list) else [paths]), **settings)
    return extract_series([source], stations, columns, frequency, member=member)


def series(*arguments, **options):
    return lazy(*arguments, **options).compute(scheduler="synchronous")


def values(*arguments, **options):
    """The first column at the first station."""
    return next(iter(series(*arguments, **options).data_vars.values())).values[0]


def refuse_to_compute(*_, **__):
    raise AssertionError("Dask was asked to compute")
