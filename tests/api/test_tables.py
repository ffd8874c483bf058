"""Public signatures are written out, and must say what the tables of _model say."""

import dataclasses
import inspect
from typing import get_type_hints

from wheelcron import Entry, Scheduler, Stats
from wheelcron._model.changes import EntryChanges
from wheelcron._model.operations import OPERATIONS, WRITES
from wheelcron._model.options import OPTIONS, EntryOptions
from wheelcron._model.outcomes import Outcome
from wheelcron._model.settings import SETTINGS, Settings
from wheelcron._store.caller.backend import EDITS, READS
from wheelcron.testing import FakeScheduler


def fields(record):
    return {field.name for field in dataclasses.fields(record)}


def test_a_scheduler_takes_the_settings_with_their_types_and_defaults():
    types = get_type_hints(Settings)
    taken = inspect.signature(Scheduler).parameters.values()
    assert [(each.name, each.annotation, each.default) for each in taken] == [
        (name, types[name], setting.default) for name, setting in SETTINGS.items()
    ]


def test_add_takes_every_option():
    assert EntryOptions.__annotations__.keys() == {*OPTIONS, "wrappers"}


def test_update_takes_every_option():
    others = {"schedule", "job", "args", "kwargs", "tz", "tenant"}
    assert EntryChanges.__annotations__.keys() == {*EntryOptions.__annotations__, *others}


def test_an_entry_shows_every_option():
    others = {"id", "schedule", "job", "args", "kwargs", "tenant", "tz", "next", "prev", "paused"}
    others |= {"paused_at", "paused_until", "skips", "remaining"}
    others |= {"last_run", "last_success", "failures"}
    assert fields(Entry) - others - {"version", "pause_reason"} == {*OPTIONS, "wrappers"}
    assert set(Entry.__match_args__[-len(OPTIONS) :]) == set(OPTIONS)


def test_memory_and_the_stores_handle_every_operation():
    assert OPERATIONS.keys() <= FakeScheduler()._transport._commands.handlers.keys()
    assert {*EDITS, "cancel"} == WRITES
    handled_apart = {"stats", "pools", "running", "tenants", "ended_runs"}
    assert {*READS, *handled_apart} == OPERATIONS.keys() - WRITES


def test_stats_count_every_outcome():
    assert fields(Stats) > {outcome.value for outcome in Outcome}
