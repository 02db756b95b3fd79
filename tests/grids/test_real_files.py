"""Real model files, against the netCDF library's own reading of them."""

import netCDF4
import numpy as np
import pandas as pd
import pytest

from downwind.errors import InputError
from downwind.stages.extract import extract


def one(lat, lon):
    return pd.DataFrame({"station": ["s"], "lat": [lat], "lon": [lon]})


def nearest(files, name, lat, lon):
    """Each of these files has its lowest level first."""
    parts = []
    for file in files:
        with netCDF4.Dataset(file) as dataset:
            *_, y, x = (dataset[dim][:] if dim in dataset.variables else None for dim in dataset[name].dimensions)
            values = dataset[name][..., np.abs(y - lat).argmin(), np.abs((x - lon + 180) % 360 - 180).argmin()]
        parts.append(np.ravel(values[:, 0] if np.ndim(values) == 2 else values))
    return np.concatenate(parts)


@pytest.mark.parametrize(
    ("pattern", "lat", "lon", "count", "first", "last"),
    [
        ("model-files/A1B*", 40.1, -100, 1, "1859-12-01", "2098-12-01"),
        ("model-files/E1*", 40.1, 260, 1, "1859-12-01", "2098-12-01"),
        ("model-files/ECHAMHAM*", 55.9, -3.2, 2, "2007-06-01", "2007-06-01"),
        ("model-files/echam5*", 28.6, 359.5, 3, "2001-01-01", "2001-01-01"),
        ("model-files/era5land*", 31.97, 35.93, 4, "2021-01-01T00", "2021-02-28T23"),
        ("model-files/o3*", -33.9, 151.2, 2, "1850-01-01", "1850-01-01"),
        ("model-files/rlds*", 60.5, -160, 1, "1850-01-01", "2100-12-01"),
        ("model-files/test-t2m*", 60.2, 25, 6, "1979-01-31T18", "1979-05-31T18"),
        ("germany-pm10/t850*", 54.9, 8.3, 1, "2000-01-01T12", "2010-12-31T12"),
    ],
)
def test_native_values(data, pattern, lat, lon, count, first, last):
    got = extract(data / pattern, one(lat, lon))
    assert len(got.data_vars) == count
    assert str(got.time.values[0]).startswith(first)
    assert str(got.time.values[-1]).startswith(last)
    for name, variable in got.data_vars.items():
        expected = nearest(sorted(data.glob(pattern)), name, lat, lon)
        np.testing.assert_allclose(variable[0], np.broadcast_to(expected, got.time.shape), rtol=1e-7)


def test_local_days_across_two_files(data):
    got = extract(data / "model-files/era5land*", one(31.97, 35.93), frequency="daily", timezone="Asia/Amman")
    hours = nearest(sorted(data.glob("model-files/era5land*")), "t2m", 31.97, 35.93)
    np.testing.assert_allclose(got.t2m[0, 1:-1], hours[22:-2].reshape(-1, 24).mean(axis=1), rtol=1e-6)


def test_two_scenarios_are_not_merged(data):
    with pytest.raises(InputError, match="is repeated"):
        extract(data / "model-files/*_north_america.nc", one(40, -100))


@pytest.mark.parametrize("sample", ["nearest", "bilinear", "box-mean", "gradient-east", "gradient-north"])
def test_germany_needs_no_settings(data, sample):
    got = extract(data / "germany-pm10/*.nc", data / "germany-pm10/stations.csv", sample=sample, frequency="daily")
    assert dict(got.sizes) == {"station": 58, "time": 4018}
    assert got.to_dataarray().notnull().all()
