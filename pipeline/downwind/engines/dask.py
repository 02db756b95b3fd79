"""A Dask cluster that starts at its first use: a local one on loopback, or the user's."""

import itertools
import logging
import os
import signal
import sys
import threading
import uuid
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from importlib.machinery import ModuleSpec
from typing import Any, Self

from tenacity import Retrying, retry_if_exception_message, stop_after_attempt
from upath import UPath

from downwind.engines.network import environment
from downwind.engines.progress import progress, say
from downwind.errors import DownwindError, InputError
from downwind.storage import code_version, expect_servers, publish

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""There is a worker for each core, so a user's own setting would only make them compete."""
REUSED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20)}
"""Dask's default hands each freed array back to the system, and fetching the pages again takes half of scoring."""
SHARE = "Workers need an --out on S3 or on a file system that they share, and the same AWS_* variables."


def local_workers() -> int:
    """The processes for local work: DOWNWIND_WORKERS, or one for each core that we may use."""
    from dask.system import CPU_COUNT

    wanted = os.environ.get("DOWNWIND_WORKERS") or str(CPU_COUNT)
    if not (wanted.isdecimal() and int(wanted)):
        raise InputError(f'DOWNWIND_WORKERS is "{wanted}", but it must be a whole number above 0.')
    return int(wanted)


@contextmanager
def _script_not_repeated() -> Iterator[None]:
    """A new worker would run the user's script again, unless the main module has this name."""
    main = sys.modules["__main__"]
    earlier, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = earlier


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """The threads and processes that start meanwhile stay so. The driver ends them, and they print no traceback."""
    from multiprocessing import resource_tracker

    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # its start would unblock the signal
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


@contextmanager
def _termination_deferred() -> Iterator[None]:
    """Dask cannot close a cluster that has only half started."""
    handler, received = signal.getsignal(signal.SIGTERM), list[int]()
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        if received:
            signal.raise_signal(signal.SIGTERM)


def _unfinished(dask_scheduler: Any) -> int:
    return sum(task.state in ("waiting", "queued", "processing", "no-worker") for task in dask_scheduler.tasks.values())


def other_code(engine: str) -> InputError:
    """Results are keyed by the driver's code, so a worker with other code would store wrong ones."""
    return InputError(
        f"The {engine} workers do not have this version of Downwind. Install it there, or use `make image`."
    )


def _view(probe: UPath | None) -> tuple[str, bool]:
    return code_version("."), probe is None or probe.exists()


def _patient_workers() -> Any:
    from distributed import WorkerPlugin

    class Patient(WorkerPlugin):
        name = "downwind"

        def setup(self, worker: Any) -> None:
            expect_servers()

    return Patient()


@contextmanager
def _cluster_failures() -> Iterator[None]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    resume = "The same command goes on from where this one stopped."
    try:
        yield
    except KilledWorker:
        raise DownwindError(f"Dask workers keep dying on one task, most likely for lack of memory. {resume}") from None
    except CancelledError, CommClosedError:
        raise DownwindError(f"The connection to the Dask scheduler was lost. {resume}") from None


class Dask:
    """`work` is the folder that the workers of an existing cluster must share with the driver."""

    def __init__(self, address: str | None = None, work: UPath | None = None) -> None:
        self.address, self.work = address, work
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @cached_property
    def client(self) -> Any:
        self._stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")
        client = self._existing() if self.address else self._local()
        client.register_plugin(_patient_workers())
        return client

    @property
    def threads(self) -> int:
        """Asked each time, since workers come and go."""
        return max(sum(self.client.nthreads().values()), 1)

    def _existing(self) -> Any:
        from distributed import Client

        try:
            client = self._stack.enter_context(Client(self.address, timeout=30, set_as_default=False))
        except (OSError, ValueError) as error:
            raise DownwindError(f"Cannot reach the Dask scheduler at {self.address}: {error}") from None
        if not client.nthreads():
            say(f"Waiting for a worker at {self.address}")
        probe = None if self.work is None else self.work / f".{uuid.uuid4().hex}.part"
        if probe is not None:
            publish(probe, "")
        try:
            code, shared = client.submit(_view, probe, pure=False).result()
        except ImportError:
            raise other_code("Dask") from None
        finally:
            if probe is not None:
                probe.unlink()
        if code != code_version("."):
            raise other_code("Dask")
        if not shared:
            raise InputError(f"The Dask workers cannot see {self.work}. {SHARE}")
        return client

    def _local(self) -> Any:
        import dask
        from distributed import Client, LocalCluster

        settings = {
            "logging.distributed": "critical",  # failures reach the driver as exceptions, which logs would only repeat
            "distributed.worker.profile.enabled": False,
            "distributed.nanny.pre-spawn-environ": {},
        }
        self._stack.enter_context(dask.config.set(settings))
        self._stack.enter_context(environment(ONE_THREAD | REUSED_MEMORY))
        self._stack.enter_context(_script_not_repeated())
        lost_worker = retry_if_exception_message(match=".*failed to start")  # a nanny revives only one that has run
        with _deaf_to_ctrl_c(), _termination_deferred():
            cluster = Retrying(retry=lost_worker, stop=stop_after_attempt(3), reraise=True)(
                LocalCluster,
                n_workers=local_workers(),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            self._stack.enter_context(cluster)
        return self._stack.enter_context(Client(cluster, set_as_default=False))

    def compute(self, work: Sequence[Any], description: str) -> list[Any]:
        """The results of some delayed values, in their order."""
        return [result for _, result in sorted(self._finished(work, len(work), description), key=lambda pair: pair[0])]

    def compute_graph(self, delayed: Any, description: str) -> Any:
        """The result of one large graph, with progress in per cent of its tasks unless it is quick."""
        future, shown, most = self.client.compute(delayed), 0, 1
        with suppress(TimeoutError), _cluster_failures():
            return future.result(timeout=3)
        with progress(f"{description} (%)", 100) as advance, _cluster_failures():
            while shown < 100:
                with suppress(TimeoutError):
                    future.result(timeout=1)
                left = 0 if future.done() else self.client.run_on_scheduler(_unfinished)
                most = max(most, left)
                while shown < (100 if future.done() else 99 * (most - left) // most * bool(left)):
                    shown += 1
                    advance()
            return future.result()

    def stream(self, work: Iterable[Any], total: int, description: str) -> Iterator[Any]:
        """The results of `total` delayed values as they finish. Only a few are on the cluster at a time."""
        return (result for _, result in self._finished(work, total, description))

    def _finished(self, work: Iterable[Any], total: int, description: str) -> Iterator[tuple[int, Any]]:
        if not total:
            return
        from distributed import as_completed

        waiting, position = enumerate(work), dict[str, list[int]]()
        with progress(description, total) as advance, _cluster_failures():
            running = as_completed(loop=self.client.loop)

            def fill() -> None:
                room = 2 * max(self.threads, 2)
                for index, delayed in itertools.islice(waiting, max(room - running.count(), 0)):
                    future = self.client.compute(delayed, priority=-index)
                    position.setdefault(future.key, []).append(index)
                    running.add(future)

            fill()
            for future in running:
                result = future.result()
                fill()
                advance()
                yield position[future.key].pop(), result
