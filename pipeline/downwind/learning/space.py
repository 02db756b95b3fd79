"""Search spaces. Each dimension maps the unit interval to a setting."""

import json
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from downwind.errors import InputError, Settings, validated


class Range(Settings):
    low: float
    high: float
    log: bool = False
    integer: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must be below `high`, and above zero where `log` is true.")
        return self

    def at(self, unit: Any) -> Any:
        """The values at points of the unit interval."""
        value = self.low * (self.high / self.low) ** unit if self.log else self.low + (self.high - self.low) * unit
        return np.round(value).astype(int) if self.integer else value

    def unit(self, value: Any) -> Any:
        if self.log:
            return np.log(value / self.low) / np.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


Space = Mapping[str, Range | tuple[Any, ...]]


def linear(low: float, high: float, integer: bool = False) -> Range:
    return Range(low=low, high=high, integer=integer)


def log(low: float, high: float, integer: bool = False) -> Range:
    return Range(low=low, high=high, log=True, integer=integer)


def draw(space: Space, random: np.random.Generator) -> dict[str, Any]:
    return {
        name: np.asarray(axis.at(random.random())).item()
        if isinstance(axis, Range)
        else axis[random.integers(len(axis))]
        for name, axis in space.items()
    }


def typed(value: Any) -> Any:
    """A value from a study file, where everything is text, as the number or truth value that it spells."""
    if isinstance(value, list):
        return [typed(item) for item in value]
    try:
        return json.loads(value.lower()) if isinstance(value, str) else value
    except ValueError:
        return value


def read_axis(axis: Any, where: str) -> Range | tuple[Any, ...]:
    if isinstance(axis, dict):
        return validated(Range, axis, where)
    if isinstance(axis, list) and axis:
        return tuple(typed(axis))
    raise InputError(f"{where} must be a list of choices, or {{low: ..., high: ...}}.")
