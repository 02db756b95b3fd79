"""Quicker ways to the same fits as scikit-learn's own, for the methods that a search spends most of its time on.

On a few hundred rows, scikit-learn spends most of a network's time checking each batch, and most of a Gaussian
process's on distances that do not change. A test holds both against `estimator.fit`.
"""

import functools
import itertools
from typing import Any

import numpy as np

ACTIVATIONS: dict[str, tuple[Any, Any]] = {
    "relu": (lambda z: np.maximum(z, 0), lambda a: a > 0),
    "tanh": (np.tanh, lambda a: 1 - a * a),
}
"""Each function, and its slope from its value."""
PLAIN_NETWORK = {"solver": "adam", "loss": "squared_error", "shuffle": True, "early_stopping": False}
PLAIN_PROCESS = {"optimizer": "fmin_l_bfgs_b", "normalize_y": True}


def fit(estimator: Any, inputs: np.ndarray, target: np.ndarray) -> None:
    """`estimator.fit(inputs, target)`, which any setting that a shortcut does not cover is left to."""
    kind, settings = type(estimator).__name__, estimator.get_params(deep=False).items()
    network = kind == "MLPRegressor" and PLAIN_NETWORK.items() <= settings and estimator.activation in ACTIVATIONS
    process = kind == "GaussianProcessRegressor" and PLAIN_PROCESS.items() <= settings
    if network and np.min(estimator.hidden_layer_sizes, initial=1) > 0:
        estimator._validate_params()
        _fit_network(estimator, inputs, target)
    elif process and type(estimator.kernel).__name__ == "RBF" and not estimator.kernel.anisotropic:
        estimator.set_params(optimizer=_length_scale_search(inputs, target, estimator.alpha)).fit(inputs, target)
        estimator.set_params(**PLAIN_PROCESS)
    else:
        estimator.fit(inputs, target)


def _fit_network(net: Any, inputs: np.ndarray, target: np.ndarray) -> None:
    """Adam on shuffled batches, with scikit-learn's random numbers and stopping rule. All weights are in one array."""
    random, (function, slope) = np.random.RandomState(net.random_state), ACTIVATIONS[net.activation]
    widths = list(itertools.pairwise([inputs.shape[1], *np.atleast_1d(net.hidden_layer_sizes), 1]))
    drawn = [random.uniform(-(r := np.sqrt(6 / (a + b))), r, (a + 1, b)) for a, b in widths]  # last row: intercepts
    flat = np.concatenate([layer.ravel() for layer in drawn])
    penalty = np.concatenate([np.repeat([net.alpha, 0], [a * b, b]) for a, b in widths])
    gradient, first, second = np.zeros((3, len(flat)))

    def by_layer(array: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        parts = np.split(array, np.cumsum([layer.size for layer in drawn])[:-1])
        return [(part[:-b].reshape(a, b), part[-b:]) for part, (a, b) in zip(parts, widths, strict=True)]

    layers, slopes = by_layer(flat), by_layer(gradient)
    size, order = 200 if net.batch_size == "auto" else net.batch_size, np.arange(len(target))
    step, best, stalled = 0, np.inf, 0
    for _ in range(net.max_iter):
        order = order[random.permutation(len(order))]
        x, y, loss = inputs[order], target[order, None], 0.0
        for start in range(0, len(y), size):
            values = [x[start : start + size]]
            for weights, intercepts in layers[:-1]:
                values.append(function(values[-1] @ weights + intercepts))
            error = values[-1] @ layers[-1][0] + layers[-1][1] - y[start : start + size]
            decay = penalty * flat
            loss += (np.vdot(error, error) + decay @ flat) / (2 * len(y))
            for index in reversed(range(len(layers))):
                slopes[index][0][:], slopes[index][1][:] = values[index].T @ error, error.sum(axis=0)
                if index:
                    error = (error @ layers[index][0].T) * slope(values[index])
            mean, step = (gradient + decay) / len(error), step + 1
            first += (1 - net.beta_1) * (mean - first)
            second += (1 - net.beta_2) * (mean * mean - second)
            rate = net.learning_rate_init * (1 - net.beta_2**step) ** 0.5 / (1 - net.beta_1**step)
            flat -= rate * first / (np.sqrt(second) + net.epsilon)
        stalled, best = stalled + 1 if loss > best - net.tol else 0, min(best, loss)
        if stalled > net.n_iter_no_change:
            break
    if not np.isfinite(flat).all():
        raise ValueError("the network's weights diverged")
    net.coefs_, net.intercepts_ = ([layer[part].copy() for layer in layers] for part in (0, 1))
    net.n_features_in_, net.n_layers_, net.n_outputs_ = inputs.shape[1], len(layers) + 1, 1
    net.out_activation_ = "identity"


def _length_scale_search(inputs: np.ndarray, target: np.ndarray, noise: float) -> Any:
    """An `optimizer` for a Gaussian process with a radial kernel and `normalize_y`. Restarts share the distances."""
    from scipy import linalg, optimize
    from scipy.spatial.distance import pdist, squareform

    squares, y = squareform(pdist(inputs, "sqeuclidean")), (target - target.mean()) / (target.std() or 1)
    shortest = np.log(squares[squares > 0].min(initial=np.inf) / 200) / 2  # below it, no two points are alike

    @functools.cache
    def cost(log_scale: float) -> tuple[float, float]:
        """The negative log marginal likelihood, and its slope."""
        scaled = np.minimum(squares * np.exp(-2 * log_scale), 200)  # so that no subnormal number slows LAPACK
        kernel = np.exp(-0.5 * scaled)
        factor, failed = linalg.lapack.dpotrf(kernel + noise * np.eye(len(y)), lower=True)
        if failed:
            return np.inf, 0.0
        weights, change = linalg.cho_solve((factor, True), y, check_finite=False), kernel * scaled
        value = y @ weights / 2 + np.log(factor.diagonal()).sum() + len(y) / 2 * np.log(2 * np.pi)
        lower_inverse = linalg.lapack.dpotri(factor, lower=True)[0]  # `change` has no diagonal, so half will do
        return value, np.vdot(lower_inverse.T, change) - weights @ change @ weights / 2

    def search(_objective: Any, start: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
        found = optimize.minimize(
            lambda t: cost(max(t[0], shortest)), start, method="L-BFGS-B", jac=True, bounds=bounds
        )
        return found.x, found.fun

    return search
