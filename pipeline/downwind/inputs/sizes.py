"""Particle size distributions, integrated over a range of diameters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from downwind.errors import InputError

Range = tuple[float, float]


@dataclass(frozen=True)
class Spectra:
    diameters: np.ndarray
    """The bins' midpoints in nm, rising."""
    counts: np.ndarray
    """Particles per cm³, by scan and bin; NaN where a bin has no value."""
    invalid: np.ndarray | None = None
    """True for scans that the file flags as not valid."""

    @classmethod
    def of(cls, file: str, diameters: Sequence[float] | np.ndarray, values: np.ndarray, *, per_log: bool) -> Spectra:
        """From dN/dlog10(Dp) if `per_log`, or else from dN."""
        order = np.argsort(diameters)
        rising = np.asarray(diameters, float)[order]
        if len(rising) < 2 or not rising[0] > 0 or not (np.diff(rising) > 0).all():
            raise InputError(f"{file}: a size distribution needs two or more diameters, all positive and different.")
        return cls(rising, values[:, order] * (np.diff(log_edges(rising)) if per_log else 1))


def log_edges(diameters: np.ndarray) -> np.ndarray:
    """log10 of the bins' edges, which lie at geometric midpoints. The outer ones are mirrored."""
    logs = np.log10(diameters)
    inner = (logs[1:] + logs[:-1]) / 2
    return np.concatenate([[2 * logs[0] - inner[0]], inner, [2 * logs[-1] - inner[-1]]])


def share(part: Range, whole: Range) -> float:
    """How much of `whole` lies in `part`, in log diameter."""
    return max(0.0, float(np.log(min(part[1], whole[1]) / max(part[0], whole[0])) / np.log(whole[1] / whole[0])))


def span(spectra: Spectra) -> Range:
    edges = 10 ** log_edges(spectra.diameters)
    return float(edges[0]), float(edges[-1])


def integrate(spectra: Spectra, size_range: Range | None, least_share: float) -> tuple[np.ndarray, Range | None]:
    """Each scan's particles per cm³ in the range, and the part of the range that was measured.

    A bin counts by its share of log width inside the range. The instrument's own range is that of the bins that hold
    values in half of the scans or, if those cover too little, in any. A scan that lacks one of those bins is NaN: a
    partial sum is never passed off as whole.
    """
    edges = log_edges(spectra.diameters)
    present = ~np.isnan(spectra.counts)
    scans = present.sum(axis=0)
    for measured in (scans >= max(1, present.any(axis=1).sum() / 2), scans > 0):
        if not measured.any():
            continue
        bins = np.flatnonzero(measured)
        own = (float(10 ** edges[bins[0]]), float(10 ** edges[bins[-1] + 1]))
        wanted = size_range or own
        if share(own, wanted) >= least_share:
            covered = (max(own[0], wanted[0]), min(own[1], wanted[1]))
            weights = np.diff(np.clip(edges, *np.log10(covered))) / np.diff(edges)
            inside = weights > 1e-9
            return spectra.counts[:, inside] @ weights[inside], covered
    return np.full(len(spectra.counts), np.nan), None


def parse_range(value: str | Sequence[float]) -> Range:
    """Diameters in nm, from "7.7-50" or a pair."""
    try:
        low, high = map(float, re.split("[-–]", value.removesuffix("nm")) if isinstance(value, str) else value)
    except ValueError:
        low = high = 0
    if not 0 < low < high < np.inf:
        raise InputError(f'The size range "{value}" must be two rising diameters in nm, such as 7.7-50.')
    return low, high


def to_ambient(standard: tuple[float, float], kelvin: float, hpa: float) -> float:
    """The factor from a concentration at `standard` (K, hPa) to one in ambient air, by the ideal gas law."""
    return standard[0] / kelvin * hpa / standard[1]


def standard_pressure(altitude: float) -> float:
    """Hectopascals in the International Standard Atmosphere."""
    return 1013.25 * (1 - 2.25577e-5 * altitude) ** 5.25588
