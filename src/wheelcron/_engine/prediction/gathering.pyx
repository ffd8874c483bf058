"""Packs what a prediction needs of each entry, in lots that can cross a pipe."""

from operator import itemgetter

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.counts cimport last_of_first
from wheelcron._engine.last_runs cimport BriefRun, FullRun, brief_at
from wheelcron._engine.ledger cimport Record
from wheelcron._engine.marks cimport skips_of
from wheelcron._engine.slab cimport Buffer, Name
from wheelcron._engine.table cimport *
from wheelcron._model.rows cimport JOB_NAME
from wheelcron._schedule.timetable cimport Timetable

from wheelcron._engine.persistence.journal import count_in
from wheelcron._engine.prediction.shapes import TIMING_OPTIONS
from wheelcron._model.options import Options, options_of
from wheelcron._schedule import unpack

cdef enum:
    MOST_REMEMBERED = 80_000  # growing a larger dict would stall the supervisor's loop
    MOST_ALIKE = 200_000

cdef object timing_of = itemgetter(*map(Options._fields.index, TIMING_OPTIONS))


@cython.final
cdef class Numbering:
    """Gives each thing a number, so that it is sent only once."""

    cdef dict numbers
    cdef list fresh
    cdef uint32_t count

    def __cinit__(self):
        self.numbers, self.fresh = {}, []

    cdef int64_t of(self, thing, plain) except -1:
        if (number := self.numbers.get(thing)) is not None:
            return number
        if len(self.numbers) < MOST_REMEMBERED:
            self.numbers[thing] = self.count
        self.fresh.append(plain)
        self.count += 1
        return self.count - 1

    cdef list flush(self):
        fresh, self.fresh = self.fresh, []
        return fresh


@cython.final
@cython.no_gc
cdef class Alike:
    """What the stored entries with one job and the same times have in common."""

    cdef Gathered item
    cdef object coming  # None if they do not come due
    cdef bint is_plain  # they have no skips and no `max_runs`


cdef inline int64_t length_of(const Record* record) noexcept:
    return max(record.finished - record.started, 0) if record.started else -1


cdef int64_t last_duration(Table table, uint32_t index) noexcept:
    cdef BriefRun* brief = brief_at(table.last_runs, index)
    if brief == NULL or not brief.finished:
        return -1
    if brief.finished > 0:
        return brief.duration
    return length_of(&(<FullRun*>table.last_runs.full_runs.items - brief.finished).record)


@cython.final
cdef class Gatherer:
    """It takes the entries that have an occurrence in floor <= t < end."""

    cdef int64_t floor, end
    cdef Buffer lot
    cdef Numbering timetables, jobs, options
    cdef dict alike
    cdef object last_options
    cdef uint32_t last_number

    def __cinit__(self, int64_t floor, int64_t end):
        self.floor, self.end, self.lot, self.alike = floor, end, Buffer(), {}
        self.timetables, self.jobs, self.options = Numbering(), Numbering(), Numbering()

    def flush(self):
        """A lot: the entries, and then the timetables' keys, jobs and options that are new."""
        return self.lot.flush(), self.timetables.flush(), self.jobs.flush(), self.options.flush()

    def scan(self, Table table not None, uint32_t first, int64_t budget, dict custom):
        """Takes entries from place `first`. Returns the place to go on from, or 0 after the last.

        `custom` has the packed times of custom schedules, by their tokens.
        """
        cdef uint32_t index
        cdef Entry* entry
        cdef Gathered item
        cdef Policy policy
        cdef Timetable timetable
        cdef Job job
        for index in range(first, table.entries.end):
            if budget <= 0:
                return index
            budget -= 1
            entry = entry_at(table, index)
            if not is_live(entry) or entry.next >= self.end:
                continue
            if tenant_at(table, entry.tenant).flags & SUSPENDED:
                continue
            policy, timetable = policy_of(table, entry), timetable_of(table, entry)
            key = table.timetables.keys[entry.timetable]
            if policy.custom and policy.custom in custom:
                key = custom[policy.custom]
                timetable = unpack(key)
                budget -= 20
            item.first, item.anchor = entry.next, entry.anchor
            if item.first < self.floor:
                item.first = timetable.next_ms(self.floor - 1, item.anchor)
                budget -= timetable.cost
            if item.first >= self.end or item.first > policy.end:
                continue
            job = job_of(table, entry)
            item.duration = last_duration(table, index)
            item.timetable = self.timetables.of(timetable, key)
            item.job = self.jobs.of(job, (job.spec[<int>JOB_NAME], job.is_async))
            item.options = self._number_of(policy.spec)
            if policy.max_runs or is_watched(table, index):
                item.first = entry.next
                budget -= self._write_spells(
                    item, &entry.id, tenant_name(table, entry), timetable, policy.spec,
                    skips_of(table, index), remaining_of(table, index),
                )
            else:
                self._write(&item, &entry.id, tenant_name(table, entry))
        return 0

    def add_stored(self, list rows, coming_of):
        """Each row is an id, a tenant, the last record, the saved runs, a job, and the columns
        that `coming_of` makes a Coming of.
        """
        cdef tuple row
        cdef bytes id, tenant, last_run
        cdef Alike alike
        cdef Gathered item
        cdef Name name, owner
        for row in rows:
            if (alike := self.alike.get(key := row[4:])) is None:
                alike = self._new_alike(key, coming_of)
            if alike.coming is None:
                continue
            id, tenant, last_run, runs = row[0], row[1], row[2], row[3]
            item = alike.item
            if last_run is not None and len(last_run) >= <Py_ssize_t>sizeof(Record):
                item.duration = length_of(<const Record*><char*>last_run)
            name, owner = Name(id, len(id), 0), Name(tenant, len(tenant), 0)
            if alike.is_plain:
                self._write(&item, &name, &owner)
            else:
                _, timetable, _, _, options, marks = alike.coming
                most = options.max_runs or NEVER
                if runs and options.max_runs:
                    series, spent = count_in(runs)
                    most -= spent if series == marks.series else 0
                self._write_spells(item, &name, &owner, timetable, options, marks.skips, most)

    cdef Alike _new_alike(self, tuple key, coming_of):
        cdef Alike alike = Alike()
        if (coming := coming_of(*key[1:])) is not None and coming.first < self.end:
            job = key[0].decode(errors="replace")
            alike.coming = coming
            alike.is_plain = not (coming.options.max_runs or coming.marks.skips)
            alike.item = Gathered(
                coming.first, coming.anchor, -1, self.timetables.of(coming.key, coming.key),
                self.jobs.of(job, (job, False)), self._number_of(coming.options), 0, 0,
            )
        if len(self.alike) >= MOST_ALIKE:
            self.alike.clear()
        self.alike[key] = alike
        return alike

    cdef int64_t _number_of(self, options) except -1:
        """Entries that differ only in what cannot matter, such as their start, share a number."""
        if options is not self.last_options:
            values = timing_of(options)
            end, jitter, spread = values[:3]
            if end is not None and end >= self.end + jitter + spread + 1000:
                values = None, *values[1:]
            self.last_options, self.last_number = options, self.options.of(values, values)
        return self.last_number

    cdef int _write(self, Gathered* item, Name* id, Name* tenant) except -1:
        item.id_size, item.tenant_size = id.size, tenant.size
        self.lot.write(item, sizeof(Gathered))
        self.lot.write(id.text, id.size)
        return self.lot.write(tenant.text, tenant.size)

    cdef int64_t _write_spells(
        self, Gathered item, Name* id, Name* tenant, Timetable timetable, plain, tuple skips,
        int64_t most,
    ) except -1:
        """Each spell between two skips becomes an entry with an end. Returns the work done."""
        options = options_of(plain)
        cdef int64_t until = min(NEVER if options.end is None else options.end, self.end - 1)
        cdef int64_t skip, last, following, first = item.first, had = most
        cdef bytes own_id = id.text[:id.size]
        cdef Name name
        for skip in (*skips, NEVER):
            last = min(skip - 1, until)
            if first <= last and most > 0:
                if had != NEVER:
                    last = last_of_first(timetable, first, last, item.anchor, &most)
                item.first = timetable.next_ms(max(first, self.floor) - 1, item.anchor)
                if item.first <= last:
                    following = timetable.next_ms(last, item.anchor)
                    if following <= until:
                        ended = tuple(options._replace(end=following - 1))
                    else:
                        ended = plain
                    item.options = self._number_of(ended)
                    name = Name(own_id, len(own_id), 0)
                    self._write(&item, &name, tenant)
                    own_id = b"%s\0%d" % (id.text[:id.size], skip)
            if first <= skip < NEVER:
                first = timetable.next_ms(skip, item.anchor)
        return 10 * (1 + len(skips)) + (0 if timetable.period else had - most)
