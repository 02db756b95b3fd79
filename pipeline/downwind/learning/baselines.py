"""What a model must beat. Each baseline is fitted on some steps of a paired series and applied to others."""

from collections.abc import Callable

import numpy as np

from downwind.learning.task import Paired

WINDOW_DAYS = 15
Baseline = Callable[[Paired, np.ndarray, np.ndarray], np.ndarray]


def _season_weights(paired: Paired, train: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian weights of the training steps for each of 73 pentads, and each step's pentad.

    A season with no observations gets the overall mean.
    """
    apart = np.abs((np.arange(73)[:, None] + 0.5) / 73 - paired.timeline.season[train])
    weights = np.exp(-0.5 * (365 * np.minimum(apart, 1 - apart) / WINDOW_DAYS) ** 2) + 1e-3
    return weights / weights.sum(axis=1, keepdims=True), (paired.timeline.season[steps] * 73).astype(int)


def climatology(paired: Paired, train: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The smoothed mean of the same time of year; for hours, times the mean diurnal cycle."""
    weights, pentad = _season_weights(paired, train, steps)
    observed, hour = paired.observed[train], paired.timeline.hour
    counts = np.bincount(hour[train], minlength=24)
    diurnal = np.where(counts, np.bincount(hour[train], observed, 24) / np.maximum(counts, 1) / observed.mean(), 1)
    return (weights @ observed)[pentad] * diurnal[hour[steps]]


def climatological_quantiles(paired: Paired, train: np.ndarray, steps: np.ndarray, levels: np.ndarray) -> np.ndarray:
    weights, pentad = _season_weights(paired, train, steps)
    table = [np.quantile(paired.observed[train], levels, weights=row, method="inverted_cdf") for row in weights]
    return np.array(table)[pentad]


def raw(paired: Paired, train: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return paired.values[str(paired.task.raw)][steps]


def linear_scaling(paired: Paired, train: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The raw model times the ratio of the observed to the modelled mean at that time of year."""
    weights, pentad = _season_weights(paired, train, steps)
    modelled = weights @ raw(paired, train, train)
    ratio = weights @ paired.observed[train] / np.where(modelled > 0, modelled, np.inf)
    return raw(paired, train, steps) * ratio[pentad]


def quantile_mapping(paired: Paired, train: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The observed value of the same rank. Beyond the outer percentiles, their ratio holds."""
    levels = np.linspace(0.01, 0.99, 99)
    modelled, observed = np.quantile(raw(paired, train, train), levels), np.quantile(paired.observed[train], levels)
    values = raw(paired, train, steps)
    inside = np.clip(values, modelled[0], modelled[-1])
    return np.interp(inside, modelled, observed) * np.divide(values, inside, out=np.ones_like(values), where=inside > 0)


def baselines(paired: Paired) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each baseline's out-of-fold and test estimates."""
    chosen: list[Baseline] = [raw, climatology, linear_scaling, quantile_mapping] if paired.task.raw else [climatology]
    return {
        baseline.__name__: (
            np.maximum(np.concatenate([baseline(paired, fold.train, fold.held_out) for fold in paired.folds]), 0),
            np.maximum(baseline(paired, paired.train, paired.test), 0),
        )
        for baseline in chosen
    }
