"""What a newcomer writes first."""

import os
import threading

import pytest
import sample_jobs as jobs
from rigs import NEVER

import wheelcron

EVERY_KIND = """
import functools
from dataclasses import dataclass

GREETING = "hello"

@dataclass
class Invoice:
    number: int

    def send(self):
        print("method", self.number)

    def __call__(self):
        print("object", self.number)

def shout(text):
    return text.upper()

def function(name, end=""):
    print(shout(GREETING), name + end)

def closure_of(number):
    def closure():
        print("closure", number)
    return closure

async def coroutine(invoice):
    print("async", invoice, isinstance(invoice, Invoice))

def main():
    scheduler = wheelcron.Scheduler(2)
    scheduler.add(NOW, function, args=("Ada",), kwargs={"end": "!"})
    scheduler.add(NOW, "__main__:function", args=["path"])
    scheduler.add(NOW, functools.partial(function, "partial"))
    scheduler.add(NOW, lambda: print("lambda", wheelcron.current().entry_id), id="mine")
    scheduler.add(NOW, closure_of(1))
    scheduler.add(NOW, closure_of(2))
    scheduler.add(NOW, Invoice(3).send)
    scheduler.add(NOW, Invoice(4))
    scheduler.add(NOW, coroutine, args=(Invoice(5),))
    with scheduler:
        while scheduler.stats().entries:
            time.sleep(0.01)

print("top", flush=True)
"""
PRINTED = [
    "HELLO Ada!",
    "HELLO partial",
    "HELLO path",
    "async Invoice(number=5) True",
    "closure 1",
    "closure 2",
    "lambda mine",
    "method 3",
    "object 4",
    "top",
]


@pytest.mark.parametrize(
    ("ending", "name", "words"),
    [
        ("main()", "main.py", []),
        ("if __name__ == '__main__':\n    main()", "main.py", []),
        ("main()", "my script-1.0.py", []),
        ("main()", "unused.py", ["-c", ...]),
        ("main()", "app/cron.py", ["-m", "app.cron"]),
        ("main()", "app/__main__.py", ["-m", "app"]),
    ],
)
def test_every_kind_of_job_runs_however_the_script_is_started(script, ending, name, words):
    assert sorted(script(EVERY_KIND + ending, *words, name=name).finish()) == PRINTED


def test_print_shows_while_the_job_runs(script):
    source = """
    scheduler = wheelcron.Scheduler(1)
    scheduler.add(NOW, lambda: (print("working"), time.sleep(1000)))
    scheduler.run()
    """
    assert script(source).lines("out", 1) == ["working"]


def test_a_failure_shows_the_scripts_own_lines_with_no_set_up(script):
    source = """
    def divide(by):
        return [1 / by for _ in "x"]

    scheduler = wheelcron.Scheduler(1)
    scheduler.add(NOW, lambda: divide(0), id="sums")
    scheduler.subscribe(lambda run: scheduler.stop())
    scheduler.run()
    """
    program = script(source)
    program.finish(quietly=False)
    line = program.source.splitlines().index("def divide(by):") + 2
    assert program.errors.startswith("run sums@")
    assert (
        f'File "{program.path("main.py")}", line {line}, in divide\n    return [' in program.errors
    )
    assert "ZeroDivisionError" in program.errors
    assert "wheelcron/" not in program.errors


def test_globals_are_copied_at_add(script):
    source = """
    def show():
        print(number, items)

    def early():
        late()

    scheduler = wheelcron.Scheduler(1)
    items = []
    for number in range(3):
        items.append(number)
        scheduler.add(NOW, show)
        scheduler.add(NOW, lambda: print(number))
    scheduler.add(NOW, early)
    late = print
    with scheduler:
        while scheduler.stats().entries:
            time.sleep(0.01)
    """
    program = script(source)
    lines = program.finish(quietly=False)
    assert sorted(lines) == ["0", "0 [0]", "1", "1 [0, 1]", "2", "2 [0, 1, 2]"]
    assert "'late' is not defined\nThis function was copied at `add`" in program.errors


def test_a_scripts_cached_functions_and_new_types_are_copied(script):
    source = """
    import functools, typing

    Cents = typing.NewType("Cents", int)

    @functools.cache
    def fibonacci(n: Cents):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    scheduler = wheelcron.Scheduler(1)
    scheduler.add(NOW, lambda: print(fibonacci(Cents(80)), fibonacci.cache_info().misses))
    scheduler.subscribe(lambda run: scheduler.stop())
    scheduler.run()
    """
    assert script(source).finish() == ["23416728348467685 81"]


def test_what_a_worker_would_look_for_in_the_script_is_refused_at_add(script):
    source = """
    class Missing:
        def __reduce__(self):
            return "MISSING"

    MISSING = Missing()
    try:
        wheelcron.Scheduler(1).add(NOW, lambda: MISSING)
    except wheelcron.JobError as error:
        print(error)
    """
    assert "it uses `MISSING` (MISSING can only be imported" in script(source).finish()[0]


def test_a_copy_uses_its_workers_own_random_numbers_and_environment(script):
    source = """
    from os import environ
    from random import randint, random

    scheduler = wheelcron.Scheduler(1, max_runs_per_worker=1)
    for _ in range(2):
        scheduler.add(NOW, lambda: print(environ["MODE"], random(), randint(0, 2**64), sep="\\n"))
    environ["MODE"] = "live"
    with scheduler:
        while scheduler.stats().entries:
            time.sleep(0.01)
    """
    lines = script(source).finish()
    assert lines[::3] == ["live", "live"]
    assert len(set(lines)) == 5


def test_a_jobs_module_may_make_a_scheduler_and_add_to_it(script, project):
    module = """
    import datetime, wheelcron
    scheduler = wheelcron.Scheduler(1)
    def job():
        print("ran")
    scheduler.add(datetime.datetime.now(datetime.UTC), job)
    scheduler.subscribe(lambda run: scheduler.stop())
    """
    project.write({"tasks.py": module})
    assert script("import tasks\ntasks.scheduler.run()").finish() == ["ran"]


@pytest.mark.parametrize("call", ["s.start()", "s.run()", "with s: pass"])
def test_a_jobs_module_that_starts_a_scheduler_is_named(rig, project, monkeypatch, call):
    source = "import os, wheelcron\ndef job(): pass\ns = wheelcron.Scheduler(1)\n"
    project.write({"eager.py": f"{source}if os.getpid() != {os.getpid()}:\n {call}"})
    monkeypatch.syspath_prepend(project.root)
    error = rig().once("eager:job").error
    assert "the module 'eager' calls" in error
    assert "if __name__ == '__main__'" in error


def test_workers_have_the_callers_surroundings_as_of_the_start(script):
    source = """
    scheduler = wheelcron.Scheduler(1)
    scheduler.add(
        NOW, lambda: print(os.environ["MODE"], os.listdir(), sys.argv[1:], sys.flags.optimize)
    )
    scheduler.subscribe(lambda run: scheduler.stop())
    scheduler.entries()
    os.environ["MODE"] = "live"
    os.makedirs("data/inside")
    os.chdir("data")
    scheduler.run()
    """
    assert script(source, "-O", "main.py", "-v").finish() == ["live ['inside'] ['-v'] 1"]


def test_a_deleted_working_directory_and_odd_entries_in_the_path(script):
    source = """
    sys.path += ["", None, "__editable__.shop.finder.__path_hook__"]
    os.mkdir("release")
    os.chdir("release")
    os.rmdir("../release")
    scheduler = wheelcron.Scheduler(1)
    scheduler.add(NOW, lambda: print(sys.path[-1]))
    scheduler.subscribe(lambda run: scheduler.stop())
    scheduler.run()
    """
    assert script(source).finish() == ["__editable__.shop.finder.__path_hook__"]


def test_what_cannot_be_sent_is_refused_at_add_by_name():
    scheduler, lock = wheelcron.Scheduler(1), threading.Lock()

    def locked():
        with lock:
            pass

    def generator():
        yield

    for job, how, message in [
        (lambda: locked(), {}, r"it uses `lock` \(cannot pickle.*context= factory"),
        (lambda: scheduler.stop(), {}, r"`scheduler` \(a Scheduler works only in the process"),
        (jobs.nothing, {"args": (1, lock)}, r"args\[1\] cannot be sent.*Pass plain data"),
        (jobs.nothing, {"kwargs": {"db": lock}}, r"kwargs\['db'\] cannot be sent"),
        (jobs.nothing, {"args": "acme"}, r"write args=\(value,\)"),
        (jobs.nothing, {"args": (bytes(2**20),)}, "the limit is 1 MiB"),
        (None, {}, "without calling it"),
        (generator, {}, "has a yield"),
        ("sample_jobs", {}, "must be written as 'module:function'"),
        ("sample_jobs:absent", {}, "cannot be imported"),
    ]:
        with pytest.raises(wheelcron.JobError, match=message):
            scheduler.add(NEVER, job, **how)
