"""The commands, and what happens when one fails."""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from wheelcron._cli import (
    backup,
    calendars,
    check,
    dashboard,
    editing,
    export,
    forecast,
    history,
    listing,
    once,
    preview,
    run,
    runs,
    skipping,
    tenants,
    transfer,
    waiting,
)
from wheelcron._cli.django_projects import set_up_django
from wheelcron._cli.output import data, report_error
from wheelcron._cli.passwords import has_stray_url, hide_secrets
from wheelcron._folder.importing import add_to_path
from wheelcron._model.errors import OptionError, WheelcronError

COMMANDS: dict[str, Callable[..., None]] = {
    "run": run.run,
    "once": once.once,
    "check": check.check,
    "list": listing.list_entries,
    "count": listing.count,
    "next": preview.next_times,
    "add": editing.add,
    "update": editing.update,
    "remove": editing.remove,
    "pause": editing.pause,
    "resume": editing.resume,
    "skip": skipping.skip,
    "unskip": skipping.unskip,
    "run-now": waiting.run_now,
    "wait": waiting.wait,
    "running": runs.running,
    "cancel": runs.cancel,
    "tenants": tenants.tenants,
    "set-tenant": tenants.set_tenant,
    "suspend": tenants.suspend,
    "unsuspend": tenants.unsuspend,
    "throttles": tenants.throttles,
    "set-throttle": tenants.set_throttle,
    "calendars": calendars.calendars,
    "set-calendar": calendars.set_calendar,
    "remove-calendar": calendars.remove_calendar,
    "history": history.history,
    "forecast": forecast.forecast,
    "dashboard": dashboard.dashboard,
    "dump": transfer.dump,
    "restore": transfer.restore,
    "backup": backup.backup,
    "recover": backup.recover,
    "export": export.export,
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Typer's boxed help shows each flag as if it took a value
    # Typer's own tracebacks can show local variables, and with them a URL's password.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in COMMANDS.items():
    app.command(name)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        data(f"wheelcron {version('wheelcron')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    invocation: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Run, inspect and edit cron schedules."""
    # As `python -m` does, so that both ways of starting find the application's modules.
    add_to_path(Path.cwd())
    if invocation.invoked_subcommand in ("run", "once"):
        set_up_django()


def main() -> None:
    invoke(app, sys.argv[1:], "wheelcron")


def invoke(commands: Callable[..., object], words: list[str], name: str) -> None:
    """It ends with SystemExit."""
    hide_secrets()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if has_stray_url([name, *words]):
        report_error(OptionError("a URL goes right after --store or --redis"))
        sys.exit(2)
    try:
        commands(words, prog_name=name)
    except (WheelcronError, OSError) as error:
        report_error(error)
        sys.exit(1)
