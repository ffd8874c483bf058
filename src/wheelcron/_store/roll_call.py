"""How a caller learns which runs are in progress, at no cost to replicas until it asks.

The caller raises the number in `roll_call`. A replica reads that number whenever it looks at its
peers, and answers a new one by rewriting its one row of `active_runs`. So callers that ask together
share an answer, and the table never has more than a row for each replica.

A caller that asks about the runs of tenants, or of single entries, leaves their names in
`roll_call_tenants` while it waits.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from wheelcron._model.rows import Plain
from wheelcron._store.drivers.database import Connection
from wheelcron._store.schema import GONE

_ABANDONED_MS = 600_000  # a caller that left names so long ago has died


class Answer(NamedTuple):
    running: list[Plain]  # ActiveRows
    waiting: list[Plain]  # the WaitingRows of the entries that were asked about
    tenants: list[Plain]  # a name, how many of its runs are in progress, and how many wait for what


def ask(live: Connection, tenants: Sequence[bytes], ids: Sequence[bytes]) -> int:
    """Returns a number. An answer to it, or to a later one, was made after this call began."""
    with live.writing():
        live.execute("UPDATE @roll_call SET number = number + 1 WHERE id = 0")
        number = last_asked(live)
        if tenants or ids:
            live.execute(
                f"DELETE FROM @roll_call_tenants WHERE asked < {live.now} - {_ABANDONED_MS}"
            )
            names = json.dumps([[name.decode() for name in some] for some in (tenants, ids)])
            live.execute(f"INSERT INTO @roll_call_tenants VALUES (?, {live.now}, ?)", number, names)
    live.execute(
        "DELETE FROM @active_runs"
        f" WHERE replica NOT IN (SELECT id FROM @replicas WHERE state <> {GONE})"
    )
    return number


def withdraw(live: Connection, number: int) -> None:
    live.execute("DELETE FROM @roll_call_tenants WHERE id = ?", number)


def subjects(live: Connection) -> tuple[list[bytes], list[bytes]]:
    """The tenants and the entries that callers are asking about."""
    asked = [json.loads(text) for (text,) in live.query("SELECT names FROM @roll_call_tenants")]
    tenants = {name.encode() for names, _ in asked for name in names}
    return [*tenants], [*{id.encode() for _, ids in asked for id in ids}]


def last_asked(live: Connection) -> int:
    [(number,)] = live.query("SELECT number FROM @roll_call")
    return int(number)


def answer(live: Connection, replica: int, number: int, plain: Plain) -> None:
    running, waiting, tenants = Answer._make(plain)
    live.execute(
        "INSERT INTO @active_runs VALUES (?, ?, ?, ?)"
        " ON CONFLICT (replica) DO UPDATE SET number = excluded.number, runs = excluded.runs,"
        " tenants = excluded.tenants",
        replica,
        number,
        json.dumps([running, waiting], separators=(",", ":")),
        json.dumps(tenants, separators=(",", ":")),
    )


def answered(live: Connection, number: int) -> set[int]:
    return {
        id for (id,) in live.query("SELECT replica FROM @active_runs WHERE number >= ?", number)
    }


def answers(live: Connection, number: int) -> Answer:
    """A replica that has just joined again under a new id may have answered under both."""
    rows = live.query(
        f"SELECT runs, tenants, replica IN (SELECT id FROM @replicas WHERE state <> {GONE})"
        " FROM @active_runs WHERE number >= ?",
        number,
    )
    whole = Answer([], [], [])
    for runs, tenants, is_current in rows:
        running, waiting = json.loads(runs)
        whole.running.extend(map(tuple, running))
        if is_current:
            whole.waiting.extend(map(tuple, waiting))
            whole.tenants.extend(map(tuple, json.loads(tenants)))
    return whole._replace(running=[*{*whole.running}])
