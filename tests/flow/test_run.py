"""Whole runs of a small synthetic study, through the command line."""

import ipaddress
import re
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
import yaml
from mlflow import MlflowClient

import downwind
from finished_run import SECRET, command

CENTRE, SUBURB = "synthetic-centre", "synthetic-suburb"
ESTIMATES = ["time", "predicted", "q05", "q95"]


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("leaderboard.csv", "station,target,method,split,champion,n,r2,rmse,mae,r,smae,mre,bias"),
        ("predictions.parquet", "station,target,time,observed,predicted,q05,q95"),
        ("series.parquet", "station,target,time,group,observed,predicted,q05,q95,outside,raw,in_sample"),
        ("scenarios.csv", "scenario,station,target,mean,change_pct,raw_change_pct,outside_pct"),
    ],
)
def test_each_output_has_its_columns_and_is_labelled_synthetic(finished, name, columns):
    table = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(finished.output / name)
    assert ",".join(table.columns).startswith(columns)
    assert table["data"].eq("synthetic").all() if "data" in table else table["synthetic"].all()
    assert "SYNTHETIC" in finished.printed


def test_the_winner_on_validation_beats_every_baseline_on_the_same_days(finished):
    board = pd.read_csv(finished.output / "leaderboard.csv")
    baseline = board["method"].isin(["raw", "climatology", "linear_scaling", "quantile_mapping"])
    assert board.groupby(["station", "split"])["n"].nunique().eq(1).all()
    assert baseline.sum() == 2 * 2 * 4
    for (_, split), rows in board.groupby(["station", "split"]):
        (champion,) = rows.loc[rows["champion"], "r2"]
        assert rows.loc[baseline, "r2"].max() < champion < 0.95
        assert split == "test" or champion >= rows["r2"].max() - 0.005


def test_the_leaderboard_scores_the_predictions(finished):
    board = pd.read_csv(finished.output / "leaderboard.csv").query("champion and split == 'test'").set_index("station")
    for station, rows in pd.read_parquet(finished.output / "predictions.parquet").groupby("station"):
        assert ((rows["predicted"] - rows["observed"]) ** 2).mean() ** 0.5 == pytest.approx(board.loc[station, "rmse"])


def test_the_known_change_is_recovered(finished):
    keys = ["scenario", "station", "target"]
    found = pd.read_csv(finished.output / "scenarios.csv").query("scenario == 'moderate-cut'")
    both = found.merge(pd.read_csv(finished.study.parent / "truth.csv"), on=keys, suffixes=("", "_true"))
    assert len(both) >= 2
    assert both["change_pct"].tolist() == pytest.approx(both["change_pct_true"].tolist(), abs=8)


def test_a_run_binds_to_loopback_and_contacts_nothing_else(finished, required):
    required(finished.trace, "strace is not installed")
    calls = [line for line in finished.trace.read_text().splitlines() if "AF_INET" in line]
    assert sum("bind(" in line for line in calls) > 5
    for line in calls:
        (text,) = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', line)
        address = ipaddress.ip_address(text)
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, line
        assert "htons(53)" not in line


def test_credentials_reach_no_file_and_no_message(finished):
    assert SECRET not in finished.printed
    files = [file for file in finished.output.rglob("*") if file.is_file()]
    assert finished.output / "mlflow.db" in files
    assert not [file for file in files if SECRET.encode() in file.read_bytes()]


@pytest.fixture(scope="module")
def grown(finished, tmp_path_factory):
    """One station on one worker, with its test year scrambled and a method that fails; then both stations."""
    folder, first_test = tmp_path_factory.mktemp("grown"), predictions(finished.output, CENTRE)["time"].min()
    world = finished.study.parent
    for station in (CENTRE, SUBURB):
        rows = pd.read_csv(world / "observations" / f"{station}-pm25.csv")
        later = (pd.to_datetime(rows["time"]).dt.tz_localize(None) >= first_test) & (station == CENTRE)
        rows.loc[later, "value"] = 3 * rows.loc[later, "value"].sample(frac=1, random_state=0).to_numpy()
        rows.to_csv(folder / f"{station}.csv", index=False)
    settings = yaml.safe_load(finished.study.read_text())
    settings["targets"]["PM2.5"]["observations"] = "synthetic-*.csv"
    settings |= {"catalog": str(world / "catalog.yaml"), "scenarios": {}, "forcing": None, "output": "out"}
    (study := folder / "study.yaml").write_text(yaml.safe_dump(settings))

    def run(*arguments, **options):
        done = command("run", study, *arguments, **options)
        trials = {file.name: file.stat().st_mtime_ns for file in (folder / "out/work/trials").iterdir()}
        client = MlflowClient(*[f"sqlite:///{folder}/out/mlflow.db"] * 2)
        versions = sorted((one.tags["station"], int(one.version)) for one in client.search_model_versions())
        return SimpleNamespace(
            done=done, trials=trials, versions=versions, report=(folder / "out/report.html").read_text()
        )

    broken = ["--set", f"only_stations={CENTRE}", "--set", "methods.svr.parameters.C=-1"]
    return SimpleNamespace(study=study, out=folder / "out", one=run(*broken, env={"DOWNWIND_WORKERS": "1"}), both=run())


def predictions(output, station):
    return pd.read_parquet(output / "predictions.parquet").query("station == @station").reset_index(drop=True)


def test_neither_the_test_period_nor_the_workers_change_an_estimate(finished, grown):
    for station in (CENTRE, SUBURB):
        plain, other = predictions(finished.output, station), predictions(grown.out, station)
        pd.testing.assert_frame_equal(other[ESTIMATES], plain[ESTIMATES], rtol=1e-6)
        assert (other["observed"].mean() > 2 * plain["observed"].mean()) == (station == CENTRE)


def test_a_failed_fit_ends_no_other_but_shows(grown):
    assert grown.one.done.returncode == 3, grown.one.done.stderr
    assert f"{CENTRE}, PM2.5, svr: all 1 fits failed" in grown.one.done.stdout
    assert "all 1 fits failed" in grown.one.report
    assert grown.both.done.returncode == 0, grown.both.done.stderr
    assert "fits failed" not in grown.both.report


def test_one_more_station_fits_one_more_station(grown):
    assert (len(grown.one.trials), len(grown.both.trials)) == (3, 6)
    assert grown.one.trials.items() < grown.both.trials.items()
    assert grown.both.versions == [*grown.one.versions, (SUBURB, 1), (SUBURB, 2)]


def test_a_skipped_station_is_told_from_a_fitted_one(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "run.json").write_text("{}")
    (tmp_path / "tables/coverage.csv").write_text("station,target,skipped\n007,pm,too few days\nB,pm,\nC,pm,\nD,pm,\n")
    (tmp_path / "tables/problems.csv").write_text("station,target,skipped\nB,pm,True\nC,pm,False\n")
    assert downwind.Results(tmp_path).skipped == {("007", "pm"), ("B", "pm")}


def test_an_unchanged_study_starts_no_cluster(grown):
    script = (
        "import sys, downwind; assert downwind.run(sys.argv[1]).reused; "
        "print(sorted({'ray', 'distributed', 'mlflow', 'sklearn'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", script, grown.study], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
