"""Jobs that are added by a decorator, in modules that workers import again."""

from textwrap import dedent

import pytest

from wheelcron import JobError, OptionError
from wheelcron.testing import FakeScheduler

APP = """
    import functools, sys, threading, wheelcron
    from datetime import UTC, datetime

    scheduler = wheelcron.Scheduler(1, store=sys.argv[1] or None)
    NOW = datetime.now(UTC)

    def returning_nothing(function):
        scheduler.add(NOW, function, id=function.__name__)

    def adding_a_wrapper(function):
        @functools.wraps(function)
        def wrapper():
            function("wrapped")
        scheduler.add(NOW, wrapper, id=function.__name__)
        return function

    @scheduler.job(NOW, args=["ours"])
    def ours(word):
        say(word)

    @returning_nothing
    def theirs():
        say("theirs")

    @adding_a_wrapper
    def wrapped(word):
        say(word)

    LOCK = threading.Lock()  # which cannot be copied

    def say(word):
        with LOCK:
            print(word, flush=True)

    def main():
        print(*sorted(entry.job for entry in scheduler.entries()), flush=True)
        ended = threading.Semaphore(0)
        scheduler.subscribe(lambda run: ended.release())
        with scheduler:
            for _ in range(3):
                ended.acquire()
"""


@pytest.mark.parametrize("store", ["", "sqlite:///s.db"])
def test_in_a_module_with_its_scheduler(script, tmp_path, store):
    (tmp_path / "app.py").write_text(dedent(APP))
    names, *said = script("import app; app.main()", "main.py", store).finish()
    assert (names, sorted(said)) == (
        "app:ours app:theirs app:wrapped",
        ["ours", "theirs", "wrapped"],
    )


def test_in_a_script_with_a_store(script):
    source = APP + "\n    if __name__ == '__main__':\n        main()\n"
    names, *said = script(source, "main.py", "sqlite:///s.db").finish()
    assert names == "main:ours main:theirs main:wrapped"
    assert sorted(said) == ["ours", "theirs", "wrapped"]


def test_a_scripts_function_has_the_names_that_are_defined_below_it(script):
    source = """
        scheduler = wheelcron.Scheduler(1)

        @scheduler.job(NOW)
        def greet():
            print(WORD)

        WORD = "hello"
        scheduler.subscribe(lambda run: scheduler.stop())
        scheduler.run()
    """
    assert script(source).finish() == ["hello"]


def test_two_functions_of_one_name_are_not_taken_for_each_other(tmp_path, monkeypatch):
    source = """
        from wheelcron.testing import FakeScheduler

        @FakeScheduler(store="sqlite:///s.db").job("@daily")
        def _(): pass

        def _(): pass
    """
    (tmp_path / "namesakes.py").write_text(dedent(source))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(JobError, match="has no import path"):
        __import__("namesakes")


def test_the_decorator_returns_its_function_and_replaces_nothing_unasked():
    scheduler = FakeScheduler()

    @scheduler.job("@hourly", id=7, retries=2)
    @scheduler.job("@daily")
    def job():
        return "called"

    assert job() == "called"
    assert {entry.id for entry in scheduler.entries()} == {"7", f"{__name__}:{job.__qualname__}"}
    assert scheduler.entry(7).retries == 2
    with pytest.raises(OptionError, match="give each an id="):
        scheduler.job("@weekly")(job)
    with pytest.raises(OptionError, match="job takes a schedule"):
        scheduler.job(job)


def test_a_dotted_path_is_a_job(rig):
    scheduler = rig()
    id = scheduler.add("@yearly", "os.path.basename", args=["a"], wrappers=["functools.cache"])
    entry = scheduler.entry(id)
    assert (entry.job, entry.wrappers) == ("os.path:basename", ("functools:cache",))
    scheduler.run_now(id)
    assert scheduler.ended()[0].outcome == "ok"
    with pytest.raises(JobError, match=r"'os\.path:nothing' cannot be imported"):
        scheduler.add("@yearly", "os.path.nothing")


def test_an_update_keeps_a_job_or_a_wrapper_that_was_copied(rig):
    scheduler = rig()

    def failing_with(word):
        def job(*more):
            raise ValueError(" ".join([word, *more]))

        return job

    id = scheduler.add("@yearly", failing_with("one"), wrappers=[lambda job: lambda: job("a")])
    edits = [{"job": failing_with("two")}, {"wrappers": None}]
    for count, (changes, text) in enumerate(zip(edits, ["two a", "two"], strict=True), 1):
        scheduler.run_now(scheduler.update(id, **changes).id)
        assert scheduler.ended(count)[-1].error.endswith(f"ValueError: {text}")
