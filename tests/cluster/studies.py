"""What it means for two runs of a study to agree."""

import json
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import xarray as xr

DOWNWIND = str(Path(sys.executable).with_name("downwind"))
TABLES = ("leaderboard.csv", "predictions.parquet", "series.parquet", "scenarios.csv", "forcing.csv")


def model_count(output):
    return len(json.loads((output / "run.json").read_text())["models"])


def assert_same_results(folder, expected):
    """To 1e-6, the promise for any workers and any cluster."""
    for name in TABLES:
        read = pd.read_csv if name.endswith(".csv") else pd.read_parquet
        table = read(expected / name)
        assert len(table), name
        pd.testing.assert_frame_equal(read(folder / name), table, rtol=1e-6, atol=1e-9, obj=name)
    got, wanted = (xr.open_datatree(path / "projections.zarr", engine="zarr") for path in (folder, expected))
    assert sorted(got.groups) == sorted(wanted.groups)
    for member in wanted.leaves:
        assert member["PM2.5"].notnull().any()
        xr.testing.assert_allclose(got[member.path].to_dataset(), member.to_dataset(), rtol=1e-6)
    assert (folder / "report.html").read_text().rstrip().endswith("</html>")
    assert not list(folder.rglob("*.part*"))


def assert_registered_once(uri, count, name="demo"):
    """Each model has its two versions, and each unit of work one finished run."""
    from mlflow import MlflowClient

    client = MlflowClient(uri, uri)
    models = client.search_registered_models(f"tags.study = '{name}'")
    assert len(models) == count
    for model in models:
        assert {alias: int(number) for alias, number in model.aliases.items()} == {"evaluated": 1, "champion": 2}
        assert len(client.search_model_versions(f"name = '{model.name}'")) == 2
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    assert set(Counter(run.data.tags["key"] for run in runs).values()) == {1}
    assert {run.info.status for run in runs} == {"FINISHED"}
