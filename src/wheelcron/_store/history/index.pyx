"""The headers and pages of leaves and nodes. Their layout is part of the store's format.

A key is the hash of an id or a tenant. For a run that is no success, its low three bits are the
outcome. A posting says that so many records under one child have a key. Postings are in order of
key, and the key's high bits choose their page. A page is a varint that holds the number of the
node's children and whether they are leaves, and for each posting one that holds the step in its
key, its child, and whether a count follows. If none does and the child is a leaf, the record's
block follows, so that a read need not open the leaf.

A leaf's pages keep only the high bits of a key: a false match there costs the read of one block.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

cimport cython

from wheelcron._engine.ledger cimport OK, OUTCOMES, Record, size_of
from wheelcron._engine.slab cimport Buffer
from wheelcron._store.history.coding cimport *

cdef enum:
    OUTCOME_BITS = 3
    CHILD_SHIFT = 56  # a posting's value is its child, its block, and then its count
    BLOCK_SHIFT = 48
    MOST_CHILDREN = 255
    NODE_FIELDS = 8

# Those of a Node, in nodes.py.
cdef enum:
    NEWEST, OLDEST, ROW, LEVEL, RECORDS, HELD_OUTCOMES, KEYS, BITS

cdef struct PageReader:
    Cursor cursor
    uint64_t children
    bint with_blocks
    # Of the posting that was read last:
    uint64_t key
    uint64_t count
    int child
    int block  # or 0

NODE_KEY_BITS = KEY_BITS
LEAF_KEY_BITS = 22


cdef inline uint64_t with_outcome(uint64_t key, int outcome) noexcept:
    return key if outcome == OK else key >> <int>OUTCOME_BITS << <int>OUTCOME_BITS | outcome


def keys_of(bytes name not None, bint is_tenant, int outcomes):
    """The keys of a name's runs that have these outcomes. All are on one page."""
    cdef uint64_t key = key_of_name(name, len(name), is_tenant)
    return [with_outcome(key, code) for code in range(<int>OUTCOMES) if outcomes >> code & 1]


def mark_of(uint64_t key):
    """What `Postings.marks` holds for a key."""
    return (key >> <int>KEY_BITS - 32).to_bytes(4)


@cython.final
cdef class Postings:
    """Gathers a node's postings, with keys of `width` bits. Give it the children in order."""

    cdef Buffer items
    cdef int width
    cdef bint with_blocks

    def __cinit__(self, int width, bint with_blocks=False):
        self.items, self.width, self.with_blocks = Buffer(), width, with_blocks

    def __len__(self):
        return self.items.size // <Py_ssize_t>sizeof(Sortable)

    def add_records(self, bytes chunk not None, uint8_t child, uint8_t block=0):
        cdef uint64_t one = <uint64_t>block << <int>BLOCK_SHIFT | 1
        cdef Py_ssize_t offset = 0
        cdef const Record* record
        cdef const char* id
        cdef uint64_t key
        while offset < len(chunk):
            record = <const Record*>(<char*>chunk + offset)
            offset += size_of(record)
            id = <const char*>(record + 1)
            key = with_outcome(key_of_name(id, record.id_size, False), record.outcome)
            self._add(key >> (KEY_BITS - self.width), child, one)
            if record.tenant_size:
                key = key_of_name(id + record.id_size, record.tenant_size, True)
                self._add(with_outcome(key, record.outcome) >> (KEY_BITS - self.width), child, one)

    def add_page(self, bytes page not None, uint8_t child, uint64_t low, uint64_t high):
        """Takes the keys with low <= key < high from a page of a child that is no leaf."""
        cdef PageReader reader = open_page(page)
        cdef Sortable* last
        while take_posting(&reader):
            if not low <= reader.key < high:
                continue
            if self.items.size:
                last = <Sortable*>(self.items.data + self.items.size) - 1
                if last.key == reader.key and last.value >> <int>CHILD_SHIFT == child:
                    last.value += reader.count
                    continue
            self._add(reader.key, child, reader.count)

    def marks(self):
        """Four bytes for each key, in which SQL can search."""
        cdef const Sortable* items = <const Sortable*>self.items.data
        return b"".join({mark_of(items[index].key) for index in range(len(self))})

    def pages(self, uint8_t children, int bits):
        """{number: page} for those of 2**bits pages that hold any, and how many keys they hold."""
        cdef Py_ssize_t count = len(self), index = 0, distinct = 0
        cdef dict pages = {}
        if not count:
            return pages, 0
        cdef bytes room = PyBytes_FromStringAndSize(NULL, 2 * self.items.size)
        cdef Sortable* items = <Sortable*><char*>room
        with nogil:
            memcpy(items, self.items.data, self.items.size)
            sort_by_key(items, count, (1ULL << self.width) - 1)
        cdef Buffer page = Buffer()
        cdef uint8_t digits[3 * <int>LONGEST_VARINT]
        cdef uint8_t* place
        cdef uint64_t key, last = 0, child, records
        cdef int shift = self.width - bits
        while index < count:
            key, child, records = items[index].key, items[index].value >> <int>CHILD_SHIFT, 0
            while index < count and items[index].key == key and (
                items[index].value >> <int>CHILD_SHIFT == child
            ):
                records += items[index].value & ((1ULL << <int>BLOCK_SHIFT) - 1)
                index += 1
            place = digits
            if not page.size:
                place, last = put(place, children << 1 | self.with_blocks), 0
            place = put(place, ((key - last) * children + child) << 1 | (records > 1))
            if records > 1:
                place = put(place, records)
            elif self.with_blocks:
                place = put(place, <uint8_t>(items[index - 1].value >> <int>BLOCK_SHIFT))
            page.write(digits, place - digits)
            distinct += index == count or items[index].key != key
            last = key
            if index == count or items[index].key >> shift != key >> shift:
                pages[key >> shift] = page.flush()
        return pages, distinct

    cdef int _add(self, uint64_t key, uint64_t child, uint64_t count) except -1:
        cdef Sortable item = Sortable(key, child << <int>CHILD_SHIFT | count)
        return self.items.write(&item, sizeof(item))


cdef PageReader open_page(bytes page) except *:
    cdef Cursor cursor = cursor_on(page)
    cdef uint64_t head = take(&cursor)
    if not 0 < head >> 1 <= MOST_CHILDREN:
        raise ValueError("a page of the index is damaged")
    return PageReader(cursor, head >> 1, head & 1, 0, 0, 0, 0)


cdef inline bint take_posting(PageReader* page) except -1:
    """Says whether there was one."""
    if page.cursor.place == page.cursor.end:
        return False
    cdef uint64_t value = take(&page.cursor)
    page.count = take(&page.cursor) if value & 1 else 1
    page.block = <uint8_t>take(&page.cursor) if page.with_blocks and not value & 1 else 0
    page.key += (value >> 1) // page.children
    page.child = (value >> 1) % page.children
    return True


def hits_in(bytes page not None, list keys not None):
    """{child: (how many of its records have one of these keys, their one block or else 0)}."""
    cdef PageReader reader = open_page(page)
    cdef uint64_t low = min(keys), high = max(keys)
    cdef dict hits = {}
    while take_posting(&reader) and reader.key <= high:
        if low <= reader.key and reader.key in keys:
            earlier, _ = hits.get(reader.child, (0, 0))
            hits[reader.child] = earlier + reader.count, 0 if earlier else reader.block
    return hits


def pack_nodes(nodes):
    """A header, or a part's roots: each field of each Node, as a step from that of the last."""
    cdef Buffer packed = Buffer()
    cdef uint8_t digits[<int>LONGEST_VARINT]
    cdef int64_t last[<int>NODE_FIELDS]
    cdef int field
    memset(last, 0, sizeof(last))
    for node in nodes:
        for field in range(NODE_FIELDS):
            packed.write(digits, put_step(digits, last[field], node[field]) - &digits[0])
            last[field] = node[field]
    return packed.flush()


cdef inline bint take_node(Cursor* cursor, int64_t* node) except -1:
    """`node` is the last one, and becomes the next. Says whether there was one."""
    cdef int field
    if cursor.place == cursor.end:
        return False
    for field in range(NODE_FIELDS):
        node[field] = take_step(cursor, node[field])
    if not (0 <= node[<int>BITS] <= 22 and 0 <= node[<int>ROW] < 1LL << 62):
        raise ValueError("a header of the index is damaged")
    return True


def read_nodes(bytes packed not None):
    cdef Cursor cursor = cursor_on(packed)
    cdef int64_t node[<int>NODE_FIELDS]
    cdef list nodes = []
    memset(node, 0, sizeof(node))
    while take_node(&cursor, node):
        nodes.append(tuple(node))
    return nodes


def read_leads(
    bytes packed not None, int part, int outcomes, int64_t since, int64_t until, dict hits=None
):
    """A Lead, as in search.py, for each Node that may have such records and is in any `hits`."""
    cdef Cursor cursor = cursor_on(packed)
    cdef int64_t node[<int>NODE_FIELDS]
    cdef Py_ssize_t child = -1
    cdef list leads = []
    memset(node, 0, sizeof(node))
    while take_node(&cursor, node):
        child += 1
        if not (
            node[<int>HELD_OUTCOMES] & outcomes and node[<int>NEWEST] >= since
            and node[<int>OLDEST] < until and (hits is None or child in hits)
        ):
            continue
        count, block = (node[<int>RECORDS], 0) if hits is None else hits[child]
        leads.append((
            -<object>node[<int>NEWEST], part, node[<int>ROW] + block,
            0 if block else node[<int>LEVEL], count, node[<int>BITS],
        ))
    return leads
