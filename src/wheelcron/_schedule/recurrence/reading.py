"""The text of a recurrence rule: its DTSTART, RRULE, RDATE and EXDATE lines."""

import re
from datetime import UTC, datetime

from wheelcron._model.errors import ScheduleError
from wheelcron._model.quoting import quoted
from wheelcron._model.times import to_us
from wheelcron._schedule.caching import cached_by_size
from wheelcron._schedule.recurrence import pattern as parts
from wheelcron._schedule.recurrence.compiling import Recurrence, Stamp
from wheelcron._schedule.recurrence.pattern import FREQUENCIES, SKIPS, WEEKDAYS, Pattern, wall_of
from wheelcron._schedule.text import Text
from wheelcron._schedule.zones import zone_name

LONGEST_TEXT = 100_000
_HIGHEST_NUMBER = 1_000_000_000

# Each part's number, and the range of its values. A range that has negative values lacks 0.
_BY_PARTS = {
    "BYSETPOS": (parts.BY_POSITION, -366, 366),
    "BYSECOND": (parts.BY_SECOND, 0, 59),
    "BYMINUTE": (parts.BY_MINUTE, 0, 59),
    "BYHOUR": (parts.BY_HOUR, 0, 23),
    "BYMONTH": (parts.BY_MONTH, 1, 12),
    "BYMONTHDAY": (parts.BY_MONTH_DAY, -31, 31),
    "BYWEEKNO": (parts.BY_WEEK, -53, 53),
    "BYYEARDAY": (parts.BY_YEAR_DAY, -366, 366),
}
_OTHER_PARTS = ("FREQ", "INTERVAL", "COUNT", "UNTIL", "BYDAY", "WKST", "RSCALE", "SKIP")
_NAMES = "DTSTART|RRULE|RDATE|EXDATE|EXRULE"
_PARTS = "|".join([*_BY_PARTS, *_OTHER_PARTS, "DTSTART"])

# Most text is these two lines, with nothing to unfold or trim.
_USUAL = re.compile(
    r"DTSTART;TZID=([A-Za-z/_]{1,99}):([0-9T]{15})\r?\nRRULE:([A-Za-z0-9=;,+-]{1,999})"
)
_CLAIMED = re.compile(rf"\b(?:(?:{_NAMES})[;:]|(?:{_PARTS})=)", re.IGNORECASE)
_PREFIX = re.compile(r"(?:CRON_)?TZ\s*=\s*(\S*)\s+", re.IGNORECASE)
_FOLD = re.compile(r"\r?\n[ \t]")
# A shell or a one-line form has a space, or a backslash and an n, in place of a line's end.
_LINE_END = re.compile(rf"[\r\n]|\\[rn]|(?=(?:{_NAMES})[;:])", re.IGNORECASE)
_LINE = re.compile(r'([A-Za-z-]+)((?:;[\w-]+=(?:"[^"]*"|[^";:]*))*):(.*)')
_PARAMETER = re.compile(r';([\w-]+)=("[^"]*"|[^";:]*)')
_STAMP = re.compile(r"[0-9]{8}(T[0-9]{6}(Z)?)?")
_NUMBER = re.compile(r"[-+]?[0-9]{1,10}")
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1f\ud800-\udfff]")


def read(text: str, format_1: bool) -> Text | None:
    has_mark = "=" in text or ":" in text or ";" in text  # far quicker to tell than a claim
    if has_mark and (usual := _USUAL.fullmatch(text)):
        found = Recurrence(start := _read_stamp("DTSTART", usual[2], usual[1]))
        _add_rule(found, usual[3])
        return Text(text, start.zone, found.parts_in)
    if not (has_mark and _CLAIMED.search(text, 0, LONGEST_TEXT)):
        return None
    if len(text) > LONGEST_TEXT:
        raise ScheduleError(f"it has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}")
    if control := _CONTROL.search(text):
        raise ScheduleError(f"it contains U+{ord(control[0]):04X}, which no line allows")
    body = source = text.strip().lstrip("\ufeff").lstrip()
    zone = None
    if prefix := _PREFIX.match(source):
        body, zone = source[prefix.end() :], zone_name(prefix[1].strip("\"'"))
    found = Recurrence()
    for line in _LINE_END.split(_FOLD.sub("", body)):
        if line := line.strip():
            _read_line(line, found)
    if not (found.start or found.patterns or found.added):
        raise ScheduleError("it has no RRULE, RDATE or DTSTART, so it never fires")
    return Text(source, (found.start and found.start.zone) or zone, found.parts_in)


def _read_line(line: str, found: Recurrence) -> None:
    match = _LINE.fullmatch(line if ":" in line else f"RRULE:{line}")
    if not match:
        raise ScheduleError(f"{quoted(line)} is not a line such as RRULE:FREQ=DAILY")
    name, value = match[1].upper(), match[3]
    given = {key.upper(): text.strip('"') for key, text in _PARAMETER.findall(match[2])}
    if name == "RRULE":
        _add_rule(found, value)
    elif name == "DTSTART":
        _set_start(found, _read_stamp(name, value, given.get("TZID")))
    elif name in ("RDATE", "EXDATE"):
        # A period counts by its start.
        texts = (text.partition("/")[0] for text in value.split(",") if text.strip())
        stamps = found.added if name == "RDATE" else found.excepted
        stamps += [_read_stamp(name, text, given.get("TZID")) for text in texts]
    elif name == "EXRULE":
        raise ScheduleError("EXRULE is not part of RFC 5545; list the times in EXDATE")
    elif name not in ("DTEND", "DURATION") and line.upper() not in ("BEGIN:VEVENT", "END:VEVENT"):
        raise ScheduleError(
            f"unknown line {quoted(name)}; give only DTSTART, RRULE, RDATE and EXDATE"
        )


def _add_rule(found: Recurrence, text: str) -> None:
    pattern, start = _read_rule(text)
    found.patterns.append(pattern)
    if start:
        _set_start(found, start)


def _set_start(found: Recurrence, start: Stamp) -> None:
    if found.start not in (None, start):
        raise ScheduleError("it has two DTSTARTs; give such rules as a list of texts")
    found.start = start


def _read_stamp(name: str, text: str, zone: str | None) -> Stamp:
    text = text.strip().upper()
    if not (match := _STAMP.fullmatch(text)):
        raise ScheduleError(
            f"in {name}, {quoted(text)} is not a time such as 20270302T090000, or a date"
        )
    try:
        reading = datetime.fromisoformat(text.removesuffix("Z"))
    except ValueError as error:
        raise ScheduleError(f"in {name}, {text} does not exist: {error}") from None
    if match[2]:
        zone = "UTC"
    return Stamp(reading, zone_name(zone) if zone else None, is_date=not match[1])


@cached_by_size(2**18)
def _read_rule(text: str) -> tuple[Pattern, Stamp | None]:
    """rrule.js once wrote the start among the rule's parts."""
    given = _split(text)
    start, zone = given.pop("DTSTART", None), given.pop("TZID", None)
    for name in given:
        if name not in _BY_PARTS and name not in _OTHER_PARTS:
            known = ", ".join([*_OTHER_PARTS, *_BY_PARTS])
            raise ScheduleError(f"unknown part {quoted(name)}; the parts are {known}")
    if "FREQ" not in given:
        raise ScheduleError("the rule has no FREQ; write one, as in FREQ=DAILY")
    if zone and not start:
        raise ScheduleError("TZID belongs to a DTSTART; with none, give the zone as tz")
    frequency = _choice("FREQ", given["FREQ"], FREQUENCIES)
    _choice("RSCALE", given.get("RSCALE", "GREGORIAN"), ("GREGORIAN",))
    terms = {
        (part, _number(name, value, low, high))
        for name, (part, low, high) in _BY_PARTS.items()
        if name in given
        for value in given[name].split(",")
    }
    if "BYDAY" in given:
        in_year = frequency == parts.YEARLY and "BYMONTH" not in given
        terms |= {_weekday(value, frequency, in_year) for value in given["BYDAY"].split(",")}
    pattern = Pattern(
        frequency,
        _number("INTERVAL", given.get("INTERVAL", "1"), 1, _HIGHEST_NUMBER),
        tuple(sorted(terms)),
        _choice("WKST", given.get("WKST", "MO"), WEEKDAYS),
        _choice("SKIP", given.get("SKIP", "OMIT"), SKIPS),
        _number("COUNT", given["COUNT"], 1, _HIGHEST_NUMBER) if "COUNT" in given else 0,
    )
    if "UNTIL" in given:
        reading, in_utc, is_date = _read_stamp("UNTIL", given["UNTIL"], None)
        if in_utc:
            pattern = pattern._replace(until=to_us(reading.replace(tzinfo=UTC)) // 1000)
        else:
            pattern = pattern._replace(until_wall=wall_of(reading) + 86_399 * is_date)
    return pattern, None if start is None else _read_stamp("DTSTART", start, zone)


def _split(text: str) -> dict[str, str]:
    given: dict[str, str] = {}
    for part in filter(None, "".join(text.upper().split()).split(";")):
        name, _, value = part.partition("=")
        if not value:
            raise ScheduleError(f"the part {quoted(name)} has no value")
        if name in given:
            raise ScheduleError(f"the rule has {quoted(name)} twice")
        given[name] = value
    return given


def _choice(name: str, text: str, choices: tuple[str, ...]) -> int:
    if text not in choices:
        raise ScheduleError(
            f"in {name}, {quoted(text)} is unknown; it must be {' or '.join(choices)}"
        )
    return choices.index(text)


def _number(name: str, text: str, low: int, high: int) -> int:
    if _NUMBER.fullmatch(text) and low <= int(text) <= high and (low >= 0 or int(text)):
        return int(text)
    allowed = f"1 to {high}, or -1 to {low} from the end" if low < 0 else f"{low} to {high:,}"
    raise ScheduleError(f"in {name}, {quoted(text)} is out of range; it must be {allowed}")


def _weekday(text: str, frequency: int, in_year: bool) -> tuple[int, int]:
    if text[-2:] not in WEEKDAYS or text[:-2].isalpha():
        _choice("BYDAY", text, WEEKDAYS)
    part, most = parts.BY_SUNDAY + WEEKDAYS.index(text[-2:]), 53 if in_year else 5
    if len(text) > 2 and frequency < parts.MONTHLY:
        raise ScheduleError(
            f"in BYDAY, {quoted(text)} has a number, which needs FREQ=MONTHLY or FREQ=YEARLY; "
            "for every second week, write INTERVAL=2"
        )
    return part, _number("BYDAY", text[:-2], -most, most) if len(text) > 2 else 0
