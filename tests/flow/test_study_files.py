"""Study files as people type and save them."""

import datetime

import pytest

from downwind.errors import InputError
from downwind.study.loading import load_study

CLEAN = """\
model: [run.nc]
observations: [obs.csv]
only_stations: ["NO", "010", "Hyytiälä"]
timezone: "+05:30"
targets:
  PM2.5: {units: ug m-3}
methods: {svr: , xgboost: }
split: {test_from: "2020-03-01"}
budget: 0.001
"""


def study(tmp_path, content, *overrides):
    (tmp_path / "a.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_study(tmp_path / "a.yaml", overrides).study


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN.replace('"', ""), id="no quotes"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), id="Notepad"),
        pytest.param(CLEAN.encode("utf-16"), id="PowerShell"),
        pytest.param("---\n# a title\n\n" + CLEAN.replace("\n", "  \n\n"), id="title and empty lines"),
        pytest.param(CLEAN.replace("[run.nc]", "run.nc").replace("0.001", "1e-3"), id="short forms"),
        pytest.param(CLEAN.replace("{svr: , xgboost: }", "[svr, xgboost]"), id="methods as a list"),
        pytest.param(CLEAN.replace("{svr: , xgboost: }", "svr, xgboost"), id="methods as text"),
    ],
)
def test_each_way_of_typing_gives_the_same_study(tmp_path, content):
    found = study(tmp_path, content)
    assert found == study(tmp_path, CLEAN)
    assert (found.only_stations, found.timezone) == (["NO", "010", "Hyytiälä"], "+05:30")
    assert found.split.test_from == datetime.date(2020, 3, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("budget", "Budget"), 'unknown key "Budget". Did you mean "budget"'),
        (CLEAN.replace("0.001", "0,001"), '"budget" is .0,001.'),
        (CLEAN.replace("2020-03-01", "01/03/2020"), '"split.test_from" is .01/03/2020.'),
        (CLEAN.replace("2020-03-01", "2020"), '"split.test_from"'),
        (CLEAN.replace("  PM2.5", "\tPM2.5"), "line 6: not valid YAML"),
        (CLEAN + "budget: 1\n", 'line 10, repeats the key "budget"'),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        ("", "must hold lines of `key: value`"),
        ("a: !!python/object/apply:os.getcwd []", "line 1: not valid YAML"),
        ("a: " + "[" * 5000 + "]" * 5000, "levels"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25)), "200,000"),
        ("# " + "x" * 1_000_000, "larger than 1,000,000 bytes"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        study(tmp_path, content)


def test_set_beats_the_study_which_beats_the_recipe(tmp_path):
    found = study(tmp_path, CLEAN + "recipe: bias-correction", "targets.PM2.5.raw=pm", "budget=1", "split.folds=3")
    assert (found.budget, found.split.folds, found.split.test) == (1, 3, "last-third")
    assert (found.framing.kind, list(found.methods)) == ("bias", ["svr", "xgboost"])
    assert (found.targets["PM2.5"].raw, found.targets["PM2.5"].units) == ("pm", "ug m-3")
