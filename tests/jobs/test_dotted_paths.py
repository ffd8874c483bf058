"""A job's path with no colon, which does not say where its module's name ends."""

import pytest

import wheelcron
from wheelcron.testing import FakeScheduler

FILES = {
    "dotted/__init__.py": "",
    "dotted/broken.py": "import dotted_dependency",
    "dotted/reports.py": """
        class Report:
            class Daily:
                send = staticmethod(lambda: "daily")

            send = staticmethod(lambda: "any")
    """,
}


@pytest.fixture
def fake(project, monkeypatch):
    project.write(FILES)
    monkeypatch.syspath_prepend(project.root)
    return FakeScheduler(store="sqlite:///never-opened.db")


@pytest.mark.parametrize(("path", "result"), [("Report", "any"), ("Report.Daily", "daily")])
def test_it_may_lead_through_classes(fake, path, result):
    fake.add("@daily", f"dotted.reports.{path}.send", id="a", keep_result=True)
    assert fake.wait(fake.run_now("a")).result == result


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("dotted.broken.Report.send", "No module named 'dotted_dependency'"),
        ("dotted.missing.send", "No module named 'dotted.missing'"),
        ("dotted_missing.reports.send", "No module named 'dotted_missing'"),
        ("dotted.reports.Report.Weekly.send", "has no attribute 'Weekly'"),
    ],
)
def test_a_wrong_one_is_refused_with_its_cause(fake, path, cause):
    with pytest.raises(wheelcron.JobError, match=cause):
        fake.add("@daily", path, id="a")
