"""Weights for combining methods, from their out-of-fold predictions."""

import numpy as np


def combine(observed: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """Weights for the columns of `estimates`, which are not negative and add up to one.

    Least-squares weights overfit a few years of data, so they are mixed with equal weights: as much as is possible
    while the mixture still beats the best single method.
    """
    from scipy.optimize import nnls

    errors = (estimates - observed[:, None]) / observed.std()
    count = errors.shape[1]
    best, _ = nnls(np.vstack([errors / len(errors) ** 0.5, np.ones(count)]), np.append(np.zeros(len(errors)), 1))
    best /= best.sum()
    for share in np.linspace(1, 0.1, 10):
        weights = share / count + (1 - share) * best
        if ((errors @ weights) ** 2).mean() < (errors**2).mean(axis=0).min():
            return weights
    return best
