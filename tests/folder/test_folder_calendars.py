"""Job files with calendars."""

from datetime import UTC, datetime

import pytest

from wheelcron import FolderError, discover
from wheelcron.testing import FakeScheduler

NOW = datetime(2027, 1, 4, tzinfo=UTC)
LAST_WORKING_DAY = datetime(2027, 1, 29, 9, tzinfo=UTC)


def source(calendar):
    settings = f"schedule = '0 9 L * *'\ntz = 'UTC'\nroll = 'backward'\ncalendar = {calendar}\n"
    return f"from wheelcron import Calendar\n{settings}def run(ctx): pass\n"


def test_a_file_holds_a_calendar_or_names_one(project):
    project.write(
        {"jobs/a.py": source("Calendar('de', holidays='DE')"), "jobs/b.py": source("'de'")}
    )
    held, _ = discover("jobs")
    assert (held.next(NOW), held.options["calendar"]) == (LAST_WORKING_DAY, "de")
    assert "previous open day" in held.describe()
    entries = FakeScheduler(NOW).load("jobs").list()
    assert [entry.next for entry in entries] == [LAST_WORKING_DAY] * 2


def test_faulty_calendars_are_named_by_file(project):
    calendars = {"a": "Calendar('c', weekend=[])", "b": "Calendar('c')", "c": "'other'"}
    project.write({f"jobs/{id}.py": source(text) for id, text in calendars.items()})
    scheduler = FakeScheduler(NOW)
    with pytest.raises(FolderError, match=r"(?s)a\.py.*other days.*c\.py.*no calendar 'other'"):
        scheduler.load("jobs")
    assert not scheduler.calendars()
