"""From the rows that engines and stores give to the frozen copies that users get."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeAlias

from wheelcron._api.custom_schedules import CustomSchedules
from wheelcron._api.outlook import Outlook
from wheelcron._jobs.arguments import shown_arguments
from wheelcron._model.checks import choice
from wheelcron._model.marks import Marks, Standing
from wheelcron._model.options import OPTIONS, options_of, shown
from wheelcron._model.outcomes import BY_CODE, Outcome, mask_of
from wheelcron._model.records import ActiveRun, Entry, Lateness, Run, Stats, Tenant, Usage
from wheelcron._model.results import unpack_result
from wheelcron._model.rows import NEVER, PAUSED_ENTRY, STACK_HEADING, Plain
from wheelcron._model.tenants import Plan, TenantRow, TenantState, UsageRow, shown_settings
from wheelcron._model.times import from_ms, from_us, key_of
from wheelcron._schedule import source_of
from wheelcron._schedule.caching import cached_by_size

_OPTION_FIELDS = [field.name for field in fields(Entry) if field.name in OPTIONS]  # its last ones
# An Entry's fields from `paused_at` to `remaining`.
_Marked: TypeAlias = tuple[datetime | None, datetime | None, tuple[datetime, ...], int | None]
_UNMARKED: _Marked = None, None, (), None
_source_of = cached_by_size(2**24)(source_of)


def schedule_from(packed: bytes, custom: Callable[[int], Any]) -> tuple[Any, str]:
    """A schedule as it was given, and its zone. `custom` finds a custom one by its token."""
    source, zone = _source_of(packed)
    if type(source) is int:
        return custom(source), zone
    return list(source) if type(source) is tuple else source, zone


def entry_from(row: Plain, timeout: int, custom: CustomSchedules, now: int) -> Entry:
    """From an EntryRow. `timeout` is the scheduler's."""
    (
        due,
        id,
        tenant,
        packed,
        (job, wrappers),
        options,
        packed_args,
        prev,
        paused,
        reason,
        version,
        last,
        standing,
        anchor,
        binding,
    ) = row
    marked = _UNMARKED
    if standing:
        due, paused, marked = _standing_from(standing, due, paused, now)
    paused_at, paused_until, skips, remaining = marked
    last_run, last_success, failures = _last_from(last)
    schedule, zone = schedule_from(packed, custom.source_of)
    entry = Entry(
        id.decode(),
        schedule,
        job,
        *shown_arguments(packed_args),
        tenant.decode() or None,
        zone,
        None if due == NEVER else from_ms(due),
        None if prev is None else from_ms(prev),
        paused,
        reason if reason and paused else None,
        paused_at,
        paused_until,
        skips,
        remaining,
        version,
        last_run,
        last_success,
        failures,
        wrappers,
        *_options_from(options, timeout),
    )
    following = custom.following_of(options_of(options).custom) if custom.in_use else None
    object.__setattr__(entry, "_timing", Outlook(packed, options, anchor, binding, now, following))
    return entry


def _last_from(row: Plain | None) -> tuple[Run | None, datetime | None, int]:
    if row is None:
        return None, None, 0
    run, success, failures = row
    return run_from(run), from_us(success) if success else None, failures


def _standing_from(plain: Plain, due: int, paused: bool, now: int) -> tuple[int, bool, _Marked]:
    """`next` and `paused` as users see them, and the other fields that marks give."""
    unskipped, remaining, plain_marks = Standing._make(plain)
    marks = Marks._make(plain_marks)
    shown = (
        from_ms(marks.paused_at) if marks.paused_at else None,
        None if marks.paused_until == NEVER else from_ms(marks.paused_until),
        tuple(from_ms(skip) for skip in marks.skips if skip > now),
        remaining,
    )
    return max(due, unskipped), paused or marks.is_timed_at(now), shown


@lru_cache(maxsize=1024)
def _options_from(plain: Plain, default_timeout: int) -> tuple[Any, ...]:
    options = options_of(plain)
    timeout = default_timeout if options.timeout is None else options.timeout
    values = shown(options) | {"timeout": timeout / 1000 or None}
    return tuple(values[name] for name in _OPTION_FIELDS)


def run_from(row: Plain) -> Run:
    id, tenant, at, nonce, started, finished, attempt, code, text, count, will_retry = row
    outcome = BY_CODE[code]
    error, reason = (text or None, None) if outcome.is_failure else (None, text or None)
    result = None
    if text and outcome is Outcome.OK:
        result, reason = unpack_result(text)
    elif reason and STACK_HEADING in reason:  # it was cancelled as it ran
        error, (reason, _) = reason, reason.split(STACK_HEADING, 1)
    return Run(
        id,
        tenant or None,
        key_of(id, at, nonce),
        from_ms(at),
        from_us(started) if started else None,
        from_us(finished),
        attempt,
        outcome,
        error,
        reason,
        count,
        will_retry == 1,
        will_retry == PAUSED_ENTRY,
        result,
    )


def active_run_from(row: Plain) -> ActiveRun:
    started, id, tenant, at, nonce, attempt, replica, worker = row
    key = key_of(id, at, nonce)
    return ActiveRun(
        id, tenant or None, key, from_ms(at), from_us(started), attempt, replica, worker
    )


def stats_from(measures: dict[str, Any]) -> Stats:
    values = measures | {outcome.value: measures["outcomes"][outcome.code] for outcome in Outcome}
    quantiles = (_quantile(measures["lateness"], share) for share in (0.5, 0.99, 1))
    values["lateness"] = Lateness(*quantiles)
    return Stats(**{field.name: values[field.name] for field in fields(Stats)})


def tenant_from(plain: Plain) -> Tenant:
    row = TenantRow._make(plain)
    state, used = TenantState._make(row.state), UsageRow._make(row.usage)
    since = state.suspended_since
    runs = {outcome.value: used.outcomes[outcome.code] for outcome in Outcome}
    return Tenant(
        name=row.name.decode(),
        **shown_settings(Plan._make(state.plan)),
        suspended=since is not None,
        suspended_at=None if since is None else from_ms(since),
        suspend_reason=state.reason or None,
        entries=row.entries,
        running=row.running,
        waiting=sum(row.waiting.values()),
        waiting_for=row.waiting,
        usage=Usage(**runs, worker_seconds=used.worker_time / 1e6),
    )


def _quantile(buckets: list[tuple[int, int]], share: float) -> float:
    left = share * sum(count for _, count in buckets)
    for top, count in buckets:
        left -= count
        if left <= 0:
            return top / 1e6
    return 0.0


def outcome_mask(name: str, given: str | Iterable[str] | None) -> int:
    """A bit for each outcome that is wanted."""
    if given is None:
        return mask_of(Outcome)
    words = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return mask_of(Outcome(choice(name, word, [*map(str, Outcome)])) for word in words)
