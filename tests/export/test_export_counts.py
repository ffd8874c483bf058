"""Nothing keeps a count between a platform's calls, so `max_runs` is refused."""

import pytest
from exporting import export, job

from wheelcron._model.errors import ExportError


@pytest.mark.parametrize("target", ["kubernetes", "vercel", "cloudflare", "deno"])
def test_no_platform_takes_max_runs(project, target):
    with pytest.raises(ExportError, match="cannot stop after max_runs"):
        export(target, job("@daily", max_runs=3))
