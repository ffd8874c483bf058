"""The endpoint gates a calendar, and a platform that has no endpoint refuses it."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from exporting import export, job

from wheelcron import Calendar
from wheelcron._model.errors import ExportError
from wheelcron.export.calls import is_due, is_exported
from wheelcron.web.occurrences import entry_for

YEAR = datetime.now(UTC).year + 1


def with_calendar(schedule, **options):
    named = job(schedule, "Europe/Berlin", calendar="de", **options)
    return replace(named, _calendar=Calendar("de", holidays="DE"))


@pytest.mark.parametrize("roll", ["skip", "forward", "backward"])
@pytest.mark.parametrize(
    "schedule",
    ["30 2 L * *", timedelta(hours=24), [datetime(YEAR, 3, n, 9, tzinfo=UTC) for n in (28, 31)]],
)
def test_triggers_cover_every_occurrence(schedule, roll):
    file, at = with_calendar(schedule, roll=roll), datetime(YEAR, 3, 20, tzinfo=UTC)
    for _ in range(12):
        if at := at and file.next(at):
            time = file._timetable().next_ms(int(at.timestamp() * 1000) - 86_400_000, 0)
            assert is_due(file, time)
            assert is_exported(file, time)
            assert "calendar" not in entry_for(file, time).options


def test_a_call_on_a_holiday_is_not_due():
    new_year = int(datetime(YEAR, 1, 1, 8, tzinfo=UTC).timestamp() * 1000)
    assert is_due(job("0 9 * * *", "Europe/Berlin"), new_year)
    assert not is_due(with_calendar("0 9 * * *"), new_year)


@pytest.mark.usefixtures("project")
def test_what_cannot_be_exported_is_refused():
    with pytest.raises(ExportError, match="its calendar is only a name"):
        export("vercel", job("0 9 * * *", calendar="de"))
    with pytest.raises(ExportError, match="it has a calendar"):
        export("kubernetes", with_calendar("0 9 * * *"), app="a", image="i")
