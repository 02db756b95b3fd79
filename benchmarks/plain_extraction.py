"""The peer of extraction.py: vectorised xarray, with Dask and flox. Nothing here uses Downwind.

As a script: python benchmarks/plain_extraction.py PATH STATIONS.csv SAMPLE OUTPUT.nc
"""

import sys

import numpy as np
import pandas as pd
import xarray as xr

SIZES = {"nearest": 1, "box-mean": 5, "patch": 9}


def cells_of(stations, lat, lon):
    return [
        np.abs(axis - stations[[name]].to_numpy()).argmin(axis=1) for name, axis in {"lat": lat, "lon": lon}.items()
    ]


def with_xarray(path, stations, sample):
    if path.endswith(".zarr"):
        run = xr.open_zarr(path)
    else:
        run = xr.open_mfdataset(path, chunks={"time": -1}, data_vars="minimal", coords="minimal", compat="override")
    days_first = len(stations) * SIZES[sample] ** 2 > 10_000  # the faster order once the cells are many
    if days_first:
        run = run.resample(time="1D").mean()
    rows, columns = (xr.DataArray(cells, dims="station") for cells in cells_of(stations, run.lat.data, run.lon.data))
    if sample != "nearest":
        steps = np.arange(SIZES[sample]) - SIZES[sample] // 2
        rows, columns = rows + xr.DataArray(steps, dims="y"), (columns + xr.DataArray(steps, dims="x")) % run.lon.size
    picked = run.isel(lat=rows, lon=columns)
    if sample == "box-mean":
        gaussian = np.polynomial.legendre.leggauss(run.lat.size)[1]
        picked = picked.weighted(rows.copy(data=gaussian[rows])).mean(["y", "x"])
    return (picked if days_first else picked.resample(time="1D").mean()).compute()


if __name__ == "__main__":
    path, stations, sample, output = sys.argv[1:]
    with_xarray(path, pd.read_csv(stations), sample).to_netcdf(output)
