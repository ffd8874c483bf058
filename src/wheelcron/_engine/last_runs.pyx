"""Each entry's last run, its last success, and how many occurrences in a row have failed.

An entry costs nothing until it runs, and 16 bytes while its runs succeed. Errors and results are
kept apart, up to a bound, and the oldest go first.
"""

from collections import OrderedDict

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawRealloc
from libc.stdint cimport INT32_MAX, INT32_MIN, UINT32_MAX, int64_t, uint32_t
from libc.string cimport memset

cimport cython

from wheelcron._engine.ledger cimport OK

from wheelcron._model.outcomes import FAILURES, mask_of
from wheelcron._model.results import NOT_KEPT

cdef enum:
    LONGEST_ERROR = 2000
    MOST_TEXT_BYTES = 16 * 1024 * 1024
    TEXT_OVERHEAD = 160  # about what Python takes to hold one

cdef int FAILED = mask_of(FAILURES)
cdef bytes FORGOTTEN = b"the scheduler had no room to keep this text; give it a store"


cdef bint is_failure(const Record* record) noexcept:
    return FAILED >> record.outcome & 1


cdef bint ends_in_failure(const Record* record) noexcept:
    return is_failure(record) and record.will_retry != 1  # it may be PAUSED_ENTRY


cdef bint has_run(const Record* record) noexcept:
    """Whether it can be a last run. A lost replica's run has failed, though it has no start."""
    return record.started != 0 or is_failure(record)


cpdef bytes kept_text(int outcome, bytes text):
    """A result stays whole. A long error loses its middle, since a traceback ends in the cause."""
    if outcome == OK or len(text) <= LONGEST_ERROR:
        return text
    head = text[:LONGEST_ERROR // 4].decode(errors="ignore")
    tail = text[len(text) - LONGEST_ERROR * 2 // 3:].decode(errors="ignore")
    return f"{head}\n[...]\n{tail}".encode()


cdef inline bint fits_in_brief(const Record* record) noexcept:
    return (
        record.outcome == OK and record.attempt == 1 and not record.nonce and record.started > 0
        and 0 <= record.finished - record.started <= <int64_t>UINT32_MAX
        and <int64_t>INT32_MIN <= record.started // 1000 - record.at <= <int64_t>INT32_MAX
    )


cdef inline FullRun* full_of(LastRuns runs, const BriefRun* brief) noexcept:
    if brief == NULL or brief.finished >= 0:
        return NULL
    return <FullRun*>runs.full_runs.items - brief.finished


@cython.final
@cython.no_gc
cdef class LastRuns:
    """Entries are named by their indexes in the table."""

    def __cinit__(self):
        self.full_runs, self.texts = Slab(sizeof(FullRun)), OrderedDict()

    def __dealloc__(self):
        cdef uint32_t page
        for page in range(self.page_count):
            PyMem_RawFree(self.pages[page])
        PyMem_RawFree(self.pages)

    cdef int note(self, uint32_t entry, const Record* record, bytes text) except -1:
        cdef BriefRun* brief
        if record.outcome == OK and (self.counts_only or (not text and fits_in_brief(record))):
            if self.full_runs.used:
                self.forget(entry)
            if not self.counts_only:
                self._open(entry)[0] = BriefRun(
                    record.finished, record.finished - record.started,
                    record.started // 1000 - record.at,
                )
            return 0
        if not (ends_in_failure(record) if self.counts_only else has_run(record)):
            return 0
        brief = self._open(entry)
        cdef FullRun* full = self._open_full(brief)
        if record.outcome == OK:
            full.last_success, full.failures = record.finished, 0
        elif ends_in_failure(record) and full.failures < <uint32_t>INT32_MAX:
            full.failures += 1
        if self.counts_only:
            return 0
        if full.record.text_size:
            self._drop_text(-brief.finished)
        text = kept_text(record.outcome, text)
        full.record = record[0]
        full.record.text_size = len(text)
        if text:
            self.texts[-brief.finished] = text
            self.text_bytes += len(text) + TEXT_OVERHEAD
            while self.text_bytes > MOST_TEXT_BYTES:
                self._drop_text(next(iter(self.texts)))
        return 0

    cdef int forget(self, uint32_t entry) except -1:
        cdef BriefRun* brief = brief_at(self, entry)
        cdef FullRun* full = full_of(self, brief)
        if full != NULL:
            if full.record.text_size:
                self._drop_text(-brief.finished)
            self.full_runs.give(-brief.finished)
        if brief != NULL:
            brief.finished = 0
        return 0

    cdef uint32_t failures_of(self, uint32_t entry) noexcept:
        cdef FullRun* full = full_of(self, brief_at(self, entry))
        return 0 if full == NULL else full.failures

    cdef int set_failures(self, uint32_t entry, uint32_t count) except -1:
        self._open_full(self._open(entry)).failures = count
        return 0

    cdef tuple describe(self, uint32_t entry, bytes id, bytes tenant):
        """A LastRow, or None."""
        cdef BriefRun* brief = brief_at(self, entry)
        if brief == NULL or not brief.finished or self.counts_only:
            return None
        cdef FullRun found
        cdef Record* record = &found.record
        cdef bytes text = b""
        if brief.finished < 0:
            found = full_of(self, brief)[0]
            if record.text_size:
                lost = NOT_KEPT + FORGOTTEN if record.outcome == OK else FORGOTTEN
                text = self.texts.get(-brief.finished, lost)
        else:
            memset(&found, 0, sizeof(found))
            record.finished = found.last_success = brief.finished
            record.started = brief.finished - brief.duration
            record.at, record.attempt = record.started // 1000 - brief.delay, 1
        run = (
            id.decode(), tenant.decode(), record.at, record.nonce, record.started, record.finished,
            record.attempt, record.outcome, text.decode().replace("\0", "\\x00"), 1,
            record.will_retry,
        )
        return run, found.last_success, found.failures

    cdef BriefRun* _open(self, uint32_t entry) except NULL:
        """The entries come in pages, so that no turn of the loop has to clear or move them all."""
        cdef BriefRun* brief = brief_at(self, entry)
        if brief != NULL:
            return brief
        cdef uint32_t page = entry // <uint32_t>PAGE_ENTRIES
        cdef BriefRun** grown
        if page >= self.page_count:
            grown = <BriefRun**>PyMem_RawRealloc(self.pages, (page + 1) * sizeof(BriefRun*))
            if grown == NULL:
                raise MemoryError
            memset(grown + self.page_count, 0, (page + 1 - self.page_count) * sizeof(BriefRun*))
            self.pages, self.page_count = grown, page + 1
        self.pages[page] = <BriefRun*>PyMem_RawCalloc(PAGE_ENTRIES, sizeof(BriefRun))
        if self.pages[page] == NULL:
            raise MemoryError
        return brief_at(self, entry)

    cdef FullRun* _open_full(self, BriefRun* brief) except NULL:
        cdef int64_t last_success = brief.finished
        if last_success >= 0:
            brief.finished = -<int64_t>self.full_runs.take()
            full_of(self, brief).last_success = last_success
        return full_of(self, brief)

    cdef int _drop_text(self, uint32_t index) except -1:
        if (text := self.texts.pop(index, None)) is not None:
            self.text_bytes -= len(text) + TEXT_OVERHEAD
        return 0
