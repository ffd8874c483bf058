"""Reads of tenants: which there are, and what each has."""

from collections import Counter

from wheelcron._model.outcomes import Outcome
from wheelcron._model.rows import Plain
from wheelcron._model.tenants import TenantRow, UsageRow
from wheelcron._store import plans, usage
from wheelcron._store.caller import reading
from wheelcron._store.caller.reading import IS_LIVE, JOINED, recently_ended
from wheelcron._store.drivers.database import Database

_NAME_QUERIES = (
    "SELECT DISTINCT tenant FROM @entries WHERE tenant > ? AND tenant <> ''",
    f"SELECT name FROM @tenants WHERE name > ? AND {plans.IS_SET}",
    "SELECT tenant FROM @tenant_usage WHERE tenant > ?",
)


def names(database: Database, after: bytes, limit: int) -> list[bytes]:
    queries = (f"{sql} ORDER BY 1 LIMIT {limit}" for sql in _NAME_QUERIES)
    found = {name for sql in queries for (name,) in database.main.query(sql, after.decode())}
    return sorted(found)[:limit]


def rows(
    database: Database, names: list[bytes], activity: dict[bytes, tuple[int, dict[str, int]]]
) -> list[Plain]:
    """TenantRows. `activity` is what the replicas have said of their runs."""
    counts, used = entry_counts(database, names), usage.usage_of(database, names)
    return [
        TenantRow(
            name,
            state,
            counts[name],
            *activity.get(name, (0, {})),
            used.get(name) or UsageRow(name, (0,) * len(Outcome), 0),
        )
        for name, state in zip(names, plans.states_in_force(database, names), strict=True)
    ]


def count_entries(database: Database, tenant: bytes | None) -> int:
    if tenant is None:
        return reading.count_entries(database)
    return entry_counts(database, [tenant])[tenant]


def entry_counts(database: Database, names: list[bytes]) -> Counter[bytes]:
    """Entries that have ended do not count. It is one statement, so that no fold can split it."""
    main, ended = database.main, recently_ended(database)
    tenants = main.listed([name.decode() for name in names])
    live = f"FROM {JOINED} WHERE e.tenant {main.is_listed} AND e.tenant <> '' AND {IS_LIVE}"
    counts: Counter[bytes] = Counter()
    for tenant, id, number in main.query(
        f"SELECT e.tenant, NULL, count(*) {live} GROUP BY e.tenant"
        f" UNION ALL SELECT e.tenant, e.id, e.since {live} AND e.id {main.is_listed}",
        tenants,
        tenants,
        main.listed(list(ended)),
    ):
        counts[tenant] += number if id is None else -(ended[id.decode()] == number)
    return counts
