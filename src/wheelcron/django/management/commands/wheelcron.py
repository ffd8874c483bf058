"""`manage.py wheelcron ...`: the command line, with the project's store, settings and jobs."""

import copy
from argparse import REMAINDER, ArgumentParser
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from typing import Any

import typer
from django.core.management.base import BaseCommand, CommandError

from wheelcron._cli.app import app, invoke
from wheelcron._cli.sources import application
from wheelcron.django._beat.command import import_beat
from wheelcron.django._project import DjangoApplication
from wheelcron.django._setting import app_settings, namespace, scheduler_settings
from wheelcron.django._stores import project_store


class Command(BaseCommand):  # type: ignore[misc]
    help = "Run, inspect and edit cron schedules."
    requires_system_checks = ("wheelcron",)
    _words: tuple[str, ...] = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("args", nargs=REMAINDER)

    def run_from_argv(self, argv: list[str]) -> None:
        """Django's parser gets only its own flags, or it would answer --help itself."""
        program, name, *rest = argv
        parser = ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--settings")  # manage.py has acted on these two
        parser.add_argument("--pythonpath")
        for flag in ("--skip-checks", "--traceback", "--no-color"):
            parser.add_argument(flag, dest="flags", action="append_const", const=flag)
        known, words = parser.parse_known_args(rest)
        self._words = tuple(words)
        super().run_from_argv([program, name, *(known.flags or ())])

    def print_help(self, *_: object) -> None:
        self.handle("--help")

    def handle(self, *words: str, **_: object) -> None:
        token = application.set(DjangoApplication())
        try:
            with redirect_stdout(self.stdout._out), redirect_stderr(self.stderr._out):
                invoke(_commands(), [*(words or self._words)], "manage.py wheelcron")
        except SystemExit as ended:
            if ended.code and self._called_from_command_line:
                raise
            if ended.code:
                raise CommandError("wheelcron failed", returncode=ended.code) from None
        finally:
            application.reset(token)


def _commands() -> Any:
    extended = copy.copy(app)
    extended.registered_commands = [*app.registered_commands]
    extended.command("import-beat")(import_beat)
    group: Any = typer.main.get_command(extended)
    for command in group.commands.values():
        for parameter in command.params:
            # No variable may send a command to another store than the one that `client()` has.
            if parameter.name in ("store", "namespace"):
                parameter.envvar, parameter.show_default = None, False
    defaults = {
        "store": lambda: project_store().url,
        "namespace": namespace,
        "tz": _zone,
        "show_arguments": app_settings().show_arguments,
    }
    return partial(group.main, default_map=dict.fromkeys(group.commands, defaults))


def _zone() -> str:
    from wheelcron._schedule.zones import zone_name

    return zone_name(scheduler_settings()["tz"])
