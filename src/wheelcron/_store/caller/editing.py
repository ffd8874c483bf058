"""Edits, each inside a transaction of the caller's. Rows are locked in the order of their ids."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from wheelcron._engine.owners import refuse_existing, refuse_take_over
from wheelcron._engine.persistence.journal import shard_of
from wheelcron._model.errors import ScheduleError, StoreError
from wheelcron._model.marks import Marks, text_of
from wheelcron._model.names import encoded_name
from wheelcron._model.options import Options, options_of
from wheelcron._model.quoting import shortened
from wheelcron._model.rows import NEVER, NO_TIME, JobSpec, NewRow, Plain, Progress, StoredRow
from wheelcron._model.tenants import TenantState
from wheelcron._model.times import from_ms
from wheelcron._schedule.format_1 import carried_anchor
from wheelcron._store.bulk import kinds_of_options, new_values
from wheelcron._store.caller import marking
from wheelcron._store.caller.calendar_dues import CalendarDues
from wheelcron._store.caller.id_order import chunks_by_id
from wheelcron._store.caller.reading import recent_progress, recently_ended
from wheelcron._store.caller.tenant_quotas import QuotaCheck
from wheelcron._store.changes import Changes
from wheelcron._store.courses import with_due_after_pause
from wheelcron._store.drivers.database import Database, in_chunks
from wheelcron._store.plans import change_states
from wheelcron._store.rows import ROW, getter, read_options, timetable_of, write_options

CHUNK = 5000
_MANY = 100
_LOT = 250  # rows that are made while the database inserts the ones before
_ENDED = (
    "EXISTS (SELECT 1 FROM @progress p"
    " WHERE p.shard = e.shard AND p.id = e.id AND p.since = e.since AND p.ended <> 0)"
)
_UNREADABLE = (ValueError, TypeError, AttributeError)
_id_of = getter(NewRow, "id")
_options_of = getter(NewRow, "options")


class Editor:
    """Call `finish` before the commit."""

    def __init__(self, database: Database) -> None:
        self.db = database.main
        self.changes = Changes(database)
        self.quotas = QuotaCheck(database)
        self.calendars = CalendarDues(database.main)
        self.database = database
        self._retention: tuple[int, int] | None = None

    def finish(self) -> None:
        self.quotas.enforce()
        self.changes.write()

    def put(self, rows: list[Plain], if_exists: str = "replace") -> None:
        """Takes NewRows."""
        for chunk in chunks_by_id(rows, CHUNK):
            while not self._put_chunk(chunk, if_exists):
                pass

    def update(self, row: NewRow, old: StoredRow, keeps_anchor: bool) -> None:
        """Replaces a locked row whose entry has not ended. It may pass to another tenant."""
        new = self._replaced(row, old, False, may_move=True, keeps_anchor=keeps_anchor)
        if new:
            self._rewrite([(old, new)])

    def edit(self, action: str, id: bytes, at: int, reason: str = "", until: int = NEVER) -> bool:
        """Removes, pauses or resumes an entry. False if there is none."""
        found = self.lock([id.decode()])
        self.apply(action, list(found.values()), at, reason, until)
        return bool(found)

    def edit_tenant(
        self, action: str, tenant: bytes, at: int, reason: str = "", until: int = NEVER
    ) -> None:
        after = b""
        where = f"tenant = ? AND tenant <> '' AND id > ? ORDER BY id LIMIT {CHUNK}"
        while found := self._select(where, tenant.decode(), after.decode()):
            self.apply(action, list(found.values()), at, reason, until)
            after = max(found)

    def request(self, action: str, id: bytes, first: int, second: int) -> bool:
        """Asks the entry's owner for a `run_now` or a `backfill`."""
        found = self.lock([id.decode()])
        for row, _ in found.values():
            self.changes.add(action, id, row, first, second)
        return bool(found)

    def cancel(self, id: bytes, due: int, nonce: int, reason: str) -> None:
        """Asks the entry's owner to cancel a run, though the entry may have been removed."""
        row, _ = self.lock([id.decode()]).get(id, (None, False))
        self.changes.add("cancel", id, row, due, nonce, reason)

    def change_tenant(
        self, name: bytes, change: Callable[..., TenantState], *arguments: object
    ) -> None:
        """`change` is a method of TenantState."""
        change_states(self.database, {name: lambda state: change(state, *arguments)})

    def lock(self, names: Sequence[str]) -> dict[bytes, tuple[StoredRow, bool]]:
        """The rows with these ids, each with whether its entry has ended."""
        if len(names) == 1:  # a list costs more than the look-up itself
            return self._select("id = ?", *names)
        return self._select(f"id {self.db.is_listed} ORDER BY id", self.db.listed(names))

    def apply(
        self,
        action: str,
        found: list[tuple[StoredRow, bool]],
        at: int,
        reason: str = "",
        until: int = NEVER,
    ) -> None:
        """A pause with no end reads no options, since a newer replica may be running the entry."""
        if action == "remove":
            rows = [row for row, _ in found]
            self._for_each(rows, "DELETE FROM @entries")
        elif action == "pause":
            rows = self._pause([row for row, ended in found if not ended], at, reason, until)
        else:
            rows = [row for row, ended in found if marking.is_paused(row, at) and not ended]
            resumed = [_due_from(marking.with_resume(row, at), at, "resumed") for row in rows]
            self._rewrite([*zip(rows, map(self.calendars.resumed, resumed), strict=True)])
        change, *arguments = (action, at) if action == "remove" else ("put",)
        for row in rows:
            self.changes.add(change, row.id, row, *arguments)

    def _pause(self, rows: list[StoredRow], at: int, reason: str, until: int) -> list[StoredRow]:
        """Returns the rows whose timing it changed."""
        starting = [row for row in rows if not marking.is_paused(row, at)]
        self._for_each(rows if reason else starting, "UPDATE @entries SET pause_reason = ?", reason)
        changed = [row for row in rows if _end_of_pause(row, at) != until]
        paused = [marking.with_pause(row, at, until) for row in changed]
        if until != NEVER:
            paused = [_due_from(row, at, "paused") for row in paused]
        marking.write_pauses(self.db, paused, at)
        return changed

    def _rewrite(self, pairs: list[tuple[StoredRow, StoredRow]]) -> None:
        """Takes each row as it is, and as it is to be."""
        self.db.upsert("entries", [values_of(new) for _, new in pairs])
        marking.write_marks(
            self.db, ((new.id, new.marks) for old, new in pairs if new.marks != old.marks)
        )

    def _for_each(self, rows: list[StoredRow], sql: str, *parameters: object) -> None:
        if names := [row.id.decode() for row in rows]:
            self.db.execute(
                f"{sql} WHERE id {self.db.is_listed}", *parameters, self.db.listed(names)
            )

    def _select(self, where: str, *parameters: object) -> dict[bytes, tuple[StoredRow, bool]]:
        return _by_id(self.db.query(self._locking(where), *parameters))

    def _locking(self, where: str) -> str:
        return f"SELECT {ROW}, {_ENDED} AS ended FROM @entries e WHERE {where} {self.db.for_update}"

    def _lock_for_put(self, rows: list[Plain]) -> dict[bytes, tuple[StoredRow, bool]]:
        """For one row of a tenant, the same statement learns whether any quota is set."""
        if len(rows) > 1 or not NewRow._make(rows[0]).tenant:
            return {} if self._are_all_new(rows) else self.lock([_id_of(r).decode() for r in rows])
        [(quotas, id, *columns)] = self.db.query(
            f"SELECT r.quotas, f.* FROM @revision r LEFT JOIN ({self._locking('id = ?')}) f"
            " ON TRUE WHERE r.id = 0",
            _id_of(rows[0]).decode(),
        )
        if self.quotas.any_set is None:
            self.quotas.any_set = bool(quotas)
        return {} if id is None else _by_id([(id, *columns)])

    def _put_chunk(self, rows: list[Plain], if_exists: str) -> bool:
        """False if another transaction added one of them first."""
        found = self._lock_for_put(rows)
        existing = [NewRow._make(row) for row in rows if _id_of(row) in found] if found else []
        rows = [row for row in rows if _id_of(row) not in found] if found else rows
        if if_exists != "replace":
            existing = self._of_ended_entries(existing, found, if_exists)
        self._retention = None
        if rows and not self._insert(rows):
            return False
        olds = [(row, *found[row.id]) for row in existing]
        self._rewrite(
            [(old, to) for row, old, ended in olds if (to := self._replaced(row, old, ended))]
        )
        return True

    def _insert(self, rows: list[Plain]) -> bool:
        kinds = {key: options_of(each) for key, each in kinds_of_options(rows).items()}
        has_calendars = any(options.calendar for options in kinds.values())
        new: list[Plain] = []

        def lots() -> Iterator[list[Plain]]:
            for some in in_chunks(rows, _LOT):
                lot = new_values(some, timetable_of, columns_for, self._refuse_forgotten)
                if has_calendars:
                    self.calendars.correct_new(lot)
                new.extend(lot)
                yield lot

        # No query can be made while rows are streamed.
        if is_streamed := len(rows) > _LOT and not has_calendars:
            self._read_retention()
        if not self.db.insert_new("entries", lots() if is_streamed else [*lots()]):
            return False
        self.changes.add_new(new)
        self._begin_counts(rows, kinds)
        self.quotas.note_gained(rows)
        return True

    def _of_ended_entries(
        self, rows: list[NewRow], found: dict[bytes, tuple[StoredRow, bool]], if_exists: str
    ) -> list[NewRow]:
        """An entry that has ended does not exist, for `if_exists`, although its row does."""
        recent = recently_ended(self.database) if len(rows) > 1 else None
        if recent is not None:  # again, for what was folded before the journal was read
            found = self.lock([row.id.decode() for row in rows])
        over = []
        for row in rows:
            old, ended = found[row.id]
            if recent is None:
                ended = self._has_ended(old)
            if ended or (recent and recent.get(row.id.decode()) == old.since):
                over.append(row)
            elif if_exists == "error":
                refuse_existing(row.id)
            else:
                refuse_take_over(row.id, _tenant_of(old), row.tenant)
        return over

    def _begin_counts(self, rows: list[Plain], kinds: dict[int, Options]) -> None:
        """Takes the NewRows of new entries, and their options by `id`."""
        if counted := {key for key, options in kinds.items() if options.max_runs}:
            marks = text_of(Marks(series=marking.new_series()))
            ids = (_id_of(row) for row in rows if id(_options_of(row)) in counted)
            marking.write_marks(self.db, ((name, marks) for name in ids))

    def _marks_after(self, row: NewRow, old: StoredRow) -> bytes:
        """For an add that changes an entry's times or its `max_runs`."""
        marks = marking.marks_of(old)
        if old.marks and self._has_ended(old):  # only its count goes on, and not to another tenant
            marks = Marks(series=marks.series if _tenant_of(old) in (b"", row.tenant) else 0)
        series = (marks.series or marking.new_series()) if options_of(row.options).max_runs else 0
        return text_of(marks._replace(series=series))

    def _are_all_new(self, rows: list[Plain]) -> bool:
        """True if one look shows it: no id lies among those of these sorted rows."""
        if len(rows) < _MANY:
            return False
        sql = "SELECT id FROM @entries WHERE id BETWEEN ? AND ? ORDER BY id LIMIT 1"
        return not self.db.query(sql, _id_of(rows[0]).decode(), _id_of(rows[-1]).decode())

    def _replaced(
        self,
        row: NewRow,
        old: StoredRow,
        ended: bool,
        *,
        may_move: bool = False,
        keeps_anchor: bool = False,
    ) -> StoredRow | None:
        """None if the stored row stays as it is."""
        new = stored_row(row, old.paused, old.since, old.anchor, old.due, old.marks)
        has_times = type(old.paused) is type(old.since) is type(old.anchor) is type(old.due) is int
        has_times &= not marking.has_damage(old)
        if has_times and new == old:
            return None
        same_timing, owner = has_times and _has_timing_of(row, old), _tenant_of(old)
        # An ended entry frees its id, but not for the same times: those would not run again.
        is_taken = owner not in (b"", row.tenant) and not may_move
        if is_taken and (same_timing or not self._has_ended(old)):
            refuse_take_over(row.id, owner, row.tenant)
        if same_timing and options_of(row.options).max_runs != read_options(old.options).max_runs:
            new = _with_next_due(new._replace(since=max(row.at, old.since + 1)))
        elif same_timing and ended:
            return None
        elif not same_timing:
            since = max(row.at, old.since + 1) if type(old.since) is int else row.at
            [(*_, anchor, due)] = new_values(
                [row], timetable_of, columns_for, self._refuse_forgotten
            )
            new = stored_row(row, 0, since, anchor, due)
            if (anchor := _carried_anchor(row, old, since)) is not None:
                if ended:
                    refuse_take_over(row.id, owner, row.tenant)
                    return None
                new = _with_next_due(new._replace(anchor=anchor))
            elif keeps_anchor and timetable_of(row.schedule).anchored:
                new = _with_next_due(new._replace(anchor=old.anchor))
        if new.since != old.since:
            new = with_due_after_pause(new._replace(marks=self._marks_after(row, old)))
            if old.paused == 1:
                new = new._replace(paused=1, due=NEVER)
        if ended or owner != row.tenant:
            self.quotas.note_gained([row])
        elif not same_timing:
            self.quotas.note_retimed(row, old)
        self.changes.add("put", row.id, old)
        return self.calendars.replaced(new, old)

    def _has_ended(self, row: StoredRow) -> bool:
        """As readers see it. The journal is read first, since a fold may empty it meanwhile."""
        if latest := recent_progress(self.database, row.id).get(row.id):
            progress = Progress._make(latest)
            return progress.since == row.since and bool(progress.ended)
        return any(ended for _, ended in self.lock([row.id.decode()]).values())

    def _read_retention(self) -> tuple[int, int]:
        [(retention, before)] = self.db.query("SELECT retention, forgotten_before FROM @settings")
        self._retention = retention, before
        return self._retention

    def _refuse_forgotten(self, id: bytes, instant: int, at: int) -> None:
        retention, forgotten_before = self._retention or self._read_retention()
        if instant < max(at - retention, forgotten_before):
            raise ScheduleError(
                f"entry {id.decode()!r} is due at {from_ms(instant)}, before the store's "
                "retention, so the store cannot tell whether it has run; to run it now, give "
                "today's time"
            )


def _by_id(rows: list[Plain]) -> dict[bytes, tuple[StoredRow, bool]]:
    found = ((StoredRow._make(columns), bool(ended)) for *columns, ended in rows)
    return {row.id: (row, ended) for row, ended in found}


@lru_cache(maxsize=4096)
def columns_for(job: Plain, options: Plain) -> tuple[str, str, str, int, int]:
    spec, given = JobSpec._make(job), options_of(options)
    start, end = (
        NO_TIME if given.start is None else given.start,
        NEVER if given.end is None else given.end,
    )
    return spec.name, write_options(given, spec.wrappers), given.group, start, end


def stored_row(
    row: NewRow, paused: int, since: int, anchor: int, due: int, marks: bytes = b""
) -> StoredRow:
    job, options, *_ = columns_for(row.job, row.options)
    texts = row.id, row.tenant, row.schedule, job.encode(), options.encode(), row.arguments
    return StoredRow(*texts, paused, since, anchor, due, marks)


def values_of(row: StoredRow) -> Plain:
    """A row of `entries`, in the order of schema.COLUMNS."""
    timetable = timetable_of(row.schedule)
    return (
        row.id.decode(), shard_of(row.id), row.tenant.decode(), row.arguments.decode(),
        row.schedule, int(timetable.anchored), int(timetable.instant != NEVER), row.job.decode(),
        row.options.decode(), read_options(row.options).group, row.paused, row.since, row.anchor,
        row.due,
    )  # fmt: skip


def _with_next_due(row: StoredRow) -> StoredRow:
    options = read_options(row.options)
    due = timetable_of(row.schedule).next_due(row.since, row.anchor, options.start, options.end)
    return row._replace(due=due)


def _end_of_pause(row: StoredRow, at: int) -> int | None:
    """None if it is not paused."""
    if row.paused:
        return NEVER
    return marking.marks_of(row).paused_until if marking.is_paused(row, at) else None


def _due_from(row: StoredRow, at: int, verb: str) -> StoredRow:
    """The row as a resume or a timed pause leaves it."""
    try:
        row = with_due_after_pause(_with_next_due(row._replace(since=max(at, row.since + 1))))
        values_of(row)  # raises if another of its columns is damaged
        return row
    except _UNREADABLE as error:
        raise StoreError(
            f"entry {row.id.decode()!r} cannot be read ({shortened(error)}), so nothing was "
            f"{verb}. It may be from a newer wheelcron; if not, add it again or remove it"
        ) from error


def _carried_anchor(row: NewRow, old: StoredRow, at: int) -> int | None:
    """The anchor that keeps `next`, if the only change is from days of real time to local days."""
    try:
        ours, theirs = options_of(row.options), read_options(old.options)
        if ours.timing != theirs.timing:
            return None
        after = at if ours.start is None else max(at, ours.start - 1)
        return carried_anchor(old.schedule, row.schedule, old.anchor, after)
    except _UNREADABLE:
        return None


def _tenant_of(row: StoredRow) -> bytes:
    """Empty if it is damaged: no tenant could name it to add the entry again."""
    try:
        return encoded_name("tenant", row.tenant.decode())
    except _UNREADABLE:
        return b""


def _has_timing_of(row: NewRow, old: StoredRow) -> bool:
    """Never of a row that no replica could load: adding it again must start it."""
    try:
        ours, theirs = options_of(row.options), read_options(old.options)
        old.job.decode()
        if _tenant_of(old) != old.tenant or not old.arguments.startswith(b"{"):
            return False
        same_bounds = ours.timing == theirs.timing
        if same_bounds and row.schedule == old.schedule:
            return True
        new, stored = timetable_of(row.schedule), timetable_of(old.schedule)
    except _UNREADABLE:
        return False
    if new.instant == stored.instant != NEVER and not (ours.calendar or theirs.calendar):
        due = new.first_due(0, 0, ours.start, ours.end)
        return due == stored.first_due(0, 0, theirs.start, theirs.end)
    return same_bounds and new.same_times(stored)
