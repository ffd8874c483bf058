"""Time zones, always from the tzdata package, so that replicas agree whatever their hosts hold.

## Time zones

`tz` may be an IANA name, a Windows name such as `"Eastern Standard Time"`, an offset, or a zone of
`zoneinfo`, pytz or dateutil. `"UTC+8"`, `"GMT+8"` and `"+08:00"` are all eight hours ahead of UTC.
IANA's own `Etc/GMT+8` keeps its meaning, which is eight hours behind.

A zone in the text wins over `tz`, as in `CRON_TZ=Asia/Tokyo 30 4 * * *`, `TZ=UTC @monthly` or
`0 22 * * MON-FRI America/Chicago`. An abbreviation there, such as `EST`, is refused, because it
does not settle the place. So is a zone object with no name, such as dateutil's `tzlocal()`.

The rules always come from the `tzdata` package, and never from the host. To take in new rules,
upgrade it and restart. Keep all replicas on one version.

### When the clocks change

The rule is Debian cron's. A schedule has a fixed time if neither its minute nor its hour starts
with `*`.

| Schedule | The clocks skip an hour | The clocks repeat an hour |
|---|---|---|
| A fixed time, such as `30 2 * * *` | due once, as the gap ends | due in the first pass only |
| Any other, such as `30 * * * *` | not due in the gap | due in both passes |

### When the machine's clock is set back

Entries go on from the corrected time, and the step is logged. An occurrence that ran under the
wrong clock does not run again, and one that was only `missed` runs as usual. An entry that ended
under the wrong clock comes back if there is a store; otherwise add it again. After a step of 10
seconds or less, entries just wait for their next times.
"""

import os
import re
import struct
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache, lru_cache

import tzdata  # type: ignore[import-untyped]

from wheelcron._model.errors import ScheduleError
from wheelcron._model.quoting import quoted
from wheelcron._schedule.offsets import Zone

_LONGEST_NAME = 100
_OFFSET = re.compile(r"(?:utc|gmt)?([-+])([0-9]{1,2})(?::?([0-5][0-9]))?", re.IGNORECASE)
# Of pytz and dateutil. A tzstr has an offset only if it has no summer time.
_FIXED_CLASSES = ("_FixedOffset", "tzutc", "tzoffset", "tzstr")
_WESTMOST, _EASTMOST = -12 * 3600, 14 * 3600
# The names in these regions end in a city's, but for a few that read like a direction.
_CITY = re.compile(
    r"(?:a[a-z]+|europe|indian|pacific)/(?:.+/)?(?!(?:north|south|west|easter)$)([^/]{4,})"
)
_SHORTEST_MISSPELT = 5
_DAYS_BEFORE_MARCH = 59
_TZIF_HEADER = struct.Struct(">20x6I")
_ABBREVIATION = r"(?:<[^>]*>|[A-Za-z]+)"
_CHANGE = r",(M\d+\.\d\.\d|J?\d+)(?:/([-+\d:]+))?"
_FOOTER = rf"{_ABBREVIATION}([-+\d:]+)(?:{_ABBREVIATION}([-+\d:]+)?{_CHANGE}{_CHANGE})?"


def zone_name(tz: str | tzinfo) -> str:
    """The zone's name as the database spells it, or one like UTC+08:00 for an offset."""
    if isinstance(tz, str):
        return _look_up(tz)
    if tz is UTC:
        return "UTC"
    if isinstance(tz, tzinfo):
        if name := _name_within(tz):
            return _look_up(name)
        if (offset := _offset_within(tz)) is not None:
            return _look_up(str(timezone(offset)))
    raise ScheduleError(
        "a time zone must be a name such as 'Europe/Berlin', a zone that zoneinfo, pytz or "
        f"dateutil made from one, or a fixed offset, not {quoted(tz)}"
    )


def is_zone(name: str) -> bool:
    """Whether it is the name of a zone, in the database or in Windows."""
    return _named(_fold(name)) is not None


def _name_within(tz: tzinfo) -> str | None:
    """zoneinfo has a key and pytz a zone. Older releases of dateutil keep only the file's path."""
    for attribute in ("key", "zone"):
        if isinstance(name := getattr(tz, attribute, None), str):
            return name
    path = getattr(tz, "_filename", None)
    if not isinstance(path, str):
        return None
    name = path.rpartition("/zoneinfo/")[2].removeprefix("posix/")
    return name if is_zone(name) else None


def _offset_within(tz: tzinfo) -> timedelta | None:
    """Only for classes known to be fixed: others may give an offset that depends on the host."""
    fixed = isinstance(tz, timezone) or type(tz).__name__ in _FIXED_CLASSES
    return tz.utcoffset(None) if fixed else None


def fixed_offset(name: str) -> int | None:
    """The seconds east of UTC, for a name like UTC+08:00."""
    match = _OFFSET.fullmatch(name)
    return _seconds(f"{match[1]}{match[2]}:{match[3] or 0}") if match else None


def is_fixed(name: str) -> bool:
    """Whether the name stands for an offset, where a place's clocks might change."""
    return name in ("UTC", "GMT") or name.startswith("Etc/") or fixed_offset(name) is not None


@cache
def load_zone(name: str) -> Zone:
    name = _look_up(name)
    if offset := fixed_offset(name):
        return Zone((), (offset,), ())
    return read_tzif(_read("zoneinfo", name))


def read_tzif(data: bytes) -> Zone:
    """Reads a TZif file (RFC 8536), whose 64-bit block follows a 32-bit one."""
    utc_flags, standard_flags, leaps, times, types, letters = _TZIF_HEADER.unpack_from(data)
    start = _TZIF_HEADER.size + 5 * times + 6 * types + letters + 8 * leaps
    start += standard_flags + utc_flags
    *_, times, types, _ = _TZIF_HEADER.unpack_from(data, start)
    block = struct.unpack_from(
        f">{times}q{times}B" + "i2x" * types, data, start + _TZIF_HEADER.size
    )
    type_offsets = block[2 * times :]

    transitions: list[int] = []
    offsets = [type_offsets[0]]
    for at, kind in zip(block[:times], block[times : 2 * times], strict=True):
        # The last transition stays even if only a name changes: the yearly rule starts there.
        if type_offsets[kind] != offsets[-1] or at == block[times - 1]:
            transitions.append(at)
            offsets.append(type_offsets[kind])
    return Zone(transitions, offsets, _yearly_changes(data.split(b"\n")[-2].decode()))


def _yearly_changes(footer: str) -> list[tuple[int, int, int, int, int]]:
    """Reads a POSIX rule, such as CET-1CEST,M3.5.0,M10.5.0/3. Its offsets count westwards."""
    match = re.fullmatch(_FOOTER, footer)
    if not match:
        raise ScheduleError(f"tzdata has a rule that cannot be read: {footer!r}")
    if not match[3]:
        return []
    standard = -_seconds(match[1])
    daylight = -_seconds(match[2]) if match[2] else standard + 3600
    return [
        (*_date(match[3]), _seconds(match[4] or "2"), daylight),
        (*_date(match[5]), _seconds(match[6] or "2"), standard),
    ]


def _date(text: str) -> tuple[int, int, int]:
    """Month, week and day, as struct YearlyChange in _schedule/offsets.pxd holds them."""
    if text[0] == "M":
        month, week, weekday = map(int, text[1:].split("."))
        return month, week, weekday
    if text[0] == "J":  # from 1, and never counting 29 February
        day = int(text[1:])
        return (1, 0, day) if day <= _DAYS_BEFORE_MARCH else (3, 0, day - _DAYS_BEFORE_MARCH)
    return 1, 0, int(text) + 1


def _seconds(clock: str) -> int:
    parts = zip(clock.lstrip("+-").split(":"), (3600, 60, 1), strict=False)
    return sum(int(part) * unit for part, unit in parts) * (-1 if clock[0] == "-" else 1)


@lru_cache(maxsize=2048)
def _look_up(name: str) -> str:
    folded = _fold(name) if len(name) <= _LONGEST_NAME else ""
    if known := _named(folded):
        return known
    offset = fixed_offset(folded)
    if offset is not None and _WESTMOST <= offset <= _EASTMOST:
        return str(timezone(timedelta(seconds=offset)))
    advice = "use a name like Europe/Berlin, or an offset from UTC-12:00 to UTC+14:00"
    if meant := _misspelt(folded):
        advice = f"did you mean {meant}?"
    elif re.search("(daylight|summer)", folded) and (
        meant := _named(re.sub("daylight(savings?)?|summer", "standard", folded))
    ):
        advice = f"for a zone that has it in summer, write {meant}"
    raise ScheduleError(f"unknown time zone {quoted(name)}; {advice}")


def _named(folded: str) -> str | None:
    # Each Windows name has "time" in it, but for those like UTC+12, which read as offsets.
    return _names().get(folded) or (_windows_names().get(folded) if "time" in folded else None)


def _misspelt(folded: str) -> str | None:
    """The one city's zone that this can only be a slip for. A merely similar name is elsewhere."""
    exact, near = set(), set()
    for key, name in _names().items():
        if city := _CITY.fullmatch(key):
            if folded == city[1]:
                exact.add(name)
            elif _is_one_slip(folded, key if "/" in folded else city[1]):
                near.add(name)
    found = exact or near
    return found.pop() if len(found) == 1 else None


def _is_one_slip(typed: str, meant: str) -> bool:
    """Whether one letter was added, dropped, changed or swapped, but not the city's first."""
    city, meant_city = typed.rpartition("/")[2], meant.rpartition("/")[2]
    if city != meant_city and (len(city) < _SHORTEST_MISSPELT or city[0] != meant_city[0]):
        return False
    while typed and typed[0] == meant[:1]:
        typed, meant = typed[1:], meant[1:]
    swapped = typed[:2][::-1] + typed[2:]
    return meant in (typed[1:], swapped) or meant[1:] in (typed, typed[1:])


@cache
def _names() -> dict[str, str]:
    return {_fold(name): name for name in _read("zones").decode().split()}


@cache
def _windows_names() -> dict[str, str]:
    """Unicode CLDR's table, as tzlocal keeps it."""
    from tzlocal.windows_tz import win_tz

    return {_fold(windows): name for windows, name in win_tz.items()}


def _fold(name: str) -> str:
    return (
        "".join(name.split())
        .lstrip("\ufeff")
        .replace("_", "")
        .replace("\N{MINUS SIGN}", "-")
        .lower()
    )


def _read(*path: str) -> bytes:
    with open(os.path.join(tzdata.__path__[0], *path), "rb") as file:
        return file.read()


@lru_cache(maxsize=1024)
def zone_of(name: str) -> tzinfo:
    """A zone for datetimes, from the same database that the schedules use and not the host's."""
    from importlib.resources import files
    from zoneinfo import ZoneInfo

    name = zone_name(name)
    if offset := fixed_offset(name):
        return timezone(timedelta(seconds=offset))
    with files("tzdata").joinpath("zoneinfo", name).open("rb") as file:
        return ZoneInfo.from_file(file, name)
