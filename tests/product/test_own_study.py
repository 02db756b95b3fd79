"""One real run from DataFrames, with a regressor of the user's choice and station names that could do harm."""

import contextlib
import csv
import html
import re
import types
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import yaml

import downwind
from downwind.engines.serving import Router
from downwind.learning.tabular import as_table
from product.manual import examples, execute, registry_of

NAMES = ["<img src=x onerror=alert(1)> *a*", "=1+1", "../Zü/rich's", "../Zu/rich's", "007"]
LEVELS = dict(zip(NAMES, (1, 2, 4, 8, 16), strict=True))
"""Each station's observations are this many times the model's value, so a mix-up shows in every number."""


def synthetic_tables():
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([NAMES, pd.date_range("2019-01-01", "2020-02-29")], names=["station", "date"])
    columns = {"pm25_model": random.lognormal(2, 0.5, len(index)), "wind": random.uniform(1, 9, len(index))}
    modelled = pd.DataFrame(columns, index).reset_index()
    values = modelled["pm25_model"] * modelled["station"].map(LEVELS) * random.lognormal(0, 0.05, len(index))
    future = modelled.assign(pm25_model=0.8 * modelled["pm25_model"])
    return {"modelled": modelled, "measured": modelled[["station", "date"]].assign(pm25=values), "future": future}


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    """The manual's example, with the `methods` of its study file in place of those that it passes."""
    (example,) = examples("python.md", "python", "Your own objects")
    (settings,) = examples("python.md", "yaml", "Your own objects")

    def run(study, overrides):
        own = yaml.safe_load(study.read_text()) | yaml.safe_load(settings) | {"analysis": {"shap_days": 4}}
        own["methods"] |= overrides["methods"]
        study.write_text(yaml.safe_dump(own | {"synthetic": True, "uncertainty": {"refits": 0}}, sort_keys=False))
        return downwind.run(study)

    with contextlib.chdir(tmp_path_factory.mktemp("own")):
        names = execute([example], downwind=types.SimpleNamespace(init=downwind.init, run=run), **synthetic_tables())
    return types.SimpleNamespace(**names)


def test_regressors_named_in_the_study_file_are_tuned_and_compared(mine):
    trials = mine.results.table("tables/trials.csv").set_index("method")
    assert set(trials.index) == {"ridge", "neighbours", "huber"} and not mine.results.failures
    assert (trials.loc["neighbours", "evaluations"] == 5).all() and (trials["test_r2"] > 0.8).all()
    assert trials.loc["neighbours", "parameters"].str.contains("n_neighbors").all()
    models = [downwind.load_model(mine.study, name, "pm25") for name in NAMES]
    loaded = {
        type(fit.estimator).__name__ for model in models for site in model.sites.values() for fit in site.fits.values()
    }
    assert {"HuberRegressor", "KNeighborsRegressor"} <= loaded


def test_each_name_keeps_its_own_results_in_every_table(mine):
    results, raw = mine.results, mine.modelled.groupby("station")["pm25_model"].mean()
    means = results.scenarios.pivot(index="station", columns="scenario", values="mean")
    assert (means["present"] / raw).to_dict() == pytest.approx(LEVELS, rel=0.06)
    assert (means["future"] / means["present"]).tolist() == pytest.approx([0.8] * len(NAMES), abs=0.02)
    assert (results.projection("present")["pm25"].mean("time").to_series() / raw).to_dict() == pytest.approx(
        LEVELS, rel=0.06
    )
    assert set(results.predictions["station"]) == set(results.leaderboard["station"]) == set(NAMES)


def test_no_csv_cell_can_run_as_a_formula(mine):
    files = list(mine.study.parent.glob("results/**/*.csv"))
    cells = {cell for file in files for row in csv.reader(file.read_text().splitlines()) for cell in row}
    assert any("mlartifacts" in file.parts for file in files)
    assert "'=1+1" in cells and not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


def test_file_names_are_plain_and_figures_and_page_keep_the_names_as_text(mine):
    folder = mine.study.parent
    assert [path.name for path in folder.parent.iterdir()] == ["mine"]
    assert not [path for path in folder.rglob("*") if not re.fullmatch(r"[\w.-]+", path.name, re.ASCII)]
    texts = [set(ElementTree.parse(file).getroot().itertext()) for file in folder.glob("results/*/figures/series__*")]
    assert [sum(f"{name} · pm25" in one for one in texts) for name in NAMES] == [1] * len(NAMES)
    page = (mine.results.folder / "report.html").read_text()
    assert "<img src=x" not in page and all(name in html.unescape(page) for name in NAMES)


def test_each_name_has_its_own_registered_model_and_is_served_by_it(mine):
    registry = registry_of(mine.study)
    models = {model.tags["station"]: model for model in registry.models()}
    assert set(models) == set(NAMES)
    for name, model in models.items():
        assert (
            name in html.unescape(model.description) and "<" not in model.description and "*a*" not in model.description
        )
    table = as_table(downwind.model_inputs(mine.study, stations=NAMES))
    served = Router(registry, "champion").predict(table)
    levels = (
        served["mean"].astype(float).groupby(served["station"]).mean()
        / mine.modelled.groupby("station")["pm25_model"].mean()
    )
    assert levels.to_dict() == pytest.approx(LEVELS, rel=0.06)


@pytest.mark.slow
def test_a_dataframe_is_scored_and_a_rerun_versions_only_the_changed_station(mine, tmp_path):
    halved = mine.modelled.assign(pm25_model=0.5 * mine.modelled["pm25_model"])
    changes = downwind.score(mine.study, out=tmp_path, scenarios={"half": halved}).scenarios.query("scenario == 'half'")
    assert changes["change_pct"].tolist() == pytest.approx([-50] * len(NAMES), abs=3)

    measured = mine.measured.copy()
    measured.loc[measured["station"] == "007", "pm25"] *= 1.1
    measured.to_parquet(mine.study.parent / "data/obs.parquet")
    versions = {model["station"]: model["version"] for model in downwind.run(mine.study).about["models"]}
    assert versions == dict.fromkeys(NAMES, "2") | {"007": "4"}
