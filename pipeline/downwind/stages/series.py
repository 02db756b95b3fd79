"""Station series in Zarr: extracted once, then handed around by address."""

import functools
import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr
from upath import UPath

from downwind.engines.dask import Dask
from downwind.extraction.columns import Column, Frequency
from downwind.extraction.series import extract_series
from downwind.inputs.catalog import Source
from downwind.inputs.stations import Station
from downwind.storage import code_version, complete_store, key, listing, publish_json, read_json, zarr_store

BLOCK_BYTES = 16 * 2**20
"""What one task writes. All stations are extracted together, so the more there are, the shorter a block is in time."""
SHORTEST, LONGEST = 366, 3660


@dataclass(frozen=True)
class Address:
    """Where one station's series lie."""

    store: str
    station: str
    index: int

    def load(self) -> xr.Dataset:
        return load_block([self])

    def time(self) -> pd.Index:
        return _opened(self.store).indexes["time"]


@functools.lru_cache(32)
def _opened(store: str) -> xr.DataArray:
    times = xr.coders.CFDatetimeCoder(time_unit="s")
    return xr.open_zarr(complete_store(store), chunks=None, consolidated=False, decode_times=times)["series"]


def load_block(addresses: Sequence[Address]) -> xr.Dataset:
    """The series of several stations, with one read for each store."""
    parts = []
    for store in dict.fromkeys(address.store for address in addresses):
        here, stored = [address for address in addresses if address.store == store], _opened(store)
        values = stored.isel(station=[address.index for address in here]).to_numpy()
        variables = {
            name: (stored.dims[:-1], values[..., index], {"units": units} if units else {})
            for index, (name, units) in enumerate(
                zip(stored.attrs["columns"], stored.attrs["column_units"], strict=True)
            )
        }
        coords = {"station": [address.station for address in here], "time": stored.indexes["time"]}
        parts.append(part := xr.Dataset(variables, coords, {"frequency": stored.attrs["frequency"]}))
        part.update({name: part[name].isel(y=0, x=0) for name in stored.attrs.get("points", ())})
    if len(parts) == 1:
        return parts[0]
    return xr.concat(parts, "station", join="outer").sel(station=[address.station for address in addresses])


def sources_key(sources: Sequence[Source], frequency: Frequency, member: str | None = None) -> str:
    return key([source.fingerprint for source in sources], frequency, member, code_version("inputs", "extraction"))


def station_key(station: Station) -> str:
    """What a station's series depend on, which is not its group. Model tables are matched by its name too."""
    return key(station.id, station.name, station.lat, station.lon, station.altitude, station.timezone)


def pending_series(
    sources: Sequence[Source],
    stations: Sequence[Station],
    columns: Sequence[Column],
    frequency: Frequency,
    work: UPath,
    member: str | None = None,
) -> tuple[dict[str, Address], Any]:
    """Each station's address, and the delayed work that fills those that are still empty, or None."""
    import dask

    folder = (
        work / "series" / key(sources_key(sources, frequency, member), sorted(columns, key=lambda column: column.name))
    )
    places: dict[str, tuple[str, int]] = {}
    for name in sorted(listing(folder)):
        if name.endswith(".json"):  # written last, so its store is whole
            store = str(folder / f"{name.removesuffix('.json')}.zarr")
            places |= {station: (store, index) for index, station in enumerate(read_json(folder / name))}
    work_left = None
    if missing := [station for station in stations if station_key(station) not in places]:
        series = extract_series(sources, missing, columns, frequency, member=member)
        name = uuid.uuid4().hex[:12]  # what a killed run's workers still write cannot land in it
        store, keys = str(folder / f"{name}.zarr"), [station_key(station) for station in missing]
        written = _stacked(series, frequency).to_zarr(
            zarr_store(store), compute=False, consolidated=False, write_empty_chunks=True, zarr_format=2
        )
        work_left = dask.delayed(_seal)(written, folder / f"{name}.json", keys)
        places |= {station: (store, index) for index, station in enumerate(keys)}
    addresses = {
        station.id: Address(places[station_key(station)][0], station.id, places[station_key(station)][1])
        for station in stations
    }
    return addresses, work_left


def ensure_series(
    sources: Sequence[Source],
    stations: Sequence[Station],
    columns: Sequence[Column],
    frequency: Frequency,
    work: UPath,
    dask: Dask,
    member: str | None = None,
) -> dict[str, Address]:
    """Extract the stations that have not been extracted from these inputs yet."""
    addresses, work_left = pending_series(sources, stations, columns, frequency, work, member)
    if work_left is not None:
        dask.compute_graph(work_left, "Extracting station series")
    return addresses


def _stacked(series: xr.Dataset, frequency: Frequency) -> xr.Dataset:
    """One array for all columns: their names may be any text, and a station is one read."""
    attrs = {
        "columns": list(series.data_vars),
        "column_units": [variable.attrs.get("units", "") for variable in series.data_vars.values()],
        "frequency": frequency,
    }
    if "y" in series.dims:  # a series beside patches is repeated over their cells
        attrs["points"] = [name for name, variable in series.data_vars.items() if "y" not in variable.dims]
    array = series.reset_coords(drop=True).to_dataarray("column").drop_vars(["station", "column"])
    array = array.transpose("station", "time", "y", "x", "column", missing_dims="ignore")
    stations, step = 1 if "y" in series.dims else 16, array[0, 0].nbytes
    length = min(max(BLOCK_BYTES // (len(array) * step), SHORTEST), LONGEST, array.shape[1])
    together = stations * math.ceil(BLOCK_BYTES / (stations * length * step))
    blocks = array.chunk(dict.fromkeys(array.dims, -1) | {"station": together, "time": length})
    stacked = blocks.drop_attrs().assign_attrs(attrs).to_dataset(name="series").drop_encoding()
    stacked["series"].encoding["chunks"] = (min(stations, len(array)), length, *array.shape[2:])
    return stacked


def _seal(written: object, marker: UPath, stations: list[str]) -> None:
    publish_json(marker, stations)
