"""Finds, as a shard loads, the entries that a clock which was ahead has left in the future."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from wheelcron._engine.clock_steps import LEAST_CORRECTION
from wheelcron._engine.ledger import MISSED, rows, select
from wheelcron._engine.persistence.journal import shard_of
from wheelcron._model.history_query import EVERY_OUTCOME, HistoryQuery
from wheelcron._model.rows import NO_TIME, Change, Plain, Progress, RunRow
from wheelcron._store import journal
from wheelcron._store.drivers.database import Database
from wheelcron._store.history.search import Search, newest_runs
from wheelcron._store.rows import getter, since_of

# By id: (due time, whether it was missed) from each record that was written later than now.
RecordsAhead = dict[bytes, set[tuple[int, bool]]]

_prev_of = getter(Progress, "prev")
_NO_PROGRESS = Progress(since=0, due=NO_TIME, prev=NO_TIME, ended=0, runs=b"")


def reopenings(
    records: RecordsAhead, entries: dict[bytes, Plain], progress: dict[bytes, Plain], now: int
) -> Iterator[Change]:
    latest = now + LEAST_CORRECTION
    for id, row in entries.items():
        since, prev = since_of(row), _prev_of(progress.get(id, _NO_PROGRESS))
        if type(since) is not int or type(prev) is not int:
            continue  # the engine reports the damage
        if id in records or since > latest or prev > latest:
            own, saved = sorted(records.get(id, ())), Progress._make(progress.get(id, _NO_PROGRESS))
            spans = _spans_that_ran(own, since, saved, now)
            if _ended_early(own, since, saved, now):
                yield Change(id, "revive", (row, prev, spans))
            else:
                yield Change(id, "reopen", (id, spans))


def _ended_early(records: list[tuple[int, bool]], since: int, saved: Progress, now: int) -> bool:
    """Whether the wrong clock ended the entry, with occurrences that it has not had."""
    is_ahead = type(saved.ended) is int and saved.ended > now + LEAST_CORRECTION
    has_unrun = saved.prev == NO_TIME or any(missed for _, missed in records)
    return saved.since == since and is_ahead and has_unrun


def records_ahead(database: Database, shards: Sequence[int], now: int) -> dict[int, RecordsAhead]:
    main, written_after = database.main, (now + LEAST_CORRECTION) * 1000
    found: dict[int, RecordsAhead] = {shard: defaultdict(set) for shard in shards}

    def add(chunk: bytes, since: int) -> None:
        ahead, _ = select(chunk, EVERY_OUTCOME, since=since)
        for run in map(RunRow._make, rows(ahead)):
            if not run.nonce and (shard := shard_of(id := run.id.encode())) in found:
                found[shard][id].add((run.at, run.outcome == MISSED))

    for chunk in journal.chunks(database, "records", f"shard IN ({', '.join(map(str, shards))})"):
        with suppress(ValueError, TypeError):  # the fold reports the damage
            add(chunk, written_after)
    later = HistoryQuery(1, since=written_after + 1)
    if any(found.values()) or newest_runs(main, later, lambda _: None):
        since = now * 1000 + 1
        Search(main, HistoryQuery(1, since=since), lambda _: None).scan(partial(add, since=since))
    return found


def _spans_that_ran(
    records: list[tuple[int, bool]], since: int, saved: Progress, now: int
) -> list[tuple[int, int]]:
    """History may have been pruned, so only a miss, or the entry's own age, shows a gap."""
    spans: list[tuple[int, int]] = []
    prev = saved.prev
    first = now if since <= now < prev else None
    for at, missed in records:
        if missed:
            if first is not None and first < at:
                spans.append((first, at - 1))
            first = None
            if not saved.runs:  # or else `prev` may be running, with no record yet
                prev = NO_TIME
        elif at >= now and first is None:
            first = at
    last = max([prev, *(at for at, missed in records if not missed)])
    if last >= now:
        spans.append((last if first is None else first, last))
    return spans
