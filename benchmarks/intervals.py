"""The default recipe's distributions on real test periods: python benchmarks/intervals.py [--tiny]

The rivals are the seasonal climatology of the training years, and a quantile regression forest (Meinshausen 2006) on
the same series, season and weekday. The Brier score is for days above the training period's 90th percentile.
"""

import argparse

import numpy as np
import pandas as pd
from real_tasks import markdown, paired
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits

from downwind.analysis.metrics import CRPS_LEVELS, block_bootstrap, crps, r2
from downwind.learning.baselines import climatological_quantiles
from downwind.learning.champion import Contest
from downwind.learning.features import list_features
from downwind.learning.fitting import Design
from downwind.study.choices import Features

SETS = {
    "N100": ["cams-n100"],
    "Germany": ["germany-pm10"],
    "Beijing": ["beijing-sensitivity", "recipe=default", "only_stations=[]"],
}
SEASONS = ("DJF", "MAM", "JJA", "SON")


def quantile_forest(data, limit):
    design = Design.of(data, list_features(data.task.predictors, Features(), "daily"), data.train)
    train, test = (np.c_[rows.standard, rows.weekday] for rows in (design.rows, design.rows_at(data.test)))
    observed = data.observed[data.train]
    forest = RandomForestRegressor(200, min_samples_leaf=5, max_features=1 / 3, random_state=0).fit(train, observed)
    weights = np.zeros((len(test), len(train)))
    for test_leaves, train_leaves in zip(forest.apply(test).T, forest.apply(train).T, strict=True):
        together = test_leaves[:, None] == train_leaves
        weights += together / together.sum(axis=1, keepdims=True) / len(forest)
    quantiles = [np.quantile(observed, CRPS_LEVELS, weights=row, method="inverted_cdf") for row in weights]
    return np.array(quantiles), weights @ (observed > limit)


def test_days(data):
    """A row for each test day, with the losses of each contender."""
    contest, observed, season = Contest.hold(data), data.observed[data.test], data.timeline.season[data.test]
    errors, mean = contest.evaluated.sites[data.task.station.id].errors, contest.estimates[contest.winner][1]
    limit = np.quantile(data.observed[data.train], 0.9)
    usual = climatological_quantiles(data, data.train, data.test, CRPS_LEVELS)
    contenders = {
        "default": (errors.quantiles(mean, season, CRPS_LEVELS), errors.exceedance(mean, season, limit)),
        "climatology": (usual, (usual > limit).mean(axis=1)),
        "quantile forest": quantile_forest(data, limit),
    }
    low, high = errors.quantiles(mean, season, np.array([0.05, 0.95])).T
    table = pd.DataFrame({"time": data.time[data.test], "covered": (low <= observed) & (observed <= high)})
    for name, (quantiles, probability) in contenders.items():
        table[f"CRPS {name}"] = crps(observed, quantiles)
        table[f"Brier {name}"] = (probability - (observed > limit)) ** 2
    return table.assign(station=data.task.station.id, r2=r2(observed, mean))


def skill(days, score, rival):
    """1 - ours / the rival's, in %. Blocks of days are drawn for all stations at once, since they share weather."""
    ours, theirs = days[f"{score} default"].to_numpy(), days[f"{score} {rival}"].to_numpy()

    def gain(rows):
        return 100 * (1 - ours[rows].mean() / theirs[rows].mean())

    low, high = block_bootstrap(gain, (days["time"] - days["time"].min()).dt.days.to_numpy(), 0)
    return f"{gain(slice(None)):.0f} ({low:.0f} to {high:.0f})"


def summary(tasks):
    days = pd.concat(map(test_days, tasks)).sort_values("time")
    seasons = days["covered"].groupby(days["time"].dt.month.to_numpy() % 12 // 3).mean()
    return {
        "stations": len(tasks),
        "mean R²": f"{days.groupby('station')['r2'].first().mean():.3f}",
        "90 % interval covers, %": f"{100 * days['covered'].mean():.1f}",
        ", ".join(SEASONS): ", ".join(f"{100 * share:.0f}" for share in seasons),
    } | {
        f"{score} gain over {rival}, %": skill(days, score, rival)
        for score in ("CRPS", "Brier")
        for rival in ("climatology", "quantile forest")
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true")
    sets = {"N100": ["cams-n100", "only_stations=[VIE]"]} if parser.parse_args().tiny else SETS
    with threadpool_limits(1):
        columns = {name: summary(list(paired(*study).values())) for name, study in sets.items()}
    print(markdown(pd.DataFrame(columns).reset_index(names="")))
