"""Time and peak memory to read ten million rows of synthetic hourly observations.

Usage: python benchmarks/observations.py [--tiny]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from downwind.stages.obs import obs

ZONE = "UTC+8"
CASES = (
    ("long.csv", "native", None, "CSV: station, time, variable, value, units"),
    ("long.csv", "daily", None, "the same, to local days"),
    ("long.csv", "native", "out.csv", "the same, with every row written again as CSV"),
    ("european.csv", "daily", None, "CSV with semicolons, decimal commas and 31.01.2020 13:00"),
    ("long.parquet", "daily", None, "Parquet"),
)


def write(folder: Path, stations: int, days: int) -> float:
    """Write the same values in each form, and return their mean."""
    hours = pd.date_range("2015-01-01", periods=24 * days, freq="h")
    values = np.random.default_rng(0).lognormal(3, 0.7, stations * len(hours)).round(4)
    hour = np.tile(np.arange(len(hours)), stations)
    station = pa.array([f"ST{i:04}" for i in range(stations)]).take(np.repeat(np.arange(stations), len(hours)))
    columns = {
        "station": station,
        "time": pa.array(hours.strftime("%Y-%m-%d %H:%M:%S")).take(hour),
        "variable": pa.repeat("PM2.5", len(values)),
        "value": values,
        "units": pa.repeat("ug m-3", len(values)),
    }
    pyarrow.csv.write_csv(pa.table(columns), folder / "long.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
    pyarrow.parquet.write_table(pa.table(columns | {"time": hours.to_numpy()[hour]}), folder / "long.parquet")
    european = {
        "Station": station,
        "Datum": pa.array(hours.strftime("%d.%m.%Y %H:%M")).take(hour),
        "PM2.5": pd.Series(pa.array(values).cast(pa.string()), dtype="str").str.replace(".", ","),
    }
    options = pyarrow.csv.WriteOptions(delimiter=";", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(european), folder / "european.csv", options)
    return float(values.mean())


def read(path: Path, frequency: str, output: str | None) -> tuple[int, float, float, float, float]:
    """Rows, their mean, wall and CPU seconds, and the process's peak memory in GB."""
    wall, cpu = time.perf_counter(), time.process_time()
    table = obs(path, output and path.with_name(output), variable="PM2.5", timezone=ZONE, frequency=frequency)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return len(table), table["value"].mean(), time.perf_counter() - wall, time.process_time() - cpu, peak


def main() -> None:
    stations, days = (4, 30) if "--tiny" in sys.argv else (400, 1042)
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        mean = fresh.submit(write, Path(folder), stations, days).result()
        print(f"| {stations * days * 24:,} rows | seconds | CPU seconds | peak GB |\n|---|---|---|---|")
        for name, frequency, output, label in CASES:
            rows, found, wall, cpu, peak = fresh.submit(read, Path(folder, name), frequency, output).result()
            assert rows == stations * days * (24 if frequency == "native" else 1), (label, rows)
            assert abs(found / mean - 1) < 1e-9, (label, found, mean)
            print(f"| {label} | {wall:.1f} | {cpu:.1f} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()
