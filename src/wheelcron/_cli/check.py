"""`check`: what is wrong with a jobs folder."""

import typer

from wheelcron._cli.output import data, to_json
from wheelcron._cli.parameters import AsJson, Folder
from wheelcron._cli.sources import inventory
from wheelcron._model.errors import FolderError
from wheelcron._model.wording import counted


def check(folder: Folder = None, as_json: AsJson = False) -> None:
    """Report everything that is wrong with a jobs folder.

    It fails if any file is bad, or if there are no jobs. The JSON has `ok`, the ids as `jobs`, and
    `problems`, each with a `path` and a `cause`.
    """
    try:
        jobs = inventory(folder)
    except FolderError as error:
        if not as_json:
            raise
        problems = [{"path": path, "cause": cause} for path, cause in error.problems]
        problems = problems or [{"path": folder or ".", "cause": str(error)}]
        data(to_json({"ok": False, "jobs": [], "problems": problems}))
        raise typer.Exit(1) from None
    if as_json:
        data(to_json({"ok": True, "jobs": [job.id for job in jobs], "problems": []}))
    else:
        data(f"ok: {counted(len(jobs), 'job')}")
