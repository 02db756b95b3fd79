"""What the speed benchmarks share: their flags, a stopwatch that also follows memory, and one form of table."""

import argparse
import contextlib
import gc
import multiprocessing
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    """Of the processes that were waited for, which Ray's are not."""
    megabytes: float
    """The peak of the resident memory, summed over all processes."""
    answer: Any = None


def parser(description):
    flags = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("--tiny", action="store_true", help="only check that the answers agree")
    return flags


def measured(function, *arguments, **options):
    """The cost of a call in a fork of this process, as in a notebook that has done its imports.

    A fork inherits no threads, so whatever starts some (Dask, s3fs, XGBoost) must be called through here.
    """
    return _watched(lambda: function(*arguments, **options), itself=True)


def commanded(*arguments):
    """The cost of a command, with the start of its interpreter. The answer is what it printed."""

    def run():
        done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout + done.stderr

    return _watched(run, itself=False)


def downwind_command(*arguments):
    return commanded(sys.executable, "-m", "downwind", *arguments)


def own_peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _watched(call, itself):
    """`itself` is whether the fork's own memory counts, beside that of the processes that it starts."""
    context = multiprocessing.get_context("fork")
    results, sender = context.Pipe(duplex=False)

    def timed():
        start = time.perf_counter()
        answer = call()
        seconds, largest = time.perf_counter() - start, own_peak() * itself
        sender.send((seconds, sum(os.times()[:4]), largest, answer))
        _end_joblib_workers()

    gc.freeze()  # or the fork would spend its first collection on copying this process
    child, peak = context.Process(target=timed), 0
    child.start()
    sender.close()
    begun = time.perf_counter()
    while not results.poll(min(0.1 + (time.perf_counter() - begun) / 50, 0.5)):
        assert child.is_alive() or results.poll(), "the measured call failed"
        with contextlib.suppress(psutil.NoSuchProcess):
            own = psutil.Process(child.pid)
            family = own.children(recursive=True) + [own] * itself
            peak = max(peak, sum(process.memory_info().rss for process in family))
    seconds, cpu_seconds, largest, answer = results.recv()
    child.join()
    return Cost(seconds, cpu_seconds, max(peak, largest) / 1e6, answer)


def _end_joblib_workers():
    """They would keep the fork alive for five idle minutes."""
    if multiprocessing.active_children() and (loky := sys.modules.get("joblib.externals.loky")):
        loky.get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def heading(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells):
    print("|", " | ".join(map(_text, cells)), "|", flush=True)


def _text(value):
    if isinstance(value, float):
        return f"{value:,.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


BESIDE = ("Downwind, s", "peer, s", "times faster", "Downwind, MB", "peer, MB")


def beside(own, peer):
    """The cells under `BESIDE`."""
    return own.seconds, peer.seconds, peer.seconds / own.seconds, own.megabytes, peer.megabytes
