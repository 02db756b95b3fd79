"""What to extract: the description of one series that a study asks for and a model declares."""

from dataclasses import dataclass
from typing import Literal

Frequency = Literal["native", "hourly", "daily", "monthly"]
Sample = Literal["nearest", "bilinear", "box-mean", "box-sum", "box-share", "gradient-east", "gradient-north", "patch"]
Statistic = Literal["mean", "max", "min"]


@dataclass(frozen=True)
class Column:
    """An expression of model variables, evaluated in each cell at each step, then sampled, then averaged in time."""

    name: str
    expression: str
    sample: Sample = "nearest"
    """`box-share` is the share of a box's cells that have a value. `patch` keeps the cells, as dimensions y and x."""
    size: int = 5
    """Cells along a side of a box or patch."""
    altitude: bool = False
    """Interpolate variables on levels to the station's altitude, rather than take the lowest level."""
    units: str | None = None
    """The units wanted; None keeps those that come out."""
    statistic: Statistic = "mean"
    """What is taken over the steps of each day, hour or month."""
