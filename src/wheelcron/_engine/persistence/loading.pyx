"""Takes entries, their edits and their unfinished runs from a store into an engine.

An entry that cannot be understood, as in the middle of a rolling deploy, is set aside: it does not
fire and its runs do not start, so its `next` and its runs reach the shard's next owner as they are.
"""

from datetime import UTC, datetime

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

cimport cython

from wheelcron._engine.calendars cimport bind, due_by_calendar, for_walk
from wheelcron._engine.clock_steps cimport LEAST_CORRECTION
from wheelcron._engine.edits cimport Edits
from wheelcron._engine.engine cimport Engine
from wheelcron._engine.marks cimport series_of, set_marks, skips_of
from wheelcron._engine.persistence.journal cimport (
    ABORT_NOTE, COUNT_NOTE, LEFT_OUT_NOTE, SAVED_COUNTED, SAVED_UNBEGUN, SHARDS, SNOOZES_NOTE,
    SavedRun, shard_of_name, unpack_runs,
)
from wheelcron._engine.persistence.saving cimport SAVED_FLAGS, Saving
from wheelcron._engine.recalling cimport cancel_excess, skip_waiting
from wheelcron._engine.runs cimport Runs, Walk
from wheelcron._engine.table cimport *
from wheelcron._engine.timers cimport Timers
from wheelcron._model.rows cimport *
from wheelcron._schedule.recurrence.sharing cimport without_start

from wheelcron._engine.calendars import NO_CALENDAR
from wheelcron._engine.cancelling import cancel
from wheelcron._engine.persistence.journal import count_in
from wheelcron._model.marks import NO_MARKS, read_marks
from wheelcron._schedule import pack

# A hand-over that takes longer than this many ms counts as downtime.
cpdef enum:
    LONGEST_HAND_OVER = 60_000


cdef int check_shard(int shard) except -1:
    if not 0 <= shard < SHARDS:
        raise ValueError(f"there is no shard {shard}")
    return 0


cdef bytes no_times():
    """In place of a schedule that cannot be understood."""
    return pack(datetime(1970, 1, 2, tzinfo=UTC), "UTC", None)


@cython.final
@cython.no_gc
cdef class ReadRun:
    """A SavedRun, with its tail and its notes read."""

    cdef SavedRun saved
    cdef Walk walk
    cdef bytes abort_reason
    cdef uint8_t snoozes

    cdef int add_note(self, SavedRun* note, bytes tail) except -1:
        if note.kind == SNOOZES_NOTE:
            self.snoozes = note.attempt
        elif note.kind == ABORT_NOTE:
            self.abort_reason = tail.decode().encode()  # raises if it is damaged
        elif note.kind == LEFT_OUT_NOTE and self.walk is not None:
            self.walk.left_out = self.walk.left_out or set()
            self.walk.left_out.add(note.at)
        return 0


@cython.final
cdef class Loading:
    cdef Engine engine
    cdef Edits edits
    cdef Table table
    cdef Runs runs
    cdef Timers timers
    cdef Saving saving
    cdef object work_of
    cdef int64_t held_up_from[<int>SHARDS]  # while it loads: what is due since is late, not missed

    def __cinit__(self, Engine engine not None, work_of):
        self.engine, self.edits, self.table = engine, engine.edits, engine.table
        self.work_of = work_of
        self.runs, self.timers, self.saving = engine.runs, engine.timers, engine.use_store().saving
        for shard in range(<int>SHARDS):
            self.held_up_from[shard] = NEVER

    def inherit(self, int shard, int64_t fired_until):
        """A shard is about to load. Its last owner fired it until then, and let go; or else 0."""
        check_shard(shard)
        if fired_until >= self.runs.now - LONGEST_HAND_OVER:
            self.held_up_from[shard] = fired_until - STALL
        else:
            self.held_up_from[shard] = self.runs.now if self.runs.firing else NEVER

    def finish(self, int shard):
        """The last of a shard has loaded."""
        check_shard(shard)
        self.held_up_from[shard] = NEVER

    def load(self, int shard, list rows, list progress, living=None):
        """Takes in entries of a shard. Returns (id, cause) for each that cannot be read.

        A run is left to the replica that holds it if that is `living`; with None, any may be.
        """
        cdef list faults = []
        cdef tuple row
        check_shard(shard)
        self.saving.finish_drop(shard)
        for row, saved in zip(rows, progress):
            id = row[STORED_ID]
            try:
                if shard_of_name(<bytes?>id, len(id)) != shard:
                    raise ValueError("its id does not belong to its shard")
                index = self._load(row, saved, living)
                if self.runs.aside and index in self.runs.aside:
                    faults.append((id, self.runs.aside[index]))
            except Exception as error:
                faults.append((id, str(error)))
        return faults

    def restore(self, tuple row, tuple progress):
        """Adds an entry with the progress that it had in another store, whose replicas are gone."""
        cdef uint32_t index = self._load(row, progress, ())
        if not index:
            since, _, prev, ended, runs = progress
            self.saving.write_bare(row[STORED_ID], since, prev, ended, runs)
        elif entry_at(self.table, index).id.text != NULL:
            self.runs.touch(index)

    def reopen(self, bytes id, spans):
        """Goes on from now, for an entry that a clock which was ahead has left waiting.

        `spans` has the (first, last) of each stretch of coming occurrences that has run.
        """
        if index := self.table.find(id):
            self.edits.reopen(index, list(spans), self.runs.now)

    def revive(self, tuple row, int64_t prev, spans):
        """As `reopen`, for an entry that ended under that clock."""
        cdef uint32_t index = self._install(row)
        entry_at(self.table, index).prev = prev
        self.edits.reopen(index, list(spans), self.runs.now)
        self.runs.tidy(index)

    def set_work(self, tuple row):
        """An edit that left the timing as it was."""
        if index := self.table.find(row[STORED_ID]):
            self.engine.persistence.pacing.end_rest(index)
            earlier = skips_of(self.table, index)
            self._install(row)
            skip_waiting(self.runs, index, earlier)
            self.runs.tidy(index)

    def set_aside(self, bytes id, str cause):
        """An entry has an edit that cannot be understood. One that can be ends this."""
        if index := self.table.find(id):
            self.edits.set_aside(index, cause)

    def set_timing(self, tuple row, bint is_new):
        """An add, a pause, a resume, or a change of schedule or bounds."""
        cdef bytes id = row[STORED_ID]
        cdef int64_t since = row[STORED_SINCE], due = row[STORED_DUE]
        cdef uint32_t index = self.table.entries.find(id)
        cdef int64_t prev
        prev = entry_at(self.table, index).prev if index else self.saving.last_of_departed(id)
        cdef bint was_due = False, far_ahead = since > self.runs.now + LEAST_CORRECTION
        is_new &= not index
        if self.table.find(id):
            was_due = entry_at(self.table, index).next != NEVER
            if row[STORED_PAUSED] or read_marks(row[STORED_MARKS]).is_timed_at(since):
                self.edits.pause(id, since)
            self.timers.settle(index, since)
            prev = entry_at(self.table, index).prev
        elif prev <= since and not (index and entry_at(self.table, index).runs):
            prev = NO_TIME  # it was gone before the edit, and so starts afresh
        index = self._install(row)
        cdef Entry* entry = entry_at(self.table, index)
        cdef bint recurs = due != timetable_of(self.table, entry).instant
        entry.prev = prev
        if due == prev or (due < prev and recurs):
            due = self.edits.first_after(index, prev)
        elif recurs and (far_ahead or was_due and since > self.runs.now):
            due = self.edits.first_after(index, self.runs.now)  # the editor's clock is ahead
        if not is_new or prev != NO_TIME or far_ahead:  # or else its row says all there is to know
            self.runs.touch(index)
        cancel_excess(self.runs, index)
        self._resume_at(index, due)
        self.runs.tidy(index)

    def erase(self, bytes id, int64_t at):
        cdef uint32_t index = self.table.entries.find(id)
        self.runs.aside.pop(index, None)
        if self.table.find(id):
            self._forget_runs(index)
            self.edits.halt(index, at, REMOVED)
            self.runs.tidy(index)
        elif index and not entry_at(self.table, index).flags & HANDED_OVER:
            entry_at(self.table, index).since = 0
        else:
            self.saving.write_bare(id, 0, self.saving.last_of_departed(id), 0)

    def request(self, tuple row, bint is_backfill, int64_t first, int64_t second):
        """A `run_now` or a `backfill`. Its entry may have ended since it was asked for."""
        cdef bytes id = row[STORED_ID]
        cdef uint32_t index = self.table.find(id)
        cdef Entry* entry
        if not index:
            index = self._install(row)
            entry = entry_at(self.table, index)
            entry.prev = max(entry.prev, self.saving.last_of_departed(id))
            self.runs.touch(index)
        if is_backfill:
            self.edits.backfill(id, first, second)
        else:
            self.edits.run_now(id, first, second)
        self.runs.tidy(index)

    def cancel(self, bytes id, int64_t at, int64_t nonce, str reason):
        cancel(self.engine, id, at, nonce, reason.encode())

    def set_failures(self, bytes id, int count):
        self.edits.set_failures(id, count)

    cdef int _forget_runs(self, uint32_t index) except -1:
        """Has the store forget an entry's last run, though its id may be in use again at once."""
        self.saving.write_bare(self.table.entries.name(index), 0, NO_TIME, 0)
        return self.runs.touch(index)

    cdef uint32_t _install(self, tuple row) except 0:
        """Sets all that a row holds but `due`. Whatever can fail comes before any change."""
        cdef bytes id = row[STORED_ID], tenant = row[STORED_TENANT], args = row[STORED_ARGUMENTS]
        cdef bint paused = row[STORED_PAUSED]
        cdef int64_t since = row[STORED_SINCE], anchor = row[STORED_ANCHOR]
        if not (0 < len(id) <= 512 and len(tenant) <= 512 and args.startswith(b"{")):
            raise ValueError("its id, tenant or arguments are damaged")
        for time in (row[STORED_SINCE], row[STORED_ANCHOR], row[STORED_DUE]):
            if not isinstance(time, int):
                raise ValueError("its times are damaged")
        id.decode(), tenant.decode()
        marks = read_marks(row[STORED_MARKS]) if row[STORED_MARKS] != b"" else NO_MARKS
        cdef bytes packed = without_start(<bytes?>row[STORED_SCHEDULE], &anchor)
        cdef uint32_t held
        job, options, unknown = self.work_of(row[STORED_JOB], row[STORED_OPTIONS])
        try:
            held = self.table.timetables.acquire(packed)
        except ValueError as error:
            unknown = str(error)
            held = self.table.timetables.acquire(no_times())
        cdef uint32_t index = self.edits.open(id)
        cdef Entry* entry = entry_at(self.table, index)
        if is_live(entry) and self.table.tenants.find(tenant) != entry.tenant:
            self._forget_runs(index)
        self.table.timetables.release(entry.timetable)
        entry.timetable, entry.since, entry.anchor = held, since, anchor
        entry.shard = shard_of_name(id, len(id))
        entry.flags = entry.flags | PAUSED if paused else entry.flags & ~PAUSED
        cdef bint is_new = entry.flags & REMOVED
        self.edits.set_work(index, tenant, job, options, args)
        if marks is not NO_MARKS or marking_of(self.table, index):
            is_new |= marks.series != series_of(self.table, index)
            set_marks(self.table, index, tuple(marks))
            if is_new:
                self.runs.counts.begin(index)
        if policy_of(self.table, entry).calendar is not None and not bind(self.table, index):
            unknown = unknown or NO_CALENDAR
        if unknown:
            self.edits.set_aside(index, unknown)
        elif self.runs.aside and self.runs.aside.pop(index, None) is not None:
            for run in runs_of(self.table, index):
                if run_at(self.table, run).state == PARKED:
                    self.runs.loosen(run)
                    self.runs.move_on(run)
            self._resume_at(index, entry.next)
        return index

    cdef uint32_t _load(self, tuple row, tuple saved, living) except? 0:
        cdef int64_t due = row[STORED_DUE], prev = NO_TIME
        cdef bytes runs = b""
        if saved is not None:
            runs = saved[PROGRESS_RUNS]
            if saved[PROGRESS_SINCE] or not row[STORED_SINCE]:
                prev = saved[PROGRESS_PREV]
            if saved[PROGRESS_SINCE] == row[STORED_SINCE]:
                if saved[PROGRESS_ENDED]:
                    self.saving.remember_count(row[STORED_ID], runs)
                    return self.saving.remember(row[STORED_ID], saved[PROGRESS_PREV])
                due = saved[PROGRESS_DUE]
        cdef list found = None
        if runs:  # read before any change, so that what cannot be read is not written over
            runs = unpack_runs(runs)
            found = self._read_runs(runs)
        cdef uint32_t index = self._install(row)
        entry_at(self.table, index).prev = prev
        if row[STORED_MARKS]:
            series, spent = count_in(runs)
            self.runs.counts.drop(index)
            if spent and series == series_of(self.table, index):
                self.table.spent[index] = spent
        self._resume_at(index, due)
        if runs:
            for read in found:
                self._load_run(index, read, living)
            cancel_excess(self.runs, index)
        self.runs.tidy(index)
        return index

    cdef int _resume_at(self, uint32_t index, int64_t due) except -1:
        cdef Entry* entry = entry_at(self.table, index)
        cdef int64_t stored_due = due
        if policy_of(self.table, entry).calendar is not None and not entry.flags & PAUSED:
            if (due := due_by_calendar(self.table, index, due)) != stored_due:
                self.runs.touch(index)
        entry.flags &= ~(BEHIND | HELD_UP)
        if due >= max(self.held_up_from[entry.shard], self.runs.now - LONGEST_HAND_OVER - STALL):
            entry.flags |= HELD_UP
        elif due < self.runs.now - STALL:
            entry.flags |= BEHIND
        return self.timers.arm(index, due)

    cdef list _read_runs(self, bytes runs):
        cdef Py_ssize_t offset = 2 + int.from_bytes(runs[:2], "little"), tail
        cdef SavedRun* saved
        cdef ReadRun read = None
        cdef list found = []
        while offset < len(runs):
            saved, tail = <SavedRun*>(<char*>runs + offset), offset + sizeof(SavedRun)
            offset = tail + saved.tail_size
            if saved.kind == COUNT_NOTE:
                continue
            if saved.kind > MANUAL:  # `unpack_runs` has checked that a run comes first
                read.add_note(saved, runs[tail:offset])
                continue
            read = ReadRun.__new__(ReadRun)
            read.saved = saved[0]
            if is_walk(saved.kind):
                read.walk = Walk()
                read.walk.timetable = self.table.timetables.build(runs[tail + 16:offset])
                memcpy(&read.walk.anchor, <char*>runs + tail, 8)
                memcpy(&read.walk.until, <char*>runs + tail + 8, 8)
            found.append(read)
        return found

    cdef int _load_run(self, uint32_t owner, ReadRun read, living) except -1:
        cdef SavedRun* saved = &read.saved
        cdef uint32_t index = self.runs.attach(owner, <Kind>saved.kind, saved.at, saved.nonce)
        cdef Run* run = run_at(self.table, index)
        run.attempt, run.snoozes, run.flags = saved.attempt, read.snoozes, saved.flags & SAVED_FLAGS
        if saved.flags & SAVED_COUNTED and owner in self.table.spent:
            run.flags |= COUNTED | (UNBEGUN if saved.flags & SAVED_UNBEGUN else 0)
        if read.walk is not None:
            self.runs.walks[index] = read.walk
            if policy_of(self.table, entry_at(self.table, owner)).calendar is not None:
                timetable = read.walk.timetable
                read.walk.timetable = for_walk(self.table, owner, timetable, run.kind, run.at)
        if read.abort_reason:
            run.flags |= WITHDRAWN | ABORTED
            self.runs.abort_reasons[index] = read.abort_reason
        if run.flags & UNLOADED:
            self.saving.unloaded[index] = saved.not_before
        if saved.holder and (living is None or saved.holder in living):
            run.state = ON_LAST_OWNER
            self.saving.holders[index] = saved.holder
            return 0
        # This replica may have a job that the last could not load, so it tries at once.
        not_before = 0 if run.flags & UNLOADED else saved.not_before
        return self.engine.persistence.take_up(index, not_before)
