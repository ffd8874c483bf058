"""What is set for tenants and throttles, and what is counted for a tenant.

Checks, storage, flags and pages derive from `Plan` and `Throttle`. In both, None is "not set".
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple, Self, TypeAlias, TypedDict

from wheelcron._model import checks
from wheelcron._model.errors import OptionError
from wheelcron._model.options import DURATION, Duration, Kind, Option, between
from wheelcron._model.quoting import quoted
from wheelcron._model.rows import NEVER, Plain

UNLIMITED = -1  # users give math.inf, to free one tenant from a default
DEFAULTS = b""  # the name under which the defaults are kept
QUOTAS = frozenset({"max_entries", "min_interval"})
_SPANS_KEPT = 32  # older ones matter only to an entry that no replica has fired since
_LONGEST_WINDOW = 31 * 86_400_000
_MOST_STARTS = 1_000_000
_LONGEST_REASON = 1000  # characters

Rate: TypeAlias = tuple[int, int]  # this many starts, in any window of this many ms
Span: TypeAlias = tuple[int, int]  # no occurrence in since < t <= until; NEVER while it lasts


def _rate(name: str, value: object) -> Rate:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        raise OptionError(
            f"{name} must be (count, seconds), such as (100, 60), not {quoted(value)}"
        )
    count, seconds = value
    window = checks.duration(f"{name}'s window", seconds)
    if not 0 < window <= _LONGEST_WINDOW:
        raise OptionError(
            f"{name}'s window must be more than 0 seconds and at most 31 days, "
            f"not {quoted(seconds)}"
        )
    return checks.whole_number(f"{name}'s count", count, 1, _MOST_STARTS), window


def _rate_shown(rate: Rate) -> tuple[int, float]:
    count, window = rate
    return count, window / 1000


def _or_unlimited(check: Callable[[str, Any], Any], show: Callable[[Any], Any], unit: str) -> Kind:
    return Kind(
        lambda name, value: UNLIMITED if value == math.inf else check(name, value),
        lambda value: math.inf if value == UNLIMITED else show(value),
        unit,
    )


LIMIT = _or_unlimited(partial(checks.whole_number, least=1), int, "limit")
QUOTA = _or_unlimited(partial(checks.whole_number, least=0), int, "limit")
RATE = _or_unlimited(_rate, _rate_shown, "rate")
_GAP = DURATION._replace(
    check=lambda name, value: 0 if value == math.inf else DURATION.check(name, value)
)


class Plan(NamedTuple):
    """A tenant's own settings, or the defaults. Only `in_force` gives one without UNLIMITED."""

    weight: Annotated[int | None, between(1, 10_000), "Its share of worker time."] = None
    limit: Annotated[int | None, LIMIT, "How many of its runs may be in progress at once."] = None
    rate: Annotated[Any, RATE, "How many of its runs may start in any window."] = None  # a Rate
    max_entries: Annotated[int | None, QUOTA, "How many entries it may have."] = None
    min_interval: Annotated[int | None, _GAP, "The shortest gap in its schedules."] = None


class Throttle(NamedTuple):
    """Neither field is ever UNLIMITED: there is no default to be freed from."""

    limit: Annotated[int | None, LIMIT, "How many runs may be in progress at once."] = None
    rate: Annotated[Rate | None, RATE, "How many runs may start in any window."] = None


class ThrottleSettings(TypedDict, total=False):
    """As `set_throttle` takes them."""

    limit: float | None
    """A run over the limit waits, and holds no worker. See [Limits across replicas]."""
    rate: tuple[int, Duration] | float | None
    """It is `(count, seconds)`, with a window of up to 31 days. Every attempt counts."""


class PlanSettings(ThrottleSettings, total=False):
    """As `set_tenant` takes them."""

    weight: int | None
    """It is from 1 to 10,000, and 1 if it is not set. See [Fairness]."""
    max_entries: float | None
    """Paused entries count, and replacing one takes no new place. Two processes that add at once
    cannot both take the last place. A folder adds before it prunes, so renaming a job's file needs
    a free place. Lowering a quota removes nothing.
    """
    min_interval: Duration | None
    """`*/7 * * * *` has a gap of 4 minutes, from :56 to :00. A gap that is short only because the
    clocks change does not count. Retries, manual runs and jitter are not limited: use `rate` for
    those. An entry that is there already can be added again with the same times.

    The check looks ahead a year or 50,000 occurrences for one rule, 28 years or about half a
    million for a list, and eight times for a schedule object of your own.
    """


class TenantState(NamedTuple):
    """All that is set for a tenant. That of DEFAULTS has only a plan."""

    plan: Plain = tuple(Plan())
    spans: tuple[Span, ...] = ()  # its suspensions, oldest first
    reason: str = ""  # for the one that lasts

    @property
    def suspended_since(self) -> int | None:
        since, until = self.spans[-1] if self.spans else (0, 0)
        return since if until == NEVER else None

    @property
    def has_quota(self) -> bool:
        plan = Plan._make(self.plan)
        return plan.max_entries not in (None, UNLIMITED) or bool(plan.min_interval)

    def with_plan(self, changes: Mapping[str, Any]) -> Self:
        return self._replace(plan=tuple(Plan._make(self.plan)._replace(**changes)))

    def suspended(self, reason: str, at: int) -> Self:
        """One that is suspended already only takes a new reason."""
        if self.suspended_since is not None:
            return self._replace(reason=reason or self.reason)
        since = max([at, *(until for _, until in self.spans)])  # callers' clocks may differ
        return self._replace(spans=(*self.spans, (since, NEVER))[-_SPANS_KEPT:], reason=reason)

    def unsuspended(self, at: int) -> Self:
        if (since := self.suspended_since) is None:
            return self
        return self._replace(spans=(*self.spans[:-1], (since, max(at, since))), reason="")


UNSET = TenantState()


class UsageRow(NamedTuple):
    """What a tenant has used."""

    tenant: bytes
    outcomes: tuple[int, ...]  # runs, by the outcome's code
    worker_time: int  # µs


class TenantRow(NamedTuple):
    """A tenant as it is read."""

    name: bytes
    state: Plain  # a TenantState, with the plan that is in force
    entries: int
    running: int
    waiting: dict[str, int]  # runs, by what they wait for
    usage: Plain  # a UsageRow


def _table_of(record: Any) -> dict[str, Option]:
    return {name: Option(None, *hint.__metadata__) for name, hint in record.__annotations__.items()}


PLAN_FIELDS, THROTTLE_FIELDS = _table_of(Plan), _table_of(Throttle)


def in_force(own: Plain, defaults: Plain) -> Plan:
    """What binds a tenant. The weight is a number, and in the other fields None is no limit."""
    values = (
        default if value is None else value for value, default in zip(own, defaults, strict=True)
    )
    weight, *limits, min_interval = (None if value == UNLIMITED else value for value in values)
    return Plan._make((weight or 1, *limits, min_interval or None))


def checked_settings(table: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """The inner values of the settings that were given."""
    for name in given.keys() - table.keys():
        raise OptionError(f"unknown setting {quoted(name)}; the settings are {', '.join(table)}")
    return {
        name: None if value is None else table[name].kind.check(name, value)
        for name, value in given.items()
    }


def throttle_changes(given: Mapping[str, Any]) -> dict[str, Any]:
    checked = checked_settings(THROTTLE_FIELDS, given)
    return {name: None if value == UNLIMITED else value for name, value in checked.items()}


def shown_settings(settings: Plan | Throttle) -> dict[str, Any]:
    """The settings as a user would give them."""
    return {
        name: None if value is None else PLAN_FIELDS[name].kind.show(value)
        for name, value in settings._asdict().items()
    }


def checked_reason(reason: object) -> str:
    """Why something was paused or suspended; empty for None."""
    if reason is None:
        return ""
    if not isinstance(reason, str) or len(reason) > _LONGEST_REASON:
        raise OptionError(
            f"reason must be a str of at most {_LONGEST_REASON:,} characters, not {quoted(reason)}"
        )
    if "\0" in reason or reason.encode(errors="replace").decode() != reason:
        raise OptionError(f"reason must be valid Unicode with no NUL, not {quoted(reason)}")
    return str.__str__(reason)
