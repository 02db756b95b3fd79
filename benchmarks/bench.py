"""Run benchmarks, and fail if any of them finds that its answers disagree.

    python benchmarks/bench.py [--tiny] [NAME...]

By default: the speed benchmarks of docs/performance.md, one after another. With --tiny: every benchmark, on its least
input and side by side, so the times mean nothing.
"""

import os
import platform
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from measuring import parser

FOLDER = Path(__file__).parent
SPEED = ("searches", "overhead", "extraction", "scoring", "growth", "rerun", "explanations", "observations")
SYNTHETIC = ("scenario_coverage", "response", "deep")
ON_REAL_DATA = ("skill", "intervals", "pooling")
EVERY = (*SPEED, *SYNTHETIC, *ON_REAL_DATA)


def passes(name, tiny):
    start = time.perf_counter()
    command = [sys.executable, FOLDER / f"{name}.py", *["--tiny"] * tiny]
    done = subprocess.run(command, stdout=subprocess.PIPE if tiny else None, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        print(done.stdout or "", done.stderr[-5000:], sep="\n", flush=True)
    print(f"{name}: {'FAILED' if done.returncode else 'agrees'} ({time.perf_counter() - start:.0f} s)", flush=True)
    return not done.returncode


def main():
    flags = parser(__doc__)
    flags.add_argument("names", nargs="*", metavar="NAME", help=", ".join(EVERY))
    options = flags.parse_args()
    for name in set(options.names).difference(EVERY):
        flags.error(f'there is no benchmark "{name}"')
    names = options.names or (EVERY if options.tiny else SPEED)
    if names is EVERY and not os.environ.get("DOWNWIND_DATA"):
        print(f"Left out, since DOWNWIND_DATA names no folder of real data: {', '.join(ON_REAL_DATA)}")
        names = (*SPEED, *SYNTHETIC)
    cores, memory = psutil.cpu_count(), psutil.virtual_memory().total / 2**30
    print(f"{cores} cores, {memory:.0f} GiB, {platform.machine()}, Python {platform.python_version()}", flush=True)
    with ThreadPoolExecutor(min(cores, 4) if options.tiny else 1) as pool:
        sys.exit(not all(list(pool.map(lambda name: passes(name, options.tiny), names))))


if __name__ == "__main__":
    main()
