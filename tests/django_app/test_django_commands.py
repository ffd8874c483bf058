"""manage.py wheelcron, and the jobs of a project's apps."""

import json

from support.postgres import PASSWORD
from support.projects import job_source
from support.waiting import wait_for

NOTES = "from ..models import Note"


def test_run_finds_each_apps_jobs_and_takes_the_setting(shop, database):
    setting = """
        import datetime, sys
        sys.path.insert(0, str(Path(__file__).parent / "apps"))
        WHEELCRON = {"workers": 1, "context": "os:getpid", "timeout": datetime.timedelta(hours=1)}
    """
    shop.configure(setting, apps=["wheelcron.django", "jobs", "mail", "other"], database=database)
    models = (shop.root / "shop/models.py").read_text()
    body = "ctx.log.warning('made %s, with %s', Note.objects.create()._meta.label, type(ctx.app))"
    decorated = """
        import wheelcron.django
        @wheelcron.django.client().job("@daily", id="added on import")
        def job(): pass
    """
    shop.write(
        {
            "shop/jobs/tidy.py": job_source(body, "@every 200ms", NOTES),
            "apps/__init__.py": "",
            "apps/mail/__init__.py": "",
            "apps/mail/models.py": models,
            "apps/mail/jobs/tidy.py": job_source(body, "@every 200ms", NOTES),
            "jobs/__init__.py": "",
            "jobs/models.py": models,
            "jobs/jobs.py": decorated,
            "other/__init__.py": "",
            "other/jobs/daily/cleanup.py": "class Job: 'of another library'",
        }
    )
    shop.manage("migrate", "--run-syncdb")
    process = shop.start("manage.py", "wheelcron", "run")
    for label in ("shop", "mail"):
        shop.project.wait_for_log(f"{label}/tidy: made {label}.Note, with <class 'int'>")
    process.terminate()
    assert process.wait() == 0

    def ids():
        listed = json.loads(shop.manage("wheelcron", "list", "--json").stdout)
        return sorted(entry["id"] for entry in listed)

    assert ids() == ["added on import", "mail/tidy", "shop/tidy"]
    (shop.root / "apps/mail/jobs/tidy.py").unlink()
    process = shop.start("manage.py", "wheelcron", "run", "--prune")
    shop.project.wait_for_log("removed the entries that have no file")
    process.terminate()
    process.wait()
    assert ids() == ["added on import", "shop/tidy"]


def test_check_and_once_take_the_apps_for_a_folder(shop):
    shop.configure(apps=["wheelcron.django"])
    shop.write({"shop/jobs/tidy.py": job_source("print(Note._meta.label)", top=NOTES)})
    assert shop.manage("wheelcron", "once", "shop/tidy").stdout == "shop.Note\n"
    assert "their jobs are shop/tidy" in shop.manage("wheelcron", "once", "tidy", status=1).stderr
    shop.write({"shop/jobs/bad.py": job_source(schedule="61 * * * *")})
    assert "shop/jobs/bad.py: " in shop.manage("wheelcron", "check", status=1).stderr


def test_flags_help_and_call_command(shop, postgres_database):
    shop.configure(apps=["wheelcron.django"], database=postgres_database)
    shop.write({"tokyo.py": "from config import *\nTIME_ZONE = 'Asia/Tokyo'"})
    shop.manage("wheelcron", "add", "@daily", "os:getpid", "--id", "a", "--settings", "tokyo")
    assert "import-beat" in shop.manage("wheelcron", "--help").stdout
    done = shop.script("""
        import io
        from django.core.management import CommandError, call_command
        for command in ("run", "list"):
            call_command("wheelcron", command, "--help")
        call_command("wheelcron", "list", stdout=(shown := io.StringIO()))
        assert "Asia/Tokyo" in shown.getvalue()
        try:
            call_command("wheelcron", "pause", "missing")
        except CommandError as error:
            print("status", error.returncode)
    """)
    assert "status 1" in done.stdout
    assert "--workers" in done.stdout
    assert PASSWORD not in done.stdout + done.stderr


def test_run_reloads_and_keeps_the_projects_logging(shop):
    logging = """
        LOGGING = {
            "version": 1,
            "handlers": {"file": {"class": "logging.FileHandler", "filename": "own.log"}},
            "root": {"handlers": ["file"], "level": "INFO"},
        }
    """
    shop.configure(logging, apps=["wheelcron.django"])
    process = shop.start("manage.py", "wheelcron", "run", "--reload", "--workers", 1)
    wait_for(lambda: "started" in shop.project.lines("own.log"))
    shop.write({"shop/jobs/new.py": job_source("ctx.log.info('it ran')", "@every 100ms")})
    wait_for(lambda: "it ran" in shop.project.lines("own.log"))
    process.terminate()
    assert process.wait() == 0
