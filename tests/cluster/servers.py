"""Real servers on loopback, which a test can stop and start again."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools" / "servers" / "bin"
BUCKET = "downwind"


def program(name):
    """The path of a program that install.sh provides. Without it the test is skipped, except in CI."""
    if not (TOOLS / name).exists():
        stop = pytest.fail if os.environ.get("DOWNWIND_REQUIRE_SERVERS") == "1" else pytest.skip
        stop(f"{name} is not installed: run `make servers`")
    return str(TOOLS / name)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_for(condition, what, seconds=180, pause=0.2):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}")
        time.sleep(pause)
    return value


def answers(url):
    try:
        return urllib.request.urlopen(url, timeout=5).status == 200
    except OSError:
        return False


class Server:
    """A process with its children. As a context manager, it is ready on entry and gone on exit."""

    def __init__(self, command, log, ready=lambda: True, **options):
        self.command, self.log, self.ready, self.options = [str(part) for part in command], Path(log), ready, options
        self.process = None

    def start(self):
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self.process = psutil.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.options)
        try:
            wait_for(lambda: self.process.poll() is not None or self.ready(), f"the server that logs to {self.log}")
            assert self.process.poll() is None, self.log.read_text()[-3000:]
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        """Kill it, as a crash would."""
        if self.process.poll() is None:
            for process in [self.process, *self.process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class S3(Server):
    """SeaweedFS, with one bucket. `environment` is what a client needs."""

    def __init__(self, folder):
        import boto3
        import botocore.config

        names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": secrets.token_hex(8),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        url, key, secret, region = self.environment.values()
        self.storage_options = {"endpoint_url": url, "key": key, "secret": secret}
        once = botocore.config.Config(retries={"total_max_attempts": 1}, read_timeout=5)
        self.client = boto3.Session(key, secret, region_name=region).client("s3", endpoint_url=url, config=once)
        folder.mkdir(parents=True, exist_ok=True)
        user = {"name": "test", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        command = [program("weed"), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=40"]
        command += ["-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0"]
        command += [f"-{name}={port}" for name, port in ports.items()]
        self.ports = ports
        one_volume = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # or the first writes wait 15 s for six more
        super().__init__(command, folder / "log", self._takes_writes, cwd=folder, env=os.environ | one_volume)

    def stop(self):
        super().stop()
        for port in self.ports.values():
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()

    def _takes_writes(self):
        import botocore.exceptions

        with contextlib.suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            return self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")


@contextlib.contextmanager
def postgres():
    """The URL of an empty PostgreSQL database."""
    initdb, (port,), password = program("initdb"), free_ports(1), secrets.token_hex(16)
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses root
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        if user:
            shutil.chown(folder, **user)
        arguments = ["--username=mlflow", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        subprocess.run([initdb, *arguments, "data"], cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        ask = [program("pg_isready"), "--quiet", "--host=127.0.0.1", f"--port={port}"]
        with Server(command, folder / "log", lambda: subprocess.call(ask) == 0, cwd=folder, **user) as server:
            yield f"postgresql+psycopg2://mlflow:{password}@127.0.0.1:{port}/postgres"
            server.process.send_signal(2)  # a kill would leave its shared memory behind
            server.process.wait(30)


class MLflow(Server):
    """A tracking server that keeps its artifacts in S3."""

    def __init__(self, folder, database, s3):
        (port,) = free_ports(1)
        self.url, self.artifacts = f"http://127.0.0.1:{port}", f"{BUCKET}/mlflow-{port}"
        command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
        command += [f"--artifacts-destination=s3://{self.artifacts}"]
        settings = {"MLFLOW_BACKEND_STORE_URI": database, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        environment = os.environ | s3.environment | settings
        super().__init__(command, folder / "log", lambda: answers(f"{self.url}/health"), env=environment, cwd=folder)
