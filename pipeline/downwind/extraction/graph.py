"""The Dask graph of an extraction: few tasks, cut where the chunks are."""

import itertools
import math
import uuid
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from downwind.extraction.reduction import Job, finish, reduce_span, tails
from downwind.inputs.grid_values import chunk_starts, time_chunk

TASK_BYTES = 64 * 2**20
"""Decoded bytes that make a task worth its overhead."""
RESULT_BYTES = 64 * 2**20
"""The most that a task should hold as its result."""
SPAN_BYTES = 4 * RESULT_BYTES
"""The same for one span of all jobs, whose results are written together."""
MOST_SPANS = 64
"""Tasks for one job, unless their results would be too large."""


def lazy_outputs(jobs: Sequence[Job]) -> list[list[da.Array]]:
    """Each output of each job, by (station, period)."""
    token = uuid.uuid4().hex
    plan = f"plan-{token}"
    layers: dict[str, Any] = {plan: {plan: DataNode(plan, list(jobs))}}  # sent once, however many tasks there are
    least = math.ceil(sum(map(_result_bytes, jobs)) / SPAN_BYTES)
    return [
        _lazy_job(job, _cuts(job, least), number, f"{token}{number:x}", plan, layers[plan])
        for number, job in enumerate(jobs)
    ]


def _lazy_job(job: Job, cuts: list[int], number: int, token: str, plan: str, shared: Any) -> list[da.Array]:
    read, tail = f"read-{token}", f"tail-{token}"
    spans = list(itertools.pairwise(cuts))
    reaches = [job.periods.reach(job.steps[first:last]) for first, last in spans]
    # Span i finishes the periods from owned[i] on; earlier spans that reach into them hand over their tails.
    owned = [0, *(first for first, _ in reaches[1:]), len(job.periods.labels)]
    tasks: dict[Any, Task] = {}
    blocks = []
    for i, span in enumerate(spans):
        # Dask queues a producer of data. Otherwise one worker reads ahead of the others, and holds all that it read.
        tasks[read, i] = Task((read, i), reduce_span, TaskRef(plan), number, *span, _data_producer=True)
        if reaches[i][1] > owned[i + 1]:
            tasks[tail, i] = Task((tail, i), tails, TaskRef((read, i)), owned[i + 1])
        if owned[i + 1] > owned[i]:
            earlier = [(tail, j) for j in range(i) if reaches[j][1] > owned[i]]
            blocks.append((owned[i], owned[i + 1], [(read, i), *earlier]))
    arrays = []
    stations = len(job.periods.zones)
    for at, output in enumerate(job.outputs):
        name = f"series-{token}x{at:x}"
        patch = output.patch
        layer: dict[Any, Task] = {}
        for block, (first, last, needs) in enumerate(blocks):
            key = (name, 0, block, *[0] * len(patch))
            layer[key] = Task(key, finish, TaskRef(plan), number, at, List(*map(TaskRef, needs)), first, last)
        graph = HighLevelGraph(
            {plan: shared, read: tasks, name: layer}, {plan: set(), read: {plan}, name: {plan, read}}
        )
        chunks = ((stations,), tuple(last - first for first, last, _ in blocks), *((side,) for side in patch))
        arrays.append(da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), output.dtype)))
    return arrays


def _result_bytes(job: Job) -> int:
    """With the weights, in double precision."""
    return 16 * len(job.periods.labels) * len(job.periods.zones) * sum(math.prod(one.patch) for one in job.outputs)


def _cuts(job: Job, least: int) -> list[int]:
    """Steps that cut a job into some `least` spans: where a chunk begins in every variable, or else in most."""
    count = len(job.steps)
    timed = {name: field for name, field in job.fields.items() if field.steps is not None}
    votes, decoded, known = np.zeros(count, np.int64), 0, dict[Any, np.ndarray]()
    for name, field in timed.items():
        layout = (id(field.rows), id(field.steps), tuple(time_chunk(piece) for piece in field.pieces))
        if layout not in known:
            chunk = np.cumsum(chunk_starts(field))[job.positions(name, job.steps)]
            known[layout] = np.append(True, np.diff(chunk) != 0)
        votes += known[layout]
        piece = field.pieces[0]
        tile = math.prod(size for at, size in enumerate(piece.chunks) if at != piece.time)
        area = math.prod(piece.chunks[at] for at in piece.horizontal)
        decoded += count * 4 * tile * min(len(job.cells(name)), math.ceil(math.prod(field.geometry.shape) / area))
    wanted = max(min(decoded // TASK_BYTES, MOST_SPANS), math.ceil(_result_bytes(job) / RESULT_BYTES), least)
    wanted = 2 ** math.ceil(math.log2(wanted))  # so that the cuts of different jobs coincide
    possible = np.flatnonzero(votes == len(timed))
    if len(possible) < wanted and decoded * wanted < _result_bytes(job) * len(possible):
        possible = np.arange(count)  # many stations on a small grid: reading a chunk again costs next to nothing
    elif len(possible) < wanted and len(known) > 1:
        # Chunks that never line up: cut at the longest ones, and read a short one twice at each cut.
        possible = np.flatnonzero(min(known.values(), key=np.sum))
    even = np.arange(wanted) * count // wanted
    return [*np.unique(possible[np.searchsorted(possible, even).clip(max=len(possible) - 1)]).tolist(), count]
