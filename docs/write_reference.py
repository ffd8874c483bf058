"""Writes docs/reference/ from the source. With --check, it only says which pages are out of date.

The pages are committed, so that a git host shows them. These are their sources:

- a public name's docstring, and the strings that stand under a class's fields;
- a module's docstring, from its first `## ` heading on;
- the tables of options, settings and outcomes, and the commands with their flags.

Docstrings are Markdown. `[A heading]` or `[words][A heading]` links to a heading of any page, and
the name of a public class links to it.
"""

import ast
import dataclasses
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer

import wheelcron
from wheelcron import django, export, sentry, testing, web
from wheelcron._api.handle import Handle
from wheelcron._cli.app import COMMANDS, app
from wheelcron._model import options, settings, tenants

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- `make reference` writes this page from the source. Edit the docstrings. -->"
FENCE = r"```.*?```"
SHARED_FLAGS = ("--store", "--namespace")
PUBLIC_KINDS = {"Handle": "Client", "FakeContext": "JobContext"}  # for private types of results
CALLS_INTRO = """A Scheduler, Client, AsyncClient or FakeScheduler has these calls, and so does a
job's `current().scheduler`.

A duration is seconds or a `timedelta`, of up to 100 years. A datetime must be aware. A bad value
raises OptionError. An id that no entry has raises UnknownEntryError, unless the call says
otherwise. An unknown tenant is never an error."""
RECORDS_INTRO = """Records are frozen copies, and their datetimes are UTC.

The public names are those in this reference. Any other may change in any release."""


def pages() -> dict[str, list[str]]:
    """Each page's title, and then its parts."""
    found = {
        "scheduler": [
            "Scheduler and clients",
            *public(wheelcron, "Scheduler"),
            "## Scheduler settings",
            *table(settings.SETTINGS, settings.Settings),
            *public(wheelcron, "Client AsyncClient"),
        ],
        "calls": ["Calls that edit and read", CALLS_INTRO, *methods(Handle, "## ")],
        "options": [
            "Options",
            "## Entry options",
            "`add`, `update`, NewEntry and a job file take these. Durations are seconds.",
            *table(entry_options(), options.EntryOptions),
            "## Tenant settings",
            *table(tenants.PLAN_FIELDS, tenants.ThrottleSettings, tenants.PlanSettings),
        ],
        "schedules": [
            "Schedules",
            *topics("_schedule _schedule.cron _schedule.dialects _schedule.recurrence"),
            *topics("_schedule.zones _schedule.calendars"),
            *public(wheelcron, "parse Schedule Calendar"),
        ],
        "jobs": [
            "Jobs",
            *public(wheelcron, "current JobContext Retry Abandon Interrupted"),
            *topics("_jobs _folder"),
            *public(wheelcron, "discover JobFile JobGroup"),
        ],
        "workers": ["Workers", *topics("_runtime.supervisor _runtime.template _runtime.worker")],
        "stores": [
            "Stores",
            *topics("_store _store.replica _engine.allotments _store.drivers.sqlite"),
            *topics("_store.drivers.postgres _store.drivers.joined _store.caller"),
            *topics("_store.caller.transfer"),
        ],
        "singletons": ["Singletons", *topics("_redis")],
        "dashboard": ["The dashboard", *public(web, "dashboard"), *topics("web.dashboards")],
        "integrations": [
            "Integrations",
            *topics("django django._beat"),
            *public(django),
            *topics("_api _integrations.pyinstaller _api.observers"),
            *public(sentry),
        ],
        "testing": ["Testing", *public(testing)],
        "exports": [
            "Exports",
            *topics("export export.cloudflare export.vercel export.deno export.kubernetes"),
            *public(web, "triggers"),
            *public(export),
        ],
        "command-line": ["The command line", *topics("_cli"), *commands()],
    }
    placed = re.findall(r"^## `(\w+)", "\n".join(map("\n".join, found.values())), re.MULTILINE)
    rest = sorted({*wheelcron.__all__} - {*placed}, key=lambda name: (name.endswith("Error"), name))
    records = ["Records and errors", RECORDS_INTRO, *public(wheelcron, " ".join(rest))]
    return found | {"records": records}


def topics(modules: str) -> Iterator[str]:
    for name in modules.split():
        _, heading, text = (import_module(f"wheelcron.{name}").__doc__ or "").partition("\n## ")
        if not heading:
            sys.exit(f"the docstring of wheelcron.{name} has no heading")
        yield f"## {text.strip()}"


def public(module: Any, names: str = "") -> Iterator[str]:
    for name in names.split() or module.__all__:
        thing, path = getattr(module, name), f"{module.__name__}.{name}"
        if not inspect.isclass(thing):
            yield from (f"## `{name}()`", signature(path, thing), doc(thing))
            continue
        yield f"## `{name}`"
        if is_made_by_users(thing):
            yield signature(path, thing)
        yield doc(thing)
        if issubclass(thing, BaseException):
            yield f"It derives from {' and '.join(f'`{b.__name__}`' for b in thing.__bases__)}."
        elif fields := "\n".join(field_lines(thing)):
            yield fields
        yield from methods(thing, "### ", f"{name}.")


def is_made_by_users(kind: type) -> bool:
    """The constructors of records and errors would only repeat their fields."""
    if dataclasses.is_dataclass(kind) and kind.__dataclass_params__.init:
        return False
    is_error = issubclass(kind, (wheelcron.WheelcronError, wheelcron.Interrupted))
    is_handed_out = kind in (wheelcron.JobGroup, wheelcron.Page, export.Project)
    return inspect.isfunction(vars(kind).get("__init__")) and not (is_error or is_handed_out)


def methods(kind: type, level: str, prefix: str = "") -> Iterator[str]:
    """Its own, and those of private base classes. The calls of Handle have a page to themselves."""
    bases = [b for b in kind.__mro__ if b.__module__.startswith("wheelcron") and b is not Handle]
    bases = [kind, *(b for b in bases[1:] if b.__name__ not in wheelcron.__all__)]
    for name, member in {n: m for base in bases[::-1] for n, m in vars(base).items()}.items():
        is_awaited_call = kind is wheelcron.AsyncClient and name in vars(Handle)
        if name.startswith("_") or (
            is_awaited_call and member.__doc__ == vars(Handle)[name].__doc__
        ):
            continue
        if isinstance(member, property):
            yield from (f"{level}`{prefix}{name}`", doc(member))
        elif inspect.isroutine(member):
            yield from (f"{level}`{prefix}{name}()`", signature(name, member), doc(member))


def doc(thing: Any) -> str:
    if not thing.__doc__:
        sys.exit(f"{thing} has no docstring")
    return inspect.cleandoc(thing.__doc__)


def signature(name: str, function: Any) -> str:
    full = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in full.parameters.values() if p.name != "self"]
    text = f"{name}{inspect.Signature(bare)}"
    returns = full.return_annotation
    if returns not in (full.empty, None, "None") and not inspect.isclass(function):
        written = returns if isinstance(returns, str) else inspect.formatannotation(returns)
        written = re.sub(r"\b(\w+\.)+(?=\w)|~", "", written)
        text += f" -> {PUBLIC_KINDS.get(written, written)}"
    lines = re.findall(r".{1,88}(?:, |$)", text)
    return "```text\n" + "\n    ".join(line.rstrip() for line in lines) + "\n```"


def fields_of(kind: type) -> dict[str, tuple[str, str]]:
    """Each field's type as it is written, and the string under it."""
    source = Path(sys.modules[kind.__module__].__file__).read_text(encoding="utf-8")
    [definition] = (n for n in ast.parse(source).body if getattr(n, "name", "") == kind.__name__)
    found = {}
    for node, below in pairwise([*definition.body, None]):
        text = inspect.cleandoc(below.value.value) if isinstance(below, ast.Expr) else ""
        if isinstance(node, ast.AnnAssign):
            found[node.target.id] = ast.unparse(node.annotation).strip("'"), text
        elif isinstance(node, ast.Assign):
            found[node.targets[0].id] = "", text
    return found


def field_lines(kind: type) -> Iterator[str]:
    if issubclass(kind, Enum):
        texts = fields_of(kind)
        yield from (f"- `{member.value}`: {texts[member.name][1]}" for member in kind)
    elif dataclasses.is_dataclass(kind):
        for name, (written, text) in fields_of(kind).items():
            is_option = kind is wheelcron.Entry and name in options.OPTION_NAMES
            if not (name.startswith("_") or is_option):
                yield f"- `{name}: {written}`" + (f". {' '.join(text.split())}" if text else "")


def entry_options() -> dict[str, options.Option]:
    """With the defaults as users write them. `wrappers` is in no table: it goes with the job."""
    defaults, wrappers = options.shown(options.Options()), settings.SETTINGS["wrappers"]
    known = {name: each._replace(default=defaults[name]) for name, each in options.OPTIONS.items()}
    return {name: known.get(name) or wrappers._replace(help="") for name in options.OPTION_NAMES}


def table(rows: Mapping[str, options.Option], *documented: type) -> Iterator[str]:
    details = {name: text for kind in documented for name, (_, text) in fields_of(kind).items()}
    for name, (default, kind, help) in rows.items():
        yield f"### `{name}`"
        if default not in (None, ()):
            shown = f'`"{default}"`' if isinstance(default, str) else f"`{default}`"
            help += f" By default, {f'{default:g} s' if kind.unit == 'seconds' else shown}."
        yield f"{help}\n\n{details.get(name, '')}".strip()


def choices_in(hint: Any) -> list[str]:
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    if inspect.isclass(hint) and issubclass(hint, Enum):
        return [member.value for member in hint]
    return [choice for inner in get_args(hint) for choice in choices_in(inner)]


def commands() -> Iterator[str]:
    for name, command in typer.main.get_command(app).commands.items():
        usage, rows = [f"wheelcron {name}"], []
        parameters = inspect.signature(COMMANDS[name]).parameters
        for each in command.params:
            is_flag = each.opts[0].startswith("-")
            choices = "|".join(choices_in(parameters[each.name].annotation))
            value = each.metavar or choices or each.name.upper()
            value = "" if getattr(each, "is_flag", False) else value
            words = " ".join([", ".join(each.opts + each.secondary_opts), value]).strip()
            words = words if is_flag else value
            if each.required or not is_flag or each.opts[0] == "--store":
                usage.append(words if each.required else f"[{words}]")
            if each.opts[0] not in SHARED_FLAGS:
                default = f" By default, `{each.default}`." if each.default else ""
                cells = f"`{words}`", f"{each.help}{default}", each.envvar or ""
                rows.append(" | ".join(["", *(c.replace("|", r"\|") for c in cells), ""]).strip())
        yield from (f"## `wheelcron {name}`", f"```text\n{' '.join(usage)}\n```", command.help)
        if rows:
            yield "\n".join(["| Argument | Meaning | Variable |", "|---|---|---|", *rows])


def anchor(heading: str) -> str:
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def linked(part: str, page: str, targets: Mapping[str, tuple[str, str]], subject: str) -> str:
    classes, seen = "|".join(n for n in (*wheelcron.__all__, "FakeScheduler") if n.isalpha()), set()

    def link(words: str, heading: str) -> str:
        if not (target := targets.get(heading) or targets.get(heading[0].upper() + heading[1:])):
            sys.exit(f"{page}: no page has the heading {heading!r}")
        other, fragment = target
        return f"[{words}]({'' if other == page else f'{other}.md'}#{fragment})"

    def replace(found: re.Match[str]) -> str:
        if found["words"]:
            return link(found["words"], " ".join((found["heading"] or found["words"]).split()))
        if not (name := found["name"]):
            return found[0]
        is_first = name not in {subject, *seen}
        seen.add(name)
        return link(f"`{name}`", f"`{name}`") if is_first else f"`{name}`"

    # A word that begins a sentence, such as "Run", may be no name.
    pattern = (
        rf"{FENCE}|^#[^\n]*|`[^`]*`|\[[^\]]*\]\([^)]*\)"
        r"|\[(?P<words>[^\]]+)\](?:\[(?P<heading>[^\]]+)\])?"
        rf"|(?:(?<=[\w,]\s)(?=[A-Z])|\b(?=[A-Z][a-z]+[A-Z]))(?P<name>{classes})\b"
    )
    return re.sub(pattern, replace, part, flags=re.DOTALL | re.MULTILINE)


def texts() -> Iterator[tuple[Path, str]]:
    parts_of = {page: [f"# {title}", *parts] for page, (title, *parts) in pages().items()}
    targets: dict[str, tuple[str, str]] = {}
    for page, parts in parts_of.items():
        prose = re.sub(FENCE, "", "\n".join(parts), flags=re.DOTALL)
        for heading in re.findall(r"^#+ (.*)", prose, re.MULTILINE):
            targets.setdefault(heading, (page, anchor(heading)))
    for page, parts in parts_of.items():
        done, subject = [NOTICE], ""
        for part in parts:
            subject = found[1] if (found := re.match(r"## `?(\w+)", part)) else subject
            done.append(linked(part, page, targets, subject))
        yield FOLDER / f"{page}.md", "\n\n".join(done) + "\n"


def main() -> None:
    stale = {
        path: text
        for path, text in texts()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    }
    if stale and "--check" in sys.argv:
        sys.exit(f"run `make reference`; out of date: {', '.join(path.name for path in stale)}")
    for path, text in stale.items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
