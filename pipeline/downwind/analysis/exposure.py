"""The limits that a target is held against."""

import re
from collections.abc import Iterable

from downwind.inputs.units import convert, parse
from downwind.study.scenarios import Limits

STANDARDS = ("WHO 2021", "study")
WHO_2021 = {"pm25": (5.0, 15.0), "pm2p5": (5.0, 15.0), "pm10": (15.0, 45.0)}
"""The annual and the daily guideline level, in µg m-3."""


def who_limits(names: Iterable[str | None], units: str | None) -> Limits:
    """The WHO guideline in `units`, if those are of a mass concentration and one of `names` is PM2.5 or PM10."""
    if units and parse(units).dimensionality == parse("ug m-3").dimensionality:
        for name in names:
            if levels := WHO_2021.get(re.sub(r"[(\[].*|[^a-z0-9]", "", (name or "").lower())):
                annual, daily = (convert(level, "ug m-3", units, "The guideline") for level in levels)
                return Limits(annual=annual, daily=daily)
    return Limits()
