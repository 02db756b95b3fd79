"""A synthetic world in which pollution reaches a station from upwind cells, a day or two after it built up there."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import yaml
from scipy.ndimage import gaussian_filter

LAT, LON = np.arange(44.0, 53.0), np.arange(4.0, 20.0)
STATIONS = pd.DataFrame(
    [
        ("town", 48.1, 9.2, 30),
        ("village", 47.9, 8.8, 12),  # in the town's cell
        ("north", 52.0, 11.0, 20),  # on the grid's edge
        ("east", 49.0, 15.0, 25),
        ("south", 46.0, 13.0, 16),
    ],
    columns=["station", "lat", "lon", "level"],
)
SPEED = 2
"""Cells a day."""


def weather(seed, time, stagnation=0.0):
    """Daily fields with ERA5's names, and the relative pollution of each cell.

    Pollution builds up where the boundary layer is shallow, and the day's west or east wind carries it on.
    """
    random, shape = np.random.default_rng(seed), (len(time), len(LAT), len(LON))
    shallow = gaussian_filter(random.normal(size=shape), (0, 0.8, 0.8), mode="wrap")
    shallow = shallow / shallow.std() + stagnation
    eastward = np.sign(gaussian_filter(random.normal(size=len(time)), 3) + 0.15).astype(int)
    air = 0.35 * shallow
    for day in range(1, len(time)):
        air[day] += 0.6 * np.roll(air[day - 1] + 0.3 * shallow[day - 1], SPEED * eastward[day], axis=1)
    fields = {
        "blh": (800 / np.maximum(1 + 0.2 * shallow, 0.2), "m"),
        "u10": (5 * eastward[:, None, None] + random.normal(size=shape), "m s-1"),
        "t2m": (283 + 3 * random.normal(size=shape), "K"),  # of no consequence
    }
    coordinates = {"time": time, "lat": ("lat", LAT, {"units": "degrees_north"})}
    coordinates["lon"] = ("lon", LON, {"units": "degrees_east"})
    variables = {
        name: (("time", "lat", "lon"), one.astype("f4"), {"units": units}) for name, (one, units) in fields.items()
    }
    return xr.Dataset(variables, coordinates), 2**air


def write(folder: Path, years=3, **settings) -> Path:
    """The world's files, with two scenarios, and its study. The last year is the test."""
    folder.mkdir(parents=True, exist_ok=True)
    days = pd.date_range("2016-01-01", f"{2015 + years}-12-31")
    fields, air = weather(0, days + pd.Timedelta(hours=12))
    fields.to_netcdf(folder / "model.nc")
    future = xr.date_range("2050-01-01T12", periods=720, calendar="360_day", use_cftime=True)
    for name, stagnation in {"reference": 0, "stagnant": 0.3}.items():
        weather(1, future, stagnation)[0].to_netcdf(folder / f"{name}.nc")
    random, tables = np.random.default_rng(2), []
    for one in STATIONS.itertuples():
        cell = air[:, np.abs(LAT - one.lat).argmin(), np.abs(LON - one.lon).argmin()]
        level = one.level * (1 + 0.3 * np.cos(2 * np.pi * days.day_of_year.to_numpy() / 365))
        table = pd.DataFrame({"station": one.station, "date": days, "pm25": level * cell})
        table["pm25"] *= 2 ** random.normal(0, 0.15, len(days))
        tables.append(table[random.random(len(days)) > 0.05])
    pd.concat(tables).to_csv(folder / "pm25.csv", index=False)
    STATIONS.drop(columns="level").to_csv(folder / "stations.csv", index=False)
    study = {
        "name": "upwind",
        "synthetic": True,
        "recipe": "weather-index",
        "stations": "stations.csv",
        "model": "model.nc",
        "observations": "pm25.csv",
        "timezone": "UTC",
        "targets": {"pm25": {"units": "ug m-3"}},
        "split": {"folds": 2},
        "uncertainty": {"refits": 2},
        "methods": {
            "deepwia": {"parameters": {"epochs": 10}},
            "own_cell": {
                "like": "xgboost",
                "framing": "index",
                "days": 1,
                "cells": 1,
                "parameters": {"max_depth": 2, "colsample_bytree": 1},
            },
        },
        "scenarios": {"reference": "reference.nc", "stagnant": "stagnant.nc"},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study | settings, sort_keys=False))
    return folder / "study.yaml"
