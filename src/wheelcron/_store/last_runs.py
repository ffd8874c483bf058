"""Each stored entry's last run, its last success, and its failures in a row.

The fold takes them from the journal's records, and writes them with the entry's row of `progress`.
So they cost the journal nothing, and outlive history. Readers lay the unfolded journal over them.
"""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from wheelcron._engine.ledger import rows
from wheelcron._engine.persistence.journal import SHARDS, shard_of
from wheelcron._engine.persistence.news import NO_RUN, pack_run, read_news
from wheelcron._model.outcomes import BY_CODE, FAILURES, Outcome
from wheelcron._model.rows import Plain, RunRow
from wheelcron._store.drivers.database import Connection
from wheelcron._store.rows import getter

COLUMNS = ("last_run", "last_success", "failures")
_LISTED = ", ".join(COLUMNS)
_MOST_FAILURES = 2**31 - 1
_FAILED = f"outcome + 0 IN ({', '.join(str(outcome.code) for outcome in FAILURES)})"
_UPDATE = (
    f"UPDATE @progress SET {', '.join(f'{name} = ?' for name in COLUMNS)}"
    " WHERE shard = ? AND id = ? AND since <> 0 AND ended = 0"
)


class StoredLast(NamedTuple):
    """The COLUMNS of `progress`. An upsert with no `run` leaves all three as they are."""

    run: bytes = b""  # see _engine/persistence/news.pyx
    success: int = 0  # µs
    failures: int = 0


class News(NamedTuple):
    """What some rows of the journal say of an entry."""

    run: bytes
    success: int
    failures: Sequence[int]  # when each finished, in µs
    is_whole: bool  # so nothing that came before matters


UNCHANGED = StoredLast()
_failures_of = getter(News, "failures")


def add_news(
    news: dict[bytes, Plain], progress: bytes, records: bytes, only: Container[bytes] | None = None
) -> None:
    with suppress(ValueError, TypeError):  # the fold reports it
        read_news(progress, records, news, only)


def last_row(id: bytes, tenant: bytes, stored: Plain, news: Plain | None) -> Plain | None:
    """A LastRow, from a StoredLast and what the journal held before that was read."""
    packed, success, failures = latest(stored, news) if news else stored
    run = _opened(packed)
    # The entry may have passed to another tenant, and its owner not have heard of that yet.
    if not run or run.tenant.encode() != tenant or not type(success) is type(failures) is int:
        return None
    _, *fields = run
    return (id.decode(), *fields), success, failures


def latest(stored: Plain, plain: Plain) -> StoredLast:
    """The News may have been folded into `stored` meanwhile, wholly or in part."""
    old, news = StoredLast._make(stored), News._make(plain)
    earlier, run = _opened(old.run), _opened(news.run)
    if earlier and run:
        if run.finished <= earlier.finished:
            return old
        news = news._replace(
            failures=[at for at in news.failures if news.is_whole or at > earlier.finished]
        )
    return _followed_by(old, news)


def with_last_runs(
    main: Connection, progress: list[Plain], news: dict[bytes, Plain]
) -> list[Plain]:
    """For a fold: adds the COLUMNS to rows of `progress`, and takes their ids out of `news`."""
    stored = _locked(main, [id for id, (_, _, _, is_whole) in news.items() if not is_whole])
    found = []
    for row in progress:
        _, name, *_ = row
        id = name.encode()
        if (plain := news.pop(id, None)) is None:
            found.append(row + UNCHANGED)
            continue
        run, success, failures, is_whole = plain
        if is_whole:
            found.append((*row, run, success, len(failures)))
        else:
            found.append(row + _followed_by(stored.get(id, UNCHANGED), News._make(plain)))
    return found


def add_late_runs(main: Connection, news: dict[bytes, Plain]) -> None:
    """For a fold: runs that ended after their shard was handed off, and so may come out of turn."""
    for id, old in _locked(main, [*news]).items():
        late = News._make(news[id])
        earlier, run = _opened(old.run), _opened(late.run)
        if not (earlier and run and run.finished < earlier.finished):
            new = _followed_by(old, late)
        elif run.tenant != earlier.tenant:
            continue
        else:
            count = sum(at > old.success for at in late.failures)
            if late.success > old.success:  # of the later runs, only the last is known
                count += BY_CODE[earlier.outcome].is_failure and earlier.will_retry != 1
            else:
                count += old.failures
            new = StoredLast(old.run, max(old.success, late.success), count)
        main.execute(_UPDATE, *new, shard_of(id), id.decode())


def stored_in(main: Connection, shard: int) -> dict[bytes, StoredLast]:
    sql = f"SELECT id, {_LISTED} FROM @progress WHERE shard = ? AND length(last_run) > 1"
    return _by_id(main.query(sql, shard))


def failures_after(
    main: Connection, failing: Iterable[bytes], news: dict[bytes, Plain]
) -> dict[bytes, int]:
    """The failures in a row that `news` may have changed. `progress` has some for `failing`."""
    stored = {}
    if ids := [id.decode(errors="replace") for id in failing if id in news]:
        sql = f"SELECT id, {_LISTED} FROM @progress WHERE failures <> 0 AND id {main.is_listed}"
        stored = _by_id(main.query(sql, main.listed(ids)))
    return {
        id: latest(stored.get(id, UNCHANGED), plain).failures
        for id, plain in news.items()
        if id in stored or _failures_of(plain)
    }


def take_from_history(main: Connection) -> None:
    """Fills in the COLUMNS of a store of format 1, from its table of runs."""
    own = "FROM @runs r WHERE r.id = e.id AND r.tenant || '' = e.tenant"
    newest = "ORDER BY r.finished DESC LIMIT 1"
    success = f"coalesce((SELECT finished {own} AND outcome + 0 = {Outcome.OK.code} {newest}), 0)"
    sql = (
        "SELECT l.id, l.tenant, l.scheduled, l.nonce, l.started, l.finished, l.attempt, l.outcome,"
        f" l.detail, l.occurrences, l.will_retry, {success},"
        f" (SELECT count(*) {own} AND {_FAILED} AND will_retry = 0 AND finished > {success})"
        " FROM @entries e CROSS JOIN @runs l WHERE e.shard = ? AND l.id = e.id"
        " AND l.tenant || '' = e.tenant"
        f" AND l.finished = (SELECT finished {own} AND (started <> 0 OR {_FAILED}) {newest})"
        f" AND (l.started <> 0 OR l.{_FAILED})"
    )
    for shard in range(SHARDS):
        sql_of_shard = (
            f"SELECT id, since, due, prev, ended, runs FROM @progress WHERE shard = {shard}"
        )
        last = {}
        for *columns, succeeded, failures in main.query(sql, shard):
            with suppress(ValueError, TypeError, AttributeError, OverflowError):  # it is damaged
                run = RunRow._make(v.decode() if type(v) is bytes else v for v in columns)
                last[run.id.encode()] = run.id, StoredLast(pack_run(run), succeeded, failures)
        filled = []
        for id, since, due, prev, ended, runs in main.query(sql_of_shard) if last else ():
            if id in last and since and not ended:
                name, values = last[id]
                filled.append((shard, name, since, due, prev, ended, runs, *values))
        main.upsert("progress", filled)


def _followed_by(old: StoredLast, news: News) -> StoredLast:
    earlier, run = _opened(old.run), _opened(news.run)
    if news.is_whole or not (earlier and run and earlier.tenant == run.tenant):
        return StoredLast(news.run, news.success, len(news.failures))
    return StoredLast(news.run, old.success, min(old.failures + len(news.failures), _MOST_FAILURES))


def _opened(packed: bytes | None) -> RunRow | None:
    """Damage here costs the entry its last run, and nothing else."""
    if packed and packed != NO_RUN:
        with suppress(ValueError, TypeError):
            [row] = rows(packed)
            return RunRow._make(row)
    return None


def _locked(main: Connection, ids: list[bytes]) -> dict[bytes, StoredLast]:
    if not ids:
        return {}
    return _by_id(
        main.query(
            f"SELECT p.id, {_LISTED} FROM @progress p WHERE (p.shard, p.id) IN"
            f" (SELECT shard, id FROM @entries WHERE id {main.is_listed})"
            f" ORDER BY p.shard, p.id {main.for_update}",
            main.listed([id.decode(errors="replace") for id in ids]),
        )
    )


def _by_id(found: Iterable[Plain]) -> dict[bytes, StoredLast]:
    return {
        id: StoredLast(run, success, failures)
        for id, run, success, failures in found
        if type(success) is type(failures) is int  # SQLite can hold anything there
    }
