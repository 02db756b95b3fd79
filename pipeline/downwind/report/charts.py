"""A figure of one panel, at the width of a journal's column or page.

Margins are set in inches rather than solved for, which halves the time that a figure takes.
"""

import functools
import gc
import io
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import AutoLocator

from downwind.report.run import Place

COLUMN, PAGE = 3.4, 6.9
BLUE, ORANGE, INK, GREY = "#0072b2", "#e69f00", "#1c2530", "#8a939e"
PALETTE = (BLUE, "#d55e00", "#009e73", "#cc79a7", "#56b4e9", ORANGE, INK)
"""Okabe and Ito's colours, which readers with any common colour blindness tell apart."""
DASHES = ("-", "--", "-.", ":")
ESTIMATES: dict[str, dict[str, Any]] = {
    "raw": {"label": "raw model", "color": ORANGE},
    "observed": {"label": "observed", "color": INK},
    "predicted": {"label": "downscaled", "color": BLUE},
}
MANY_POINTS = 600
"""More points than this are drawn as an image inside the vector file."""
STYLE = {
    "font.size": 7.5,
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "downwind",
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.titley": 1.0,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "date.converter": "concise",
    "grid.color": "#e4e8ec",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.0,
    "legend.labelspacing": 0.3,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
}
_DRAWING = threading.RLock()
"""Matplotlib's settings belong to the process, and a user's Dask worker may have several threads."""


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save within this. It sets the user's own matplotlib settings aside."""
    with _DRAWING, matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # SVG keeps text as text, and the viewer finds a font
        gc.freeze()  # figures leave many cycles, and each collection would walk all that the run has imported
        try:
            yield
        finally:
            gc.unfreeze()


class Chart:
    """`kind` and the `names` of what it is about make its file name. `caption` is for the page alone."""

    def __init__(
        self, kind: str, title: str, caption: str, names: Sequence[str] = (), width: float = COLUMN, height: float = 1.7
    ) -> None:
        self.kind, self.names = kind, tuple(names)
        self.model: tuple[str, str] | None = None
        """The station and target, if it shows their model and nothing else."""
        self.title, self.caption, self.subject = title, caption, " · ".join(names)
        self.width, self.height = width, height
        self.left, self.right, self.top, self.bottom = 0.64, 0.12, 0.44, 0.44
        self.figure = Figure()
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self._keys: list[tuple[Any, str]] = []

    @classmethod
    def of(cls, place: Place, kind: str, title: str, caption: str, **size: float) -> Chart:
        return cls(f"group-{kind}" if place.group else kind, title, caption, (place.name, place.target), **size)

    def label(self, x: str, y: str = "") -> Chart:
        self.axes.set_xlabel(fitted(x, self.width - 0.3))
        self.axes.set_ylabel(fitted(y, self.height + 0.7))
        for axis, name in ((self.axes.xaxis, x), (self.axes.yaxis, y)):
            if name and isinstance(locator := axis.get_major_locator(), AutoLocator):
                locator.set_params(nbins=5 if self.width == COLUMN or name is y else 9)
        return self

    def rows(self, names: Sequence[str], pitch: float = 0.17) -> None:
        """Name the rows 0, 1, ... from the top, and make room for them."""
        names = [fitted(str(name), 0.52 * self.width) for name in names]
        self.axes.set_yticks(range(len(names)), names)
        self.axes.set_ylim(len(names) - 0.5, -0.5)
        self.axes.tick_params(axis="y", length=0)
        self.left, self.height = 0.16 + max(map(inches, names)), max(pitch * len(names), 0.8)

    def places(self, stations: Sequence[str], targets: Sequence[str], pitch: float = 0.14) -> np.ndarray:
        """Name a row for each station, under a heading for each target if there are several. Returns their rows."""
        names, rows, several = list[str](), [], len(set(targets)) > 1
        for index, (station, target) in enumerate(zip(stations, targets, strict=True)):
            names += [target] * (several and (not index or target != targets[index - 1]))
            rows.append(len(names))
            names.append(station)
        self.rows(names, pitch)
        for row, tick in enumerate(self.axes.yaxis.get_major_ticks()):
            if row not in rows:
                tick.label1.set_fontweight("bold")
                tick.gridline.set_visible(False)
                self.left = max(self.left, 0.16 + 1.15 * inches(tick.label1.get_text()))
        return np.array(rows, float)

    def key(self, handle: Any, label: str) -> None:
        self._keys.append((handle, fitted(label, 1.5)))

    def line(self, *values: Any, label: str = "", **style: Any) -> None:
        (handle,) = self.axes.plot(*values, **style)
        if label:
            self.key(handle, label)

    def colour_bar(self, mappable: Any, label: str, extend: str = "neither") -> Colorbar:
        """`extend` names the ends beyond which all values look alike."""
        self.right = 0.9
        bar = self.figure.colorbar(mappable, self.axes.inset_axes((1.03, 0, 0.035, 1)), label=label, extend=extend)
        bar.outline.set_visible(False)
        return bar

    def save(self, ending: str, synthetic: bool) -> bytes:
        self._arrange(synthetic)
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format=ending, metadata={"Date": None} if ending == "svg" else None)
        return _compact(buffer.getvalue()) if ending == "svg" else buffer.getvalue()

    def _arrange(self, synthetic: bool) -> None:
        widths = [inches(label) * 7 / 7.5 + 0.28 for _, label in self._keys]
        columns = next((n for n in range(len(widths), 1, -1) if sum(sorted(widths)[-n:]) < self.width), 1)
        height = self.bottom + self.height + self.top + 0.14 * -(-len(widths) // columns)
        in_inches = self.figure.dpi_scale_trans
        self.figure.set_size_inches(self.width, height)
        span = self.width - self.left - self.right
        self.axes.set_position((self.left / self.width, self.bottom / height, span / self.width, self.height / height))
        subject = fitted(self.subject, self.width - 0.2 - 0.9 * synthetic)
        self.figure.text(0.08, height - 0.16, self.title, transform=in_inches, weight="bold", size=8, color=INK)
        self.figure.text(0.08, height - 0.31, subject, transform=in_inches, color="#55606c")
        if synthetic:
            mark: dict[str, Any] = {"ha": "right", "size": 6.5, "color": "#9a4a00", "transform": in_inches}
            self.figure.text(self.width - 0.08, height - 0.31, "synthetic data", **mark)
        if self._keys:
            corner = (0.08 / self.width, 1 - 0.39 / height)
            self.figure.legend(*zip(*self._keys, strict=True), loc="upper left", bbox_to_anchor=corner, ncols=columns)


def series_style(index: int) -> dict[str, Any]:
    """Lines differ in dashes as well as in colour."""
    return {"color": PALETTE[index % len(PALETTE)], "linestyle": DASHES[index % len(DASHES)]}


def fitted(text: str, room: float) -> str:
    """One printable line that is no wider than `room` inches. A longer one loses its middle."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(text) * 0.11 < room or (width := inches(text)) <= room:
        return text
    half = max(int(len(text) * room / width / 2) - 1, 1)
    return f"{text[:half]}…{text[-half:]}"


@functools.lru_cache(4096)
def inches(text: str) -> float:
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=7.5), ismath=False)[0] / 72


def _compact(svg: bytes) -> bytes:
    """Hundredths of a point are enough, and a run of markers can share one style."""
    svg = re.sub(rb"\n([ML] -?\d+\.\d\d)\d*( -?\d+\.\d\d)\d* ", rb"\1\2", svg)
    svg = re.sub(rb'\s*(<use xlink:href="#m\w+" x="-?\d+\.\d\d)\d*(" y="-?\d+\.\d\d)\d*', rb"\1\2", svg)
    alike = rb'<use [^>]*?( style="[^"]*")/>(?:\s*<use [^>]*?\1/>)+'
    return re.sub(alike, lambda run: b"<g%s>%s</g>" % (run[1], run[0].replace(run[1], b"")), svg)
