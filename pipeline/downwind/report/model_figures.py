"""What a station's models rest on, and how they were found."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.lines import Line2D

from downwind.report.charts import BLUE, COLUMN, GREY, INK, MANY_POINTS, PAGE, PALETTE, Chart, series_style
from downwind.report.run import Place, Run

TOP = 10
MOST_BARS = 15
MOST_SUBSETS = 31


def model_figures(place: Place) -> Iterator[Chart]:
    if len(shap := place.rows("tables/shap.parquet")):
        for method, rows in shap.groupby("method", sort=False):
            yield beeswarm(place, str(method), rows)
    if importance_title(place.run) and len(forests := place.rows("tables/importances.csv")):
        method = forests["method"].iloc[0]
        yield importances(place, method, forests[forests["method"] == method])
    if len(search := place.rows("tables/search.parquet")):
        if search["evaluation"].max() > 1:
            yield search_history(place, search)
        if search["inputs"].nunique() > 1:
            yield subsets(place, search)
    if len(pairs := place.rows("tables/correlations.parquet")):
        yield correlations(place, pairs)
    if len(lags := place.rows("tables/cross-correlations.parquet")) and lags["r"].count():
        yield cross_correlations(place, lags)


def beeswarm(place: Place, method: str, shap: pd.DataFrame) -> Chart:
    order = shap["shap"].abs().groupby(shap["input"]).mean().nlargest(TOP).index
    caption = "Each dot is a test step: how far the input, with its lags, moved the estimate. The largest come first."
    chart = Chart("shap", "SHAP values", caption, (place.name, place.target, method))
    shown = shap[shap["input"].isin(order)]
    row = pd.Series(order.get_indexer(shown["input"]), shown.index)
    column = np.floor(50 * shown["shap"] / (np.ptp(shown["shap"]) or 1))
    depth = shown.groupby([row, column]).cumcount()
    offset = (depth + 1) // 2 * (-1) ** (depth % 2)
    height = row + 0.4 * offset / offset.abs().groupby(row).transform("max").clip(lower=4)
    colours, many = colormaps["viridis"], len(shown) > MANY_POINTS
    rank = shown.groupby("input")["value"].rank(pct=True)
    shades = colours.with_extremes(bad=GREY)(0.95 * rank.to_numpy())
    chart.axes.scatter(shown["shap"], height, 3 if many else 6, shades, linewidths=0, rasterized=many)
    chart.axes.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    for share, label in ((0, "low input"), (0.5, "median"), (0.95, "high input")):
        chart.key(Line2D([], [], marker="o", linestyle="", color=colours(float(share))), label)
    chart.rows(list(order))
    return chart.label(f"SHAP value ({place.run.units(place.target)})")


def importance_title(run: Run) -> str:
    """A forest explains only what it was fitted to. A linear model's residuals get no title, and no figure."""
    framing = run.study["framing"]
    return "" if framing["backbone"] else "Importances for the bias" if framing["kind"] == "bias" else "Importances"


def importances(place: Place, method: str, rows: pd.DataFrame) -> Chart:
    top = rows.nlargest(TOP, "mean")
    caption = "Mean ± σ over the forest's trees." + f" These are the largest {TOP} of {len(rows)}." * (len(rows) > TOP)
    chart = Chart("importances", importance_title(place.run), caption, (place.name, place.target, method))
    chart.axes.barh(range(len(top)), top["mean"], 0.7, xerr=top["sd"], color=BLUE, error_kw={"linewidth": 0.7})
    chart.axes.set_xlim(0, None)
    chart.rows(list(top["feature"]))
    return chart.label("Impurity importance (share)")


def search_history(place: Place, search: pd.DataFrame) -> Chart:
    """By case for the best method where there are several cases, and otherwise by method."""
    method = search.loc[search["r2"].idxmax(), "method"]
    by = "case" if search["case"].nunique() > 1 else "method"
    rows = search[search["method"] == method] if by == "case" else search
    caption = f"The best score so far, for each {f'search case of {method}' if by == 'case' else 'method'}."
    caption += f" {rows['r2'].isna().sum():,} of {len(rows):,} evaluations failed or diverged."
    chart = Chart.of(place, "search", "Search history", caption)
    curves = rows.groupby([by, "evaluation"], sort=False)["r2"].max().unstack(by).sort_index().cummax().ffill()
    for index, (name, best) in enumerate(curves.items()):
        chart.line(best, drawstyle="steps-post", label=str(name), **series_style(index))
    low = max(curves.min().min(), curves.max().min() - 0.25)
    chart.axes.set_ylim(low - 0.01, curves.max().max() + 0.01)
    chart.axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return chart.label("Evaluations (count)", "Validation R²")


def is_greedy(place: Place, search: pd.DataFrame) -> bool:
    """A greedy search tries many subsets within one trial."""
    return len(search.drop_duplicates(["method", "case", "inputs"])) > len(place.rows("tables/trials.csv"))


def subsets(place: Place, search: pd.DataFrame) -> Chart:
    best = search.groupby(["inputs", "method"])["r2"].max().unstack()
    shown = best.loc[best.max(axis=1).nlargest(MOST_SUBSETS).index]
    caption = f"The best {len(shown)} of {len(best)} subsets." if len(shown) < len(best) else f"{len(best)} subsets."
    title = "Subsets of the inputs"
    if is_greedy(place, search):
        title += " (greedy search)"
        caption += " The search was greedy: it added one input at a time, so a better subset may be untried."
    chart = Chart.of(place, "subsets", title, caption, width=PAGE)
    thickness = 0.8 / shown.shape[1]
    for index, (method, r2) in enumerate(shown.items()):
        rows = np.arange(len(shown)) - 0.4 + (index + 0.5) * thickness
        chart.key(chart.axes.barh(rows, r2, thickness, color=PALETTE[index % len(PALETTE)]), str(method))
    chart.axes.grid(axis="x")
    if shown.max(axis=None) > 0:  # one diverged fit must not squeeze the rest
        chart.axes.set_xlim(max(chart.axes.get_xlim()[0], -0.2), 1.05 * shown.max(axis=None))
    chart.rows(list(shown.index), 0.14)
    return chart.label("Validation R²")


def correlations(place: Place, pairs: pd.DataFrame) -> Chart:
    matrix = pairs.pivot(index="first", columns="second", values="pearson")
    names = list(matrix["observed"].abs().fillna(0).nlargest(MOST_BARS).index)
    caption = "Before the test period, in the order of their correlation with the observations."
    caption += f" These are {len(names)} of {len(matrix)} series." * (len(names) < len(matrix))
    chart = Chart.of(place, "correlations", "Correlation matrix", caption, width=COLUMN if len(names) <= 5 else PAGE)
    values = matrix.loc[names, names].to_numpy()
    steps = np.arange(len(names))
    mesh = chart.axes.pcolormesh(steps, steps, values, cmap="RdBu_r", vmin=-1, vmax=1)
    for (row, column), r in np.ndenumerate(values):
        if np.isfinite(r):
            colour = "white" if abs(r) > 0.6 else INK
            chart.axes.text(column, row, f"{r:.2f}".replace("-", "−"), ha="center", va="center", size=6, color=colour)
    chart.rows(names, 0.24)
    labels = [label.get_text() for label in chart.axes.get_yticklabels()]
    chart.axes.set_xticks(steps, labels, rotation=40, ha="right", rotation_mode="anchor")
    chart.bottom = 0.2 + 0.65 * chart.left
    chart.colour_bar(mesh, "Pearson's r")
    return chart


def cross_correlations(place: Place, lags: pd.DataFrame) -> Chart:
    curves = lags.pivot(index="lag", columns="input", values="r")
    names = curves.abs().max().nlargest(len(PALETTE)).index
    caption = "The target against each input, before the test period. At a positive lag the input comes first."
    caption += f" These are the strongest {len(names)} of {curves.shape[1]}." * (len(names) < curves.shape[1])
    chart = Chart.of(place, "cross-correlations", "Lagged cross-correlation", caption)
    for index, name in enumerate(names):
        chart.line(curves[name], label=name, **series_style(index))
    chart.axes.grid()
    return chart.label(f"Lag ({place.run.steps})", "Pearson's r")
