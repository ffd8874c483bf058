"""What `add` and `update` take, beyond the options. Only callers import it: `uuid` is slow to."""

from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any, Literal, TypeAlias, TypedDict, get_args
from uuid import UUID

from wheelcron._model.checks import choice
from wheelcron._model.options import Duration, JobRef
from wheelcron._model.records import When

Id: TypeAlias = str | int | UUID  # of an entry or a tenant. It is held, and shown, as text.
IfExists: TypeAlias = Literal["replace", "keep", "error"]


def checked_if_exists(value: object) -> str:
    return choice("if_exists", value, get_args(IfExists))


class EntryChanges(TypedDict, total=False):
    """The arguments of `add`. Each option may be None here, which stands for its default."""

    schedule: When | Sequence[When]
    job: JobRef
    args: Sequence[Any] | None
    kwargs: Mapping[str, Any] | None
    tz: str | tzinfo | None
    tenant: Id | None
    timeout: Duration | None
    overlap: str | None
    misfire: str | None
    grace: Duration | None
    retries: int | None
    backoff: Duration | None
    jitter: Duration | None
    spread: Duration | None
    start: datetime | None
    end: datetime | None
    wrappers: Sequence[JobRef] | None
    singleton: bool | None
    delivery: str | None
    isolated: bool | None
    stop_grace: Duration | None
    priority: int | None
    throttle: str | None
    pause_after: int | None
    calendar: str | None
    roll: str | None
    working_day: int | None
    max_runs: int | None
    keep_result: bool | None
