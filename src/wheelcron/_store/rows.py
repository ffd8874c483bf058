"""Reading stored rows, and an entry's options as JSON."""

import json
import pickle
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any

from wheelcron._model.options import OPTIONS, Options
from wheelcron._model.rows import JobSpec, Plain, StoredRow
from wheelcron._schedule import unpack
from wheelcron._schedule.caching import cached_by_size

# The columns of a StoredRow.
ROW = "id, tenant, schedule, job, options, args, paused, since, anchor, due, marks"
timetable_of = cached_by_size(2**25)(unpack)


def getter(view: Any, *names: str) -> Callable[[Plain], Any]:
    """Reads named fields of plain rows, where there are too many to make a view of each."""
    return itemgetter(*map(view._fields.index, names))


id_of, since_of = getter(StoredRow, "id"), getter(StoredRow, "since")


def by_id(rows: list[Plain]) -> dict[bytes, Plain]:
    return dict(zip(map(id_of, rows), rows, strict=True))


def write_options(options: Options, wrappers: tuple[str, ...]) -> str:
    defaults, given = Options._field_defaults, options._asdict()
    changed = {name: value for name, value in given.items() if value != defaults[name]}
    if wrappers:
        changed["wrappers"] = wrappers
    return json.dumps(changed, separators=(",", ":"))


def read_options(text: bytes) -> Options:
    """Raises ValueError for what is not the text of this release's `write_options`."""
    options, _, unknown = _known_options(text)
    if unknown:
        raise ValueError(unknown)
    return options


@lru_cache(maxsize=4096)
def _known_options(text: bytes) -> tuple[Options, tuple[str, ...], str]:
    """The options that this release understands, the wrappers, and what it does not understand."""
    given = json.loads(text)
    if type(given) is not dict:
        raise ValueError("its options are not a JSON object")
    wrappers = given.pop("wrappers", [])
    if type(wrappers) is not list or any(type(name) is not str for name in wrappers):
        raise ValueError("its wrappers are not a list of names")
    known, unknown = {}, ""
    for name, value in given.items():
        if _is_allowed(name, value):
            known[name] = value
        else:
            unknown = f"this release does not know its option {name!r:.80} = {value!r:.80}"
    return Options(**known), tuple(wrappers), unknown


def _is_allowed(name: str, value: object) -> bool:
    if name not in OPTIONS:
        return name == "group" and type(value) is str
    kind = OPTIONS[name].kind
    try:
        checked = kind.check(name, kind.show(value))
    except (ValueError, TypeError, OverflowError):
        return False
    return type(checked) is type(value) and (type(value) is int or checked == value)


@lru_cache(maxsize=4096)
def work_of(job: bytes, options_text: bytes) -> tuple[Plain, Plain, str]:
    """Also says why the entry must not run here, if it has an option of a later release.

    The pickle is of names only, and goes no further than this replica's workers.
    """
    options, wrappers, unknown = _known_options(options_text)
    name = job.decode()
    payload = pickle.dumps((name, wrappers, bool(options.group)))
    return tuple(JobSpec(name, wrappers, payload, False)), tuple(options), unknown
