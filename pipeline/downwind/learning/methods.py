"""The methods: one row each. Every estimator gets standardised features and a standardised target."""

import dataclasses
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from downwind.errors import InputError, suggest
from downwind.learning.space import Space, linear, log, read_axis, typed
from downwind.study import choices

Parameters = dict[str, Any]


@dataclass(frozen=True)
class Method:
    estimator: str
    """The import path of a regressor with scikit-learn's interface."""
    start: Parameters
    """Settings that work well untuned. A search replaces those that are in `space`."""
    space: Space
    seconds: Callable[[float, float], float]
    """Roughly how long one fit takes, given thousands of rows and hundreds of features."""
    translate: Callable[[Parameters, int], Parameters] = lambda parameters, features: parameters
    """From our settings and the number of features to the estimator's arguments."""
    random: bool = False
    """Whether the seed changes the fit enough to be worth refits."""
    positive: bool = False
    """Whether the estimator has a log link of its own, and so wants concentrations."""
    most_rows: int | None = None
    """Kernel methods are cubic in rows; past this many, they train on a random subsample."""
    delays: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """A tapped delay line, by frequency."""

    def build(self, parameters: Parameters, features: int, seed: int) -> Any:
        module, name = self.estimator.rsplit(".", 1)
        estimator = getattr(importlib.import_module(module), name)()
        accepted = estimator.get_params()
        common = {key: value for key, value in {"random_state": seed, "n_jobs": 1}.items() if key in accepted}
        return estimator.set_params(**common | self.translate(self.start | parameters, features))


def _svr(parameters: Parameters, features: int) -> Parameters:
    return parameters | {"gamma": parameters["gamma"] / features}


def _gaussian_process(parameters: Parameters, features: int) -> Parameters:
    from sklearn.gaussian_process.kernels import RBF, Matern

    rest = dict(parameters)
    scale, nu = (min(rest.pop("length_scale") * features**0.5, 1e2), (1e-10, 1e2)), rest.pop("nu")
    kernel = RBF(*scale) if nu is None else Matern(*scale, nu=nu)
    restarts = rest.pop("restarts")
    fitting = {"optimizer": None} if restarts is None else {"n_restarts_optimizer": restarts}
    return rest | fitting | {"kernel": kernel, "normalize_y": True, "copy_X_train": False}


def _network(parameters: Parameters, features: int) -> Parameters:
    rest = dict(parameters)
    layers = tuple(rest.pop(name) for name in ("width", "second_width") if name in rest)
    return {"hidden_layer_sizes": layers, "max_iter": rest.pop("epochs"), "solver": "adam"} | rest


_FOREST = {"max_features": linear(0.1, 1), "min_samples_leaf": log(1, 30, True), "max_depth": log(3, 40, True)}
_NN = {"alpha": 1.0, "batch_size": 32, "epochs": 30, "learning_rate_init": 0.002, "activation": "relu", "width": 32}
_NN_SPACE: Space = {
    "width": log(4, 128, True),
    "alpha": log(1e-4, 30),
    "learning_rate_init": log(1e-4, 3e-2),
    "epochs": log(10, 150, True),
    "activation": ("relu", "tanh"),
}
_FFNN = Method(
    "sklearn.neural_network.MLPRegressor",
    {"width": 32, "epochs": 40, "learning_rate_init": 0.01, "activation": "relu", "batch_size": "auto"},
    {"width": log(4, 64, True), "learning_rate_init": log(1e-3, 3e-2), "epochs": log(10, 100, True)},
    lambda n, d: 0.01 + n * (0.04 + 0.04 * d),
    _network,
    random=True,
)

METHODS = {
    "ridge": Method("sklearn.linear_model.Ridge", {"alpha": 100.0}, {"alpha": log(0.01, 1e4)}, lambda n, d: 0.003),
    "tweedie": Method(
        "sklearn.linear_model.TweedieRegressor",
        {"power": 1.5, "alpha": 0.1, "link": "log", "max_iter": 300},
        {"power": linear(1, 1.95), "alpha": log(1e-4, 10)},
        lambda n, d: 0.005 + 0.01 * n * d,
        positive=True,
    ),
    "svr": Method(
        "sklearn.svm.SVR",
        {"C": 1.0, "epsilon": 0.2, "gamma": 0.7, "max_iter": 10_000, "cache_size": 1000},
        {"C": log(0.03, 100), "epsilon": log(0.01, 1), "gamma": log(0.01, 10)},
        lambda n, d: 0.003 + min(n, 8) ** 2 * (0.04 + 0.04 * d),
        _svr,
        most_rows=8000,
    ),
    "gaussian_process": Method(
        "sklearn.gaussian_process.GaussianProcessRegressor",
        {"alpha": 0.7, "length_scale": 1.0, "nu": None, "restarts": None},
        {"alpha": log(1e-3, 10)},
        lambda n, d: 0.003 + 0.05 * min(n, 3) ** 2.5,
        _gaussian_process,
        most_rows=3000,
    ),
    "random_forest": Method(
        "sklearn.ensemble.RandomForestRegressor",
        {"n_estimators": 100, "max_features": 1 / 3, "min_samples_leaf": 5},
        _FOREST,
        lambda n, d: 0.08 + 1.5 * n * d,
        random=True,
    ),
    "extra_trees": Method(
        "sklearn.ensemble.ExtraTreesRegressor",
        {"n_estimators": 100, "max_features": 1 / 3, "min_samples_leaf": 5},
        _FOREST,
        lambda n, d: 0.06 + 0.25 * n * d,
        random=True,
    ),
    "xgboost": Method(
        "xgboost.XGBRegressor",
        {
            "n_estimators": 150,
            "learning_rate": 0.04,
            "max_depth": 4,
            "subsample": 0.7,
            "colsample_bytree": 0.3,
            "min_child_weight": 5,
            "max_bin": 32,
        },
        {
            "n_estimators": log(30, 400, True),
            "learning_rate": log(0.01, 0.3),
            "max_depth": linear(2, 8, True),
            "subsample": linear(0.4, 1),
            "colsample_bytree": linear(0.2, 1),
            "min_child_weight": log(1, 30),
            "reg_lambda": log(0.1, 100),
        },
        lambda n, d: 0.03 + 0.05 * d + 0.03 * n * d,
    ),
    "nn1": Method(
        "sklearn.neural_network.MLPRegressor", _NN, _NN_SPACE, lambda n, d: n * (0.25 + 0.1 * d), _network, random=True
    ),
    "nn2": Method(
        "sklearn.neural_network.MLPRegressor",
        _NN | {"second_width": 16},
        {**_NN_SPACE, "second_width": log(4, 64, True)},
        lambda n, d: n * (0.35 + 0.1 * d),
        _network,
        random=True,
    ),
    "ffnn": _FFNN,
    "tdnn": dataclasses.replace(_FFNN, delays={"daily": (1, 2), "hourly": (1, 2, 3, 6, 12, 24)}),
}
CONSTANT = Method("sklearn.dummy.DummyRegressor", {}, {}, lambda n, d: 0)
RESERVED = ("ensemble", "raw", "climatology", "linear_scaling", "quantile_mapping")


def method(name: str, settings: choices.Method) -> Method:
    """A row of the table, or a scikit-learn regressor that the study names, with the study's settings applied."""
    if name in RESERVED:
        raise InputError(
            f'"{name}" cannot be listed in `methods`: baselines always run, and `combine` adds the ensemble.'
        )
    if settings.estimator:
        row = Method(_regressor(name, settings.estimator), {}, {}, lambda n, d: 0.3 * n)
    elif name in METHODS:
        row = METHODS[name]
    else:
        raise InputError(f'There is no method "{name}". {suggest(name, METHODS)} For your own, give its `estimator`.')
    fixed = {key: typed(value) for key, value in settings.parameters.items()}
    space = {key: axis for key, axis in row.space.items() if key not in fixed}
    space |= {key: read_axis(axis, f"methods.{name}.space.{key}") for key, axis in settings.space.items()}
    fixed |= {key: axis[0] for key, axis in space.items() if isinstance(axis, tuple) and len(axis) == 1}
    space = {key: axis for key, axis in space.items() if not isinstance(axis, tuple) or len(axis) > 1}
    if unusual := (fixed.keys() | space.keys()) - row.start.keys() - row.space.keys():
        accepted = row.build({}, 1, 0).get_params().keys() | row.start.keys()
        for key in unusual - accepted:
            raise InputError(f'Method "{name}" has no parameter "{key}". {suggest(key, accepted)}')
    delays = dict.fromkeys(("daily", "hourly"), tuple(settings.delays)) if settings.delays else row.delays
    return dataclasses.replace(row, start=row.start | fixed, space=space, delays=delays)


def _regressor(name: str, path: str) -> str:
    from sklearn.utils import all_estimators

    known = {f"{cls.__module__.split('._')[0]}.{short}": cls for short, cls in all_estimators("regressor")}
    if path not in known:
        raise InputError(f'Method "{name}": "{path}" is not a regressor of scikit-learn. {suggest(path, known)}')
    try:
        known[path]()
    except TypeError:
        raise InputError(f'Method "{name}": {path} wraps another estimator, which a study file cannot give.') from None
    return path
