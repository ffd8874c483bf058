"""An entry's options. Checks, storage, flags, the jobs folder and pages derive from `Options`."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Annotated, Any, NamedTuple, TypeAlias, TypedDict

from wheelcron._model import checks
from wheelcron._model.errors import OptionError
from wheelcron._model.names import encoded_name
from wheelcron._model.quoting import quoted
from wheelcron._model.rows import Plain
from wheelcron._model.times import from_ms

Duration: TypeAlias = float | timedelta
JobRef: TypeAlias = Callable[..., Any] | str


class Kind(NamedTuple):
    """A type of value, as users have it and as it is held inside and in a store."""

    check: Callable[[str, Any], Any]  # (name, a user's value) -> the inner value, or OptionError
    show: Callable[[Any], Any] = lambda value: value  # the inner value -> a user's
    unit: str = ""
    choices: tuple[str, ...] = ()


def one_of(*choices: str) -> Kind:
    return Kind(partial(checks.choice, allowed=choices), choices=choices)


def between(least: int, most: int) -> Kind:
    return Kind(partial(checks.whole_number, least=least, most=most), unit="count")


def _within_a_day(name: str, value: object) -> int:
    if (length := checks.duration(name, value)) > 86_400_000:
        raise OptionError(f"{name} must be a day at most, not {quoted(value)}")
    return length


# Inside, lengths of time are milliseconds, and instants are UTC milliseconds.
DURATION = Kind(checks.duration, lambda length: length / 1000, "seconds")
TIME_LIMIT = Kind(
    lambda _, value: checks.time_limit(value), lambda length: length / 1000 or math.inf, "seconds"
)
WINDOW = DURATION._replace(check=_within_a_day)
EARLIEST = Kind(partial(checks.instant, round_up=True), from_ms, "datetime")
LATEST = Kind(checks.instant, from_ms, "datetime")
FLAG = Kind(checks.flag, unit="flag")
NAME = Kind(lambda name, value: encoded_name(name, value).decode(), unit="name")
STREAK = between(1, 10_000)
RUN_COUNT = between(1, 1_000_000)
# The engine numbers these in the same order, in _engine/table.pxd.
OVERLAP = one_of("skip", "allow", "queue", "replace")
MISFIRE = one_of("once", "all", "skip")
DELIVERY = one_of("at_least_once", "at_most_once")
ROLL = one_of("skip", "forward", "backward")


class Options(NamedTuple):
    """A store keeps only what differs from these defaults, so they are part of its format."""

    timeout: Annotated[int | None, TIME_LIMIT, "How long a run may take."] = None
    overlap: Annotated[str, OVERLAP, "What happens when the last run has not ended."] = "skip"
    misfire: Annotated[str, MISFIRE, "Which occurrences run after downtime."] = "once"
    grace: Annotated[int, DURATION, "How late an occurrence may be, and not misfire."] = 60_000
    retries: Annotated[int, between(0, 1000), "How often a failed run is tried again."] = 0
    backoff: Annotated[int, DURATION, "The wait before the first retry."] = 1000
    jitter: Annotated[int, DURATION, "The longest delay that is added to each run."] = 0
    start: Annotated[int | None, EARLIEST, "No occurrence is earlier than this."] = None
    end: Annotated[int | None, LATEST, "No occurrence is later than this."] = None
    singleton: Annotated[bool, FLAG, "Only one replica runs each occurrence."] = False
    delivery: Annotated[str, DELIVERY, "Whether a lost replica's run repeats."] = "at_least_once"
    isolated: Annotated[bool, FLAG, "Each run has a worker process to itself."] = False
    stop_grace: Annotated[int | None, DURATION, "How long an interrupted run has to end."] = None
    priority: Annotated[int, between(-100, 100), "Higher goes first among its tenant's runs."] = 0
    throttle: Annotated[str | None, NAME, "The shared limit that its runs count against."] = None
    pause_after: Annotated[int | None, STREAK, "Failed occurrences in a row that pause it."] = None
    keep_result: Annotated[bool, FLAG, "What the job returns is kept, as JSON."] = False
    max_runs: Annotated[int | None, RUN_COUNT, "How many scheduled occurrences run in all."] = None
    calendar: Annotated[str | None, NAME, "The calendar whose open days it runs on."] = None
    roll: Annotated[str, ROLL, "What becomes of an occurrence on a closed day."] = "skip"
    working_day: Annotated[int, between(1, 100), "Which open day a roll goes to."] = 1
    spread: Annotated[int, WINDOW, "How long a run may be put off, to where the load is low."] = 0
    # Users set neither of these.
    group: str = ""  # of a jobs folder
    custom: int = 0  # the token of a custom schedule, which is never stored

    @property
    def timing(self) -> tuple[object, ...]:
        """Those that bear on an entry's times."""
        return self.start, self.end, self.calendar, self.roll, self.working_day


class EntryOptions(TypedDict, total=False):
    """The same options, as `add` takes them. `wrappers` goes with the job."""

    timeout: Duration | None
    """It counts from the run's start. `math.inf` is no limit, and by default the scheduler's
    `timeout` holds. See [Stopping a run].
    """
    overlap: str
    """It applies when an occurrence comes due while the last one is waiting, running or due a
    retry.

    - `"skip"`: the new one is `skipped`.
    - `"allow"`: it runs beside the others.
    - `"queue"`: it waits. They run one at a time and in order, retries included.
    - `"replace"`: the old one is stopped and `cancelled`, and then the new one runs.

    Manual runs, backfills and catch-ups are never skipped or replaced, and do not count as the last
    occurrence. Unless this is `"allow"`, they take turns with the entry's other runs.

    An entry may have 1,000 unfinished runs, and all entries together a million beyond their first.
    Past that, new ones are `skipped`. A backfill or a catch-up counts as one run, and is
    `cancelled` past 2,000.
    """
    misfire: str
    """It applies to occurrences that passed while nothing was firing: before `start`, on standby,
    in a store's downtime, or when the clock jumped ahead by over a second. A datetime that has
    passed when you add it counts too. Waiting for a worker is never a misfire.

    - `"once"`: the latest runs. The rest are `missed`, in one record with a `count`.
    - `"all"`: each runs, one at a time and in order. That is called a catch-up.
    - `"skip"`: the latest runs if it is no older than `grace`. The rest are `missed`.

    If you edit an entry's schedule while nothing is firing, this is applied to the old schedule's
    overdue occurrences at once. Those that it picks run when firing starts.
    """
    grace: Duration
    """It is for `misfire="skip"`. It is also how long a singleton waits for a Redis that
    is down.
    """
    retries: int
    """A run is retried after `error`, `timeout` or `crashed`, up to 1,000 times. Each attempt has
    its own Run. A job can also raise Retry or Abandon.
    """
    backoff: Duration
    """Each later wait is twice the last, up to an hour or `backoff`, whichever is longer. A run
    holds no worker while it waits.
    """
    jitter: Duration
    """The delay follows from the occurrence's key, so replicas agree on it. `scheduled_at` stays as
    scheduled. No run is delayed past `end` or the entry's next occurrence. Manual runs, backfills
    and catch-ups are not delayed.
    """
    start: datetime | None
    """It is inclusive, and an interval counts from it. One in the past causes no catch-up."""
    end: datetime | None
    """It is inclusive. An entry with no occurrence left is removed once its last run has ended,
    unless it is paused.
    """
    wrappers: Sequence[JobRef]
    """Decorators that go round this job, up to 100. Each worker applies them once. The first is
    outermost, and the scheduler's go outside the entry's. One that acts after an async job must be
    async itself: tell the two kinds apart with `inspect.iscoroutinefunction`.
    """
    singleton: bool
    """It needs `redis=`: see [Singletons]. With a store, every entry is one already."""
    delivery: str
    """It needs a store, and is about a run whose replica died before it had stored the result.

    - `"at_least_once"`: it runs again, with the same `key` and `attempt`.
    - `"at_most_once"`: it is `crashed`, with no retry, and may or may not have run. That includes
      the next few runs that the workers were about to start.

    A run that `stop(timeout=)` or the end of `outage` killed is `cancelled`, and runs again only
    under `"at_least_once"`.
    """
    isolated: bool
    """It runs on that process's main thread, whatever `threads` and `concurrency` are. Use it for a
    job that is not thread-safe, sets signal handlers, computes for long or may crash.
    """
    stop_grace: Duration | None
    """After that it is killed. By default the scheduler's `stop_grace` holds."""
    priority: int
    """It is from -100 to 100. It has no effect between tenants, so customers may set it. Nor does
    it order plain, threaded and async runs against each other.
    """
    throttle: str | None
    """It is a name, as given to [`set_throttle()`]."""
    pause_after: int | None
    """An occurrence has failed once its last retry has. Manual runs count too. Skipped and
    cancelled ones neither count nor end the streak. The Run that did it has `paused_entry` set. An
    entry that is resumed has as many chances again.
    """
    keep_result: bool
    """`Run.result` then holds it, up to 16 KiB. If the value is larger or is not JSON, the run is
    still `ok`. Its `result` is None, its `reason` says why, and a warning is logged.

    Dates, times, `Decimal` and `UUID` come back as text, a `timedelta` as seconds, an enum as its
    value, and a dataclass or a pydantic model as a dict. Sets and bytes are not kept.
    """
    max_runs: int | None
    """An occurrence counts once it starts, whether it succeeds or fails. Retries, manual runs and
    backfills do not count. A run that may have started on a replica that died does, so there can be
    fewer runs than this, but never more.

    The count belongs to the id, and goes on through `add` and `update`. So an entry that has had
    its runs stays ended, and you can add it at each boot. A higher number gives it the difference,
    and a lower one cancels waiting runs beyond it. An entry that had no `max_runs` counts from now.
    To start afresh, `remove` it first.

    Without a store, each scheduler counts its own runs, and remembers at least the last 100,000
    entries that ended. So a singleton on Redis, an export and the endpoint refuse this option.
    """
    calendar: str | None
    """It is a name, as given to [`set_calendar()`]. The day is the local one, in the entry's zone.
    A schedule object of your own cannot have one.
    """
    roll: str
    """`"skip"` drops it, and leaves no record. `"forward"` and `"backward"` move it to the next or
    the previous open day, at the same local time. Occurrences that land together run once. `start`,
    `end`, `max_runs`, skips and `min_interval` go by the times after the roll.
    """
    working_day: int
    """`"0 9 1 * *"` with `roll="forward", working_day=3` is the month's third working day."""
    spread: Duration
    """It is a day at most. Unlike `jitter`, it keeps clear of the peaks of other entries. An entry
    keeps its place from day to day and on every replica, unless the load there changes. It cannot
    go with `jitter` or `overlap="replace"`.

    A run always starts before the entry's next occurrence, and its delay does not count as
    lateness. The places go by the number of runs and not their durations, so they always cover at
    least half of the window.
    """


class Option(NamedTuple):
    default: Any  # the inner value. If it is None, users may give None too.
    kind: Kind
    help: str


OPTIONS = {
    name: Option(Options._field_defaults[name], *hint.__metadata__)
    for name, hint in Options.__annotations__.items()
    if hasattr(hint, "__metadata__")
}
OPTION_NAMES = tuple(EntryOptions.__annotations__)


@lru_cache(maxsize=4096)
def options_of(plain: Plain) -> Options:
    """A quick view: most entries have one of a few sets of options."""
    return Options._make(plain)


def shown(options: Options) -> dict[str, Any]:
    """The options as a user would give them."""
    return {
        name: None if (value := getattr(options, name)) is None else option.kind.show(value)
        for name, option in OPTIONS.items()
    }


def entry_options(given: Mapping[str, Any], group: str = "") -> Plain:
    """Checks every option but `wrappers`, and gives the plain form of Options."""
    values = {name: value for name, value in given.items() if name != "wrappers"}
    # Datetimes stay out of the cache: the two passes of a repeated hour compare equal.
    if values.get("start") is None and values.get("end") is None:
        try:
            return _checked_before(group, **values)
        except TypeError:  # unhashable, so not allowed: the check says why
            pass
    return _checked(group, values)


@lru_cache(maxsize=1024, typed=True)
def _checked_before(group: str, /, **values: object) -> Plain:
    return _checked(group, values)


def _checked(group: str, values: Mapping[str, object]) -> Plain:
    inner = {}
    for name, value in values.items():
        if name not in OPTIONS:
            raise _unknown(name)
        if value is not None or OPTIONS[name].default is not None:
            inner[name] = OPTIONS[name].kind.check(name, value)
    options = Options(**inner, group=group)
    if options.start is not None and options.end is not None and options.start > options.end:
        raise OptionError("end must not be earlier than start")
    if options.roll != "skip" and options.calendar is None:
        raise OptionError("roll needs calendar=, to say which days are closed")
    if options.working_day != 1 and options.roll == "skip":
        raise OptionError("working_day needs roll='forward' or 'backward', to say which way")
    if options.spread and options.jitter:
        raise OptionError("spread and jitter both choose when a run starts; give only one")
    if options.spread and options.overlap == "replace":
        raise OptionError(
            "spread cannot go with overlap='replace', which would always stop a run that is "
            "placed shortly before the next occurrence"
        )
    return tuple(options)


def _unknown(name: str) -> OptionError:
    from difflib import get_close_matches

    close = get_close_matches(name[:40].lower(), OPTION_NAMES, 1)
    hint = f"did you mean {close[0]!r}? The" if close else "the"
    return OptionError(
        f"unknown option {quoted(name)}; {hint} options are {', '.join(OPTION_NAMES)}"
    )
