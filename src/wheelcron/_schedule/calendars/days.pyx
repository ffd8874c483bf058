"""One version of a calendar's open and closed days, as bytes."""

from libc.stdint cimport INT32_MIN

from wheelcron._schedule.civil cimport LAST_YEAR, weekday_of

from wheelcron._model.errors import OptionError

cdef enum:
    EVERY_WEEKDAY = 127
    LONGEST_CLOSURE = 366  # it bounds the work of one look-up, in the supervisor's loop


def pack_days(weekend, closed, opened, int last_year=LAST_YEAR):
    """A day that is among both `closed` and `opened` is open."""
    cdef int mask = sum({1 << weekday for weekday in weekend}), day, place, closure = 0
    cdef set shut = {each for each in closed if not mask >> weekday_of(each) & 1} - {*opened}
    cdef set worked = {each for each in opened if mask >> weekday_of(each) & 1}
    # The week on each side takes in a weekend that adjoins a closure.
    cdef int first = min(shut | worked, default=0) - 7, end = max(shut | worked, default=0) + 8
    cdef Days head = Days(mask, first, end - first, max(worked, default=INT32_MIN), 0, last_year)
    cdef bytearray bits = bytearray((head.size + 7) // 8)
    for place in range(head.size):
        day = first + place
        if day not in worked if mask >> weekday_of(day) & 1 else day in shut:
            bits[place >> 3] |= 1 << (place & 7)
            closure += 1
            head.longest_closure = max(head.longest_closure, closure)
        else:
            closure = 0
    if mask == EVERY_WEEKDAY:
        raise OptionError("weekend must leave at least one day of the week open")
    if head.longest_closure > LONGEST_CLOSURE:
        raise OptionError(
            f"a calendar may be closed for {<int>LONGEST_CLOSURE} days in a row, not "
            f"{head.longest_closure:,}; to stop entries for longer, pause them"
        )
    return (<char*>&head)[:sizeof(Days)] + bytes(bits)


def is_open_on(bytes packed not None, int day):
    return not is_closed(days_in(packed), day)


def last_year_of(bytes packed not None):
    """The last year that its public holidays are known for. Raises ValueError for damaged days."""
    return days_in(packed).last_year


cdef const Days* days_in(bytes packed) except NULL:
    cdef const Days* days = <const Days*><char*>packed
    if (
        <size_t>len(packed) < sizeof(Days)
        or days.size < 0
        or <size_t>len(packed) != sizeof(Days) + (<size_t>days.size + 7) // 8
        or not 0 <= days.weekend < EVERY_WEEKDAY
        or not 0 <= days.longest_closure <= LONGEST_CLOSURE
        or not 1970 <= days.last_year <= LAST_YEAR
    ):
        raise ValueError("its days are damaged")
    return days
