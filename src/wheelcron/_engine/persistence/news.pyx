"""What rows of the journal say of each entry's last run: see _store/last_runs.py.

A store keeps that run as a record of the ledger, without its id.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memcmp, memcpy

from wheelcron._engine.last_runs cimport ends_in_failure, has_run, kept_text
from wheelcron._engine.ledger cimport OK, Record, record_at, size_of
from wheelcron._engine.persistence.journal cimport SavedProgress, progress_size

NO_RUN = b"\0"  # in place of a record, for an entry whose runs have been forgotten
cdef tuple FORGOTTEN = (NO_RUN, 0, (), True)


def read_news(bytes progress not None, bytes records not None, dict news not None, only=None):
    """Adds one row of the journal to `news`, which has the plain form of a News for each id.

    No run starts before the store has its entry's progress. So if a row says that an entry is
    gone, all of its records are of that entry, and not of one that has taken the id since.
    """
    cdef Py_ssize_t offset = 0
    cdef const Record* record
    cdef const SavedProgress* saved
    while offset < len(records):
        record = record_at(records, offset)
        offset += size_of(record)
        if has_run(record):
            id = PyBytes_FromStringAndSize(<const char*>(record + 1), record.id_size)
            if only is None or id in only:
                news[id] = after_run(news, id, record)
    offset = 0
    while len(progress) - offset >= <Py_ssize_t>sizeof(SavedProgress):
        saved = <const SavedProgress*>(<char*>progress + offset)
        offset += progress_size(saved)
        if offset <= len(progress) and (saved.ended or not saved.since):
            id = PyBytes_FromStringAndSize(<const char*>(saved + 1), saved.id_size)
            if only is None or id in only:
                news[id] = FORGOTTEN


def pack_run(row):
    """Takes a RunRow."""
    _, tenant, at, nonce, started, finished, attempt, outcome, text, _, will_retry = row
    cdef bytes owner = tenant.encode()
    cdef Record record = Record(
        at, nonce, started, finished, 1, 0, 0, len(owner), attempt, outcome, will_retry
    )
    return packed(record, owner, text.encode())


cdef tuple after_run(dict news, bytes id, const Record* record):
    cdef const char* tenant = <const char*>(record + 1) + record.id_size
    cdef bytes run = packed(record[0], tenant, (tenant + record.tenant_size)[:record.text_size])
    if record.outcome == OK:
        return run, record.finished, (), True
    earlier, success, failures, is_whole = news.get(id) or (run, 0, (), False)
    if not has_tenant(earlier, tenant, record.tenant_size):
        success, failures, is_whole = 0, (), True
    if ends_in_failure(record):
        failures = failures or []
        failures.append(record.finished)
    return run, success, failures, is_whole


cdef bint has_tenant(bytes run, const char* tenant, Py_ssize_t size) noexcept:
    cdef const Record* record = <const Record*><char*>run
    if len(run) < <Py_ssize_t>sizeof(Record) or record.tenant_size != size:
        return False
    return memcmp(record + 1, tenant, size) == 0


cdef bytes packed(Record record, const char* tenant, bytes text):
    text = kept_text(record.outcome, text)
    record.id_size, record.text_size = 0, len(text)
    cdef bytes run = PyBytes_FromStringAndSize(NULL, size_of(&record))
    memcpy(<char*>run, &record, sizeof(Record))
    memcpy(<char*>run + sizeof(Record), tenant, record.tenant_size)
    memcpy(<char*>run + sizeof(Record) + record.tenant_size, <char*>text, len(text))
    return run
