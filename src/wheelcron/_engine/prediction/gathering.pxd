from libc.stdint cimport int64_t, uint16_t, uint32_t

# Followed by the entry's id and its tenant. The numbers count on from one lot to the next.
cdef packed struct Gathered:
    int64_t first
    int64_t anchor
    int64_t duration  # µs, of its last run; or -1
    uint32_t timetable
    uint32_t job
    uint32_t options
    uint16_t id_size
    uint16_t tenant_size
