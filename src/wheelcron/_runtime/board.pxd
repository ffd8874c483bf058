from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from posix.time cimport CLOCK_REALTIME, clock_gettime, clockid_t, timespec

cdef extern from *:
    """
    #ifdef __APPLE__
    #define STEADY_CLOCK CLOCK_UPTIME_RAW
    #else
    #define STEADY_CLOCK CLOCK_MONOTONIC
    #endif
    #define swap_if(place, old, new) __sync_bool_compare_and_swap(place, old, new)
    #define read_shared(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define write_shared(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
    """
    const clockid_t STEADY_CLOCK  # the clock of time.monotonic
    bint swap_if(uint64_t* place, uint64_t old, uint64_t new) nogil
    uint64_t read_shared(uint64_t* place) nogil
    void write_shared(uint64_t* place, uint64_t value) nogil

# A slot's state is its ticket, which no other offer has, plus a phase. Only one side can win a
# change of phase, so a run is never both started and taken back, or both finished and stopped.
cdef enum Phase:
    EMPTY
    OFFERED
    LOADING  # started, and importing its job
    RUNNING
    STOPPING  # the supervisor has told it to end, for the slot's `reason`
    SUCCEEDED
    FAILED  # a message says how
    PHASES = 8

cdef struct Slot:
    uint64_t state
    int64_t started  # µs, steady
    int64_t started_wall
    int64_t finished  # µs, steady
    uintptr_t thread  # the pthread that executes its code; 0 for a task on the event loop
    uint8_t reason  # a place in REASONS of _jobs/stopping.py
    uint8_t insists  # a task has not been cancelled in time, so it is to be interrupted
    uint8_t noticed  # the worker has interrupted or cancelled it
    uint8_t has_result  # a message has what its job returned
    uint8_t dumped  # its stack is in the board's `stacks`

cdef struct Header:
    uint64_t batches_seen
    uint64_t stepping  # the ticket of the async run whose code is executing
    uint64_t retiring  # the worker starts nothing more
    uint64_t rung  # the worker has asked for a harvest, and need not ask again
    uint64_t stops_seen  # how many Stop messages the worker has handled
    uint64_t gil_holder  # the ticket of the run that had the GIL when stacks were last asked for
    uint64_t culprit  # the ticket of the run that is ending the process
    uint64_t lease_ends  # µs, steady; 0 without a store
    uint64_t runs_end  # µs, steady: when a worker that still has a run kills itself; 0 for never
    uint64_t expired  # it has done so

# A batch is offers end to end, each followed by its entry's id, tenant and arguments.
cdef packed struct Offer:
    uint64_t ticket
    int64_t job
    int64_t at
    int64_t nonce
    int64_t timeout  # ms; 0 for none
    uint32_t slot
    uint32_t args_size
    uint16_t id_size
    uint16_t tenant_size
    uint16_t attempt
    uint8_t default_timeout  # its entry has no timeout of its own
    uint8_t isolated  # it must not share the process, even if its job turns out to be async
    uint8_t keeps_result

cdef enum:
    STACKS_SIZE = 256 * 1024


cdef class Board:
    cdef Header* header
    cdef Slot* slots
    cdef char* stacks  # text that faulthandler writes through the board's descriptor
    cdef size_t size
    cdef readonly uint32_t capacity


cdef inline int64_t read_clock(clockid_t clock) noexcept nogil:
    cdef timespec now
    clock_gettime(clock, &now)
    return <int64_t>now.tv_sec * 1_000_000 + now.tv_nsec // 1000

cdef inline int64_t steady_us() noexcept nogil:
    return read_clock(STEADY_CLOCK)

cdef inline int64_t wall_us() noexcept nogil:
    return read_clock(CLOCK_REALTIME)
