"""Groups of stations, such as a city, judged against the mean of their stations."""

import numpy as np
import pandas as pd

from downwind.analysis import metrics

WINTER, SUMMER = (12, 1), (6, 7)


def group_series(tests: pd.DataFrame) -> pd.DataFrame:
    """The mean of observed, predicted and raw values over the same stations at each time, and how many those are."""
    grouped = tests.groupby(["group", "target", "time"])
    return grouped[["observed", "predicted", "raw", "climatology"]].mean().assign(stations=grouped.size()).reset_index()


def group_scores(series: pd.DataFrame) -> pd.DataFrame:
    """Test scores of the group means, with the ratio of December and January to June and July."""
    rows = []
    for (group, target), table in series.groupby(["group", "target"]):
        for estimate in ("predicted", "raw", "climatology"):
            if table[estimate].notna().all():
                rows.append(
                    {"group": group, "target": target, "estimate": estimate, "n": len(table)}
                    | {"stations": table["stations"].mean()}
                    | metrics.scores(table["observed"].to_numpy(), table[estimate].to_numpy())
                    | {"seasonal_ratio": _ratio(table, estimate), "observed_seasonal_ratio": _ratio(table, "observed")}
                )
    return pd.DataFrame(rows)


def _ratio(table: pd.DataFrame, column: str) -> float:
    winter, summer = (table.loc[table["time"].dt.month.isin(months), column].mean() for months in (WINTER, SUMMER))
    return winter / summer if summer > 0 else np.nan
