"""Training for the weather index: a trial spans all stations, and leaves each one the result that its own would."""

import functools
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata

import pandas as pd
import xarray as xr
from upath import UPath

from downwind.learning.index.background import WithBackground, settings_of
from downwind.learning.index.champion import PooledContest
from downwind.learning.index.fitting import PatchFit
from downwind.learning.index.patches import Cell
from downwind.learning.index.pool import Pool
from downwind.learning.index.trial import Fitter, PooledTrial
from downwind.learning.saving import load_parts, save_parts
from downwind.learning.task import Task, TooLittleData
from downwind.learning.trial import Result, Trial
from downwind.stages.plan import Plan
from downwind.stages.series import Address
from downwind.stages.training import Conclusion, Data, Problem, Training, TrialJob, attempt, tuned
from downwind.storage import code_version, key, listing, publish, publish_json, read_json, remove


@dataclass(frozen=True)
class PoolJob:
    """The trial of one target, method and search case. `parts` has a job for each station."""

    parts: Sequence[TrialJob]
    cells: Mapping[str, Cell]

    @cached_property
    def folder(self) -> UPath:
        return self.parts[0].work / "pools" / key([part.key for part in self.parts])

    @property
    def marker(self) -> UPath:
        """Written last; it lists the stations that were left out."""
        return self.folder.with_suffix(".json")

    @property
    def label(self) -> dict[str, str]:
        return self.parts[0].label | {"station": "all"}

    def __call__(self) -> Problem | None:
        return attempt(self._run, self.label)

    def _stations(self, skipped: list[Problem]) -> Iterator[tuple[WithBackground, Cell, xr.Dataset]]:
        for part in self.parts:
            series, observed = part.data.read()
            try:
                paired = WithBackground.of(part.data.task, series, observed).require_enough()
            except TooLittleData as error:
                skipped.append(Problem(**part.label, reason=str(error), skipped=True))
                if len(skipped) == len(self.parts):
                    raise
            else:
                yield paired, self.cells[paired.task.station.id], series

    def _run(self) -> None:
        trial, skipped = self.parts[0].trial, list[Problem]()
        assert isinstance(trial, PooledTrial)
        time = functools.reduce(pd.Index.union, (part.data.series.time() for part in self.parts))
        fitter = Fitter(trial, Pool.of(self._stations(skipped), time), self.folder / "checkpoints")
        results = fitter.results()
        if trial.competes:
            save_parts([fitter.evaluated], self.folder / "evaluated.skops")
            save_parts(fitter.champion(), self.folder / "champion.skops")
            publish(self.folder / "importances.parquet", fitter.importances().to_parquet(index=False))
        for part in self.parts:
            if result := results.get(part.label["station"]):
                publish(part.path, result.model_dump_json())
        publish_json(self.marker, skipped)
        remove(self.folder / "checkpoints")


@functools.lru_cache(2)
def fits_in(path: UPath) -> list[PatchFit]:
    return load_parts(PatchFit, path)


@dataclass(frozen=True)
class PooledConclusion(Conclusion):
    cell: Cell
    pools: Mapping[tuple[str, str], UPath]
    """The folder of each method and search case."""

    @cached_property
    def key(self) -> str:
        return key(super().key, settings_of(self.data.task).threshold, code_version("analysis/weather_index.py"))

    def contest(self, results: list[Result]) -> PooledContest:
        def fits(result: Result, role: str) -> list[PatchFit]:
            return fits_in(self.pools[result.method, result.case] / f"{role}.skops")

        series, observed = self.data.read()
        paired = WithBackground.of(self.data.task, series, observed)
        return PooledContest(paired, results, series, self.cell, fits)

    @property
    def winner(self) -> UPath:
        """The folder of the winning trial."""
        trials = self.table("trials")
        return self.pools[tuple(trials.loc[trials["weight"] > 0, ["method", "case"]].iloc[0])]

    def importances(self) -> pd.DataFrame:
        table = pd.read_parquet(io.BytesIO((self.winner / "importances.parquet").read_bytes()))
        return table.assign(target=self.data.task.target)[["target", *table]]


class PooledTraining(Training):
    @classmethod
    def trials(cls, task: Task) -> list[Trial]:
        return [PooledTrial(task, name, case) for name in task.study.methods for case in task.study.search.cases]

    @classmethod
    def costs(cls, plan: Plan) -> list[tuple[Trial, float]]:
        firsts = {task.target: task for task in plan.tasks}.values()
        return [(trial, _seconds(plan, trial)) for task in firsts for trial in cls.trials(task)]

    @classmethod
    def data(cls, plan: Plan, addresses: dict[str, Address]) -> list[Data]:
        """What a station gets depends on all of its target's stations, and not on their order."""
        own, study = super().data(plan, addresses), plan.study
        settings = settings_of(own[0].task).model_dump(exclude={"threshold", "map", "region"})
        versions = [one.version for name in ("torch", "metpy") for one in metadata.distributions(name=name)]
        pools = {
            target: key(
                sorted(one.key for one in own if one.task.target == target), settings, study.uncertainty, versions
            )
            for target in study.targets
        }
        return [replace(one, key=key(one.key, pools[one.task.target])) for one in own]

    @cached_property
    def pools(self) -> dict[tuple[str, str, str], PoolJob]:
        """By target, method and search case."""
        parts: dict[tuple[str, str, str], list[TrialJob]] = {}
        for job in sorted(self.jobs, key=lambda job: job.label["station"]):
            parts.setdefault((job.label["target"], job.trial.method, job.trial.case), []).append(job)
        return {name: PoolJob(jobs, self.plan.cells) for name, jobs in parts.items()}

    def run_trials(self, ray: str | None) -> None:
        done = listing(self.plan.work / "pools")
        missing = [pool for pool in self.pools.values() if pool.marker.name not in done]
        missing.sort(key=lambda pool: -_seconds(self.plan, pool.parts[0].trial))
        failed = dict(zip([pool.folder for pool in missing], tuned(missing, ray), strict=True))
        for pool in self.pools.values():
            if problem := failed.get(pool.folder):
                self.problems += [replace(problem, station=part.label["station"]) for part in pool.parts]
            else:
                self.problems += [Problem(**one) for one in read_json(pool.marker)]

    def conclusion(self, jobs: list[TrialJob]) -> Conclusion | None:
        """None where only comparisons have finished."""
        task = jobs[0].data.task
        if all(task.study.methods[job.trial.method].framing for job in jobs):
            return None
        folders = {name[1:]: pool.folder for name, pool in self.pools.items() if name[0] == task.target}
        return PooledConclusion(jobs[0].data, jobs, self.plan.work, self.plan.cells[task.station.id], folders)


def training_of(plan: Plan) -> type[Training]:
    return PooledTraining if plan.study.weather_index else Training


def _seconds(plan: Plan, trial: Trial) -> float:
    samples: dict[Cell, int] = {}
    for (station, target), steps in plan.training_steps.items():
        if target == trial.task.target and (cell := plan.cells.get(station)):
            samples[cell] = max(samples.get(cell, 0), steps)
    return trial.seconds(sum(samples.values()))
