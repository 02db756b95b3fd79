"""--dask and --ray on clusters that someone else started."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

import dask
import pytest
from distributed import LocalCluster

from cluster.servers import Server, free_ports
from downwind.engines import dask as engine
from downwind.engines.tune import tune
from downwind.errors import DownwindError, InputError
from downwind.storage import locate

DRIVER = """
import os, sys
from downwind.engines import tune
from downwind.errors import DownwindError, InputError

class Job:
    label = {}
    def __call__(self):
        return os.environ.get("CLUSTER_NAME")

class Reader(Job):
    def __call__(self):
        return open("/only/the/driver/has/this")

with tune._ray(sys.argv[1]):
    try:
        tune.tune([Reader()], sys.argv[1], "Tuning")
    except DownwindError as error:
        print(error)
    print(tune.tune([Job(), Job()], sys.argv[1], "Tuning"))
    tune.code_version = lambda _, driver=os.getpid(): os.getpid() == driver
    try:
        tune.tune([Job()], sys.argv[1], "Tuning")
    except InputError as error:
        print(error)
"""


def test_dask_workers_must_share_the_output_folder_and_the_code(tmp_path, monkeypatch):
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:

        def worker_process(work):
            with engine.Dask(cluster.scheduler_address, locate(work)) as existing:
                return existing.compute([dask.delayed(os.getpid)()], "Asking")

        assert worker_process(tmp_path) == [cluster.workers[0].pid]
        assert not list(tmp_path.iterdir())
        with pytest.raises(InputError, match=r"workers cannot see memory://.*--out on S3"):
            worker_process("memory://only-the-driver-sees-this")
        monkeypatch.setattr(engine, "code_version", lambda _: "edited on the driver")
        with pytest.raises(InputError, match="Dask workers do not have this version of Downwind"):
            worker_process(tmp_path)


def test_a_wrong_ray_address_is_refused_at_once():
    with pytest.raises(DownwindError, match=r"Cannot reach Ray at 127\.0\.0\.1:\d+.*Check the head's address"):
        tune([object()], f"127.0.0.1:{free_ports(1)[0]}", "Tuning")
    with pytest.raises(InputError, match="takes the head's HOST:PORT"):
        tune([object()], "ray://127.0.0.1:10001", "Tuning")


@pytest.mark.slow
def test_trials_run_on_an_existing_ray_cluster_with_the_same_code(tmp_path):
    (port,) = free_ports(1)
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # or the head asks cloud metadata addresses
    quiet = {"HOME": str(tmp_path), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    quiet |= {
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "PYTHONUNBUFFERED": "1",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }
    command = [Path(sys.executable).with_name("ray"), "start", "--block", "--head", f"--port={port}", "--num-cpus=1"]
    command += ["--node-ip-address=127.0.0.1", "--include-dashboard=false", "--object-store-memory=100000000"]
    log, environment = tmp_path / "log", os.environ | quiet
    with Server(command, log, lambda: "runtime started" in log.read_text(), env=environment | {"CLUSTER_NAME": "lab"}):
        driver = [sys.executable, "-c", DRIVER, f"127.0.0.1:{port}"]
        done = subprocess.run(driver, env=environment, capture_output=True, text=True, timeout=240)
    assert "/only/the/driver/has/this'\nWorkers need an --out on S3" in done.stdout, done.stderr
    assert "['lab', 'lab']\nThe Ray workers do not have this version of Downwind" in done.stdout, done.stderr
