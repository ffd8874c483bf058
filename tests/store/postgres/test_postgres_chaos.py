"""A short form of `make chaos`."""

import random

import chaos_records
import numpy as np
import pytest
from chaos import chaos
from chaos_accounts import Account, Audit, Fault, Signature
from chaos_records import ENDED, SIGNED, Shelf, endings

from wheelcron._model.outcomes import Outcome
from wheelcron._model.rows import RunRow

# Only processes crash here, never the machine, so `fsync` would protect nothing.
LIGHT = {"entries": 800, "edit_pause": 0.1, "fsync": "off"}


@pytest.mark.timeout(600)
def test_faults_lose_nothing_and_repeat_only_within_the_window(tmp_path, short_lease):
    events = ["kill", "freeze", "crash PostgreSQL", "cut past the outage"]
    events += ["fail over to a lagging standby"]
    audit = chaos(events, seed=1, folder=tmp_path, **LIGHT)
    assert audit.problems[:10] == []
    assert audit.totals["ok"] > 10 * LIGHT["entries"]
    assert min(audit.totals["under a limit"], audit.totals["under a rate"]) > 50
    log = (tmp_path / "log").read_text()
    assert all(text in log for text in ("its runs went on", "are void", "gone back in time"))


@pytest.mark.timeout(600)
def test_a_deploy_lost_replies_an_outage_and_overload_repeat_nothing(tmp_path):
    events = ["deploy a new job", "lose commits", "stop PostgreSQL within the outage", "overload"]
    audit = chaos(events, seed=2, folder=tmp_path, **LIGHT)
    assert audit.problems[:10] == []
    assert audit.totals["ok"] > 5 * LIGHT["entries"]
    assert audit.totals["repeated"] == audit.totals["crashed"] == 0


HURT, WELL = Signature(1, 100, 1), Signature(2, 100, 1)


def audited(fault, account, outcomes, signatures, kind=Audit):
    """Of an occurrence at second 100. Another entry last ran on the hurt replica at 99."""
    ended = np.array([(0, 100, Outcome(name).code) for name in outcomes], ENDED)
    signed = [(0, 100, at - 100, version, replica) for replica, at, version in signatures]
    audit = kind([fault], 100)
    audit.note_starts(np.array(signed, SIGNED))
    audit.note_starts(np.array([(1, 99, 0, 1, HURT.replica)], SIGNED))
    audit.check("id", account, ended, np.array(signed, SIGNED))
    return audit


@pytest.mark.parametrize(
    ("outcomes", "signatures", "changes", "problem"),
    [
        (["ok"], [HURT, WELL], {}, None),
        ([], [], {}, "ended 0 times"),
        (["ok", "ok"], [WELL], {}, "ended 2 times"),
        (["error"], [WELL], {}, "wrong outcome"),
        (["ok"], [], {}, "ok, but it never ran"),
        (["missed"], [WELL], {}, "it ran unrecorded"),
        (["ok"], [WELL, WELL], {}, "repeated outside the window"),
        (["ok"], [HURT._replace(at=97.5), WELL], {}, None),
        (["ok"], [HURT._replace(at=96.5), WELL], {}, "repeated outside the window"),
        (["ok"], [HURT, WELL], {"at_most_once": True}, "repeated, though at most once"),
        (["ok"], [WELL], {"silent": [(90, 110)]}, "not due"),
        (["ok"], [WELL], {"versions": [10, 20]}, "an edit was lost"),
    ],
)
def test_the_audit_notices(outcomes, signatures, changes, problem):
    account = Account({"ok", "missed"}, due=[(100, 200)], **changes)
    audit = audited(Fault(HURT.replica, 100, 101), account, outcomes, signatures)
    assert [text.partition(":")[0] for text in audit.problems] == ([problem] if problem else [])


@pytest.mark.parametrize(
    ("outcomes", "signatures", "problem"),
    [
        (["ok"], [HURT, WELL._replace(at=110)], None),
        (["ok", "ok"], [HURT, WELL._replace(at=110)], None),
        (["ok", "ok"], [HURT], "ended 2 times"),
        (["missed"], [HURT], None),
        ([], [HURT], "ended 0 times"),
        (["ok"], [HURT, *[WELL._replace(at=110)] * 2], "repeated, though at most once"),
    ],
)
def test_a_store_that_lost_commits_is_excused_only_those(outcomes, signatures, problem):
    account = Account({"ok", "missed"}, True, [(100, 200)])
    audit = audited(Fault(None, 100, 101, lossy=True), account, outcomes, signatures)
    assert [text.partition(":")[0] for text in audit.problems] == ([problem] if problem else [])


class ThoroughAudit(Audit):
    def _plain_seconds(self, *_):
        return np.empty(0)


def test_passing_plain_occurrences_in_bulk_changes_no_finding():
    chance = random.Random(0)
    for _ in range(1500):
        fault = Fault(chance.choice([None, 1]), 100, 101, lossy=chance.random() < 0.3)
        account = Account(chance.choice([{"ok", "missed"}] * 3 + [{"missed"}]))
        account.due = chance.choice([[(100, 200)], []])
        account.silent = chance.choice([[], [], [(90, 100)], [(100.5, 110)]])
        account.versions = chance.choice([[], [10], [10, 90], [10, 89.5]])
        outcomes = chance.choices(["ok", "ok", "missed"], k=chance.choice([0, 1, 1, 1, 2]))
        signatures = [HURT, WELL, WELL._replace(at=110), WELL._replace(version=0)]
        case = fault, account, outcomes, chance.choices(signatures, k=chance.choice([0, 1, 1, 2]))
        quick, thorough = audited(*case), audited(*case, ThoroughAudit)
        assert (quick.problems, quick.totals) == (thorough.problems, thorough.totals)


def test_each_occurrence_of_a_stretch_comes_back_from_the_shelf(tmp_path, monkeypatch):
    monkeypatch.setattr(chaos_records, "_LOT", 2)
    run = RunRow("a:1", "", 100_000, 0, 0, 0, 1, Outcome.MISSED.code, "", 3, 0)
    rows = [run, run._replace(id="a:2", will_retry=1), run._replace(id="other")]
    rows += [run._replace(id="a:4", at=7000, occurrences=1), run._replace(id="a:2", occurrences=2)]
    shelf = Shelf(tmp_path / "ended", ENDED, size=6)
    for page in (rows[:3], [], rows[3:]):
        shelf.add(endings(page, {"a:1": 1, "a:2": 2, "a:4": 4}))
    found = {entry: sorted(shelf[entry]["second"]) for entry in (1, 2, 3, 4)}
    assert found == {1: [100, 101, 102], 2: [100, 101], 3: [], 4: [7]}
