"""The edits that a replica leaves for another, as in the middle of a rolling deploy."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wheelcron._model.rows import Change, Plain, StoredRow
from wheelcron._schedule import unpack
from wheelcron._store.replay import Replay
from wheelcron._store.rows import getter, read_options

_timing_of = getter(StoredRow, "schedule", "options")


class Postponed:
    """A shard's edits that this replica cannot understand. They stay in `changes` for one that can.

    An entry's edits wait, in order, until one leaves it understood or removed.
    """

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._edits: dict[bytes, list[Replay]] = {}
        self._left: dict[int, set[bytes]] = {}  # change: the ids whose edits in it are waiting

    def sift(self, edits: list[Replay], seqs: Iterable[int]) -> tuple[list[Plain], list[Any]]:
        """The Changes to make now, and what the journal must note as applied with them."""
        if causes := _not_understood({edit.id: edit.row for edit in edits}):
            (id, cause), *rest = causes.items()
            others = f", as are {len(rest):,} more" if rest else ""
            self._report(f"entry {id!r} is left for a replica that can read it{others}: {cause}")
        changes = [tuple(Change(id, "set_aside", (id, cause))) for id, cause in causes.items()]
        touched = dict.fromkeys(seqs)
        for edit in edits:
            if edit.id in causes:
                self._edits.setdefault(edit.id, []).append(edit)
                self._left.setdefault(edit.seq, set()).add(edit.id)
                continue
            for earlier in self._edits.pop(edit.id, ()):
                self._left[earlier.seq].discard(edit.id)
                touched[earlier.seq] = None
                changes.append(_change_of(earlier))
            changes.append(_change_of(edit))
        return changes, [self._note_of(seq) for seq in touched]

    def _note_of(self, seq: int) -> int | Sequence[object]:
        if left := self._left.get(seq):
            return seq, sorted(id.decode() for id in left)
        self._left.pop(seq, None)
        return seq


_change_of = getter(Replay, *Change._fields)


def _not_understood(rows: dict[bytes, Plain | None]) -> dict[bytes, str]:
    causes, known = {}, set()
    for id, row in rows.items():
        if row and _timing_of(row) not in known:
            schedule, options = _timing_of(row)
            try:
                read_options(options), unpack(schedule)
                known.add((schedule, options))
            except (ValueError, TypeError) as error:
                causes[id] = str(error)
    return causes
