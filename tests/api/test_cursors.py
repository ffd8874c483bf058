"""Cursors come back from browsers, so they are safe in a URL and a bad one is refused."""

import base64
import copy
import pickle
from urllib.parse import quote

import pytest

from wheelcron import OptionError, Page
from wheelcron._model.paging import cursor_at, place_of


def forged(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


@pytest.mark.parametrize("id", ["a", "??>>~~", "é/ü + 日本", "\x01" * 512])
def test_a_cursor_is_safe_in_a_url_and_gives_its_place_back(id):
    cursor = cursor_at("entries()", -5, id)
    assert quote(cursor, safe="") == cursor
    assert place_of("after", cursor, "entries()", int, str) == [-5, id]


@pytest.mark.parametrize(
    "cursor",
    [
        "",
        "digest-7",
        "é",
        "\ud800",
        7,
        cursor_at("history()", 1, "a"),
        cursor_at("entries()", 1, "a")[:-2],
        cursor_at("entries()", "a"),
        cursor_at("entries()", 2**63, "a"),
        cursor_at("entries()", True, "a"),
        cursor_at("entries()", 1, "\0"),
        forged('["entries()",1,"\\ud800"]'),
        pytest.param(forged("[" * 6000), id="deep"),
        pytest.param("A" * 100_000, id="long"),
    ],
    ids=ascii,
)
def test_a_bad_cursor_is_refused(cursor):
    with pytest.raises(OptionError, match=r"after must be the \.cursor of an earlier page of entr"):
        place_of("after", cursor, "entries()", int, str)


def test_a_page_is_a_list_whose_copies_keep_the_cursor():
    page = Page([1, 2], "abc")
    for same in (page, copy.deepcopy(page), pickle.loads(pickle.dumps(page))):
        assert (same, same.cursor) == ([1, 2], "abc")
