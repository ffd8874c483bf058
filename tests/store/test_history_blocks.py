"""The packed forms of history, with no database."""

from collections import Counter
from contextlib import suppress
from random import Random

from history_rig import BEGAN, packed, row
from hypothesis import given, settings
from hypothesis import strategies as st

from wheelcron._engine.ledger import rows
from wheelcron._model.rows import RunRow
from wheelcron._store.history import blocks
from wheelcron._store.history.index import (
    NODE_KEY_BITS,
    Postings,
    hits_in,
    keys_of,
    pack_nodes,
    read_nodes,
)

INT64 = st.integers(-(2**63), 2**63 - 1) | st.integers(0, 3)
NAMES = st.text("ab:é", max_size=6) | st.text("a", min_size=300, max_size=302)
RUNS = st.builds(
    RunRow, NAMES, NAMES, INT64, INT64, INT64, INT64, st.sampled_from([0, 1, 65535]),
    st.integers(0, 6), NAMES, INT64, st.integers(0, 2),
)  # fmt: skip


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(RUNS, max_size=40))
def test_any_records_come_back_from_their_blocks_in_order(runs):
    for successes in (True, False):
        chunks, count = blocks.cut([*map(packed, runs)], successes)
        found = [run for chunk in chunks for run in rows(blocks.unpack(blocks.pack(chunk)[-1]))]
        wanted = [run for run in runs if (run.outcome == 0) == successes]
        assert (found, count) == (sorted(wanted, key=lambda run: run.finished), len(wanted))


def test_the_format_does_not_change():
    runs = [row("acme:1", 5000, "acme"), row("acme:2", 5001, "b", 1, text="no", started=0)]
    block = "00021823904e0a0a00000600041c0201010001000500010000010261636d653a3132626e6f"
    assert blocks.pack(b"".join(map(packed, runs)))[-1].hex() == block
    keys = keys_of(b"acme:1", False, 0b11) + keys_of(b"acme", True, 1)
    assert keys == [494324231849, 494324231849, 349209349502]


def test_damage_raises_value_error_and_nothing_worse():
    random, postings = Random(1), Postings(NODE_KEY_BITS)
    runs = [row(f"t{n}:job", BEGAN + n, f"t{n}", n % 2, text="x" * (n % 3)) for n in range(90)]
    postings.add_records(chunk := b"".join(map(packed, runs)), 0)
    readers = [
        (blocks.pack(chunk)[-1], blocks.unpack),
        (blocks.pack(packed(runs[1]._replace(text="long " * 99)))[-1], blocks.unpack),
        (postings.pages(1, 0)[0][0], lambda page: hits_in(page, [2**39])),
        (pack_nodes([(n, n, n, 1, n, 1, n, 2) for n in range(20)]), read_nodes),
    ]
    refused = Counter()
    for _ in range(8000):
        whole, read = random.choice(readers)
        damaged = bytearray(whole[: random.choice([None, random.randrange(1, len(whole))])])
        damaged[random.randrange(len(damaged))] = random.choice([0, 0xFF, random.randrange(256)])
        refused[whole] += 1
        with suppress(ValueError):
            read(bytes(damaged))
            refused[whole] -= 1
    assert len(+refused) == len(readers)
