"""Tells PyInstaller of the imports that it cannot see: by name, on first use, and from Cython."""

from pathlib import Path

# An application that uses one of these imports it, and PyInstaller follows that.
_EDGES = {"__main__", "_cli", "_integrations", "django", "export", "testing", "web"}
_PACKAGE = Path(__file__).parents[2]


def _modules() -> set[str]:
    paths = (path.relative_to(_PACKAGE) for path in _PACKAGE.rglob("*"))
    code = (path for path in paths if path.suffix in (".py", ".so"))
    names = ([*path.parent.parts, path.name.partition(".")[0]] for path in code)
    inner = (parts for parts in names if _EDGES.isdisjoint(parts[:1]))
    return {".".join(["wheelcron", *parts]).removesuffix(".__init__") for parts in inner}


hiddenimports = sorted({*_modules(), "array", "faulthandler"})
datas = [
    (str(path), str(path.parent.relative_to(_PACKAGE.parent)))
    for path in _PACKAGE.rglob("*")
    if path.suffix in (".css", ".html", ".js", ".lua", ".svg")
]
# wheelcron uses these only if the application does, so it must not bring them into a build.
excludedimports = [
    "asgiref",
    "asyncpg",
    "django",
    "gevent",
    "loguru",
    "opentelemetry",
    "psycopg2",
    "pydantic",
    "sentry_sdk",
    "sqlalchemy",
    "structlog",
]
