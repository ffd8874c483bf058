"""Admission by the journal, and what a replica gives its store: progress, and shards to hand over.

No run starts before the store has confirmed a batch that holds it. So after a crash, every
occurrence that may have started is found unfinished, and every other is found still due.

An edit counts from its call, but arrives after its commit. In between, its entry may fire and be
freed, so a departed entry's last occurrence is remembered here until the store has folded it.
"""

from libc.stdint cimport int64_t, uint16_t, uint32_t
from libc.string cimport memset

cimport cython

from wheelcron._engine.marks cimport series_of
from wheelcron._engine.persistence.journal cimport (
    ABORT_NOTE, COUNT_NOTE, LEFT_OUT_NOTE, SAVED_COUNTED, SAVED_UNBEGUN, SNOOZES_NOTE, Note,
    SavedProgress, SavedRun, pack_runs,
)
from wheelcron._engine.runs cimport Walk, backoff_of
from wheelcron._engine.table cimport *

from wheelcron._engine.persistence.journal import count_in

# The store keeps the last occurrence of a removed entry if it was within this many ms.
cdef int64_t RECENT = 600_000

# What one turn of the supervisor's loop does of a long task.
cdef enum:
    CONFIRM_SLICE = 20_000  # runs
    SWEEP_SLICE = 200_000  # entries that are looked at
    DROP_COST = 30  # so many looks take as long as dropping an entry or a run

cdef enum:
    FETCHED_AT_ONCE = 16  # entries or runs


@cython.final
cdef class Saving(Admission):
    def __cinit__(self, Timers timers):
        self.timers, self.runs, self.table = timers, timers.runs, timers.table
        self.runs.admission, self.runs.changed = self, Buffer()
        self.states, self.unpacked, self.returned, self.batch = Buffer(), Buffer(), [], 1
        self.holders, self.unloaded, self.departed, self.departed_earlier = {}, {}, {}, {}
        self.outcomes = {}

    cdef bint admit(self, uint32_t index, bint held) except -1:
        cdef Run* run = run_at(self.table, index)
        cdef Policy policy = policy_of(self.table, entry_at(self.table, run.entry))
        if held:
            return False
        if policy.at_most_once and not run.flags & HAS_PERMIT:
            self.runs.ready.push(index, PERMIT_LANE, False)
        else:
            run.state, run.stamp = UNSAVED, <uint32_t>self.batch
            list_append(&run_at(self.table, 0).queue, sizeof(Run), &self.runs.unsaved, index)
            self.runs.touch(run.entry)
        return True

    cdef int release(self, uint32_t index) except -1:
        cdef Run* run = run_at(self.table, index)
        if self.unloaded:
            self.unloaded.pop(index, None)
        if run.flags & HANDED_OFF:
            self.returned.append((
                self.table.entries.name(run.entry), run.kind, run.at, run.nonce,
                0 if run.flags & ENDED else run.attempt,
                self.runs.now + (backoff_of(self.table, run) if run.flags & RETRYING else 0),
                run.snoozes, self.outcomes.pop(index, None),
            ))
        return 0

    def grant_permits(self, Py_ssize_t most):
        """Lets the next batch say that some at-most-once runs may start. Returns how many."""
        cdef Py_ssize_t count = 0
        cdef uint32_t index
        while count < most and not self.sweep_from and (index := self.runs.ready.pop(PERMIT_LANE)):
            self.runs.grant(index)
            count += 1
        return count

    def export(self):
        """The progress that has changed, and the number of the batch that must carry it."""
        cdef bytes changed = self.runs.changed.flush()
        cdef uint32_t* places = <uint32_t*><char*>changed
        cdef Py_ssize_t place, count = len(changed) // <Py_ssize_t>sizeof(uint32_t)
        cdef Entry* entry
        for place in range(count):
            if not place % FETCHED_AT_ONCE:
                fetch_changed(self.table, places + place, min(count - place, FETCHED_AT_ONCE))
            entry = entry_at(self.table, places[place])
            if not (self.dropped[entry.shard] or entry.flags & HANDED_OVER):
                self._write(entry)
            entry.flags &= ~CHANGED
            if entry.flags & REMOVED:
                self.runs.tidy(places[place])
        self.batch += 1
        return self.states.flush(), self.batch - 1

    @property
    def has_changes(self):
        return self.runs.changed.size != 0 or self.states.size != 0

    def confirm(self, int64_t number):
        """The store has every batch up to this one, so their runs may start."""
        self.confirmed = <uint32_t>number
        self.release_confirmed()

    def hand_over(self, shards, int64_t giver):
        """As `export`, with what the next owner of these shards must know. Then call `drop`.

        `giver` is this replica's id if its running runs will go on, and otherwise 0.
        """
        cdef uint32_t index
        cdef Run* run
        for shard in shards:
            self.leaving[<int>shard] = True
        for index in range(1, self.table.runs.end):
            run = run_at(self.table, index)
            if run.state in (FREE, ON_LAST_OWNER):
                continue
            # With a giver, every waiting run is written again, to lose this replica as its holder.
            if not (giver or run.state == DISPATCHED or run.flags & (HAS_PERMIT | UNBEGUN)):
                continue
            if self.leaving[entry_at(self.table, run.entry).shard]:
                if run.state != DISPATCHED:
                    run.flags &= ~HAS_PERMIT  # it is known not to have started
                self.runs.touch(run.entry)
        self.giver = giver
        return self.export()

    def drop(self):
        """Forgets the shards that were handed over. Their running runs go on, as HANDED_OFF."""
        cdef uint32_t index
        cdef Run* run
        for index in range(1, self.table.runs.end):
            run = run_at(self.table, index)
            if run.state == DISPATCHED and self.leaving[entry_at(self.table, run.entry).shard]:
                self._drop_entry(run.entry)  # at once, since the run may end at any moment
        for index in range(<uint32_t>SHARDS):
            self.dropped[index] |= self.leaving[index]
            self.leaving[index] = False
        self.sweep_from = 1
        self.sweep()

    def remember_departed(self, list found):
        """Takes (id, last occurrence, runs) from the store, for the entries of coming edits."""
        for id, prev, runs in found:
            self.remember(id, prev)
            self.remember_count(id, runs)

    def forget_departed(self, int64_t folded, Py_ssize_t kept):
        """The store has folded every batch up to `folded`. The latest `kept` stay in any case."""
        if len(self.departed) >= kept and folded >= self.earlier_batch:
            self.departed_earlier, self.departed = self.departed, {}
            self.runs.counts.age()
            self.earlier_batch = self.batch

    cdef bint has_confirmed(self) noexcept:
        # A run has only the low bits of its batch's number, so the difference is signed.
        cdef uint32_t first = self.runs.unsaved
        return first and <int>(self.confirmed - run_at(self.table, first).stamp) >= 0

    cdef int release_confirmed(self) except -1:
        cdef uint32_t index
        cdef int count
        for count in range(CONFIRM_SLICE):
            if not self.has_confirmed():
                break
            index = self.runs.unsaved
            if not count % FETCHED_AT_ONCE:
                fetch_unsaved(self.table, index)
            self.runs.loosen(index)
            self.runs.enqueue(index, False)
        return 0

    cdef int sweep(self) except -1:
        cdef Py_ssize_t left = SWEEP_SLICE
        cdef Entry* entry
        while self.sweep_from and left > 0:
            if self.sweep_from >= self.table.entries.end:
                memset(self.dropped, 0, sizeof(self.dropped))
                self.sweep_from = 0
                break
            entry = entry_at(self.table, self.sweep_from)
            left -= 1
            if entry.id.text != NULL and self.dropped[entry.shard]:
                left -= DROP_COST * (1 + entry.run_count)
                self._drop_entry(self.sweep_from)
            self.sweep_from += 1
        return 0

    cdef int finish_drop(self, int shard) except -1:
        """Before a shard is loaded again."""
        while self.dropped[shard]:
            self.sweep()
        return 0

    cdef int _drop_entry(self, uint32_t index) except -1:
        cdef Entry* entry = entry_at(self.table, index)
        cdef uint32_t sibling
        entry.flags |= REMOVED | HANDED_OVER
        self.table.leave(index)
        if self.table.spent:
            self.runs.counts.drop(index)
        self.timers.arm(index, NEVER)
        self.runs.aside.pop(index, None)
        for sibling in runs_of(self.table, index):
            if run_at(self.table, sibling).state == DISPATCHED:
                run_at(self.table, sibling).flags |= HANDED_OFF
            else:
                self.holders.pop(sibling, None)
                self.runs.discard(sibling)
        return self.runs.tidy(index)

    cdef int remember(self, bytes id, int64_t prev) except -1:
        if prev > self.last_of_departed(id):
            self.departed[id] = prev
        return 0

    cdef int64_t last_of_departed(self, bytes id) except? -1:
        prev = self.departed.get(id) or self.departed_earlier.get(id)
        return NO_TIME if prev is None else prev

    cdef int remember_count(self, bytes id, bytes runs) except -1:
        """Takes the `runs` of an entry that has ended."""
        series, spent = count_in(runs) if runs else (0, 0)
        return self.runs.counts.remember(id, series, spent) if spent else 0

    cdef int write_bare(
        self, bytes id, int64_t since, int64_t prev, int64_t ended, bytes runs=b""
    ) except -1:
        cdef SavedProgress progress = SavedProgress(since, NEVER, prev, ended, len(runs), len(id))
        if not since and prev > self.runs.now - RECENT:
            progress.ended = self.runs.now
        self.states.write(&progress, sizeof(progress))
        self.states.write(<char*>id, len(id))
        return self.states.write(<char*>runs, len(runs))

    cdef int _write(self, Entry* entry) except -1:
        cdef Py_ssize_t start = self.states.size, runs_start
        cdef SavedProgress progress
        progress = SavedProgress(entry.since, entry.next, entry.prev, 0, 0, entry.id.size)
        cdef Name* tenant = tenant_name(self.table, entry)
        cdef uint16_t tenant_size = tenant.size
        cdef uint32_t index = entry.runs
        if entry.flags & REMOVED and not entry.runs:
            if entry.since or entry.prev > self.runs.now - RECENT:
                progress.ended = self.runs.now
            self.remember(entry.id.text[:entry.id.size], entry.prev)
        self.states.write(&progress, sizeof(progress))
        self.states.write(entry.id.text, entry.id.size)
        runs_start = self.states.size
        self.unpacked.size = 0
        if self.table.spent and entry.since and policy_of(self.table, entry).max_runs:
            write_count(self.unpacked, self.table, entry - entry_at(self.table, 0))
        for _ in range(entry.run_count):
            if not run_at(self.table, index).flags & HANDED_OFF:
                self._write_run(index, self.leaving[entry.shard])
            index = run_at(self.table, index).siblings.next
        if self.unpacked.size:
            self.states.write(&tenant_size, 2)
            self.states.write(tenant.text, tenant_size)
            pack_runs(self.unpacked, self.states)
        (<SavedProgress*>(self.states.data + start)).runs_size = self.states.size - runs_start
        return 0

    cdef int _write_run(self, uint32_t index, bint leaving) except -1:
        cdef Run* run = run_at(self.table, index)
        cdef SavedRun saved = SavedRun(
            run.at, run.nonce, 0, 0, 0, run.attempt, run.kind, run.flags & SAVED_FLAGS
        )
        if run.flags & ENDED:
            saved.attempt = 0  # the next owner must not repeat it, nor overlap its wedged thread
        if run.state == DELAYED:
            saved.not_before = self.runs.wakes_at(index)
        elif run.state == ON_LAST_OWNER:
            saved.holder = self.holders[index]
        elif run.state == DISPATCHED and leaving:
            saved.holder = self.giver
        elif not leaving and (
            run.state in (UNSAVED, DISPATCHED) or (run.state == QUEUED and run.lane != PERMIT_LANE)
        ):
            saved.holder = self.own_id
        if run.flags & COUNTED:
            saved.flags |= SAVED_COUNTED
        # One that this batch lets start may have done so by the time that it is read.
        if run.flags & UNBEGUN and run.state not in (DISPATCHED, ON_LAST_OWNER):
            if leaving or not (run.state in (UNSAVED, QUEUED) or run.flags & HAS_PERMIT):
                saved.flags |= SAVED_UNBEGUN
        if run.flags & UNLOADED:
            saved.not_before = self.unloaded[index]
        if is_walk(run.kind):
            write_walk(self.unpacked, saved, self.runs.walks[index])
        else:
            self.unpacked.write(&saved, sizeof(saved))
        if run.snoozes:
            write_note(self.unpacked, SNOOZES_NOTE, run.at, run.snoozes, b"")
        if run.flags & ABORTED:
            write_note(self.unpacked, ABORT_NOTE, run.at, 0, self.runs.abort_reasons[index])
        return 0


# In a burst these have left the cache. Asked for together, their misses overlap.
cdef void fetch_changed(Table table, const uint32_t* places, Py_ssize_t count) noexcept:
    cdef Py_ssize_t place
    cdef Entry* entry
    for place in range(count):
        prefetch(entry_at(table, places[place]))
        prefetch(&entry_at(table, places[place]).flags)
    for place in range(count):
        entry = entry_at(table, places[place])
        prefetch(entry.id.text)
        prefetch(tenant_at(table, entry.tenant))
        fetch_run(table, entry.runs)
    for place in range(count):
        entry = entry_at(table, places[place])
        if entry.runs:
            prefetch(tenant_name(table, entry).text)


cdef void fetch_unsaved(Table table, uint32_t index) noexcept:
    cdef Entry* entries[<int>FETCHED_AT_ONCE]
    cdef int place
    for place in range(FETCHED_AT_ONCE):  # the list is a ring
        fetch_entry(table, run_at(table, index))
        entries[place] = entry_at(table, run_at(table, index).entry)
        index = run_at(table, index).queue.next
    for place in range(FETCHED_AT_ONCE):
        prefetch(tenant_at(table, entries[place].tenant))
    for place in range(FETCHED_AT_ONCE):
        fetch_line(table, tenant_at(table, entries[place].tenant).shares[0])


cdef int write_walk(Buffer buffer, SavedRun saved, Walk walk) except -1:
    saved.tail_size = 16 + len(walk.timetable.packed)
    buffer.write(&saved, sizeof(saved))
    buffer.write(&walk.anchor, 8)
    buffer.write(&walk.until, 8)
    buffer.write(<char*>walk.timetable.packed, len(walk.timetable.packed))
    for at in walk.left_out or ():
        write_note(buffer, LEFT_OUT_NOTE, at, 0, b"")
    return 0


cdef int write_count(Buffer buffer, Table table, uint32_t index) except -1:
    cdef SavedRun note = SavedRun(
        table.spent.get(index, 0), series_of(table, index), 0, 0, 0, 0, COUNT_NOTE, 0
    )
    return buffer.write(&note, sizeof(note)) if note.at else 0


cdef int write_note(Buffer buffer, Note kind, int64_t at, int count, bytes text) except -1:
    cdef SavedRun note = SavedRun(at, 0, 0, 0, len(text), count, kind, 0)
    buffer.write(&note, sizeof(note))
    return buffer.write(<char*>text, len(text))
