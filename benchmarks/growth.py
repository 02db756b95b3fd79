"""How each stage of `run` grows with ten times the stations, and with ten times the years.

    python benchmarks/growth.py [--tiny]

The method is a ridge regression, whose own work is in proportion to the rows. Extraction from grids and scoring have
their own tenfold steps, in extraction.py and scoring.py.
"""

import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import pandas as pd
from measuring import heading, measured, parser, row
from table_study import table_study

from downwind.stages.flow import run

STAGES = {
    "reading": "downwind.stages.flow._checked",
    "series": "downwind.stages.series.ensure_series",
    "tuning": "downwind.stages.training.Training.run_trials",
    "tables": "downwind.stages.outputs.write_outputs",
    "report": "downwind.stages.flow._report",
    "figures to MLflow": "downwind.stages.records.record_figures",
}
REST = "final fits and registry"


def seconds_by_stage(study):
    seconds = Counter()

    def timed(stage, function):
        def call(*arguments):
            start = time.perf_counter()
            result = function(*arguments)
            seconds[stage] += time.perf_counter() - start
            return result

        return call

    with ExitStack() as stack:
        for stage, name in STAGES.items():
            stack.enter_context(patch(name, timed(stage, resolve_name(name))))
        timed(REST, run)(study)
    seconds[REST] -= seconds.total() - seconds[REST]
    return seconds


def cost_of(stations, years):
    with tempfile.TemporaryDirectory() as folder:
        study = table_study(Path(folder, "study"), stations, 8, years, methods=["ridge"], output="out")
        cost = measured(seconds_by_stage, study)
        assert pd.read_csv(study.with_name("out") / "leaderboard.csv")["station"].nunique() == stations
    assert cost.answer.keys() == {*STAGES, REST}
    return pd.Series({**cost.answer, "all": cost.seconds, "peak MB": cost.megabytes})


if __name__ == "__main__":
    sizes = [(1, 3)] if parser(__doc__).parse_args().tiny else [(20, 3), (200, 3), (20, 30)]
    first, *_ = costs = [cost_of(*size) for size in sizes]
    heading("Seconds of each stage", "stage", *(f"{stations} stations, {years} years" for stations, years in sizes))
    for stage, base in first.items():
        row(stage, base, *(f"{cost[stage]:,.1f} ({cost[stage] / base:.1f}×)" for cost in costs[1:]))
