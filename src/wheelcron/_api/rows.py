"""From the arguments of `add` to the row that an engine or a store takes."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from itertools import islice
from typing import Any, Protocol

from wheelcron._api.batch import RowBatch
from wheelcron._api.calendars import CalendarService
from wheelcron._api.custom_schedules import CustomSchedules
from wheelcron._jobs.arguments import pack_arguments, store_arguments
from wheelcron._jobs.quick_arguments import marshal_of, stored_json_of
from wheelcron._model.changes import Id
from wheelcron._model.errors import OptionError, ScheduleError, WheelcronError
from wheelcron._model.names import encoded_name
from wheelcron._model.options import Options, entry_options, options_of
from wheelcron._model.quoting import quoted
from wheelcron._model.records import NewEntry
from wheelcron._model.rows import NEVER, Plain
from wheelcron._schedule.caching import cached_by_size
from wheelcron._schedule.calendars.bindings import bound, warn_of_no_open_day
from wheelcron._schedule.packing import check_length, is_native, needs_key, pack, unpack
from wheelcron._schedule.text_cache import TextCache
from wheelcron._schedule.zones import zone_name

_log = logging.getLogger("wheelcron")
_LOT = 1000  # rows, which the supervisor files in one turn
_LONGEST_REMEMBERED = 1000  # a text's characters
_DEFAULTS = entry_options({})
_DEFAULT_VIEW = options_of(_DEFAULTS)


class Packer(Protocol):
    def spec_of(
        self, job: Any, wrappers: Any, takes_context: bool, memo: dict[Any, Any] | None, /
    ) -> Plain:
        """A JobSpec. `memo` lasts for one `add_many`, in which a job need be copied only once."""

    def parts_of(self, spec: Plain, /) -> tuple[Any, Sequence[Any]]:
        """The job and the wrappers that a JobSpec was made from."""


class RowMaker:
    def __init__(
        self,
        packer: Packer,
        settings: dict[str, Any],
        custom: CustomSchedules,
        calendars: CalendarService,
    ) -> None:
        parser, stored = settings["parser"], settings["store"] is not None
        if parser is not None and not callable(parser):
            raise OptionError(
                f"parser must be a function of a schedule's text, not {quoted(parser)}"
            )
        if parser and stored:
            raise OptionError("parser= cannot be used with a store: other replicas lack it")
        self.tz = zone_name(settings["tz"])
        self._custom, self._parser, self._stored = custom, parser, stored
        self.packer, self._spec_of = packer, packer.spec_of
        self._calendars = calendars
        self._texts = TextCache(self.tz)
        self._coordinated = stored or settings["redis"] is not None
        self._pack_quickly, self._pack_arguments = marshal_of, pack_arguments
        if stored:
            self._pack_quickly, self._pack_arguments = stored_json_of, store_arguments

    def make(
        self,
        schedule: Any,
        job: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None,
        id: Id | None,
        tz: str | tzinfo | None,
        tenant: Id | None,
        given: Mapping[str, Any],
        at: int,
        group: str = "",
        memo: dict[Any, Any] | None = None,
    ) -> Plain:
        """A NewRow."""
        if given or group:
            view = options_of(options := entry_options(given, group))
        else:
            options, view = _DEFAULTS, _DEFAULT_VIEW
        if id is not None:
            name = encoded_name("id", id)
        elif self._stored or view.singleton:
            needs = "a store" if self._stored else "singleton=True"
            raise OptionError(
                f"id is required with {needs}, so that each boot names the same entry"
            )
        else:
            name = os.urandom(12).hex().encode()
        owner = b"" if tenant is None else encoded_name("tenant", tenant)
        spec = self._spec_of(job, given.get("wrappers") or (), bool(group), memo)
        packed_args = self._pack_quickly(args, kwargs) or self._pack_arguments(args, kwargs)
        if view.singleton:
            self.check_coordinated()
            self.check_countable(view)
        if (
            view.end is None
            and view.calendar is None
            and (packed := self._texts.packed(schedule, tz))
        ):
            return name, owner, packed, spec, options, packed_args, at
        key = None if id is None else name.decode()
        packed, options = self.timed(schedule, tz, name, key, options, at)
        return name, owner, packed, spec, options, packed_args, at

    def timed(
        self,
        schedule: Any,
        tz: str | tzinfo | None,
        name: bytes,
        id: str | None,
        options: Plain,
        at: int,
    ) -> tuple[bytes, Plain]:
        """The packed schedule; and the options, which gain the token of a custom one."""
        view = options_of(options)
        if tz is None:
            tz = self.tz
        if self._parser:
            schedule, source = self._parsed(schedule), schedule
        else:
            source = schedule
        if type(schedule) is str or is_native(schedule):
            packed = pack(schedule, tz, id)
            if checks_end := view.end is not None or (
                type(schedule) is not datetime and _runs_out(packed)
            ):
                self.check_fires(name, source, packed, view, at)
            elif type(schedule) is str and not self._parser and _is_shareable(schedule):
                self._texts.add(schedule)
            if view.calendar and not checks_end:
                self.check_fires(name, source, packed, view, at)
        elif view.calendar and any(hasattr(item, "next") for item in _listed(schedule)):
            raise OptionError("calendar= cannot be used with a custom schedule, or with parser=")
        elif not self._stored:
            packed, token = self._custom.open(name, id, schedule, source, tz, view.start, at)
            options = tuple(view._replace(custom=token))
        else:
            if not any(hasattr(item, "next") for item in _listed(schedule)):
                pack(schedule, tz, id)  # raises, and names the types that are allowed
            raise ScheduleError(
                "a store cannot hold a custom schedule object: use cron text, an interval or a "
                "list of datetimes"
            )
        return packed, options

    def packed_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> bytes:
        return self._pack_quickly(args, kwargs) or self._pack_arguments(args, kwargs)

    def check_countable(self, options: Options) -> None:
        if options.singleton and options.max_runs and not self._stored:
            raise OptionError(
                "max_runs with singleton=True needs store=: replicas that share only Redis "
                "would each count their own runs"
            )

    def check_coordinated(self) -> None:
        if not self._coordinated:
            raise OptionError(
                "singleton=True needs something for replicas to agree through: "
                "give the Scheduler redis= or store="
            )

    def of_entry(
        self, entry: NewEntry, at: int, group: str, memo: dict[Any, Any] | None = None
    ) -> Plain:
        return self.make(
            entry.schedule, entry.job, entry.args, entry.kwargs, entry.id, entry.tz,
            entry.tenant, entry.options, at, group, memo,
        )  # fmt: skip

    def new_batch(self) -> RowBatch:
        return RowBatch(self._texts, self._pack_quickly, self._pack_arguments)

    def lots(
        self, batch: RowBatch, entries: Iterable[NewEntry], at: int, group: str
    ) -> Iterator[list[Plain]]:
        """Makes a row of each entry. No lot may be used until this has ended without error."""
        memo: dict[Any, Any] = {}
        items = iter(entries)
        while True:
            for item in batch.unfamiliar(islice(items, _LOT)):
                self._append(batch, item, at, group, memo)
            if not batch.rows:
                break
            yield batch.take()
        if (place := batch.first_repeat()) is not None:
            raise OptionError(f"item {place}: an earlier item has the id {batch.ids[place]!r} too")

    def _append(
        self, batch: RowBatch, item: object, at: int, group: str, memo: dict[Any, Any]
    ) -> None:
        if not isinstance(item, NewEntry):
            raise OptionError(f"item {len(batch.ids)} must be a NewEntry, not {quoted(item)}")
        try:
            row = self.of_entry(item, at, group, memo)
        except WheelcronError as error:
            named = "" if item.id is None else f" (id {quoted(item.id)})"
            raise type(error)(f"item {len(batch.ids)}{named}: {error}") from error.__cause__
        id, _, _, _, plain_options, _, _ = row
        options = options_of(plain_options)
        batch.append(row, id.decode())
        if options.custom:
            batch.custom_rows.append(row)
        elif options.end is None:
            batch.learn(item, row)

    def _parsed(self, schedule: Any) -> Any:
        assert self._parser
        if isinstance(schedule, (list, tuple)):
            check_length(schedule)
            return [self._parser(item) if isinstance(item, str) else item for item in schedule]
        return self._parser(schedule) if isinstance(schedule, str) else schedule

    def check_fires(self, id: bytes, source: Any, packed: bytes, options: Options, at: int) -> None:
        timetable, start = unpack(packed), options.start
        anchor = timetable.anchor_for(0 if options.singleton and not self._stored else at, start)
        first = timetable.first_due(at, anchor, start, None)
        if options.calendar:
            if not (binding := self._calendars.binding_for(options)):
                return
            if bound(packed, binding).first_due(at, anchor, start, options.end) != NEVER:
                return
            if timetable.first_due(at, anchor, start, options.end) != NEVER:
                return warn_of_no_open_day(id.decode(), options)
        if first == NEVER and start is None and not (self._stored or options.group):
            raise ScheduleError(f"bad schedule {quoted(source)}: it never fires again")
        # What is added at each boot must not begin to raise on the day that it runs out.
        if first == NEVER or (options.end is not None and first > options.end):
            _log.warning("entry %r has no occurrence left, so it will not run", id.decode())


def _is_shareable(text: str) -> bool:
    return len(text) <= _LONGEST_REMEMBERED and not needs_key(text)


def _listed(schedule: Any) -> Sequence[Any]:
    return schedule if isinstance(schedule, (list, tuple)) else (schedule,)


@cached_by_size(2**25)
def _runs_out(packed: bytes) -> bool:
    return unpack(packed).finite
