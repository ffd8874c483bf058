"""Keeps the agenda of a replica's shards. The fold adds the entries whose progress it writes."""

from collections import deque
from collections.abc import Container, Iterable
from contextlib import suppress

from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._model.rows import NO_TIME, Plain
from wheelcron._store import agenda
from wheelcron._store.drivers.database import Connection

_TURN = 86_400_000 // SHARDS  # each shard's part is made anew once a day, in its turn
# A trim goes back this far past the last one, for the entries that fired late. It goes no further,
# since the rows that it has deleted are slow to pass over until they are vacuumed.
_OVERLAP = 30_000


class AgendaWriter:
    def __init__(self) -> None:
        self._unwritten: deque[Plain] = deque()
        self._trimmed: dict[int, int] = {}  # by shard: up to this second
        self._turn = 0

    def note(self, dues: Iterable[tuple[int, str, int]]) -> None:
        """Takes (shard, id, due) of new entries, which have no progress. Any thread may call it."""
        self._unwritten.extend(agenda.rows_of(dues))

    def write(self, main: Connection) -> None:
        rows = []
        with suppress(IndexError):
            while True:
                rows.append(self._unwritten.popleft())
        if rows:
            with main.writing():
                main.insert("agenda", rows)

    def trim(self, main: Connection, fired_until: dict[int, int]) -> None:
        """Forgets the seconds in which these shards have nothing left to fire."""
        lasts = {shard: until - agenda.SECOND for shard, until in fired_until.items()}
        where = f"FROM @agenda WHERE due > ? AND due <= ? AND shard {main.is_listed}"
        for last in set(lasts.values()):
            shards = [shard for shard in lasts if lasts[shard] == last]
            trimmed = min(self._trimmed.get(shard, 0) for shard in shards)
            given = trimmed - _OVERLAP if trimmed else NO_TIME, last, main.listed(shards)
            if main.query(f"SELECT 1 {where} ORDER BY due LIMIT 1", *given):
                with main.writing():
                    main.execute(f"DELETE {where}", *given)
        self._trimmed = lasts

    def renew(self, main: Connection, shards: Container[int], now: int) -> None:
        """Brings in the entries that were beyond the agenda's reach, and drops stale ids."""
        turn, last = now // _TURN, self._turn
        if turn != last and (shard := turn % SHARDS) in shards:
            self._turn = turn
            rows = agenda.rows_from_tables(main, shard, now - agenda.SECOND)
            with main.writing():
                main.execute("DELETE FROM @agenda WHERE shard = ?", shard)
                main.insert("agenda", rows)
