"""Stores the pauses that `pause_after` asks for."""

from collections import deque
from typing import NamedTuple

from wheelcron._model.rows import Plain
from wheelcron._store.drivers.database import Database
from wheelcron._store.replica.messages import ToSupervisor


class PauseRequest(NamedTuple):
    id: bytes
    since: int  # of the entry. If its row has another, an edit has overtaken this.
    reason: str
    at: int


class PauseWriter:
    """Any thread may fill `inbox`, with the supervisor's numbered lists of PauseRequests."""

    def __init__(self, supervisor: ToSupervisor) -> None:
        self.inbox: deque[tuple[int, list[Plain]]] = deque()
        self._supervisor = supervisor
        self._unwritten: dict[bytes, PauseRequest] = {}
        self._number = 0

    def write(self, database: Database) -> None:
        while self.inbox:
            self._number, requests = self.inbox.popleft()
            self._unwritten |= {each.id: each for each in map(PauseRequest._make, requests)}
        if not self._unwritten:
            return
        with database.main.writing():
            locked = self._write(database)
        self._unwritten = {id: self._unwritten[id] for id in locked}
        if not locked:
            self._supervisor.on_pauses_stored(self._number)

    def _write(self, database: Database) -> set[bytes]:
        """Returns the ids that an application's open transaction has locked. Those must wait."""
        from wheelcron._store.caller.editing import Editor  # a tenth of the time to start

        main, editor = database.main, Editor(database)
        names = main.listed([id.decode() for id in self._unwritten])
        sql = f"SELECT id, since FROM @entries WHERE id {main.is_listed} ORDER BY id"
        rows = dict(main.query(f"{sql} {main.unless_locked}", names))
        alike: dict[tuple[str, int], list[str]] = {}
        for id, since, reason, at in self._unwritten.values():
            if rows.get(id) == since:
                alike.setdefault((reason, at), []).append(id.decode())
        for (reason, at), ids in alike.items():
            editor.apply("pause", [*editor.lock(ids).values()], at, reason)
        editor.finish()
        return dict(main.query(sql, names)).keys() - rows.keys()
