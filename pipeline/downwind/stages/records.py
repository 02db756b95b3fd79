"""What MLflow is told of each conclusion."""

import functools
import itertools
import json
import re
from typing import TYPE_CHECKING

import pandas as pd

from downwind.analysis.metrics import METRICS
from downwind.engines.dask import Dask
from downwind.engines.tracking import MethodRecord, Tracking, WinnerRecord
from downwind.extraction.columns import Column
from downwind.stages.export import csv_text
from downwind.stages.results import Results
from downwind.stages.training import Conclusion, Problem
from downwind.storage import key

if TYPE_CHECKING:
    from downwind.report.page import Figures

MOST_INPUTS = 40
DRAWN_TOGETHER = 8


def record(tracking: Tracking, conclusion: Conclusion) -> None:
    """A child run for each method, and the winner's two model versions."""
    task = conclusion.data.task
    board, trials, search = (conclusion.table(name) for name in ("leaderboard", "trials", "search"))
    winner = board.loc[board["champion"], "method"].iloc[0]
    best = trials[trials["best_of_method"]].set_index("method")
    keys = {name: key([job.key for job in conclusion.trials if job.trial.method == name]) for name in best.index}
    if "ensemble" in set(board["method"]):
        keys["ensemble"] = key(list(keys.values()), "ensemble")
    for name, method_key in keys.items():
        scores = board[board["method"] == name].set_index("split")
        metrics = {
            f"{split}_{metric}": scores.loc[split, metric] for split in scores.index for metric in (*METRICS, "n")
        }
        if name == "ensemble":
            parameters = {
                f"weight_{re.sub(r'[^A-Za-z0-9_]', '_', member)}": weight for member, weight in best["weight"].items()
            }
        else:
            parameters = (
                json.loads(best.loc[name, "parameters"]) | best.loc[name, ["case", "inputs", "selected"]].to_dict()
            )
            metrics |= trials.loc[trials["method"] == name, ["evaluations", "failed", "search_seconds"]].sum().to_dict()
        tracking.log_method(
            MethodRecord(
                key=method_key,
                tags={"station": task.station.id, "target": task.target, "method": name},
                parameters={parameter: str(value) for parameter, value in parameters.items()},
                metrics={metric: float(value) for metric, value in metrics.items()},
                history=search.loc[search["method"] == name, "r2"].tolist(),
            )
        )

    def tables() -> dict[str, bytes]:
        named = {"leaderboard": board, "trials": trials, "search": search}
        return {f"{name}.csv": csv_text(table).encode() for name, table in named.items()}

    description = _description(conclusion, winner, board)
    tracking.register(
        WinnerRecord(conclusion.key, task.station.id, task.target, winner, description, conclusion.folder, tables),
        keys[winner],
    )


def record_figures(tracking: Tracking, results: Results, drawn: "Figures", cluster: Dask) -> None:
    """Give each winner's run the figures that the report has drawn of it. The workers draw two for each other."""
    from dask import delayed

    from downwind.report.page import brief_figures

    rest = [pair for pair in tracking.without_figures if pair not in drawn]
    blocks = list(itertools.batched(rest, DRAWN_TOGETHER, strict=False))
    work = (delayed(functools.partial(brief_figures, results, block))() for block in blocks)
    for figures in itertools.chain([drawn], cluster.stream(work, len(blocks), "Drawing figures")):
        for pair in figures.keys() & tracking.without_figures.keys():
            tracking.attach_figures(pair, figures[pair])


def record_failure(tracking: Tracking, problem: Problem) -> None:
    tags = {
        "station": problem.station,
        "target": problem.target,
        "method": problem.method,
        "error": problem.reason[:1000],
    }
    tracking.log_method(MethodRecord(key(problem), tags, {}, {}, []))


def _description(conclusion: Conclusion, winner: str, board: pd.DataFrame) -> str:
    """Markdown, in which the user's names stay text."""
    task, periods = conclusion.data.task, conclusion.table("periods")
    scores = board[(board["split"] == "test") & board["method"].isin([winner, "raw", "climatology"])]
    lines = ["**Fitted to synthetic data.**", ""] * task.study.synthetic
    lines += [
        f"{_text(task.target)} ({_text(task.units or 'units not stated')}) at {_text(task.station.id)}, "
        f"as {task.study.frequency} means, by {_text(winner)}.",
        "",
        *(f"- {row.period.capitalize()}: {row.first} to {row.last}, {row.n} values" for row in periods.itertuples()),
        *(
            f"- Test scores of {_text(row.method)}: R² {row.r2:.3f}, RMSE {row.rmse:.4g}, bias {row.bias:.3g}"
            for row in scores.itertuples()
        ),
        "",
        "Limits: it holds for this station and for runs of the model that it was fitted to. "
        "Do not trust steps flagged `outside`, which are unlike the training data.",
        "",
        *(f"{text}\n" for text in (task.study.hindcast, task.study.scenario_caveat) if text),
        "Inputs, which the file `data/downscaler/model.json` of each version gives in full:",
        "",
        *(f"- {_text(_input(column))}" for column in task.columns[:MOST_INPUTS]),
        *[f"- and {len(task.columns) - MOST_INPUTS} more"] * (len(task.columns) > MOST_INPUTS),
    ]
    return "\n".join(lines)


def _input(column: Column) -> str:
    shown = column.expression != column.name and len(column.expression) <= 60
    return f"{column.name} ({column.units or 'units not stated'})" + f" = {column.expression}" * shown


def _text(name: str) -> str:
    """Each character that Markdown could act on becomes an entity. An underscore within a word is harmless."""
    return re.sub(
        r"[\\`*\[\]<>&#|!~:@$]|\b_+|_+\b",
        lambda found: "".join(f"&#{ord(c)};" for c in found[0]),
        " ".join(name.split()),
    )
