"""The editing and reading methods of every kind of scheduler."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, tzinfo
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack

from wheelcron._api.decorating import DecoratedJobs
from wheelcron._api.entry_pages import checked_filter, page_of_rows
from wheelcron._api.forecasting import checked_window, forecast_from
from wheelcron._api.history import history_page
from wheelcron._api.service import Service
from wheelcron._api.updating import update
from wheelcron._api.views import active_run_from, stats_from, tenant_from
from wheelcron._model import operations
from wheelcron._model.changes import EntryChanges, Id, IfExists, checked_if_exists
from wheelcron._model.checks import cancel_reason, instant, whole_number
from wheelcron._model.errors import OptionError, UnknownEntryError
from wheelcron._model.keys import read_key
from wheelcron._model.names import encoded_name
from wheelcron._model.operations import Operation
from wheelcron._model.options import Duration, EntryOptions, JobRef
from wheelcron._model.paging import Page
from wheelcron._model.records import ActiveRun, Entry, Forecast, NewEntry, Run, Stats, Tenant, When
from wheelcron._model.rows import NEVER, JobSpec
from wheelcron._model.tenants import (
    DEFAULTS,
    PLAN_FIELDS,
    PlanSettings,
    ThrottleSettings,
    checked_reason,
    checked_settings,
    throttle_changes,
)
from wheelcron._model.times import from_ms, key_of
from wheelcron._schedule.calendars.calendar import Calendar, calendar_from

if TYPE_CHECKING:
    from wheelcron._api.prediction import Prediction

Function = TypeVar("Function", bound=Callable[..., Any])

_log = logging.getLogger("wheelcron")
_TENANTS_AT_ONCE = 2000


def service_of(handle: "Handle") -> Service:
    return handle._service


class Handle:
    """Each method checks its arguments, has the service do the work, and makes the result."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._decorated = DecoratedJobs(service)

    def add(
        self,
        schedule: When | Sequence[When],
        job: JobRef,
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        id: Id | None = None,
        tz: str | tzinfo | None = None,
        tenant: Id | None = None,
        if_exists: IfExists = "replace",
        **options: Unpack[EntryOptions],
    ) -> str:
        """Adds an entry, or replaces the one with this id. Returns the id, as text.

        `job` is a callable, `"module:function"` or `"module.function"`. `id` is required with a
        store, with `singleton` and with `H`. An id or a tenant is a `str`, an `int` or a `UUID`,
        and is held as text of up to 512 bytes with no NUL. See also [Schedules], [Arguments] and
        [Entry options].

        A replacement resets whatever it leaves out, unlike `update`. It keeps the entry's pause,
        its `prev` and its unfinished runs; those that have not gone to a worker use the new job and
        arguments. If the schedule, zone and bounds are the same, it keeps `next` too.

        With `if_exists="keep"` an entry that has the id stays as it is, and with `"error"` the call
        raises ConflictError. It also does if the entry has a tenant and you give another, or none.
        An entry that has ended frees its id, but while a store remembers it, another tenant cannot
        take that id with the very same times.

        If the tenant's plan does not allow the entry, it raises QuotaError. Nothing is changed when
        it raises.
        """
        service = self._service
        row = service.rows.make(schedule, job, args, kwargs, id, tz, tenant, options, service.now())
        if if_exists != "replace":
            service.add_unless_existing(row, if_exists)
        elif service.custom.in_use:
            service.custom.put(row, service.backend.put)
        else:
            service.backend.put(row)
        name, _, _, spec, _, _, _ = row
        if type(id) is not str:
            id = name.decode()
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("add %r: %s on %r", id, JobSpec._make(spec).name, schedule)
        return id

    def job(
        self,
        schedule: When | Sequence[When],
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        id: Id | None = None,
        tz: str | tzinfo | None = None,
        tenant: Id | None = None,
        if_exists: IfExists = "replace",
        **options: Unpack[EntryOptions],
    ) -> Callable[[Function], Function]:
        """A decorator that adds its function, and returns it unchanged. Put it above any other.

        The id is "module:function" unless one is given. A worker imports the module again, and adds
        nothing as it does. A function in your script is copied again at `start`, so it may use what
        is defined further down.
        """
        if isinstance(schedule, FunctionType):
            raise OptionError('job takes a schedule: write @scheduler.job("@hourly"), for example')

        def decorate(function: Function) -> Function:
            name = self._decorated.id_for(function) if id is None else id
            name = self.add(
                schedule, function, args=args, kwargs=kwargs, id=name, tz=tz, tenant=tenant,
                if_exists=if_exists, **options,
            )  # fmt: skip
            self._decorated.note(name, function)
            return function

        return decorate

    def add_many(
        self, entries: Iterable[NewEntry], *, if_exists: IfExists = "replace"
    ) -> list[str]:
        """Adds each NewEntry, or none of them. Returns their ids, kept ones too.

        With a store it is one transaction, which is held in your process's memory. Add a million or
        fewer at a time.
        """
        return self._service.add_group(entries, "", checked_if_exists(if_exists))

    def update(
        self, id: Id, *, if_version: int | None = None, **changes: Unpack[EntryChanges]
    ) -> Entry:
        """Changes only what is given, in one step, and returns the entry as that left it.

        It takes the arguments of `add` by name. None sets an option back to its default, `tz` to
        this scheduler's, and `tenant` to none. Runs that were due still run. The entry keeps its
        pause and its counts, and an interval keeps its beat unless `schedule` or `start` changes.

        It raises UnknownEntryError if there is no such entry, QuotaError as `add` does, and
        ConflictError if `if_version` is given and is not the entry's `version`.
        """
        version = 0 if if_version is None else whole_number("if_version", if_version, 1, 2**53)
        row = update(self._service, encoded_name("id", id), changes, version)
        _log.debug("update %r: %s", id, ", ".join(changes))
        return self._service.entry_from(row)

    def remove(self, id: Id | None = None, *, tenant: Id | None = None) -> None:
        """Removes an entry, or a tenant's entries. An unknown id is ignored.

        Waiting runs and retries are `cancelled`. A running one finishes, and is not retried.
        """
        service = self._service
        if (
            id is None
            or tenant is not None
            or service.custom.in_use
            or _log.isEnabledFor(logging.DEBUG)
        ):
            self._edit(operations.remove, id, tenant)
        else:  # the usual case, without the cost of that call
            service.execute(operations.remove, encoded_name("id", id), service.now())

    def pause(
        self,
        id: Id | None = None,
        *,
        tenant: Id | None = None,
        reason: str | None = None,
        until: datetime | None = None,
    ) -> None:
        """Pauses an entry, or each entry that a tenant has now.

        Waiting runs and retries are `cancelled`. A running one finishes, and is not retried. Paused
        time has no occurrences, so it leaves nothing in the history.

        With `until`, it resumes by itself at that time, even if nothing is running then, and an
        occurrence at that very time runs. Pausing an entry that is paused changes the pause's end.
        """
        ends = NEVER if until is None else instant("until", until, round_up=True)
        if ends <= self._service.now():
            raise OptionError(f"until must be in the future, not {until}")
        self._edit(operations.pause, id, tenant, checked_reason(reason), ends)

    def skip(self, id: Id, at: datetime | None = None) -> datetime:
        """Drops the entry's next occurrence, or the one at `at`. Returns its time.

        It is recorded as `skipped` when that time comes, and does not count towards `max_runs`.
        Calling it twice with no `at` drops two, and an entry may have 1,000 skips. It raises
        OptionError if `at` has passed or is no occurrence, or if the entry has none to come.

        A skip names a time, so it does not follow an occurrence that an edit or a calendar moves.
        With a store, a `skip` or `unskip` in the last moment before its time may reach the replica
        too late. The call then returns as usual, and the history shows what happened.
        """
        service, name = self._service, encoded_name("id", id)
        due = None if at is None else instant("at", at)
        is_checked = due is not None and service.custom.has_time(name, due)
        service.custom.catch_up(name)
        if not (answer := service.execute(operations.skip, name, due, is_checked, service.now())):
            raise UnknownEntryError(id)
        skipped, refusal = answer
        if refusal:
            raise OptionError(f"entry {name.decode()!r} was not skipped: {refusal}")
        _log.debug("skip %r", key_of(name.decode(), skipped))
        return from_ms(skipped)

    def unskip(self, id: Id, at: datetime | None = None) -> datetime | None:
        """Brings back the soonest skipped occurrence, or the one at `at`. Returns its time.

        It returns None if there is no such skip, or if its time has passed.
        """
        service, name = self._service, encoded_name("id", id)
        due = None if at is None else instant("at", at)
        if not (answer := service.execute(operations.unskip, name, due, service.now())):
            raise UnknownEntryError(id)
        restored, _ = answer
        if restored == NEVER:
            return None
        _log.debug("unskip %r", key_of(name.decode(), restored))
        return from_ms(restored)

    def resume(self, id: Id | None = None, *, tenant: Id | None = None) -> None:
        """Resumes an entry, or a tenant's entries. They go on from now, and nothing is made up."""
        self._edit(operations.resume, id, tenant)

    def run_now(self, id: Id) -> str:
        """Asks for one extra run, and returns its key, which `wait` and `cancel` take.

        Such a manual run works while the entry is paused, and leaves `next` as it is.
        """
        at, nonce = self._service.now(), int.from_bytes(os.urandom(6)) + 1
        name = encoded_name("id", id)
        if not self._service.execute(operations.run_now, name, at, nonce):
            raise UnknownEntryError(id)
        return key_of(name.decode(), at, nonce)

    def wait(self, key: str, timeout: Duration | None = 60) -> Run:
        """Waits until an occurrence has ended, after any retries, and returns its last run.

        The run may have ended already, and may have any outcome: a failure is returned, not
        raised. After `timeout`, which may be 0 or None, it raises TimeoutError and leaves the run
        alone. So it does for a key that names no occurrence, or one that history has forgotten
        and that is not its entry's `last_run`. In a transaction, commit the `run_now` first.
        """
        return self._service.waits.wait(key, timeout)

    def backfill(self, id: Id, start: datetime, end: datetime) -> None:
        """Runs every occurrence in start < t <= end, one at a time and in order.

        It runs those that ran before or were skipped too, and works while the entry is paused. It
        keeps to the entry's `start` and `end`, and to its calendar as that is now. New occurrences
        go in between.
        """
        name, after, until = encoded_name("id", id), instant("start", start), instant("end", end)
        if after > until:
            raise OptionError("end must not be earlier than start")
        packed = self._service.custom.between(name, after, until)
        if not self._service.execute(operations.backfill, name, after, until, packed):
            raise UnknownEntryError(id)

    def cancel(self, key: str, reason: str | None = None) -> bool:
        """Ends a waiting, overdue or running run for good. Says whether it found one.

        The run is recorded as `cancelled`, with a `reason` of up to 1,000 characters, and is never
        retried. A running job is stopped as at a timeout, and the call does not wait for that. If
        the job ends by itself first, it keeps its outcome.

        An occurrence that is not due yet is not found: `skip` it. In a backfill or a catch-up, the
        other occurrences go on: to end them all, `pause` the entry.

        With a store, it reaches whichever replica has the run. With only Redis, it reaches only
        this scheduler, so call it on each. The key may be in quotes, or escaped as in JSON or a
        URL. Text that is no key raises OptionError.
        """
        service, keys, text = self._service, read_key(key), cancel_reason(reason)
        for id, due, nonce in keys:
            if service.custom.in_use:
                service.custom.catch_up(id)
            if service.execute(operations.cancel, id, due, nonce, text, service.now()):
                _log.debug("cancel %r", key)
                return True
        return False

    def running(self, tenant: Id | None = None) -> list[ActiveRun]:
        """The runs in progress, longest first.

        With a store it asks every replica, which takes about 0.2 s and needs the right to write. A
        replica that has not answered within 6 s is left out, with a warning.
        """
        owner = None if tenant is None else encoded_name("tenant", tenant)
        rows = self._service.execute(operations.running, owner)
        return [active_run_from(row) for row in sorted(rows)]

    def entry(self, id: Id) -> Entry | None:
        """A copy of the entry with this id, if there is one."""
        row = self._service.execute(operations.entry, encoded_name("id", id))
        return self._service.entry_from(row) if row else None

    def entries(
        self,
        *,
        tenant: Id | None = None,
        prefix: str | None = None,
        paused: bool | None = None,
        failing: bool | None = None,
        order: Literal["next", "id"] = "next",
        after: str | None = None,
        limit: int | None = None,
    ) -> Page[Entry]:
        """Copies of the entries that match every filter given: soonest first, or by id.

        `prefix` is how the id begins, and `failing` says whether `Entry.failures` is above 0.

        To page, give `order="id"` and a `limit`, and then each page's `cursor` as `after`. Every
        entry that is there throughout comes once. Ids sort as text does, so "10" is before "9".
        Soonest first cannot be paged, and its `cursor` only tells that the limit left some out.

        Without a store, the first page by id builds an index, which takes a second or two for a
        million entries.
        """
        wanted = checked_filter(self._service, tenant, prefix, paused, failing)
        rows = page_of_rows(self._service, wanted, order, after, limit)
        rows.reverse()
        # Each row is freed as its copy is made, so the two are never held in full together.
        return Page((self._service.entry_from(rows.pop()) for _ in range(len(rows))), rows.cursor)

    def count(self, *, tenant: Id | None = None) -> int:
        """How many entries there are, or how many a tenant has. Paused ones count."""
        owner = None if tenant is None else encoded_name("tenant", tenant)
        return self._service.execute(operations.count_entries, owner)

    def history(
        self,
        id: Id | None = None,
        *,
        tenant: Id | None = None,
        outcome: str | Iterable[str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
        before: str | None = None,
    ) -> Page[Run]:
        """A page of the runs that have ended, newest first.

        `outcome` is one or several. `since` and `until` keep since <= finished_at < until.

        For the next page, give this one's `cursor` as `before`, with the same filters. Each run
        that was in the history when the first page was read is then on exactly one page, unless it
        expires meanwhile. Without a store, a cursor holds only for the scheduler that gave it.

        Without a store, the history holds 24 MiB. The oldest records then go, successes first and
        failures last, and are counted in `Stats.forgotten`.
        """
        return history_page(self._service, id, tenant, outcome, since, until, limit, before)

    def stats(self) -> Stats:
        """Counts of entries, waiting runs and outcomes, and how late runs start."""
        return stats_from(self._service.execute(operations.stats))

    def forecast(self, start: datetime, end: datetime, step: Duration) -> Forecast:
        """Counts the coming occurrences in each step of start <= t < end, and names the peaks.

        It leaves out paused entries, suspended tenants, retries and backfills. It may span ten
        years, in 100,000 steps at most. Firing goes on meanwhile.
        """
        opens, now, closes, _ = window = checked_window(start, end, step, self._service.now())
        custom = self._service.custom
        times = custom.all_between(max(opens, now) - 1, closes)
        return forecast_from(
            self._service.execute(operations.forecast, window, times), window, custom.source_of
        )

    def predict(self, start: datetime, end: datetime, workers: int | None = None) -> "Prediction":
        """Says how late the occurrences in start <= t < end will start, and how many are skipped.

        It replays them through the real engine, with each entry's last duration, the tenants'
        weights and limits, and the pools of the replicas that are firing. Give `workers` to try a
        fixed pool of that many in all. It looks at 31 days at most.

        An entry that has never run takes as long as its job has lately. A run is taken to last as
        long with more workers, which is false of jobs that compute once the cores are full. With
        only Redis, it takes this replica to run every singleton. A Client raises SchedulerError if
        no replica is firing and `workers` is not given.

        The work is done in your process, and takes seconds for a million entries. The result's
        `workers_needed` and `describe` replay again, so async code should call them through
        `asyncio.to_thread`.
        """
        from wheelcron._api.predicting import predict  # most programs never do

        return predict(self._service, start, end, workers)

    def set_tenant(self, name: Id, **settings: Unpack[PlanSettings]) -> None:
        """Changes the [tenant settings] that are given.

        None clears one, so that the default applies again, and math.inf frees the tenant from a
        default limit, rate or quota. A change applies to waiting runs at once, and stays when the
        tenant has no entries. Without a store, set it at each start, alike on every replica.

        In your own transaction, other changes of plan wait until you commit.
        """
        changes = checked_settings(PLAN_FIELDS, settings)
        self._service.set_plan(encoded_name("tenant", name), changes)

    def set_tenant_defaults(self, **settings: Unpack[PlanSettings]) -> None:
        """As `set_tenant`, for each setting that a tenant does not have itself.

        Defaults do not apply to entries that have no tenant.
        """
        self._service.set_plan(DEFAULTS, checked_settings(PLAN_FIELDS, settings))

    def set_throttle(self, name: str, **settings: Unpack[ThrottleSettings]) -> None:
        """Sets the `limit` and `rate` that the entries which name this throttle share.

        None clears a setting, and a throttle that is not set limits nothing. Tenants share it by
        weight. A run that waits for it holds no worker, and lets its tenant's other runs pass.
        """
        changes = throttle_changes(settings)
        self._service.execute(operations.set_throttle, encoded_name("throttle", name), changes)

    def set_calendar(
        self,
        name: str,
        *,
        holidays: str | None = None,
        weekend: Iterable[str] | None = None,
        closed: Iterable[date] = (),
        open: Iterable[date] = (),
    ) -> None:
        """Makes a calendar, or replaces it whole. Every entry that uses it moves, from now on.

        `holidays` is a country, subdivision or exchange of the `holidays` package, such as "DE-BY"
        or "NYSE". `weekend` is names of weekdays; by default that country's, or else Saturday and
        Sunday. `closed` and `open` are dates that overrule both. A call that changes nothing is
        harmless. See [Calendars].
        """
        service, given = self._service, (holidays, weekend, closed, open)
        service.calendars.set(encoded_name("calendar", name).decode(), given, service.now())
        _log.debug("set calendar %r", name)

    def calendar(self, name: str) -> Calendar | None:
        """A copy of the calendar with this name, if there is one."""
        name = encoded_name("calendar", name).decode()
        definition = self._service.calendars.definitions(name).get(name)
        return calendar_from(name, definition) if definition else None

    def calendars(self) -> list[Calendar]:
        """Copies of the calendars, in order of name."""
        return [calendar_from(*each) for each in self._service.calendars.definitions().items()]

    def remove_calendar(self, name: str) -> None:
        """Removes a calendar. It raises OptionError if there is none, or if an entry uses it."""
        self._service.calendars.remove(encoded_name("calendar", name).decode())
        _log.debug("remove calendar %r", name)

    def suspend(self, tenant: Id, reason: str | None = None) -> None:
        """Starts nothing of the tenant's until `unsuspend`, not even an entry that is added later.

        Running jobs finish, and waiting runs are `cancelled`. So is a retry, a manual run or a
        one-time entry that falls in the suspension. Suspended time has no occurrences, so nothing
        is made up afterwards. It is one write, whatever the tenant's size.
        """
        service, name, text = self._service, encoded_name("tenant", tenant), checked_reason(reason)
        service.custom.catch_up(tenant=name)
        service.execute(operations.suspend, name, text, service.now())
        _log.debug("suspend %r", tenant)

    def unsuspend(self, tenant: Id) -> None:
        """Ends a suspension. Entries that are paused stay paused."""
        service, name = self._service, encoded_name("tenant", tenant)
        service.execute(operations.unsuspend, name, service.now())
        _log.debug("unsuspend %r", tenant)

    def tenant(self, name: Id) -> Tenant:
        """A tenant's settings, counts and usage. One that is not known has the defaults.

        With a store it asks the replicas for their counts, which takes up to 0.2 s.
        """
        [row] = self._service.execute(operations.tenants, [encoded_name("tenant", name)])
        return tenant_from(row)

    def tenants(self, *, limit: int | None = None, after: Id | None = None) -> list[Tenant]:
        """The tenants that have entries, settings or usage, in order of name.

        For the next page, give the last name as `after`.
        """
        left = sys.maxsize if limit is None else whole_number("limit", limit, 0)
        reached = b"" if after is None else encoded_name("after", after)
        execute, found = self._service.execute, list[Tenant]()
        while page := min(left - len(found), _TENANTS_AT_ONCE):
            if names := execute(operations.tenant_names, reached, page):
                found += map(tenant_from, execute(operations.tenants, names))
            if len(names) < page:
                break
            reached = names[-1]
        return found

    def _edit(
        self,
        operation: Operation[*tuple[Any, ...], Any],
        id: Id | None,
        tenant: Id | None,
        *more: object,
    ) -> None:
        service = self._service
        if tenant is None and id is not None:
            name = encoded_name("id", id)
            service.custom.catch_up(name)
            if not service.execute(operation, name, service.now(), *more) and operation.answers:
                raise UnknownEntryError(id)
            _log.debug("%s %r", operation.name, id)
        elif id is None and tenant is not None:
            owner = encoded_name("tenant", tenant)
            service.custom.catch_up(tenant=owner)
            service.execute(operations.edit_tenant, operation.name, owner, service.now(), more)
            _log.debug("%s tenant %r", operation.name, tenant)
        else:
            raise OptionError(f"{operation.name} takes either an id or tenant=")
