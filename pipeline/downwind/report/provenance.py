"""What went into a run: its data, what was dropped or failed, its settings and versions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from downwind.report.blocks import Box, Cell, Table, number, numbers
from downwind.report.charts import MANY_POINTS, ORANGE, PAGE, Chart
from downwind.report.run import PAIR, Run

MOST_BARS = 40


def data(run: Run) -> Iterator[Any]:
    if notes := run.about["notes"]:
        yield Table("Things to look at", "", {"Note": notes})
    coverage = run.table("tables/coverage.csv")
    lost = [one | {"what": "skipped" if one["skipped"] else "FAILED"} for one in run.about["problems"]]
    if len(coverage) and coverage["skipped"].count():
        skipped = coverage.dropna(subset="skipped").rename(columns={"skipped": "reason"})
        skipped["reason"] += skipped["dropped"].map(" (dropped: {})".format, na_action="ignore").fillna("").astype(str)
        lost += skipped.assign(what="skipped", method="").to_dict("records")
    if lost:
        rows = pd.DataFrame(lost).sort_values("what", kind="stable")
        headings = {"Station": "station", "Target": "target", "What": "what", "Method": "method", "Why": "reason"}
        yield Table("Skipped and failed", "", {heading: rows[name] for heading, name in headings.items()})
    if len(coverage):
        yield _timeline(run, coverage)
        yield _coverage(run, coverage)
    if len(periods := run.table("tables/periods.csv")):
        yield _periods(run, periods)


def provenance(run: Run) -> Iterator[Any]:
    inputs, models = pd.DataFrame(run.about["inputs"]), pd.DataFrame(run.about["models"])
    yield Box("card", "Versions", [(name, str(version)) for name, version in run.about["versions"].items()])
    if len(inputs):
        columns = {"Entry": inputs["name"], "Paths": inputs["paths"].map(", ".join)}
        columns |= {"Files": numbers(inputs["files"], ","), "Fingerprint": inputs["fingerprint"]}
        yield Table("Inputs", "A fingerprint changes when its files do.", columns, "run.json", folded=True)
    if len(models):
        columns = {name.capitalize(): models[name] for name in ("station", "target", "name", "version")}
        caption = "The versions behind the scenarios. `downwind ui` shows them in the registry."
        yield Table("Registered models", caption, columns, "run.json", folded=True)
    settings = yaml.safe_dump(run.study, allow_unicode=True, sort_keys=False, default_flow_style=None, width=100)
    yield Box("fold", "Settings, with the recipe's filled in", [Cell(settings, "code")])


def _timeline(run: Run, coverage: pd.DataFrame) -> Chart | None:
    if (shares := observed_shares(run)).empty:
        return None
    starts = pd.to_datetime(coverage.set_index(PAIR)["test_from"], errors="coerce").reindex(shares.index)
    caption = "Months within the model run. White has no observation."
    chart = Chart("coverage", "Data coverage", caption, width=PAGE)
    if len(shares) <= MOST_BARS:
        stations, targets = zip(*shares.index, strict=True)
        rows = chart.places(stations, targets, 0.13).astype(int)
        chart.label("Date")
    else:
        rows, chart.height = np.arange(len(shares)), 3
        chart.axes.set_ylim(len(rows) - 0.5, -0.5)
        chart.label("Date", "Models, in the order of the tables")
    grid = np.full((rows[-1] + 1, shares.shape[1]), np.nan)
    grid[rows] = 100 * shares.where(shares > 0).to_numpy()
    edges = shares.columns.append(shares.columns[-1:] + pd.offsets.MonthBegin())
    colours: dict[str, Any] = {"cmap": "Blues", "vmin": -20, "vmax": 100, "rasterized": grid.size > MANY_POINTS}
    mesh = chart.axes.pcolormesh(edges, np.arange(len(grid) + 1) - 0.5, grid, **colours)
    chart.colour_bar(mesh, f"Observed {run.steps} (%)").ax.set_ylim(0, 100)  # the palest blues would pass for white
    chart.right = 0.85
    chart.key(chart.axes.vlines(starts, rows - 0.5, rows + 0.5, ORANGE, linewidth=2), "start of the test period")
    return chart


def observed_shares(run: Run) -> pd.DataFrame:
    """The share of each month's steps that have an observation, with a row for each station and target."""
    counts = []
    for batch in run.batches("series.parquet", [*PAIR, "time", "observed"]):
        time = batch["time"]
        if pa.types.is_timestamp(time.type):
            month = pc.floor_temporal(time, unit="month")
        else:  # a model's own calendar
            month = pc.strptime(pc.utf8_slice_codeunits(time, 0, 7), "%Y-%m", "us")
        table = pa.table(batch.set_column(2, "month", month)).filter(pc.is_finite(batch["observed"]))
        counts.append(table.group_by([*PAIR, "month"], use_threads=False).aggregate([("observed", "count")]))
    if not counts or (found := pa.concat_tables(counts).to_pandas()).empty:
        return pd.DataFrame()
    steps = found.groupby([*PAIR, "month"])["observed_count"].sum().unstack(fill_value=0)
    months = pd.date_range(steps.columns.min(), steps.columns.max(), freq="MS")
    steps = steps.reindex(pd.MultiIndex.from_tuples(run.pairs, names=PAIR), columns=months).fillna(0)
    return (steps / (months.days_in_month * (24 if run.hourly else 1))).clip(upper=1)


def _coverage(run: Run, rows: pd.DataFrame) -> Table:
    rows = rows.reindex(
        columns=[*PAIR, "first", "test_from", "last", "observed", "train", "test", "distance_km", "dropped"]
    )
    columns = {name.replace("_", " ").capitalize(): rows[name] for name in (*PAIR, "first", "test_from", "last")}
    for name, heading in {"observed": "Observed", "train": "Training", "test": "Test"}.items():
        columns[f"{heading} {run.steps}"] = numbers(rows[name], ",.0f")
    columns |= {"To the cell's centre (km)": numbers(rows["distance_km"], ",.0f"), "Dropped": rows["dropped"]}
    caption = "Training and test count the valid observations that pair with the model run."
    return Table("Coverage, and what was dropped", caption, columns, "tables/coverage.csv")


def _periods(run: Run, periods: pd.DataFrame) -> Table:
    rows = periods.drop_duplicates(PAIR)
    columns = {"Station": rows["station"], "Target": rows["target"], "Units": rows["target"].map(run.units)}
    for period, part in periods.groupby("period", sort=False):
        found = rows[PAIR].merge(part, how="left")
        means = zip(found["mean"], found["sd"], strict=True)
        columns[f"{str(period).capitalize()} mean"] = [Cell(number(mean), "n", f"σ {number(sd)}") for mean, sd in means]
    columns["p of equal means"] = [
        Cell("< 0.001" if p < 0.001 else number(p, ".3f"), "n" + " strong" * (p < 0.05), order=p)
        for p in rows["p_equal_means"]
    ]
    caption = "Welch's test on weekly means. A small p says that the periods differ, which makes the test harder."
    return Table("Observed means of the periods", caption, columns, "tables/periods.csv", folded=True)
