"""`update`, `count`, `add --if-exists`, and the filters and pages of `list`."""

import json
from datetime import UTC, datetime

import pytest

import wheelcron

STORE = "sqlite:///schedules.db"


@pytest.fixture
def client(project):
    project.variables["WHEELCRON_STORE"] = STORE
    with wheelcron.Client(STORE) as client:
        client.add("0 9 * * *", "tasks:send", id="a", tz="Asia/Tokyo", retries=2, isolated=True)
        yield client


def test_update_changes_only_what_is_given(project, client):
    words = "update", "a", "--schedule", "2100-01-01T09:00", "--args", "[1]", "--no-isolated"
    done = project.call(*words, "--if-version", 1, env={"WHEELCRON_TZ": "Europe/Berlin"})
    assert done.stderr == "Updated 'a', which is at version 2.\n"
    entry = client.entry("a")
    assert (entry.next, entry.tz) == (datetime(2100, 1, 1, tzinfo=UTC), "Asia/Tokyo")
    assert (entry.args, entry.retries, entry.isolated) == ((1,), 2, False)
    assert "Nothing changed" in project.call("update", "a", "--retries", 2).stderr
    project.call("update", "a", "--reset", "retries", "--reset", "args", "--job", "tasks.other")
    entry = client.entry("a")
    assert (entry.args, entry.retries, entry.job) == ((), 0, "tasks:other")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("update a", "needs something to change"),
        ("update b --retries 1", "no entry has the id 'b'"),
        ("update a --retries 1 --if-version 5", "is at version 1, not 5"),
        ("update a --retries 1 --reset retries", "both given and reset"),
        ("update a --reset job", "--reset must be one of"),
        ("add @daily a:b --id a --if-exists error", "has the id 'a' already"),
        ("list --after nonsense", "must be the .cursor"),
    ],
)
def test_a_mistake_changes_nothing(project, client, words, cause):
    assert cause in project.refusal(*words.split())
    assert client.entry("a").version == 1


def test_add_can_keep_an_entry(project, client):
    done = project.call("add", "@daily", "a:b", "--id", "a", "--if-exists", "keep")
    assert ("Nothing was added" in done.stderr, client.entry("a").version) == (True, 1)


def test_list_pages_and_filters_and_count_counts(project, client):
    client.add_many(wheelcron.NewEntry("@daily", "a:b", id=f"e{n}", tenant=n % 2) for n in range(5))
    client.pause("e3")

    def listed(*words):
        done = project.call("list", "--json", *words)
        return [row["id"] for row in json.loads(done.stdout)], done.stderr.split()[-2:]

    first, onward = listed("--prefix", "e", "--order", "id", "-n", 3)
    assert first == ["e0", "e1", "e2"]
    assert listed("--prefix", "e", "-n", 3, *onward) == (["e3", "e4"], [])
    assert listed("--paused") == (["e3"], [])
    assert listed("--no-paused", "--no-failing", "--tenant", 1) == (["e1"], [])
    assert project.call("count").stdout == "6\n"
    assert project.call("count", "--tenant", 1).stdout == "2\n"
