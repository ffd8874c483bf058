"""The bulletin in Redis, on which replicas post their allotments of limits and rates. It blocks."""

import json
from importlib.resources import files
from itertools import count
from time import monotonic
from typing import Any

from wheelcron._engine.allotments.bulletin import Posting, Reading, new_number
from wheelcron._model.rows import Plain
from wheelcron._redis.address import pool_for

_KEEP_MS = 32 * 86_400_000  # longer than any rate's window


class RedisBulletin:
    """A party starts nothing after `lease` seconds of silence, and is gone `outage` after that."""

    def __init__(self, url: str, namespace: str, lease: float, outage: float) -> None:
        pool = pool_for(url)
        pool.connection_kwargs["decode_responses"] = False
        self._connection: Any = pool.make_connection()
        self._source = files(__package__).joinpath("bulletin.lua").read_bytes()
        self._keys = [
            f"{namespace}:allotments:{key}" for key in ("head", "sheets", "order", "roster")
        ]
        self.lease, self.outage = lease, outage
        self._calls = count(1)
        self._digest: bytes | None = None  # None until it has connected
        self._server = ""
        self._in_touch_since = self._heard_at = 0.0

    def exchange(self, posting: Posting) -> Reading:
        try:
            era, cursor, now, news, roster = self._call(posting)
        except Exception:
            self.close()
            raise
        sheets = []
        for field, text in news:
            party, number = field.split(b":")
            sheets.append((int(party), int(number), text))
        return Reading(int(era), cursor, now, sheets, self._members(roster, now, posting))

    def close(self) -> None:
        self._digest = None
        self._connection.disconnect()

    def _members(self, roster: list[bytes], now: int, posting: Posting) -> list[Plain] | None:
        if monotonic() - self._heard_at > self.lease / 2:
            self._in_touch_since = monotonic()
        self._heard_at = monotonic()
        if not posting.wants_roster:
            return None
        # If it was Redis that was away, the others have been silent too, and need time to call.
        can_judge = self._heard_at - self._in_touch_since > self.lease / 2
        members: list[Plain] = []
        for party, heard_at in zip(roster[::2], roster[1::2], strict=True):
            starts_until = int(heard_at) + round(self.lease * 1000)
            is_gone = can_judge and now > starts_until + self.outage * 1000
            members.append((int(party), not is_gone, starts_until))
        return members

    def _call(self, posting: Posting) -> Any:
        if self._digest is None:
            self._server = self._name_server()
            self._digest = self._command("SCRIPT", "LOAD", self._source)
        reply = self._command(
            *("EVALSHA", self._digest, len(self._keys), *self._keys),
            *(posting.party, next(self._calls), self._server, new_number()),
            *(posting.era, posting.cursor, _KEEP_MS),
            json.dumps(posting.sheets),
            json.dumps([(str(party), text) for party, text in posting.ended]),
            json.dumps([str(party) for party in posting.forgotten]),
        )
        self._server = ""  # it cannot change while the connection lasts
        return reply

    def _name_server(self) -> str:
        """Another name begins an era. If Redis will not give one, each new connection does."""
        from redis import ResponseError

        try:
            info = self._command("INFO", "server")
        except ResponseError:
            info = b""
        _, _, rest = info.decode().partition("run_id:")
        return rest.partition("\r")[0] or str(new_number())

    def _command(self, *words: object) -> Any:
        self._connection.send_command(*words)
        return self._connection.read_response()
