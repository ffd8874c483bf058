"""The work that comes due in each step of time, and the stretches that it falls into.

It treats work as a fluid. That is too rough for a prediction, but it shows where all is sure to be
idle, so that what lies between can be replayed alone; and which stretches are alike, or worst.
"""

from array import array

from libc.stdint cimport int64_t

cimport cython

from wheelcron._engine.prediction.workload cimport Cohort, Member, Workload, cohort_at, member_at
from wheelcron._engine.table cimport Policy, longest_jitter
from wheelcron._model.rows cimport JOB_IS_ASYNC
from wheelcron._schedule.timetable cimport Timetable

from wheelcron._engine.prediction.shapes import Stretch
from wheelcron._model.tenants import DEFAULTS, UNSET, Throttle, in_force

cdef enum:
    MOST_STEPS = 200_000
    # A stretch that never falls idle is cut: past the first number of occurrences, where nothing
    # waits; past the second, where nothing waits for a worker; and past the third, anywhere.
    LONG = 50_000
    LONGER = 200_000
    LONGEST = 1_000_000

cdef struct Sums:
    int64_t count
    int64_t longest  # µs
    double work  # µs of a worker
    double limited  # µs that the most burdened limit or rate takes to let them through


cdef zeros(str kind, Py_ssize_t count):
    return array(kind, bytes(8 * count))


cdef tuple toll_of(limit, rate):
    """A run takes up so much of its duration, and at least so many µs, of a gate's time."""
    count, window = rate or (1, 0)
    return 1 / limit if limit else 0, 1000 * window / count


@cython.final
cdef class Demand:
    """Call `count` until it is done."""

    cdef readonly int64_t occurrences, step  # ms
    cdef Workload workload
    cdef int64_t origin, threads, concurrency, tenant_limit
    cdef Py_ssize_t steps, counted
    cdef int64_t[::1] counts, holds  # holds: µs for which a step's runs may be delayed or running
    cdef double[::1] work, limited  # as changes from the step before
    cdef double[::1] burdens  # by tenant, within one cohort
    cdef list tolls  # by tenant
    cdef dict tolls_by_plan

    def __cinit__(self, Workload workload not None, pool):
        self.workload, self.origin = workload, workload.start - workload.start % 1000
        self.threads, self.concurrency = pool.threads, pool.concurrency
        self.tenant_limit = pool.tenant_limit
        cdef int64_t span = max(workload.end - self.origin, 0)
        self.step = 1000 * (span // (1000 * <int64_t>MOST_STEPS) + 1)
        self.steps = span // self.step + 1
        self.counts, self.holds = zeros("q", self.steps), zeros("q", self.steps)
        self.work, self.limited = zeros("d", self.steps + 1), zeros("d", self.steps + 1)
        self.burdens = zeros("d", workload.tenants.end + 1)
        self.tolls, self.tolls_by_plan = [None] * (workload.tenants.end + 1), {}

    def count(self, int64_t budget):
        """Adds cohorts, for about so much work. Returns whether any are left."""
        cdef Cohort* cohort
        cdef Sums sums
        while budget > 0 and self.counted < self.workload.cohort_count:
            cohort = cohort_at(self.workload, self.counted)
            sums = self._sums_of(cohort)
            budget -= sums.count + self._walk(cohort, &sums)
            self.counted += 1
        return self.counted < self.workload.cohort_count

    def stretches(self, int64_t workers):
        """Those in which a run may have to wait, with so many workers."""
        cdef list found = []
        cdef double step = self.step * 1000.0, work = 0, limited = 0, busy_until = 0
        cdef double for_pool = 0, for_limit = 0, total = 0, worst_pool = 0, worst_limit = 0
        cdef int64_t count = 0
        cdef Py_ssize_t place, first = 0, last = 0, busiest = 0
        cdef bint is_quiet, ends
        for place in range(self.steps + 1):
            if count and (place == self.steps or self.counts[place]):
                is_quiet = not (for_pool or for_limit)
                ends = place == self.steps or is_quiet and place * step >= busy_until
                ends |= count >= (LONG if is_quiet else LONGEST if for_pool else LONGER)
                if ends:
                    if first < last or count > workers or worst_limit:
                        found.append(Stretch(
                            self._time_of(first), self._time_of(last + 1), count, total,
                            worst_pool, worst_limit, self._time_of(busiest),
                            place < self.steps and not is_quiet,
                        ))
                    count = 0
            if place == self.steps:
                break
            work, limited = work + self.work[place], limited + self.limited[place]
            if self.counts[place] and not count:
                first = busiest = place
                total = worst_pool = worst_limit = 0
            total += work
            for_pool += work / workers
            for_limit += limited if limited >= 1 else 0  # less is only what rounding has left
            worst_pool, worst_limit = max(worst_pool, for_pool), max(worst_limit, for_limit)
            if self.counts[place]:
                count, last = count + self.counts[place], place
                busiest = place if self.counts[place] > self.counts[busiest] else busiest
                busy_until = max(
                    busy_until, (place + 1) * step + for_pool + for_limit + self.holds[place]
                )
            for_pool, for_limit = max(for_pool - step, 0), max(for_limit - step, 0)
        return found

    cdef int64_t _time_of(self, Py_ssize_t place) noexcept:
        return min(max(self.origin + place * self.step, self.workload.start), self.workload.end)

    cdef Sums _sums_of(self, Cohort* cohort) except *:
        cdef Workload workload = self.workload
        cdef Policy policy = workload.policies[cohort.policy]
        cdef Sums sums = Sums(0, 0, 0, 0)
        cdef int64_t index = cohort.head, room
        cdef double share, least, throttled = 0, throttle_share = 0, throttle_least = 0
        cdef Member* member
        cdef bint has_tolls = self.tenant_limit or len(workload.plans)
        if throttle := workload.throttles.get(policy.throttle):
            limit, rate = Throttle._make(throttle)
            throttle_share, throttle_least = toll_of(limit, rate)
        while index >= 0:
            member = member_at(workload, index)
            is_async = (<tuple>workload.jobs[member.job])[<int>JOB_IS_ASYNC]
            room = 1 if policy.isolated else self.concurrency if is_async else self.threads
            sums.count += 1
            sums.longest = max(sums.longest, member.duration)
            sums.work += <double>member.duration / room
            if has_tolls:
                share, least = self.tolls[member.tenant] or self._toll_of_tenant(member.tenant)
                self.burdens[member.tenant] += max(member.duration * share, least)
                sums.limited = max(sums.limited, self.burdens[member.tenant])
            throttled += max(member.duration * throttle_share, throttle_least)
            index = member.next
        sums.limited = max(sums.limited, throttled)
        index = cohort.head if has_tolls else -1
        while index >= 0:
            self.burdens[member_at(workload, index).tenant] = 0
            index = member_at(workload, index).next
        return sums

    cdef tuple _toll_of_tenant(self, Py_ssize_t tenant):
        plans, name = self.workload.plans, self.workload.tenants.name(tenant)
        own = plans.get(name, UNSET.plan)
        if name and own not in self.tolls_by_plan:
            plan = in_force(own, plans.get(DEFAULTS, UNSET.plan))
            limits = [limit for limit in (plan.limit, self.tenant_limit) if limit]
            self.tolls_by_plan[own] = toll_of(min(limits, default=0), plan.rate)
        self.tolls[tenant] = self.tolls_by_plan[own] if name else (0, 0)
        return self.tolls[tenant]

    cdef int64_t _walk(self, Cohort* cohort, Sums* sums) except -1:
        """Adds a cohort's occurrences to the steps. Returns in how many steps it has some."""
        cdef Timetable timetable = self.workload.timetables[cohort.timetable]
        cdef Policy policy = self.workload.policies[cohort.policy]
        cdef int64_t until = min(policy.end, self.workload.end - 1), at = cohort.first, done = 0
        cdef int64_t place, closes, times, following, delay, length, reached, budget
        cdef double limited
        while at <= until:
            place = (at - self.origin) // self.step
            closes = min(self.origin + (place + 1) * self.step - 1, until)
            times, following = 1, timetable._next(at, cohort.anchor)
            delay = longest_jitter(policy.jitter, at, following) if policy.jitter else 0
            limited = sums.limited
            if following <= closes:
                budget = 1 << 60
                times += timetable.count_some(at, closes, cohort.anchor, &reached, &budget)
                following = timetable._next(closes, cohort.anchor)
                limited = max(limited, <double>sums.longest)  # an entry may wait for itself
            length = min(delay // self.step + 1, self.steps - place)
            self.occurrences += times * sums.count
            self.counts[place] += times * sums.count
            self.holds[place] = max(self.holds[place], delay * 1000 + sums.longest)
            self.work[place] += times * sums.work / length
            self.work[place + length] -= times * sums.work / length
            if limited:
                self.limited[place] += times * limited / length
                self.limited[place + length] -= times * limited / length
            at, done = following, done + 1
        return done
