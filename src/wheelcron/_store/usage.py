"""What each tenant has used.

The fold adds a journal row's records to `tenant_usage` in the commit that marks the row as folded.
So each run counts once, and pruning history takes nothing away.

If that would be many rows, it adds them to the one row of `unsettled_usage` instead, and from time
to time that is moved on.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from operator import add

from wheelcron._engine.ledger import select
from wheelcron._engine.meter import Meter
from wheelcron._model.outcomes import Outcome, mask_of
from wheelcron._model.rows import Plain
from wheelcron._model.tenants import UsageRow
from wheelcron._store.drivers.database import Connection, Database, in_chunks
from wheelcron._store.schema import columns_of

_PAGE_ROWS = 256
_NAMES_AT_ONCE = 5000
_MOST_ROWS_IN_FOLD = 500
_BYTES_AS_COSTLY_AS_ROW = 1000  # to rewrite in `unsettled_usage`
_MOST_UNSETTLED = 250_000  # tenants
_COLUMNS = ", ".join(columns_of("tenant_usage"))


def metered(chunks: Iterable[bytes | None]) -> Meter:
    meter = Meter()
    for chunk in filter(None, chunks):
        with suppress(ValueError, TypeError):  # the fold reports it
            meter.add(chunk)
    return meter


def fold_usage(main: Connection, meter: Meter, other_rows: int) -> None:
    """A fold that writes so many `other_rows` would gain little by sparing as many here."""
    most = max(_MOST_ROWS_IN_FOLD, other_rows)
    if len(meter) > most:
        [(size,)] = main.query("SELECT length(records) FROM @unsettled_usage")
        most = size // _BYTES_AS_COSTLY_AS_ROW
    if len(meter) <= most:
        add_usage(main, meter.rows())
        return
    with suppress(ValueError, TypeError):
        meter.add(_unsettled(main, main.for_update))
    if len(meter) > _MOST_UNSETTLED:
        _settle(main, meter)
    else:
        main.execute("UPDATE @unsettled_usage SET records = ?", meter.records())


def settle_usage(main: Connection) -> None:
    if main.query("SELECT 1 FROM @unsettled_usage WHERE length(records) > 0"):
        with main.writing():
            _settle(main, metered([_unsettled(main, main.for_update)]))


def _settle(main: Connection, meter: Meter) -> None:
    for lot in in_chunks(meter.rows(), _NAMES_AT_ONCE):
        add_usage(main, lot)
    main.execute("UPDATE @unsettled_usage SET records = ?", b"")


def _unsettled(main: Connection, lock: str = "") -> bytes:
    [(records,)] = main.query(f"SELECT records FROM @unsettled_usage {lock}")
    return bytes(records)


def add_usage(main: Connection, rows: Iterable[Plain]) -> None:
    """Takes UsageRows in order of name, so that two replicas' folds cannot deadlock."""
    values = [(name.decode(errors="replace"), time, *outcomes) for name, outcomes, time in rows]
    main.upsert("tenant_usage", values)


def usage_of(database: Database, names: list[bytes] | None) -> dict[bytes, UsageRow]:
    """That of these tenants, or of all. One that has used nothing is left out."""
    main, wanted = database.main, None if names is None else set(names)
    # The journal comes before the tables: a fold in between then repeats rows, and loses none.
    recent = _recent(database.live, wanted)
    with main.snapshot():
        folded = dict(main.query("SELECT shard, seq FROM @folded"))
        stored, unsettled = _stored(main, names), _unsettled(main)
    found = {name: UsageRow(name, tuple(outcomes), time) for name, time, *outcomes in stored}
    unfolded = (rows for shard, seq, rows in recent if seq > folded[shard])
    for row in map(UsageRow._make, chain(_rows_of(unsettled, wanted), *unfolded)):
        old = found.get(row.tenant)
        found[row.tenant] = row if old is None else _sum(old, row)
    return found


def _rows_of(chunk: bytes, wanted: set[bytes] | None) -> list[Plain]:
    only = next(iter(wanted)) if wanted and len(wanted) == 1 else None
    with suppress(ValueError, TypeError):  # the fold reports it
        records, _ = select(chunk, mask_of(Outcome), None, only)
        rows = map(UsageRow._make, metered([records]).rows())
        return [row for row in rows if not wanted or row.tenant in wanted]
    return []


def _stored(main: Connection, names: list[bytes] | None) -> list[Plain]:
    sql = f"SELECT {_COLUMNS} FROM @tenant_usage"
    if names is None:
        return main.query(sql)
    lots = in_chunks([name.decode() for name in names], _NAMES_AT_ONCE)
    sql += f" WHERE tenant {main.is_listed}"
    return [row for lot in lots for row in main.query(sql, main.listed(lot))]


def _recent(live: Connection, wanted: set[bytes] | None) -> list[tuple[int, int, list[Plain]]]:
    """The shard, seq and UsageRows of each row of the journal."""
    only = [*wanted] if wanted and len(wanted) == 1 else []
    sql = "SELECT shard, seq, records FROM @journal WHERE seq > ? AND carried = 0 AND "
    sql += live.contains.format("records") if only else "length(records) > 0"
    found: list[tuple[int, int, list[Plain]]] = []
    seq = 0
    while page := live.query(f"{sql} ORDER BY seq LIMIT {_PAGE_ROWS}", seq, *only):
        for shard, seq, chunk in page:
            found.append((shard, seq, _rows_of(chunk, wanted)))
        if len(page) < _PAGE_ROWS:
            break
    return found


def _sum(first: UsageRow, second: UsageRow) -> UsageRow:
    outcomes = tuple(map(add, first.outcomes, second.outcomes))
    return UsageRow(first.tenant, outcomes, first.worker_time + second.worker_time)
