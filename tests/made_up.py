"""Small tasks with a known answer, fitted without files or clusters."""

import datetime

import numpy as np
import pandas as pd
import xarray as xr

from downwind.extraction.columns import Column
from downwind.inputs.stations import Station
from downwind.learning.splits import Period
from downwind.learning.task import Paired, Task
from downwind.study.loading import build_study

QUICK = {"methods": ["ridge"], "uncertainty": {"refits": 0}, "analysis": {"shap": "none"}, "split": {"folds": 3}}
UNITS = {"aerosol": "kg kg-1", "temperature": "K", "noise": "m", "raw": "ug m-3"}


def series(seed=0, time=None):
    """Predictors at station "A": `aerosol` and `temperature` drive the truth, and `noise` does not."""
    random = np.random.default_rng(seed)
    time = pd.date_range("2016-01-01", "2018-12-31") if time is None else time
    aerosol = np.exp(0.6 * random.normal(size=len(time)))
    values = {
        "aerosol": aerosol * 1e-10,
        "temperature": 280 + 8 * random.normal(size=len(time)),
        "noise": random.normal(size=len(time)),
        "raw": 4 * aerosol * np.exp(0.2 * random.normal(size=len(time))),
    }
    variables = {name: (("station", "time"), column[None], {"units": UNITS[name]}) for name, column in values.items()}
    return xr.Dataset(variables, {"station": ["A"], "time": time})


def observations(inputs, seed=1):
    truth = 10 * inputs["aerosol"] / 1e-10 * np.exp(-0.04 * (inputs["temperature"] - 280))
    noise = np.exp(0.2 * np.random.default_rng(seed).normal(size=inputs.sizes["time"]))
    return pd.Series(truth.to_numpy()[0] * noise, inputs.indexes["time"])


def paired(inputs=None, observed=None, test_from=datetime.date(2018, 1, 1), **settings):
    inputs = series() if inputs is None else inputs
    observed = observations(inputs) if observed is None else observed
    raw = "raw" if "raw" in inputs else None
    study = build_study(
        {"name": "t", "model": "m", "observations": "o", "targets": {"pm": {"raw": raw}}} | QUICK | settings
    )
    columns = tuple(Column(name, name, units=inputs[name].attrs.get("units")) for name in inputs)
    task = Task(study, Station("A", timezone="UTC"), "pm", "ug m-3", columns, raw, raw, Period(None, test_from, None))
    return Paired.of(task, inputs.isel(station=0), observed)
