"""The loops that take much of a large `add_many`'s time if they are in Python."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT64_MAX, int64_t, uint8_t

from wheelcron._engine.persistence.journal cimport shard_of_name
from wheelcron._engine.slab cimport Buffer
from wheelcron._model.rows cimport NEW_OPTIONS
from wheelcron._schedule.timetable cimport Timetable

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* container)

cdef enum:
    ID_COLUMN = 0  # of what `new_values` gives
    SHARD_COLUMN = 1


def new_values(list rows not None, timetable_of, columns_of, check_past):
    """For each NewRow, what `editing.values_of` gives for a new entry.

    `columns_of(job, options)` gives the job, options and group as text, and then the two bounds.
    `check_past(id, instant, at)` may refuse an instant that has passed.
    """
    cdef list found = []
    cdef bytes id, tenant, arguments
    cdef int64_t start = 0, end = 0, anchor
    cdef Timetable timetable
    last_job = last_options = None
    for row in rows:
        id, tenant, packed, job, options, arguments, at = row
        if job is not last_job or options is not last_options:
            name, text, group, start, end = columns_of(job, options)
            last_job, last_options = job, options
        timetable = timetable_of(packed)
        if timetable.instant < <int64_t>at:
            check_past(id, timetable.instant, at)
        anchor = timetable.anchor_ms(at, start)
        values = (
            id.decode(), shard_of_name(id, len(id)), tenant.decode(), arguments.decode(), packed,
            <int>timetable.anchored, <int>(timetable.instant != INT64_MAX), name, text, group, 0,
            at, at if anchor == <int64_t>at else anchor,  # one object, which SQLite binds once
            timetable.first_due_ms(at, anchor, start, end),
        )
        PyObject_GC_UnTrack(<void*>values)  # it holds only plain values
        found.append(values)
    return found


def kinds_of_options(list rows not None):
    """The options of these NewRows, by `id`. Most rows share one tuple."""
    cdef dict kinds = {}
    cdef tuple row
    last = None
    for row in rows:
        if row[NEW_OPTIONS] is not last:
            last = row[NEW_OPTIONS]
            kinds[id(last)] = last
    return kinds


def ids_by_shard(list entries not None):
    """Takes what `new_values` gave."""
    cdef dict found = {}
    cdef tuple entry
    cdef list ids
    for entry in entries:
        if (ids := found.get(entry[SHARD_COLUMN])) is None:
            ids = found[entry[SHARD_COLUMN]] = []
        ids.append(entry[ID_COLUMN])
    return found


def copy_data(rows, bytes widths not None):
    """Rows as PostgreSQL's binary COPY has them, without its header and trailer.

    `widths` has the size of each column that is an integer, and 0 for text and bytes.
    """
    cdef Buffer data = Buffer()
    cdef Py_ssize_t column, size, count = len(widths)
    cdef const char* text
    cdef tuple row
    for given in rows:
        row = tuple(given)
        if len(row) != count:
            raise ValueError("the rows differ in length")
        write_integer(data, count, 2)
        for column in range(count):
            value = row[column]
            if size := (<char*>widths)[column]:
                write_integer(data, size, 4)
                write_integer(data, value, size)
                continue
            if type(value) is str:
                text = PyUnicode_AsUTF8AndSize(value, &size)
            else:
                text, size = <bytes?>value, len(value)
            write_integer(data, size, 4)
            data.write(text, size)
    return data.flush()


cdef inline int write_integer(Buffer data, int64_t value, int size) except -1:
    """With the most significant byte first."""
    cdef uint8_t digits[8]
    cdef int place
    if value >> (8 * size - 1) not in (0, -1):
        raise OverflowError(f"{value} does not fit in {size} bytes")
    for place in range(8):
        digits[place] = <uint8_t>(value >> (56 - 8 * place))
    return data.write(digits + 8 - size, size)


def parameters_of(list rows not None, Py_ssize_t size):
    """For statements that each insert `size` of these tuples; any that are left over are left out.

    Gives which columns are the same in every row, and each statement's parameters: the values of
    those columns once, and then the rest of each row.
    """
    cdef tuple row, first = rows[0] if rows else ()
    cdef Py_ssize_t start, place, column, width = len(first)
    cdef bytearray flags = bytearray(b"\1" * width)
    cdef char* shared = flags
    cdef list statements = [], parameters
    for row in rows:
        if len(row) != width:
            raise ValueError("the rows differ in length")
        for column in range(width):
            shared[column] &= row[column] is first[column]
    if width:
        shared[0] = False  # so that there is always something to say of each row
    for start in range(0, len(rows) - size + 1, size):
        parameters = [first[column] for column in range(width) if shared[column]]
        for place in range(start, start + size):
            row = <tuple>rows[place]
            for column in range(width):
                if not shared[column]:
                    parameters.append(row[column])
        statements.append(parameters)
    return bytes(flags), statements
