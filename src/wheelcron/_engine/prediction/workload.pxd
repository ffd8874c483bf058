from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.slab cimport Buffer, Names

cdef struct Member:
    int64_t first
    int64_t anchor
    int64_t duration  # µs for which a run holds its worker
    char* id
    uint32_t id_size
    uint32_t timetable
    uint32_t job
    uint32_t policy
    uint32_t tenant
    int64_t next  # in its cohort, or -1

# The entries with one policy that come due in the same seconds.
cdef struct Cohort:
    int64_t first
    int64_t anchor
    int64_t head
    uint32_t timetable
    uint32_t policy


cdef class Workload:
    cdef readonly int64_t start, end
    cdef readonly list jobs  # JobSpecs
    cdef readonly list policies  # table.Policy
    cdef readonly dict plans, throttles  # by name
    cdef readonly set unknown_jobs
    cdef public bytes profile  # for `spread`; or None
    cdef readonly bint has_spread
    cdef readonly int64_t longest  # µs, of any run
    cdef readonly Py_ssize_t size, cohort_count
    cdef Names tenants
    cdef Buffer members, cohorts
    cdef list lots  # which hold the members' ids
    cdef list keys, timetables, samples
    cdef list policy_numbers  # by the number that the gatherer gave
    cdef dict unpacked, policies_by_spec, cohorts_by_key
    cdef Py_ssize_t settled


cdef inline Member* member_at(Workload workload, int64_t index) noexcept:
    return <Member*>workload.members.data + index

cdef inline Cohort* cohort_at(Workload workload, int64_t index) noexcept:
    return <Cohort*>workload.cohorts.data + index
