"""The rules of `max_entries` and `min_interval`, which memory and the stores both uphold."""

from collections.abc import Callable

from wheelcron._model.errors import QuotaError
from wheelcron._model.options import options_of
from wheelcron._model.rows import NEVER, Plain
from wheelcron._model.wording import counted
from wheelcron._schedule.calendars.bindings import binding_at
from wheelcron._schedule.calendars.definitions import Versions
from wheelcron._schedule.gaps import short_gap

_UNITS = {"day": 86_400_000, "hour": 3_600_000, "minute": 60_000}


def interval_error(
    row: Plain, least: int, versions_of: Callable[[str], Versions]
) -> QuotaError | None:
    """What to raise for a NewRow whose occurrences are under `least` ms apart."""
    id, tenant, packed, _, plain_options, _, at = row
    options = options_of(plain_options)
    gap = short_gap(packed, least, at, options.start, options.end)
    if gap is None and options.calendar and options.roll != "skip":  # a roll may bring two closer
        binding = binding_at(versions_of(options.calendar), options, NEVER)
        gap = short_gap(packed, least, at, options.start, options.end, binding)
    if gap is None:
        return None
    message = (
        f"Your plan needs at least {_in_words(least)} between runs, "
        f"and this schedule has runs {_in_words(gap)} apart."
    )
    return QuotaError(message, tenant.decode(), "min_interval", least / 1000, id.decode())


def count_error(tenant: bytes, allowed: int, count: int) -> QuotaError:
    message = (
        f"Your plan allows {counted(allowed, 'schedule')}, and this would make {count:,}."
        if allowed
        else "Your plan does not include schedules."
    )
    return QuotaError(message, tenant.decode(), "max_entries", allowed)


def _in_words(length: int) -> str:
    words = []
    for unit, size in _UNITS.items():
        count, length = divmod(length, size)
        if count:
            words.append(counted(count, unit))
    if length:
        words.append(f"{length / 1000:g} second{'s' * (length != 1000)}")
    return " ".join(words)
