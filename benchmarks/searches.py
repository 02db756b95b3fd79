"""The `size-distribution` and `sensitivity` searches, beside plain scripts spread with joblib.

    python benchmarks/searches.py [--tiny] [--small] [--only size-distribution|sensitivity]

The peer gets the same table, ranges, seeds and random candidates, so its scores must equal Downwind's until the
surrogates take over. It only searches; Downwind's wall time is of a whole run, with the registry and the report.
Fitting and surrogate are CPU seconds, summed over the workers.
"""

import json
import tempfile
from pathlib import Path

import pandas as pd
import plain_search
from measuring import BESIDE, beside, downwind_command, heading, measured, parser, row
from table_study import TEST_FROM, table_study

from downwind.engines.dask import local_workers
from downwind.learning.selection import THRESHOLDS
from downwind.learning.trial import list_trials
from downwind.stages.flow import check, run

TRIAL = ["station", "method", "inputs"]
SIZES = {
    "size-distribution": {"tiny": (1, 10, 2), "small": (1, 40, 16), "ten times": (4, 40, 40)},
    "sensitivity": {"tiny": (1, 2, 1), "small": (1, 5, 4), "ten times": (4, 5, 10)},
}
"""Stations, predictors, and the evaluations of each trial."""


def write_study(folder, recipe, stations, predictors, evaluations):
    search = {"evaluations": evaluations, "random_starts": evaluations // 2, "seeds": 1}
    search |= {"cases": ["ucb-2.5" if recipe == "size-distribution" else "random"]}
    return table_study(folder, stations, predictors, recipe=recipe, search=search)


def peer_jobs(study, history):
    """The peer's function and its arguments for each trial, and the evaluations that both sides share."""
    plan, table = check(study), study.with_name("table.csv")
    settings, bayesian = plan.study.search, plan.study.recipe == "size-distribution"
    shared = history[history["evaluation"] <= (settings.random_starts if bayesian else settings.evaluations)]
    candidates = shared.groupby(TRIAL)["parameters"].agg(lambda texts: list(map(json.loads, texts)))
    jobs = []
    for trial in (trial for task in plan.tasks for trial in list_trials(task)):
        station, inputs = trial.task.station.id, " + ".join(trial.inputs or ["all"])
        own = candidates[station, trial.method, inputs]
        what = ({**trial.row.space, **THRESHOLDS}, own, settings.evaluations) if bayesian else (inputs, own)
        jobs.append((table, TEST_FROM, station, trial.method, *what, trial.task.seed(trial.method, 0)))
    return plain_search.bayesian_search if bayesian else plain_search.subset_search, jobs, shared


def compare(study, size, interfaces):
    own = {}
    for interface in interfaces:
        out = study.with_name(interface)
        cost = measured(run, study, out=out) if interface == "Python" else downwind_command("run", study, "--out", out)
        own[interface] = cost, pd.read_csv(out / "tables/trials.csv")
    history = measured(pd.read_parquet, out / "tables/search.parquet").answer
    search, jobs, shared = measured(peer_jobs, study, history).answer
    peer = measured(plain_search.spread, search, jobs, local_workers())

    both = shared.merge(peer.answer, on=[*TRIAL, "evaluation"]).query("r2_y > -1")
    apart = (both["r2_x"] - both["r2_y"]).abs().groupby(both["method"]).median()
    assert len(history) == len(peer.answer) and len(both) > len(shared) / 2 and apart.max() < 0.01, apart
    skill = peer.answer.groupby(TRIAL)["r2"].max().mean()
    fitting, surrogate = peer.answer[["fitting", "surrogate"]].sum()
    for interface, (cost, trials) in own.items():
        own_surrogate = trials["surrogate_seconds"].sum()
        own_fitting = trials["search_seconds"].sum() - own_surrogate
        row(
            f"{size}: {len(history)} evaluations",
            interface,
            *(own_fitting, fitting, fitting / own_fitting),
            f"{own_surrogate:.1f}, {surrogate:.1f}",
            f"{trials['validation_r2'].mean():.3f}, {skill:.3f}",
            *beside(cost, peer),
        )


def main():
    flags = parser(__doc__)
    flags.add_argument("--only", choices=SIZES)
    flags.add_argument("--small", action="store_true", help="leave out the larger input")
    options = flags.parse_args()
    for recipe in [options.only] if options.only else SIZES:
        columns = ("fitting, s", "peer's, s", "times faster", "surrogates, s", "mean best R², Downwind and peer")
        heading(f"The `{recipe}` search, on {local_workers()} workers", "size", "interface", *columns, *BESIDE)
        plan = {"small": ["Python", "command"]} | ({} if options.small else {"ten times": ["command"]})
        for size, interfaces in ({"tiny": ["Python"]} if options.tiny else plan).items():
            with tempfile.TemporaryDirectory() as folder:
                compare(write_study(Path(folder, "study"), recipe, *SIZES[recipe][size]), size, interfaces)


if __name__ == "__main__":
    main()
