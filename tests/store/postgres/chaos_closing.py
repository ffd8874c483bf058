"""The end of a chaos run: waiting for history to catch up, and auditing every entry."""

import math
import random
import tempfile
import time
from collections import Counter

from chaos_accounts import Audit
from chaos_records import ENDED, SIGNED, Shelf, read_history, read_ledger
from chaos_replica import number_of

from wheelcron._model.outcomes import Outcome

_AWAITED = 300_000  # occurrences
_WRITTEN_WITHIN = 3  # seconds; a record that takes longer only prolongs the wait
_SAMPLE = 20  # entries, which are also read as a user would read them


def wait_for_history(client, edits, horizon, patience):
    """Waits for the latest occurrences to end. Any that has not ended, the audit reports."""
    deadline, awaited = time.monotonic() + patience, edits.awaited
    since = math.floor(horizon - _AWAITED / len(edits.accounts))
    unended = {
        (number_of(id), second)
        for id, account in edits.accounts.items()
        for span in account.expected(horizon)
        for second in span[-math.ceil(horizon - since) :]
        if second >= since
    }

    def note(ended):
        unended.difference_update(ended[["entry", "second"]].tolist())

    while (unended or awaited) and time.monotonic() < deadline:
        time.sleep(1 + len(edits.accounts) / 20_000)
        began = time.time()
        read_history(client, edits.accounts, note, int(since * 10**6))
        since = max(since, began - _WRITTEN_WITHIN)
        awaited = [id for id in awaited if not _history_of(client, id)]


def audit_all(client, accounts, faults, horizon, folder):
    audit, ledger = Audit(faults, horizon), folder / "ledger"
    size = ledger.stat().st_size / SIGNED.itemsize
    with tempfile.TemporaryDirectory(dir=folder) as shelves:
        signed = Shelf(f"{shelves}/signed", SIGNED, size)
        ended = Shelf(f"{shelves}/ended", ENDED, size)
        for lot in read_ledger(ledger):
            audit.note_starts(lot)
            signed.add(lot)
        read_history(client, accounts, ended.add)
        sample = {*random.Random(0).sample(sorted(accounts), _SAMPLE)}
        for id in sorted(accounts, key=lambda id: signed.order(number_of(id))):
            own = ended[number_of(id)]
            audit.check(id, accounts[id], own, signed[number_of(id)])
            if id in sample:
                audit.problems += [f"{what}: {id}" for what in _misreadings(client, id, own)]
    return audit


def _misreadings(client, id, ended):
    """Where history's index, or a figure that the fold keeps, differs from the records."""
    if _history_of(client, id) != sorted(ended[["second", "outcome"]].tolist()):
        yield "its history differs when asked for by id"
    if not (entry := client.entry(id)):
        return
    successes = client.history(id, outcome="ok", limit=1)
    if entry.last_success != (successes[0].finished_at if successes else None):
        yield "its last success is not history's"
    if entry.tenant:
        counts, usage = Counter(), client.tenant(entry.tenant).usage
        for run in client.history(tenant=entry.tenant, limit=10**6):
            counts[run.outcome] += run.count
        if any(getattr(usage, outcome) != counts[outcome] for outcome in Outcome):
            yield f"its tenant has {usage}, but history has {counts}"


def _history_of(client, id):
    return sorted(
        (run.scheduled_at.timestamp() + offset, Outcome(run.outcome).code)
        for run in client.history(id, limit=10**6)
        if not run.will_retry
        for offset in range(run.count)
    )
