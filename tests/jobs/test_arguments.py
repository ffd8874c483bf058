"""The quick ways to pack and open arguments must agree with the general ones."""

import json
from collections import OrderedDict
from datetime import date, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from wheelcron import JobError
from wheelcron._jobs.arguments import pack_arguments, store_arguments, unpack_arguments
from wheelcron._jobs.json_arguments import dump_arguments
from wheelcron._jobs.json_ids import json_of
from wheelcron._jobs.quick_arguments import scalars_of, stored_json_of

SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(),
    st.text('a1 ,"\\]}$\x7f'),
    st.uuids(),
    st.dates(),
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


@pytest.mark.parametrize("pack", [pack_arguments, store_arguments])
@given(st.lists(VALUES, max_size=3), st.none() | st.dictionaries(st.text(), VALUES, max_size=2))
def test_arguments_come_back_as_they_were_given(pack, args, kwargs):
    for given_args in (args, tuple(args)):
        back = unpack_arguments(pack(given_args, kwargs))
        assert repr(back) == repr((tuple(args), kwargs or {}))


@given(st.lists(SCALARS, max_size=4).map(tuple))
@example((2**63, -(2**64), 10**40))
@example(("".join(map(chr, range(127))), "$uuid"))
@example(("\x7f",))
@example((-(2**63), "", "a b", 0))
@example(('"',))
@example(("\\",))
@example(("a" * 242,))
@example(("a" * 243, 1))
def test_a_store_holds_the_same_text_whichever_way_wrote_it(args):
    assert json_of(args, None) in (None, dump_arguments(args, {}))
    assert stored_json_of(args, None) == json_of(args, None)
    assert unpack_arguments(dump_arguments(args, {})) == (args, {})


@pytest.mark.parametrize("args", [(), (0, 7), (-1, 10**17), ("acme-42",), ("", 1, "a,b]}")])
def test_ids_take_the_quick_way(args):
    assert scalars_of(json_of(args, None)) == scalars_of(pack_arguments(args, None)) == args
    with_uuid = (*args, UUID(int=2**100), *args)
    assert scalars_of(json_of(with_uuid, None)) == with_uuid


@given(st.text('012-,"a\\]} \0', max_size=8))
@example("007")
@example("1,-01")
def test_damaged_text_is_never_read_as_something_else(inside):
    text = f'{{"args":[{inside}]}}'
    if (scalars := scalars_of(text.encode())) is not None:
        assert list(scalars) == json.loads(text)["args"]


@pytest.mark.parametrize(
    "value",
    [UUID(int=5), Decimal("1.10"), date(2027, 1, 1), timedelta(1), bytearray(b"x"), OrderedDict()],
)
def test_a_value_keeps_its_type(value):
    for args, kwargs in [((value,), {}), (([value],), {}), ((), {"n": value})]:
        assert repr(unpack_arguments(pack_arguments(args, kwargs or None))) == repr((args, kwargs))


def test_a_store_refuses_two_surrogates_that_would_come_back_as_one_character():
    pair = chr(0xD83D) + chr(0xDE00)
    for args, kwargs in [((pair,), None), (([{pair: 1}],), None), ((), {"text": f"a{pair}"})]:
        with pytest.raises(JobError, match="surrogate"):
            store_arguments(args, kwargs)
    lone = (pair[0], pair[::-1], "\N{GRINNING FACE}")
    assert unpack_arguments(store_arguments(lone, None)) == (lone, {})


def test_the_quick_way_leaves_what_a_store_may_refuse_to_the_general_one():
    for value in (chr(0xD83D) + chr(0xDE00), 10**5000, "x" * 2**20, float("nan"), b"x", (1,)):
        assert json_of((value,), None) is None


def test_a_list_that_is_held_twice_or_by_itself_stays_one_list():
    shared = []
    (first, second), _ = unpack_arguments(pack_arguments((shared, shared), None))
    assert first is second
    shared.append(shared)
    (circle,), _ = unpack_arguments(pack_arguments((shared,), None))
    assert circle[0] is circle


@pytest.mark.parametrize("pack", [pack_arguments, store_arguments])
@pytest.mark.parametrize("kwargs", [None, {"n": 1}])
def test_the_limit_holds_on_the_quick_way(pack, kwargs):
    with pytest.raises(JobError, match="the limit is 1 MiB"):
        pack(("x" * 2**20,), kwargs)
