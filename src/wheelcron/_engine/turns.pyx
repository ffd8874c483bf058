"""Whose turn it is, among lines that contend for workers or for a throttle.

A line's use is the time of its runs divided by its weight, and grows while they are in progress.
Its position is its use plus a deposit for the time that its runs out are still likely to take,
without which a line of long runs would take every worker before any of their time had counted.

The line that is served is never more than `slack` ahead of the lowest position. Those within the
slack go round a ring, so quick runs cost no sorting. The others wait in a heap, under keys that
are never above their positions.
"""

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.lines cimport first_run, heap_after, heap_remove, meld
from wheelcron._engine.table cimport *

# µs. With more, one very long run would keep its tenant's quick ones from running side by side.
cdef double LARGEST_DEPOSIT = 1e6


@cython.final
@cython.no_gc
cdef class Turns:
    def __cinit__(self, Table table, double slack):
        self.table, self.slack, self.counts_time = table, slack, True

    cdef void review(self, uint32_t share) noexcept:
        """A share waits for workers exactly while it has room, and a run that no throttle holds."""
        cdef Line* line = line_at(self.table, share)
        cdef uint32_t offered = min(line.size, line.room)
        self.offered += <Py_ssize_t>offered - <Py_ssize_t>line.offered
        line.offered = offered
        if offered or (line.room and line.open):
            if line.place == AWAY:
                self.join(share, True)
        elif line.place != AWAY:
            self.leave(share)
            if not self.weights:
                self.forgive()

    cdef void join(self, uint32_t index, bint was_idle) noexcept:
        cdef Line* line = line_at(self.table, index)
        cdef double next_key = line_at(self.table, self.heap).key
        self._accrue(line)
        if line.epoch != self.epoch:
            line.epoch, line.used = self.epoch, 0
        if was_idle:  # without the drift, a stream of newcomers could starve the heap
            line.used = max(line.used, self.floor + (self.drift if self.heap else 0))
        cdef double position = self._position(line)
        self.bar = min(self.bar, position) if self.weights else position
        self.weights += line.weight
        if (position - self.bar) * line.weight > self.slack or (self.heap and position >= next_key):
            self._sink(index, position)
        else:
            list_append(&line_at(self.table, 0).turn, sizeof(Line), &self.ring, index)
            line.place = IN_RING

    cdef void leave(self, uint32_t index) noexcept:
        cdef Line* line = line_at(self.table, index)
        if line.place == IN_RING:
            list_remove(&line_at(self.table, 0).turn, sizeof(Line), &self.ring, index)
        else:
            heap_remove(line_at(self.table, 0), &self.heap, index)
        line.place = AWAY
        self.weights -= line.weight

    cdef void forgive(self) noexcept:
        """Nothing waits, so what has been used was taken from nobody."""
        self.epoch += 1
        self.floor = self.drift = 0

    cdef void reweigh(self, uint32_t index, int weight) noexcept:
        cdef Line* line = line_at(self.table, index)
        cdef bint waits = line.place == IN_RING or line.place == IN_HEAP
        if line.weight == weight:
            return
        self._accrue(line)
        if waits:
            self.leave(index)
        if line.used > self.floor:  # what it owes is reckoned at the new weight
            line.used = self.floor + (line.used - self.floor) * line.weight / weight
        line.weight = weight
        if waits:
            self.join(index, False)

    cdef uint32_t first(self) noexcept:
        """The line whose turn it is, or 0."""
        cdef Line* lines = line_at(self.table, 0)
        cdef uint32_t index
        cdef double position
        while self.weights:
            index = self.heap
            if index and (
                not self.ring or (lines[index].key - self.bar) * lines[index].weight <= self.slack
            ):
                heap_remove(lines, &self.heap, index)
                position = self._position(&lines[index])
                if position > lines[index].key:
                    lines[index].key = position
                    self.heap = meld(lines, self.heap, index)
                    continue
                if not self.ring and position > self.bar:
                    self.bar, self.drift = position, 0
                list_append(&lines.turn, sizeof(Line), &self.ring, index)
                lines[index].place, self.ring = IN_RING, index
                return index
            index = self.ring
            position = self._position(&lines[index])
            if (position - self.bar) * lines[index].weight <= self.slack:
                return index
            list_remove(&lines.turn, sizeof(Line), &self.ring, index)
            self._sink(index, position)
        return 0

    cdef uint32_t after(self, uint32_t index) noexcept:
        """Walks all the lines that wait, from 0 to 0, roughly in the order of their turns."""
        cdef Line* line = line_at(self.table, index)
        if not index:
            return self.ring or self.heap
        if line.place == IN_HEAP:
            return heap_after(line_at(self.table, 0), index)
        return self.heap if line.turn.next == self.ring else line.turn.next

    cdef void put_first(self, uint32_t index) noexcept:
        """Gives a line its turn back, unless it is too far ahead.

        A line with a backlog goes behind a first line that has only one run: otherwise every
        batch that came back would overtake that run.
        """
        cdef Line* lines = line_at(self.table, 0)
        cdef uint32_t second
        if lines[index].place != IN_RING:
            return
        list_remove(&lines.turn, sizeof(Line), &self.ring, index)
        if lines[self.ring].waiting == 1 and lines[index].waiting > 1:
            second = lines[self.ring].turn.next
            list_append(&lines.turn, sizeof(Line), &second, index)
        else:
            list_append(&lines.turn, sizeof(Line), &self.ring, index)
            self.ring = index

    cdef void serve(self, uint32_t index) noexcept:
        """A waiting line has its turn. Any that it passes over keep their places."""
        cdef Line* line = line_at(self.table, index)
        if self.ring == index:
            self.floor = max(self.floor, min(line.used, self.bar))
            self.ring = line.turn.next
        elif line.place == IN_RING:
            list_remove(&line_at(self.table, 0).turn, sizeof(Line), &self.ring, index)
            list_append(&line_at(self.table, 0).turn, sizeof(Line), &self.ring, index)

    cdef void start(self, uint32_t index) noexcept:
        """One of the line's runs is in progress from now on."""
        cdef Line* line = line_at(self.table, index)
        self._accrue(line)
        line.running, line.accrued_at = line.running + 1, <uint32_t>self.table.steady

    cdef void charge(self, uint32_t index, int64_t length, int64_t counted) noexcept:
        """A run took `length` µs, of which the line's use has `counted` already."""
        cdef Line* line = line_at(self.table, index)
        cdef double deposit = min(<double>length, LARGEST_DEPOSIT)
        line.deposit += (deposit - line.deposit) / 4 if line.deposit else deposit
        if self.counts_time:
            line.used += <double>(length - counted) / line.weight
            if self.heap:
                self.drift += deposit / self.weights

    cdef void add_use(self, uint32_t index, double use) noexcept:
        cdef Line* line = line_at(self.table, index)
        line.used += use / line.weight
        if self.heap:
            self.drift += use / self.weights

    cdef void release(self, uint32_t index, int64_t counted) noexcept:
        """A run gives up its slot, after `counted` µs in progress; -1 if it never started."""
        cdef Line* line = line_at(self.table, index)
        line.held -= 1
        if counted >= 0:
            self._accrue(line)
            line.running -= 1
            line.age = line.age - counted if line.running else 0
        if line.place == IN_HEAP:
            if self._position(line) < line.key:
                self.leave(index)
                self.join(index, False)
        elif line.place == IN_RING:
            self.bar = min(self.bar, self._position(line))

    cdef double position_after(self, uint32_t index, uint32_t runs, double price) noexcept:
        """Where a line would be after so many more runs, each costing `price` and its time."""
        cdef Line* line = line_at(self.table, index)
        cdef double position = self._position(line)
        return position + runs * (price + line.deposit * self.counts_time) / line.weight

    cdef void fetch_ahead(self) noexcept:
        """Moves the scout on by a turn, or sends it out again if it has lost its lead."""
        cdef Table table = self.table
        cdef uint32_t steps = 1
        cdef Line* line = line_at(table, self.ring)
        cdef Run* run
        if not self.ring or line.turn.next == self.ring:
            return
        self.since_sent += 1
        if self.scouted[self.place] != first_run(table, line) and self.since_sent >= 2 * LEAD:
            self.scout, self.since_sent, steps = self.ring, 0, LEAD + 1
        for _ in range(steps):
            line = line_at(table, self.scout or self.ring)
            self.scouted[self.place] = first_run(table, line)
            fetch_run(table, self.scouted[self.place])
            prefetch(tenant_at(table, line.tenant))
            self.scout = line.turn.next
            fetch_line(table, self.scout)
            self.place = (self.place + 1) % LEAD
        run = run_at(table, self.scouted[(self.place + LEAD * 2 // 3) % LEAD])
        fetch_entry(table, run)
        fetch_run(table, run.queue.next)
        fetch_run(table, run.queue.prev)
        run = run_at(table, self.scouted[(self.place + LEAD // 3) % LEAD])
        fetch_names(table, run)
        prefetch(args_of(entry_at(table, run.entry)))

    cdef inline void _accrue(self, Line* line) noexcept:
        if not line.running:
            return
        cdef int64_t passed = ms_since(self.table, line.accrued_at) * 1000 * line.running
        line.accrued_at = <uint32_t>self.table.steady
        line.age += passed
        if self.counts_time:
            line.used += <double>passed / line.weight

    cdef inline double _position(self, Line* line) noexcept:
        cdef double age = 0
        if not line.held or not self.counts_time:
            return line.used
        if line.running:
            self._accrue(line)
            age = line.age
            # Runs in progress may show that the deposit is too small before any of them ends.
            line.deposit = max(<double>line.deposit, min(age / line.running, LARGEST_DEPOSIT))
        return line.used + max(line.held * <double>line.deposit - age, 0) / line.weight

    cdef void _sink(self, uint32_t index, double position) noexcept:
        cdef Line* line = line_at(self.table, index)
        self.tickets += 1
        line.key, line.ticket, line.place = position, self.tickets, IN_HEAP
        self.heap = meld(line_at(self.table, 0), self.heap, index)
