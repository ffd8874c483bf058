"""The flags that are made from the tables of options and settings."""

import inspect
from datetime import UTC, datetime

import pytest
import typer
from support.projects import call_in_process, job_source

import wheelcron
from wheelcron._cli import run
from wheelcron._cli.app import app
from wheelcron._cli.parameters import size
from wheelcron._model.options import OPTIONS
from wheelcron._model.settings import SETTINGS


def flags_of(command):
    return {flag.name: flag for flag in typer.main.get_command(app).commands[command].params}


@pytest.mark.parametrize("name", [name for name in SETTINGS if name != "parser"])
def test_run_has_a_flag_and_a_variable_for_each_setting(name):
    flag = flags_of("run")[name]
    word = {"aliases": "alias", "wrappers": "wrapper"}.get(name, name)
    assert flag.opts == ["--" + word.replace("_", "-")]
    assert flag.envvar == f"WHEELCRON_{word.upper()}"
    assert flag.help.startswith(SETTINGS[name].help)


@pytest.mark.parametrize("name", OPTIONS)
def test_add_has_a_flag_and_no_variable_for_each_option(name):
    flag = flags_of("add")[name]
    assert (flag.opts, flag.envvar) == (["--" + name.replace("_", "-")], None)


def test_run_hands_the_scheduler_what_was_typed_and_nothing_else(project, monkeypatch):
    given = {}

    def scheduler(**settings):
        given.update(inspect.signature(wheelcron.Scheduler).bind(**settings).arguments)
        raise wheelcron.OptionError("far enough")

    monkeypatch.setattr(run, "Scheduler", scheduler)
    monkeypatch.setattr(run, "start_logging", lambda *_: None)
    monkeypatch.setattr(run.signal, "signal", lambda *_: None)
    project.write({"jobs/a.py": job_source()})
    typed = "--wrapper a:f --wrapper a:g --max-worker-memory 1.5GB --tz Asia/Tokyo --outage 0"
    variables = {"WHEELCRON_PRELOAD": "json app.models", "WHEELCRON_TENANT_LIMIT": "3"}
    assert "far enough" in call_in_process(["run", *typed.split()], variables).stderr
    assert given == {
        "wrappers": ["a:f", "a:g"],
        "max_worker_memory": 1536 * 2**20,
        "tz": "Asia/Tokyo",
        "outage": 0,
        "preload": ["json", "app.models"],
        "tenant_limit": 3,
        "aliases": {},
    }


def test_add_leaves_the_defaults_to_the_library(project):
    store = "sqlite:///schedules.db"
    words = "add", "@daily", "a:b", "--store", store, "--id"
    project.call(*words, "plain")
    project.call(*words, "set", "--singleton", "--grace", "0", "--end", "2140-01-01")
    with wheelcron.Client(store) as client:
        client.add("@daily", "a:b", id="library")
        plain, library, chosen = map(client.entry, ("plain", "library", "set"))
    assert all(getattr(plain, name) == getattr(library, name) for name in OPTIONS)
    assert (chosen.singleton, chosen.grace) == (True, 0)
    assert chosen.end == datetime(2140, 1, 1, tzinfo=UTC)


def test_once_takes_the_wrappers_of_run(project):
    wrapper = "def loud(job):\n    return lambda *args: (print('wrapped'), job(*args))"
    project.write({"jobs/a.py": job_source("print('ran')"), "layers.py": wrapper})
    assert project.call("once", "a", "--wrapper", "layers:loud").stdout == "wrapped\nran\n"


@pytest.mark.parametrize(("text", "value"), [("7", 7), ("512MB", 2**29), (" 2 GiB", 2**31)])
def test_sizes(text, value):
    assert size(text) == value


@pytest.mark.parametrize("text", ["", "big", "-1", "1TB", "9" * 400])
def test_bad_sizes(text):
    with pytest.raises(typer.BadParameter):
        size(text)
