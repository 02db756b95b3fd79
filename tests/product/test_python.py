"""The Python interface, mostly by way of the manual's examples."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import downwind
from downwind.cli import commands
from downwind.stages.objects import saved_scenarios
from downwind.storage import locate
from product.manual import CENTRE, examples, execute


def test_each_command_is_a_typed_function():
    for name in commands.commands.keys() - {"down"}:
        signature = inspect.signature(getattr(downwind, name))
        annotations = [signature.return_annotation, *(one.annotation for one in signature.parameters.values())]
        assert inspect.Signature.empty not in annotations, name


def test_help_imports_no_scientific_library():
    printed = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "downwind", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in printed.stderr.splitlines()}
    assert "serve" in printed.stdout and "click" in imported
    assert imported.isdisjoint({"numpy", "pandas", "pydantic", "fsspec", "yaml"})


def test_a_model_in_a_notebook_gives_the_batch_result(study):
    names = execute(
        examples("python.md", "python", "Results") + examples("python.md", "python", "A model in a notebook")
    )
    assert len(names["champions"]) == 2 and -40 < names["changes"]["moderate-cut", CENTRE, "PM2.5"] < -20
    estimates = names["estimates"].sel(station=CENTRE)
    np.testing.assert_allclose(estimates["mean"], names["member"]["PM2.5"].sel(station=CENTRE), rtol=1e-5)
    assert estimates["mean"].attrs["units"] == "µg m-3" and 0 < estimates["exceedance"].mean() < 1


def test_figures_are_saved_for_a_paper(study):
    execute(examples("report.md", "python"))
    files = list(Path("paper").iterdir())
    assert Path(f"paper/series__{CENTRE}__PM2.5.pdf") in files
    assert all(
        CENTRE in file.name and b"/FontFile2" in file.read_bytes() for file in files
    )  # TrueType, as journals ask


def test_wrong_names_are_refused_with_the_right_ones(study):
    results = downwind.Results("demo/results/demo")
    for call, message in {
        lambda: downwind.Results("demo"): "holds no finished run",
        lambda: results.projection("moderate"): 'Did you mean "moderate-cut"',
        lambda: results.projection("reference"): "Name a member.*Choose from: r1, r2",
        lambda: results.save_figures("paper", stations=["synthetic-center"]): f'Did you mean "{CENTRE}"',
        lambda: results.save_figures("paper", ending="jpg"): "pdf, png or svg",
        lambda: downwind.model_inputs(study, stations=["synthetic-center"]): f'Did you mean "{CENTRE}"',
        lambda: downwind.model_inputs(study, "x.nc", parameters={"member": "r1"}): "`run` names none",
    }.items():
        with pytest.raises(downwind.InputError, match=message):
            call()


@pytest.mark.parametrize("run", ["nudged", "moderate-cut/r1-region"])
def test_a_saved_dataset_gives_the_series_of_the_object(study, tmp_path, run):
    dataset = xr.open_zarr(f"demo/model/{run}.zarr").isel(time=slice(3, 400))
    dataset["pbl"].encoding |= {"dtype": "int8", "scale_factor": 0.5}  # a packing that its values have outgrown
    (path,) = saved_scenarios({"mine": dataset}, locate(tmp_path)).values()
    xr.testing.assert_allclose(downwind.model_inputs(study, path), downwind.model_inputs(study, dataset))
    assert dataset["pbl"].encoding["dtype"] == "int8"


def test_init_takes_a_grid_and_tables_and_leaves_nothing_if_it_refuses(study):
    stations = downwind.Results("demo/results/demo").table("tables/coverage.csv")[["station", "lat", "lon"]]
    days = pd.date_range("2016-01-01", "2017-12-31", name="date")
    measured = pd.DataFrame({"station": CENTRE, "pm25": np.random.default_rng(0).uniform(5, 50, len(days))}, days)
    given = {"model": xr.open_zarr("demo/model/nudged.zarr")[["temp2", "pbl"]], "obs": measured}
    given |= {"stations": stations.head(1).assign(timezone="UTC")}
    with pytest.raises(downwind.InputError, match="pm25"):
        downwind.init("mine", target="pm52", **given)
    assert not [file for file in Path("mine").rglob("*") if file.is_file()]
    coverage = downwind.check(downwind.init("mine", target="pm25", **given)).coverage
    assert coverage[["station", "observed"]].to_numpy().tolist() == [[CENTRE, len(days)]]
