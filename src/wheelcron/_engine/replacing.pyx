"""The engine's half of `update`: an entry is replaced only if it is still as the caller read it."""

from libc.stdint cimport uint32_t

from wheelcron._engine.engine cimport Engine
from wheelcron._engine.table cimport NEVER, Table, entry_at, job_of

from wheelcron._model.options import options_of
from wheelcron._model.rows import EntryRow, JobSpec, NewRow


def definition(Table table not None, bytes id):
    """(EntryRow, JobSpec), or None."""
    cdef uint32_t index = table.find(id)
    return (table.describe(index), job_of(table, entry_at(table, index)).spec) if index else None


def replace(Engine engine not None, tuple plain_old, tuple plain_new, version, bint keeps_anchor):
    """The EntryRow after the edit. None, with nothing changed, if the entry is no longer `old`."""
    old, new = NewRow._make(plain_old), NewRow._make(plain_new)
    if not (found := definition(engine.table, old.id)):
        return None
    plain, job = found
    row = EntryRow._make(plain)
    if version not in (0, row.version):
        return None
    if old != (row.id, row.tenant, row.schedule, job, row.options, row.arguments, old.at):
        return None
    course = engine.table.course(old.id)._replace(options=options_of(new.options), due=NEVER)
    engine.edits.put(plain_new, keeps_anchor)
    if plain := engine.table.get(new.id):
        return plain
    # The edit has left it nothing to do, so it has ended.
    spec = JobSpec._make(new.job)
    return tuple(
        row._replace(
            next=NEVER, tenant=new.tenant, schedule=new.schedule, names=(spec.name, spec.wrappers),
            options=new.options, arguments=new.arguments, version=row.version + 1,
            standing=course.standing(),
        )
    )
