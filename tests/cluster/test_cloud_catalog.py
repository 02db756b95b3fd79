"""catalogs/cloud.yaml, as far as it can be tested without the internet: against synthetic stores at its paths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from cluster.servers import BUCKET, ROOT
from downwind.extraction.columns import Column
from downwind.extraction.series import extract_series
from downwind.inputs.catalog import Catalog
from downwind.inputs.stations import Station

pytestmark = pytest.mark.servers

RADIATION = "surface_solar_radiation_downwards"


def store(url, name, units, time, values):
    coords = {"time": time, "latitude": [1.0, 0.0], "longitude": [0.0, 1.0]}
    field = xr.DataArray(np.tile(values[:, None, None], (1, 2, 2)), coords, attrs={"units": units})
    field.to_dataset(name=name).to_zarr(url, mode="a", zarr_format=2)


def on_test_server(name, **parameters):
    source = Catalog(ROOT / "catalogs/cloud.yaml").source(name, parameters)
    assert source.storage_options["anon"]
    assert source.storage_options["endpoint_url"].startswith("https://"), "or it would follow AWS_ENDPOINT_URL"
    paths = tuple(path.replace("s3://", f"s3://{BUCKET}/") for path in source.paths)
    return replace(source, paths=paths, storage_options={})


def daily(source, *names):
    columns = [Column(name, name) for name in names]
    return extract_series([source], [Station("a", 0.5, 0.5, timezone="UTC")], columns, "daily").isel(station=0)


def test_cmip6_entries_follow_the_published_layout_and_join_a_store_for_each_variable(fs):
    root = f"s3://{BUCKET}/cmip6-pds/CMIP6"
    aerosol = f"{root}/AerChemMIP/AS-RCEC/TaiESM1/histSST/r1i1p1f1/AERmon/od550aer/gn/v*"
    assert on_test_server("cmip6_aerosol").paths == (aerosol,)
    fluxes = on_test_server("cmip6_fluxes", version="v20190807").paths
    assert f"{root}/AerChemMIP/MIROC/MIROC6/piClim-OC/r1i1p1f1/Amon/rlut/gn/v20190807" in fluxes

    time = pd.date_range("2015-01-01 12:00", periods=3)
    for value, (name, units) in enumerate({"tas": "K", "pr": "kg m-2 s-1", "sfcWind": "m s-1"}.items()):
        url = f"{root}/ScenarioMIP/NOAA-GFDL/GFDL-ESM4/ssp119/r1i1p1f1/day/{name}/gr1/v20180701"
        store(url, name, units, time, np.full(3, value + 1.0))
    series = daily(on_test_server("cmip6_weather"), "tas", "sfcWind")
    assert series.to_dataarray().values.tolist() == [[1, 1, 1], [3, 3, 3]]


def test_era5_is_cut_to_its_period(fs):
    source, time = on_test_server("arco_era5"), pd.date_range("2014-12-30", periods=96, freq="h")
    for name, units in {"2m_temperature": "K", "total_precipitation": "m", RADIATION: "J m**-2"}.items():
        store(source.paths[0], name, units, time, time.day.to_numpy(float))
    series = daily(source, "2m_temperature")["2m_temperature"].to_series().dropna()
    assert series.index.strftime("%F").tolist() == ["2015-01-01", "2015-01-02"]
    assert series.tolist() == pytest.approx([1, 2], abs=0.03)
