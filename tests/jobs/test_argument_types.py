"""Arguments that JSON lacks come back as the same types, and stored data runs no code."""

import asyncio
import dataclasses
import json
import os
import subprocess
import sys
from collections import OrderedDict
from datetime import UTC, datetime, time
from http import HTTPStatus
from pathlib import Path, PurePosixPath, PureWindowsPath
from zoneinfo import ZoneInfo

import argument_types as types
import httpx
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.waiting import wait_for

from wheelcron import Client, JobError, Scheduler
from wheelcron._api.handle import service_of
from wheelcron._jobs.arguments import shown_arguments, store_arguments, unpack_arguments
from wheelcron._jobs.json_arguments import load_arguments
from wheelcron.testing import FakeScheduler
from wheelcron.web import dashboard

ATOMS = st.one_of(
    st.integers(),
    st.text(max_size=3),
    st.binary(max_size=5),
    st.timedeltas(),
    st.times(timezones=st.sampled_from([None, UTC, ZoneInfo("Asia/Tokyo")])).map(
        lambda moment: moment.replace(fold=0)
    ),
    st.sampled_from([Path("/a b/é"), PurePosixPath("."), PureWindowsPath("C:/x"), *types.Plan]),
)
KEYS = st.recursive(ATOMS, lambda inner: st.tuples(inner, inner) | st.builds(types.Point, inner))
VALUES = st.recursive(
    KEYS | st.builds(lambda key: {key}, KEYS) | st.frozensets(KEYS, max_size=1),
    lambda inner: st.dictionaries(KEYS, inner, max_size=2) | st.builds(types.Span, inner, inner),
    max_leaves=5,
)


def stored(*args):
    return store_arguments(args, None)


def text_of(tag, name, *state):
    return json.dumps({"args": [{tag: [name, *state]}]}).encode()


@given(VALUES)
def test_nested_values_come_back_as_the_same_types(value):
    text = stored(value)
    assert repr(unpack_arguments(text)) == repr(shown_arguments(text)) == repr(((value,), {}))
    assert store_arguments(*load_arguments(text)) == text


def test_objects_come_back_whole_without_their_constructors_or_validators():
    args = (*types.samples(), types.Box[int](item=1), HTTPStatus.OK, bytearray(b"x"), time(9))
    order, hook = args[4:6]
    assert order.label == "200 cents"
    text = stored(*args)
    types.calls.clear()
    back, _ = unpack_arguments(text)
    assert (back, types.calls) == (args, [])
    assert back[5].model_dump(exclude_unset=True) == hook.model_dump(exclude_unset=True)


def test_a_set_is_written_in_one_order():
    assert stored({0, 8, 16}) == stored({16, 8, 0}) == b'{"args":[{"$set":[0,16,8]}]}'


@pytest.mark.parametrize("store", [False, True])
def test_a_job_and_a_reader_get_them(tmp_path, store):
    url = f"sqlite:///{tmp_path}/store.db" if store else None
    call = {"args": types.samples(), "kwargs": {"tags": types.Tags({"a", "b"})}}
    with Scheduler(1, store=url) as scheduler:
        scheduler.add("@yearly", types.check, id="a", **call)
        entry = scheduler.entry("a")
        assert {"args": entry.args, "kwargs": entry.kwargs} == call
        scheduler.run_now("a")
        [run] = wait_for(scheduler.history, "the run")
    assert (run.outcome, run.error) == ("ok", None)


def test_the_command_line_lists_dumps_and_restores_them_without_the_classes(tmp_path):
    first, second = (f"sqlite:///{tmp_path}/{name}.db" for name in "ab")
    with Client(first) as client:
        client.add("@yearly", types.check, id="typed", args=types.samples())

    def command(*words, **how):
        bare = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        program = [sys.executable, "-m", "wheelcron", *words]
        return subprocess.check_output(program, cwd=tmp_path, env=bare, text=True, **how)

    assert "typed" in command("list", "--store", first)
    command("restore", "-", "--store", second, input=command("dump", "--store", first))
    with Client(first) as old, Client(second) as new:
        assert new.entry("typed").args == types.samples()
        assert [*service_of(new).dump()] == [*service_of(old).dump()]


def test_the_dashboard_shows_and_update_keeps_an_object_whose_class_is_not_loaded(
    tmp_path, monkeypatch
):
    async def page(client):
        app = httpx.ASGITransport(dashboard(client, private=False, show_arguments=True))
        async with httpx.AsyncClient(transport=app, base_url="http://app") as web:
            return (await web.get("/entry", params={"id": "a"})).text

    point = types.Point(types.Plan.PRO)
    with Client(f"sqlite:///{tmp_path}/store.db") as client:
        client.add("@daily", "builtins:print", id="a", args=(point,))
        with monkeypatch.context() as patch:
            patch.delitem(sys.modules, "argument_types")
            assert "Point(x=Plan.PRO, y=0)" in asyncio.run(page(client))
            client.update("a", kwargs={"end": ""})
        assert client.entry("a").args == (point,)


def test_a_reader_imports_nothing_and_shows_a_stand_in(project):
    project.write({"shop.py": "raise SystemExit('imported')"})
    sys.path.insert(0, str(Path.cwd()))
    order = {"$dataclass": ["shop:Order", {"plan": {"$enum": ["shop:Plan", "PRO"]}, "n": 2}]}
    text = json.dumps({"args": [order]}, separators=(",", ":")).encode()
    (shown,), _ = shown_arguments(text)
    assert (repr(shown), shown.n, stored(shown)) == ("Order(plan=Plan.PRO, n=2)", 2, text)


@pytest.mark.parametrize(
    ("stored_text", "cause"),
    [
        (text_of("$dataclass", "subprocess:Popen", {"args": "true"}), "is not a dataclass"),
        (text_of("$url", "argument_types:Order", "x"), "is not a URL"),
        (text_of("$enum", "os:getcwd", "x"), "has no class 'getcwd'"),
        (text_of("$dataclass", "argument_types:Temporary", {"path": "x"}), "is not a dataclass"),
        (text_of("$enum", "this:s", "x"), "may not import the module 'this'"),
        (text_of("$enum", "celery.__main__:X", "x"), "may not import"),
        (text_of("$enum", "argument_types:Plan", "GOLD"), "has no member 'GOLD'"),
        (text_of("$dataclass", "argument_types:Point", {"x": 1, "z": 2}), "the field 'z'"),
        (text_of("$model", "argument_types:Hook", {}), "'url' is not stored"),
        (text_of("$dataclass", "no_such_module:Order", {}), "No module named"),
    ],
)
def test_a_name_that_is_not_such_a_class_fails_the_run_but_no_read(stored_text, cause):
    types.calls.clear()
    with pytest.raises(JobError, match=cause):
        unpack_arguments(stored_text)
    assert shown_arguments(stored_text) == load_arguments(stored_text)
    assert (types.calls, "this" in sys.modules) == ([], False)


def test_a_field_that_is_new_takes_its_default():
    for tag, name, state, expected in [
        ("$dataclass", "Order", {"cents": 100}, types.Order(1)),
        ("$namedtuple", "Span", {"start": 1}, types.Span(1)),
        ("$model", "Hook", {"url": "x"}, types.Hook.model_construct(URL="x")),
    ]:
        (value,), _ = unpack_arguments(text_of(tag, f"argument_types:{name}", state))
        assert repr(value) == repr(expected)


def test_a_renamed_class_is_an_error_of_its_run(project):
    source = "import dataclasses\n@dataclasses.dataclass\nclass {}:\n    id: int\n"
    project.write({"shapes.py": source.format("Old")})
    sys.path.insert(0, str(Path.cwd()))
    import shapes

    with Client("sqlite:///store.db") as client:
        for id, value in (("renamed", shapes.Old(1)), ("fine", types.Point(1))):
            client.add(datetime.now(UTC), "builtins:repr", id=id, args=(value,))
    project.write({"shapes.py": source.format("Renamed")})
    with Scheduler(1, store="sqlite:///store.db") as scheduler:
        renamed, *_ = wait_for(lambda: scheduler.history("renamed"), "the failure")
        [fine] = wait_for(lambda: scheduler.history("fine"), "the other run")
    assert (renamed.outcome, fine.outcome) == ("error", "ok")
    assert "the module 'shapes' has no class 'Old'" in renamed.error


SCRIPT = """
import dataclasses, queue, wheelcron

@dataclasses.dataclass
class Order:
    id: int

def ship(order):
    assert order == Order(1)

if __name__ == "__main__":
    with wheelcron.Scheduler(1, store="sqlite:///store.db") as scheduler:
        runs = queue.Queue()
        scheduler.subscribe(runs.put)
        scheduler.add("@yearly", ship, id="a", args=(Order(1),))
        assert scheduler.entry("a").args == (Order(1),)
        scheduler.run_now("a")
        assert (run := runs.get(timeout=60)).outcome == "ok", run
"""


def test_a_class_of_the_running_script(project):
    project.write({"orders.py": SCRIPT})
    subprocess.run([sys.executable, "orders.py"], check=True)


def test_what_would_not_come_back_is_refused_with_its_place():
    @dataclasses.dataclass
    class Local:
        pass

    noted = types.Order(1)
    noted.note = "not a field"
    fake = FakeScheduler(store="sqlite:///never-opened.db")
    for value, cause in [
        (Local(), r"args\[0\] is of type Local, which a worker cannot import"),
        (noted, "has the attribute 'note'"),
        (types.Point([OrderedDict()]), r"args\[0\]\['x'\]\[0\] is of type OrderedDict"),
        (types.Box(item=pydantic.SecretStr("hunter2")), r"\['item'\] is of type SecretStr"),
        (types.Days(8), "has a bit with no name"),
        (types.Temporary("x"), "of type Temporary"),
    ]:
        with pytest.raises(JobError, match=cause):
            fake.add("@daily", "builtins:repr", id="a", args=(value,))


def test_objects_that_share_their_parts_or_hold_themselves_are_refused_quickly():
    tree, circle = types.Point("x" * 1000), types.Order(1)
    for _ in range(40):
        tree = types.Point(tree, tree)
    circle.lines.append(circle)
    with pytest.raises(JobError, match="the limit is 1 MiB"):
        stored(tree)
    with pytest.raises(JobError, match="contains itself"):
        stored(circle)
