"""Sorts many NewRows in short steps, since one long sort would hold up every other thread."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from wheelcron._model.rows import NewRow, Plain
from wheelcron._store.drivers.database import in_chunks
from wheelcron._store.rows import getter

_MOST_RUNS = 200
_SAMPLES_IN_CHUNK = 25
_id_of = getter(NewRow, "id")


def chunks_by_id(rows: list[Plain], size: int) -> Iterator[list[Plain]]:
    """All of the rows in the order of their ids, in chunks of at most `size`."""
    run_size = max(size, len(rows) // _MOST_RUNS)
    runs = [sorted(some, key=_id_of) for some in in_chunks(rows, run_size)]
    if len(runs) <= 1:
        yield from runs
        return
    # Every run is cut at the same ids, and the pieces between two cuts are merged.
    step = max(size // _SAMPLES_IN_CHUNK, 1)
    samples = sorted(_id_of(row) for run in runs for row in run[::step])
    cuts = samples[_SAMPLES_IN_CHUNK::_SAMPLES_IN_CHUNK]
    places = [[0, *(bisect_left(run, id, key=_id_of) for id in cuts), len(run)] for run in runs]
    ready: list[Plain] = []
    for spans in zip(*map(pairwise, places), strict=True):
        for run, (first, end) in zip(runs, spans, strict=True):
            ready += run[first:end]
        ready.sort(key=_id_of)
        while len(ready) >= size:
            yield ready[:size]
            del ready[:size]
    if ready:
        yield ready
