"""The predictors that a study asks for, against values worked out by hand."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import downwind

DAYS = pd.date_range("2020-01-01", periods=400)


@pytest.fixture
def series(tmp_path):
    """The series of a study on a 10° grid, whose fields are the same in every cell and repeat their values in time."""

    def extracted(fields, settings):
        coords = {"time": DAYS, "lat": np.arange(-20.0, 21, 10), "lon": np.arange(0.0, 41, 10)}
        ones = xr.DataArray(1.0, coords, list(coords))
        model = {
            name: (ones * xr.DataArray(np.resize(values, len(DAYS)), dims="time")).assign_attrs(units=units)
            for name, (values, units) in fields.items()
        }
        xr.Dataset(model).to_netcdf(tmp_path / "model.nc")
        (tmp_path / "stations.csv").write_text("station,lat,lon\nA,1,19\n")
        pd.DataFrame({"station": "A", "date": DAYS, "n": np.arange(400) % 17}).to_csv(tmp_path / "o.csv", index=False)
        (tmp_path / "study.yaml").write_text(
            "model: model.nc\nobservations: o.csv\nstations: stations.csv\ntimezone: UTC\n" + settings
        )
        return downwind.check(tmp_path / "study.yaml").series.isel(station=0, time=slice(4)).compute()

    return extracted


def test_wind_components_are_one_for_wind_from_the_north_and_the_east(series):
    got = series({"u": ([0, -2, 3, 4], "m s-1"), "v": ([-5, 0, 4, 0], "m s-1")}, "targets: {n: }\nwind: [u, v]")
    assert got["wind_ns"].to_numpy() == pytest.approx([1, 0, -0.8, 0])
    assert got["wind_ew"].to_numpy() == pytest.approx([0, 1, -0.6, -1])
    assert got["wind_speed"].to_numpy() == pytest.approx([5, 2, 5, 4])


def test_a_wind_direction_gives_the_same_signs(series):
    got = series({"wd": ([0, 90, 180, 270], "degree")}, "targets: {n: }\nwind: wd")
    assert got["wind_ns"].to_numpy() == pytest.approx([1, 0, -1, 0], abs=1e-6)
    assert got["wind_ew"].to_numpy() == pytest.approx([0, 1, 0, -1], abs=1e-6)


def test_emissions_are_summed_over_the_box_in_kg_a_day(series):
    settings = "recipe: bias-correction\nsampling: {box_size: 3}\ntargets: {n: {units: ug m-3, raw: pm}}"
    got = series({"emi_BC": ([1e-12], "kg m-2 s-1"), "pm": ([2e-9], "kg m-3"), "emis": ([0.9], "1")}, settings)
    area = 6371e3**2 * np.radians(30) * 2 * np.sin(np.radians(15))
    assert got["emi_BC_sum"].units == "kg day-1"
    assert got["emi_BC_sum"].to_numpy() == pytest.approx(1e-12 * area * 86400, rel=1e-5)
    assert [name for name in got if name.startswith("emis")] == ["emis", "emis_box"]
    assert got["raw_n"].to_numpy() == pytest.approx(2)
