"""Ray Tune: one Tune trial for each of our trials, on actors that are reused."""

import io
import logging
import os
import secrets
import signal
import socket
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any, Protocol

from tenacity import Retrying, retry_if_exception_message, stop_after_attempt

from downwind.engines.dask import ONE_THREAD, REUSED_MEMORY, SHARE, local_workers, other_code
from downwind.engines.network import environment, quiet_ray
from downwind.engines.progress import progress, say
from downwind.errors import DownwindError, InputError
from downwind.storage import code_version, expect_servers

OBJECT_STORE_BYTES = 200_000_000
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # a run resumes from our own keys, not from Tune's state
    "TUNE_WARN_THRESHOLD_S": "86400",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # the queue below sets the limit
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_DEDUP_LOGS": "0",  # or Ray holds back repeated notices, and prints them as it ends
    "RAY_worker_niceness": "0",  # at the default of 15, trials starve on a shared machine
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
LOCAL_SETTINGS = (
    ONE_THREAD
    | REUSED_MEMORY
    | {
        "RAY_enable_worker_prestart": "0",  # Tune's actors cannot use such workers
        "RAY_prestart_worker_first_driver": "0",
        "RAY_enable_metrics_collection": "0",
        "RAY_task_events_report_interval_ms": "0",
    }
)


class _Ended(Exception):
    """Carries a job's error out of Tune."""


class Job(Protocol):
    @property
    def label(self) -> dict[str, str]: ...

    def __call__(self) -> Any: ...


@contextmanager
def _ray(address: str | None) -> Iterator[None]:
    os.environ.update(TUNE_SETTINGS)
    own_address = "127.0.0.1" if address is None else None if address == "auto" else _reach(address)
    if address is None and not Path("~/.ray/auth_token").expanduser().exists():
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # or Ray would write that file, and say so
    quiet_ray(own_address)
    import ray

    if ray.is_initialized():
        yield
        return
    options: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    on_termination = signal.getsignal(signal.SIGTERM)
    with ExitStack() as stack:
        stack.callback(_handle_sigterm, on_termination)
        if address is None:
            stack.enter_context(environment(LOCAL_SETTINGS))
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True))
            options |= {"num_cpus": local_workers(), "object_store_memory": OBJECT_STORE_BYTES}
            options |= {"_node_ip_address": own_address, "_temp_dir": scratch if len(scratch) < 35 else None}
            options |= {"include_dashboard": False}
        try:
            if address and own_address:
                stack.enter_context(_joined(address, own_address))
            stack.callback(ray.shutdown)
            # Ray gives its node 30 s to start, which a busy machine can miss.
            slow_start = retry_if_exception_message(match=".*timed out during startup")
            Retrying(retry=slow_start, stop=stop_after_attempt(3), reraise=True)(
                ray.init, address or "local", **options
            )
        except Exception as error:  # Ray raises the bare class too
            raise DownwindError(f"Cannot use Ray at {address or 'this machine'}: {error}") from None
        _handle_sigterm(on_termination)
        yield


def _handle_sigterm(handler: Any) -> None:
    """Ray's start sets a handler that prints a stack, and its end leaves none. Only the main thread can undo that."""
    with suppress(ValueError, TypeError):
        signal.signal(signal.SIGTERM, handler)


def _reach(address: str) -> str:
    """This machine's IP address on the way to a Ray head. Ray itself would try a wrong head for many minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not (host and port.isdigit()):
        raise InputError(f'--ray takes the head\'s HOST:PORT, such as head:6379, or "auto", but got "{address}".')
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=20) as connection:
            return connection.getsockname()[0]
    except (OSError, OverflowError) as error:
        raise DownwindError(f"Cannot reach Ray at {address}: {error}. Check the head's address and port.") from None


@contextmanager
def _joined(address: str, own_address: str) -> Iterator[None]:
    """A driver needs a Ray node beside it. Where there is none, start one that takes no work and ends with us."""
    from ray._private import node, parameter, services
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    if services.find_node_ids() & {one.hex() for one in GcsClient(address).get_all_node_info(timeout=30)}:
        yield
        return
    settings = parameter.RayParams(
        gcs_address=address,
        node_ip_address=own_address,
        num_cpus=0,
        num_gpus=0,
        object_store_memory=OBJECT_STORE_BYTES,
    )
    own = node.Node(settings, head=False)
    try:
        own.check_version_info()
        yield
    finally:
        own.kill_all_processes(check_alive=False, allow_graceful=True)


def tune(jobs: Sequence[Job], address: str | None, description: str) -> list[Any]:
    """Each job's result, in order. A job whose process died three times gives a DownwindError in its place.

    An exception that a job raises, or an OSError that it returns, would meet the others too, and so ends them all.
    """
    results: list[Any] = [DownwindError("its worker process died three times")] * len(jobs)
    if not jobs:
        return results
    with progress(description, len(jobs)) as advance, _ray(address), tempfile.TemporaryDirectory() as scratch:
        import ray
        from ray import tune

        packed = [ray.cloudpickle.dumps(job) for job in jobs]
        labels = [{"index": index, **job.label} for index, job in enumerate(jobs)]
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            tuner = tune.Tuner(
                tune.with_parameters(_trainable(remote=bool(address)), jobs=packed),
                tune_config=tune.TuneConfig(
                    search_alg=_queue(labels, spare=int(bool(address))),
                    scheduler=_no_stealing(),
                    num_samples=len(jobs),
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    storage_path=scratch,
                    verbose=0,
                    callbacks=[_collector(results, advance)],
                    failure_config=tune.FailureConfig(max_failures=2),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            )
            try:
                tuner.fit()
            except _Ended as ended:
                if address and isinstance(ended.args[0], FileNotFoundError):
                    raise DownwindError(f"A Ray worker misses a file: {ended.args[0]}\n{SHARE}") from None
                raise ended.args[0] from None
    return results


def _queue(labels: Sequence[dict[str, Any]], spare: int) -> Any:
    """Hands out the trials in order, one for each of the cluster's CPUs, and `spare` more for an autoscaler to see.

    Tune's own grid copies every point for each trial, and keeps 200 requests for actors waiting.
    """
    import ray
    from ray.tune.search import Searcher

    class Queue(Searcher):
        begun = ended = 0
        cpus, counted = -1, float("-inf")

        def suggest(self, trial_id: str) -> dict[str, Any] | None:
            if time.monotonic() > self.counted + 1:  # workers come and go
                earlier, self.cpus = self.cpus, int(ray.cluster_resources().get("CPU", 0))
                self.counted = time.monotonic()
                if earlier and not self.cpus:
                    say("Waiting for a Ray worker")
            if self.begun - self.ended >= max(self.cpus + spare, 1):
                return None
            self.begun += 1
            return {"job": labels[self.begun - 1]}

        def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
            self.ended += 1

    return Queue(metric="done", mode="max")


def _no_stealing() -> Any:
    """Tune's default gives a free actor to a trial whose own is still starting, and ends that one.

    With short trials, the second actor would then never get to work.
    """
    from ray.tune.schedulers import FIFOScheduler

    class NoStealing(FIFOScheduler):
        def choose_trial_to_run(self, tune_controller: Any) -> None:
            return None

    return NoStealing()


def _trainable(remote: bool) -> type:
    import ray
    from ray import tune

    code = code_version(".")

    class Fitting(tune.Trainable):
        def setup(self, config: dict[str, Any], jobs: Sequence[bytes] = ()) -> None:
            self.jobs = jobs

        def step(self) -> dict[str, Any]:
            try:
                if remote and code_version(".") != code:
                    raise other_code("Ray")
                expect_servers()
                outcome = ray.cloudpickle.loads(self.jobs[self.config["job"]["index"]])()
            except Exception as error:
                return {"outcome": error, "raised": True, "done": True}
            return {"outcome": outcome, "raised": isinstance(outcome, OSError), "done": True}

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            return True

    return Fitting


def _collector(results: list[Any], advance: Callable[[], None]) -> Any:
    from ray import tune

    class Collector(tune.Callback):
        fatal = None

        def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
            results[trial.config["job"]["index"]] = trial.last_result["outcome"]
            if trial.last_result["raised"]:
                self.fatal = trial.last_result["outcome"]
            else:
                advance()

        def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
            if self.fatal is not None:  # only from here does Tune release its actors, and not go on
                raise _Ended(self.fatal)

        def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
            advance()

        def __reduce__(self) -> tuple[type, tuple[()]]:  # Tune saves its callbacks, and a progress bar holds a lock
            return tune.Callback, ()

    return Collector()
