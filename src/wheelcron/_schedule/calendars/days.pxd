# Days count from 1970-01-01, as in civil.pxd.

from libc.stdint cimport int32_t, int64_t, uint8_t

from wheelcron._schedule.civil cimport weekday_of

# Packed days are this, and then a byte for each eight days from `first`, with closed days set.
# It is part of the store's format.
cdef struct Days:
    int32_t weekend  # a bit for each weekday; it alone decides outside the bitmap
    int32_t first
    int32_t size
    int32_t last_opened  # the last weekend day that is open
    int32_t longest_closure
    int32_t last_year  # that its public holidays are known for

cdef const Days* days_in(bytes packed) except NULL


cdef inline bint is_closed(const Days* days, int64_t day) noexcept:
    cdef int64_t place = day - days.first
    if 0 <= place < days.size:
        return (<const uint8_t*>(days + 1))[place >> 3] >> (place & 7) & 1
    return days.weekend >> weekday_of(day) & 1


cdef inline int64_t open_day(const Days* days, int64_t day, int step) noexcept:
    """The `step`th open day from this one, which counts itself. A negative step goes back."""
    cdef int way = 1 if step > 0 else -1
    while True:
        if not is_closed(days, day):
            step -= way
            if not step:
                return day
        day += way
