"""What Ray, Dask and MLflow add to the fits themselves, and what a second worker gains.

    python benchmarks/overhead.py [--tiny] [--only small|large]

A combination is one method at one station, with five folds and 24 predictors, so that it takes about a second.
Downwind tunes them on Ray, fits and saves each station's two final models on Dask, and records all of it in MLflow.
The peer calls the same jobs in a bare process pool. The fixed start-up is the time of one ridge regression by each way,
and is taken off before they are compared. Reading the study and drawing the report belong to neither.
"""

import multiprocessing
import operator
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from measuring import heading, measured, parser, row

from downwind.engines.dask import Dask, local_workers

METHODS = ["ridge", "tweedie", "svr", "gaussian_process", "random_forest", "xgboost", "nn1", "nn2"]
STATIONS = {"small": 6, "large": 63}


def prepared(study, out):
    """The study's jobs, with their series and observations in place."""
    from downwind.stages.flow import check
    from downwind.stages.series import pending_series
    from downwind.stages.training import Training

    plan = check(study, overrides={"output": str(out)})
    addresses, extraction = pending_series(plan.sources, plan.stations, plan.columns, "daily", plan.work)
    extraction.compute(scheduler="synchronous")
    return Training.of(plan, addresses)


def with_engines(training, workers):
    from downwind.engines.registry import Registry
    from downwind.engines.tracking import Tracking
    from downwind.stages.records import record

    os.environ["DOWNWIND_WORKERS"] = str(workers)
    with Dask() as cluster:
        training.run_trials(None)
        tracking = Tracking(Registry(training.plan.study, training.plan.output), "benchmark")
        for conclusion in training.conclude(cluster):
            record(tracking, conclusion)
    return scores(training)


def with_pool(training, workers):
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        assert not any(pool.map(operator.call, training.missing))
        list(pool.map(operator.call, training.conclusions))
    return scores(training)


def scores(training):
    assert not training.problems, training.problems
    return np.concatenate([conclusion.table("leaderboard")["r2"] for conclusion in training.conclusions])


def costs(stations, methods, *ways):
    """The cost of each way, given as a function and its workers. They must give the same scores."""
    from table_study import table_study

    with tempfile.TemporaryDirectory() as folder:
        study = table_study(Path(folder, "study"), stations, 24, methods=methods)
        found = [
            measured(way, prepared(study, Path(folder, str(number))), workers)
            for number, (way, workers) in enumerate(ways)
        ]
    for other in found[1:]:
        np.testing.assert_allclose(other.answer, found[0].answer, atol=1e-6)
    return found


def main():
    flags = parser(__doc__)
    flags.add_argument("--only", choices=STATIONS)
    options, workers = flags.parse_args(), local_workers()
    both = [(with_engines, workers), (with_pool, workers)]
    columns = ["Downwind, s", "pool, s", "pool's seconds for each", "overhead", "Downwind, MB", "pool, MB"]
    heading(f"Ray, Dask and MLflow beside a bare pool, on {workers} workers", "combinations", *columns)
    start, pool_start = costs(1, ["ridge"], *both)
    row("1: the start-up", start.seconds, pool_start.seconds, "", "", start.megabytes, pool_start.megabytes)

    if options.tiny:
        return
    gains = {}
    for stations in [STATIONS[options.only]] if options.only else STATIONS.values():
        own, pool, alone = costs(stations, METHODS, *both, (with_engines, 1))
        work, count = pool.seconds - pool_start.seconds, stations * len(METHODS)
        overhead = f"{100 * ((own.seconds - start.seconds) / work - 1):.0f} %"
        row(count, own.seconds, pool.seconds, work * workers / count, overhead, own.megabytes, pool.megabytes)
        gains[count] = alone.seconds, own.seconds

    [one_start] = costs(1, ["ridge"], (with_engines, 1))
    heading(f"One worker to {workers}", "combinations", "one, s", "all, s", "times faster", "without the start-up")
    for count, (one, many) in gains.items():
        row(count, one, many, one / many, (one - one_start.seconds) / (many - start.seconds))


if __name__ == "__main__":
    main()
