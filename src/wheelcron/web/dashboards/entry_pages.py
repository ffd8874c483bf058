"""The search of entries, and a page for each."""

from datetime import timedelta
from typing import Any

from wheelcron._api.entry_pages import checked_filter
from wheelcron._engine.persistence.journal import shard_of
from wheelcron._jobs.arguments import pack_arguments
from wheelcron._model import operations
from wheelcron._model.errors import UnknownEntryError
from wheelcron._model.names import encoded_name
from wheelcron._model.options import options_of
from wheelcron._model.outcomes import FAILURES
from wheelcron._model.records import Entry, Run
from wheelcron._model.rows import EntryRow, Plain
from wheelcron._model.tenants import Throttle, shown_settings
from wheelcron._model.wording import length_of, local_time, settings_in_words, unspelt
from wheelcron._schedule import describe_packed
from wheelcron._schedule.calendars.english import calendar_clause
from wheelcron._schedule.zones import zone_of
from wheelcron._store.rows import getter
from wheelcron.web.dashboards.calendar_words import calendar_in_words
from wheelcron.web.dashboards.health import why_not_firing
from wheelcron.web.dashboards.queries import (
    OUTCOME_CHOICES,
    PAGE_SIZE,
    Page,
    Query,
    chosen,
    history_in,
    tenant_in,
)
from wheelcron.web.dashboards.source import Cluster, Source
from wheelcron.web.dashboards.tenant_pages import standing_of
from wheelcron.web.dashboards.unfinished import ask_replicas

_COMING, _FEW = 8, 1000
_OVERDUE = timedelta(seconds=10)
_NO_ARGUMENTS = pack_arguments((), None)
_RUNS_SEARCHED, _ENDED_SHOWN = 500, 20
# Whether it is paused, and whether it is failing.
_STATES = {"all": (None, None), "failing": (None, True), "paused": (True, None)}
_id_of = getter(EntryRow, "id")


class EntryPages:
    def __init__(self, source: Source, show_arguments: bool) -> None:
        self._source = source
        self._handle, self._service = source.handle, source.service
        self._show_arguments = show_arguments

    def entries(self, query: Query) -> Page:
        text, tenant = query.get("q", "").strip(), tenant_in(query, self._source)
        state = "all" if text else chosen(query, "state", _STATES, "all")
        after = query.get("after", "")
        rows, onward = self._search(text, tenant, state, after)
        if not (rows or onward) and unspelt(text) != text:  # it was copied from a page
            return self.entries(query | {"q": unspelt(text), "after": ""})
        return "entries", {
            "q": text,
            "tenant": tenant,
            "state": state,
            "standing": standing_of(self._source, tenant),
            "suspended": self._service.suspended_among(rows),
            "after": after,
            "entries": [self._described(row) for row in map(EntryRow._make, rows)],
            "ended": self._ended(text, tenant) if text and not onward else [],
            "runs_searched": _RUNS_SEARCHED,
            "onward": onward,
            "cut_short": onward and len(rows) < PAGE_SIZE,
        }

    def entry(self, query: Query) -> Page:
        source, id = self._source, query.get("id", "")
        name = encoded_name("id", id)
        # Runs move from the first of these to the second, so none falls between the two reads.
        unfinished = ask_replicas(source, id=name).of(id=id)
        history = history_in(query, source, id, None)
        plain = self._service.execute(operations.entry, name)
        has_runs = history["runs"] or unfinished.running or unfinished.waiting
        if not (plain or has_runs or self._handle.history(id, limit=1)):
            raise UnknownEntryError(id)
        cluster = source.cluster()
        values = {
            "id": id,
            "entry": None,
            "unfinished": unfinished,
            "not_firing": why_not_firing(cluster),
            **history,
        }
        if plain:
            values |= self._details(EntryRow._make(plain), cluster)
            values["runs"] = _with_last_run(history, values["entry"].last_run)
        return "entry", values

    def _search(
        self, text: str, tenant: str | None, state: str, after: str
    ) -> tuple[list[Plain], str | None]:
        """A page of EntryRows, and what to give as `after` for the next."""
        if state != "all":
            wanted = checked_filter(self._service, tenant, None, *_STATES[state])
            rows = self._by_id(wanted, encoded_name("after", after) if after else b"")
            has_more = len(rows) > PAGE_SIZE
            return rows[:PAGE_SIZE], _id_of(rows[PAGE_SIZE - 1]).decode() if has_more else None
        rows, onward = self._service.execute(
            operations.search,
            encoded_name("the search", text) if text else b"",
            None if tenant is None else encoded_name("tenant", tenant),
            encoded_name("after", after) if after else b"",
            PAGE_SIZE,
        )
        return rows, onward.decode() if onward else None

    def _by_id(self, wanted: Plain, after: bytes) -> list[Plain]:
        """For a few entries, memory is spared an index that every later edit must keep up."""
        execute = self._service.execute
        if (
            not self._service.stored
            and len(few := execute(operations.entries, wanted, _FEW)) < _FEW
        ):
            return sorted((row for row in few if _id_of(row) > after), key=_id_of)
        return execute(operations.entries_by_id, wanted, after, PAGE_SIZE + 1)

    def _ended(self, text: str, tenant: str | None) -> list[Run]:
        """The last run of each entry that matches and is gone. History finds only whole ids."""
        history, latest = self._handle.history, dict[str, Run]()
        for run in (
            *history(text, tenant=tenant, limit=1),
            *history(tenant=tenant, outcome=FAILURES, limit=_RUNS_SEARCHED),
            *history(tenant=tenant, limit=_RUNS_SEARCHED),
        ):
            matches = text.encode().lower() in run.entry_id.encode().lower()
            if matches and latest.setdefault(run.entry_id, run).finished_at < run.finished_at:
                latest[run.entry_id] = run
        gone = []
        for id, run in [*latest.items()][: PAGE_SIZE + _ENDED_SHOWN]:
            if not self._service.execute(operations.entry, id.encode()):
                gone.append(run)
            if len(gone) == _ENDED_SHOWN:
                break
        return gone

    def _details(self, row: EntryRow, cluster: Cluster) -> dict[str, Any]:
        entry, description = self._described(row)
        zone = zone_of(entry.tz)
        calendar = self._handle.calendar(entry.calendar) if entry.calendar else None
        return {
            "entry": entry,
            "description": description,
            "standing": standing_of(self._source, entry.tenant),
            "overdue": entry.next and entry.next < cluster.now - _OVERDUE,
            "coming": [local_time(at, zone) for at in entry.upcoming(_COMING)],
            "arguments": self._arguments(row) if self._show_arguments else None,
            "timeout": _limit_in_words("timeout", row, cluster),
            "stop_grace": _limit_in_words("stop_grace", row, cluster),
            "throttle": entry.throttle and self._throttle_in_words(entry.throttle),
            "calendar": calendar and calendar_in_words(calendar, cluster.now.astimezone(zone)),
        }

    def _described(self, row: EntryRow) -> tuple[Entry, str]:
        """The entry without its arguments, and its schedule in words."""
        entry = self._service.entry_from(row._replace(arguments=_NO_ARGUMENTS))
        return entry, describe_packed(row.schedule) + calendar_clause(options_of(row.options))

    def _arguments(self, row: EntryRow) -> str:
        try:
            entry = self._service.entry_from(row)
            named = [f"{name}={value!r}" for name, value in entry.kwargs.items()]
            return ", ".join([*map(repr, entry.args), *named])
        except Exception as error:  # loading and showing them both run the user's code
            return f"they cannot be shown: {type(error).__name__}"

    def _throttle_in_words(self, name: str) -> str:
        plain = self._service.execute(operations.throttles).get(name.encode(), ())
        return settings_in_words(shown_settings(Throttle(*plain))) or "it has no limit"


def _limit_in_words(name: str, row: EntryRow, cluster: Cluster) -> str:
    """An option that the entry may leave to the replica that runs it."""
    if (own := getattr(options_of(row.options), name)) is not None:
        return length_of(own / 1000) if own else "none"
    owners = [replica for replica in cluster.alive if shard_of(row.id) in replica.shards]
    replicas = owners or cluster.alive or cluster.replicas[:1]
    lengths = sorted({replica.status["settings"][name] for replica in replicas})
    words = " or ".join(length_of(length) if length else "none" for length in lengths)
    return f"{words}, the scheduler's" if words else "that of the scheduler that runs it"


def _with_last_run(history: dict[str, Any], last: Run | None) -> list[Run]:
    """An entry keeps its last run, though the history may have dropped it."""
    runs: list[Run] = history["runs"]
    if not last or history["before"] or last.outcome not in OUTCOME_CHOICES[history["outcome"]]:
        return runs
    if any((run.key, run.finished_at) == (last.key, last.finished_at) for run in runs):
        return runs
    newer = sum(run.finished_at > last.finished_at for run in runs)
    if newer == len(runs) and history["cursor"]:  # it may be on a later page
        return runs
    return [*runs[:newer], last, *runs[newer:]]
