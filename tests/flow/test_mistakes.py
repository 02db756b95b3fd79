"""A wrong study gets a short message before any cluster starts."""

import re

import pytest

import downwind
from downwind.engines.dask import Dask
from finished_run import command


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model=nudgd", r'"nudgd".*Did you mean "nudged"'),
        ("model=model/absent/*.nc", r"model/absent/\*\.nc"),
        ("catalog=absent.yaml", r"absent\.yaml.*Check the path"),
        ("predictors=[temp]", r'no variable "temp"\. Did you mean "temp2"'),
        ("targets.PM2.5.observed=PM10", r'"PM10".*PM2\.5'),
        ("targets.PM2.5.units=cm-3", r"m-3.*cm-3"),
        ("targets.PM2.5.units=furlongs per parsnip", r"furlongs per parsnip"),
        ("targets.PM2.5.raw=temp2", r"K.*m-3"),
        ("predictors=[temp2 + pbl]", r"temp2 \+ pbl"),
        ("split.flods=3", r'unknown key "split.flods"\. Did you mean "folds"'),
        ("split.test_from=2031-01-01", r"No station has enough data.*2016-01-01.*0 test days"),
        ("recipe=sensitivty", r'Did you mean "sensitivity"'),
        ("methods=[xgbost]", r'Did you mean "xgboost"'),
        ("only_stations=synthetic-center", r'Did you mean "synthetic-centre"'),
        ("timezone=Asia/Kolkatta", r"Asia/Kolkatta"),
        ("scenarios.reference.parameters.scenario=absent", r"absent"),
    ],
)
def test_the_cause_is_named_before_a_cluster_starts(finished, tmp_path, monkeypatch, override, message):
    monkeypatch.setattr(Dask, "__enter__", lambda self: pytest.fail("a cluster was about to start"))
    with pytest.raises(downwind.InputError, match=re.compile(message, re.DOTALL)) as error:
        downwind.run(finished.study, out=tmp_path / "out", overrides=[override])
    assert len(str(error.value)) < 450
    assert not (tmp_path / "out").exists()


def test_the_command_prints_the_message_alone(tmp_path):
    done = command("run", tmp_path / "absent.yaml")
    assert done.returncode == 1
    assert re.fullmatch(r"Error: Cannot read the study file .*absent\.yaml.*Check the path\.\n", done.stderr)


def test_a_password_in_a_path_is_not_repeated(tmp_path):
    (tmp_path / "o.csv").write_text("date,x\n2020-01-01,1\n2020-01-02,2\n")
    (tmp_path / "s.yaml").write_text(
        "{model: 'http://me:hunter2@127.0.0.1:9/a.nc', observations: o.csv, targets: {x: }}"
    )
    with pytest.raises(downwind.InputError, match=r"\*\*\*@127\.0\.0\.1") as error:
        downwind.check(tmp_path / "s.yaml")
    assert "hunter2" not in str(error.value)


def test_check_shows_each_station_and_the_time(finished):
    done = command("check", finished.study)
    assert re.search(r"synthetic-centre +PM2\.5 +\d+\.\d\d, \d+\.\d\d +\d+ +2016-01-0\d +2017-", done.stdout), (
        done.stdout
    )
    assert re.search(r"2 stations.*6 trials.*roughly \d+ min", done.stdout)
