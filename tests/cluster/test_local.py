"""The Dask and Ray clusters that a run starts for itself."""

import json
import os
import subprocess
import sys

import pytest

from downwind.engines.dask import local_workers
from downwind.errors import InputError

START = """
import json, os, signal
import dask
from downwind.engines.dask import Dask
from downwind.engines.tune import tune

def threads():
    import numpy, threadpoolctl
    return max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
"""
ON_DASK = """
def pages_fetched_for_a_hundred_arrays():
    import numpy, resource
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        numpy.ones(2**17)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

with Dask() as cluster:
    asked = [dask.delayed(threads)(), dask.delayed(pages_fetched_for_a_hundred_arrays)()]
    print(json.dumps(cluster.compute(asked, "Asking")))
"""
ON_RAY = """
class Job:
    label = {}
    def __init__(self, dies=False):
        self.dies = dies
    def __call__(self):
        return os._exit(1) if self.dies else threads()

signal.signal(signal.SIGTERM, lambda *_: print(json.dumps(results, default=str)))
results = tune([Job(dies=True), Job(), Job(), Job()], None, "Tuning")
signal.raise_signal(signal.SIGTERM)  # the script's handler must have outlived Ray
"""


def script(text, folder):
    """The output of a script with no `if __name__ == "__main__"`, from a user who asks for many threads."""
    (folder / "script.py").write_text(START + text)
    settings = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2", "DOWNWIND_WORKERS": "1", "HOME": str(folder)}
    done = subprocess.run([sys.executable, folder / "script.py"], env=os.environ | settings, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout), done.stderr.decode()


def test_a_dask_worker_has_one_thread_reuses_its_memory_and_does_not_repeat_the_script(tmp_path):
    threads, pages = script(ON_DASK, tmp_path)[0]
    assert threads == 1
    assert pages < 10 * 256  # each array has 256


@pytest.mark.slow
def test_a_trial_that_keeps_killing_its_worker_fails_alone_and_quietly(tmp_path):
    results, said = script(ON_RAY, tmp_path)
    assert results == ["its worker process died three times", 1, 1, 1]
    assert all(line.startswith("Tuning: ") for line in said.splitlines()), said
    assert "Tuning: 4/4" in said
    assert not (tmp_path / ".ray" / "auth_token").exists()


@pytest.mark.parametrize("text", ["0", "-1", "many"])
def test_a_wrong_number_of_workers_is_refused(text, monkeypatch):
    monkeypatch.setenv("DOWNWIND_WORKERS", text)
    with pytest.raises(InputError, match=f'DOWNWIND_WORKERS is "{text}"'):
        local_workers()
