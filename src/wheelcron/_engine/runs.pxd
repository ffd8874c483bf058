from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.counts cimport Counts
from wheelcron._engine.ledger cimport Ledger
from wheelcron._engine.places cimport Places
from wheelcron._engine.ready cimport ReadyQueue
from wheelcron._engine.slab cimport Buffer
from wheelcron._engine.table cimport Entry, Kind, Run, Table
from wheelcron._engine.tallies cimport Tallies
from wheelcron._engine.timings cimport Timings
from wheelcron._engine.wheel cimport Wheel
from wheelcron._schedule.timetable cimport Timetable


cdef class Walk:
    cdef Timetable timetable
    cdef int64_t anchor, until
    cdef set left_out  # coming occurrences that have been cancelled; or None


cdef class Admission:
    cdef bint skips_singletons  # it, and not the timers, applies overlap="skip" to singletons

    cdef bint admit(self, uint32_t index, bint held) except -1
    cdef int release(self, uint32_t index) except -1


cdef class Runs:
    cdef Table table
    cdef ReadyQueue ready
    cdef Ledger ledger
    cdef Tallies tallies
    cdef Counts counts
    cdef readonly Places places
    cdef readonly Timings timings
    cdef Admission admission
    cdef Wheel delays
    cdef Wheel parked  # by due time
    cdef dict walks, abort_reasons  # by run
    cdef dict aside  # by entry: why it cannot be understood, and so neither fires nor runs
    cdef dict quarantines  # by entry
    cdef list refill_requests
    cdef uint32_t failing  # an entry that its last record says must be paused
    cdef Buffer changed  # the entries whose progress a store lacks; None with no store
    cdef uint32_t unsaved  # the first of the UNSAVED runs
    cdef Py_ssize_t backlog
    cdef readonly int64_t now, steady
    cdef readonly bint firing, stopping
    cdef bint recall, threaded
    cdef double turn_length, next_turn  # in ms; a length of 0 sets no pace

    cdef uint32_t take(self, int lane) except? 0
    cdef int record(
        self, uint32_t index, int outcome, int64_t started, int64_t finished, bytes text,
        bint may_retry,
    ) except -1
    cdef int give_back(self, uint32_t index) except -1
    cdef int grant(self, uint32_t index) except -1
    cdef uint32_t attach(self, uint32_t owner, Kind kind, int64_t at, int64_t nonce) except 0
    cdef int offer(self, uint32_t owner, Kind kind, int64_t at, int64_t nonce, Walk walk) except -1
    cdef int move_on(self, uint32_t index) except -1
    cdef int enqueue(self, uint32_t index, bint front) except -1
    cdef int park(self, uint32_t index) except -1
    cdef int delay(self, uint32_t index, int64_t wait) except -1
    cdef int64_t wakes_at(self, uint32_t index) noexcept
    cdef int64_t wait_for_turn(self) noexcept
    cdef int conclude(self, uint32_t index) except -1
    cdef int discard(self, uint32_t index) except -1
    cdef int loosen(self, uint32_t index) except -1
    cdef int cancel(self, uint32_t index, bytes reason) except -1
    cdef int cancel_withdrawn(self, uint32_t index) except -1
    cdef int withdraw(self, uint32_t index, bytes reason, bint abort) except -1
    cdef int write(
        self, uint32_t index, int outcome, int64_t started, int64_t finished, bytes text,
        int sequel,
    ) except -1
    cdef int report(self, uint32_t index, int outcome, bytes reason) except -1
    cdef int report_stretch(
        self, uint32_t owner, int outcome, bytes reason, int64_t first, int64_t until, Walk walk=*
    ) except -1
    cdef int touch(self, uint32_t owner) except -1
    cdef int tidy(self, uint32_t owner) except -1


cdef void count_setback(Table table, Run* run, int change) noexcept
cdef int lane_of(Runs runs, Entry* entry) noexcept
cdef int64_t backoff_of(Table table, Run* run) noexcept
cdef int cut_walk(Runs runs, uint32_t index, bytes reason, int64_t last) except -1
cdef int64_t rest_of_walk(Walk walk, int64_t after) except -1
