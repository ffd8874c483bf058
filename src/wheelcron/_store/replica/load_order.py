"""The order in which shards load: first what is about to be due, and between times the rest."""

from collections import defaultdict, deque
from collections.abc import Collection, Container, Iterable

from wheelcron._model.rows import NO_TIME
from wheelcron._store import agenda
from wheelcron._store.drivers.database import Connection

ENTRIES_AT_ONCE = 2000  # roughly, unless a shard has more
_SHORTEST_LEAD = 2000  # ms
_MOST_OUT_OF_TURN = 200_000  # past so many ids in a row, whole shards are the quicker way


def shards_at_once(shards: int, entries: int) -> int:
    """How many to read next, when so many have had so many entries. Ids spread evenly."""
    return max(shards * ENTRIES_AT_ONCE // (entries + 1), 1)


class LoadOrder:
    """It knows the shards that are open, but not yet whole."""

    def __init__(self) -> None:
        self.sent: dict[int, set[bytes]] = {}  # by shard: the ids that the supervisor has had
        # By shard: the agenda is loaded up to then. It is replaced whole, for other threads.
        self.reached: dict[int, int] = {}
        self._read_to: dict[int, int] = {}
        self._due: deque[tuple[int, bytes]] = deque()  # rows of the agenda, yet to be loaded
        self._lead = _SHORTEST_LEAD
        self._out_of_turn = 0
        self._shards_at_once = 1

    def open(self, shard: int) -> None:
        self.sent[shard], self._read_to[shard] = set(), NO_TIME
        self.reached = self.reached | {shard: NO_TIME}

    def keep(self, shards: Container[int]) -> None:
        self._close([shard for shard in self.sent if shard not in shards])

    def due_soon(self, main: Connection, now: int) -> dict[int, set[bytes]]:
        """By shard, the ids to load next; or none, if it is time for `next_shards`."""
        ids: defaultdict[int, set[bytes]] = defaultdict(set)
        count = 0
        while count < ENTRIES_AT_ONCE and self._out_of_turn < _MOST_OUT_OF_TURN:
            if not self._due and (ids or not self._read_agenda(main, now)):
                break
            shard, text = self._due.popleft()
            if shard in self.sent and (fresh := {*agenda.ids_in(text)} - self.sent[shard]):
                ids[shard] |= fresh
                count += len(fresh)
        self._out_of_turn += count
        return ids

    def next_shards(self) -> list[int]:
        return [*self.sent][: self._shards_at_once]

    def finish(self, shards: Collection[int], entries: int, took: int) -> None:
        """They are whole. The next ones will take about as many ms, and nothing must wait."""
        self._close(shards)
        self._shards_at_once = shards_at_once(len(shards), entries) if self.sent else 1
        self._lead, self._out_of_turn = _SHORTEST_LEAD + 2 * took, 0

    def _close(self, shards: Iterable[int]) -> None:
        for shard in shards:
            del self.sent[shard], self._read_to[shard]
            self.reached = {other: at for other, at in self.reached.items() if other != shard}
        if not self.sent:
            self._due.clear()

    def _read_agenda(self, main: Connection, now: int) -> bool:
        """False if all is loaded that is due within the lead."""
        self.reached = dict(self._read_to)
        while not self._due and (after := min(self._read_to.values())) < now + self._lead:
            behind = [shard for shard, read_to in self._read_to.items() if read_to == after]
            # It stops where other shards stand, so that from there on they go together.
            until = min({*self._read_to.values(), now + self._lead + agenda.SECOND} - {after})
            rows, until = agenda.read(main, behind, after, until)
            self._due += rows
            self._read_to |= dict.fromkeys(behind, until)
        return bool(self._due)
