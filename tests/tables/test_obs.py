import csv
import io

import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from downwind.errors import InputError
from downwind.stages import export
from downwind.stages.obs import obs

HOURS = "station,time,PM2.5 (ug/m3)\n=A1,2020-01-01 08:00,1.5\n=A1,2020-01-01 09:00,\n007,2020-01-01 09:00,-0.25\n"


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
def test_its_own_tables_read_back_in_any_zone(save, tmp_path, ending):
    table = obs(save(HOURS), tmp_path / f"out{ending}", timezone="UTC+8")
    assert table.to_numpy().tolist() == [
        ["007", pd.Timestamp("2020-01-01 01:00"), "PM2.5", -0.25, "ug/m3"],
        ["=A1", pd.Timestamp("2020-01-01 00:00"), "PM2.5", 1.5, "ug/m3"],
    ]
    assert obs(tmp_path / f"out{ending}", timezone="Asia/Kolkata").equals(table)
    assert obs(table, timezone="Asia/Kolkata").equals(table)


@pytest.mark.parametrize("ending", [".nc", ".zarr"])
def test_series_files(save, tmp_path, ending):
    obs(save(HOURS.replace("PM2.5", "NO/NO2")), tmp_path / f"out{ending}", timezone="UTC+8")
    with xr.open_dataset(tmp_path / f"out{ending}", engine="zarr" if ending == ".zarr" else None) as series:
        assert series["NO_NO2"].attrs == {"units": "ug/m3", "long_name": "NO/NO2"}
        np.testing.assert_array_equal(series["NO_NO2"].sel(station=["=A1", "007"]), [[1.5, np.nan], [np.nan, -0.25]])


def test_series_on_a_model_calendar_as_csv(tmp_path):
    coords = {"station": ["A"], "time": [cftime.Datetime360Day(2300, 2, 30)], "cell_lat": ("station", [5.0])}
    export.write(xr.Dataset({"t": (("time", "station"), [[280.5]])}, coords), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "station,time,t\nA,2300-02-30,280.5\n"


def test_gaps_and_a_partly_covered_range_are_reported(save, caplog):
    obs(save("date,10,20,40,80,160\n2020-01-01,1,1,1,1,1\n2020-01-02,1,,1,1,1"), size_range="2-50")
    assert caplog.messages[:2] == ["Dropped, missing: 1.", "Only 7.071–50 nm was measured, 61% of the range."]


def test_nothing_else_is_overwritten(save, tmp_path):
    path = save(HOURS, "mine.zarr/a.csv")
    for output, message in ((path, "one of the inputs"), (path.parent, "no Zarr store"), ("a.xls", "must end in")):
        with pytest.raises(InputError, match=message):
            obs(path, output, timezone="UTC")
    assert path.read_text() == HOURS


@given(st.lists(st.text("='+-@\t\r\n,\"a1", min_size=1), min_size=1, unique=True))
def test_csv_text_runs_no_formula_and_keeps_names_apart(names):
    frame = pd.DataFrame({"station": names, "=value": -1.5})
    text = export.csv_text(frame)
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    assert header == ["station", "'=value"]
    assert [(row[0][0] in "=+-@\t\r", row[1]) for row in rows] == [(False, "-1.5")] * len(names)
    assert export.read_csv_text(text).equals(frame)
