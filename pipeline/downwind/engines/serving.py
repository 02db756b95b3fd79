"""MLflow's own servers on a study: its interface, and its scoring server around the champions."""

import contextlib
import functools
import os
import socket
import sys
from collections.abc import Mapping
from typing import Any

import pandas as pd
import psutil

from downwind.engines.network import quiet_mlflow
from downwind.engines.pyfunc import TableModel, signature
from downwind.engines.registry import Registered, Registry
from downwind.errors import DownwindError, InputError, some

LABELS = ("station", "target")
CACHED_MODELS = 64


def require_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except (OSError, OverflowError) as error:
        raise DownwindError(f"Cannot listen on {host}:{port}: {error}. Choose another with --port.") from None


def interface(registry: Registry, port: int) -> None:
    """MLflow's interface on this store, until interrupted. None of its processes outlives this call."""
    registry.client  # noqa: B018  (refuses a wrong address, and follows a folder that has moved)
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    command += ["--no-serve-artifacts", f"--default-artifact-root={registry.artifacts}"]
    command += ["--uvicorn-opts=--log-level warning"]
    settings = {"MLFLOW_BACKEND_STORE_URI": registry.uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    settings |= {"MLFLOW_ENABLE_AI_GATEWAY": "false", "PYTHONWARNINGS": "ignore"}
    server = psutil.Popen(command, env=os.environ | settings)
    try:
        if status := server.wait():
            raise DownwindError(f"MLflow's server ended with status {status}.")
    except KeyboardInterrupt:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [server, *server.children(recursive=True)]
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.terminate()
            psutil.wait_procs(family, 10)


class Router(TableModel):
    """Sends each row to the model of its station and target. It looks the alias up for each request.

    Its signature has the labels alone, so that a station called 007 stays text. Each model checks its own columns.
    """

    def __init__(self, registry: Registry, version: str) -> None:
        from mlflow.models import Model

        super().__init__(self._route)
        self.registry, self.version = registry, version
        self.load = functools.lru_cache(CACHED_MODELS)(Registered.load)
        self.metadata = Model(signature=signature([], LABELS))

    def _route(self, table: pd.DataFrame, calendar: str, units: Mapping[str, str]) -> pd.DataFrame:
        from downwind.learning.tabular import predict_table

        if table.empty:
            raise InputError("The table has no rows.")
        if table.columns.has_duplicates:
            raise InputError(f"The table repeats the columns {some(table.columns[table.columns.duplicated()])}.")
        if "target" not in table and len(self.registry.study.targets) == 1:
            table = table.assign(target=next(iter(self.registry.study.targets)))
        if missing := [name for name in (*LABELS, "time") if name not in table or table[name].isna().any()]:
            raise InputError(f"Each row needs a value in the columns {some(missing)}.")
        table, parts = table.reset_index(drop=True), []
        for (station, target), rows in table.groupby([table[name].astype(str) for name in LABELS]):
            model = self.registry.find(station, target, self.version)
            taken = {column.name for column in model.columns}
            own = {name: value for name, value in units.items() if name in taken or name not in table}
            rows = rows.dropna(axis=1, how="all")  # a column that only other rows fill is a missing one
            try:
                result = predict_table(self.load(model), rows, calendar, own)
            except InputError as error:
                raise InputError(f'"{target}" at "{station}": {error}') from None
            result.insert(1, "target", target)
            parts.append(result.assign(version=model.version))
        results = pd.concat(parts).sort_index()
        return results.astype(object).where(results.notna(), None)  # JSON has null, but no NaN


def serve(registry: Registry, version: str, host: str, port: int) -> None:
    """Answer at /invocations until interrupted."""
    quiet_mlflow()
    import uvicorn
    from mlflow.pyfunc import scoring_server

    router: Any = Router(registry, version)  # it has what the server uses of a loaded model: `metadata` and `predict`
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.run(scoring_server.init(router), host=host, port=port, log_level="warning")
