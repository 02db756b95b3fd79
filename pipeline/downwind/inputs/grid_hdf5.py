"""Parts of a netCDF-4 variable. HDF5 lets one thread in at a time, so it does as little of the work as it can."""

from collections.abc import Callable
from functools import partial
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

Box = tuple[slice, ...]
DEFLATED = ([h5py.h5z.FILTER_DEFLATE], [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE])


def part_reader(array: h5py.Dataset, local_path: str | None) -> Callable[[Box], np.ndarray] | None:
    """None for a variable whose compression only the netCDF library has."""
    plan = array.id.get_create_plist()
    filters = [plan.get_filter(at)[0] for at in range(plan.get_nfilters())]
    if not all(map(h5py.h5z.filter_avail, filters)):
        return None
    read: Any = array.__getitem__
    if filters in DEFLATED:
        read = partial(_inflated, array, h5py.h5z.FILTER_SHUFFLE in filters)
    elif local_path and not array.file.userblock_size and (offset := array.id.get_offset()) is not None:
        read = partial(_mapped, array, local_path, offset)

    def checked(box: Box) -> np.ndarray:
        if any(side.stop > size for side, size in zip(box, array.shape, strict=True)):
            raise OSError(f"{array.name[1:]} ends before its time axis does")
        return read(box)

    return checked


def _mapped(array: h5py.Dataset, path: str, offset: int, box: Box) -> np.ndarray:
    """Only what is picked is touched. A mapping for each part keeps earlier pages out of a worker's memory."""
    return np.asarray(np.memmap(path, array.dtype, "r", offset, array.shape))[box]


def _inflated(array: h5py.Dataset, shuffled: bool, box: Box) -> np.ndarray:
    values, chunks = np.empty([side.stop - side.start for side in box], array.dtype), array.chunks
    for part in array.iter_chunks(box):
        corner = tuple(side.start // size * size for side, size in zip(part, chunks, strict=True))
        place = _from(part, [side.start for side in box])
        try:
            skipped, content = array.id.read_direct_chunk(corner)
        except OSError, RuntimeError, MemoryError:  # never written, and so fill values; or damaged, as HDF5 then says
            skipped = True
        if skipped:
            values[place] = array[part]
            continue
        stored = np.frombuffer(isal_zlib.decompress(content, bufsize=values.itemsize * np.prod(chunks)), np.uint8)
        if shuffled:  # all first bytes, then all second ones
            stored = np.stack(list(stored.reshape(values.itemsize, -1)), axis=1)
        values[place] = stored.view(values.dtype).reshape(chunks)[_from(part, corner)]
    return values


def _from(box: Box, origin: Any) -> Box:
    return tuple(slice(side.start - start, side.stop - start) for side, start in zip(box, origin, strict=True))
