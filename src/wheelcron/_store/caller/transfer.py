"""A store's entries as JSON Lines, with their pauses, anchors, progress and unfinished runs.

## The format of a dump

[`wheelcron dump`] writes one entry on each line. Only `id`, `schedule` and `job` are required.

```json
{"id": "acme:digest", "schedule": "0 9 * * MON", "job": "app.jobs:digest", "tenant": "acme"}
```

- `schedule` is text, `{"every": seconds}`, `{"at": time}`, or a list of those.
- `tz`, `tenant`, `args`, `kwargs`, `options`, `group`, `paused` and `pause_reason` are as for
  `add`, with durations in seconds. A value that JSON lacks looks like `{"$uuid": "..."}`.
- `next`, `prev`, `anchor` and `ended` are its progress. Without `next`, it starts from now.
- `version`, `last_run`, `last_success`, `failures`, `paused_at`, `paused_until` and `skips` are as
  in Entry, and `spent` is how much of `max_runs` is used. A restore never lowers a version, and a
  stored entry keeps its own last run.
- `unfinished`, `requests`, `compiled` and `format` are wheelcron's own. Leave them as they are.

Before the entries come lines that have a `kind`, for the defaults, tenants, throttles and
calendars.

```json
{"kind": "tenant", "name": "acme", "settings": {"max_entries": "unlimited"}, "usage": {"ok": 12}}
```

Their settings and suspensions replace the store's. Usage rises to the dump's figures, so restoring
twice counts nothing twice. Entries must meet the store's quotas, unless the dump has settings for
their tenant.

If an entry's timing was edited while no replica ran, a dump leaves out the occurrences that had
passed before that edit. An entry that is restored before any replica has applied its removal keeps
its count of `failures`.
"""

import json
import math
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any, NamedTuple, NoReturn, TypeAlias

from wheelcron._engine.engine import Engine
from wheelcron._engine.persistence.journal import (
    SHARDS,
    count_in,
    read_progress,
    shard_of,
    with_count,
)
from wheelcron._engine.persistence.loading import Loading
from wheelcron._engine.persistence.orphans import take_return
from wheelcron._jobs.json_arguments import load_arguments
from wheelcron._model.checks import cancel_reason, instant, whole_number
from wheelcron._model.errors import StoreError
from wheelcron._model.marks import NO_MARKS, Marks, read_marks, text_of
from wheelcron._model.names import encoded_name
from wheelcron._model.options import OPTIONS, options_of
from wheelcron._model.quoting import quoted, shortened
from wheelcron._model.records import NewEntry
from wheelcron._model.rows import NEVER, NO_TIME, NewRow, Plain, Progress, StoredRow
from wheelcron._model.tenants import checked_reason
from wheelcron._model.times import from_ms
from wheelcron._schedule import source_of, unpack
from wheelcron._schedule.format_1 import compiles_to, parse_format_1
from wheelcron._store.caller import (
    calendar_lines,
    dumped_marks,
    last_lines,
    marking,
    skips,
    tenant_lines,
)
from wheelcron._store.caller.backend import StoreBackend
from wheelcron._store.caller.editing import CHUNK, Editor, stored_row, values_of
from wheelcron._store.changes import plain, read_items, restored
from wheelcron._store.courses import with_due_after_pause
from wheelcron._store.drivers.database import Database, in_chunks
from wheelcron._store.last_runs import StoredLast
from wheelcron._store.replay import Return, read_return
from wheelcron._store.rows import by_id, read_options, timetable_of, work_of
from wheelcron._store.shards import read_last_runs, read_shard

_DURATIONS = {name for name, option in OPTIONS.items() if option.kind.unit == "seconds"}
_INSTANTS = {name for name, option in OPTIONS.items() if option.kind.unit == "datetime"}
_FIELDS = {"id", "tenant", "schedule", "tz", "compiled", "job", "args", "kwargs", "options"}
_FIELDS |= {"group", "paused", "anchor", "next", "prev", "ended", "unfinished", "requests"}
_FIELDS |= {"format", "pause_reason", "last_run", "last_success", "failures", "version"}
_FIELDS |= dumped_marks.FIELDS
_FORMAT = 2
_REQUESTS = {"run": 0, "backfill": 0, "cancel": 1}  # how many texts follow the two numbers
_NO_PROGRESS = Progress(since=0, due=0, prev=NO_TIME, ended=0, runs=b"")
_MISTAKES = (ValueError, TypeError, KeyError, AttributeError, ArithmeticError, RecursionError)
# Checks an entry as `add` does, at a time and for a group, and gives a NewRow.
MakeRow: TypeAlias = Callable[[NewEntry, int, str], Plain]


class _Line(NamedTuple):
    row: NewRow
    paused: bool
    pause_reason: str
    anchor: int
    progress: Progress
    requests: list[Plain]
    last: StoredLast
    version: int
    marks: Marks


def dump(store: StoreBackend, now: Callable[[], int]) -> Iterator[str]:
    """A line for each tenant, throttle, calendar and entry. A damaged one raises StoreError."""
    with closing(store.connections.take()) as database:
        yield from tenant_lines.dump(database)
        yield from calendar_lines.dump(database)
        for shard in range(SHARDS):
            yield from _dump_shard(database, shard, now())


def restore(store: StoreBackend, lines: Iterable[str], make_row: MakeRow, tz: str, at: int) -> int:
    """All or nothing. An entry that exists is replaced as `add` would, and keeps its progress.

    So an id that is another tenant's raises ConflictError. The store's quotas hold, but not for a
    tenant whose settings the dump brings: it may have been over them when it was dumped.
    """
    parsed: dict[bytes, _Line] = {}
    others, calendars = tenant_lines.TenantLines(), calendar_lines.CalendarLines()
    for number, text in enumerate(lines, 1):
        if not (text := text.lstrip("\ufeff").strip()):
            continue
        try:
            if isinstance(fields := json.loads(text), dict) and "kind" in fields:
                (calendars if fields["kind"] == "calendar" else others).read(fields)
                continue
            line = _read_line(fields, make_row, tz, at)
            if parsed.setdefault(line.row.id, line) is not line:
                raise ValueError(f"an earlier line has the id {line.row.id.decode()!r} too")
        except _MISTAKES as error:
            cause = f"{error} is missing" if type(error) is KeyError else shortened(error)
            if isinstance(error, json.JSONDecodeError):
                cause = f"it is not JSON: {error.msg} at column {error.colno}"
            raise StoreError(f"line {number}: {cause}; nothing was restored") from error
    ordered = [parsed[id] for id in sorted(parsed)]

    counted = store.read(others.read_usage)

    def write(editor: Editor) -> None:
        calendars.write(editor.database, at)
        for chunk in in_chunks(ordered, CHUNK):
            _restore_chunk(editor, chunk, at)
        editor.quotas.exempt = others.with_plans
        editor.quotas.enforce()
        others.write(editor.database, counted)

    store.edit(write)
    return len(parsed)


def _dump_shard(database: Database, shard: int, now: int) -> Iterator[str]:
    stored = read_shard(database, shard, _refuse)
    rows, progress = by_id(stored.rows), stored.progress
    requests: dict[bytes, list[Any]] = {}
    for seq, text in stored.changes:
        try:
            items = read_items(text)
        except _MISTAKES as error:
            _refuse(f"change {seq} cannot be read ({error}); start a replica to clear it")
        for action, id, _, arguments in items:
            if action in _REQUESTS:
                requests.setdefault(id, []).append([action, *arguments])
            elif action == "restore":
                progress[id] = restored(arguments)
            elif action == "remove":
                requests.pop(id, None)
                progress.pop(id, None)
    for _, text in stored.returns:
        try:
            _take_return(read_return(text), rows, progress, now)
        except _MISTAKES as error:
            _refuse(f"a returned run cannot be read ({error}); start a replica to clear it")
    sql = "SELECT id, pause_reason FROM @entries WHERE shard = ? AND pause_reason <> ''"
    reasons, last = dict(database.main.query(sql, shard)), read_last_runs(database, shard)
    sql = "SELECT id, version FROM @entries WHERE shard = ? AND version <> 1"
    versions = dict(database.main.query(sql, shard))
    for id in sorted(rows):
        try:
            row, state = StoredRow._make(rows[id]), Progress._make(progress.get(id, _NO_PROGRESS))
            fields = _fields_of(row, state, requests.get(id))
            if reasons.get(id) and marking.is_paused(row, now):
                fields["pause_reason"] = reasons[id].decode()
            if id in versions:
                fields["version"] = int(versions[id])
            if id in last:
                fields |= last_lines.fields_of(id, row.tenant, last[id])
            yield json.dumps(fields)
        except _MISTAKES as error:
            _refuse(f"entry {id!r} cannot be read ({error}); remove it or add it again")


def _take_return(
    returned: Return, rows: dict[bytes, Plain], progress: dict[bytes, Plain], now: int
) -> None:
    """A run has ended on its shard's last owner, but no next owner has heard of it yet."""
    if (id := returned.run.id) in progress and id in rows and not returned.heir:
        engine = Engine(unpack)
        engine.set_time(now, 0)
        Loading(engine, work_of).load(shard_of(id), [rows[id]], [progress[id]])
        take_return(engine, returned.run)
        exported, _ = engine.use_store().saving.export()
        read_progress(exported, progress)


def _refuse(text: str) -> NoReturn:
    raise StoreError(text)


def _fields_of(row: StoredRow, progress: Progress, requests: object) -> dict[str, Any]:
    id, tenant, packed, job, options_text, args, paused, since, anchor, due, marks_text = row
    marks, (series, spent) = read_marks(marks_text), count_in(progress.runs)
    source, zone = source_of(packed)
    read_options(options_text)
    options = json.loads(options_text)
    for name in options.keys() & _DURATIONS:
        options[name] /= 1000
    for name in options.keys() & _INSTANTS:
        options[name] = _stamp(options[name])
    prev, ended, runs = NO_TIME, 0, b""
    if progress.since:
        prev = progress.prev
        if progress.since == since:
            due, ended = progress.due, progress.ended
        # A pause that has yet to be applied will cancel them.
        is_halted = marking.is_paused(row, since) and progress.since != since
        runs = b"" if is_halted else with_count(progress.runs, 0, 0)
    key = id.decode()
    current, old = compiles_to(packed, key), compiles_to(packed, key, format_1=True)
    optional = {
        "tenant": tenant.decode(),
        "group": options.pop("group", None),
        "options": options,
        "paused": bool(paused),
        **dumped_marks.fields_of(marks, spent if series == marks.series else 0),
        "anchor": timetable_of(packed).anchored and _stamp(anchor),
        "prev": prev != NO_TIME and _stamp(prev),
        "ended": ended and _stamp(ended),
        "unfinished": plain(runs),
        "requests": requests,
        # A dumped line without it is read as format 1, so it is given where that would differ.
        "format": current and not old and _FORMAT,
        # Only a schedule that was parsed with a key of its own cannot be made again from its text.
        "compiled": not (current or old) and plain(packed),
    }
    return {
        "id": id.decode(),
        "schedule": _written(source),
        "tz": zone,
        "job": job.decode(),
        **json.loads(args),
        "next": None if due == NEVER else _stamp(due),
        **{name: value for name, value in optional.items() if value},
    }


def _stamp(time: int) -> str:
    return from_ms(time).isoformat()


def _time(name: str, text: str) -> int:
    return instant(name, datetime.fromisoformat(text))


def _written(source: Any) -> Any:
    if isinstance(source, tuple):
        return [_written(item) for item in source]
    if isinstance(source, timedelta):
        return {"every": source.total_seconds()}
    return {"at": source.isoformat()} if isinstance(source, datetime) else source


def _schedule_from(written: Any) -> Any:
    if isinstance(written, list):
        return [_schedule_from(item) for item in written]
    if not isinstance(written, dict):
        return written
    if "at" in written:
        return datetime.fromisoformat(written["at"])
    if type(seconds := written["every"]) not in (int, float) or not math.isfinite(seconds):
        raise ValueError(f"every must be a number of seconds, not {quoted(seconds)}")
    return timedelta(seconds=seconds)


def _read_line(fields: Any, make_row: MakeRow, default_tz: str, at: int) -> _Line:
    if not isinstance(fields, dict):
        raise ValueError("it is not a JSON object")
    if (version := fields.get("format", _FORMAT)) != _FORMAT:
        raise ValueError(f"its format is {quoted(version)}, and this wheelcron reads {_FORMAT}")
    if unknown := fields.keys() - _FIELDS:
        raise ValueError(f"unknown field {quoted(min(unknown))}")
    options = dict(fields.get("options", {}))
    for name in options.keys() & _INSTANTS:
        options[name] = datetime.fromisoformat(options[name])
    if options.get("timeout") == 0:
        options["timeout"] = float("inf")
    call = {"args": fields.get("args", []), "kwargs": fields.get("kwargs", {})}
    if type(call["args"]) is not list or type(paused := fields.get("paused", False)) is not bool:
        raise ValueError("args must be a list, and paused true or false")
    group = encoded_name("group", fields["group"]).decode() if "group" in fields else ""
    args, kwargs = load_arguments(json.dumps(call).encode())
    schedule = _schedule_from(fields["schedule"])
    if "next" in fields and "format" not in fields:  # a line written by hand is read as by `add`
        schedule = parse_format_1(schedule, fields.get("tz") or default_tz, fields["id"])
    id, tz, tenant = fields["id"], fields.get("tz"), fields.get("tenant")
    entry = NewEntry(
        schedule, fields["job"], args=args, kwargs=kwargs, id=id, tz=tz, tenant=tenant, **options
    )
    row = NewRow._make(make_row(entry, at, group))
    if "compiled" in fields:
        row = row._replace(schedule=b64decode(fields["compiled"]))
    timetable, bounds = timetable_of(row.schedule), options_of(row.options)
    anchor = timetable.anchor_for(at, bounds.start)
    anchor = _time("anchor", fields["anchor"]) if "anchor" in fields else anchor
    due = timetable.first_due(at, anchor, bounds.start, bounds.end)
    if paused or "next" in fields:
        due = NEVER if paused or fields["next"] is None else _time("next", fields["next"])
    marks, spent = dumped_marks.read_fields(fields, bounds, at)
    due = with_due_after_pause(stored_row(row, 0, at, anchor, due, text_of(marks))).due
    prev = _time("prev", fields["prev"]) if "prev" in fields else NO_TIME
    ended = _time("ended", fields["ended"]) if "ended" in fields else 0
    runs = b64decode(fields.get("unfinished", ""), validate=True)
    requests = [_read_request(request) for request in fields.get("requests", ())]
    if runs:  # only an engine can read them
        trial = StoredRow(row.id, b"", row.schedule, b"", b"{}", b"{}", 0, at, anchor, due)
        Loading(Engine(unpack), work_of).restore(tuple(trial), (at, due, prev, 0, runs))
    reason = checked_reason(fields.get("pause_reason"))
    progress = Progress(at, due, prev, ended, with_count(runs, marks.series, spent))
    edition = whole_number("version", fields.get("version", 1), 1, 2**53)
    last = last_lines.read(fields, row.tenant)
    return _Line(row, paused, reason, anchor, progress, requests, last, edition, marks)


def _read_request(request: Any) -> Plain:
    kind, first, second, *texts = request
    if _REQUESTS.get(kind) != len(texts) or max(abs(int(first)), abs(int(second))) > 2**50:
        raise ValueError("a request must be a run, a backfill or a cancel, as dump writes it")
    return kind, int(first), int(second), *map(cancel_reason, texts)


def _restore_chunk(editor: Editor, lines: list[_Line], at: int) -> None:
    while True:
        found = editor.lock([line.row.id.decode() for line in lines])
        new = [line for line in lines if line.row.id not in found]
        values = [
            values_of(stored_row(line.row, int(line.paused), at, line.anchor, line.progress.due))
            for line in new
        ]
        editor.calendars.check_known(line.row.options for line in new if not line.progress.ended)
        if editor.db.insert_new("entries", [values]):
            break
    marking.write_marks(
        editor.db, ((n.row.id, text_of(n.marks)) for n in new if n.marks != NO_MARKS)
    )
    # Readers see this progress at once. A running owner learns of it through the change.
    # An entry that was removed may have progress that its owner has yet to account for.
    db = editor.db
    states = {n.row.id: (shard_of(n.row.id), n.row.id.decode(), *n.progress, *n.last) for n in new}
    for (id,) in db.query(
        f"SELECT p.id FROM @entries e CROSS JOIN @progress p WHERE e.id {db.is_listed}"
        " AND p.shard = e.shard AND p.id = e.id",
        db.listed([id.decode() for id in states]),
    ):
        del states[id]
    db.upsert("progress", list(states.values()))
    editor.quotas.note_gained(line.row for line in new if not line.progress.ended)
    for line in new:
        editor.changes.add("restore", line.row.id, None, *map(plain, line.progress))
        if line.last.failures:
            for row, _ in editor.lock([line.row.id.decode()]).values():
                editor.changes.add("failures", row.id, row, line.last.failures)
        for action, *arguments in line.requests:
            if action == "cancel":
                editor.cancel(line.row.id, *arguments)
            else:
                editor.request(action, line.row.id, *arguments)
    existing = [line for line in lines if line.row.id in found and not line.progress.ended]
    editor.put([line.row for line in existing])
    _restore_marks(editor, existing, at)
    for line in (*new, *existing):
        if line.pause_reason and (line.paused or line.marks.timed):
            editor.edit("pause", line.row.id, at, line.pause_reason, line.marks.paused_until)
    _restore_versions(editor, [*new, *existing])


def _restore_versions(editor: Editor, lines: list[_Line]) -> None:
    """A version never falls, or an edit based on an old read could pass for a fresh one."""
    db, alike = editor.db, dict[int, list[str]]()
    for line in lines:
        if line.version > 1:
            alike.setdefault(line.version, []).append(line.row.id.decode())
    for version, names in alike.items():
        sql = f"UPDATE @entries SET version = ? WHERE id {db.is_listed} AND version < ?"
        db.execute(sql, version, db.listed(names), version)


def _restore_marks(editor: Editor, existing: list[_Line], at: int) -> None:
    """Pauses or resumes entries as the dump has them, and adds its coming skips."""
    by_end: dict[int | None, list[str]] = {}
    for line in existing:
        until = line.marks.paused_until if line.paused or line.marks.timed else None
        by_end.setdefault(until, []).append(line.row.id.decode())
        for time in line.marks.skips:
            skips.skip(editor, line.row.id, time, False, at)
    for until, names in by_end.items():
        action = "resume" if until is None else "pause"
        editor.apply(action, list(editor.lock(names).values()), at, "", until or NEVER)
