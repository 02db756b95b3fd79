"""A place's estimates against its observations."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from downwind.analysis import metrics
from downwind.report.blocks import number
from downwind.report.charts import BLUE, ESTIMATES, GREY, INK, MANY_POINTS, ORANGE, PAGE, PALETTE, Chart
from downwind.report.run import Place

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
HOURS_SHOWN = 21 * 24


def skill_figures(place: Place) -> Iterator[Chart]:
    if place.tests.empty:
        return
    diagnostics = place.run.study["analysis"]["diagnostics"]
    yield series(place)
    yield scatter(place)
    if place.run.hourly:
        yield daily_means(place)
    yield distribution(place)
    yield seasonal_cycle(place)
    if diagnostics:
        yield residuals(place)
    if place.group:
        return
    cycles = place.rows("tables/cycles.csv")
    if len(cycles) and place.run.hourly:
        yield diurnal_cycle(place, cycles)
    if len(cycles) and (diagnostics or place.run.hourly) and cycles["days"].isin(WEEKDAYS).any():
        yield weekly_cycle(place, cycles)
    if place.run.study["analysis"]["fill_gaps"] and len(place.series):
        yield filled(place)


def series(place: Place) -> Chart:
    tests = _regular(place.tests, place.run.hourly)
    caption = "The test period, which the model never saw."
    if place.run.hourly:
        tests, caption = _fullest(tests, tests["observed"].notna()), "The three fullest weeks of the test period."
    if place.group:
        caption += " Each value is the mean over the same stations; the strip below counts them."
    chart = Chart.of(place, "series", "Test period", caption, width=PAGE)
    _estimates(chart, shown := _joined(tests))
    if "q05" in tests:
        pale: dict[str, Any] = {"color": BLUE, "alpha": 0.2}
        chart.key(chart.axes.fill_between(shown.index, shown["q05"], shown["q95"], lw=0, **pale), "90 % interval")
        alone = shown[_alone(shown["q05"])]
        chart.axes.vlines(alone.index, alone["q05"], alone["q95"], **pale)
    if place.group:
        strip = chart.axes.inset_axes((0, -0.24, 1, 0.17), sharex=chart.axes)
        strip.fill_between(tests.index, tests["stations"].fillna(0), step="mid", color=GREY, linewidth=0)
        strip.set(yticks=[0, tests["stations"].max()], ylabel="Stations", xlabel=_time_axis(place))
        chart.axes.tick_params(labelbottom=False)
        chart.bottom += 0.4
    return chart.label("" if place.group else _time_axis(place), place.axis)


def daily_means(place: Place) -> Chart:
    caption = "The whole test period, as means over the observed hours of each UTC day."
    chart = Chart.of(place, "daily-means", "Test period, daily means", caption, width=PAGE)
    _estimates(chart, _joined(place.tests[list(ESTIMATES)].resample("D").mean()))
    return chart.label("Date (UTC)", place.axis)


def scatter(place: Place) -> Chart:
    tests = place.tests
    scores = metrics.scores(tests["observed"].to_numpy(), tests["predicted"].to_numpy())
    caption = (
        f"R² {number(scores['r2'], '.2f')}, r {number(scores['r'], '.2f')}, RMSE {number(scores['rmse'])} and "
        f"MAE {number(scores['mae'])} {place.run.units(place.target)}, sMAE {number(scores['smae'], '.2f')}, "
        f"on {len(tests):,} {place.run.steps}. The line is 1:1."
    )
    chart = Chart.of(place, "scatter", "Estimated against observed", caption)
    many = len(tests) > MANY_POINTS
    for name, marker in (("raw", "+"), ("predicted", ".")):
        if tests[name].notna().any():
            dots: dict[str, Any] = {
                "markersize": 1.5 if many else 3,
                "markeredgewidth": 0.5,
                "alpha": 0.6,
                "rasterized": many,
            }
            chart.line(tests["observed"], tests[name], marker, color=ESTIMATES[name]["color"], **dots)
            chart.key(
                Line2D([], [], linestyle="", marker=marker, markersize=6, **ESTIMATES[name]), ESTIMATES[name]["label"]
            )
    chart.axes.axline((0, 0), (1, 1), color=INK, linewidth=0.6)
    values = tests[list(ESTIMATES)]
    limits = min(values.min().min(), 0), 1.04 * values.max().max() or 1
    chart.axes.set(xlim=limits, ylim=limits)
    return chart.label(f"Observed {place.axis}", f"Estimated ({place.run.units(place.target)})")


def distribution(place: Place) -> Chart:
    values = place.tests[list(ESTIMATES)].dropna(axis=1, how="all")
    edges = np.linspace(min(values.min().min(), 0), values.quantile(0.99).max() or 1, 26)
    caption = "Up to the 99th percentile. Estimates of a mean spread less than observations do."
    chart = Chart.of(place, "distribution", "Distribution in the test period", caption)
    for name, column in values.items():
        share = 100 * np.histogram(column.dropna(), edges)[0] / column.count()
        style = {"fill": True, "color": "#c9cfd6", "zorder": 0} if name == "observed" else {"linewidth": 1.1}
        chart.key(chart.axes.stairs(share, edges, **ESTIMATES[name] | style), ESTIMATES[name]["label"])
    return chart.label(place.axis, f"Share of {place.run.steps} (%)")


def seasonal_cycle(place: Place) -> Chart:
    means = place.tests[list(ESTIMATES)].groupby(place.tests.index.month).mean().reindex(range(1, 13))
    chart = Chart.of(
        place, "seasonal-cycle", "Seasonal cycle", f"Monthly means over the observed test {place.run.steps}."
    )
    return monthly(chart, means, place.axis)


def monthly(chart: Chart, means: pd.DataFrame, axis: str) -> Chart:
    """Twelve rows of observed, predicted and raw values."""
    for name, marker in zip(ESTIMATES, "so^", strict=True):
        if means[name].notna().any():
            chart.line(range(12), means[name].to_numpy(), marker=marker, markersize=3, **ESTIMATES[name])
    chart.axes.set_xticks(range(0, 12, 2), MONTHS[::2])
    chart.axes.set(xlim=(-0.5, 11.5), ylim=(min(means[list(ESTIMATES)].min().min(), 0), None))
    return chart.label("Month", axis)


def residuals(place: Place) -> Chart:
    errors = place.tests["predicted"] - place.tests["observed"]
    reach = errors.abs().quantile(0.995) or 1
    caption = f"Mean {number(errors.mean())}, σ {number(errors.std())}. The largest 0.5 % lie beyond the axis."
    chart = Chart.of(place, "residuals", "Residuals in the test period", caption)
    counts, edges = np.histogram(errors, np.linspace(-reach, reach, 32))
    chart.axes.stairs(100 * counts / len(errors), edges, fill=True, color=BLUE)
    chart.axes.axvline(0, color=INK, linewidth=0.6)
    return chart.label(f"Downscaled − observed ({place.run.units(place.target)})", f"Share of {place.run.steps} (%)")


def diurnal_cycle(place: Place, cycles: pd.DataFrame) -> Chart:
    kinds = [kind for kind in ("workday", "weekend") if kind in set(cycles["days"])] or ["all"]
    caption = "Medians over the test period."
    if "weekend" in kinds:
        caption += f" The weekend is {' and '.join(map(str.capitalize, place.run.study['analysis']['weekend']))}."
    chart = Chart.of(place, "diurnal-cycle", "Diurnal cycle", caption)
    for kind, dashes in zip(kinds, ("-", "--"), strict=False):
        rows = cycles[cycles["days"] == kind].set_index("hour").sort_index()
        for name in ("observed", "predicted"):
            label = ESTIMATES[name]["label"] + f", {kind}s" * (kind != "all")
            chart.line(rows[name], dashes, color=ESTIMATES[name]["color"], label=label)
    chart.axes.set(xticks=range(0, 25, 6), xlim=(0, 24))
    return chart.label("Local time (h)", place.axis)


def weekly_cycle(place: Place, cycles: pd.DataFrame) -> Chart:
    rows = cycles[cycles["days"].isin(WEEKDAYS)]
    day = rows["days"].map(WEEKDAYS.index).astype(float)
    rows = rows.set_index(day + (rows["hour"] / 24 if place.run.hourly else 0.5)).sort_index()
    title, size = ("Diurnal cycle by weekday", {"width": PAGE}) if place.run.hourly else ("Weekly cycle", {})
    chart = Chart.of(place, "weekly-cycle", title, "Medians over the test period.", **size)
    for name, marks in (("observed", "-"), ("predicted", "--")):
        chart.line(rows[name], marks + "o" * (not place.run.hourly), **ESTIMATES[name])
    chart.axes.set(xlim=(0, 7))
    chart.axes.set_xticks(np.arange(7) + 0.5, [name.capitalize() for name in WEEKDAYS])
    chart.axes.tick_params(axis="x", length=0)
    chart.axes.vlines(range(1, 7), 0, 1, transform=chart.axes.get_xaxis_transform(), color=GREY, linewidth=0.4)
    return chart.label("Day of the week, from local midnight", place.axis)


def filled(place: Place) -> Chart:
    table = _regular(place.series[["observed", "predicted", "q05", "q95"]], place.run.hourly)
    gap = table["observed"].isna() & table["predicted"].notna()
    caption = f"{gap.sum():,} of {len(place.series):,} {place.run.steps} are filled; filled.csv flags them."
    if place.run.hourly:
        table = _fullest(table, gap, most=0.5)
        caption += " These are the three weeks with the most gaps, up to half."
    gaps = table.where(table["observed"].isna())
    chart = Chart.of(place, "filled", "Observations with their gaps filled", caption, width=PAGE)
    many = len(table) > 3 * MANY_POINTS
    chart.line(table["observed"], linewidth=0.6, rasterized=many, **ESTIMATES["observed"])
    known = gaps.dropna(subset="predicted")
    spans = chart.axes.vlines(known.index, known["q05"], known["q95"], color=ORANGE, alpha=0.4, rasterized=many)
    chart.line(gaps["predicted"], ".", markersize=2.5, color=PALETTE[1], label="filled", rasterized=many)
    chart.key(spans, "90 % interval")
    return chart.label(_time_axis(place), place.axis)


def _estimates(chart: Chart, table: pd.DataFrame) -> None:
    for name, style in ESTIMATES.items():
        if table[name].count():
            chart.line(table[name], linewidth=0.7, **style)
            if (alone := _alone(table[name])).any():
                chart.line(table.loc[alone, name], ".", markersize=2, color=style["color"])
    chart.axes.margins(x=0.005)


def _alone(values: pd.Series) -> pd.Series:
    """The values between two gaps, which a line does not show."""
    return values.notna() & values.shift(1).isna() & values.shift(-1).isna()


def _joined(table: pd.DataFrame) -> pd.DataFrame:
    """The observed rows, with an empty one in each gap. A station that samples every third day has no gap between."""
    known = table.dropna(subset="observed")
    steps = known.index.to_series().diff()
    return known.reindex(known.index.union(known.index[steps > 1.5 * steps.median()] - steps.median()))


def _regular(table: pd.DataFrame, hourly: bool) -> pd.DataFrame:
    """With a row for each step, so that lines break at gaps."""
    return table.sort_index().asfreq("h" if hourly else "D")


def _fullest(table: pd.DataFrame, wanted: pd.Series, most: float = 1.0) -> pd.DataFrame:
    """The first stretch of HOURS_SHOWN rows with the largest share of `wanted` that is not above `most`."""
    shares = wanted.rolling(HOURS_SHOWN).mean().to_numpy()[HOURS_SHOWN - 1 :]
    start = int(np.argmax(np.where(shares <= most, shares, -1))) if len(shares) else 0
    return table.iloc[start : start + HOURS_SHOWN]


def _time_axis(place: Place) -> str:
    return "Time (UTC)" if place.run.hourly else "Date"
