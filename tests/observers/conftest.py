import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def application(tmp_path):
    """Runs a main script beside some modules. Returns what it printed, as lines of JSON."""

    def run(main, *words, **modules):
        for name, source in {"main": main, **modules}.items():
            path = f"import sys; sys.path.append({str(HERE)!r})\n" * (name == "main")
            (tmp_path / f"{name}.py").write_text(path + dedent(source))
        done = subprocess.run(
            [sys.executable, "main.py", *words], cwd=tmp_path, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run
