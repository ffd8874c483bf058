"""Reads the bytes that a replica writes to the store's journal, and sorts them by shard."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport UINT16_MAX, int64_t, uint8_t, uint64_t

from wheelcron._engine.ledger cimport Record, size_of
from wheelcron._engine.slab cimport Buffer
from wheelcron._engine.table cimport MANUAL, REGULAR

DAMAGED_RUNS = "its unfinished runs are damaged"


def shard_of(bytes id not None):
    return shard_of_name(id, len(id))


def split(list states, list records):
    """Chunks of progress and of records, as {shard: (progress, records)}."""
    cdef list parts = [Buffer() for _ in range(2 * <int>SHARDS)]
    cdef bytes chunk
    cdef Py_ssize_t offset, size
    cdef const SavedProgress* progress
    cdef const Record* record
    cdef int shard
    for chunk in states:
        offset = 0
        while offset < len(chunk):
            progress = <const SavedProgress*>(<char*>chunk + offset)
            shard = shard_of_name(<const char*>(progress + 1), progress.id_size)
            (<Buffer>parts[2 * shard]).write(progress, progress_size(progress))
            offset += progress_size(progress)
    for chunk in records:
        offset = 0
        while offset < len(chunk):
            record = <const Record*>(<char*>chunk + offset)
            size = size_of(record)
            shard = shard_of_name(<const char*>(record + 1), record.id_size)
            (<Buffer>parts[2 * shard + 1]).write(record, size)
            offset += size
    return {
        shard: ((<Buffer>parts[2 * shard]).flush(), (<Buffer>parts[2 * shard + 1]).flush())
        for shard in range(<int>SHARDS)
        if (<Buffer>parts[2 * shard]).size or (<Buffer>parts[2 * shard + 1]).size
    }


def read_progress(bytes chunk not None, dict latest not None, only=None, bint ended=False):
    """Sets latest[id] to (since, due, prev, ended, runs) for each entry in a chunk.

    A reader can ask for less: `only` one id or a set of them, or the entries that have `ended`.
    """
    only = {only} if type(only) is bytes else only
    cdef Py_ssize_t offset = 0
    cdef const SavedProgress* progress
    cdef const char* id
    while offset < len(chunk):
        progress = progress_at(chunk, offset)
        offset += progress_size(progress)
        id = <const char*>(progress + 1)
        if ended and not progress.ended:
            if latest:
                latest.pop(PyBytes_FromStringAndSize(id, progress.id_size), None)
            continue
        name = PyBytes_FromStringAndSize(id, progress.id_size)
        if only is None or name in only:
            PyUnicode_DecodeUTF8(id, progress.id_size, NULL)  # raises if it is damaged
            runs = PyBytes_FromStringAndSize(id + progress.id_size, progress.runs_size)
            latest[name] = progress.since, progress.due, progress.prev, progress.ended, runs


def count_in(bytes runs not None):
    """(series, spent) from the `runs` of an entry's progress; or zeros."""
    cdef Py_ssize_t start = 2 + int.from_bytes(runs[:2], "little")
    cdef const SavedRun* note = <const SavedRun*>(<char*>runs + min(start, len(runs)))
    if len(runs) - start < <Py_ssize_t>sizeof(SavedRun) or note.kind != COUNT_NOTE:
        return 0, 0
    return note.nonce, max(note.at, 0)


def with_count(bytes runs not None, int64_t series, int64_t spent):
    """`runs` with this count in place of any that it has. A count of 0 is not written."""
    cdef Py_ssize_t start = 2 + int.from_bytes(runs[:2], "little")
    cdef SavedRun note = SavedRun(spent, series, 0, 0, 0, 0, COUNT_NOTE, 0)
    cdef bytes rest = runs[start + (sizeof(SavedRun) if count_in(runs) != (0, 0) else 0):]
    if spent:
        rest = (<char*>&note)[:sizeof(note)] + rest
    return (runs[:start] or b"\0\0") + rest if rest else b""


cdef int write_varint(Buffer buffer, int64_t value) except -1:
    """Seven bits to a byte, low ones first, with the sign in the lowest."""
    cdef uint64_t bits = (<uint64_t>value << 1) ^ <uint64_t>(value >> 63)
    cdef uint8_t digits[10]
    cdef int size = 0
    while bits > 0x7F:
        digits[size] = bits & 0x7F | 0x80
        bits >>= 7
        size += 1
    digits[size] = bits
    return buffer.write(digits, size + 1)


cdef int64_t read_varint(const char** place, const char* end) except? -1:
    cdef uint64_t bits = 0
    cdef int shift = 0
    while place[0] < end and shift < 64:
        bits |= <uint64_t>(place[0][0] & 0x7F) << shift
        shift += 7
        place[0] += 1
        if not (place[0] - 1)[0] & 0x80:
            return <int64_t>(bits >> 1) ^ -<int64_t>(bits & 1)
    raise ValueError(DAMAGED_RUNS)


cdef inline bint is_followed(const SavedRun* run, const char* end) noexcept:
    """Whether the next run can go in the same tail."""
    cdef const SavedRun* other = run + 1
    return run.kind == REGULAR and <const char*>other < end and (
        other.kind == REGULAR and other.nonce == run.nonce and other.holder == run.holder
        and other.attempt == run.attempt and other.flags == run.flags
    )


cdef int pack_runs(Buffer runs, Buffer packed) except -1:
    """Appends SavedRuns. A backlog is written whenever its entry changes, so it must be small."""
    cdef const char* end = runs.data + runs.size
    cdef const SavedRun* run = <const SavedRun*>runs.data
    cdef Py_ssize_t start
    cdef int64_t step, wait, count
    while <const char*>run < end:
        start = packed.size
        packed.write(run, sizeof(SavedRun) + run.tail_size)
        while is_followed(run, end):
            step, wait, count = run[1].at - run.at, run[1].not_before - run.not_before, 0
            while is_followed(run, end) and (
                run[1].at - run.at == step and run[1].not_before - run.not_before == wait
            ):
                run += 1
                count += 1
            write_varint(packed, step)
            write_varint(packed, wait)
            write_varint(packed, count)
        (<SavedRun*>(packed.data + start)).tail_size = packed.size - start - sizeof(SavedRun)
        run = <const SavedRun*>(<const char*>(run + 1) + run.tail_size)
    return 0


cpdef bytes unpack_runs(bytes packed):
    """An entry's unfinished runs, checked, with a SavedRun for each."""
    cdef Buffer runs = Buffer()
    cdef Py_ssize_t tenant_end = 2 + int.from_bytes(packed[:2], "little"), room = UINT16_MAX
    cdef const char* place = <char*>packed + min(tenant_end, len(packed))
    cdef const char* end = <char*>packed + len(packed)
    cdef const char* tail_end
    cdef SavedRun run
    cdef int64_t step, wait, count
    runs.write(<char*>packed, place - <char*>packed)
    while place < end:
        if end - place < <Py_ssize_t>sizeof(SavedRun):
            raise ValueError(DAMAGED_RUNS)
        run = (<const SavedRun*>place)[0]
        place += sizeof(SavedRun)
        room -= run.kind <= MANUAL
        if end - place < <Py_ssize_t>run.tail_size or room < 0:
            raise ValueError(DAMAGED_RUNS)
        if run.kind > MANUAL and run.kind != COUNT_NOTE and not (
            SNOOZES_NOTE <= run.kind <= LEFT_OUT_NOTE and room < UINT16_MAX
        ):
            raise ValueError(DAMAGED_RUNS)
        tail_end = place + run.tail_size
        if run.kind == REGULAR:
            run.tail_size = 0
        runs.write(&run, sizeof(run))
        runs.write(place, run.tail_size)
        place += run.tail_size
        while place < tail_end:
            step = read_varint(&place, tail_end)
            wait = read_varint(&place, tail_end)
            count = read_varint(&place, tail_end)
            if not 0 < count <= room:
                raise ValueError(DAMAGED_RUNS)
            room -= count
            for _ in range(count):
                run.at = <uint64_t>run.at + <uint64_t>step
                run.not_before = <uint64_t>run.not_before + <uint64_t>wait
                runs.write(&run, sizeof(run))
    return runs.flush()
