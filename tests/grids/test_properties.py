"""Extraction equals plain xarray, however the field is stored."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from downwind.extraction import graph, gridded, reduction
from downwind.extraction.columns import Column
from downwind.inputs.stations import Station
from grids.fields import save, series, world

SAMPLES = ("nearest", "bilinear", "box-mean", "box-sum", "gradient-east", "gradient-north", "patch")
LAT, LON = np.arange(-80.0, 81, 20), np.arange(0.0, 360, 30)
ZONES = ["UTC", "+05:30", "-08:00", "Europe/Helsinki", "America/New_York"]
# Two decimals and a half never lie midway between cells, where xarray's choice depends on the order.
places = st.tuples(st.integers(-6900, 6899), st.integers(-18000, 35999), st.sampled_from(ZONES))
stations = st.lists(places, min_size=1, max_size=3).map(
    lambda rows: [Station(f"s{i}", a / 100 + 0.005, b / 100 + 0.005, None, z) for i, (a, b, z) in enumerate(rows)]
)


def plain(field, station, sample):
    """One station's steps, on the field repeated east and west."""
    wide = xr.concat([field.assign_coords(lon=field.lon + shift) for shift in (-360, 0, 360)], "lon")
    cell = wide.sel(lat=station.lat, lon=station.lon, method="nearest")
    lat, lon = float(cell.lat), float(cell.lon)
    box = wide.sel(lat=slice(lat - 21, lat + 21), lon=slice(lon - 31, lon + 31))
    area = 6371e3**2 * np.radians(30) * (np.sin(np.radians(box.lat + 10)) - np.sin(np.radians(box.lat - 10)))
    per_degree = 100 / np.radians(6371)
    return {
        "nearest": lambda: cell,
        "bilinear": lambda: wide.interp(lat=station.lat, lon=station.lon),
        "box-mean": lambda: box.weighted(area).mean(["lat", "lon"]),
        "box-sum": lambda: (box * area).sum(["lat", "lon"]),
        "gradient-east": lambda: box.differentiate("lon")[:, 1, 1] * per_degree / np.cos(np.radians(lat)),
        "gradient-north": lambda: box.differentiate("lat")[:, 1, 1] * per_degree,
        "patch": lambda: box,
    }[sample]()


def local_days(steps, zone, statistic):
    """Each 3-hourly value holds for six half hours, which are grouped by the date on the local clock."""
    halves = pd.date_range(steps.time.values[0], periods=6 * len(steps), freq="30min", tz="UTC")
    frame = pd.DataFrame(np.repeat(steps.values.reshape(len(steps), -1), 6, axis=0))
    days = frame.groupby(halves.tz_convert(zone).tz_localize(None).normalize())
    return days.agg(statistic)[days.size() >= 36]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    # Both Europe and America change their clocks within these weeks.
    data = world(8 * 18, start="2016-03-11", lat=LAT, lon=LON)
    data["y"] = world(8 * 18, start="2016-03-11", lat=LAT, lon=LON, seed=1).x
    path = tmp_path_factory.mktemp("plain") / "a.zarr"
    return data, save(data, path, encoding={"x": {"chunks": (50, 4, 5)}, "y": {"chunks": (31, 9, 12)}})


@settings(max_examples=15)
@given(stations, st.sampled_from(["mean", "max", "min"]))
def test_daily_values_equal_plain_xarray(stored, stations, statistic):
    data, path = stored
    columns = [Column(sample, "x * y ** 2", sample, 3, statistic=statistic) for sample in SAMPLES]
    result = series(path, columns, stations, "daily")
    for station in stations:
        for sample in SAMPLES:
            expected = local_days(plain(data.x * data.y**2, station, sample), station.timezone, statistic)
            got = result[sample].sel(station=station.id).dropna("time")
            assert list(got.indexes["time"]) == list(expected.index)
            np.testing.assert_allclose(got.values.reshape(len(got), -1), expected, rtol=1e-8, atol=1e-12)


@pytest.fixture(scope="module")
def layered(tmp_path_factory):
    data = xr.concat([world(24, lat=LAT, lon=LON, seed=seed, units="kg m-3") for seed in range(3)], "lev")
    data = data.assign_coords(lev=("lev", [30.0, 200, 900], {"units": "m", "standard_name": "altitude"}))
    data["x"] = data.x.where(data.x < 1.98)
    return data, save(data, tmp_path_factory.mktemp("layered") / "a.nc")


@given(
    stations,
    st.sampled_from([0, -180, -90]),
    st.lists(st.sampled_from(["lat", "lon", "lev", "time"]), unique=True),
    st.permutations(["time", "lev", "lat", "lon"]),
    st.tuples(st.integers(7, 24), st.integers(1, 3), st.integers(4, 9), st.integers(5, 12)),
    st.sampled_from([("kg m-3", 1), ("kg m**-3", 1), ("µg/m³", 1e9), ("g cm-3", 1e-3)]),
    st.sampled_from(["nc", "2.zarr", "3.zarr"]),
    st.booleans(),
)
def test_storage_changes_nothing(layered, tmp_path_factory, stations, west, flipped, order, chunks, units, kind, cut):
    data, path = layered
    stations = [Station(s.id, s.lat, s.lon, 100.0, s.timezone) for s in stations]
    wanted = {"box-sum": "kg m-1", "gradient-east": "ug m-4", "gradient-north": "ug m-4"}
    columns = [Column(sample, "x", sample, 3, True, wanted.get(sample, "ug m-3")) for sample in SAMPLES]
    other = data.assign_coords(lon=(data.lon - west) % 360 + west).sortby("lon")
    other = other.isel(dict.fromkeys(flipped, slice(None, None, -1))).transpose(*order)
    other["x"] = (other.x * units[1]).assign_attrs(units=units[0])
    sizes = dict(zip(["time", "lev", "lat", "lon"], chunks, strict=True))
    encoding = {"x": {"chunksizes" if kind == "nc" else "chunks": [sizes[dim] for dim in order]}}
    options = {} if kind == "nc" else {"zarr_format": int(kind[0])}
    changed = save(other, tmp_path_factory.mktemp("other") / f"a.{kind}", encoding=encoding, **options)
    expected = series(path, columns, stations, "daily")
    with pytest.MonkeyPatch.context() as patch:
        if cut:
            patch.setattr(graph, "TASK_BYTES", 1)
            patch.setattr(reduction, "BLOCK_VALUES", 1)
            patch.setattr(gridded, "HELD_BYTES", 1)
        xr.testing.assert_allclose(series(changed, columns, stations, "daily"), expected, rtol=1e-9, atol=1e-9)


@settings(max_examples=8)
@given(stations)
def test_a_station_does_not_depend_on_the_others(stored, stations):
    columns = [Column(sample, "x + y", sample, 3) for sample in SAMPLES]
    alone = series(stored[1], columns, stations[-1:], "daily")
    together = series(stored[1], columns, stations, "daily").isel(station=[-1]).sel(time=alone.time)
    xr.testing.assert_allclose(together, alone, rtol=1e-13, atol=1e-16)
