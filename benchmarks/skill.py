"""The default recipe beside AutoML on the N100 stations: python benchmarks/skill.py [--peers PYTHON] [--tiny]

Two calendar years train and the next is the test. Every contender gets the same days and one core, and is timed by its
CPU seconds. PYTHON is the interpreter of the peers' environment (see automl_peer.py). Their fits are kept in
results/benchmarks by a digest of their inputs; delete that folder to repeat them.
"""

import argparse
import hashlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from real_tasks import markdown, paired, with_years
from threadpoolctl import threadpool_limits

from downwind.analysis.metrics import r2
from downwind.learning.champion import Contest
from downwind.learning.features import build, list_features

KEPT = Path("results/benchmarks").resolve()
DESIGN_YEARS = {
    "HEL": (2008, 2011, 2013),
    "ASP": (2008,),
    "MLP": (2012, 2014),
    "BSL": (2012, 2013),
    "HPB": (2014, 2015),
    "VIE": (2014,),
}
"""The test years on which the recipe's choices were made. They would flatter it, so they are left out."""


def downwind(data):
    started = time.process_time()
    contest = Contest.hold(data)
    contest.evaluated  # noqa: B018  (the time includes the final fit, its intervals and its domain)
    return contest.estimates[contest.winner][1], time.process_time() - started


def peer(python, name, data, context):
    """The peer gets the same series, season and weekday; with `context`, also our logs, lags and running means."""
    settings = data.task.study.features
    features = list_features(
        data.task.predictors, settings if context else settings.model_copy(update={"lags": [], "means": []}), "daily"
    )
    matrix = build(features, data.values, data.logs if context else {}, data.timeline, data.positions)
    table = pd.DataFrame(matrix, columns=[f"x{index}" for index in range(len(features))])
    table = ((table - table.iloc[data.train].mean()) / table.iloc[data.train].std()).assign(
        weekday=data.timeline.weekday
    )
    train, test = table.iloc[data.train].assign(observed=data.observed[data.train]), table.iloc[data.test]
    kept = KEPT / f"{name}-{hashlib.sha256((train.to_csv() + test.to_csv()).encode()).hexdigest()[:16]}.json"
    if not kept.exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            train.to_parquet(f"{folder}/train.parquet")
            test.to_parquet(f"{folder}/test.parquet")
            command = [
                python,
                Path(__file__).resolve().with_name("automl_peer.py"),
                name,
                f"{folder}/train.parquet",
                f"{folder}/test.parquet",
                kept,
            ]
            subprocess.run(
                command, check=True, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            )
    result = json.loads(kept.read_text())
    return np.array(result["predicted"]), result["seconds"]


def gain_interval(cases, rival):
    """90 % bounds on the mean gain in R², from 14-day blocks drawn anew within each test year, the same for both."""
    random, gains = np.random.default_rng(0), np.zeros(1000)
    for data, fits in cases:
        observed, block = data.observed[data.test], data.days[data.test] // 14
        blocks = [np.flatnonzero(block == name) for name in np.unique(block)]
        for draw in range(len(gains)):
            rows = np.concatenate([blocks[index] for index in random.integers(len(blocks), size=len(blocks))])
            gains[draw] += r2(observed[rows], fits["default"][0][rows]) - r2(observed[rows], fits[rival][0][rows])
    low, high = np.quantile(gains / len(cases), [0.05, 0.95])
    return f"{low:+.3f} to {high:+.3f}"


def on_complete_days(data, estimates):
    complete = np.isfinite(list(data.values.values())).all(axis=0)[data.test]
    return r2(data.observed[data.test][complete], estimates[complete])


def table(title, cases):
    scores = pd.DataFrame(
        {name: r2(data.observed[data.test], fit[0]) for name, fit in fits.items()} for data, fits in cases
    )
    rows = [
        {
            "contender": name,
            "mean R²": scores[name].mean(),
            "on complete days": np.mean([on_complete_days(data, fits[name][0]) for data, fits in cases]),
            "default's gain": ""
            if name == "default"
            else f"{(scores['default'] - scores[name]).mean():+.3f} ({gain_interval(cases, name)})",
            "CPU s a station": f"{np.mean([fits[name][1] for _, fits in cases]):.1f}",
        }
        for name in scores.dropna(axis=1)
    ]
    print(f"{title} ({len(cases)} station-years)\n\n{markdown(pd.DataFrame(rows))}", flush=True)
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--peers-only", action="store_true", help="only fill results/benchmarks")
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    only = ["only_stations=[VIE]", "split.stations={}"] * arguments.tiny
    tasks = paired("cams-n100", "split.min_test_days=150", "split.min_train_days=400", *only)
    paper = paired(
        "cams-n100", "recipe=size-distribution", "search.cases=[ucb-2.5]", "budget=0.05", "search.seeds=1", *only
    )
    groups = {"Reference years": list(tasks.values()), "Other years": []}
    for station, data in () if arguments.tiny else tasks.items():
        for year in sorted(set(range(2007, 2020)) - {data.task.period.test_from.year, *DESIGN_YEARS[station]}):
            split = with_years(data, year - 2, year, year)
            if split and len(set(split.timeline.date[split.train] // 10_000)) == 2:
                groups["Other years"].append(split)
    every = []
    for title, splits in groups.items():
        cases, reference = [], title == "Reference years"
        for data in splits:
            fits = {} if arguments.peers_only else {"default": downwind(data)}
            if arguments.peers:
                fits["AutoGluon"] = peer(arguments.peers, "autogluon", data, context=False)
            if arguments.peers and reference:
                fits["AutoGluon, given our features"] = peer(arguments.peers, "autogluon", data, context=True)
                fits["FLAML"] = peer(arguments.peers, "flaml", data, context=False)
            if reference and not (arguments.tiny or arguments.peers_only):
                fits["size-distribution, 15 evaluations a method"] = downwind(paper[data.task.station.id])
            cases.append((data, fits))
        if cases and not arguments.peers_only:
            scores, every = table(title, cases), every + cases
            if reference:
                print(markdown(scores.assign(station=list(tasks))[["station", *scores]]))
    if every:
        table("All years", every)


if __name__ == "__main__":
    import sklearn.ensemble  # noqa: F401
    import xgboost  # noqa: F401

    with threadpool_limits(1):
        main()
