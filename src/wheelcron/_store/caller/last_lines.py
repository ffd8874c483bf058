"""The fields of a dumped entry that hold its last run, its last success and its failures."""

from datetime import datetime
from typing import Any

from wheelcron._engine.persistence.news import pack_run
from wheelcron._model.checks import instant, whole_number
from wheelcron._model.outcomes import BY_CODE, Outcome
from wheelcron._model.results import LARGEST_RESULT
from wheelcron._model.rows import PAUSED_ENTRY, LastRow, RunRow
from wheelcron._model.times import from_ms, from_us, to_us
from wheelcron._store.last_runs import StoredLast, last_row


def fields_of(id: bytes, tenant: bytes, stored: StoredLast) -> dict[str, Any]:
    if (plain := last_row(id, tenant, stored, None)) is None:
        return {}
    last = LastRow._make(plain)
    run = RunRow._make(last.run)
    fields = {
        "scheduled_at": from_ms(run.at).isoformat(),
        "nonce": run.nonce,
        "started_at": run.started and from_us(run.started).isoformat(),
        "finished_at": from_us(run.finished).isoformat(),
        "attempt": run.attempt,
        "outcome": BY_CODE[run.outcome].value,
        "text": run.text,
        "will_retry": run.will_retry == 1,
        "paused_entry": run.will_retry == PAUSED_ENTRY,
    }
    success = last.success and from_us(last.success).isoformat()
    return _filled(
        {"last_run": _filled(fields), "last_success": success, "failures": last.failures}
    )


def read(fields: dict[str, Any], tenant: bytes) -> StoredLast:
    if "last_run" not in fields:
        if "last_success" in fields or "failures" in fields:
            raise ValueError("last_success and failures need a last_run")
        return StoredLast()
    if not isinstance(given := fields["last_run"], dict):
        raise ValueError("last_run must be a JSON object")
    if type(text := given.get("text", "")) is not str or len(text.encode()) > LARGEST_RESULT:
        raise ValueError(f"last_run's text must be a string of at most {LARGEST_RESULT:,} bytes")
    run = RunRow(
        id="",
        tenant=tenant.decode(),
        at=_time_of(given, "scheduled_at") // 1000,
        nonce=whole_number("nonce", given.get("nonce", 0), 0, 2**60),
        started=_time_of(given, "started_at") if "started_at" in given else 0,
        finished=_time_of(given, "finished_at"),
        attempt=whole_number("attempt", given["attempt"], 1, 2**16 - 1),
        outcome=Outcome(given["outcome"]).code,
        text=text,
        occurrences=1,
        will_retry=PAUSED_ENTRY
        if given.get("paused_entry")
        else int(bool(given.get("will_retry"))),
    )
    return StoredLast(
        pack_run(run),
        _time_of(fields, "last_success") if "last_success" in fields else 0,
        whole_number("failures", fields.get("failures", 0), 0, 2**31 - 1),
    )


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _time_of(fields: dict[str, Any], name: str) -> int:
    """In µs."""
    moment = datetime.fromisoformat(fields[name])
    instant(name, moment)
    return to_us(moment)
