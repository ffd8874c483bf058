# What the blocks and their index share: varints, sorting and the hash of a name.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

cdef enum:
    LONGEST_VARINT = 10
    KEY_BITS = 40
    DIGIT_BITS = 10

cdef struct Cursor:
    const uint8_t* place
    const uint8_t* end

cdef struct Sortable:
    uint64_t key
    uint64_t value


cdef inline Cursor cursor_on(bytes data) noexcept:
    return Cursor(<const uint8_t*><char*>data, <const uint8_t*><char*>data + len(data))


cdef inline uint8_t* put(uint8_t* place, uint64_t value) noexcept nogil:
    """Seven bits to a byte, low ones first. Returns where the next value goes."""
    while value > 0x7F:
        place[0] = value & 0x7F | 0x80
        place += 1
        value >>= 7
    place[0] = value
    return place + 1


cdef inline uint8_t* put_step(uint8_t* place, int64_t start, int64_t end) noexcept nogil:
    """A difference of either sign. It wraps round, so any two values will do."""
    cdef uint64_t step = <uint64_t>end - <uint64_t>start
    return put(place, (step << 1) ^ (0 - (step >> 63)))


cdef inline uint64_t take(Cursor* cursor) except? 0xDEAD:
    cdef uint64_t value = 0
    cdef int shift = 0
    cdef uint8_t byte
    while cursor.place < cursor.end and shift < 64:
        byte = cursor.place[0]
        cursor.place += 1
        value |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return value
        shift += 7
    raise ValueError("a number is cut short")


cdef inline int64_t take_step(Cursor* cursor, int64_t start) except? -1:
    cdef uint64_t bits = take(cursor)
    return <int64_t>(<uint64_t>start + ((bits >> 1) ^ (0 - (bits & 1))))


cdef inline uint64_t key_of_name(const char* name, size_t size, bint is_tenant) noexcept nogil:
    """FNV-1a, mixed so that its high bits depend on every byte. It is part of the format."""
    cdef uint64_t code = 0xCBF29CE484222325ULL + is_tenant
    cdef size_t offset
    for offset in range(size):
        code = (code ^ <uint8_t>name[offset]) * 0x100000001B3ULL
    code = (code ^ (code >> 32)) * 0x9E3779B97F4A7C15ULL
    return code >> (64 - <int>KEY_BITS)


cdef inline void sort_by_key(Sortable* items, size_t count, uint64_t largest) noexcept nogil:
    """A stable radix sort. There must be room for `count` more items after these."""
    cdef size_t starts[1 << <int>DIGIT_BITS]
    cdef Sortable* source = items
    cdef Sortable* target = items + count
    cdef size_t index, digit, total, digits = 1 << <int>DIGIT_BITS
    cdef int shift = 0
    while shift < 64 and largest >> shift:
        memset(starts, 0, sizeof(starts))
        for index in range(count):
            starts[(source[index].key >> shift) & (digits - 1)] += 1
        total = 0
        for digit in range(digits):
            total += starts[digit]
            starts[digit] = total - starts[digit]
        for index in range(count):
            digit = (source[index].key >> shift) & (digits - 1)
            target[starts[digit]] = source[index]
            starts[digit] += 1
        source, target = target, source
        shift += DIGIT_BITS
    if source != items:
        memcpy(items, source, count * sizeof(Sortable))
