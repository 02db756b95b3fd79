"""Stations and methods side by side."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.patches import Rectangle

from downwind.report.blocks import NOTHING, Box, Cell, Table, bounds, count, number, numbers
from downwind.report.charts import BLUE, GREY, INK, ORANGE, PAGE, PALETTE, Chart, fitted
from downwind.report.model_figures import TOP, importance_title, is_greedy
from downwind.report.run import BASELINES, PAIR, Place, Run

MOST_ROWS = 24
TIMES = {"search_seconds": "search", "training_seconds": "training", "inference_seconds": "inference"}


def skill_overview(run: Run) -> Iterator[Chart]:
    """A row for each station where they are few, and else a curve over all of them."""
    scores = run.champions.reindex(run.pairs).dropna(subset="method").rename_axis(PAIR).reset_index()
    few = len(scores) <= MOST_ROWS
    for names, rows in [((), scores)] if few else scores.groupby(["target"], sort=False):
        chart = Chart("skill", "Skill against the baselines", "Further right is better.", names or _lone(run))
        if listed := len(rows) <= MOST_ROWS:
            heights = chart.places(list(rows["station"]), list(rows["target"]))
        else:
            chart.caption += " Each curve is sorted by itself."
        marks = {"raw": ("D", ORANGE), "climatology": ("s", GREY), "r2": ("o", BLUE)}
        for name, (marker, colour) in marks.items():
            if rows[name].count():
                style: dict[str, Any] = {"color": colour, "label": BASELINES.get(name, "downscaled")}
                if listed:
                    chart.line(rows[name].clip(lower=-1).to_numpy(), heights, marker, **style)
                else:
                    r2 = np.sort(rows[name].dropna().clip(lower=-1))
                    chart.line(r2, np.linspace(100, 100 / len(r2), len(r2)), marker=marker, markevery=0.2, **style)
        chart.axes.grid(axis="x" if listed else "both")
        chart.axes.set_xlim(min(chart.axes.get_xlim()[0], 0), 1)
        if (rows[list(marks)] < -1).any(axis=None):
            chart.axes.set_xticks([-1, -0.5, 0, 0.5, 1], ["≤ −1", "−0.5", "0", "0.5", "1"])
        yield chart.label("Test R²", "" if listed else "Stations at or above (%)")


def _lone(run: Run) -> list[str]:
    """The target, if there is only one."""
    return run.targets if len(run.targets) == 1 else []


def leaderboard(run: Run) -> Table:
    rows = run.champions.reset_index()
    skill = [
        {(row.measure, row.baseline): row for row in run.records("tables/skill.csv", *pair)}
        for pair in run.champions.index
    ]
    columns = {"Station": rows["station"], "Target": rows["target"], "Champion": rows["method"]}
    columns |= {"Units": rows["target"].map(run.units)} | _scores(rows, run)
    for name in ("raw", "climatology"):
        gains = [one.get(("r2", name)) for one in skill]
        columns[f"R² gain on {BASELINES[name]}"] = [
            Cell(number(row.gain, "+.2f"), "n", bounds(row.gain_low, row.gain_high, "+.2f")) if row else Cell("", "n")
            for row in gains
        ]
    caption = (
        "Each champion on the test period. sMAE is MAE over the observed mean, and MRE the mean of |error| / observed. "
        "Gains have 90 % bounds, from resampled blocks of two weeks."
    )
    return Table("Leaderboard", caption, columns, "leaderboard.csv")


def distribution_scores(run: Run) -> Iterator[Table]:
    if (skill := run.table("tables/skill.csv")).empty:
        return
    pairs = run.champions.index
    of = {
        name: skill[skill["measure"] == name].set_index(PAIR).reindex(pairs)
        for name in ("crps", "brier", "coverage_90")
    }
    columns: dict[str, Any] = {name.capitalize(): pairs.get_level_values(name) for name in PAIR}
    columns["Units"] = columns["Target"].map(run.units)
    columns["In the 90 % interval (%)"] = numbers(100 * of["coverage_90"]["value"], ".0f")
    for name, label, form in (("crps", "CRPS", ""), ("brier", "Brier score", ".3f")):
        rows = of[name]
        columns[label] = numbers(rows["value"], form)
        columns[f"Climatology's {label}"] = numbers(rows["baseline_value"], form)
        columns[f"Gain in {label}"] = [
            Cell(number(row.gain, form), "n", bounds(row.gain_low, row.gain_high, form)) for row in rows.itertuples()
        ]
    caption = (
        "Lower scores are better, and a gain is climatology's score minus the model's, with 90 % bounds. The Brier "
        f"score is for {run.steps} above the training period's 90th percentile."
    )
    yield Table("Intervals and exceedances", caption, columns, "tables/skill.csv", folded=True)


def matrices(run: Run) -> Iterator[Table | Box]:
    board, trials = run.table("leaderboard.csv"), run.table("tables/trials.csv")
    methods = [name for name in board["method"].unique() if name not in BASELINES]
    order = [*sorted(methods, key=[*run.study["methods"], *methods].index), *BASELINES]
    best = trials[trials["best_of_method"]] if len(trials) else trials
    seeded = {(row.station, row.target, row.method): row for row in best.itertuples() if row.seeds > 1}
    winners = run.champions["method"].to_dict()
    captions = {
        "validation": "★ marks the champion, which is chosen here. Each method has its best search case and inputs.",
        "test": "★ marks the champion, chosen on validation.",
    }
    if len(methods) > 1:
        captions["test"] += (
            " ▲ marks the best method on the test, baselines apart. Picking it would flatter the result."
        )
    if seeded:
        captions["test"] += " Methods refitted with several seeds show their mean ± 2σ."
    for split, caption in captions.items():
        r2 = board[board["split"] == split].pivot(index=PAIR, columns="method", values="r2")
        r2 = r2.reindex(run.champions.index, columns=order)
        columns: dict[str, list[Cell]] = {name: [] for name in order}
        for pair, scores in r2.to_dict("index").items():
            spreads = {name: seeded[*pair, name] for name in methods if split == "test" and (*pair, name) in seeded}
            scores |= {name: row.test_r2 for name, row in spreads.items()}
            top = max((name for name in methods if pd.notna(scores[name])), key=scores.get, default=None)
            for name, value in scores.items():
                style = (
                    "n"
                    + " champion" * (name == winners[pair])
                    + " best" * (split == "test" and name == top and len(methods) > 1)
                )
                spread = f"± {number(spreads[name].test_r2_2sd, '.3f')}" if name in spreads else ""
                columns[name].append(Cell(number(value, ".3f"), style, spread, shade=value))
        labels = [(name.capitalize(), r2.index.get_level_values(name)) for name in PAIR]
        cells = [(BASELINES.get(name, name.replace("_", " ")), column) for name, column in columns.items()]
        table = Table(f"R² of each method: {split}", caption, [*labels, *cells], "leaderboard.csv")
        yield replace(table, folded=split == "validation")
        if split == "test" and len(r2) <= MOST_ROWS and len(methods) > 1:
            yield Box("fold", "The same matrix, as a figure", [_matrix(run, r2.index, dict(cells[: len(methods) + 1]))])


def _matrix(run: Run, pairs: pd.MultiIndex, columns: dict[str, list[Cell]]) -> Chart:
    caption = "A frame marks the best method by test score, and bold the champion, which validation chose."
    chart = Chart("matrix", "Test R² of each method", caption, _lone(run), width=PAGE)
    columns = {name: cells for name, cells in columns.items() if any(cell.text != NOTHING for cell in cells)}
    spread = any(cell.detail for cells in columns.values() for cell in cells)
    rows = chart.places(list(pairs.get_level_values(0)), list(pairs.get_level_values(1)), 0.26 if spread else 0.17)
    shades = np.full((int(rows[-1]) + 1, len(columns)), np.nan)
    for column, cells in enumerate(columns.values()):
        for row, cell in zip(rows, cells, strict=True):
            shades[int(row), column] = cell.shade
            weight, colour = (
                "bold" if "champion" in cell.style else "normal",
                "white" if shades[int(row), column] > 0.6 else INK,
            )
            text = f"{cell.text}\n{cell.detail}".strip()
            chart.axes.text(
                column,
                row,
                text,
                ha="center",
                va="center_baseline" if not spread else "center",
                size=6,
                weight=weight,
                color=colour,
            )
            if "best" in cell.style:
                chart.axes.add_patch(
                    Rectangle((column - 0.48, row - 0.46), 0.96, 0.92, fill=False, color=ORANGE, zorder=2)
                )
    edges = (np.arange(size + 1) - 0.5 for size in shades.shape[::-1])
    chart.colour_bar(chart.axes.pcolormesh(*edges, shades, cmap="Blues", vmin=0, vmax=1), "Test R²", "min")
    chart.axes.set_xticks(range(len(columns)), [fitted(name, 1.2).replace(" ", "\n", 1) for name in columns], size=6.5)
    chart.axes.spines[:].set_visible(False)
    chart.right = 0.85
    return chart


def search_cases(run: Run) -> Iterator[Table]:
    trials = run.table("tables/trials.csv")
    if trials.empty or trials["case"].nunique() < 2:
        return
    best = trials.sort_values("rank").drop_duplicates([*PAIR, "method", "case"])
    cases, methods = list(trials["case"].unique()), list(trials["method"].unique())
    cases.sort(key=[*run.study["search"]["cases"], *cases].index)
    means = best.groupby(["case", "method"])[["validation_r2", "test_r2"]].mean()
    means = means.reindex(pd.MultiIndex.from_product([cases, methods]))
    kept = best.groupby("case")["best_of_method"].sum()
    columns: list[tuple[str, Any]] = [("Search case", cases), ("Times kept", numbers(kept[cases], ".0f"))]
    for method in methods:
        rows = means.xs(method, level=1)
        cells = [
            Cell(number(own, ".3f"), "n", f"test {number(test, '.3f')}", shade=own) for own, test in rows.to_numpy()
        ]
        columns.append((method.replace("_", " "), cells))
    caption = (
        "Validation R², as the mean over stations and targets. A method keeps the case that is best on validation."
    )
    yield Table("Search cases", caption, columns, "tables/trials.csv")


def effort(run: Run) -> Iterator[Chart | Table]:
    if (trials := run.table("tables/trials.csv")).empty:
        return
    grouped = trials.groupby("method", sort=False)
    times, totals = grouped[[*TIMES, "surrogate_seconds"]].mean(), grouped[["evaluations", "failed"]].sum()
    caption = "The mean over trials. Training is one fit; inference covers the test period."
    chart = Chart("timing", "Time of each method", caption)
    for (name, label), marker, colour in zip(TIMES.items(), "os^", PALETTE, strict=False):
        chart.line(
            np.log10(times[name].clip(lower=1e-4).to_numpy()), range(len(times)), marker, color=colour, label=label
        )
    powers = range(int(np.floor(chart.axes.get_xlim()[0])), int(np.ceil(chart.axes.get_xlim()[1])) + 1)
    ticks = powers[:: len(powers) // 6 + 1]
    chart.axes.set_xticks(ticks, [f"{10.0**power:g}" for power in ticks])
    chart.axes.grid()
    chart.rows(list(times.index), 0.2)
    if len(times) > 1:
        yield chart.label("CPU time (s)")
    columns = {"Method": times.index, "Trials": numbers(grouped.size(), ",")}
    columns |= {"Evaluations": numbers(totals["evaluations"], ","), "Failed": numbers(totals["failed"], ",")}
    columns |= {f"{label.capitalize()} (s)": numbers(times[name]) for name, label in TIMES.items()}
    columns["Of search, choosing points (s)"] = numbers(times["surrogate_seconds"])
    caption = f"{totals['failed'].sum():,} of {count(totals['evaluations'].sum(), 'evaluation')} failed or diverged. "
    yield Table("Evaluations and time", caption + "Times are CPU seconds, as means over trials.", columns)


def top_ten(run: Run) -> Iterator[Chart]:
    """How often each input is among a model's ten largest by mean absolute SHAP value."""
    labels = [*PAIR, "method", "input"]
    sums = [
        pa.table(batch.set_column(4, "shap", pc.abs(batch["shap"]))).group_by(labels).aggregate([("shap", "sum")])
        for batch in run.batches("tables/shap.parquet", [*labels, "shap"])
    ]
    if not sums:
        return
    sizes = pa.concat_tables(sums).to_pandas().groupby(labels, as_index=False)["shap_sum"].sum()
    top = sizes[sizes["shap_sum"] > 0].sort_values("shap_sum", ascending=False).groupby(labels[:3]).head(TOP)
    if top.empty:
        return
    counts = pd.crosstab(top["input"], top["target"]).reindex(top["input"].value_counts().index[:20])
    counts = counts[[target for target in run.targets if target in counts]]
    caption = f"Over {count(sizes.groupby(labels[:3]).ngroups, 'explained model')}, by mean absolute SHAP value."
    chart = Chart("top-ten", "Inputs in a model's top ten", caption)
    for index, (target, values) in enumerate(counts.items()):
        start, colour = counts.iloc[:, :index].sum(axis=1), PALETTE[index % len(PALETTE)]
        chart.key(chart.axes.barh(range(len(counts)), values, 0.7, start, color=colour), str(target))
    chart.axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    chart.rows(list(counts.index), 0.14)
    yield chart.label("Models (count)")


def forest_importances(run: Run) -> Iterator[Chart]:
    if not importance_title(run) or (table := run.table("tables/importances.csv")).empty:
        return
    for (target, method), rows in table.groupby(["target", "method"], sort=False):
        shares = rows.pivot(index="station", columns="feature", values="mean").fillna(0)
        if len(shares) > 1:
            top = shares[shares.mean().nlargest(15).index]
            caption = f"Mean ± σ over the forests of {len(shares):,} stations. A feature that was pruned counts as 0."
            chart = Chart("importances", importance_title(run), caption, (target, method))
            chart.axes.barh(range(top.shape[1]), top.mean(), 0.7, xerr=top.std(), color=BLUE, error_kw={"lw": 0.7})
            chart.axes.set_xlim(0, None)
            chart.rows(list(top.columns), 0.15)
            yield chart.label("Impurity importance (share)")


def group_scores(run: Run) -> Table:
    rows = run.table("tables/groups.csv")
    columns = {"Group": rows["group"], "Target": rows["target"]}
    columns |= {"Estimate": rows["estimate"].map(BASELINES | {"predicted": "downscaled"})}
    columns |= {"Units": rows["target"].map(run.units), "Mean stations": numbers(rows["stations"], ".1f")}
    columns |= _scores(rows, run) | {"Winter / summer": numbers(rows["seasonal_ratio"], ".2f")}
    columns["Observed winter / summer"] = numbers(rows["observed_seasonal_ratio"], ".2f")
    caption = (
        "The mean of the station models against the mean of the same stations' observations, on the test period. "
        "The ratio is December and January over June and July."
    )
    return Table("Groups against the mean of their stations", caption, columns, "tables/groups.csv")


def station_tables(place: Place) -> Iterator[Table]:
    run, units = place.run, place.run.units(place.target)
    if len(board := place.rows("leaderboard.csv")):
        rows = board[board["split"] == "test"]
        validation = board[board["split"] == "validation"].set_index("method")["r2"].reindex(rows["method"])
        names = [Cell(BASELINES.get(row.method, row.method), "champion" * row.champion) for row in rows.itertuples()]
        columns = {"Method": names, "Validation R²": numbers(validation, ".3f")} | _scores(rows, run)
        caption = f"Test scores of the first seed. RMSE, MAE and bias are in {units}."
        yield Table("Every method and baseline", caption, columns, "leaderboard.csv", folded=True)
    trials = place.rows("tables/trials.csv")
    if len(trials) and (
        trials["evaluations"].max() > 1 or trials["seeds"].max() > 1 or (trials["inputs"] != "all").any()
    ):
        columns = {"Rank": numbers(trials["rank"], "d"), "Method": trials["method"], "Search case": trials["case"]}
        columns |= {"Inputs": trials["inputs"], "Features": numbers(trials["features"], "d")}
        for name, heading, form in (("r2", "R²", ".3f"), ("mae", "MAE", ""), ("rmse", "RMSE", "")):
            columns[f"Validation {heading}"] = numbers(trials[f"validation_{name}"], form)
            columns[f"Test {heading}"] = [
                Cell(number(mean, form), "n", f"± {number(spread, form)}" * bool(pd.notna(spread)))
                for mean, spread in trials[[f"test_{name}", f"test_{name}_2sd"]].to_numpy(float)
            ]
        columns |= {"Seeds": numbers(trials["seeds"], "d"), "Failed evaluations": numbers(trials["failed"], ",")}
        caption = "Ranked on validation by R², then MAE, then RMSE; near a tie, fewer inputs win. Test scores are the "
        caption += f"mean ± 2σ over seeds. MAE and RMSE are in {units}."
        if len(search := place.rows("tables/search.parquet")) and is_greedy(place, search):
            caption += " The search for inputs was greedy, and each row has the subset at which it stopped."
        yield Table("Ranking of trials", caption, columns, "tables/trials.csv", folded=True)


def _scores(rows: pd.DataFrame, run: Run) -> dict[str, Any]:
    forms = {"R²": ".3f", "r": ".2f", "RMSE": "", "MAE": "", "Bias": "", "sMAE": ".2f", "MRE": ".2f"}
    scores = {name: numbers(rows[name.lower().replace("²", "2")], form) for name, form in forms.items()}
    return {run.steps.capitalize(): numbers(rows["n"], ",")} | scores
