"""The entries that come due in a span of time, each with how long it runs, and their limits."""

from array import array

from libc.stdint cimport int64_t, uint64_t

cimport cython

from wheelcron._engine.prediction.gathering cimport Gathered
from wheelcron._engine.slab cimport Name
from wheelcron._engine.table cimport Policy
from wheelcron._model.rows cimport JOB_NAME
from wheelcron._schedule.timetable cimport Timetable

from wheelcron._engine.prediction.shapes import TIMING_OPTIONS
from wheelcron._engine.table import timetable_for
from wheelcron._model.options import Options
from wheelcron._schedule import unpack

cdef enum:
    MOST_SAMPLES = 512
    # µs between two runs on a worker. Quick ones come in batches, and others one by one.
    BATCHED_GAP = 2
    SINGLE_GAP = 200
    QUICK = 1000


@cython.final
cdef class Workload:
    """Call `add_lot` and `add_timings` with all there is, and then `settle` until it is done."""

    def __cinit__(self, int64_t start, int64_t end):
        self.start, self.end = start, end
        self.jobs, self.policies, self.lots, self.samples = [], [], [], []
        self.keys, self.timetables, self.policy_numbers = [], [], []
        self.plans, self.throttles, self.unknown_jobs = {}, {}, set()
        self.unpacked, self.policies_by_spec, self.cohorts_by_key = {}, {}, {}
        self.tenants, self.members, self.cohorts = Names(sizeof(Name)), Buffer(), Buffer()

    def add_lot(self, bytes entries not None, keys, jobs, options):
        """Takes what a Gatherer has flushed."""
        for key in keys:
            self.keys.append(key)
            self.timetables.append(timetable := timetable_for(unpack, key))
            self.unpacked[key] = timetable
        for name, is_async in jobs:
            self.jobs.append((name, (), b"", is_async))
            self.samples.append([])
        self.policy_numbers += map(self._policy_for, options)
        self.lots.append(entries)
        cdef Py_ssize_t offset = 0
        cdef const Gathered* item
        cdef char* id
        cdef Member member
        while offset < len(entries):
            item = <const Gathered*>(<char*>entries + offset)
            id = <char*>(item + 1)
            offset += sizeof(Gathered) + item.id_size + item.tenant_size
            tenant = (id + item.id_size)[:item.tenant_size]
            member = Member(
                item.first, item.anchor, item.duration, id, item.id_size, item.timetable, item.job,
                self.policy_numbers[item.options],
                self.tenants.find(tenant) or self.tenants.add(tenant), -1,
            )
            self.members.write(&member, sizeof(Member))
            self.size += 1
            if item.duration >= 0 and len(<list>self.samples[item.job]) < MOST_SAMPLES:
                self.samples[item.job].append(item.duration)

    def add_timings(self, rows):
        """Takes the rows of timings.pyx. Entries that go by one job's name pool what is known."""
        samples, awaited = {}, set()
        for name, is_async, durations in rows:
            samples.setdefault(name, []).extend(durations)
            if is_async:
                awaited.add(name)
        for number, (name, wrappers, payload, is_async) in enumerate(self.jobs):
            self.jobs[number] = name, wrappers, payload, is_async or name in awaited
            samples.setdefault(name, []).extend(self.samples[number])
            self.samples[number] = samples[name]

    def tenant_counters(self):
        return array("q", bytes(8 * (self.tenants.end + 1)))

    def has_tenants(self):
        """Entries with no tenant share a nameless one, which does not count."""
        return self.tenants.used > (self.tenants.find(b"") != 0)

    def settle(self, Py_ssize_t budget):
        """Gives so many entries a duration and a cohort. Returns whether any are left."""
        cdef Py_ssize_t index, end = min(self.settled + budget, self.size)
        cdef Member* member
        cdef Cohort* cohort
        cdef list samples
        for index in range(self.settled, end):
            member = member_at(self, index)
            if member.duration < 0:
                if samples := self.samples[member.job]:
                    draw = (<uint64_t>index * 0x9E3779B97F4A7C15ULL) >> 32
                    member.duration = samples[draw % len(samples)]
                else:
                    member.duration = 0
                    self.unknown_jobs.add(self.jobs[member.job][<int>JOB_NAME])
            member.duration += BATCHED_GAP if member.duration < QUICK else SINGLE_GAP
            self.longest = max(self.longest, member.duration)
            cohort = cohort_for(self, member)
            member.next, cohort.head = cohort.head, index
        self.settled = end
        if end == self.size:
            self.cohorts_by_key = {}
        return end < self.size

    def _policy_for(self, values):
        given = Options(**dict(zip(TIMING_OPTIONS, values, strict=True)))
        spec = tuple(given)
        self.has_spread |= given.spread > 0
        if spec not in self.policies_by_spec:
            self.policies_by_spec[spec] = len(self.policies)
            self.policies.append(Policy(spec))
        return self.policies_by_spec[spec]


cdef Cohort* cohort_for(Workload workload, Member* member) except NULL:
    cdef Timetable timetable = <Timetable>workload.timetables[member.timetable]
    cdef Cohort cohort = Cohort(member.first, member.anchor, -1, member.timetable, member.policy)
    if timetable.period and timetable.period % 1000 == 0:
        cohort.first = cohort.anchor = member.first - member.first % 1000
    elif not timetable.anchored:
        cohort.anchor = 0
    key = (<char*>&cohort)[:sizeof(Cohort)]
    if (number := workload.cohorts_by_key.get(key)) is None:
        number = workload.cohorts_by_key[key] = workload.cohort_count
        workload.cohorts.write(&cohort, sizeof(Cohort))
        workload.cohort_count += 1
    return cohort_at(workload, number)
