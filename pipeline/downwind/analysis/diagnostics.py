"""How a station's inputs and observations relate, before any model is fitted."""

import numpy as np
import pandas as pd

from downwind.learning.task import Paired
from downwind.learning.timeline import NO_WEEKDAY

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
MOST_LAG = {"daily": 7, "hourly": 48}


def correlations(paired: Paired) -> pd.DataFrame:
    """Pearson's and Spearman's correlation of each pair of inputs and the target, before the test period."""
    table = pd.DataFrame(paired.values | {"observed": paired.observed}).iloc[paired.train]
    both = {"pearson": table.corr().stack(), "spearman": table.rank().corr().stack()}
    return pd.DataFrame(both).rename_axis(["first", "second"]).reset_index()


def cross_correlations(paired: Paired) -> pd.DataFrame:
    """The target's correlation with each input `lag` steps earlier, before the test period."""
    inputs = pd.DataFrame(paired.values, paired.positions)
    observed = pd.Series(paired.observed[paired.train], paired.positions[paired.train])
    most = MOST_LAG[paired.task.study.frequency]
    with np.errstate(all="ignore"):
        by_lag = {
            lag: inputs.set_axis(inputs.index + lag).reindex(observed.index).corrwith(observed)
            for lag in range(-most, most + 1)
        }
    return pd.concat(by_lag, names=["lag", "input"]).rename("r").reset_index()


def cycles(paired: Paired, estimates: np.ndarray) -> pd.DataFrame:
    """Medians over the test period by local hour, for each weekday, for workdays and for weekends."""
    weekday = paired.timeline.weekday[paired.test]
    table = pd.DataFrame(
        {"hour": paired.timeline.hour[paired.test], "observed": paired.observed[paired.test], "predicted": estimates}
    )
    labellings = [np.full(len(table), "all")]
    if (weekday != NO_WEEKDAY).all():
        names = np.array(WEEKDAYS)[weekday]
        labellings += [names, np.where(np.isin(names, paired.task.study.analysis.weekend), "weekend", "workday")]
    grouped = pd.concat([table.assign(days=labels) for labels in labellings]).groupby(["days", "hour"])
    return grouped.median().assign(n=grouped.size()).reset_index()


def periods(paired: Paired) -> pd.DataFrame:
    """Each period's observed mean, and the p-value of Welch's test that the means are equal.

    The test takes weekly means, since successive days are not independent.
    """
    from scipy.stats import f_oneway

    halves = paired.task.study.split.validation == "halves"
    earlier = (
        {"training": paired.folds[0].train, "validation": paired.validation} if halves else {"training": paired.train}
    )
    parts = earlier | {"test": paired.test}
    weekly = [pd.Series(paired.observed[steps]).groupby(paired.days[steps] // 7).mean() for steps in parts.values()]
    p_value = f_oneway(*weekly, equal_var=False).pvalue if min(map(len, weekly)) > 1 else np.nan
    return pd.DataFrame(
        {
            "period": name,
            "first": str(paired.time[steps[0]])[:10],
            "last": str(paired.time[steps[-1]])[:10],
            "n": len(steps),
            "mean": paired.observed[steps].mean(),
            "sd": paired.observed[steps].std(),
            "p_equal_means": p_value,
        }
        for name, steps in parts.items()
    )
