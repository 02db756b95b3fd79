import numpy as np
import pandas as pd
import pytest
import xarray as xr

from downwind.errors import InputError
from downwind.synthetic.atmosphere import CELL_LON, _carried
from downwind.synthetic.runs import SCENARIOS, World
from downwind.synthetic.sites import SITES, measure, true_air, true_means
from downwind.synthetic.world import demo

TINY = {"training_years": 1, "members": 1, "years": 1, "stations": 1, "sizes": False}


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_second_call_changes_nothing_and_edits_survive(tmp_path):
    study = demo(tmp_path, **TINY)
    study.write_text(study.read_text() + "budget: 0.5\n")
    before = stamps(tmp_path)
    assert demo(tmp_path, **TINY) == study
    with pytest.raises(InputError, match=r"another demo, in which you edited study.yaml. Choose a new folder"):
        demo(tmp_path, seed=1, **TINY)
    assert stamps(tmp_path) == before

    truth = (tmp_path / "truth.csv").read_bytes()
    (tmp_path / "truth.csv").unlink()
    demo(tmp_path, **TINY)
    assert (tmp_path / "truth.csv").read_bytes() == truth
    assert study.read_text().endswith("budget: 0.5\n")


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "study.yaml").write_text("mine")
    with pytest.raises(InputError, match="holds files that are not the demo's"):
        demo(tmp_path, **TINY)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_another_seed_replaces_the_whole_world_and_every_file_is_labelled(tmp_path):
    demo(tmp_path, **TINY | {"stations": 2})
    first = xr.open_zarr(tmp_path / "model/nudged.zarr")["u10"].load()
    demo(tmp_path, seed=1, **TINY)
    assert not first.equals(xr.open_zarr(tmp_path / "model/nudged.zarr")["u10"])
    assert [path.name for path in (tmp_path / "observations").iterdir()] == ["synthetic-centre-pm25.csv"]
    for path in [*tmp_path.rglob("*.csv"), *tmp_path.glob("*.yaml"), *tmp_path.rglob("*.zarr/.zattrs")]:
        assert "synthetic" in path.read_text()[:300].lower(), path


def test_a_west_wind_carries_a_puff_east_at_its_speed():
    added = np.zeros((9, 1, CELL_LON.size))
    added[0, 0, 29] = 1
    wind = np.full((9, CELL_LON.size), 4.0)
    load = _carried(added, np.ones_like(added), wind, 0 * wind, step_hours=3)[-1, 0]
    cells_moved = (load @ CELL_LON / load.sum() - CELL_LON[29]) / 3.75
    assert cells_moved == pytest.approx(4 * 86400 / 390e3, rel=0.001)


def test_measurements_are_noisy_but_average_to_the_truth():
    world = World(training_years=3)
    air, site = world.nudged(), SITES[0]
    pm25, sizes = measure(site, air, world.random("test"))
    truth = true_means([air], SCENARIOS, [site]).set_index(["scenario", "target"])["mean"]["reference"]
    assert pm25.mean() == pytest.approx(truth["PM2.5"], rel=0.06)
    diameters = sizes.columns.astype(float)
    assert sizes.mean()[diameters < 7.7].sum() * np.log10(7.7 / 3) / 4 == pytest.approx(truth["nucleation"], rel=0.1)

    expected = pd.Series(true_air(site, air)[0], air.time).resample("D").mean()
    assert 0.6 < pm25.resample("D").mean().corr(expected) ** 2 < 0.92
    assert 0.85 < len(pm25) / (3 * 8766) < 0.97
