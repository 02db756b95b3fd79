"""The peers of searches.py: the two papers' searches as plain scripts on scikit-learn. Nothing here uses Downwind."""

import time
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVR


def training_table(path, station, test_from):
    table = pd.read_csv(path, parse_dates=["time"], index_col="time")
    table = table[(table.pop("station") == station) & (table.index < test_from)]
    return table.drop(columns="concentration"), table["concentration"].dropna()


def network(parameters, seed, **options):
    own = dict(parameters)
    layers = [own.pop(name) for name in ("width", "second_width") if name in own]
    return MLPRegressor(hidden_layer_sizes=layers, max_iter=own.pop("epochs"), random_state=seed, **own, **options)


def estimator(method, parameters, features, seed):
    if method == "tweedie":
        return TweedieRegressor(link="log", max_iter=300, **parameters)
    if method == "random_forest":
        return RandomForestRegressor(random_state=seed, **parameters)
    if method == "xgboost":
        from xgboost import XGBRegressor

        return XGBRegressor(max_bin=32, n_jobs=1, random_state=seed, **parameters)
    if method == "svr":
        return SVR(max_iter=10_000, **parameters | {"gamma": parameters["gamma"] / features})
    if method == "gaussian_process":
        kernel = RBF(features**0.5, (1e-10, 1e2))
        return GaussianProcessRegressor(
            kernel, n_restarts_optimizer=9, normalize_y=True, random_state=seed, **parameters
        )
    return network(parameters, seed, batch_size=32)


def selected(x, y, redundancy, relevance):
    ranks = x.rank()
    high = ranks.corr().abs().to_numpy() * (1 - np.eye(x.shape[1]))
    high[high <= redundancy] = 0
    kept = list(x.columns)
    while high.any():
        worst = np.argmax((high > 0).sum(axis=1) * len(high) + high.sum(axis=1).round(10))
        high[worst] = high[:, worst] = 0
        kept.remove(x.columns[worst])
    strength = ranks[kept].corrwith(y.rank()).abs()
    return strength.index[strength >= min(relevance, strength.max())]


def bayesian_search(path, test_from, station, method, space, starts, evaluations, seed):
    """Each evaluation's R² and seconds. `space` has a Range or a tuple of choices for each setting."""
    from bayes_opt import BayesianOptimization, acquisition

    warnings.simplefilter("ignore")
    x, y = training_table(path, station, test_from)
    angle = 2 * np.pi * (x.index.dayofyear - 1) / (365 + x.index.is_leap_year)
    x = x.assign(time_ws=np.cos(angle), time_sa=np.sin(angle)).loc[y.index]
    half = (len(y) + 1) // 2

    def validation_r2(red_thresh, rel_thresh, **parameters):
        columns = selected(x[:half], y[:half], red_thresh, rel_thresh)
        model = estimator(method, parameters, len(columns), seed)
        if method != "tweedie":
            model = TransformedTargetRegressor(model, transformer=StandardScaler())
        scale = y[:half].mean()
        model = make_pipeline(StandardScaler(), model).fit(x[columns][:half], y[:half] / scale)
        return r2_score(y[half:], scale * model.predict(x[columns][half:]).clip(0))

    def setting(axis, unit):
        return axis[min(int(unit * len(axis)), len(axis) - 1)] if isinstance(axis, tuple) else axis.at(unit).item()

    def position(axis, value):
        return (axis.index(value) + 0.5) / len(axis) if isinstance(axis, tuple) else float(axis.unit(value))

    ucb = acquisition.UpperConfidenceBound(kappa=2.5)
    optimizer = BayesianOptimization(
        None, dict.fromkeys(space, (0, 1)), ucb, random_state=seed, verbose=0, allow_duplicate_points=True
    )
    optimizer.set_gp_params(kernel=Matern(nu=1.5), alpha=1e-2 if method.startswith("nn") else 1e-6)
    rows = []
    for number in range(evaluations):
        begun = time.process_time()
        if number < len(starts):
            candidate = starts[number]
        else:
            candidate = {name: setting(space[name], np.float64(unit)) for name, unit in optimizer.suggest().items()}
        suggested = time.process_time()
        r2 = validation_r2(**candidate)
        rows.append((station, method, "all", number + 1, r2, time.process_time() - suggested, suggested - begun))
        optimizer.register({name: position(space[name], value) for name, value in candidate.items()}, max(r2, -1))
    return rows


def subset_search(path, test_from, station, method, inputs, candidates, seed):
    """The same for one subset of the inputs, over three blocks of time."""
    warnings.simplefilter("ignore")
    x, y = training_table(path, station, test_from)
    lags = (0, 1, 2) if method == "tdnn" else (0,)
    x = np.hstack([x[inputs.split(" + ")].shift(lag).loc[y.index] for lag in lags])
    rows = []
    for number, candidate in enumerate(candidates, 1):
        begun = time.process_time()
        model = TransformedTargetRegressor(network(candidate, seed), transformer=StandardScaler())
        predicted = cross_val_predict(make_pipeline(MinMaxScaler(), model), x, y, cv=KFold(3))
        rows.append((station, method, inputs, number, r2_score(y, predicted.clip(0)), time.process_time() - begun, 0))
    return rows


def spread(search, jobs, workers):
    found = Parallel(workers)(delayed(search)(*job) for job in jobs)
    columns = ["station", "method", "inputs", "evaluation", "r2", "fitting", "surrogate"]
    return pd.DataFrame([row for rows in found for row in rows], columns=columns)
