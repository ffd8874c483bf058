"""Counts coming occurrences in steps of time, a bounded slice of the work at each call.

Entries that fire together are one cohort, which is walked once however many entries it has.
"""

from array import array

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawMalloc
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

cimport cython

from wheelcron._engine.counts cimport last_of_first
from wheelcron._engine.load_profile cimport LoadProfile
from wheelcron._engine.marks cimport skips_of
from wheelcron._engine.places cimport is_spread as has_spread
from wheelcron._engine.table cimport *
from wheelcron._schedule.intervals cimport common_divisor, count_steps
from wheelcron._schedule.timetable cimport Timetable

cdef enum:
    BLOCK_BITS = 15
    BLOCK = 1 << BLOCK_BITS
    NEXT_COST = 16  # of finding a cron's next time, where one addition to a step costs 1
    CUSTOM_COST = 320  # of fetching a custom schedule's times
    SHARE_COST = 400  # of an item that `attribute` returns, plus one for each byte of its schedule

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL  # spreads a key over a hash's high bits

cdef struct Cohort:
    PyObject* timetable  # owned
    int64_t first
    int64_t until  # inclusive
    int64_t anchor
    int64_t end  # the entry's, if that can shorten its jitter; otherwise NEVER
    int64_t jitter
    int64_t weight
    uint32_t chain
    bint is_spread  # its `jitter` is a spread


cdef inline int64_t period_of(const Cohort* cohort) noexcept:
    return (<Timetable>cohort.timetable).period


cdef int64_t longest_delay(const Cohort* cohort, int64_t at) noexcept:
    """The longest delay that jitter or spread gives the occurrence at `at`."""
    if not cohort.jitter:
        return 0
    cdef int64_t following = (<Timetable>cohort.timetable)._next(at, cohort.anchor)
    return longest_jitter(cohort.jitter, at, min(following, cohort.end))


@cython.final
cdef class Census:
    """Call `scan` or `add` for every entry, then `count` until it is done, and then `attribute`."""

    cdef readonly object counts
    cdef public LoadProfile profile  # if set, occurrences with a delay go there and not to `counts`
    cdef int64_t[::1] steps
    cdef readonly int64_t step
    cdef int64_t start, now, floor, end
    cdef Cohort** blocks  # cohorts 1 to `held`; in blocks, so that growing moves none
    cdef uint32_t* buckets  # never resized, because a rehash would stall the caller's loop
    cdef int bits
    cdef uint32_t counted
    cdef int64_t cursor  # the next occurrence of the cohort that is being counted
    cdef uint32_t held
    cdef Py_ssize_t attributed  # how many of the steps `attribute` has done, for the last cohort

    def __cinit__(self, int64_t start, int64_t floor, int64_t end, int64_t step, expected):
        """Steps begin at `start`, and what is counted lies in floor <= t < end."""
        self.start, self.floor, self.end, self.step = start, max(start, floor), end, step
        self.now = floor
        self.counts = self.steps = array("q", bytes(8 * ((end - start + step - 1) // step)))
        self.blocks = <Cohort**>PyMem_RawCalloc(1 << 32 - BLOCK_BITS, sizeof(Cohort*))
        self.bits = min(max(expected.bit_length(), 4), 24)
        self.buckets = <uint32_t*>PyMem_RawCalloc(1 << self.bits, sizeof(uint32_t))
        if self.buckets == NULL or self.blocks == NULL:
            raise MemoryError
        self.cursor = NEVER

    def __dealloc__(self):
        while self.held:
            self._release_last()
        PyMem_RawFree(self.buckets)
        PyMem_RawFree(self.blocks)

    def scan(self, Table table not None, uint32_t first, int64_t budget, custom):
        """Adds entries from place `first`. Returns the place to go on from, or 0 after the last.

        `custom` gives the timetable of an entry that has a custom schedule.
        """
        cdef uint32_t index
        cdef Entry* entry
        cdef Policy policy
        cdef Timetable timetable
        for index in range(first, table.entries.end):
            if budget <= 0:
                return index
            budget -= NEXT_COST
            entry = entry_at(table, index)
            if entry.id.text != NULL and entry.next < self.end:
                if tenant_at(table, entry.tenant).flags & SUSPENDED:
                    continue
                policy = policy_of(table, entry)
                timetable = timetable_of(table, entry)
                if policy.custom:
                    timetable = custom(policy.custom) or timetable
                    budget -= CUSTOM_COST
                if entry.next < self.floor:
                    budget -= NEXT_COST * timetable.cost
                if policy.max_runs or is_watched(table, index):
                    budget -= self.add_some(
                        timetable, entry.next, entry.anchor, policy.end, policy.jitter, 1,
                        skips_of(table, index), remaining_of(table, index), policy.misfire,
                        has_spread(policy),
                    )
                else:
                    self.add(
                        timetable, entry.next, entry.anchor, policy.end, policy.jitter, 1, NEVER,
                        has_spread(policy),
                    )
        return 0

    cpdef int64_t add_some(
        self, Timetable timetable, int64_t first, int64_t anchor, int64_t until, int64_t jitter,
        int64_t weight, tuple skips, int64_t most, int misfire, bint is_spread=False,
    ) except -1:
        """As `add`, less the `skips`, and for `most` occurrences or NEVER. Returns the work."""
        cdef int64_t skip, last, work = NEXT_COST * len(skips), had = most
        if first < self.now and (most == NEVER or misfire != MISFIRE_ALL):
            most -= most != NEVER and misfire == MISFIRE_ONCE
            first = timetable.next_ms(self.now - 1, anchor)
        for skip in (*skips, NEVER):
            last = min(skip - 1, until, self.end - 1)
            if first <= last and most > 0:
                if had != NEVER:
                    last = last_of_first(timetable, first, last, anchor, &most)
                self.add(timetable, first, anchor, until, jitter, weight, last, is_spread)
            if first <= skip < NEVER:
                first = timetable.next_ms(skip, anchor)
        return work + (0 if timetable.period else (had - most) * NEXT_COST * timetable.cost)

    cpdef int add(
        self, Timetable timetable, int64_t first, int64_t anchor, int64_t until, int64_t jitter,
        int64_t weight, int64_t last=NEVER, bint is_spread=False,
    ) except -1:
        """Adds `weight` entries, whose next occurrence is `first` and whose end is `until`."""
        cdef int64_t period = timetable.period, shift = 0
        cdef int64_t end = until if jitter and until < self.end + jitter + 1000 else NEVER
        if first < self.floor:
            first = timetable.next_ms(self.floor - 1, anchor)
        until = min(until, last, self.end - 1)
        if first > until:
            return 0
        if period:
            if end == NEVER:
                # Phases that differ by less than this put the same counts in every step.
                shift = (first - self.start) % common_divisor(period, self.step)
            until -= (until - first) % period + shift
            first -= shift
            anchor = first
        elif not timetable.anchored:
            anchor = 0
        cdef uint64_t code = <size_t><PyObject*>timetable
        code = (code * GOLDEN + <uint64_t>first) * GOLDEN + <uint64_t>anchor
        code = (code * GOLDEN + <uint64_t>until) * GOLDEN + <uint64_t>jitter
        code = code * GOLDEN + <uint64_t>end
        cdef uint32_t* bucket = &self.buckets[code * GOLDEN >> (64 - self.bits)]
        cdef uint32_t index = bucket[0]
        cdef Cohort* cohort
        while index:
            cohort = self._at(index)
            if (
                cohort.timetable == <PyObject*>timetable and cohort.first == first
                and cohort.until == until and cohort.anchor == anchor and cohort.jitter == jitter
                and cohort.end == end and cohort.is_spread == is_spread
            ):
                cohort.weight += weight
                return 0
            index = cohort.chain
        if self.held % BLOCK == 0:
            cohort = <Cohort*>PyMem_RawMalloc(BLOCK * sizeof(Cohort))
            if cohort == NULL:
                raise MemoryError
            self.blocks[self.held // BLOCK] = cohort
        self.held += 1
        Py_INCREF(timetable)
        self._at(self.held)[0] = Cohort(
            <PyObject*>timetable, first, until, anchor, end, jitter, weight, bucket[0], is_spread
        )
        bucket[0] = self.held
        return 0

    def count(self, int64_t budget):
        """Adds occurrences to `counts`. Returns whether any are left."""
        cdef Cohort* cohort
        while budget > 0:
            if self.cursor == NEVER:
                if self.counted == self.held:
                    return False
                self.counted += 1
                self.cursor = self._at(self.counted).first
            cohort = self._at(self.counted)
            budget -= NEXT_COST
            if cohort.jitter and self.profile is not None:
                budget = self._smear(cohort, budget)
            elif not period_of(cohort):
                budget = self._walk(cohort, budget)
            elif period_of(cohort) >= self.step:
                budget -= self._count_sparse(cohort)
            else:
                budget -= self._count_dense(cohort)
        return True

    def attribute(self, list places, int64_t budget):
        """Uses up cohorts. Returns what they have in these steps, or None if none is left.

        Each item is (step, packed schedule, longest delay, whether that is a spread, entries,
        occurrences). Single instants have no schedule.
        """
        cdef dict found = {}
        if not self.held:
            return None
        while self.held and budget > 0:
            budget -= NEXT_COST
            if self.attributed == len(places):
                self.attributed = 0
                self._release_last()
                continue
            budget -= self._attribute_stretch(self._at(self.held), places[self.attributed], found)
            if self.cursor == NEVER:
                self.attributed += 1
        return [key + totals for key, totals in found.items()]

    cdef int64_t _attribute_stretch(self, Cohort* cohort, int64_t place, dict found) except -1:
        """Counts part of one step, and leaves `cursor` at the rest. Returns the work done."""
        cdef Timetable timetable = <Timetable>cohort.timetable
        cdef int64_t opens = max(self.start + place * self.step, cohort.first)
        cdef int64_t closes = min(self.start + (place + 1) * self.step - 1, cohort.until)
        if opens > closes:
            return 0
        cdef int64_t first = timetable.next_ms(opens - 1, cohort.anchor)
        cdef int64_t left = -timetable.cost, reached, count, size = 0
        if first <= closes:
            begins = self.cursor == NEVER
            count = timetable._count_stretch(
                first if begins else self.cursor, closes, cohort.anchor, &reached, &left
            )
            self.cursor = timetable._next(reached, cohort.anchor)
            if self.cursor > closes:
                self.cursor = NEVER
            packed = timetable.packed if timetable.instant == NEVER else b""
            key = place, packed, longest_delay(cohort, first), cohort.is_spread
            if key not in found:
                size = SHARE_COST + len(packed)
            entries, due = found.get(key, (0, 0))
            found[key] = entries + begins * cohort.weight, due + count * cohort.weight
        return size - left * NEXT_COST

    cdef inline Cohort* _at(self, uint32_t index) noexcept:
        return self.blocks[(index - 1) // BLOCK] + (index - 1) % BLOCK

    cdef void _release_last(self) noexcept:
        Py_DECREF(<object>self._at(self.held).timetable)
        self.held -= 1
        if self.held % BLOCK == 0:
            PyMem_RawFree(self.blocks[self.held // BLOCK])

    cdef int64_t _walk(self, Cohort* cohort, int64_t budget) noexcept:
        cdef Timetable timetable = <Timetable>cohort.timetable
        cdef int64_t at = self.cursor, place, closes, count, reached, left
        while at <= cohort.until and budget > 0:
            place = (at - self.start) // self.step
            closes = min(self.start + (place + 1) * self.step - 1, cohort.until)
            count, at, left = 1, timetable._next(at, cohort.anchor), -timetable.cost
            if at <= closes:
                count += timetable._count_stretch(at, closes, cohort.anchor, &reached, &left)
                at = timetable._next(reached, cohort.anchor)
            budget += left * NEXT_COST
            self.steps[place] += count * cohort.weight
        self.cursor = at if at <= cohort.until else NEVER
        return budget

    cdef int64_t _smear(self, Cohort* cohort, int64_t budget) noexcept:
        """Occurrences that share a step are taken together."""
        cdef Timetable timetable = <Timetable>cohort.timetable
        cdef int64_t at = self.cursor, closes, count, reached, left
        while at <= cohort.until and budget > 0:
            closes = min(at + self.step - 1 - (at - self.start) % self.step, cohort.until)
            left = -timetable.cost
            count = timetable._count_stretch(at, closes, cohort.anchor, &reached, &left)
            self.profile.smear(
                at, longest_delay(cohort, at), count * cohort.weight, cohort.is_spread
            )
            at = timetable._next(reached, cohort.anchor)
            budget += left * NEXT_COST
        self.cursor = at if at <= cohort.until else NEVER
        return budget

    cdef int64_t _count_sparse(self, Cohort* cohort) noexcept:
        """An interval with at most one occurrence in a step. Returns the work done."""
        cdef int64_t* steps = &self.steps[0]
        cdef int64_t step = self.step, weight = cohort.weight, period = period_of(cohort)
        cdef int64_t place = (cohort.first - self.start) // step
        cdef int64_t into = (cohort.first - self.start) % step
        cdef int64_t whole = period // step, rest = period % step
        cdef int64_t times = (cohort.until - cohort.first) // period + 1, carry, _time
        for _time in range(times):
            steps[place] += weight
            into += rest
            carry = into >= step
            into -= carry * step
            place += whole + carry
        self.cursor = NEVER
        return times

    cdef int64_t _count_dense(self, Cohort* cohort) noexcept:
        """An interval with an occurrence in every step. Returns the work done."""
        cdef int64_t* steps = &self.steps[0]
        cdef int64_t period = period_of(cohort), weight = cohort.weight
        cdef int64_t first = (cohort.first - self.start) // self.step
        cdef int64_t last = (cohort.until - self.start) // self.step
        cdef int64_t whole = self.step // period, rest = self.step % period
        cdef int64_t opens = self.start + (first + 1) * self.step, place, extra
        cdef int64_t wait = (period - (opens - cohort.first) % period) % period
        steps[first] += count_steps(
            cohort.first - 1, min(opens - 1, cohort.until), cohort.first, period
        ) * weight
        for place in range(first + 1, last):
            extra = wait < rest
            steps[place] += (whole + extra) * weight
            wait += extra * period - rest
        if last > first:
            opens = self.start + last * self.step
            steps[last] += count_steps(opens - 1, cohort.until, cohort.first, period) * weight
        self.cursor = NEVER
        return last - first
