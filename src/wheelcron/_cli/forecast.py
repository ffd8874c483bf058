"""`forecast`: how many occurrences are coming, and when they crowd together."""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from wheelcron._api.handle import Handle
from wheelcron._api.prediction import LONGEST_DAYS, TOLERATED_SECONDS, Prediction
from wheelcron._cli.output import Cell, data, note, table, to_json
from wheelcron._cli.parameters import (
    NAMESPACE,
    AsJson,
    Folder,
    Namespace,
    OptionalStore,
    Zone,
    moment,
    seconds,
)
from wheelcron._cli.sources import inventory, open_client, required_folder, source_store
from wheelcron._model.checks import duration
from wheelcron._model.errors import OptionError, SchedulerError
from wheelcron._model.records import Forecast
from wheelcron._model.wording import advice, counted, length_of, remedy, schedule_text
from wheelcron._schedule.zones import zone_of

_MOST_ROWS = 24
_LAST_YEAR = datetime(9999, 1, 1, tzinfo=UTC)
_ROUND_ROWS = [timedelta(minutes=n) for n in (1, 5, 10, 15, 30, 60, 120, 240, 360, 720)]
_DAY = timedelta(days=1)
_LONGEST_PREDICTION = LONGEST_DAYS * _DAY
_NO_POOL = "No replica is firing. Give --workers to see how late a pool would start these runs."
_EIGHTHS = " ▏▎▍▌▋▊▉"


def forecast(
    invocation: typer.Context,
    folder: Folder = None,
    store: OptionalStore = None,
    namespace: Namespace = NAMESPACE,
    start: Annotated[
        str | None, typer.Option(help="Start here and not now.", metavar="TIME")
    ] = None,
    span: Annotated[
        float, typer.Option(help="How far to look.", parser=seconds, metavar="DURATION")
    ] = "24h",  # type: ignore[assignment]
    step: Annotated[
        float, typer.Option(help="How finely to count.", parser=seconds, metavar="DURATION")
    ] = "1m",  # type: ignore[assignment]
    workers: Annotated[
        int | None, typer.Option(help="Predict for so many workers in all, not for the replicas'.")
    ] = None,
    lateness: Annotated[
        float, typer.Option(help="How late a run may start.", parser=seconds, metavar="DURATION")
    ] = f"{TOLERATED_SECONDS}s",  # type: ignore[assignment]
    tz: Zone = "UTC",
    as_json: AsJson = False,
) -> None:
    """Chart the coming occurrences of a folder or a store, and say how late they will start."""
    zone = zone_of(tz)
    length = timedelta(milliseconds=duration("--span", span))
    duration("--lateness", lateness)
    if not length:
        raise OptionError("--span must be more than 0 seconds")
    if start:
        opens = moment("--start", start, tz)
    else:
        opens = datetime.now(UTC).replace(second=0, microsecond=0)
    if not (opens.year > 1 and length < _LAST_YEAR - opens):
        raise OptionError("the forecast would run off the end of the calendar")
    with _opened(folder, source_store(invocation, store), namespace) as handle:
        found = handle.forecast(opens, opens + length, step)
        prediction = _predict(handle, opens, min(length, _LONGEST_PREDICTION), workers)
    if as_json:
        predicted = prediction and _plain(prediction, lateness)
        step = found.step.total_seconds()
        data(to_json({**asdict(found), "step": step, "prediction": predicted}))
    elif found.peaks:
        _show(found, length, zone)
        words = prediction.describe(zone, lateness) if prediction else _NO_POOL
        if prediction and length > _LONGEST_PREDICTION:
            words += f" That is of the first {LONGEST_DAYS} days."
        data("\n" + textwrap.fill(words, 80, break_long_words=False, break_on_hyphens=False))
    else:
        note(f"Nothing is due in the {length_of(span)} from {opens.astimezone(zone):%F %R} {tz}.")


@contextmanager
def _opened(folder: Path | None, store: str | None, namespace: str) -> Iterator[Handle]:
    if store:
        with open_client(store, namespace) as client:
            yield client
        return
    from wheelcron.testing import FakeScheduler

    folder = folder or required_folder()
    inventory(folder)
    # It never advances, so nothing runs. Naming a Redis only lets it take singleton jobs.
    scheduler = FakeScheduler(redis="")
    with redirect_stdout(sys.stderr):
        scheduler.load(folder)
    yield scheduler


def _predict(
    handle: Handle, opens: datetime, length: timedelta, workers: int | None
) -> Prediction | None:
    try:
        return handle.predict(opens, opens + length, workers)
    except SchedulerError:  # no replica is firing
        return None


def _plain(prediction: Prediction, lateness: float) -> dict[str, object]:
    public = {name: value for name, value in asdict(prediction).items() if name[0] != "_"}
    return {**public, "workers_needed": prediction.workers_needed(lateness)}


def _show(found: Forecast, length: timedelta, zone: tzinfo) -> None:
    step = length_of(found.step.total_seconds())
    form = "%a %F %T" if found.step % timedelta(minutes=1) or found.start.second else "%a %F %R"
    total = counted(sum(found.counts), "occurrence")
    data(f"{total} in {length_of(length.total_seconds())}; times are in {zone}\n")
    table(("From", "Due", f"Most in {step}", ""), _chart(found, zone, form))
    data("")
    table(
        ("Busiest", "Due", "Schedule", "Zone", "Share", "To spread it"), _peaks(found, zone, form)
    )
    if hint := advice(found):
        data("\n" + textwrap.fill(hint, 80))


def _chart(found: Forecast, zone: tzinfo, form: str) -> Iterator[tuple[Cell, ...]]:
    width = min(max(shutil.get_terminal_size().columns - 56, 10), 60)
    least = found.step * -(-len(found.counts) // _MOST_ROWS)
    rows = [*_ROUND_ROWS, _DAY * -(-least // _DAY)]
    row = next((row for row in rows if row >= least and not row % found.step), least)
    midnight = found.start.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
    steps = {found.start + n * found.step: count for n, count in enumerate(found.counts)}
    for _, group in groupby(steps, lambda time: (time - midnight) // row):
        times = list(group)
        counts = [steps[time] for time in times]
        opens = times[0].astimezone(zone)
        bar = _bar(-(-max(counts) * width * 8 // found.peaks[0].count))
        yield f"{opens:{form}}", f"{sum(counts):,}", f"{max(counts):,}", (bar, "cyan")


def _bar(eighths: int) -> str:
    if not sys.stdout.encoding.lower().startswith("utf"):
        return "#" * -(-eighths // 8)
    return ("█" * (eighths // 8) + _EIGHTHS[eighths % 8]).rstrip()


def _peaks(found: Forecast, zone: tzinfo, form: str) -> Iterator[tuple[Cell, ...]]:
    for peak in found.peaks:
        heading = f"{peak.at.astimezone(zone):{form}}", f"{peak.count:,}"
        for share in peak.schedules[:3]:
            where = share.tz or ("" if share.schedule is None else "several")
            yield *heading, schedule_text(share.schedule), where, f"{share.count:,}", remedy(share)
            heading = "", ""
