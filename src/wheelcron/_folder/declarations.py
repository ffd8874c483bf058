"""Reading what an imported job file declares, and naming what is wrong with it."""

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import Any

from wheelcron._folder.job_file import JobFile
from wheelcron._jobs.naming import JobPacker
from wheelcron._model.errors import WheelcronError
from wheelcron._model.names import encoded_name
from wheelcron._model.options import OPTION_NAMES, OPTIONS, entry_options, options_of, shown
from wheelcron._schedule.calendars.calendar import Calendar
from wheelcron._schedule.packing import is_native, pack, pack_instants, source_of
from wheelcron._schedule.zones import zone_name

_SETTINGS = ("schedule", "tz", "tenant", *OPTION_NAMES)
_OTHER_WORDS = {
    **dict.fromkeys(("cron", "crontab", "interval"), "schedule"),
    **dict.fromkeys(("timezone", "time_zone", "tzinfo", "zone"), "tz"),
    **dict.fromkeys(("retry", "max_retries"), "retries"),
    **dict.fromkeys(("time_limit", "timeout_seconds"), "timeout"),
    "start_date": "start",
    "end_date": "end",
}
_NOT_SETTINGS = {
    "id": "the id is the file's path in the folder",
    "args": "run takes only its context",
    "kwargs": "run takes only its context",
    "enabled": "to switch a job off, start its file's name with _",
    "paused": "to switch a job off, start its file's name with _",
}


def read_job(id: str, path: Path, module: ModuleType, own_parser: bool) -> JobFile | list[str]:
    """The job that an imported file declares, or everything that is wrong with it."""
    given = {name: value for name, value in vars(module).items() if _is_setting(name, value)}
    misspelt = dict(_misspellings(path, module, given))
    faults = [*misspelt.values(), *_faults_of_run(module)]

    def checked(check: Callable[..., Any], *values: object) -> Any:
        try:
            return check(*values)
        except WheelcronError as error:
            faults.append(str(error))

    for name, example in (("schedule", "0 6 * * *"), ("tz", "Europe/Berlin")):
        if name not in given and name not in misspelt:
            faults.append(f'it has no {name}; add a line such as {name} = "{example}"')
    checked(encoded_name, "its id", id)
    zone = checked(zone_name, given.get("tz", "UTC")) or "UTC"
    packed = checked(_pack, given.get("schedule", "@daily"), zone, id, own_parser)
    if (tenant := given.get("tenant")) is not None:
        checked(encoded_name, "tenant", tenant)
    options = {name: given[name] for name in OPTION_NAMES if name in given}
    calendar = options.get("calendar") if isinstance(options.get("calendar"), Calendar) else None
    if calendar:
        options["calendar"] = calendar.name
    sound = [checked(_check_option, name, value) for name, value in options.items()]
    if all(sound):
        checked(entry_options, options)
    checked(JobPacker().refer_to_wrappers, options.get("wrappers", ()))
    if faults:
        return faults
    summary = inspect.cleandoc(module.__doc__ or module.run.__doc__ or "").partition("\n")[0]
    _, zone = source_of(packed)  # the schedule may name its own
    return JobFile(
        id=id,
        path=path,
        job=f"{module.__name__}:run",
        summary=summary,
        schedule=given["schedule"],
        tz=zone,
        tenant=None if tenant is None else encoded_name("tenant", tenant).decode(),
        options=MappingProxyType(dict(_in_usual_form(options))),
        _packed=packed,
        _calendar=calendar,
    )


def _check_option(name: str, value: object) -> bool:
    """By itself, so that each faulty one is named."""
    if name in OPTIONS and (value is not None or OPTIONS[name].default is not None):
        OPTIONS[name].kind.check(name, value)
    return True


def _is_setting(name: str, value: object) -> bool:
    """`from asyncio import timeout` and `def start()` set no option."""
    if name not in _SETTINGS or inspect.ismodule(value):
        return False
    return name == "wrappers" or not (inspect.isclass(value) or inspect.isroutine(value))


def _pack(schedule: object, zone: str, id: str, own_parser: bool) -> bytes:
    items = schedule if isinstance(schedule, (list, tuple)) else [schedule]
    parsed = own_parser and any(isinstance(item, str) for item in items)
    if parsed or any(not is_native(item) and hasattr(item, "next") for item in items):
        return pack_instants((), zone, 0)
    return pack(schedule, zone, id)


def _in_usual_form(given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Such as a duration in seconds. A time keeps its zone."""
    usual = shown(options_of(entry_options(given))) | {"wrappers": tuple(given.get("wrappers", ()))}
    return ((name, v if isinstance(v, datetime) else usual[name]) for name, v in given.items())


def _faults_of_run(module: ModuleType) -> Iterator[str]:
    run = getattr(module, "run", None)
    if run is None:
        yield "it has no run; add def run(ctx), or start the file's name with _ if it is not a job"
    elif not callable(run):
        yield f"run must be a function, not {type(run).__name__}"
    elif inspect.isgeneratorfunction(run) or inspect.isasyncgenfunction(run):
        yield "run has a yield, so calling it would run nothing"
    else:
        try:
            # A decorator may supply arguments, so what counts is the outermost signature.
            inspect.signature(run, follow_wrapped=False).bind(None)
        except TypeError:
            yield "run must take one argument, its context: def run(ctx)"
        except ValueError:  # compiled code with no signature
            return


def _misspellings(
    path: Path, module: ModuleType, given: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """A name that the file sets and never reads can only have been meant for wheelcron."""
    tree = ast.parse(path.read_bytes())
    for node in tree.body:
        match node:
            case ast.AnnAssign(target=ast.Name(name), value=None) if name in _SETTINGS:
                if name not in vars(module):
                    yield name, f"line {node.lineno}: a colon sets nothing; write {name} = ..."
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
    for name in dict.fromkeys(node.id for node in names):
        if name in read or name in given or name[0] == "_" or name not in vars(module):
            continue
        if name in _NOT_SETTINGS:
            yield name, f"a job file cannot set {name}: {_NOT_SETTINGS[name]}"
        elif name == "wrapper" or not callable(vars(module)[name]):
            close = get_close_matches(name.lower(), _SETTINGS, 1, cutoff=0.8)
            meant = _OTHER_WORDS.get(name.lower()) or (close[0] if close else None)
            if meant and meant not in given:
                hint = f"did you mean {meant!r}? If not, call it _{name}"
                yield meant, f"unknown option {name!r}; {hint}"
