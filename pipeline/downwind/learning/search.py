"""Searches over a space: random, TPE, and Bayesian optimisation with an upper confidence bound."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from downwind.learning.methods import Parameters
from downwind.learning.space import Range, Space, draw

Objective = Callable[[Parameters], float]
"""Gives the validation R², or NaN where the fit failed."""

WORST = -1.0
"""What a surrogate is told of a failed or hopeless fit. An R² of -1e9 would hide every real difference."""


@dataclass(frozen=True)
class Case:
    kind: Literal["none", "random", "tpe", "ucb"]
    kappa: float = 2.5
    random_start: bool = True
    selection: bool = True


CASES = {
    "none": Case("none"),
    "random": Case("random"),
    "tpe": Case("tpe"),
    "ucb-1": Case("ucb", kappa=1),
    "ucb-2.5": Case("ucb"),
    "ucb-10": Case("ucb", kappa=10),
    "pure-ucb": Case("ucb", random_start=False),
    "random-no-selection": Case("random", selection=False),
    "ucb-no-selection": Case("ucb", selection=False),
}


def search(objective: Objective, space: Space, case: Case, evaluations: int, random_starts: int, seed: int) -> None:
    """Call `objective` on one candidate after another. An empty candidate stands for the method's starting point."""
    random = np.random.default_rng(seed)
    if case.kind == "none" or not space:
        objective({})
    elif case.kind == "tpe":
        _tpe(objective, space, evaluations, seed)
    elif case.kind == "random" or len(space) == 1:  # a surrogate has nothing to add in one dimension
        for _ in range(evaluations):
            objective(draw(space, random))
    else:
        starts = max(min(random_starts * case.random_start, evaluations // 2), 1)
        _ucb(objective, space, case.kappa, [draw(space, random) for _ in range(starts)], evaluations, seed)


def _tpe(objective: Objective, space: Space, evaluations: int, seed: int) -> None:
    import optuna

    def evaluate(trial: optuna.Trial) -> float:
        candidate = {
            name: np.asarray(axis.at(trial.suggest_float(name, 0, 1))).item()
            if isinstance(axis, Range)
            else axis[trial.suggest_categorical(name, range(len(axis)))]
            for name, axis in space.items()
        }
        return float(np.fmax(objective(candidate), WORST))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed)
    optuna.create_study(direction="maximize", sampler=sampler).optimize(evaluate, n_trials=evaluations)


def _ucb(objective: Objective, space: Space, kappa: float, starts: list[Parameters], count: int, seed: int) -> None:
    from bayes_opt import BayesianOptimization, acquisition, parameter
    from sklearn.gaussian_process.kernels import Matern

    class Unit(parameter.FloatParameter):
        """A range on the unit interval, so that all count alike, whose integers are rounded inside the kernel."""

        def __init__(self, name: str, axis: Range) -> None:
            super().__init__(name, (0.0, 1.0))
            self.axis = axis

        def kernel_transform(self, value: Any) -> Any:
            return self.axis.unit(self.axis.at(value)) if self.axis.integer else value

    class Sampled(acquisition.UpperConfidenceBound):
        """Takes the best of many random points; polishing it costs ten times as much as most fits."""

        def suggest(self, *arguments: Any, **options: Any) -> Any:
            options |= {"n_random": 2000, "n_smart": 0}
            return super().suggest(*arguments, **options)

    ranges = {name: axis for name, axis in space.items() if isinstance(axis, Range)}
    labels = {
        name: {repr(choice): choice for choice in axis} for name, axis in space.items() if not isinstance(axis, Range)
    }
    bounds: dict[str, Any] = {name: Unit(name, axis) for name, axis in ranges.items()}
    bounds |= {name: tuple(choices) for name, choices in labels.items()}
    with warnings.catch_warnings(action="ignore"):  # categories are called experimental
        optimizer = BayesianOptimization(
            None, bounds, Sampled(kappa=kappa), random_state=seed, verbose=0, allow_duplicate_points=True
        )
    optimizer.set_gp_params(kernel=Matern(nu=1.5), alpha=1e-2 if labels else 1e-6, n_restarts_optimizer=0)
    for index in range(count):
        if index < len(starts):
            candidate = starts[index]
        else:
            point: dict[str, Any] = optimizer.suggest()
            candidate = {name: np.asarray(axis.at(point[name])).item() for name, axis in ranges.items()}
            candidate |= {name: choices[point[name]] for name, choices in labels.items()}
        point = {name: ranges[name].unit(value) if name in ranges else repr(value) for name, value in candidate.items()}
        optimizer.register(point, float(np.fmax(objective(candidate), WORST)))
