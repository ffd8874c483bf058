"""Fills in the templates. Every value is escaped, and its invisible characters are spelt out."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse

from wheelcron._model.options import OPTIONS
from wheelcron._model.outcomes import FAILURES, Outcome
from wheelcron._model.waiting import CAUSES
from wheelcron._model.wording import (
    advice,
    cause_of,
    counted,
    length_of,
    remedy,
    safe,
    safe_lines,
    schedule_text,
    settings_in_words,
)
from wheelcron.web.dashboards.charts import spikes

_LONGEST_VALUE = 10_000  # characters


def render(name: str, /, **values: object) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(f"{name}.html").render(values, section=name))


def compile_templates() -> None:
    """It takes longer than any page, so no visitor should wait for it."""
    for name in _templates.list_templates(["html"]):
        _templates.get_template(name)


def _link(page: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{page}?{given}" if given else page


def _typed(text: str | None) -> Markup:
    """For a box, which must send back what was typed. It cannot hold a line break, though."""
    return escape("".join(safe(each) if each < " " else each for each in text or ""))


def _clipped(text: str) -> str:
    return text[:_LONGEST_VALUE] + "…" * (len(text) > _LONGEST_VALUE)


def _relative(moment: datetime, now: datetime) -> str:
    seconds = round((moment - now).total_seconds())
    if not seconds:
        return "now"
    return f"in {length_of(seconds)}" if seconds > 0 else f"{length_of(-seconds)} ago"


def _utc(moment: datetime, form: str = "%F %T") -> str:
    return f"{moment.astimezone(UTC):{form}}"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    finalize=lambda value: safe(value) if type(value) is str else value,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(link=_link, CAUSES=CAUSES, OPTIONS=OPTIONS, OUTCOMES=[*map(str, Outcome)])
_templates.filters.update(
    advice=advice,
    cause=cause_of,
    clipped=_clipped,
    counted=counted,
    failures=lambda usage: sum(getattr(usage, outcome) for outcome in FAILURES),
    json=lambda value: json.dumps(value, ensure_ascii=False),
    lines=lambda text: escape(safe_lines(text)),
    number="{:,}".format,
    plan=lambda tenant: settings_in_words(asdict(tenant)),
    relative=_relative,
    remedy=remedy,
    schedule_text=schedule_text,
    seconds=length_of,
    spikes=spikes,
    typed=_typed,
    utc=_utc,
)
