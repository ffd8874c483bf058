"""Cython cannot import the model, so it repeats some of it as enums. These hold them together."""

import re
from pathlib import Path

import pytest

from wheelcron._engine import ledger
from wheelcron._model import options, rows
from wheelcron._model.outcomes import Outcome

SOURCES = Path(__file__).parents[2] / "src" / "wheelcron"  # a built package has no .pxd


def enums_of(header):
    """Each is named in Cython's way, or by a comment."""
    text = (SOURCES / header).read_text()
    found = re.findall(r"cdef enum(?: |:  # )(\w+):?\n((?: +.*\n)+)", text)
    return {name: body.replace(",", " ").split() for name, body in found}


def unprefixed(members):
    return tuple(member.partition("_")[2].lower() for member in members)


def test_each_row_has_its_fields_in_their_order():
    declared = {name: unprefixed(members) for name, members in enums_of("_model/rows.pxd").items()}
    assert {"JobSpec", "NewRow", "StoredRow", "Progress"} <= declared.keys()
    assert declared == {name: getattr(rows, name)._fields for name in declared}


@pytest.mark.parametrize("name", ["Overlap", "Misfire"])
def test_each_policy_has_its_choices_in_their_order(name):
    members = enums_of("_engine/table.pxd")[name]
    assert unprefixed(members) == getattr(options, name.upper()).choices


def test_the_ledger_has_each_outcome_under_its_code():
    assert {each: getattr(ledger, each.name) for each in Outcome} == {
        each: each.code for each in Outcome
    }
    assert sorted(each.code for each in Outcome) == [*range(ledger.OUTCOMES)]
