# Between instants and wall times. A wall time is in milliseconds, as if its zone were UTC.

from libc.stdint cimport INT64_MAX, int64_t

from wheelcron._schedule.civil cimport DAY, floor_div
from wheelcron._schedule.offsets cimport Span, Zone

cdef enum:
    DAY_MS = 86_400_000


cdef inline Span span_round(Zone zone, int64_t time) noexcept:
    return zone.span_at(floor_div(time, 1000))


cdef inline int64_t local_day(Zone zone, int64_t time) noexcept:
    return floor_div(time + span_round(zone, time).offset * 1000, DAY_MS)


cdef inline int64_t wall_reached(Zone zone, int64_t time) noexcept:
    """The latest wall time that the clocks have shown by then."""
    cdef Span span = span_round(zone, time)
    if span.offset < span.offset_before:
        return max(time + span.offset * 1000, (span.start + span.offset_before) * 1000 - 1)
    return time + span.offset * 1000


cdef inline int64_t first_instant(Zone zone, int64_t wall) noexcept:
    """When the clocks first show this wall time or a later one."""
    cdef int64_t second = floor_div(wall, 1000)
    cdef Span span = zone.span_at(second - DAY)
    while span.end != INT64_MAX and second - span.offset >= span.end:
        span = zone.span_at(span.end)
    return span.start * 1000 if second - span.offset < span.start else wall - span.offset * 1000
