"""Scores of estimates against observations. Every function takes the observations first."""

from collections.abc import Callable

import numpy as np

METRICS = ("r2", "rmse", "mae", "r", "smae", "mre", "bias")
CRPS_LEVELS = (np.arange(50) + 0.5) / 50


def r2(observed: np.ndarray, estimated: np.ndarray) -> float:
    """The coefficient of determination, 1 - MSE / variance. It is negative for estimates worse than the mean."""
    variance = observed.var()
    return float(1 - ((estimated - observed) ** 2).mean() / variance) if variance > 0 else np.nan


def scores(observed: np.ndarray, estimated: np.ndarray) -> dict[str, float]:
    """R², RMSE, MAE, Pearson's r, MAE over the observed mean, the mean relative error, and the mean error.

    The relative error, |error| / observed, is averaged over the observations above zero.
    """
    error, positive = estimated - observed, observed > 0
    spreads = observed.std() * estimated.std() if np.ptp(estimated) and np.ptp(observed) else np.nan
    return {
        "r2": r2(observed, estimated),
        "rmse": float(np.sqrt((error**2).mean())),
        "mae": float(np.abs(error).mean()),
        "r": float(((observed - observed.mean()) * (estimated - estimated.mean())).mean() / spreads),
        "smae": float(np.abs(error).mean() / observed.mean()) if observed.mean() > 0 else np.nan,
        "mre": float((np.abs(error[positive]) / observed[positive]).mean()) if positive.any() else np.nan,
        "bias": float(error.mean()),
    }


def crps(observed: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Each step's continuous ranked probability score: twice the mean pinball loss of its quantiles at CRPS_LEVELS."""
    error = observed[:, None] - quantiles
    return 2 * np.maximum(CRPS_LEVELS * error, (CRPS_LEVELS - 1) * error).mean(axis=1)


def block_bootstrap(
    statistic: Callable[[np.ndarray], float], days: np.ndarray, seed: int, block_days: int = 14, draws: int = 400
) -> tuple[float, float]:
    """A 90 % interval for `statistic(rows)`, from blocks of days drawn with replacement."""
    block = (days - days[0]) // block_days
    blocks = np.split(np.arange(len(days)), np.flatnonzero(np.diff(block)) + 1)
    picks = np.random.default_rng(seed).integers(len(blocks), size=(draws, len(blocks)))
    values = [statistic(np.concatenate([blocks[index] for index in pick])) for pick in picks]
    low, high = np.nanquantile(values, [0.05, 0.95])
    return float(low), float(high)
