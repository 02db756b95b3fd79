"""Expressions with their units checked and their conversions worked in, ready to run on arrays."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downwind.errors import InputError, suggest
from downwind.inputs import expressions, units
from downwind.inputs.meteorology import METEOROLOGY

GAS_CONSTANT = 287.058  # of dry air, J kg-1 K-1
AIR_MOLAR_MASS = 28.9644  # g mol-1

OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "fill": lambda values, instead: np.where(np.isfinite(values), values, instead),
    **{name: getattr(np, name) for name in ("sqrt", "log", "log10", "exp", "abs", "sin", "cos", "hypot")},
    "minimum": np.minimum,
    "maximum": np.maximum,
    **METEOROLOGY,
}
ALIKE = ("+", "-", "hypot", "minimum", "maximum", "fill")

Tree = str | float | tuple[Any, ...]
"""A variable's name, a number, or an operation's name followed by its arguments."""


@dataclass(frozen=True)
class Formula:
    tree: Tree
    units: str | None
    """None where an input states none."""
    names: frozenset[str] = frozenset()

    def __call__(self, values: Callable[[str], np.ndarray]) -> np.ndarray:
        """The result, given a way to get each variable. What has no finite value, such as x / 0, is NaN."""
        if isinstance(self.tree, str):
            return values(self.tree)
        with np.errstate(all="ignore"):
            return _finite(_evaluate(self.tree, values))

    def scaled(self, scale: float, offset: float, new_units: str | None) -> Formula:
        tree = self.tree if scale == 1 else ("*", self.tree, scale)
        return Formula(("+", tree, offset) if offset else tree, new_units, self.names)

    def to(self, wanted: str, what: str) -> Formula:
        """In other units. Values without any are taken to be in them already."""
        return self if self.units is None else self.scaled(*units.factors(self.units, wanted, what), wanted)

    @property
    def is_number(self) -> bool:
        return not self.names and self.units == "1"


def formula(text: str, variables: Mapping[str, str | None], derived: Mapping[str, str] | None = None) -> Formula:
    """`text` checked against the names and units of `variables`."""
    derived = {name: meaning for name, meaning in (derived or {}).items() if name not in variables}
    tree = expressions.parse(text if text in variables else expressions.expand(text, derived), variables)
    for name in sorted(expressions.names(text, {*variables, *derived}) - variables.keys() - derived.keys()):
        raise InputError(f'The model output has no variable "{name}". {suggest(name, [*variables, *derived])}')
    if isinstance(tree, ast.Name):
        return Formula(tree.id, variables[tree.id], frozenset({tree.id}))
    try:
        return _build(tree, {name: unit if units.is_unit(unit) else None for name, unit in variables.items()})
    except InputError as error:
        raise InputError(f'In "{text[:200]}": {error}') from None


def numbers(tree: Tree) -> list[float]:
    """The constants in a tree."""
    if isinstance(tree, tuple):
        return [number for branch in tree[1:] for number in numbers(branch)]
    return [] if isinstance(tree, str) else [tree]


def _evaluate(tree: Tree, values: Callable[[str], np.ndarray]) -> Any:
    if isinstance(tree, str):
        return np.asarray(values(tree), dtype=np.float64)
    if not isinstance(tree, tuple):
        return np.float64(tree)
    result = OPERATIONS[tree[0]](*(_evaluate(branch, values) for branch in tree[1:]))
    return _finite(result) if tree[0] in ("/", "**", "log", "log10", "exp") else result


def _finite(values: Any) -> Any:
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


def _build(node: ast.expr, variables: Mapping[str, str | None]) -> Formula:
    match node:
        case ast.Name(id=name):
            return Formula(name, variables[name], frozenset({name}))
        case ast.Constant(value=int() | float() as value):
            return Formula(float(value), "1")
        case ast.UnaryOp():
            inner = _build(node.operand, variables)
            return _apply("*", Formula(-1.0, "1"), inner) if isinstance(node.op, ast.USub) else inner
        case ast.BinOp():
            return _apply(
                expressions.OPERATORS[type(node.op)], *(_build(n, variables) for n in (node.left, node.right))
            )
        case ast.Call(func=ast.Name(id="quantity" | "to" as function), args=[first, ast.Constant(value=str(wanted))]):
            units.parse(wanted)
            inner = _build(first, variables)
            if function == "to" and inner.units is None:
                raise InputError('to() needs a value whose units are known. State them with quantity(x, "UNITS").')
            return inner.to(wanted, "the value") if function == "to" else replace(inner, units=wanted)
        case ast.Call(func=ast.Name(id=function)):
            return _apply(function, *(_build(argument, variables) for argument in node.args))
    raise AssertionError(node)


def _joined(operation: str, result_units: str | None, *arguments: Formula) -> Formula:
    used = frozenset().union(*(argument.names for argument in arguments))
    tree = (operation, *(argument.tree for argument in arguments))
    if used:
        return Formula(tree, result_units, used)
    with np.errstate(all="ignore"):
        return Formula(float(_evaluate(tree, np.asarray)), result_units)


def _apply(operation: str, *arguments: Formula) -> Formula:
    if operation in ALIKE:
        return _alike(operation, *arguments)
    if operation in ("air_density", "mass_fraction", *METEOROLOGY):
        return _physical(operation, *arguments)
    if operation == "sqrt":
        return _apply("**", arguments[0], Formula(0.5, "1"))
    first = arguments[0]
    if operation == "abs":
        first = _absolute(first)
        return _joined(operation, first.units, first)
    if operation in ("sin", "cos"):
        if first.units is None:
            raise InputError(f'{operation} needs to know if it has degrees or radians: write quantity(x, "degree").')
        return _joined(operation, "1", first.to("radian" if units.is_angle(first.units) else "1", "the angle"))
    if any(argument.units is None for argument in arguments):
        return _joined(operation, None, *arguments)
    if operation == "exp":
        return _joined(operation, "1", first.to("1", "the argument of exp"))
    if operation in ("log", "log10"):
        return _joined(operation, "1", first.to(units.base(str(first.units)), "the value"))
    return _product(operation, *map(_absolute, arguments))


def _absolute(value: Formula) -> Formula:
    """Temperatures in kelvin, since products of degrees Celsius mean nothing."""
    return value.to("K", "the temperature") if value.units and _has_offset(value.units) else value


def _has_offset(unit: str) -> bool:
    return units.factors(unit, units.base(unit), "")[1] != 0


def _product(operation: str, left: Formula, right: Formula) -> Formula:
    first, second = units.parse(str(left.units)), units.parse(str(right.units))
    if operation == "**":
        right = right.to("1", "the exponent")
        if right.names:
            return _joined(operation, "1", left.to("1", "the base of a varying exponent"), right)
        power = float(_evaluate(right.tree, np.asarray))
        if not abs(power) <= 100:
            raise InputError("an exponent must lie between -100 and 100.")
        if power != int(power):  # roots of base units stay whole where they can, as in sqrt(J kg-1)
            left = left.to(units.base(str(left.units)), "the base")
        unit = units.spell(units.parse(str(left.units)) ** power)
        return _joined(operation, unit, left, right)
    if right.units == "1" or (left.units == "1" and operation == "*"):
        return _joined(operation, left.units if right.units == "1" else right.units, left, right)
    result = _joined(operation, units.spell(first * second if operation == "*" else first / second), left, right)
    return result.to("1", "the ratio") if units.convertible(str(result.units), "1") else result


def _alike(operation: str, left: Formula, right: Formula) -> Formula:
    """Operations whose arguments are the same kind of quantity."""
    if left.units is None or right.units is None:
        return _joined(operation, None, left, right)
    if left.is_number != right.is_number:
        number, other = (left, right) if left.is_number else (right, left)
        unit = str(other.units)
        scale, offset = units.factors(unit, units.base(unit), "")
        # A bare number must mean the same when a scenario comes in other units.
        if offset or (number.tree != 0 and scale != 1 and not units.is_angle(unit)):
            raise InputError(
                f'the number {number.tree} has no units, but meets a value in "{unit}". '
                f'Write quantity({number.tree}, "{unit}").'
            )
        return _joined(operation, unit, left, right)
    if operation in ("+", "-", "hypot"):
        left, right = _absolute(left), _absolute(right)
    return _joined(operation, left.units, left, right.to(str(left.units), f'the second argument of "{operation}"'))


def _physical(function: str, *arguments: Formula) -> Formula:
    if any(argument.units is None for argument in arguments):
        raise InputError(f"{function} needs values whose units are known. State them with the `units` setting.")
    if known := METEOROLOGY.get(function):
        taken = (one.to(unit, f"an argument of {function}") for one, unit in zip(arguments, known.takes, strict=True))
        return _joined(function, units.canonical(known.gives), *taken)
    first, second = arguments
    if function == "air_density":
        pressure, temperature = first.to("Pa", "the pressure"), second.to("K", "the temperature")
        return _joined("/", "kg m-3", pressure, temperature.scaled(GAS_CONSTANT, 0, None))
    molar_mass = second if second.is_number else second.to("g mol-1", "the molar mass")
    ratio = first.to("mol mol-1", "the first argument of mass_fraction").scaled(1 / AIR_MOLAR_MASS, 0, None)
    return _joined("*", "kg kg-1", ratio, molar_mass)
