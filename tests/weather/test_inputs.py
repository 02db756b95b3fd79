"""From a grid to a batch, and the studies that are refused."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import downwind
import upwind
from downwind.errors import InputError
from downwind.learning.index import inputs, methods
from downwind.learning.index.patches import Patches, View, stacked

ERA5 = {
    **dict.fromkeys(("u10", "u100"), (3, "m s-1")),
    **dict.fromkeys(("v10", "v100"), (4, "m s-1")),
    **dict.fromkeys(("iews", "inss"), (0.1, "N m-2")),
    **dict.fromkeys(("lcc", "cvh"), (0.5, "1")),
    **dict.fromkeys(("t850", "t700"), (270, "K")),
    "t2m": (20, "degC"),
    "d2m": (291.15, "K"),
    "sp": (850, "hPa"),
    "blh": (500, "m"),
    "rsds": (150, "W m-2"),
    "pr": (4 / 86400, "kg m-2 s-1"),
    "z850": (15000, "m2 s-2"),
    "population": (100, "km-2"),
    "orog": (200, "m"),
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return upwind.write(tmp_path_factory.mktemp("upwind"))


def on_grid(study, fields, **settings):
    """The plan of the study with another model run, of which some steps will do."""
    path = study.with_name(f"other-{len(list(study.parent.iterdir()))}.nc")
    fields.to_netcdf(path)
    split = {"test_from": "2016-01-25", "min_train_days": 20, "min_test_days": 2}
    return downwind.check(study, overrides={"model": path.name, "scenarios": {}, "split": split} | settings)


def grid(values, step="D", lon=upwind.LON):
    time = pd.date_range("2016-01-01", "2016-01-31 23:00", freq=step)
    shape, dims = (len(time), len(upwind.LAT), len(lon)), ("time", "lat", "lon")
    coordinates = {"time": time, "lat": ("lat", upwind.LAT, {"units": "degrees_north"})}
    return xr.Dataset(
        {name: (dims, np.broadcast_to(one, shape) * 1.0, {"units": units}) for name, (one, units) in values.items()},
        coordinates | {"lon": ("lon", lon, {"units": "degrees_east"})},
    )


def test_each_of_the_papers_inputs_follows_from_a_full_grid(study):
    fields = grid(ERA5, "6h")
    fields["t2m"] += 5 * (fields["time"].dt.hour == 12) * (fields["time"].dt.day == 10)
    fields["t2m"].attrs["units"] = "degC"
    fields = fields.assign({name: fields[name].isel(time=0, drop=True) for name in ("population", "orog", "cvh")})
    plan = on_grid(study, fields)
    assert {*plan.series, "wet_deposition", "latitude", "longitude", "day_of_year"} == inputs.GROUPS.keys()
    assert not any("without these inputs" in note for note in plan.notes)
    series = plan.series.sel(station="town", y=0, x=0).compute(scheduler="synchronous")
    usual, warm = series.sel(time="2016-01-05"), series.sel(time="2016-01-10")
    theta, aloft = 293.15 / 0.85 ** (2 / 7), 270 / 0.7 ** (2 / 7)
    assert usual["potential_temperature"] == pytest.approx(theta, abs=0.01)
    assert usual["equivalent_potential_temperature"] == pytest.approx(353.9, abs=0.2)  # Bolton (1980), equation 39
    assert usual["mixing_ratio"] == pytest.approx(0.622 * 20.63 / (850 - 20.63), rel=0.003)  # 20.63 hPa at 18 °C
    assert usual["ventilation"] == pytest.approx(5**-0.25)
    assert (usual["inverse_blh"], usual["rain"], usual["wind_max"]) == pytest.approx((1 / 500, 4, 5))
    assert warm["t2m_max"] == pytest.approx(25)
    assert warm["stability_max"] == pytest.approx(aloft - theta, abs=0.01)
    assert warm["stability_min"] == pytest.approx(aloft - theta * 298.15 / 293.15, abs=0.01)


def test_metpy_goes_on_working_in_a_worker_that_meets_other_units_later():
    script = """
from downwind.inputs import meteorology, units
theta = meteorology.METEOROLOGY["potential_temperature"]
before = theta(7e4, 270.0)
assert units.convert(1, "ppm", "ppb", "") == 1000 and theta(7e4, 270.0) == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_poor_grid_runs_with_what_it_has_and_lists_the_rest(study):
    plan = downwind.check(study)
    assert list(plan.series) == ["u10", "t2m", "inverse_blh", "t2m_max"]
    (note,) = [note for note in plan.notes if "without these inputs" in note]
    assert "v10, u100" in note and "vegetation" in note and "inverse_blh" not in note


def collected(plan, names):
    series = plan.series.compute(scheduler="synchronous")
    patches = (stacked(series[column.name].sel(station=name).variable for column in plan.columns) for name in names)
    return Patches.collect(zip([plan.cells[name] for name in names], patches, strict=True), series.indexes["time"])


def test_a_batch_is_the_grid_around_each_station_and_is_masked_beyond_the_edge(study):
    values = np.random.default_rng(0).uniform(0, 6, (31, len(upwind.LAT), len(upwind.LON)))
    plan = on_grid(study, grid({"pr": (values / 86400, "kg m-2 s-1")}))
    patches, samples = collected(plan, ["town", "north"]), np.array([[0, 10], [1, 0]])
    assert len(patches.values) == 81 + 2 * 5 + 1  # shared cells are held once, and so is the void
    town, north = patches.gather(samples, 3, 9)[..., 0]
    np.testing.assert_allclose(town, values[8:11, :, 1:10], rtol=1e-6)
    np.testing.assert_allclose(north[:, :5], values[[0, 0, 0], 4:, 3:12], rtol=1e-6)
    assert np.isnan(north[:, 5:]).all()

    view = View.fit(patches, np.argwhere(np.ones((2, 31))), plan.columns, 3, 9)
    batch = view(patches, samples)
    assert batch[..., -1].sum(axis=(1, 2, 3)).tolist() == [0, 3 * 4 * 9]
    assert np.isfinite(batch).all() and not batch[1, :, 5:, :, :2].any()
    deposition = batch[0, ..., 1] * view.spread[1] + view.centre[1]
    np.testing.assert_allclose(deposition, np.where(town >= 3, 0, np.e), atol=1e-5)


def test_patches_wrap_at_the_seam_of_a_global_grid(study):
    lon = np.arange(0.0, 360, 10)
    patches = collected(on_grid(study, grid({"t2m": (lon, "K")}, lon=lon)), ["town"])
    assert patches.gather(np.array([[0, 5]]), 1, 9)[0, 0, 4, :, 0].tolist() == [330, 340, 350, 0, 10, 20, 30, 40, 50]


def test_without_pytorch_the_study_says_how_to_get_it_before_any_work(study, monkeypatch):
    monkeypatch.setattr(methods, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"need PyTorch.*`make torch`.*`pip install torch`"):
        downwind.run(study)
    assert not (study.parent / "results").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("frequency=hourly", "`frequency` does not apply to the weather index"),
        ("features.lags=[1]", "`features` does not apply to the weather index"),
        ("split.stations={town: {test_from: 2017-01-01}}", "`split.stations` does not apply"),
        ("recipe=default", "`methods.own_cell.like` is only for the weather index"),
        ("weather_index.window_days=30", "must be odd, not 30"),
        ("weather_index.background=fixed", "and `base_period: .* need each other"),
        ("weather_index={background: fixed, base_period: [2016-01-01, 2018-01-01]}", "must end before the test"),
        ("weather_index.region={south: 0, north: 9, west: 0, east: 9}", "holds no cell of the grid"),
        ("methods.deepwia.framing=direct", "only a comparison"),
        ("methods.own_cell.cells=11", "more than `weather_index.cells`, which is 9"),
        ("methods.deepwia.parameters.epoch=3", 'no parameter "epoch". Did you mean "epochs"'),
        ("methods=[deepvia]", 'no method "deepvia". Did you mean "deepwia"'),
    ],
)
def test_a_wrong_setting_is_named(study, setting, message):
    with pytest.raises(InputError, match=message):
        downwind.check(study, overrides=[setting])


def test_grids_that_would_give_other_patches_are_refused(study):
    fields = xr.load_dataset(study.with_name("reference.nc"))
    fields.isel(lon=slice(None, None, 2)).to_netcdf(study.with_name("coarse.nc"))
    fields.isel(lat=slice(1, None)).to_netcdf(study.with_name("cropped.nc"))
    for name in ("coarse", "cropped"):
        with pytest.raises(
            InputError, match=f'Scenario "{name}": its patch at "town" .* learnt from 81 cells of 91 km'
        ):
            downwind.check(study, overrides={"scenarios": {name: f"{name}.nc"}})
    grid({"sp": (1e5, "Pa")}, lon=upwind.LON + 0.5).to_netcdf(study.with_name("shifted.nc"))
    with pytest.raises(InputError, match='needs one grid, but sp is not on that of "u10"'):
        downwind.check(
            study, overrides={"model": ["model.nc", "shifted.nc"], "scenarios": {}, "predictors": ["u10", "sp"]}
        )
    with pytest.raises(InputError, match=r"none of the weather index's usual inputs, but msl. List the `predictors`"):
        on_grid(study, grid({"msl": (1e5, "Pa")}))
