"""Where in its window a run with `spread` starts.

A place follows from the entry's id and the load profile alone, so every replica finds the same one
on every day. The id gives a fixed series of candidates, and the first that falls on an opening
wins. So when the load changes, only the entries on whose candidates it bears move.

The openings are where a queue of the fixed load would stand idle, if it were served just fast
enough for the whole window's load. Any pool that keeps up at all has room there.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t

cimport cython

from wheelcron._engine.table cimport *

from wheelcron._model.options import Options

cdef enum:
    DAY = 86_400  # seconds
    CELLS = 120  # a window is judged in so many parts at most
    CANDIDATES = 64
    MOST_WINDOWS = 50_000
    LIFETIME = 600_000  # ms, after which a profile is renewed; at twice that, it is of no use
    LONGEST_WAIT = 10_000  # ms, for a profile
    REST = 10  # times as long as the last profile took to make

# The profile counts runs and knows no durations, so entries are never crowded into less than this.
cdef double LEAST_OPEN = 0.5
cdef Py_ssize_t SPREAD = Options._fields.index("spread")


cdef bint is_spread(Policy policy) noexcept:
    """A policy's `jitter` is its longest delay, by either option."""
    return policy.jitter and policy.spec[SPREAD]


cdef inline uint64_t mixed(uint64_t code) noexcept:
    code = (code ^ (code >> 30)) * 0xBF58476D1CE4E5B9ULL
    code = (code ^ (code >> 27)) * 0x94D049BB133111EBULL
    return code ^ (code >> 31)


cdef int64_t window_of(Table table, Run* run) noexcept:
    cdef Entry* entry = entry_at(table, run.entry)
    cdef Policy policy = policy_of(table, entry)
    cdef int64_t bound = min(timetable_of(table, entry).next_ms(run.at, entry.anchor), policy.end)
    return longest_jitter(policy.jitter, run.at, bound)


cdef double load_in(const int64_t* sums, int64_t first, int64_t length) noexcept:
    """In so many seconds, of a day at most, from a second of the day that may be off either end."""
    first = (first % DAY + DAY) % DAY
    if first + length <= DAY:
        return sums[first + length] - sums[first]
    return sums[<int>DAY] - sums[first] + sums[first + length - DAY]


cdef double idle_time(
    const double* loads, const int64_t* lengths, int cells, double rate, double* idle
) noexcept:
    """Serves the window before and then the window. Sets the idle part of each of its cells."""
    cdef double backlog = 0, total = 0, room
    cdef int cell
    for cell in range(2 * cells):
        room = rate * lengths[cell % cells] - backlog - loads[cell]
        backlog = max(-room, 0)
        if cell >= cells:
            idle[cell - cells] = max(room, 0) / rate / lengths[cell - cells]
            total += max(room, 0) / rate
    return total


cdef bytes openings_in(bytes profile, int64_t first, int64_t seconds):
    """For each cell of a window, how open it is, from 0 to 255."""
    cdef const int64_t* fixed = <const int64_t*><char*>profile
    cdef int cell, cells = min(seconds, <int64_t>CELLS)
    cdef double loads[2 * CELLS]
    cdef double idle[CELLS]
    cdef int64_t lengths[CELLS]
    cdef double movable = load_in(fixed + DAY + 1, first, seconds), total = movable + 1
    for cell in range(cells):
        opens = cell * seconds // cells
        lengths[cell] = (cell + 1) * seconds // cells - opens
        loads[cell] = load_in(fixed, first - seconds + opens, lengths[cell])
        loads[cells + cell] = load_in(fixed, first + opens, lengths[cell])
        total += loads[cell] + loads[cells + cell]
    cdef double slow = 0, fast = 2 * total / seconds, rate, time, widest = 0
    for _ in range(16):
        rate = (slow + fast) / 2
        time = idle_time(loads, lengths, cells, rate, idle)
        if time * rate >= movable and time >= LEAST_OPEN * seconds:
            fast = rate
        else:
            slow = rate
    idle_time(loads, lengths, cells, fast, idle)
    for cell in range(cells):
        widest = max(widest, idle[cell])
    return bytes([<int>(255 * idle[cell] / widest + 0.5) for cell in range(cells)])


@cython.final
cdef class Places:
    """Whoever drives the engine answers `wants_profile` with `install`."""

    def __cinit__(self, Table table):
        self.table, self.openings = table, {}
        self.asked_at = self.rests_until = NO_TIME

    def install(self, bytes profile not None, bint lasting=False):
        """No other is ever asked for after a `lasting` one."""
        if len(profile) != 2 * (DAY + 1) * sizeof(int64_t):
            raise ValueError("a load profile is damaged")
        cdef int64_t now = self.table.steady
        cdef int64_t took = 0 if self.asked_at == NO_TIME else now - self.asked_at
        self.profile, self.openings, self.made_at, self.asked_at = profile, {}, now, NO_TIME
        self.rests_until = NEVER if lasting else now + REST * took

    cdef bint must_wait(self) noexcept:
        """Whether a profile is on its way, and the last one is too old to use meanwhile."""
        cdef int64_t now = self.table.steady, age = now - self.made_at
        cdef bint is_usable = self.profile is not None and age < 2 * LIFETIME
        is_usable &= 8 * abs(self.table.count - self.entries_then) <= self.entries_then
        if now >= self.rests_until and (age > LIFETIME or not is_usable):
            self.wants_profile, self.asked_at = True, now
            self.rests_until = now + REST * LONGEST_WAIT  # unless it is answered
            self.entries_then = self.table.count
            if not is_usable:
                self.made_at = now - 2 * LIFETIME
        return not is_usable and self.asked_at != NO_TIME and now < self.asked_at + LONGEST_WAIT

    cdef int64_t choose(self, Run* run) except -1:
        """The delay of a run with `spread`. The run remembers it in `snooze`, until it ends."""
        cdef Entry* entry = entry_at(self.table, run.entry)
        cdef int64_t window = max(window_of(self.table, run), 1), seconds = (window + 999) // 1000
        cdef int64_t first = run.at // 1000 % DAY, place = 0
        cdef uint64_t code = 0xCBF29CE484222325ULL, draw
        cdef uint32_t offset
        cdef bytes openings = b"\xff"
        if self.profile is not None:
            key = seconds * DAY + first
            if (openings := self.openings.get(key)) is None:
                if len(self.openings) >= MOST_WINDOWS:
                    self.openings.clear()
                openings = self.openings[key] = openings_in(self.profile, first, seconds)
        for offset in range(entry.id.size):
            code = (code ^ <unsigned char>entry.id.text[offset]) * 0x100000001B3ULL
        for _ in range(<int>CANDIDATES):
            code += 0x9E3779B97F4A7C15ULL
            draw = mixed(code)
            place = (draw >> 32) * <uint64_t>window >> 32
            cell = ((place // 1000 + 1) * len(openings) - 1) // seconds
            if <uint32_t>draw % 255 < (<unsigned char*>openings)[cell]:
                break
        run.snooze = place + 1
        return place

    cdef int64_t delay_of(self, Run* run) except -1:
        """What jitter or spread has added to a run's due time."""
        cdef Entry* entry = entry_at(self.table, run.entry)
        if not is_spread(policy_of(self.table, entry)):
            return jitter_for(self.table, entry, run.at)
        if run.snooze > 0 and not is_retry(run):
            return run.snooze - 1
        return window_of(self.table, run)  # it came from a store, which keeps only when it wakes
