"""A pooled trial: the search for one method's settings at all stations together, and its fits."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from upath import UPath

from downwind.analysis import metrics
from downwind.learning import splits
from downwind.learning.index.fitting import Material, PatchFit, framed, unframed
from downwind.learning.index.inputs import GROUPS
from downwind.learning.index.methods import PatchMethod
from downwind.learning.index.patches import patch_columns
from downwind.learning.index.pool import Pool
from downwind.learning.methods import Method, Parameters
from downwind.learning.search import CASES, search
from downwind.learning.trial import Evaluation, Result, Trial
from downwind.storage import key

IMPORTANCE_SAMPLES = 4000


@dataclass(frozen=True)
class PooledTrial(Trial):
    """One station's part in a trial that all share."""

    @property
    def patch_method(self) -> PatchMethod:
        return PatchMethod.of(self.method, self.task.study)

    @cached_property
    def row(self) -> Method:
        return self.patch_method.row

    @property
    def competes(self) -> bool:
        """Whether it may be registered, and is not only a comparison."""
        return not self.task.study.methods[self.method].framing

    def seconds(self, rows: int) -> float:
        """With `rows` samples in the whole pool."""
        study = self.task.study
        fits = self.evaluations * (study.split.folds - 1) + 1 + self.competes * (1.5 + study.uncertainty.refits * 0.75)
        return 3 + fits * self.patch_method.seconds(rows, len(self.task.columns))


@dataclass(frozen=True)
class _Candidate:
    r2: float
    parameters: Parameters
    out_of_fold: np.ndarray
    """The framed estimate of each sample; NaN from the test period on."""


class Fitter:
    """Runs a pooled trial. Each network that it trains keeps a checkpoint in `checkpoints`, and goes on from there."""

    def __init__(self, trial: PooledTrial, pool: Pool, checkpoints: UPath | None = None) -> None:
        self.trial, self.pool, self.checkpoints = trial, pool, checkpoints
        self.study, self.method = trial.task.study, trial.patch_method
        target = framed(self.method.framing, pool.mean("observed"), pool.mean("background"))
        self.material = Material(self.method, patch_columns(trial.task.columns), pool.patches, pool.samples, target)
        self.history: list[Evaluation] = []
        self.fitting_seconds = 0.0

    def seed(self, *purpose: object) -> int:
        return int(key(self.study.seed, self.trial.task.target, self.method.name, purpose), 16) % 2**31

    def fit(self, name: str, parameters: Parameters, rows: np.ndarray, held_out: np.ndarray | None = None) -> PatchFit:
        checkpoint = self.checkpoints and self.checkpoints / f"{key(name, parameters)}.pt"
        return self.material.fit(parameters, rows, self.seed(name), held_out, checkpoint)

    def apply(self, fit: PatchFit, rows: np.ndarray) -> np.ndarray:
        return fit(self.pool.patches, self.pool.samples[rows])

    def at_stations(self, output: np.ndarray) -> pd.DataFrame:
        """Each station's days with their `estimate`: the cell's output, on the station's own background.

        Its `factor` gives the station's out-of-fold estimates their observed mean.
        """
        days = self.pool.days
        days = days.assign(
            estimate=unframed(self.method.framing, output[days["sample"]], days["background"].to_numpy())
        )
        means = days[days["train"]].groupby("station")[["observed", "estimate"]].mean()
        factor = (means["observed"] / means["estimate"]).clip(lower=0)[days["station"]].to_numpy()
        return days.assign(factor=factor, estimate=days["estimate"] * factor)

    def validate(self, parameters: Parameters) -> _Candidate:
        """A candidate's score is the mean of the stations' R². A network gets the mean of its folds' best epochs."""
        output, epochs = np.full(len(self.pool.samples), np.nan), []
        for number, fold in enumerate(self.pool.folds):
            fit = self.fit(f"fold {number}", parameters, fold.train, fold.held_out)
            output[fold.held_out] = self.apply(fit, fold.held_out)
            epochs += [fit.parameters["epochs"]] if fit.size else []
        stations = self.at_stations(output).query("train").groupby("station")
        r2 = float(np.mean([metrics.r2(one["observed"].to_numpy(), one["estimate"].to_numpy()) for _, one in stations]))
        if not r2 > -1e6:
            raise ArithmeticError("the fit diverged")
        return _Candidate(r2, parameters | ({"epochs": round(np.mean(epochs))} if epochs else {}), output)

    @cached_property
    def best(self) -> _Candidate:
        found: list[_Candidate] = []

        def evaluate(parameters: Parameters) -> float:
            started, r2, problem = time.process_time(), np.nan, None
            try:
                candidate = self.validate(parameters)
                found[:], r2 = [max([*found, candidate], key=lambda one: one.r2)], candidate.r2
            except (ArithmeticError, ValueError) as error:
                problem = f"{type(error).__name__}: {str(error).strip()[:200]}"
            self.history.append(Evaluation(parameters=parameters, inputs=None, r2=r2, error=problem))
            self.fitting_seconds += time.process_time() - started
            return r2

        starts = self.study.scaled(self.study.search.random_starts)
        search(evaluate, self.method.row.space, CASES[self.trial.case], self.trial.evaluations, starts, self.seed())
        if not found:
            raise ArithmeticError(f"all {len(self.history)} fits failed; the last with {self.history[-1].error}")
        return found[0]

    @cached_property
    def evaluated(self) -> PatchFit:
        return self.fit("evaluated", self.best.parameters, self.pool.rows("train"))

    def champion(self) -> list[PatchFit]:
        """The fit to the whole record, and then the refits to halves of it."""
        rows, settings = np.arange(len(self.pool.samples)), self.study.uncertainty
        days, random = self.pool.day_numbers(rows), np.random.default_rng(self.seed("refits"))
        halves = [splits.half_of_blocks(days, settings.block_days, random) for _ in range(settings.refits)]
        return [self.fit(f"champion {n}", self.best.parameters, part) for n, part in enumerate([rows, *halves])]

    def results(self) -> dict[str, Result]:
        """Search, refit before the test period, and apply there. The history is the pool's at every station."""
        started = time.process_time()
        output, test, searched = self.best.out_of_fold.copy(), self.pool.rows("test"), time.process_time()
        fit, trained = self.evaluated, time.process_time()
        output[test] = self.apply(fit, test)
        if not np.isfinite(output[test]).all():
            raise ArithmeticError("the refit diverged")
        seconds = {"search": searched - started, "surrogate": searched - started - self.fitting_seconds}
        seconds |= {"training": trained - searched, "inference": time.process_time() - trained}
        return {
            str(station): Result(
                method=self.trial.method,
                case=self.trial.case,
                inputs=None,
                parameters=self.best.parameters,
                features=list(dict.fromkeys(fit.view.channels)),
                smearing=days["factor"].iloc[0],
                history=self.history,
                out_of_fold=days["estimate"][days["train"]].tolist(),
                test=days["estimate"][days["test"]].tolist(),
                seeds=[metrics.scores(*days.loc[days["test"], ["observed", "estimate"]].to_numpy().T)],
                seconds=seconds,
            )
            for station, days in self.at_stations(output).groupby("station")
        }

    def importances(self) -> pd.DataFrame:
        """The rise in the index's RMSE on training samples when an input, or a group of them, is zeroed."""
        fit = self.evaluated
        rows = np.random.default_rng(self.seed("importances")).permutation(self.pool.rows("train"))[:IMPORTANCE_SAMPLES]

        def rmse(zeroed: list[str]) -> float:
            output = self.apply(fit.model_copy(update={"view": fit.view.without(zeroed)}), rows)
            return float(np.sqrt(np.mean((output - self.material.target[rows]) ** 2)))

        sets: dict[tuple[str, str], list[str]] = {("input", name): [name] for name in fit.view.channels}
        for name in fit.view.channels:
            sets.setdefault(("group", GROUPS.get(name, "other")), []).append(name)
        whole = rmse([])
        table = [(*label, rmse(names) - whole) for label, names in sets.items()]
        return pd.DataFrame(table, columns=["kind", "input", "rmse_rise"]).sort_values("rmse_rise", ascending=False)
