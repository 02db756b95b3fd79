"""One real run of a small synthetic study, which many tests look at."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

import downwind

SECRET = "s3cr3t-that-must-reach-no-file"


@dataclass(frozen=True)
class Finished:
    study: Path
    output: Path
    printed: str
    trace: Path | None
    """Each network call of the run and of all its processes, where strace is installed."""


def command(*arguments, prefix=(), env=None, cwd=None):
    return subprocess.run(
        [*prefix, sys.executable, "-m", "downwind", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        cwd=cwd,
    )


def small_study(folder, **settings):
    path = downwind.demo(folder, training_years=2, members=2, years=1, stations=2, sizes=False)
    study = yaml.safe_load(path.read_text())
    study["scenarios"].pop("deep-cut")
    small = {"methods": ["ridge", "xgboost", "extra_trees"], "uncertainty": {"refits": 3}, "split": {"folds": 3}}
    path.write_text(yaml.safe_dump(study | small | {"analysis": {"shap_days": 8}} | settings, sort_keys=False))
    return path


def run_small_study(folder):
    study, trace = small_study(folder / "world"), folder / "network.trace" if shutil.which("strace") else None
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    prefix = (
        ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-e", "signal=none", "-o", trace] if trace else []
    )
    # Without the tests' own settings, so that the product has to make them.
    unset = [
        "env",
        "-uAWS_EC2_METADATA_DISABLED",
        "-uMLFLOW_DISABLE_TELEMETRY",
        "-uMLFLOW_MODEL_CATALOG_URI",
        "-uCI",
        "-uPYTEST_CURRENT_TEST",
    ]
    if subprocess.run(["sh", "-c", "unshare --net ip link set lo up"], capture_output=True).returncode == 0:
        prefix = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *prefix]
    done = command("run", study, prefix=[*unset, *prefix], env={"AWS_SECRET_ACCESS_KEY": SECRET})
    assert done.returncode == 0, done.stderr
    return Finished(study, study.parent / "results" / "demo", done.stdout + done.stderr, trace)
