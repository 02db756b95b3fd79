"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LINE_EVERY_SECONDS = 15


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each of `total` steps."""
    started = spoken = time.monotonic()
    done = 0
    if sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        label = bars.TextColumn("{task.description}", markup=False)
        columns = label, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn()
        with bars.Progress(*columns, console=Console(stderr=True)) as display:
            bar = display.add_task(description, total=total)
            yield lambda: display.advance(bar)
        return

    def advance() -> None:
        nonlocal done, spoken
        done += 1
        if done == total or time.monotonic() - spoken > LINE_EVERY_SECONDS:
            spoken = time.monotonic()
            say(f"{description}: {done}/{total} ({spoken - started:.0f} s)")

    say(f"{description}: 0/{total}")
    yield advance
