from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any, Unpack

from wheelcron._model.changes import Id
from wheelcron._model.options import EntryOptions, JobRef
from wheelcron._model.records import When

class NewEntry:
    """The arguments of one `add`, for `add_many`, which checks them."""

    schedule: When | Sequence[When]
    job: JobRef
    args: Sequence[Any]
    kwargs: Mapping[str, Any] | None
    id: Id | None
    tz: str | tzinfo | None
    tenant: Id | None
    options: EntryOptions
    def __init__(
        self,
        schedule: When | Sequence[When],
        job: JobRef,
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        id: Id | None = None,
        tz: str | tzinfo | None = None,
        tenant: Id | None = None,
        **options: Unpack[EntryOptions],
    ) -> None: ...
