"""The studies of real data as paired series, for benchmarks that fit without a cluster. They need DOWNWIND_DATA."""

import dataclasses
import datetime
from pathlib import Path

from downwind.learning.splits import Period
from downwind.learning.task import Paired, TooLittleData
from downwind.stages.plan import Plan
from downwind.study.loading import load_study

STUDIES = Path(__file__).parents[1] / "studies"


def paired(study, *overrides):
    """Each task of a study in studies/, by station."""
    plan = Plan(load_study(STUDIES / f"{study}.yaml", overrides))
    series = plan.series.compute()
    return {
        task.station.id: Paired.of(
            task, series.sel(station=task.station.id), plan.observed(task.station.id, task.target)
        )
        for task in plan.tasks
    }


def with_years(data, train_from, test_from, test_until):
    """The same data split at other years; None if too little is left."""
    period = Period(datetime.date(train_from, 1, 1), datetime.date(test_from, 1, 1), datetime.date(test_until, 12, 31))
    split = dataclasses.replace(data, task=dataclasses.replace(data.task, period=period))
    try:
        return split.require_enough()
    except TooLittleData:
        return None


def markdown(table, digits=3):
    rows = [list(table.columns), ["---"] * table.shape[1]]
    rows += [
        [f"{cell:.{digits}f}" if isinstance(cell, float) else cell for cell in row]
        for row in table.itertuples(index=False)
    ]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows) + "\n"
