"""The features that a model builds from its series: logarithms, lags, running means and the calendar."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from downwind.learning.timeline import Timeline
from downwind.study.choices import Features

LEAST_VARIATION = 0.1
CALENDAR = {
    "time_ws": lambda timeline: np.cos(2 * np.pi * timeline.season),
    "time_sa": lambda timeline: np.sin(2 * np.pi * timeline.season),
    "time_nd": lambda timeline: np.cos(2 * np.pi * timeline.hour / 24),
    "time_me": lambda timeline: np.sin(2 * np.pi * timeline.hour / 24),
}
"""Each name gives the positive direction first: winter-summer, spring-autumn, night-day, morning-evening."""

JOINT_INPUTS = {
    "wind_ns": "wind_direction",
    "wind_ew": "wind_direction",
    "time_ws": "season",
    "time_sa": "season",
    "time_nd": "hour",
    "time_me": "hour",
}


class Feature(NamedTuple):
    source: str
    kind: Literal["value", "lag", "mean"] = "value"
    steps: int = 0

    @property
    def name(self) -> str:
        return self.source if self.kind == "value" else f"{self.source} ({self.kind} {self.steps})"

    @property
    def input(self) -> str:
        """What a scientist counts as one input: a variable with its lags, or both components of a direction."""
        return JOINT_INPUTS.get(self.source, self.source)

    @property
    def history(self) -> int:
        return self.steps - 1 if self.kind == "mean" else self.steps


def list_features(
    predictors: Sequence[str], settings: Features, frequency: str, delays: Sequence[int] = ()
) -> list[Feature]:
    features = [Feature(name) for name in predictors]
    features += [Feature(name, "lag", lag) for lag in sorted({*settings.lags, *delays}) for name in predictors]
    features += [Feature(name, "mean", length) for length in settings.means for name in predictors]
    calendar = ["time_ws", "time_sa"] * settings.season + ["time_nd", "time_me"] * (
        settings.hour and frequency == "hourly"
    )
    return features + [Feature(name) for name in calendar]


def variation(values: np.ndarray) -> float:
    """The deviation over the mean of an amount, such as a concentration or a flux. Zero for anything else.

    An amount is never negative and varies by factors. A temperature or a pressure does not.
    """
    known = values[np.isfinite(values)]
    if not len(known) or (mean := known.mean()) <= 0 or known.min() < -0.01 * mean:
        return 0.0
    return float(share if (share := known.std() / mean) > LEAST_VARIATION else 0)


def log_offsets(values: Mapping[str, np.ndarray]) -> dict[str, float]:
    """What to add before the logarithm, for each variable that varies by factors rather than by differences.

    The offset is a share of the mean, so it tames zeros and the result does not depend on units.
    """
    offsets = {}
    for name, column in values.items():
        known = column[np.isfinite(column)]
        if (share := variation(known)) and ((known / known.mean() - 1) ** 3).mean() > 0.3 * share**3:
            offsets[name] = 0.02 * float(known.mean())
    return offsets


def build(
    features: Sequence[Feature],
    values: Mapping[str, np.ndarray],
    logs: Mapping[str, float],
    timeline: Timeline,
    positions: np.ndarray,
) -> np.ndarray:
    """A matrix with a row for each step and a column for each feature.

    Lags follow `positions`, the clock, so a lag that falls in a gap is missing and never some older value.
    """
    sources = list(dict.fromkeys(feature.source for feature in features))
    table = np.full((positions[-1] + 1, len(sources)), np.nan)
    for index, name in enumerate(sources):
        column = CALENDAR[name](timeline) if name in CALENDAR else values[name]
        table[positions, index] = np.log(np.maximum(column, 0) + logs[name]) if name in logs else column
    table[~np.isfinite(table)] = np.nan
    context = {key: _context(table, *key) for key in {(feature.kind, feature.steps) for feature in features}}
    columns = [context[feature.kind, feature.steps][:, sources.index(feature.source)] for feature in features]
    return np.stack(columns, axis=1)[positions]


def _context(table: np.ndarray, kind: str, steps: int) -> np.ndarray:
    if kind == "value":
        return table
    frame = pd.DataFrame(table)
    return (frame.shift(steps) if kind == "lag" else frame.rolling(steps, min_periods=1).mean()).to_numpy()


def has_inputs(values: Mapping[str, np.ndarray], predictors: Sequence[str]) -> np.ndarray:
    """The steps that have at least half of the predictors, and so can be estimated."""
    return 2 * np.sum([np.isfinite(values[name]) for name in predictors], axis=0) >= len(predictors)
