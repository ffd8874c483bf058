"""What replicas post for each other, in a store or in Redis.

Each replica is a party, with numbered sheets that it rewrites. A sheet lists its stakes in a few
dozen gates, so one posting covers thousands. Postings are applied one at a time, and each is
answered with every sheet that others had posted by then. Times are ms, by the bulletin's clock.

The era changes whenever the bulletin may have lost postings, as in a failover.
"""

import json
import os
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from wheelcron._model.rows import Plain

GateKey: TypeAlias = tuple[bool, bytes]  # whether it is a throttle's, and the name
HEADER = 0  # the number of the sheet that has a Header, and goes with every other


class Stake(NamedTuple):
    """A party never uses more than it has posted, and lowers a stake only once it uses less."""

    slots: int
    slots_wanted: int
    starts: int
    starts_wanted: int
    window: int  # of the rate
    ticket: int  # what cannot be shared equally goes to the lowest tickets
    until: int  # if not 0, it starts nothing more, and by then its starts have left the window


class Header(NamedTuple):
    era: int = 0  # in which all its sheets have been posted
    revision: int = 0  # of the settings, up to which its sheets show every run that it has
    ended_at: int = 0  # if not 0, its runs are gone, and none started after this


class Posting(NamedTuple):
    """Posting it twice does no harm. Parties are ended or forgotten only if they are as read."""

    party: int
    era: int
    cursor: int  # up to which it has read, in that era
    sheets: list[tuple[int, str]]  # number and text
    ended: list[tuple[int, str]]  # another party, and its last header
    forgotten: list[int]
    wants_roster: bool

    @property
    def writes(self) -> bool:
        return bool(self.sheets or self.ended or self.forgotten)


class Member(NamedTuple):
    party: int
    living: bool  # it may have runs in progress
    starts_until: int  # it starts nothing after this, unless it is heard from again


class Reading(NamedTuple):
    era: int
    cursor: int
    now: int
    sheets: list[tuple[int, int, bytes]]  # another party, a number and a text
    roster: list[Plain] | None  # Members, read no earlier than the sheets


def new_number() -> int:
    """For a party or an era. It is never 0, and a double holds it."""
    return int.from_bytes(os.urandom(6)) + 1


def header_text(header: Header) -> str:
    return json.dumps(header)


def read_header(text: bytes) -> Header:
    return Header._make(json.loads(text))


def sheet_text(stakes: Iterable[tuple[GateKey, Plain]]) -> str:
    rows = [(+is_throttle, name.decode("latin-1"), stake) for (is_throttle, name), stake in stakes]
    return json.dumps(rows, separators=(",", ":"))


def read_sheet(text: bytes) -> dict[GateKey, Stake]:
    return {
        (bool(is_throttle), name.encode("latin-1")): Stake._make(stake)
        for is_throttle, name, stake in json.loads(text)
    }
