from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.allowances cimport Allowances
from wheelcron._engine.calendar_changes cimport Calendars
from wheelcron._engine.edits cimport Edits
from wheelcron._engine.ledger cimport Ledger
from wheelcron._engine.persistence.part cimport Persistence
from wheelcron._engine.ready cimport ReadyQueue
from wheelcron._engine.runs cimport Runs
from wheelcron._engine.table cimport Table
from wheelcron._engine.tenants cimport Tenants
from wheelcron._engine.timers cimport Timers


cdef class Engine:
    cdef readonly Table table
    cdef readonly ReadyQueue ready
    cdef readonly Ledger ledger
    cdef readonly Runs runs
    cdef readonly Edits edits
    cdef readonly Tenants tenants
    cdef readonly Calendars calendars
    cdef readonly Allowances gates
    cdef Timers timers
    cdef Persistence persistence  # None with no store
    cdef readonly list refill_requests  # (token, after) of each custom schedule that needs times
    cdef readonly list pause_requests  # for a store, by `pause_after`: (id, since, reason)
    cdef readonly list clock_steps  # in ms, until they are logged
    cdef public int64_t default_timeout, default_stop_grace
    cdef uint32_t cancelled_to

    cpdef uint32_t take(self, int lane) except? 0
    cpdef int finish(
        self, uint32_t index, int outcome, int64_t started, int64_t finished, bytes text
    ) except -1
    cpdef int record(
        self, uint32_t index, int outcome, int64_t started, int64_t finished, bytes text
    ) except -1
    cpdef int give_back(self, uint32_t index) except -1
