"""Carries out a handle's messages on the engine, in order, a bounded slice at a time."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import count
from typing import Any

from wheelcron._engine import listing, measures, owners, replacing, skips, surveys
from wheelcron._engine.accounts import Accounts
from wheelcron._engine.cancelling import cancel
from wheelcron._engine.engine import Engine
from wheelcron._engine.history import History, search
from wheelcron._engine.prediction.reading import workload
from wheelcron._engine.prediction.shapes import PoolRow
from wheelcron._engine.watch import Watch
from wheelcron._model.rows import Message, NewRow
from wheelcron._schedule import unpack

SLICE = 1000
_PUT_EFFORT = 2 * SLICE
_FORECAST_EVERY = 16  # turns, while other reads wait: they are shorter, and a page may hang on one


class Commands:
    """A message is (name, *arguments). Wrapped as ("ask", number, message), it is answered.

    An answer is ("reply", number, value). A handler that returns an iterator is a long read:
    other messages go on meanwhile, and each list that it yields is sent as ("part", number, list).
    """

    def __init__(self, engine: Engine, emit: Callable[[Message], None]) -> None:
        self.engine = engine
        self.history = History()
        self.watch = Watch(engine.table, self.history)
        self.accounts = Accounts(engine)
        self.is_metered = True  # a store counts usage by itself
        self.ask_for_profile: Callable[[], None] = self._start_profile  # a store makes its own
        self.pool_sizes: dict[str, Any] = {}  # set by whoever has the workers
        self.inbox: deque[Message] = deque()
        self.reads: deque[tuple[int | None, str, Iterator[list[Any]]]] = deque()
        # Those of _model/operations.py, and what else a handle sends.
        self.handlers: dict[str, Callable[..., Any]] = {
            "put": self._put,
            "remove": engine.edits.remove,
            "pause": engine.edits.pause,
            "resume": engine.edits.resume,
            "edit_tenant": self._edit_tenant,
            "edit_each": self._edit_each,
            "run_now": engine.edits.run_now,
            "backfill": self._backfill,
            "cancel": self._cancel,
            "set_times": engine.edits.refill,
            "replace": lambda *edit: replacing.replace(engine, *edit),
            "entry": engine.table.get,
            "definition": lambda id: replacing.definition(engine.table, id),
            "count_entries": self._count_entries,
            "entries": lambda *query: listing.entries(engine.table, *query),
            "set_calendar": lambda *given: self._sweep(engine.calendars.define, *given),
            "install_calendar": lambda *given: self._sweep(engine.calendars.install, *given),
            "sweep": lambda: self._sweep(engine.calendars.advance, SLICE),
            "remove_calendar": engine.calendars.remove,
            "calendars": engine.calendars.rows,
            "entries_by_id": lambda *query: listing.entries_by_id(engine.table, *query),
            "search": lambda *query: surveys.search(engine.table, *query),
            "forecast": lambda *query: surveys.forecast(engine.table, *query),
            "load_profile": lambda now: surveys.load_profile(engine.table, now),
            "workload": lambda *query: workload(engine, self.accounts, *query),
            "pools": lambda: [tuple(PoolRow(self.pool_sizes, engine.runs.timings.rows()))],
            "group_ids": lambda group: listing.ids(engine.table, None, group),
            "history": lambda *query: search(self.history.chunks(), *query),
            **skips.handlers(engine),
            "ended_runs": self.watch.ended_runs,
            **owners.handlers(engine.table),
            **self.accounts.handlers(),
        }
        self._emit = emit
        self._places = engine.runs.places
        self._forecast_turns = count(1)

    def work(self, has_time: Callable[[], bool] = lambda: True) -> None:
        """Takes one message from the inbox, and more for as long as there is time."""
        inbox, handlers = self.inbox, self.handlers
        while inbox:
            name, *arguments = inbox.popleft()
            if name == "ask":
                self._answer(*arguments)
            else:
                handlers[name](*arguments)
            if not has_time():
                break

    def read(self) -> None:
        """Takes one slice of the long read whose turn it is."""
        _, name, _ = self.reads[0]
        if name in ("forecast", "workload") and next(self._forecast_turns) % _FORECAST_EVERY:
            self.reads.rotate(-1)
        number, name, parts = self.reads.popleft()
        part = next(parts, None)
        if part is None:
            if number is not None:
                self._emit(("reply", number, None))
            return
        if part:
            self._emit(("part", number, part))
        self.reads.append((number, name, parts))

    def collect(self) -> bytes:
        """The records written since the last call. Also sends on what the engine has to say."""
        while self.engine.clock_steps:
            self._emit(("note", logging.WARNING, _describe_step(self.engine.clock_steps.pop(0))))
        for text in self.engine.calendars.warnings():
            self._emit(("note", logging.WARNING, text))
        if self.engine.refill_requests:
            self._emit(("refill", self.engine.refill_requests[:]))
            self.engine.refill_requests.clear()
        if self._places.wants_profile:
            self._places.wants_profile = False
            self.ask_for_profile()
        chunk = self.engine.ledger.flush()
        if chunk:
            self.history.add(chunk)
            self.watch.record(chunk)
        if self.is_metered:
            self.accounts.record(chunk)
        return chunk

    def measure(self, running: int, dropped: int) -> dict[str, Any]:
        return measures.of(self.engine, running, dropped, self.history.forgotten)

    def _answer(self, number: int, message: Message) -> None:
        name, *arguments = message
        answer = self.handlers[name](*arguments)
        if isinstance(answer, Iterator):
            self.reads.append((number, name, answer))
        else:
            self._emit(("reply", number, answer))

    def _start_profile(self) -> None:
        def slices() -> Iterator[list[Any]]:
            for found in surveys.load_profile(self.engine.table, self.engine.now):
                for profile in found:
                    self._places.install(profile)
                yield []

        self.reads.append((None, "load_profile", slices()))

    def _put(self, *rows: NewRow) -> None:
        if rest := rows[self.engine.edits.put_all(rows, _PUT_EFFORT) :]:
            self.inbox.appendleft(("put", *rest))

    def _edit_tenant(self, action: str, tenant: bytes, at: int, more: Message = ()) -> None:
        if action == "remove":
            self.engine.edits.forget_ended(tenant)
        self._edit_each(action, listing.ids(self.engine.table, tenant), at, *more)

    def _edit_each(self, action: str, slices: Iterator[list[bytes]], *arguments: object) -> None:
        # The slices go to the head of the inbox, so that no later message overtakes them.
        if (ids := next(slices, None)) is not None:
            self.inbox.appendleft(("edit_each", action, slices, *arguments))
            self.inbox.extendleft((action, id, *arguments) for id in ids)

    def _count_entries(self, tenant: bytes | None) -> object:
        if tenant is None:
            return [self.engine.table.count]
        return self.handlers["entry_counts"]([tenant])

    def _sweep(self, step: Callable[..., object], *arguments: object) -> None:
        """No later message overtakes the change of a calendar."""
        step(*arguments)
        if self.engine.calendars.sweep_from:
            self.inbox.appendleft(("sweep",))

    def _cancel(self, id: bytes, due: int, nonce: int, reason: str, _at: int) -> bool:
        return cancel(self.engine, id, due, nonce, reason.encode())

    def _backfill(self, id: bytes, after: int, until: int, packed: bytes | None) -> bool:
        return self.engine.edits.backfill(id, after, until, unpack(packed) if packed else None)


def _describe_step(length: int) -> str:
    span = timedelta(seconds=round(abs(length) / 1000))
    if length > 0:
        return f"the clock stepped forward by {span}, or the machine was suspended for that long"
    return (
        f"the clock stepped back by {span}; entries go on from the new time, and no occurrence "
        "that has run is repeated"
    )
