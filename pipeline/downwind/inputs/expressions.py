"""The text of expressions: arithmetic on variables, read by Python's parser and never run by it."""

import ast
import keyword
import re
import warnings
from collections.abc import Collection, Mapping

from downwind.errors import InputError, suggest
from downwind.inputs.meteorology import METEOROLOGY

MOST_CHARACTERS = 20_000
MOST_DEPTH = 200
# Each function, with its number of arguments. A last argument in TAKES_UNITS is text.
FUNCTIONS = {
    **dict.fromkeys(("sqrt", "log", "log10", "exp", "abs", "sin", "cos"), 1),
    **dict.fromkeys(("hypot", "minimum", "maximum", "fill", "air_density", "mass_fraction", "quantity", "to"), 2),
    **{name: len(function.takes) for name, function in METEOROLOGY.items()},
}
TAKES_UNITS = ("quantity", "to")
OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}


def quote(name: str) -> str:
    """A variable's name as it is written in an expression: PM2.5 becomes `PM2.5`."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain else "`" + name.replace("`", "``") + "`"


def names(text: str, known: Collection[str] = ()) -> set[str]:
    """The variables that an expression uses. A text that is one of `known` is that variable, however it is spelt."""
    return _names(parse(text, known))


def expand(text: str, derived: Mapping[str, str]) -> str:
    """`text` with each name in `derived` replaced by its expression, to any depth."""
    derived = {name: meaning for name, meaning in derived.items() if meaning != quote(name)}
    done: dict[str, str] = {}

    def expanded(text: str, within: tuple[str, ...]) -> str:
        tree = parse(text, derived)
        used = _names(tree) & derived.keys()
        for name in used:
            if name in within or len(within) > 50:
                raise InputError(f'"{name}" is defined through itself: {" -> ".join((*within, name))}. Rename one.')
            if name not in done:
                done[name] = expanded(derived[name], (*within, name))
        return _written(tree, done) if used else text

    return expanded(text, ())


def parse(text: str, known: Collection[str] = ()) -> ast.expr:
    """A tree that holds only numbers, names, arithmetic and calls of FUNCTIONS."""
    _check_length(text)
    if text in known:
        return ast.Name(text)
    quoted: dict[str, str] = {}

    def hide(match: re.Match[str]) -> str:
        alias = f"__quoted_{len(quoted)}"
        quoted[alias] = match[1].replace("``", "`")
        return f" {alias} "

    try:
        with warnings.catch_warnings(action="ignore"):
            source = re.sub(r"`((?:[^`]|``)+)`", hide, text)
            tree = ast.parse(" ".join(source.split()), mode="eval").body
        _check(tree, 0)
    except RecursionError:
        raise InputError(f'"{text[:60]}..." is nested more than {MOST_DEPTH} deep. Simplify it.') from None
    except (SyntaxError, ValueError, MemoryError) as error:
        if re.fullmatch(r"[\w.]+( [\w.]+)*", text):
            return ast.Name(text)
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise InputError(
            f'"{text[:200]}" is not an expression: {reason}. Use numbers, variables, + - * / ** and functions, '
            "and put an unusual name in backticks, as in `PM2.5`."
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return tree


def _check_length(text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f'"{text[:60]}..." is longer than {MOST_CHARACTERS:,} characters. Simplify it.')


def _check(node: ast.expr, depth: int) -> None:
    if depth > MOST_DEPTH:
        raise RecursionError
    inner: list[ast.expr]
    match node:
        case ast.Name():
            inner = []
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool) and abs(value) < 1e300:
            inner = []
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            inner = [node.operand]
        case ast.BinOp() if type(node.op) in OPERATORS:
            inner = [node.left, node.right]
        case ast.Call(func=ast.Name(id=function), keywords=[]):
            if function not in FUNCTIONS:
                raise ValueError(f'there is no function "{function}". {suggest(function, FUNCTIONS)[:-1]}')
            if len(node.args) != FUNCTIONS[function]:
                raise ValueError(f"{function} takes {FUNCTIONS[function]} argument(s)")
            inner = node.args
            if function in TAKES_UNITS:
                *inner, last = inner
                if not (isinstance(last, ast.Constant) and isinstance(last.value, str)):
                    raise ValueError(f'{function} takes units in quotes, as in {function}(x, "K")')
        case _:
            raise ValueError("it holds more than arithmetic")
    for child in inner:
        _check(child, depth + 1)


def _names(tree: ast.expr) -> set[str]:
    functions = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and id(node) not in functions}


def _written(tree: ast.expr, replacements: Mapping[str, str]) -> str:
    if isinstance(tree, ast.Name):
        return replacements[tree.id]
    functions = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    length = 0
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and id(node) not in functions:
            node.id = f"({replacements[node.id]})" if node.id in replacements else quote(node.id)
            length += len(node.id)
    if length > MOST_CHARACTERS:
        raise InputError(f"An expression grows beyond {MOST_CHARACTERS:,} characters once its names are expanded.")
    return ast.unparse(tree)
