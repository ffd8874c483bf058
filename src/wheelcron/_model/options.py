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
    overlap: str
    misfire: str
    grace: Duration
    retries: int
    backoff: Duration
    jitter: Duration
    start: datetime | None
    end: datetime | None
    wrappers: Sequence[JobRef]
    singleton: bool
    delivery: str
    isolated: bool
    stop_grace: Duration | None
    priority: int
    throttle: str | None
    pause_after: int | None
    keep_result: bool
    max_runs: int | None
    calendar: str | None
    roll: str
    working_day: int
    spread: Duration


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
