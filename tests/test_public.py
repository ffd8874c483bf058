"""The public names are a promise, and importing them costs no optional dependency."""

import json
import re
import subprocess
import sys
from importlib import import_module, metadata
from pathlib import Path

import pytest

import wheelcron

PUBLIC = {
    "wheelcron": """
        Abandon ActiveRun AsyncClient Calendar Retry
        Client ConflictError Entry FolderError Forecast Interrupted JobContext JobError JobFile
        JobGroup Lateness MissingExtraError NewEntry OptionError Outcome Peak PeakShare
        LateTenant LateTime Prediction Page QuotaError Run Schedule Tenant Usage
        ScheduleError Scheduler SchedulerError Stats StoreError UnknownEntryError WheelcronError
        current discover parse
    """,
    "wheelcron.django": "client fake_scheduler scheduler",
    "wheelcron.export": "Project Trigger",
    "wheelcron.sentry": "check_in",
    "wheelcron.testing": "FakeScheduler make_context",
    "wheelcron.web": "dashboard triggers",
}


def canonical(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def modules_of_extras():
    extras = {
        canonical(re.match(r"[\w.-]+", requirement)[0])
        for requirement in metadata.requires("wheelcron")
        if "extra ==" in requirement
    } - {"wheelcron"}
    return {
        module
        for module, packages in metadata.packages_distributions().items()
        if extras & set(map(canonical, packages))
    }


def modules_loaded_by(code):
    script = f"""
import json, sys
before = set(sys.modules)
{code}
print(json.dumps([name for name in sys.modules if name not in before]))
"""
    return set(json.loads(subprocess.check_output([sys.executable, "-c", script])))


@pytest.mark.parametrize("module", PUBLIC)
def test_the_public_names_are_these(module):
    assert set(import_module(module).__all__) == set(PUBLIC[module].split())


@pytest.mark.parametrize("name", wheelcron.__all__)
def test_a_public_name_loads_and_is_documented(name):
    assert name in dir(wheelcron)
    assert getattr(wheelcron, name).__doc__


def test_the_reference_has_every_public_name_and_no_other():
    pages = (Path(__file__).parents[1] / "docs/reference").glob("*.md")
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    calls = {name for name in dir(wheelcron.Client) if not name.startswith("_")} - {"close"}
    headings = set(re.findall(r"^## `(\w+)(?:\(\))?`$", text, re.MULTILINE))
    assert headings == set(" ".join(PUBLIC.values()).split()) | calls, "run `make reference`"


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'Sheduler'"):
        _ = wheelcron.Sheduler


def test_importing_loads_only_the_errors():
    loaded = modules_loaded_by("import wheelcron")
    foreign = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert foreign == {"wheelcron", "wheelcron._model", "wheelcron._model.errors"}


def test_a_running_scheduler_loads_no_extra_and_not_the_command_line():
    unwanted = modules_of_extras() | {"rich", "typer"}
    assert {"psycopg", "redis", "starlette", "yaml"} < unwanted
    loaded = modules_loaded_by("""
from wheelcron import *
with Scheduler(workers=1) as scheduler:
    scheduler.add("@yearly", "builtins:int")
""")
    assert "wheelcron._api.scheduler" in loaded
    assert not loaded & unwanted
