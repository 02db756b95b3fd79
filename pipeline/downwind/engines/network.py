"""Settings that keep Ray and MLflow from contacting anything but the user's own servers."""

import ipaddress
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set some environment variables for a while."""
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(earlier)


def quiet_mlflow() -> None:
    """Call before importing MLflow."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ["MLFLOW_UV_AUTO_DETECT"] = os.environ["MLFLOW_LOG_UV_FILES"] = (
        "false"  # would copy the user's own project
    )
    os.environ.setdefault("MLFLOW_CONFIGURE_LOGGING", "false")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    logging.getLogger("mlflow").setLevel(os.environ["MLFLOW_LOGGING_LEVEL"].upper())
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_RECORD_ENV_VARS_IN_MODEL_LOGGING", "false")


@contextmanager
def first_contact_with_mlflow() -> Iterator[None]:
    """MLflow repeats a request for four minutes. That is right for an outage, but not for a mistyped address."""
    retries = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"
    patient = retries in os.environ or "DOWNWIND_OUTAGE_SECONDS" in os.environ
    with environment({} if patient else {retries: "1"}):
        yield


def quiet_ray(own_address: str | None) -> None:
    """Call before importing Ray, with this machine's IP address in the cluster if that is known."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_USAGE_STATS_REPORT_URL"] = "http://127.0.0.1:9/"
    if own_address and ipaddress.ip_address(own_address).is_loopback:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # binds to loopback, and asks no resolver for an address
    from ray._private import services
    from ray._private.node import Node

    if own_address:  # even when it is told the address, Ray looks up the route to a public resolver
        services.node_ip_address_from_perspective = lambda address=None: own_address
    # The API server asks three cloud metadata addresses even without a dashboard, and no setting stops it.
    # The monitors of the autoscaler and of logs have nothing to do, and each takes most of a second to start.
    for unused in ("start_api_server", "start_monitor", "start_log_monitor"):
        setattr(Node, unused, lambda *arguments, **options: None)
