"""Reads some of a shard's entries, for a replica that loads it a portion at a time.

The first portion, the opening, has every entry that the journal, a change or a return names, and
every one with an unfinished run. So the tables hold all there is to know of the rest. Only an edit
can alter one of those before it is loaded, and each portion brings the entries of new changes.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from wheelcron._engine.persistence.journal import shard_of, with_count
from wheelcron._model.rows import Plain, Progress, StoredRow
from wheelcron._store.changes import ChangeItem, read_items
from wheelcron._store.drivers.database import Connection, Database
from wheelcron._store.journal import Digest, JournalRow
from wheelcron._store.last_runs import add_news, failures_after
from wheelcron._store.replay import read_return
from wheelcron._store.replica.clock_steps import RecordsAhead, records_ahead
from wheelcron._store.rows import ROW
from wheelcron._store.schema import ORPHAN_SHARD
from wheelcron._store.shards import still_pending, unsettled_rows

Changes = dict[int, list[ChangeItem]]  # by seq, in order
Report = Callable[[str], None]

_PROGRESS = ", ".join(f"p.{name}" for name in Progress._fields)
_JOINED = (
    f"SELECT {', '.join(f'e.{name}' for name in ROW.split(', '))}, {_PROGRESS}, p.failures, e.shard"
    " FROM @entries e LEFT JOIN @progress p ON p.shard = e.shard AND p.id = e.id"
)
# Places in a row of that.
_ID, _SAVED_SINCE = StoredRow._fields.index("id"), len(StoredRow._fields)
_FAILURES = _SAVED_SINCE + len(Progress._fields)
_SHARD = _FAILURES + 1
_STORED, _SAVED = slice(_SAVED_SINCE), slice(_SAVED_SINCE, _FAILURES)


@dataclass
class Portion:
    """Entries of one shard, as of one moment. Some may have been loaded already."""

    ids: set[bytes] = field(default_factory=set)  # that were looked for
    rows: dict[bytes, Plain] = field(default_factory=dict)
    progress: dict[bytes, Plain] = field(default_factory=dict)
    failures: dict[bytes, int] = field(default_factory=dict)  # in a row
    changes: Changes = field(default_factory=dict)  # that are yet to be applied
    departed: list[tuple[bytes, int, bytes]] = field(default_factory=list)  # see `departed`
    # Only an opening has these.
    applied: Changes = field(default_factory=dict)  # but not yet deleted
    unfolded: dict[bytes, Plain] = field(default_factory=dict)  # progress from the journal
    returns: list[tuple[int, bytes]] = field(default_factory=list)  # seq and run
    ahead: RecordsAhead = field(default_factory=dict)


def read_openings(
    database: Database, shards: Sequence[int], now: int, report: Report
) -> dict[int, Portion]:
    main, live = database.main, database.live
    portions = {shard: Portion() for shard in shards}
    sql = f"SELECT shard, seq, run FROM @returns WHERE shard {live.is_listed} ORDER BY seq"
    for shard, seq, run in live.query(sql, live.listed(shards)):
        portions[shard].returns.append((seq, run))
    for shard, ahead in records_ahead(database, shards, now).items():
        portions[shard].ahead = ahead
    with unsettled_rows(database, [*shards, ORPHAN_SHARD], with_records=True) as journal:
        news = _news_in(journal.values())
        for shard, changes in _changes(main, shards, []).items():
            portion, digest = portions[shard], Digest(journal[shard], report)
            pending = dict(still_pending(changes, digest))
            portion.changes = items_in(pending.items(), report)
            portion.applied = items_in((c for c in changes if c[0] not in pending), report)
            portion.unfolded = digest.progress
            portion.ids = {*digest.progress, *portion.ahead, *returned_ids(portion.returns)}
            portion.ids |= edited_ids(portion.changes) | edited_ids(portion.applied)
        for shard, id in _with_runs(main, shards):
            portions[shard].ids.add(id)
        _read_by_id(main, portions)
        failing = [id for portion in portions.values() for id in portion.failures]
        recent = failures_after(main, failing, news)
    for id, count in recent.items():
        if (shard := shard_of(id)) in portions and id in portions[shard].ids:
            portions[shard].failures[id] = count
    for portion in portions.values():
        portion.progress |= portion.unfolded
    return portions


def read_portions(
    main: Connection,
    asked: Mapping[int, set[bytes]],
    is_whole: bool,
    loaded: Mapping[int, set[bytes]],
    sent_changes: list[int],
    report: Report,
) -> dict[int, Portion]:
    """Of shards that are open: the entries that are `asked` for, or else the whole of each."""
    portions = {}
    with main.snapshot():
        for shard, changes in _changes(main, [*asked], sent_changes).items():
            edited = edited_ids(items := items_in(changes, report))
            portions[shard] = Portion(asked[shard] | edited, changes=items)
            if again := edited & loaded[shard]:
                portions[shard].departed = departed(main, shard, again)
        if is_whole:
            # One shard at a time, so that the planner reads only that shard's progress.
            for shard in portions:
                _sort_out(main.query(f"{_JOINED} WHERE e.shard = ?", shard), portions)
            _read_rowless(main, portions)
        else:
            _read_by_id(main, portions)
    return portions


def read_changes(
    main: Connection, shards: Sequence[int], sent: list[int], report: Report
) -> dict[int, Changes]:
    return {shard: items_in(each, report) for shard, each in _changes(main, shards, sent).items()}


def items_in(changes: Iterable[tuple[int, bytes]], report: Report) -> Changes:
    items = {}
    for seq, text in changes:
        try:
            items[seq] = read_items(text)
        except (ValueError, TypeError, AttributeError) as error:
            items[seq] = []
            report(f"change {seq} in the store cannot be read: {error}")
    return items


def edited_ids(changes: Changes) -> set[bytes]:
    return {item.id for items in changes.values() for item in items}


def returned_ids(returns: list[tuple[int, bytes]]) -> Iterator[bytes]:
    for _, text in returns:
        with suppress(ValueError, TypeError, AttributeError):  # the supervisor reports it
            yield read_return(text).run.id


def listed_ids(main: Connection, ids: Iterable[bytes]) -> object:
    return main.listed([id.decode(errors="replace") for id in ids])


def departed(
    main: Connection, shard: int, ids: Collection[bytes]
) -> list[tuple[bytes, int, bytes]]:
    """The last occurrence and `runs` of each of these entries that has ended, or was removed."""
    sql = f"SELECT id, prev, runs FROM @progress WHERE shard = ? AND id {main.is_listed}"
    found = main.query(f"{sql} AND ended + 0 <> 0", shard, listed_ids(main, ids))
    return [
        (id, prev, runs) for id, prev, runs in found if (type(prev), type(runs)) == (int, bytes)
    ]


def _changes(
    main: Connection, shards: Sequence[int], but: list[int]
) -> dict[int, list[tuple[int, bytes]]]:
    changes: dict[int, list[tuple[int, bytes]]] = {shard: [] for shard in shards}
    for shard, seq, items in main.query(
        f"SELECT shard, seq, items FROM @changes WHERE shard {main.is_listed}"
        f" AND NOT seq {main.is_listed} ORDER BY seq",
        main.listed(shards),
        main.listed(but),
    ):
        changes[shard].append((seq, items))
    return changes


def _news_in(journals: Iterable[list[JournalRow]]) -> dict[bytes, Plain]:
    news: dict[bytes, Plain] = {}
    for row in sorted((row for rows in journals for row in rows), key=attrgetter("seq")):
        add_news(news, row.progress, row.records or b"")
    return news


def _with_runs(main: Connection, shards: Sequence[int]) -> list[tuple[int, bytes]]:
    # The first test is that of the index. PostgreSQL can estimate only the second.
    found = main.query(
        "SELECT shard, id, runs FROM @progress"
        f" WHERE length(runs) > 0 AND ended = 0 AND runs <> ? AND shard {main.is_listed}",
        b"",
        main.listed(shards),
    )
    return [(s, id) for s, id, runs in found if type(runs) is bytes and with_count(runs, 0, 0)]


def _read_by_id(main: Connection, portions: dict[int, Portion]) -> None:
    if ids := [id for portion in portions.values() for id in portion.ids if type(id) is bytes]:
        found = main.query(f"{_JOINED} WHERE e.id {main.is_listed}", listed_ids(main, ids))
        _sort_out([row for row in found if row[_SHARD] in portions], portions)
        _read_rowless(main, portions)


def _sort_out(found: list[Any], portions: dict[int, Portion]) -> None:
    for row in found:
        portion, id = portions[row[_SHARD]], row[_ID]
        portion.rows[id] = row[_STORED]
        if row[_SAVED_SINCE] is not None:
            portion.progress[id] = row[_SAVED]
            if row[_FAILURES] and type(row[_FAILURES]) is int:
                portion.failures[id] = row[_FAILURES]


def _read_rowless(main: Connection, portions: dict[int, Portion]) -> None:
    """An entry that was removed has no row, but may have progress."""
    sql = f"SELECT id, failures, {_PROGRESS} FROM @progress p WHERE shard = ? AND id "
    for shard, portion in portions.items():
        if ids := [id for id in portion.ids if id not in portion.rows and type(id) is bytes]:
            for id, failures, *saved in main.query(
                sql + main.is_listed, shard, listed_ids(main, ids)
            ):
                portion.progress[id] = tuple(saved)
                if failures and type(failures) is int:
                    portion.failures[id] = failures
