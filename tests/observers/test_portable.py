"""Exceptions and values on their way from a worker to the caller."""

import pickle
import subprocess
import traceback
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from wheelcron._jobs.exceptions import error_from_traceback
from wheelcron._jobs.portable import portable


def carried(value):
    return pickle.loads(pickle.dumps(portable(value)))


def raised(error):
    try:
        raise error
    except BaseException as caught:
        return caught


def local_error():
    class Local(KeyError):
        def __str__(self):
            return "its own words"

    return Local()


def looping_error():
    error = ValueError("round")
    error.__context__ = error.itself = error
    return error


@pytest.mark.parametrize(
    "error",
    [
        KeyError("card"),
        FileNotFoundError(2, "No such file", "a.txt"),
        subprocess.CalledProcessError(1, ["ls"]),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"),
        ExceptionGroup("two", [raised(ValueError(1)), raised(TypeError(object()))]),
        SystemExit(3),
        local_error(),
        looping_error(),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_keeps_its_name_text_bases_and_frames(error):
    copy = carried(raised(error))
    assert (type(copy).__qualname__, str(copy)) == (type(error).__qualname__, str(error))
    assert isinstance(copy, type(error).__base__)
    assert traceback.extract_tb(copy.__traceback__) == traceback.extract_tb(error.__traceback__)
    assert len(getattr(copy, "exceptions", ())) == len(getattr(error, "exceptions", ()))


def test_a_printed_traceback_gives_its_last_exception():
    error = raised(subprocess.SubprocessError("first line\nsecond: line"))
    error.__cause__ = raised(KeyError("card"))
    copy = error_from_traceback("".join(traceback.format_exception(error)).rstrip())
    assert (type(copy), str(copy)) == (subprocess.SubprocessError, str(error))
    assert [frame.name for frame in traceback.extract_tb(copy.__traceback__)] == ["raised"]


def test_values_are_bounded_and_never_refused():
    class Mute:
        def __str__(self):
            raise RuntimeError

    loop = []
    loop.append(loop)
    moment = datetime(2030, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
    copy = carried({1: Mute(), "long": "x" * 100_000, "loop": loop, "at": moment})
    assert (copy["1"], copy["at"]) == ("<unprintable Mute>", moment)
    assert copy["long"].endswith("x [cut]")
    assert str(copy["loop"]).count("[") < 20
