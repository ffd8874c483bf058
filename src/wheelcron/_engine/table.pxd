from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_GET_SIZE
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from wheelcron._engine.last_runs cimport LastRuns
from wheelcron._engine.slab cimport Name, Names, Shared, Slab
from wheelcron._schedule.timetable cimport Timetable

cdef extern from *:
    const int64_t NEVER "INT64_MAX"
    const int64_t NO_TIME "INT64_MIN"

cdef extern from *:
    """
    /* Without the asm, GCC drops a function that does nothing but prefetch. */
    #define prefetch(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
    """
    void prefetch(const void* address) nogil

# Being this many ms late for a wake-up means that nothing was firing: a suspend, or a step of the
# clock. A shorter gap is lateness.
cdef enum:
    STALL = 1000

cdef enum Overlap:
    OVERLAP_SKIP, OVERLAP_ALLOW, OVERLAP_QUEUE, OVERLAP_REPLACE

cdef enum Misfire:
    MISFIRE_ONCE, MISFIRE_ALL, MISFIRE_SKIP

cdef enum EntryFlag:
    PAUSED = 1
    REMOVED = 2  # gone for users, and kept only until its last run ends
    BEHIND = 4  # nothing was firing this entry when `next` passed
    CHANGED = 8  # its progress has yet to go to the store
    HANDED_OVER = 16  # removed here because another replica owns it now
    HELD_UP = 32  # a hand-over has kept `next` waiting
    RAN_AHEAD = 64  # some coming occurrences have run, under a clock that was ahead
    QUARANTINED = 128  # it harmed a shared worker, and runs isolated for a while

# A permit is what the engine's admission may require: a claim in Redis, or a store's note that an
# at-most-once run may have started.
cdef enum Lane:
    PLAIN_LANE, ASYNC_LANE, THREAD_LANE, PERMIT_LANE, LANES

cdef enum Kind:
    REGULAR, CATCH_UP, BACKFILL, MANUAL

cdef enum State:
    FREE
    LOOSE  # between two other states
    PARKED  # until the scheduler starts
    DELAYED  # by jitter, a backoff, or a claim that could not be made
    HELD  # behind an earlier run of its entry
    QUEUED  # in a lane of the ready queue
    AWAITING_PERMIT  # taken from the permit lane, until the answer comes
    UNSAVED  # until the store has it
    DISPATCHED
    ON_LAST_OWNER  # running on the replica that owned its entry before

# Those that a store keeps never change their values: see SAVED_FLAGS.
cdef enum RunFlag:
    HAS_SLOT = 1  # counts against its tenant's limit
    HAS_PERMIT = 2
    JITTERED = 4
    WITHDRAWN = 8  # cancelled while out of the engine's hands: it may finish, but not come back
    ABORTED = 16  # withdrawn, and to be stopped if it is running
    HANDED_OFF = 32  # dispatched here, for an entry that has been handed over since
    OVERLAPPED = 64  # a singleton that came due before this replica's earlier run had ended
    UNLOADED = 128  # its job could not be loaded
    ENDED = 256  # still dispatched, but it has its last record
    RETRYING = 512  # still dispatched, but it has a record that promises a retry
    STARTED = 1024  # it has a slot, and is known to have begun
    COUNTED = 2048  # it was charged to `max_runs`, as was the rest of its catch-up
    UNBEGUN = 4096  # it is COUNTED, and no attempt is known or feared to have started

# So that an entry with no marks is never looked for among them.
cdef enum Marking:
    UNMARKED
    MARKED  # with nothing that bears on firing
    WATCHED  # it has skips or a timed pause

cdef enum TenantFlag:
    HAS_SPANS = 1  # it is suspended, or has been
    SUSPENDED = 2

# Why a run that is DELAYED or HELD is not in the ready queue.
cdef enum Setback:
    FOR_RETRY, FOR_DELAY, FOR_OVERLAP, SETBACKS

cdef enum Place:
    AWAY, IN_RING, IN_HEAP  # see turns.pyx
    OPEN  # see throttles.pyx

# Lists of entries, runs and tenants are circular, and named by their first item.
cdef struct Link:
    uint32_t next
    uint32_t prev

cdef struct Entry:
    Name id  # its text is followed by a Tail, and that by its arguments
    int64_t next
    int64_t prev
    int64_t anchor  # where intervals count from; for a custom schedule, when to ask for more times
    int64_t since  # when its timing last changed, or it was paused or resumed
    uint32_t timetable
    uint32_t job
    uint32_t policy
    uint32_t tenant
    uint32_t runs  # its unfinished runs, oldest first
    uint16_t run_count
    uint8_t flags
    uint8_t shard
    Link peers  # the entries of its tenant

cdef packed struct Tail:
    uint32_t args_size
    uint32_t born  # the Unix second when it was made: nothing due before that has run

cdef struct Tenant:
    Name name
    uint32_t users  # entries and runs; and its weight, its gate and its suspensions, if it has any
    uint32_t entries
    uint32_t slots
    uint32_t gate
    uint32_t shares[<int>LANES]
    uint32_t set_back[<int>SETBACKS]  # how many runs
    uint16_t weight  # 0 for the default
    uint8_t flags

# Runs that wait in one lane. A tenant's share of the lane is the line of those that have no
# throttle, and it has one more line for each throttle.
cdef struct Line:
    double used  # see turns.pyx
    float deposit  # µs, for each run
    uint32_t epoch
    Link turn
    uint32_t runs  # those of priority 0
    uint32_t levels  # the others, highest first
    uint32_t size
    uint32_t offered  # how many of them count as available
    uint32_t held  # slots
    uint32_t running
    uint32_t share  # itself, for a share
    uint32_t tenant
    uint16_t weight
    uint8_t lane
    uint8_t place
    uint32_t accrued_at
    int64_t age  # µs, of its running runs together
    double key
    uint32_t ticket
    uint32_t child
    uint32_t room  # how many more runs its tenant may start, or its throttle has dealt to it
    # Of a share:
    uint32_t waiting  # with the runs of its throttled lines
    uint32_t throttled
    uint32_t open  # a heap of some of those
    # Of a throttled line:
    uint32_t throttle  # a gate
    uint32_t round
    Link kin
    uint32_t padding[2]  # to two cache lines

cdef struct Level:
    int priority
    uint32_t runs
    uint32_t next

cdef struct Run:
    int64_t at
    int64_t nonce  # tells manual runs apart
    uint32_t entry
    uint16_t attempt
    uint8_t state
    uint8_t kind
    uint16_t flags
    uint8_t lane  # while it is DELAYED or HELD, its Setback
    uint8_t snoozes  # how many more tries its job has got by raising Retry
    uint32_t tenant  # while it is queued or has a slot
    uint32_t stamp  # the low bits of: its batch while UNSAVED, its arrival, or its start
    Link siblings
    Link queue
    int32_t snooze  # while it is RETRYING: the ms that its job asked for, or -1
    uint32_t line  # while it is queued or has a slot


cdef class Job:
    cdef readonly tuple spec
    cdef readonly int64_t serial
    cdef public bint is_async


cdef class Policy:
    cdef readonly tuple spec
    cdef int64_t timeout, stop_grace  # -1 for the scheduler's
    cdef int64_t grace, backoff, jitter, start, end, custom
    cdef int retries, priority, max_runs, pause_after
    cdef bytes throttle  # or None
    cdef tuple calendar  # its name, `roll` and `working_day`; or None
    cdef str group
    cdef Overlap overlap
    cdef Misfire misfire
    cdef bint singleton, at_most_once, isolated, keep_result


cdef class Table:
    cdef readonly Names entries
    cdef readonly Names tenants
    cdef readonly Slab runs, lines, levels
    cdef readonly Shared timetables
    cdef readonly Shared jobs
    cdef readonly Shared policies
    cdef readonly Py_ssize_t count
    cdef dict pause_reasons  # by entry
    cdef object edit_counts  # an array by entry, only as long as it need be
    cdef readonly list orders  # see ordering.pyx. There is none until somebody asks for a page.
    cdef LastRuns last_runs
    cdef dict marks, spent  # by entry: see marks.pyx and counts.pyx
    cdef bytearray markings  # a Marking in two bits for each entry, only as long as it need be
    cdef set waiting_out  # entries with no `next`, whose timer is for the end of their pause
    cdef dict calendars  # CalendarRows, by name
    cdef object dormant  # None, or a Wheel: see `lies_dormant` in calendars.pyx
    cdef int64_t steady  # as in Runs

    cdef uint32_t find(self, bytes id) noexcept
    cdef int set_args(self, uint32_t index, bytes args) except -1
    cdef int join(self, uint32_t index, bytes tenant) except -1
    cdef void leave(self, uint32_t index) noexcept
    cdef void release_tenant(self, uint32_t tenant) noexcept
    cdef int note_edit(self, uint32_t index) except -1
    cdef int set_marking(self, uint32_t index, int marking) except -1
    cdef int free(self, uint32_t index) except -1
    cdef tuple describe(self, uint32_t index)


cdef inline Entry* entry_at(Table table, uint32_t index) noexcept:
    return <Entry*>table.entries.items + index

cdef inline Tail* tail_of(Entry* entry) noexcept:
    return <Tail*>(entry.id.text + entry.id.size)

cdef inline char* args_of(Entry* entry) noexcept:
    return <char*>(tail_of(entry) + 1)

cdef inline Tenant* tenant_at(Table table, uint32_t index) noexcept:
    return <Tenant*>table.tenants.items + index

cdef inline Run* run_at(Table table, uint32_t index) noexcept:
    return <Run*>table.runs.items + index

cdef inline Line* line_at(Table table, uint32_t index) noexcept:
    return <Line*>table.lines.items + index

cdef inline Level* level_at(Table table, uint32_t index) noexcept:
    return <Level*>table.levels.items + index

cdef inline int64_t ms_since(Table table, uint32_t stamp) noexcept:
    return <uint32_t>(<uint32_t>table.steady - stamp)

cdef inline Timetable timetable_of(Table table, Entry* entry):
    return <Timetable>table.timetables.objects[entry.timetable]

cdef inline Job job_of(Table table, Entry* entry):
    return <Job>table.jobs.objects[entry.job]

cdef inline Policy policy_of(Table table, Entry* entry):
    return <Policy>table.policies.objects[entry.policy]

cdef inline Name* tenant_name(Table table, Entry* entry) noexcept:
    return &tenant_at(table, entry.tenant).name

cdef inline bint is_live(Entry* entry) noexcept:
    return entry.id.text != NULL and not entry.flags & REMOVED

cdef inline bint is_isolated(Table table, Entry* entry) noexcept:
    return entry.flags & QUARANTINED or policy_of(table, entry).isolated

cdef inline bint is_owners(Entry* entry, Run* run) noexcept:
    """Whether a dispatched run's entry is still there, and still its tenant's."""
    return not entry.flags & REMOVED and run.tenant == entry.tenant

cdef inline int marking_of(Table table, uint32_t index) noexcept:
    if index >> 2 >= PyByteArray_GET_SIZE(table.markings):
        return UNMARKED
    return PyByteArray_AS_STRING(table.markings)[index >> 2] >> 2 * (index & 3) & 3

cdef inline bint is_watched(Table table, uint32_t index) noexcept:
    return marking_of(table, index) == WATCHED

cdef inline int64_t remaining_of(Table table, uint32_t index) except? -1:
    """What is left of `max_runs`, or NEVER. It is under 0 if that has been lowered enough."""
    cdef int most = policy_of(table, entry_at(table, index)).max_runs
    return most - <int64_t>table.spent.get(index, 0) if most else NEVER

cdef inline bint is_retry(Run* run) noexcept:
    return run.attempt > 1 or run.snoozes

cdef inline bint is_walk(int kind) noexcept:
    return kind == CATCH_UP or kind == BACKFILL


cdef inline list runs_of(Table table, uint32_t owner):
    """A copy of an entry's list of runs, so that a loop may discard them."""
    cdef list found = []
    cdef uint32_t index = entry_at(table, owner).runs
    for _ in range(entry_at(table, owner).run_count):
        found.append(index)
        index = run_at(table, index).siblings.next
    return found


cdef inline list kin_of(Table table, uint32_t share):
    """A copy of a share's list of throttled lines."""
    cdef list found = []
    cdef uint32_t first = line_at(table, share).throttled, index = first
    while index and not (found and index == first):
        found.append(index)
        index = line_at(table, index).kin.next
    return found


cdef inline int64_t longest_jitter(int64_t jitter, int64_t at, int64_t bound) noexcept:
    """It ends short of `bound`, by a tenth of the way and a second at most."""
    cdef int64_t room = min(bound, at + jitter + 1000) - at
    return max(min(jitter, room - min((room + 9) // 10, 1000)), 0)

cdef inline int64_t jitter_for(Table table, Entry* entry, int64_t at) noexcept:
    """The same for one key in every process: FNV-1a over the id, then a SplitMix round."""
    cdef Policy policy = policy_of(table, entry)
    if not policy.jitter:
        return 0
    cdef int64_t bound = min(timetable_of(table, entry).next_ms(at, entry.anchor), policy.end)
    cdef uint64_t code = 0xCBF29CE484222325ULL
    cdef uint32_t offset
    for offset in range(entry.id.size):
        code = (code ^ <unsigned char>entry.id.text[offset]) * 0x100000001B3ULL
    code += <uint64_t>at * 0x9E3779B97F4A7C15ULL
    code = (code ^ (code >> 30)) * 0xBF58476D1CE4E5B9ULL
    code = (code ^ (code >> 27)) * 0x94D049BB133111EBULL
    return (code ^ (code >> 31)) % <uint64_t>(longest_jitter(policy.jitter, at, bound) + 1)


cdef inline Py_ssize_t effort_of(Table table, uint32_t index):
    """About how many times the work of a plain entry it may be to fire this one."""
    cdef Entry* entry = entry_at(table, index)
    cdef Py_ssize_t effort = 1 + timetable_of(table, entry).cost // 2
    if entry.run_count > 16 and policy_of(table, entry).overlap in (OVERLAP_SKIP, OVERLAP_REPLACE):
        effort += entry.run_count // 16  # both look through its runs
    return effort


# Tenants take turns, so runs are handled in an order that jumps about in memory. Loops over them
# fetch ahead in three steps, each of which follows the pointers that the last one fetched.
cdef inline void fetch_run(Table table, uint32_t index) noexcept:
    prefetch(run_at(table, index))

cdef inline void fetch_line(Table table, uint32_t index) noexcept:
    prefetch(line_at(table, index))
    prefetch(&line_at(table, index).waiting)

cdef inline void fetch_entry(Table table, Run* run) noexcept:
    prefetch(entry_at(table, run.entry))
    prefetch(&entry_at(table, run.entry).flags)

cdef inline void fetch_names(Table table, Run* run) noexcept:
    prefetch(entry_at(table, run.entry).id.text)
    prefetch(tenant_at(table, run.tenant).name.text)


# `first` is the link of item 0 in an array of structs that are `stride` bytes apart.
cdef inline Link* link_at(Link* first, size_t stride, uint32_t index) noexcept:
    return <Link*>(<char*>first + stride * index)

cdef inline void list_append(Link* first, size_t stride, uint32_t* head, uint32_t index) noexcept:
    cdef Link* link = link_at(first, stride, index)
    if head[0]:
        link.next = head[0]
        link.prev = link_at(first, stride, head[0]).prev
        link_at(first, stride, link.prev).next = index
        link_at(first, stride, link.next).prev = index
    else:
        link.next = link.prev = head[0] = index

cdef inline void list_remove(Link* first, size_t stride, uint32_t* head, uint32_t index) noexcept:
    cdef Link* link = link_at(first, stride, index)
    link_at(first, stride, link.prev).next = link.next
    link_at(first, stride, link.next).prev = link.prev
    if head[0] == index:
        head[0] = 0 if link.next == index else link.next
    link.next = link.prev = 0
