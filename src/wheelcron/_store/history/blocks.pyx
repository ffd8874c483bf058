"""Packs run records into blocks, and back. The layout is part of the store's format.

A block is a byte that says whether the rest is deflated, and then: the number of records, the size
of their numbers, those numbers, and their text. Each record is told by how it differs from the one
before. Its numbers are its flags, the step in `finished`, and then whatever its flags call for.
A name is the sizes of the start and the end that it shares with the last one, and its middle.
"""

import zlib

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport INT64_MAX, INT64_MIN, UINT16_MAX, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from wheelcron._engine.ledger cimport OK, OUTCOMES, Record, record_at, size_of
from wheelcron._engine.slab cimport Buffer
from wheelcron._engine.table cimport prefetch
from wheelcron._store.history.coding cimport *

cdef enum:
    MOST_RECORDS = 96  # so that most blocks are under 2 kB, which PostgreSQL keeps in their rows
    MOST_BYTES = 16384  # as records; the one that passes this is a block's last
    MOST_NUMBERS = 16  # of one record
    TERSE = 22  # bytes for a record. A block that takes no more is not worth deflating.

cdef enum:
    STARTED = 1
    NEW_AT = 2
    NEW_RESULT = 4  # its attempt, outcome, will_retry, count or nonce
    NEW_TEXT = 8
    NEW_TENANT = 16
    TENANT_IN_ID = 32  # an offset and a size stand for it

# A record's id, tenant or text, as an offset into a buffer that may move.
cdef struct Stretch:
    Py_ssize_t start
    Py_ssize_t size


def check_records(bytes chunk not None):
    """Raises ValueError unless all of it can be read."""
    cdef Py_ssize_t offset = 0, index
    cdef const Record* record
    cdef const char* names
    cdef uint8_t bits
    while offset < len(chunk):
        record = record_at(chunk, offset)
        offset += size_of(record)
        names, bits = <const char*>(record + 1), 0
        for index in range(size_of(record) - <Py_ssize_t>sizeof(Record)):
            bits |= <uint8_t>names[index]
        if bits > 0x7F:
            PyUnicode_DecodeUTF8(names, record.id_size, NULL)
            names += record.id_size
            PyUnicode_DecodeUTF8(names, record.tenant_size, NULL)
            PyUnicode_DecodeUTF8(names + record.tenant_size, record.text_size, NULL)


def cut(list chunks not None, bint successes):
    """The successes among these checked records, or else the rest, as a chunk for each block.

    They are in the order in which they ended. It also returns how many there are.
    """
    cdef Buffer found = Buffer(), block = Buffer()
    cdef Sortable item
    cdef const Record* record
    cdef bytes chunk
    cdef Py_ssize_t offset, index, count, held = 0
    cdef int64_t oldest = INT64_MAX, newest = INT64_MIN
    for chunk in chunks:
        offset = 0
        while offset < len(chunk):
            record = <const Record*>(<char*>chunk + offset)
            offset += size_of(record)
            if (record.outcome == OK) == successes:
                oldest, newest = min(oldest, record.finished), max(newest, record.finished)
                item = Sortable(<uint64_t>record.finished, <size_t>record)
                found.write(&item, sizeof(item))
    count = found.size // <Py_ssize_t>sizeof(Sortable)
    cdef list blocks = []
    if not count:
        return blocks, 0
    cdef bytes room = PyBytes_FromStringAndSize(NULL, 2 * found.size)
    cdef Sortable* items = <Sortable*><char*>room
    with nogil:
        memcpy(items, found.data, found.size)
        for index in range(count):
            items[index].key -= <uint64_t>oldest
        sort_by_key(items, count, <uint64_t>newest - <uint64_t>oldest)
    for index in range(count):
        record = <const Record*><size_t>items[min(index + 16, count - 1)].value
        prefetch(record)
        prefetch(record + 1)
        record = <const Record*><size_t>items[index].value
        block.write(record, size_of(record))
        held += 1
        if held == MOST_RECORDS or block.size >= MOST_BYTES or index == count - 1:
            blocks.append(block.flush())
            held = 0
    return blocks, count


def pack(bytes chunk not None):
    """From one of `cut`'s chunks: (newest, oldest, how many records, their outcomes, the block)."""
    cdef uint8_t numbers[<int>MOST_RECORDS * <int>MOST_NUMBERS * <int>LONGEST_VARINT]
    cdef uint8_t head[2 * <int>LONGEST_VARINT]
    cdef uint8_t* place = numbers
    cdef Buffer text = Buffer()
    cdef Record blank = blank_record()
    cdef const Record* last = &blank
    cdef const Record* record
    cdef Py_ssize_t offset = 0, count = 0
    cdef int outcomes = 0
    cdef int64_t oldest = INT64_MAX, newest = INT64_MIN
    while offset < len(chunk):
        if count == MOST_RECORDS:
            raise ValueError("there are too many records for a block")
        record = <const Record*>(<char*>chunk + offset)
        place = put_record(place, text, record, last)
        oldest, newest = min(oldest, record.finished), max(newest, record.finished)
        outcomes |= 1 << record.outcome
        offset += size_of(record)
        count += 1
        last = record
    cdef uint8_t* head_end = put(put(head, count), place - numbers)
    cdef bytes body = head[:head_end - head] + numbers[:place - numbers] + text.flush()
    if len(body) > TERSE * count and len(deflated := zlib.compress(body, 1, -15)) < len(body):
        return newest, oldest, count, outcomes, b"\1" + deflated
    return newest, oldest, count, outcomes, b"\0" + body


cdef inline Record blank_record() noexcept:
    """What a block's first record is compared with."""
    cdef Record record
    memset(&record, 0, sizeof(record))
    record.attempt = record.count = 1
    return record


cdef inline const char* tenant_of(const Record* record) noexcept:
    return <const char*>(record + 1) + record.id_size


cdef inline const char* text_of(const Record* record) noexcept:
    return tenant_of(record) + record.tenant_size


cdef inline bint is_same(const char* a, size_t a_size, const char* b, size_t b_size) noexcept:
    return a_size == b_size and not memcmp(a, b, a_size)


cdef uint8_t* put_record(
    uint8_t* place, Buffer text, const Record* record, const Record* last
) except NULL:
    cdef uint8_t* flags = place
    cdef const char* id = <const char*>(record + 1)
    cdef Py_ssize_t offset
    flags[0] = 0
    place = put_step(place + 1, last.finished, record.finished)
    if record.started:
        flags[0] |= STARTED
        place = put_step(place, record.started, record.finished)
    if record.at != last.at:
        flags[0] |= NEW_AT
        place = put_step(place, last.at, record.at)
    if (
        record.attempt != last.attempt or record.outcome != last.outcome
        or record.will_retry != last.will_retry or record.count != last.count
        or record.nonce != last.nonce
    ):
        flags[0] |= NEW_RESULT
        place = put(put(put(place, record.attempt), record.outcome), record.will_retry)
        place = put(put(place, <uint64_t>record.count), <uint64_t>record.nonce)
    place = put_name(place, text, id, record.id_size, <const char*>(last + 1), last.id_size)
    if not is_same(tenant_of(record), record.tenant_size, tenant_of(last), last.tenant_size):
        for offset in range(<Py_ssize_t>record.id_size - record.tenant_size + 1):
            if not memcmp(id + offset, tenant_of(record), record.tenant_size):
                flags[0] |= TENANT_IN_ID
                place = put(put(place, offset), record.tenant_size)
                break
        else:
            flags[0] |= NEW_TENANT
            place = put_name(
                place, text, tenant_of(record), record.tenant_size,
                tenant_of(last), last.tenant_size,
            )
    if not is_same(text_of(record), record.text_size, text_of(last), last.text_size):
        flags[0] |= NEW_TEXT
        place = put(place, record.text_size)
        text.write(text_of(record), record.text_size)
    return place


cdef uint8_t* put_name(
    uint8_t* place, Buffer text, const char* name, Py_ssize_t size,
    const char* last, Py_ssize_t last_size,
) except NULL:
    cdef Py_ssize_t start = 0, end = 0, most = min(size, last_size)
    while start < most and name[start] == last[start]:
        start += 1
    while start + end < most and name[size - 1 - end] == last[last_size - 1 - end]:
        end += 1
    text.write(name + start, size - start - end)
    return put(put(put(place, start), end), size - start - end)


def unpack(bytes block not None):
    """A block's records, as a chunk. Raises ValueError if it is damaged."""
    cdef bytes body = block[1:]
    if block[:1] == b"\1":
        try:
            body = zlib.decompress(body, -15)
        except zlib.error as error:
            raise ValueError(str(error)) from None
    cdef Cursor numbers = cursor_on(body)
    cdef uint64_t count = take(&numbers), size = take(&numbers)
    if not 0 < count <= MOST_RECORDS or size > <uint64_t>(numbers.end - numbers.place):
        raise ValueError("a block is cut short")
    cdef Cursor text = Cursor(numbers.place + size, numbers.end)
    numbers.end = text.place
    cdef Buffer chunk = Buffer()
    cdef Record record = blank_record()
    cdef Stretch id = Stretch(0, 0), tenant = Stretch(0, 0), words = Stretch(0, 0)
    cdef Py_ssize_t start
    cdef uint64_t flags, offset
    for _ in range(count):
        start, flags = chunk.size, take(&numbers)
        take_numbers(&numbers, flags, &record)
        chunk.write(&record, sizeof(record))
        take_name(&numbers, &text, chunk, &id)
        if flags & NEW_TENANT:
            take_name(&numbers, &text, chunk, &tenant)
        else:
            if flags & TENANT_IN_ID:
                offset = take(&numbers)
                size = take(&numbers)
                if offset > <uint64_t>id.size or size > id.size - offset:
                    raise ValueError("a tenant's name is damaged")
                tenant = Stretch(id.start + offset, size)
            repeat(chunk, tenant.start, tenant.size)
        if flags & NEW_TEXT:
            words = Stretch(chunk.size, copy_text(&text, chunk, take(&numbers)))
        else:
            repeat(chunk, words.start, words.size)
        record.id_size, record.tenant_size, record.text_size = id.size, tenant.size, words.size
        memcpy(chunk.data + start, &record, sizeof(record))
    return chunk.flush()


cdef int take_numbers(Cursor* numbers, uint64_t flags, Record* record) except -1:
    record.finished = take_step(numbers, record.finished)
    record.started = 0
    if flags & STARTED:
        record.started = <uint64_t>record.finished - <uint64_t>take_step(numbers, 0)
    if flags & NEW_AT:
        record.at = take_step(numbers, record.at)
    if flags & NEW_RESULT:
        record.attempt = take(numbers)
        record.outcome = take(numbers)
        record.will_retry = take(numbers)
        record.count = <int64_t>take(numbers)
        record.nonce = <int64_t>take(numbers)
        if record.outcome >= OUTCOMES:
            raise ValueError("a run's outcome is unknown")
    return 0


cdef int take_name(Cursor* numbers, Cursor* text, Buffer chunk, Stretch* name) except -1:
    """Appends a name. `name` is the last one, and becomes this one."""
    cdef uint64_t start = take(numbers), end = take(numbers), middle = take(numbers)
    cdef Py_ssize_t first = chunk.size
    if max(start, end) > <uint64_t>name.size or middle > UINT16_MAX:
        raise ValueError("a name is damaged")
    if start + middle + end > UINT16_MAX:
        raise ValueError("a name is damaged")
    repeat(chunk, name.start, start)
    copy_text(text, chunk, middle)
    repeat(chunk, name.start + name.size - end, end)
    name[0] = Stretch(first, chunk.size - first)
    return 0


cdef Py_ssize_t copy_text(Cursor* text, Buffer chunk, uint64_t size) except -1:
    if size > <uint64_t>(text.end - text.place):
        raise ValueError("a block's text is cut short")
    chunk.write(text.place, size)
    text.place += size
    return size


cdef int repeat(Buffer chunk, Py_ssize_t start, Py_ssize_t size) except -1:
    """Appends a copy of some of the chunk, by way of the stack, since a write may move it."""
    cdef char piece[256]
    cdef Py_ssize_t part
    while size:
        part = min(size, <Py_ssize_t>sizeof(piece))
        memcpy(piece, chunk.data + start, part)
        chunk.write(piece, part)
        start, size = start + part, size - part
    return 0


def record_of(
    int64_t finished, bytes id not None, bytes tenant not None, int64_t at, int64_t nonce,
    int64_t started, uint16_t attempt, uint8_t outcome, bytes text not None, int64_t count,
    uint8_t will_retry,
):
    """A checked record, from its fields."""
    cdef Record record = Record(
        at, nonce, started, finished, count, len(text), len(id), len(tenant), attempt, outcome,
        will_retry,
    )
    cdef bytes chunk = (<char*>&record)[:sizeof(record)] + id + tenant + text
    check_records(chunk)
    return chunk
