"""SHAP values for all seven methods of a `size-distribution` study, beside shap's permutation explainer.

    python benchmarks/explanations.py [--tiny]

Both explain the same fitted models on the same days, against the same background, on one core. The peer runs with its
default budget, and with the least that it takes, which is as many model calls as Downwind makes. Its compilation is not
counted.
"""

import tempfile
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import shap
from measuring import BESIDE, beside, heading, measured, parser, row
from table_study import table_study
from threadpoolctl import threadpool_limits

from downwind.analysis.evaluation import BACKGROUND_ROWS, Evaluation
from downwind.learning.champion import Contest
from downwind.learning.fitting import Rows
from downwind.learning.task import Paired
from downwind.stages.flow import check

LEADING = 3


class Refitted(Contest):
    """Keeps each method's fit, so that only explaining is timed."""

    @cached_property
    def fits(self):
        return {name: Contest.fit(self, name, self.design) for name in self.best}

    def fit(self, name, design):
        return self.fits[name]


def contest_of(folder, predictors, days):
    analysis = {"shap": "all", "shap_days": days}
    search = {"cases": ["none"], "seeds": 1}
    plan = check(table_study(folder, 1, predictors, recipe="size-distribution", search=search, analysis=analysis))
    [task] = plan.tasks
    return Refitted.hold(Paired.of(task, plan.series.isel(station=0), plan.observed(task.station.id, task.target)))


def with_shap(contest, times, least):
    design, paired, tables = contest.design, contest.paired, []
    explained = design.rows_at(paired.time.get_indexer(times)).standard
    spaced = np.linspace(0, len(paired.train) - 1, BACKGROUND_ROWS + 2)[1:-1].astype(int)
    background = design.rows.standard[spaced]
    for name, fit in contest.fits.items():

        def predict(columns, fit=fit):
            matrix = np.zeros((len(columns), len(design.features)))
            matrix[:, fit.columns] = columns
            return fit(Rows(matrix, np.zeros(len(matrix)), np.zeros(len(matrix), int)))

        explainer = shap.PermutationExplainer(predict, background[:, fit.columns], seed=0)
        budget = {"max_evals": 2 * len(fit.columns) + 1} if least else {}
        values = explainer(explained[:, fit.columns], silent=True, **budget).values
        table = pd.DataFrame(values, pd.Index(times, name="time"), [design.features[c].name for c in fit.columns])
        tables.append(table.melt(var_name="input", value_name="shap", ignore_index=False).assign(method=name))
    return pd.concat(tables).reset_index()


def agreement(own, peer):
    """The least correlation of any model's values. Each side's leading features must be near the top of the other's."""
    both = own.merge(peer, on=["method", "input", "time"])
    assert len(both) == len(own) == len(peer)
    correlations = []
    for name, rows in both.groupby("method"):
        ranks = rows[["shap_x", "shap_y"]].abs().groupby(rows["input"]).mean().rank(ascending=False)
        assert ranks[ranks.min(axis=1) <= LEADING].max(axis=None) <= LEADING + 2, (name, ranks)
        correlations.append(rows["shap_x"].corr(rows["shap_y"]))
    assert min(correlations) > 0.95, correlations
    return min(correlations)


def main():
    tiny = parser(__doc__).parse_args().tiny
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    heading("SHAP for seven models", "days", "peer's budget", *BESIDE, "least correlation")
    for days in (5,) if tiny else (12, 120):
        with tempfile.TemporaryDirectory() as folder:
            contest = contest_of(Path(folder, "study"), 8 if tiny else 40, days)
        with_shap(contest, contest.paired.time[:1], least=True)
        own = measured(Evaluation(contest).shap)
        for budget in ("default", "least"):
            peer = measured(with_shap, contest, own.answer["time"].unique(), budget == "least")
            row(days, budget, *beside(own, peer), f"{agreement(own.answer, peer.answer):.3f}")


if __name__ == "__main__":
    main()
