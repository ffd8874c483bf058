"""The bulletin in a store, on which replicas post their allotments of limits and rates.

`bulletin` has one row, whose lock orders the postings. A party lives for as long as one of its
leases is not gone, so its allotments stay its own for exactly as long as its runs do.
"""

from queue import SimpleQueue

from wheelcron._engine.allotments.bulletin import HEADER, Posting, Reading, new_number
from wheelcron._model.rows import Plain
from wheelcron._store.drivers.database import Connection, Database
from wheelcron._store.replica.messages import ToSupervisor
from wheelcron._store.schema import GONE


class BulletinThread:
    """It starts with the first posting, so a store with no limits has no connection for it."""

    def __init__(self, supervisor: ToSupervisor) -> None:
        self.inbox: SimpleQueue[Plain] = SimpleQueue()
        self._supervisor = supervisor
        self._posting: Posting | None = None  # kept through failures

    def step(self, database: Database) -> None:
        self._posting = self._posting or Posting._make(self.inbox.get())
        reading = exchange(database.live, self._posting)
        self._posting = None
        self._supervisor.on_reading(tuple(reading))


def exchange(db: Connection, posting: Posting) -> Reading:
    era, seq, now, is_whole = _head(db, posting, "")
    if posting.writes or not is_whole:
        with db.writing():
            era, seq, now, is_whole = _head(db, posting, db.for_update)
            era, seq = era if is_whole else new_number(), seq + 1
            db.execute(f"UPDATE @bulletin SET era = ?, seq = ?, server = {db.server}", era, seq)
            _write(db, posting, seq, is_current=era == posting.era)
            return _read(db, posting, era, seq, now)
    return _read(db, posting, era, seq, now)


def _head(db: Connection, posting: Posting, lock: str) -> tuple[int, int, int, bool]:
    """The last is False if postings may have been lost: it is another server, or has gone back."""
    sql = f"SELECT era, seq, {db.now}, server = {db.server} FROM @bulletin {lock}"
    [(era, seq, now, same_server)] = db.query(sql)
    went_back = era == posting.era and seq < posting.cursor
    return era, seq, now, bool(era and same_server and not went_back)


def _write(db: Connection, posting: Posting, seq: int, is_current: bool) -> None:
    def is_as_read(party: int) -> bool:
        sql = "SELECT 1 FROM @sheets WHERE party = ? AND number = ? AND seq > ?"
        return is_current and not db.query(sql, party, HEADER, posting.cursor)

    rows = [(posting.party, number, seq, text) for number, text in posting.sheets]
    rows += [(party, HEADER, seq, text) for party, text in posting.ended if is_as_read(party)]
    db.upsert("sheets", rows)
    for party in filter(is_as_read, posting.forgotten):
        db.execute("DELETE FROM @sheets WHERE party = ?", party)


def _read(db: Connection, posting: Posting, era: int, seq: int, now: int) -> Reading:
    cursor = posting.cursor if era == posting.era else 0
    sheets, roster = [], None
    if seq > cursor:
        sql = "SELECT party, number, body FROM @sheets WHERE seq > ? AND party <> ? ORDER BY seq"
        sheets = db.query(sql, cursor, posting.party)
    if posting.wants_roster:
        roster = db.query(
            f"SELECT party, max(state) <> {GONE}, max(renewed + lease) FROM @replicas"
            " WHERE party <> 0 GROUP BY party"
        )
    return Reading(era, seq, now, sheets, roster)
