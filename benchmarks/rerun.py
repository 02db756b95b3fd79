"""The demo, and the same again with nothing changed.

    python benchmarks/rerun.py [--tiny]

The second run is given the addresses of a Dask scheduler and a Ray head that do not exist, so it fails if it needs one.
"""

import socket
import tempfile
from pathlib import Path

from measuring import downwind_command, heading, measured, parser, row

import downwind

TINY = {"training_years": 2, "members": 1, "years": 1, "stations": 1, "sizes": False}


def main():
    tiny = parser(__doc__).parse_args().tiny
    overrides = ["methods=ridge"] * tiny
    heading("The demo", "run", "interface", "seconds", "MB")
    with tempfile.TemporaryDirectory() as folder, socket.socket() as unused:
        study = measured(downwind.demo, Path(folder, "demo"), **TINY if tiny else {}).answer
        arguments = ["run", study, *(f"--set={override}" for override in overrides)]
        first = downwind_command(*arguments)
        row("first", "command", first.seconds, first.megabytes)
        answer = study.parent / "results/demo/scenarios.csv"
        written = answer.stat().st_mtime_ns

        unused.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{unused.getsockname()[1]}"
        again = downwind_command(*arguments, "--dask", nowhere, "--ray", nowhere)
        row("again", "command", again.seconds, again.megabytes)
        run = downwind.run
        again = measured(lambda: run(study, overrides=overrides, dask=nowhere, ray=nowhere).reused)
        row("again", "Python", again.seconds, again.megabytes)
        assert again.answer and answer.stat().st_mtime_ns == written


if __name__ == "__main__":
    main()
