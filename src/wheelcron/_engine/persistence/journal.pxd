# These structs are part of the store's format, in little-endian order.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from wheelcron._engine.slab cimport Buffer

# An entry's progress. Followed by its id and then, if it has unfinished runs, by the size of its
# tenant's name as a uint16, that name, and each SavedRun.
cdef packed struct SavedProgress:
    int64_t since  # of the row that it belongs to; 0 once the entry has been removed
    int64_t due
    int64_t prev
    int64_t ended  # when it ran out of occurrences and runs, or was removed soon after one; or 0
    uint32_t runs_size
    uint16_t id_size

# Followed by `tail_size` bytes. A backfill or catch-up has its anchor and its end there, as int64s,
# and its packed schedule. A regular run has the next runs that differ from it only in their times:
# each three varints are a step in `at`, a step in `not_before`, and how many runs take those steps.
cdef packed struct SavedRun:
    int64_t at
    int64_t nonce
    int64_t not_before  # for an UNLOADED run, when its job first failed to load
    int64_t holder  # the replica that is running it, if that is not its entry's owner
    uint32_t tail_size
    uint16_t attempt
    uint8_t kind
    uint8_t flags

# A SavedRun of one of these kinds is no run, but a note about the last one before it.
cdef enum Note:
    SNOOZES_NOTE = 16  # `attempt` is how many it has had
    ABORT_NOTE = 17  # the tail is the reason
    LEFT_OUT_NOTE = 18  # `at` is a coming occurrence of its walk, and has been cancelled
    # This one is about the entry. It comes before the runs, and there may be none.
    COUNT_NOTE = 19  # `at` is how much of `max_runs` is spent, and `nonce` is the count's series

# In a SavedRun's flags, for those of a run's that do not fit.
cdef enum:
    SAVED_COUNTED = 1
    SAVED_UNBEGUN = 16

cpdef enum:
    SHARDS = 128

cdef int pack_runs(Buffer runs, Buffer packed) except -1
cpdef bytes unpack_runs(bytes packed)


cdef inline Py_ssize_t progress_size(const SavedProgress* progress) noexcept:
    return sizeof(SavedProgress) + progress.id_size + progress.runs_size

cdef inline const SavedProgress* progress_at(bytes chunk, Py_ssize_t offset) except NULL:
    cdef const SavedProgress* progress = <const SavedProgress*>(<char*>chunk + offset)
    cdef Py_ssize_t left = len(chunk) - offset
    if left < <Py_ssize_t>sizeof(SavedProgress) or left < progress_size(progress):
        raise ValueError("an entry's progress is damaged")
    return progress

cdef inline int shard_of_name(const char* id, Py_ssize_t size) noexcept:
    """FNV-1a, mixed so that ids which differ only at their end still spread."""
    cdef uint32_t code = 0x811C9DC5U
    cdef Py_ssize_t offset
    for offset in range(size):
        code = (code ^ <unsigned char>id[offset]) * 0x01000193U
    code = (code ^ (code >> 16)) * 0x85EBCA6BU
    return (code ^ (code >> 13)) % <uint32_t>SHARDS
