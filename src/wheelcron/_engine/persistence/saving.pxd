from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.persistence.journal cimport SHARDS
from wheelcron._engine.runs cimport Admission, Runs
from wheelcron._engine.slab cimport Buffer
from wheelcron._engine.table cimport HAS_PERMIT, JITTERED, UNLOADED, WITHDRAWN, Entry, Table
from wheelcron._engine.timers cimport Timers

cdef enum:
    SAVED_FLAGS = HAS_PERMIT | JITTERED | WITHDRAWN | UNLOADED


cdef class Saving(Admission):
    cdef Table table
    cdef Runs runs
    cdef Timers timers
    cdef public int64_t batch  # the number of the next one
    cdef readonly list returned  # a ReturnedRun for each HANDED_OFF run that has ended
    cdef Buffer states
    cdef Buffer unpacked  # the runs of the entry that is being written
    cdef dict unloaded  # for each run whose job could not be loaded, when that first happened
    cdef dict outcomes  # of each HANDED_OFF run that has its last record
    cdef dict holders  # the replica of each run that is ON_LAST_OWNER
    cdef readonly dict departed, departed_earlier  # id: prev
    cdef int64_t earlier_batch  # the last that can hold any of `departed_earlier`
    cdef public int64_t own_id  # this replica, as the holder of each run that it may start
    cdef int64_t giver  # this replica, while it exports what it hands over
    cdef bint leaving[<int>SHARDS]
    cdef bint dropped[<int>SHARDS]  # handed over, but some of its entries may still be here
    cdef uint32_t sweep_from  # the next entry to look at for those; 0 if there are none
    cdef uint32_t confirmed  # the low bits of the last batch that the store has

    cdef bint has_confirmed(self) noexcept
    cdef int release_confirmed(self) except -1
    cdef int sweep(self) except -1
    cdef int finish_drop(self, int shard) except -1
    cdef int _drop_entry(self, uint32_t index) except -1
    cdef int remember(self, bytes id, int64_t prev) except -1
    cdef int64_t last_of_departed(self, bytes id) except? -1
    cdef int write_bare(
        self, bytes id, int64_t since, int64_t prev, int64_t ended, bytes runs=*
    ) except -1
    cdef int remember_count(self, bytes id, bytes runs) except -1
    cdef int _write(self, Entry* entry) except -1
    cdef int _write_run(self, uint32_t index, bint leaving) except -1
