"""The entry table: entries, their tenants and their unfinished runs, as C structs."""

from array import array
from functools import partial
from itertools import count

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Realloc
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy

cimport cython

from wheelcron._model.rows cimport JOB_IS_ASYNC, JOB_NAME, JOB_WRAPPERS
from wheelcron._schedule.recurrence.sharing cimport with_start

from wheelcron._engine.course import Course
from wheelcron._model.marks import NO_MARKS, Marks
from wheelcron._model.options import MISFIRE, OVERLAP, Options, options_of
from wheelcron._schedule.calendars.rules import binding_of, timetable_with

cdef object serials = count(1)

# A tenant with more entries than this is found by a scan of all, which can go in slices.
cdef enum:
    LONGEST_WALK = 50_000


def timetable_for(unpack, key):
    """A key is a packed schedule; or, for an entry with a calendar, that and a Binding."""
    return timetable_with(*key) if type(key) is tuple else unpack(key)


cdef inline int64_t next_of(Table table, Entry* entry) noexcept:
    """As users see it. While a tenant is suspended, its entries' `next` stands still."""
    return NEVER if tenant_at(table, entry.tenant).flags & SUSPENDED else entry.next


cdef object course_of(Table table, uint32_t index):
    cdef Entry* entry = entry_at(table, index)
    return Course(
        timetable_of(table, entry), entry.anchor, options_of(policy_of(table, entry).spec),
        entry.next, entry.flags & PAUSED != 0, Marks._make(table.marks.get(index, NO_MARKS)),
        table.spent.get(index, 0),
    )


cdef tuple standing_of(Table table, uint32_t index):
    if policy_of(table, entry_at(table, index)).max_runs or marking_of(table, index):
        return course_of(table, index).standing()
    return None


@cython.final
@cython.no_gc
cdef class Job:
    """A job as workers need it. `spec` is a JobSpec, which only they open."""

    def __cinit__(self, tuple spec):
        self.spec = spec
        self.serial = next(serials)
        self.is_async = spec[JOB_IS_ASYNC]


@cython.final
@cython.no_gc
cdef class Policy:
    """An entry's options. `spec` is an Options tuple."""

    def __cinit__(self, tuple spec):
        self.spec = spec
        options = Options._make(spec)
        self.timeout = -1 if options.timeout is None else options.timeout
        self.stop_grace = -1 if options.stop_grace is None else options.stop_grace
        self.overlap = OVERLAP.choices.index(options.overlap)
        self.misfire = MISFIRE.choices.index(options.misfire)
        self.grace, self.jitter = options.grace, options.jitter or options.spread
        self.retries, self.backoff = options.retries, options.backoff
        self.start = NO_TIME if options.start is None else options.start
        self.end = NEVER if options.end is None else options.end
        self.singleton, self.isolated = options.singleton, options.isolated
        self.priority, self.pause_after = options.priority, options.pause_after or 0
        self.max_runs = options.max_runs or 0
        if options.calendar:
            self.calendar = options.calendar, options.roll, options.working_day
        self.throttle = options.throttle.encode() if options.throttle else None
        self.group, self.custom = options.group, options.custom
        self.keep_result = options.keep_result
        self.at_most_once = options.delivery == "at_most_once"


@cython.final
@cython.no_gc
cdef class Table:
    def __cinit__(self, unpack):
        self.entries = Names(sizeof(Entry))
        self.tenants = Names(sizeof(Tenant))
        self.runs = Slab(sizeof(Run))
        self.lines, self.levels = Slab(sizeof(Line)), Slab(sizeof(Level))
        self.pause_reasons, self.last_runs = {}, LastRuns()
        self.edit_counts, self.orders = array("I"), []
        self.marks, self.spent, self.markings, self.waiting_out = {}, {}, bytearray(), set()
        self.calendars = {}
        self.timetables = Shared(partial(timetable_for, unpack))
        self.jobs = Shared(Job)
        self.policies = Shared(Policy)

    def has(self, bytes id):
        return self.find(id) != 0

    def get(self, bytes id):
        cdef uint32_t index = self.find(id)
        return self.describe(index) if index else None

    def course(self, bytes id):
        cdef uint32_t index = self.find(id)
        return course_of(self, index) if index else None

    def places(self, bytes tenant=None):
        """Places for `scan`, among which are all the entries, or all of a tenant's."""
        cdef uint32_t found = 0 if tenant is None else self.tenants.find(tenant)
        if tenant is None or (found and tenant_at(self, found).users > LONGEST_WALK):
            return range(1, self.entries.end)
        places = array("I")
        cdef uint32_t first = tenant_at(self, found).entries if found else 0
        cdef uint32_t index = first
        while index:
            places.append(index)
            index = entry_at(self, index).peers.next
            if index == first:
                break
        return places

    def scan(self, places, bytes tenant=None, str group=None, tuple before=None):
        """(next, id) of the entries at these places that match, and sort before `before`."""
        cdef list keys = []
        cdef uint32_t index, wanted = 0 if tenant is None else self.tenants.find(tenant)
        cdef int64_t latest
        latest, _ = before or (NEVER, b"")
        cdef Entry* entry
        for index in places:
            entry = entry_at(self, index)
            if not is_live(entry) or next_of(self, entry) > latest:
                continue
            if tenant is not None and entry.tenant != wanted:
                continue
            if group is None or policy_of(self, entry).group == group:
                key = next_of(self, entry), self.entries.name(index)
                if before is None or key < before:
                    keys.append(key)
        return keys

    cdef uint32_t find(self, bytes id) noexcept:
        cdef uint32_t index = self.entries.find(id)
        return 0 if index and entry_at(self, index).flags & REMOVED else index

    cdef int set_args(self, uint32_t index, bytes args) except -1:
        cdef Entry* entry = entry_at(self, index)
        cdef void* held = PyMem_Realloc(entry.id.text, entry.id.size + sizeof(Tail) + len(args))
        if held == NULL:
            raise MemoryError
        entry.id.text = <char*>held
        tail_of(entry).args_size = len(args)
        memcpy(args_of(entry), <char*>args, len(args))
        return 0

    cdef int join(self, uint32_t index, bytes tenant) except -1:
        """Lists an entry under a tenant. The empty name stands for "no tenant"."""
        cdef uint32_t found = self.tenants.find(tenant) or self.tenants.add(tenant)
        cdef Entry* entry = entry_at(self, index)
        tenant_at(self, found).users += 1
        if found != entry.tenant:  # one tenant must not see another's error or result
            self.last_runs.forget(index)
        self.leave(index)
        self.release_tenant(entry.tenant)
        entry.tenant = found
        list_append(&entry_at(self, 0).peers, sizeof(Entry), &tenant_at(self, found).entries, index)
        self.count += 1
        for order in self.orders:
            order.add(self, index)
        return 0

    cdef void leave(self, uint32_t index) noexcept:
        """Takes an entry off its tenant's list. It keeps the tenant's name for its last runs."""
        cdef Entry* entry = entry_at(self, index)
        if entry.peers.next:
            first = &tenant_at(self, entry.tenant).entries
            list_remove(&entry_at(self, 0).peers, sizeof(Entry), first, index)
            self.count -= 1
            for order in self.orders:
                order.drop(self, index)

    cdef void release_tenant(self, uint32_t tenant) noexcept:
        cdef Tenant* owner = tenant_at(self, tenant)
        cdef int lane
        if tenant:
            owner.users -= 1
            if not owner.users:
                for lane in range(<int>LANES):
                    if owner.shares[lane]:
                        self.lines.give(owner.shares[lane])
                self.tenants.drop(tenant)

    cdef int note_edit(self, uint32_t index) except -1:
        """Raises an entry's version."""
        counts = self.edit_counts
        if index >= len(counts):
            counts.frombytes(bytes(counts.itemsize * (self.entries.end - len(counts))))
        counts[index] = <uint32_t>(<uint32_t>counts[index] + 1)
        return 0

    cdef int set_marking(self, uint32_t index, int marking) except -1:
        cdef Py_ssize_t place = index >> 2
        cdef int change = marking ^ marking_of(self, index)
        if change:
            self.markings.extend(bytes(max(place + 1 - len(self.markings), 0)))
            self.markings[place] ^= change << 2 * (index & 3)
        return 0

    cdef int free(self, uint32_t index) except -1:
        cdef Entry* entry = entry_at(self, index)
        self.release_tenant(entry.tenant)
        if marking_of(self, index):
            del self.marks[index]
            self.set_marking(index, UNMARKED)
        if self.spent and policy_of(self, entry).max_runs:
            self.spent.pop(index, None)
        self.timetables.release(entry.timetable)
        self.jobs.release(entry.job)
        self.policies.release(entry.policy)
        if self.pause_reasons:
            self.pause_reasons.pop(index, None)
        self.last_runs.forget(index)
        self.entries.drop(index)
        return 0

    cdef tuple describe(self, uint32_t index):
        """An EntryRow. It sorts soonest first."""
        cdef Entry* entry = entry_at(self, index)
        cdef tuple job = job_of(self, entry).spec
        id, tenant = self.entries.name(index), self.tenants.name(entry.tenant)
        return (
            next_of(self, entry),
            id,
            tenant,
            with_start(timetable_of(self, entry).packed, entry.anchor),
            (job[JOB_NAME], job[JOB_WRAPPERS]),
            policy_of(self, entry).spec,
            PyBytes_FromStringAndSize(args_of(entry), tail_of(entry).args_size),
            None if entry.prev == NO_TIME else entry.prev,
            entry.flags & PAUSED != 0,
            self.pause_reasons.get(index, "") if self.pause_reasons else "",
            1 + (self.edit_counts[index] if index < len(self.edit_counts) else 0),
            self.last_runs.describe(index, id, tenant),
            standing_of(self, index),
            entry.anchor,
            policy_of(self, entry).calendar and binding_of(timetable_of(self, entry)),
        )
