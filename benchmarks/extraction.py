"""Daily station series from a synthetic T63 run, beside xarray with Dask and flox, and beside CDO.

    python benchmarks/extraction.py [--tiny] [--small] [--only local|s3|netcdf|limit]

Each figure is one run on all cores. In Python it is from opening the files to values in memory; a command also starts
its interpreter and writes netCDF. S3 is the SeaweedFS server of `make servers`, on loopback and on the same cores.
"""

import contextlib
import glob
import itertools
import logging
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.array as da
import fsspec
import numpy as np
import pandas as pd
import plain_extraction
import s3fs  # noqa: F401  (so that neither side's time holds its import)
import xarray as xr
import zarr
from dask.system import CPU_COUNT
from measuring import BESIDE, beside, commanded, downwind_command, heading, measured, own_peak, parser, row
from plain_extraction import SIZES, cells_of, with_xarray
from scipy.stats import gmean

from downwind.stages.extract import extract

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from cluster import servers

NAMES = ("a", "b")
LAT, LON = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(96)[0])), np.arange(192) * 1.875
LAYOUTS = {"slabs": (248, 96, 192), "days": (8, 96, 192), "tiles": (2920, 16, 16)}
NETCDF = {"plain netCDF": {}, "compressed netCDF": {"zlib": True, "complevel": 1, "chunksizes": (1, 96, 192)}}
LIMIT_MB = 1000


def run_of(days, chunks):
    """Smooth fields with noise, which compress about as badly as real ones."""
    times = pd.date_range("2015-01-01", periods=8 * days, freq="3h")
    pattern = (280 + 20 * np.cos(np.radians(LAT))[:, None] + np.sin(np.radians(3 * LON))).astype("f4")
    noise = (
        da.random.default_rng(seed).random((len(times), 96, 192), "f4", chunks=chunks) for seed in itertools.count()
    )
    fields = {name: (("time", "lat", "lon"), next(noise) + pattern, {"units": "K"}) for name in NAMES}
    axes = {"lat": ("lat", LAT, {"units": "degrees_north"}), "lon": ("lon", LON, {"units": "degrees_east"})}
    return xr.Dataset(fields, {"time": times, **axes})


def write_zarr(path, days, chunks):
    run_of(days, chunks).to_zarr(path, zarr_format=2)


def upload(path, remote):
    fsspec.filesystem("s3").put(path, remote, recursive=True)


def write_months(folder, days, encoding):
    for label, month in run_of(days, LAYOUTS["slabs"]).resample(time="MS"):
        month.to_netcdf(f"{folder}/{str(label)[:7]}.nc", encoding=dict.fromkeys(NAMES, encoding))


def stations_of(count):
    random = np.random.default_rng(count)
    places = {"lat": random.uniform(-60, 70, count), "lon": random.uniform(0, 359, count), "timezone": "UTC"}
    return pd.DataFrame({"station": [f"s{number}" for number in range(count)], **places})


def with_downwind(path, stations, sample):
    return extract(path, stations, sample=sample, size=SIZES[sample], frequency="daily")


def weekly(series):
    """Enough of an answer to compare it."""
    return np.stack([series[name].transpose("station", "time", ...).values[:, ::7] for name in NAMES])


def decoding(path, stations):
    """Only decode the chunks that hold a station, with Zarr."""
    jobs = []
    for name in NAMES:
        array = zarr.open_array(f"{path}/{name}", mode="r")
        tiles = np.unique(np.transpose(cells_of(stations, LAT, LON)) // array.chunks[1:], axis=0).tolist()
        jobs += [(array, (step, *tile)) for step in range(array.cdata_shape[0]) for tile in tiles]
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        list(pool.map(lambda job: job[0].blocks[job[1]].size, jobs))


def with_cdo(path, stations, folder):
    rows, columns = cells_of(stations, LAT, LON)  # CDO's nearest is on the sphere, so it is given the cells' centres
    x, y = (" ".join(map(str, values)) for values in (LON[columns], LAT[rows]))
    (folder / "grid").write_text(f"gridtype = unstructured\ngridsize = {len(stations)}\nxvals = {x}\nyvals = {y}\n")
    steps = ("-daymean", f"-remapnn,{folder}/grid", "-mergetime")
    cost = commanded("cdo", "-s", "-O", "-P", CPU_COUNT, *steps, *sorted(glob.glob(path)), folder / "cdo.nc")
    return cost, weekly(xr.load_dataset(folder / "cdo.nc").rename(ncells="station"))


def in_python(path, stations, sample, folder):
    """Downwind's cost and answer, and xarray's."""
    costs = [measured(lambda way=way: weekly(way(path, stations, sample))) for way in (with_downwind, with_xarray)]
    return [(cost, cost.answer) for cost in costs]


def by_command(path, stations, sample, folder):
    stations.to_csv(listed := folder / "stations.csv", index=False)
    flags = ("--stations", listed, "--sample", sample, "--size", SIZES[sample], "--frequency", "daily")
    own = downwind_command("extract", path, *flags, "-o", folder / "own.nc")
    peer = commanded(sys.executable, plain_extraction.__file__, path, listed, sample, folder / "peer.nc")
    return [(cost, weekly(xr.load_dataset(folder / name))) for cost, name in ((own, "own.nc"), (peer, "peer.nc"))]


def compare(label, path, cases, folder):
    """A row for each case, against the fastest peer."""
    for way, count, sample in cases:
        stations, points = stations_of(count), sample == "nearest"
        (own, answer), plain = way(path, stations, sample, folder)
        peers = {"xarray": plain}
        if points and path.endswith(".nc") and shutil.which("cdo"):
            peers["CDO"] = with_cdo(path, stations, folder)
        for _, theirs in peers.values():
            np.testing.assert_allclose(answer, theirs, rtol=2e-6, equal_nan=False)
        name = min(peers, key=lambda name: peers[name][0].seconds)
        floor = np.nan
        if points and path.endswith(".zarr") and way is in_python:
            floor = own.seconds / measured(decoding, path, stations).seconds
        interface, peer = "Python" if way is in_python else "command", peers[name][0]
        row(label, interface, count, sample, name, *beside(own, peer), "" if np.isnan(floor) else floor)
        yield label.partition(",")[0], interface, peer.seconds / own.seconds, floor, own.megabytes, peer.megabytes


def all_cases(days, counts, parts, folder, tiny):
    python = list(itertools.product([in_python], counts, SIZES))
    commands = [(by_command, counts[-1], sample) for sample in ("nearest", "box-mean")[: 2 - tiny]]
    for layout, chunks in LAYOUTS.items() if {"local", "s3"} & parts else ():
        path, remote = f"{folder}/run.zarr", f"s3://{servers.BUCKET}/{days}-{layout}.zarr"
        measured(write_zarr, path, days, chunks)
        if "local" in parts:
            yield from compare(f"Zarr, {layout}", path, python + commands * (layout == "slabs"), folder)
        if "s3" in parts and (layout == "tiles" or not tiny):
            measured(upload, path, remote)
            yield from compare(f"Zarr on S3, {layout}", remote, python, folder)
        shutil.rmtree(path)
    for label, encoding in NETCDF.items() if "netcdf" in parts else ():
        (months := folder / "months").mkdir()
        measured(write_months, months, days, encoding)
        yield from compare(label, f"{months}/*.nc", python + commands * (bool(encoding) or not tiny), folder)
        shutil.rmtree(months)


def summarise(found):
    table = pd.DataFrame(found, columns=["days", "input", "interface", "ratio", "floor", "own", "peer"])
    columns = ["cases", "times faster: geometric mean", "least", "points over decoding: geometric mean", "most"]
    heading("Extraction in short", "input", "interface", "days", *columns, "most MB", "peer's most MB")
    for (what, interface, days), rows in table.groupby(["input", "interface", "days"]):
        ratios, floors = rows["ratio"], rows["floor"].dropna()
        over = (gmean(floors), floors.max()) if len(floors) else ("", "")
        row(what, interface, days, len(rows), gmean(ratios), ratios.min(), *over, *rows[["own", "peer"]].max())


def write_linked(path, days):
    """A store whose chunks are links to one file for each variable."""
    run_of(days, LAYOUTS["slabs"]).to_zarr(path, zarr_format=2, compute=False)
    for name in NAMES:
        array = zarr.open_array(f"{path}/{name}")
        array[:248] = run_of(31, -1)[name].values
        for step in range(1, array.cdata_shape[0]):
            Path(path, name, f"{step}.0.0").hardlink_to(Path(path, name, "0.0.0"))


def on_limited_worker(path):
    """The peak of a worker that takes 1000 boxes, and that Dask would restart at its memory limit."""
    from distributed import Client, LocalCluster

    options = {"n_workers": 1, "threads_per_worker": CPU_COUNT, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(memory_limit=f"{LIMIT_MB} MB", **options) as cluster, Client(cluster) as client:
        workers, result = set(client.nthreads()), with_downwind(path, stations_of(1000), "box-mean")
        peak = max(client.run(own_peak).values()) / 1e6
        assert set(client.nthreads()) == workers and peak < LIMIT_MB, peak
    np.testing.assert_allclose(result.a[:, 31:62], result.a[:, :31], equal_nan=False)
    return peak


def main():
    flags = parser(__doc__)
    flags.add_argument("--only", choices=["local", "s3", "netcdf", "limit"], action="append")
    flags.add_argument("--small", action="store_true", help="leave out the larger input")
    options = flags.parse_args()
    logging.getLogger("downwind").setLevel(logging.ERROR)
    parts = set(options.only or ["local", "s3", "netcdf", "limit"])
    sizes = [8] if options.tiny else [73] if options.small else [73, 730]
    if not shutil.which("cdo"):
        print("CDO is not installed, and is left out.")
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder, found = Path(scratch), []
        if "s3" in parts and (servers.TOOLS / "weed").exists():
            os.environ.update(stack.enter_context(servers.S3(folder / "s3")).environment)
        elif "s3" in parts:
            print("S3 is left out: `make servers` installs its server.")
            parts.remove("s3")
        with dask.config.set(scheduler="synchronous"):  # so that neither side's imports are timed
            write_zarr(f"{folder}/warm.zarr", 2, -1)
            for way, count in itertools.product((with_downwind, with_xarray), (2, 500)):
                way(f"{folder}/warm.zarr", stations_of(count), "box-mean")
        for days in sizes if parts - {"limit"} else []:
            title = f"{len(NAMES)} variables on T63, {days} days at 3-hourly steps, on {CPU_COUNT} cores"
            heading(title, "input", "interface", "stations", "sample", "faster peer", *BESIDE, "over decoding alone")
            counts = (3,) if options.tiny else (30, 1000)
            found += [(days, *case) for case in all_cases(days, counts, parts, folder, options.tiny)]
        if found:
            summarise(found)
        if "limit" in parts:
            heading(
                f"1000 boxes on one worker limited to {LIMIT_MB} MB", "days", "store, MB", "seconds", "its peak, MB"
            )
            for days in (62,) if options.tiny else (365, 3650):
                measured(write_linked, path := f"{folder}/linked-{days}.zarr", days)
                cost = measured(on_limited_worker, path)
                row(days, len(NAMES) * days * 8 * LAT.size * LON.size * 4e-6, cost.seconds, cost.answer)


if __name__ == "__main__":
    main()
