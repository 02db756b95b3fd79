"""What a page is made of: tables, pictures and the boxes around them. All text is plain; the template escapes it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

MOST_ROWS = 6000
LONG_TEXT = 24
"""Longer text may wrap."""
NOTHING = "–"


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    style: str = ""
    """CSS classes. `n` marks a number."""
    detail: str = ""
    """Smaller text beneath."""
    link: str = ""
    shade: float | None = None
    """From 0 to 1."""
    order: float | None = None
    """What the column sorts by, if not the text."""


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    columns: Mapping[str, Iterable[Any]] | Sequence[tuple[str, Iterable[Any]]]
    """Cells or texts by heading; as pairs where the headings are the user's and may repeat ours."""
    source: str = ""
    """The file that holds every row in full precision."""
    folded: bool = False

    def cells(self) -> tuple[list[Cell], list[tuple[Cell, ...]]]:
        """The headings and the rows, without the columns that have nothing to say."""
        pairs = self.columns.items() if isinstance(self.columns, Mapping) else self.columns
        filled = [(heading, list(map(_cell, cells))) for heading, cells in pairs]
        kept = [(heading, cells) for heading, cells in filled if any(cell.text not in ("", NOTHING) for cell in cells)]
        headings = [Cell(heading, "n" * ("n" in cells[0].style.split())) for heading, cells in kept]
        return headings, list(zip(*(cells for _, cells in kept), strict=True))


@dataclass(frozen=True)
class Picture:
    file: str
    title: str
    caption: str
    wide: bool
    content: bytes = field(repr=False)
    model: tuple[str, str] | None = None


@dataclass(frozen=True)
class Box:
    """Blocks under a heading. `style` is section, fold, open, pair, half, card or line."""

    style: str
    title: str
    blocks: Iterable[Any]
    anchor: str = ""


def number(value: float, form: str = "") -> str:
    """In `form`, or else to three significant digits and never with an exponent above 0.0001."""
    if pd.isna(value) or not math.isfinite(value):
        return NOTHING
    if not form:
        digits = 2 - math.floor(math.log10(abs(value))) if value else 0
        form = f",.{max(digits, 0)}f" if digits < 7 else ".1e"
    text = format(value, form)
    return (text if any(digit in text for digit in "123456789") else text.lstrip("+-")).replace("-", "−")


def numbers(values: Iterable[float], form: str = "") -> list[Cell]:
    return [Cell(number(value, form), "n") for value in values]


def bounds(low: float, high: float, form: str = "") -> str:
    return "no bounds" if pd.isna(low) or pd.isna(high) else f"{number(low, form)} to {number(high, form)}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def _cell(value: Any) -> Cell:
    cell = value if isinstance(value, Cell) else Cell("" if pd.isna(value) else str(value))
    return replace(cell, style="long") if len(cell.text) > LONG_TEXT and not cell.style else cell
