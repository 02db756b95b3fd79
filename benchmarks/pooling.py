"""Does learning across stations help the default recipe? python benchmarks/pooling.py [--tiny]

One XGBoost model for all stations learns what each station's linear backbone leaves. It is judged alone, and as a
third of a mixture with the stations' own ensembles. This is a design choice, so it runs on design years only.
"""

import argparse

import numpy as np
import pandas as pd
from real_tasks import markdown, paired, with_years
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

from downwind.analysis.metrics import r2
from downwind.learning.champion import Contest

SETS = {
    "N100, 2012-13 to 2014": (["cams-n100", "only_stations=[MLP,HPB,VIE]"], (2012, 2014, 2014)),
    "Germany, 2002-04 to 2005-06": (["germany-pm10"], (2002, 2005, 2006)),
}


def compare(tasks):
    contests = [Contest.hold(data) for data in tasks]
    trends = [contest.fit("xgboost", contest.design).trend for contest in contests]

    def inputs(index, rows):
        return np.c_[rows.standard, np.tile(np.eye(len(tasks))[index], (len(rows.base), 1))]

    pooled = XGBRegressor(
        n_estimators=500, learning_rate=0.03, max_depth=6, subsample=0.7, colsample_bytree=0.3, min_child_weight=20
    ).fit(
        np.vstack([inputs(index, contest.design.rows) for index, contest in enumerate(contests)]),
        np.concatenate(
            [one.design.framed - trend(one.design.rows) for one, trend in zip(contests, trends, strict=True)]
        ),
    )
    scores = []
    for index, (data, contest, trend) in enumerate(zip(tasks, contests, trends, strict=True)):
        rows, own = contest.design.rows_at(data.test), contest.estimates[contest.winner][1]
        framed = trend(rows) + pooled.predict(inputs(index, rows))
        shared = contest.design.frame.back(framed, rows.base, contest.best["xgboost"].smearing)
        estimates = {"each station alone": own, "pooled": shared, "mixture": (2 * own + shared) / 3}
        scores.append({name: r2(data.observed[data.test], values) for name, values in estimates.items()})
    return {"stations": len(tasks), **pd.DataFrame(scores).mean()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true")
    tiny, rows = parser.parse_args().tiny, []
    with threadpool_limits(1):
        for name, (study, years) in list(SETS.items())[: 1 if tiny else None]:
            tasks = [split for data in paired(*study).values() if (split := with_years(data, *years))]
            rows.append({"mean R²": name, **compare(tasks[: 1 if tiny else None])})
    print(markdown(pd.DataFrame(rows)))
