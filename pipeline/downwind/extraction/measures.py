"""The units of a column: what its expression and its sample give, and the conversion to those wanted."""

import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from downwind.errors import InputError, some, suggest
from downwind.extraction.columns import Column, Frequency, Sample, Statistic
from downwind.inputs import units
from downwind.inputs.calendars import DAY, HOUR
from downwind.inputs.formulas import Formula, formula, numbers
from downwind.inputs.grid_times import Steps
from downwind.inputs.grids import Field


@dataclass(frozen=True)
class Measure:
    column: Column
    formula: Formula
    scale: float
    """With `offset`, takes the sampled and averaged formula to the column's units."""
    offset: float
    attrs: dict[str, Any]


def rate_seconds(frequency: Frequency, steps: Steps) -> int:
    """Accumulated fields come out as amounts an hour in sub-daily series, and a day in others."""
    return HOUR if frequency == "hourly" or (frequency == "native" and steps.step < DAY) else DAY


def field_units(field: Field, frequency: Frequency) -> str | None:
    if not (field.accumulated and field.steps and field.units):
        return field.units
    amount = units.canonical(field.units) if units.is_unit(field.units) else field.units
    return f"{amount} {'h' if rate_seconds(frequency, field.steps) == HOUR else 'day'}-1"


def measure(column: Column, variables: Mapping[str, str | None], derived: Mapping[str, str]) -> Measure:
    for value, options in ((column.sample, Sample), (column.statistic, Statistic)):
        if value not in typing.get_args(options):
            raise InputError(
                f'"{column.name}" cannot be taken as "{value}". {suggest(value, typing.get_args(options))}'
            )
    built = formula(column.expression, variables, derived)
    if not built.names:
        raise InputError(f'"{column.expression}" uses no variable. Name one of the model\'s.')
    unit, scale = _sampled(column, built.units)
    offset, attrs = 0.0, dict[str, Any]()
    if column.units is not None and unit is None:
        if any(units.is_unit(variables[name]) for name in built.names):
            lacking = sorted(name for name in built.names if not units.is_unit(variables[name]))
            raise InputError(
                f'"{column.expression}" cannot be converted to "{column.units}", since the units of {some(lacking)} '
                "are unknown. State them with the `units` setting."
            )
        attrs["units_assumed"] = 1
    elif column.units is not None and unit is not None:
        factor, offset = units.factors(unit, column.units, f'"{column.expression}"')
        if not 1e-3 < factor < 1e3 and any(_is_either(number, factor) for number in _written_numbers(column)):
            raise InputError(
                f'"{column.expression}" seems to convert "{unit}" to "{column.units}" by hand, and would be converted '
                f'twice. Remove the factor, or state the result\'s units: quantity(..., "{column.units}").'
            )
        scale *= factor
    if unit := column.units or unit:
        attrs["units"] = unit
    return Measure(column, built, scale, offset, attrs)


def _written_numbers(column: Column) -> list[float]:
    from downwind.inputs.expressions import names

    try:
        return numbers(formula(column.expression, dict.fromkeys(names(column.expression))).tree)
    except InputError:
        return []


def _is_either(number: float, factor: float) -> bool:
    return math.isclose(number, factor) or math.isclose(number * factor, 1)


def _sampled(column: Column, unit: str | None) -> tuple[str | None, float]:
    """The units after sampling, and a factor that they need."""
    if column.sample == "box-share":
        return "1", 1.0
    if column.sample != "box-sum" and not column.sample.startswith("gradient"):
        return unit, 1.0
    if unit is None or not units.is_unit(unit):
        return None, 1.0
    if column.sample == "box-sum":
        if units.convertible(unit, "kg m-2 s-1"):
            return "kg day-1", units.factors(unit, "kg m-2 day-1", column.name)[0]
        return units.spell(units.parse(unit) * units.parse("m2")), 1.0
    if units.convertible(unit, "K"):
        return "K (100 km)-1", units.factors(unit, "K", column.name)[0]
    return units.spell(units.parse(unit) * units.parse("(100 km)-1")), 1.0
