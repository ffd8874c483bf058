"""The hooks that PyInstaller finds through the entry point `pyinstaller40`.

## PyInstaller

PyInstaller finds wheelcron's hook by itself. A job's module must be in the build: import it, or
pass `--hidden-import module`. In an application that another tool has frozen, `start()` raises.
"""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
