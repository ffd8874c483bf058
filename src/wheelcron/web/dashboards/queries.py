"""What several pages read from their queries. A page gives a template's name and its values."""

from typing import Any, TypeAlias

from wheelcron._model.checks import choice
from wheelcron._model.outcomes import FAILURES, Outcome
from wheelcron._model.wording import unspelt
from wheelcron.web.dashboards.source import Source

Query: TypeAlias = dict[str, str]
Page: TypeAlias = tuple[str, dict[str, Any]]

PAGE_SIZE = 50
OUTCOME_CHOICES = {
    "all": tuple(Outcome),
    "failed": FAILURES,
    "unrun": tuple(each for each in Outcome if each is not Outcome.OK and not each.is_failure),
    **{outcome.value: (outcome,) for outcome in Outcome},
}


def chosen(query: Query, name: str, allowed: dict[str, Any], default: str) -> str:
    return choice(name, query.get(name) or default, list(allowed))


def tenant_in(query: Query, source: Source, field: str = "tenant") -> str | None:
    """A pasted name may have spaces round it, or the escapes that pages show, unless it is so."""
    given = query.get(field, "")
    readings = [*dict.fromkeys((given, given.strip(), unspelt(given), unspelt(given.strip())))]
    if len(readings) > 1:
        for name in filter(None, readings):
            if source.has_heard_of(name):
                return name
    return given.strip() or None


def history_in(query: Query, source: Source, id: str | None, tenant: str | None) -> dict[str, Any]:
    """The values of history.html."""
    outcome = chosen(query, "outcome", OUTCOME_CHOICES, "all")
    before = query.get("before", "").strip() or None
    runs = source.handle.history(
        id, tenant=tenant, outcome=OUTCOME_CHOICES[outcome], limit=PAGE_SIZE, before=before
    )
    return {
        "runs": runs,
        "cursor": runs.cursor,
        "outcome": outcome,
        "before": before,
        "forgotten": 0 if runs.cursor else source.forgotten(),
    }
