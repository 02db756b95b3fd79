"""A tiny synthetic world with fitted models, and a Dask cluster of one thread in this process."""

import time

import pytest
from distributed import LocalCluster

from downwind.engines.dask import Dask
from downwind.synthetic.world import demo
from scenarios.fitting import fitted


@pytest.fixture(scope="session")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    local = LocalCluster(1, threads_per_worker=1, processes=False, protocol="tcp", **options)

    class Drained(Dask):
        """After an error, other tasks may still be in the netCDF library, which crashes if a test enters it too."""

        def _finished(self, *arguments):
            try:
                yield from super()._finished(*arguments)
            finally:
                self.client.submit(int, pure=False).result()  # so the scheduler has all that was sent before
                while local.workers[0].state.executing_count or any(
                    task.state in ("waiting", "queued", "processing") for task in [*local.scheduler.tasks.values()]
                ):
                    time.sleep(0.01)

    with local, Drained(local.scheduler_address) as dask:
        yield dask


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return demo(tmp_path_factory.mktemp("world"), training_years=2, members=2, years=1, stations=3, sizes=False)


@pytest.fixture(scope="session")
def models(world, tmp_path_factory):
    return fitted(world, tmp_path_factory.mktemp("models"))
