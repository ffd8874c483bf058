"""The work of `add` and `add_many` that is done for every entry. _api/rows.py has the rest."""

from cpython.mem cimport PyMem_Free
from libc.stdint cimport uint32_t

cimport cython

from wheelcron._engine.slab cimport Buffer
from wheelcron._model.names cimport encoded_name
from wheelcron._model.new_entry cimport NewEntry
from wheelcron._model.rows cimport (
    JOB_PAYLOAD, NEW_ARGUMENTS, NEW_AT, NEW_ID, NEW_JOB, NEW_OPTIONS, NEW_SCHEDULE
)
from wheelcron._schedule.text_cache cimport TextCache

from wheelcron._model.errors import WheelcronError

cdef extern from "Python.h":
    void* PyMem_Calloc(size_t count, size_t size)
    void PyObject_GC_UnTrack(void* container)

cdef enum:
    MOST_JOBS = 4096


def split_by_size(list rows not None, Py_ssize_t most):
    """NewRows in lists that each end once they hold `most` bytes."""
    cdef Py_ssize_t place, first = 0, size = 0
    cdef tuple row, job = None
    cdef list parts = []
    for place in range(len(rows)):
        row = rows[place]
        size += len(<bytes?>row[NEW_SCHEDULE]) + len(<bytes?>row[NEW_ARGUMENTS])
        if row[NEW_JOB] is not job:
            job = row[NEW_JOB]
            size += len(job[JOB_PAYLOAD])
        if size >= most or place + 1 == len(rows):
            parts.append(rows[first : place + 1])
            first, size = place + 1, 0
    return parts


@cython.final
cdef class RowBatch:
    """The rows of one `add_many`. A schedule or job that has been checked is not checked again."""

    cdef readonly list rows  # since the last `take`
    cdef readonly list ids
    cdef readonly list custom_rows  # those with a custom schedule
    cdef Buffer hashes  # of the ids
    cdef TextCache texts
    cdef dict jobs  # id(job) -> (job, options as given, row)
    cdef object pack_quickly, pack_arguments
    cdef object tenant, owner  # the last tenant, and its encoded name

    def __cinit__(self, TextCache texts not None, pack_quickly, pack_arguments):
        self.rows, self.ids, self.custom_rows = [], [], []
        self.hashes, self.jobs, self.owner = Buffer(), {}, b""
        self.texts, self.pack_quickly, self.pack_arguments = texts, pack_quickly, pack_arguments

    cpdef append(self, tuple row, entry_id):
        cdef uint32_t code = <uint32_t>hash(row[NEW_ID])
        self.hashes.write(&code, sizeof(code))
        PyObject_GC_UnTrack(<void*>row)  # it holds only plain values
        self.rows.append(row)
        self.ids.append(entry_id)

    def take(self):
        rows, self.rows = self.rows, []
        return rows

    def learn(self, NewEntry item not None, tuple row):
        """Remembers a checked item's job and options, so that later items with both are quick."""
        if len(self.jobs) < MOST_JOBS and type(item.options.get("wrappers", ())) is tuple:
            self.jobs[<size_t><void*>item.job] = item.job, dict(item.options), row

    def unfamiliar(self, items):
        """Appends the items that are like earlier ones, and yields the rest for a full check."""
        for item in items:
            try:
                if isinstance(item, NewEntry) and self.append_if_familiar(item):
                    continue
            except WheelcronError:
                pass  # the full check raises it again, and names the item
            yield item

    cdef bint append_if_familiar(self, NewEntry item) except -1:
        cdef tuple known = self.jobs.get(<size_t><void*>item.job)
        if known is None or item.id is None:
            return False
        cdef tuple like
        _, options, like = known
        if not same_objects(item.options, options):
            return False
        packed = self.texts.packed(item.schedule, item.tz)
        if packed is None:
            return False
        name = encoded_name("id", item.id)
        if type(item.tenant) is not str or item.tenant != self.tenant:
            self.owner = b"" if item.tenant is None else encoded_name("tenant", item.tenant)
            self.tenant = item.tenant
        arguments = self.pack_quickly(item.args, item.kwargs)
        if arguments is None:
            arguments = self.pack_arguments(item.args, item.kwargs)
        row = name, self.owner, packed, like[NEW_JOB], like[NEW_OPTIONS], arguments, like[NEW_AT]
        self.append(row, item.id if type(item.id) is str else name.decode())
        return True

    def first_repeat(self):
        """The place of the first row whose id an earlier one has, or None.

        A set of a million ids would be four times this table's size, and visit every string.
        """
        cdef uint32_t* hashes = <uint32_t*>self.hashes.data
        cdef size_t count = len(self.ids), mask = 1
        cdef size_t place, bucket, other
        while mask < 2 * count:
            mask = 2 * mask + 1
        cdef uint32_t* buckets = <uint32_t*>PyMem_Calloc(mask + 1, sizeof(uint32_t))  # places + 1
        if buckets == NULL:
            raise MemoryError
        try:
            for place in range(count):
                bucket = hashes[place] & mask
                while buckets[bucket]:
                    other = buckets[bucket] - 1
                    if hashes[other] == hashes[place] and self.ids[other] == self.ids[place]:
                        return place
                    bucket = (bucket + 1) & mask
                buckets[bucket] = place + 1
        finally:
            PyMem_Free(buckets)


cdef bint same_objects(dict given, dict known) except -1:
    """Equal values would not do: True equals 1, and only one of them is a valid option."""
    if len(given) != len(known):
        return False
    for name, value in known.items():
        if given.get(name, known) is not value:
            return False
    return True
