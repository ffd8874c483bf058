"""Data on stdout and remarks on stderr. Ids, tenants and tracebacks are shown only as text."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import date, datetime, timedelta
from itertools import starmap
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from wheelcron._model.errors import QuotaError
from wheelcron._model.records import Run
from wheelcron._model.wording import safe, safe_lines

# Rich measures every cell before it prints one, which takes about a millisecond a row.
_MOST_STYLED_ROWS = 500

Cell = str | tuple[str, str]  # the text, and perhaps a Rich style


def data(text: str) -> None:
    print(text, flush=True)


def note(text: str) -> None:
    print(safe_lines(text), file=sys.stderr, flush=True)


def report_error(error: Exception) -> None:
    # A KeyError's str() puts its message in quotes.
    text = str(error.args[0] if isinstance(error, KeyError) and error.args else error)
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, QuotaError):  # its own words are for the customer
        entry = f", entry {error.id!r}" if error.id else ""
        text = f"{error.quota} of the tenant {error.tenant!r}{entry}: {text}"
    message = Text.assemble(("error: ", "bold red"), safe_lines(text))
    Console(stderr=True).print(message, soft_wrap=True)


def clock_time(moment: datetime) -> str:
    return moment.isoformat(" ", "seconds")


def to_json(value: object) -> str:
    try:
        return json.dumps(value, default=_json_value, allow_nan=False)
    except ValueError:  # JSON has no NaN or Infinity, so they become text
        return json.dumps(json.loads(json.dumps(value, default=_json_value), parse_constant=str))


def json_array(items: Iterable[Mapping[str, Any]]) -> None:
    """One item on each line, written as it comes."""
    separator = "[\n"
    for item in items:
        sys.stdout.write(separator + to_json(item))
        separator = ",\n"
    data("[]" if separator == "[\n" else "\n]")


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Leaves out empty columns. Only a terminal gets wrapped lines, so that grep finds rows."""
    cells = [[_styled(cell) for cell in row] for row in rows]
    columns = {
        heading: column
        for heading, *column in zip(headings, *cells, strict=True)
        if any(text for text, _ in column)
    }
    if sys.stdout.isatty() and len(cells) <= _MOST_STYLED_ROWS:
        grid = Table(*(Column(each, overflow="fold") for each in columns), box=None, pad_edge=False)
        for row in zip(*columns.values(), strict=True):
            grid.add_row(*starmap(Text, row))
        Console().print(grid)
        return
    texts = [[heading, *(text for text, _ in column)] for heading, column in columns.items()]
    widths = [max(map(cell_len, column)) for column in texts]
    for line in zip(*texts, strict=True):
        print("  ".join(map(set_cell_size, line, widths)).rstrip())
    sys.stdout.flush()


def _styled(cell: Cell) -> tuple[str, str]:
    text, style = (cell, "") if isinstance(cell, str) else cell
    return safe(text), style


def _json_value(value: object) -> object:
    if isinstance(value, Run):
        return asdict(value)
    if isinstance(value, date):
        return value.isoformat()
    return f"@every {value.total_seconds():.15g}s" if isinstance(value, timedelta) else str(value)
