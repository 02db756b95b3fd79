"""The synthetic stations: the air that they really have, which the coarse model misses, and what they measure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from downwind.inputs.stations import Station
from downwind.synthetic.atmosphere import CELL_LAT, CELL_LON, LON, Atmosphere, mode_shares, red_noise, winter

PM25 = "PM2.5"
SIZE_RANGES = {"nucleation": (3.0, 7.7), "aitken": (7.7, 50.0), "accumulation": (50.0, 700.0)}
CHANNELS = np.geomspace(3.0, 3.0 * (7.7 / 3.0) ** 6, 25)
"""The edges of the instruments' size channels, in nm."""


@dataclass(frozen=True)
class Site:
    station: Station
    regional: float
    """The share of the cell's pollution that reaches the site."""
    local: float
    """The strength of a source nearby, which the grid cannot resolve."""
    bearing: float
    """The direction of that source, in degrees from north."""
    first_channel: int = 0

    @property
    def cell(self) -> int:
        return int(np.argmin(np.hypot(CELL_LAT - (self.station.lat or 0), CELL_LON - (self.station.lon or 0))))


def _station(name: str, lat: float, lon: float, altitude: float, zone: str, group: str | None = None) -> Station:
    return Station(f"synthetic-{name}", lat, lon, altitude, zone, f"Synthetic {name}", group)


SITES = (
    Site(_station("centre", 28.3, 78.0, 170, "Asia/Kolkata", "synthetic-city"), 1.7, 1.0, 300),
    Site(_station("suburb", 28.1, 78.4, 165, "Asia/Kolkata", "synthetic-city"), 1.5, 0.5, 200, first_channel=5),
    Site(_station("hill", 27.6, 85.6, 620, "Asia/Kathmandu"), 0.8, 0.2, 180),
    Site(_station("coast", 23.4, 89.3, 130, "Asia/Dhaka"), 1.2, 0.5, 20),
)


def true_air(site: Site, air: Atmosphere) -> tuple[np.ndarray, np.ndarray]:
    """The expected PM2.5 (µg m-3) and the numbers in each mode (cm-3) at a site, at the model's steps."""
    here = air.at(site.cell)
    speed = np.hypot(here.u, here.v)
    bearing = np.radians(site.bearing)
    downwind = -(here.u * np.sin(bearing) + here.v * np.cos(bearing)) / (speed + 0.5)
    workday = np.where(air.time.day_of_week < 5, 1.08, 0.8)
    local = (
        site.local * here.carbon_source * workday * (1 + 0.6 * downwind) * 700 / here.mixing_height / (1 + speed / 4)
    )
    stagnation = np.exp(0.15 * winter(air.time)) * (700 / here.mixing_height) ** 0.2 / (1 + 0.03 * here.rain)

    mass, west, north = (air.at(cell).mass() for cell in (site.cell, site.cell - 1, site.cell - LON.size))
    regional = sum(0.7 * mass[kind] + 0.15 * (west[kind] + north[kind]) for kind in ("BC", "OC", "SO4"))
    pm25 = site.regional * regional * stagnation + 14 * local + 0.6 * mass["DU"] + 1.5

    nucleation, aitken, accumulation = here.modes().T
    modes = [
        0.35 * nucleation * np.exp(-0.04 * (here.temperature - 296)) + 500 * local,
        site.regional * aitken + 4000 * local,
        site.regional * accumulation * stagnation + 900 * local,
    ]
    return pm25, np.stack(modes, axis=-1)


def true_means(airs: Iterable[Atmosphere], scales: Mapping[str, float], sites: Sequence[Site] = SITES) -> pd.DataFrame:
    """`scenario,station,target,mean,change_pct`: the true means in the weather of `airs` under each scale of emissions.

    All scenarios get the same weather, so the change from the first has next to no sampling error. A size range is cut
    to what the site's instrument covers.
    """
    rows = []
    for air in airs:
        for scenario, scale in scales.items():
            emitting = air.emitting(scale)
            for site in sites:
                pm25, modes = true_air(site, emitting)
                rows.append((scenario, site.station.id, PM25, pm25.mean()))
                for target, (low, high) in SIZE_RANGES.items():
                    if (lowest := max(low, CHANNELS[site.first_channel])) < high:
                        number = modes.mean(axis=0) @ mode_shares(np.array([lowest, high]))
                        rows.append((scenario, site.station.id, target, number.item()))
    table = pd.DataFrame(rows, columns=["scenario", "station", "target", "mean"])
    table = table.groupby(["scenario", "station", "target"], sort=False, as_index=False).mean()
    reference = table.groupby(["station", "target"])["mean"].transform("first")
    return table.assign(change_pct=100 * (table["mean"] / reference - 1))


def measure(site: Site, air: Atmosphere, rng: np.random.Generator) -> tuple[pd.Series, pd.DataFrame]:
    """Hourly PM2.5, and dN/dlog10Dp by diameter in nm, with noise of mean 1 and with gaps; times are UTC."""
    hours = pd.date_range(air.time[0], f"{air.time[-1].year}-12-31 23:00", freq="h")
    steps, middles = (air.time - hours[0]) / pd.Timedelta(hours=1), np.arange(len(hours)) + 0.5
    expected = np.stack([np.interp(middles, steps, values) for values in np.column_stack(true_air(site, air)).T], 1)
    daily, hourly = np.array([0.24, 0.5, 0.28, 0.22]), 0.15
    noise = daily * red_noise(rng, len(hours), 4, 30) + hourly * rng.standard_normal(expected.shape)
    measured = expected * np.exp(noise - (daily**2 + hourly**2) / 2)

    edges = CHANNELS[site.first_channel :]
    density = measured[:, 1:] @ mode_shares(edges) / np.diff(np.log10(edges))
    sizes = pd.DataFrame(density, hours, [f"{middle:.2f}" for middle in np.sqrt(edges[:-1] * edges[1:])])
    return pd.Series(measured[:, 0], hours)[_working(rng, len(hours))], sizes[_working(rng, len(hours))]


def _working(rng: np.random.Generator, hours: int) -> np.ndarray:
    """The hours in which an instrument works: it drops single hours, and fails for days a few times a year."""
    working = rng.random(hours) > 0.03
    for start in rng.integers(hours, size=hours // 2500):
        working[start : start + rng.integers(24, 14 * 24)] = False
    return working
