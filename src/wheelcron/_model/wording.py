"""Words for the command line and pages: users' text, counts, schedules, lengths and advice."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any

from wheelcron._model.rows import STACK_HEADING

if TYPE_CHECKING:  # the supervisor imports this module, and starts sooner without that one
    from wheelcron._model.records import Forecast, PeakShare, Run

_LONGEST_CAUSE = 300
_CROWD = 10  # fewer entries than this at one instant are not worth spreading
_EXPANDED = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *"}


def safe(text: str) -> str:
    """One line in which every control and invisible character is spelt out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def unspelt(text: str) -> str:
    """Undoes `safe`, for a name that was copied from a page. No name has a NUL or a surrogate."""

    def character(found: re.Match[str]) -> str:
        meant = found[0].encode().decode("unicode_escape")
        return found[0] if meant.isprintable() else meant

    codes = r"[nrt]|x(?!00)[0-9a-f]{2}|u(?!0000|d[89a-f])[0-9a-f]{4}|U00(?:0[1-9a-f]|10)[0-9a-f]{4}"
    return re.sub(rf"\\(?:{codes})", character, text)


def safe_lines(text: str, indent: str = "") -> str:
    """Keeps the line breaks. With an indent, no later line can pass for a record of its own."""
    return f"\n{indent}".join(safe(line.expandtabs(4)) for line in text.split("\n"))


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def length_of(seconds: float) -> str:
    """Two or three figures, in the unit that suits."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.{2 if seconds < 0.01 else 3}g} ms"
    if seconds < 59.95:
        return f"{seconds:.3g} s"
    whole = round(seconds)
    if whole < 3600:
        return _pair(*divmod(whole, 60), "min", "s")
    if whole < 86_400:
        return _pair(*divmod(whole // 60, 60), "h", "min")
    return _pair(*divmod(whole // 3600, 24), "d", "h")


def _pair(large: int, small: int, large_unit: str, small_unit: str) -> str:
    return f"{large:,} {large_unit}" + (f" {small} {small_unit}" if small else "")


def settings_in_words(settings: Mapping[str, Any]) -> str:
    """A tenant's or a throttle's, as users give them. It is empty if they hold nothing back."""
    words = []
    if settings.get("weight", 1) != 1:
        words.append(f"weight {settings['weight']:,}")
    if limit := settings["limit"]:
        words.append(f"{limit:,} at once")
    if rate := settings["rate"]:
        count, window = rate
        words.append(f"{counted(count, 'start')} in {length_of(window)}")
    if (most := settings.get("max_entries")) is not None:
        words.append(f"at most {counted(most, 'entry', 'entries')}")
    if least := settings.get("min_interval"):
        words.append(f"runs at least {length_of(least)} apart")
    return ", ".join(words)


def cause_of(run: "Run") -> str:
    """The reason; or the line of a traceback that names the last exception."""
    lines = (run.error or run.reason or "").rstrip().split("\n")
    lines = [line.removeprefix("  | ") for line in lines]  # the margin of an exception group
    frames = [place for place, line in enumerate(lines) if line.startswith('  File "')]
    after = lines[frames[-1] :] if frames else lines
    # A stack that names no exception follows the reason why the run was stopped.
    last_resort = lines[0] if STACK_HEADING in (run.error or "") else lines[-1].strip()
    line = next((line for line in after if not line.startswith(" ")), last_resort)
    return line[:_LONGEST_CAUSE] + "…" * (len(line) > _LONGEST_CAUSE)


def local_time(moment: datetime, zone: tzinfo) -> datetime:
    try:
        return moment.astimezone(zone)
    except OverflowError:  # within a day of an end of the calendar
        return moment


def schedule_text(schedule: object) -> str:
    """An entry's schedule, or a peak's, much as it was written."""
    if isinstance(schedule, str):
        return " ".join(schedule.split())
    if isinstance(schedule, list):
        more = f" and {len(schedule) - 3:,} more" if len(schedule) > 3 else ""
        return "; ".join(map(schedule_text, schedule[:3])) + more
    if isinstance(schedule, timedelta):
        return f"@every {schedule.total_seconds():.15g}s"
    if isinstance(schedule, datetime):
        return schedule.isoformat()
    return "one-time entries" if schedule is None else type(schedule).__name__


def remedy(share: "PeakShare") -> str:
    """What would spread these entries, or nothing if they are too few to matter."""
    if share.spread:
        return f"placed within {length_of(share.spread)} by spread"
    if share.jitter:
        return f"spread over {length_of(share.jitter)} by jitter"
    if share.entries < _CROWD:
        return ""
    if not isinstance(share.schedule, str):
        return "set jitter"
    if any(field.startswith("H") for field in share.schedule.upper().split()):
        return "spread by H"
    hashed = _with_h(share.schedule)
    return f"write `{hashed}`, or set jitter" if hashed else "set jitter"


def advice(forecast: "Forecast") -> str:
    shares = [share for peak in forecast.peaks for share in peak.schedules]
    if not any(remedy(share).endswith("set jitter") for share in shares):
        return ""
    return (
        "To flatten a peak, put H in a schedule, which gives each entry a time of its own, "
        "or set jitter, which delays each run but leaves it due when it was. "
        "The spread option does that too, and steers clear of other peaks."
    )


def _with_h(text: str) -> str | None:
    words = text.split()
    prefix = [words.pop(0)] if "=" in words[0] else []
    fields = _EXPANDED.get(words[0].lower(), " ".join(words)).split()
    if len(fields) < 5 or fields[0].startswith("@"):
        return None
    place = int(len(fields) > 5 and fields[0] == "0" and fields[1] != "*")
    if fields[place].isdigit():
        fields[place] = "H"
    elif fields[place].startswith("*/"):
        fields[place] = "H" + fields[place][1:]
    elif fields[place] == "*" and len(fields) == 5:
        fields.insert(0, "H")
    else:
        return None
    hashed = " ".join(prefix + fields)
    # Six fields may not have both a ? and a numbered weekday, and * means the same.
    return hashed.replace("?", "*") if len(fields) == 6 else hashed
