"""Entries in the order of their ids, so that a page is found as quickly at any depth.

A table has no index until a page is asked for. It is then built in slices, and the table keeps it
up as entries come and go, at 4 to 8 bytes each. A small tenant's entries are sorted when asked for.
"""

from libc.stdint cimport UINT32_MAX, int64_t, uint32_t
from libc.string cimport memcmp, memcpy, memmove

cimport cython

from wheelcron._engine.marks cimport is_paused, skips_of
from wheelcron._engine.slab cimport Name
from wheelcron._engine.table cimport Entry, Table, entry_at, is_live, prefetch, tenant_at

from wheelcron._model.entry_filter import EntryFilter
from wheelcron._model.marks import past_skips
from wheelcron._model.rows import EntryRow

cdef enum:
    BLOCK = 512
    SMALL_TENANT = 500
    AHEAD = 8  # how many entries ahead a walk fetches


cdef inline int compare(const Name* name, const char* text, size_t size) noexcept:
    cdef int order = memcmp(name.text, text, min(name.size, size))
    return order if order else <int>name.size - <int>size


@cython.final
cdef class Matcher:
    """Applies an EntryFilter."""

    cdef Table table
    cdef readonly bytes tenant, prefix
    cdef object paused, failing
    cdef int64_t at

    def __cinit__(self, Table table not None, tuple plain):
        wanted = EntryFilter._make(plain)
        self.table, self.tenant, self.prefix = table, wanted.tenant, wanted.prefix
        self.paused, self.failing, self.at = wanted.paused, wanted.failing, wanted.at

    def select(self, places):
        """Those of these places that hold an entry that matches."""
        cdef uint32_t index, tenant = self.tenant_index()
        return [index for index in places if self.matches(index, tenant)]

    def row_of(self, bytes id):
        """Its EntryRow, if the entry is still there and still matches."""
        cdef uint32_t index = self.table.find(id)
        if not index or not self.matches(index, self.tenant_index()):
            return None
        row = self.table.describe(index)
        return tuple(past_skips(EntryRow._make(row))) if skips_of(self.table, index) else row

    def unskipped(self, int64_t due, bytes id):
        """Takes an item of `Table.scan`, and gives the `next` that users see."""
        cdef uint32_t index = self.table.find(id) if self.table.marks else 0
        if not index or due not in skips_of(self.table, index):
            return due
        return past_skips(EntryRow._make(self.table.describe(index))).next

    cdef uint32_t tenant_index(self) noexcept:
        """It holds only for one slice, since a tenant is freed with its last entry."""
        return 0 if self.tenant is None else self.table.tenants.find(self.tenant)

    cdef bint has_prefix(self, Entry* entry) noexcept:
        cdef size_t size = len(self.prefix)
        return not size or (
            entry.id.size >= size and not memcmp(entry.id.text, <char*>self.prefix, size)
        )

    cdef bint matches(self, uint32_t index, uint32_t tenant) except -1:
        cdef Entry* entry = entry_at(self.table, index)
        if not is_live(entry) or (self.tenant is not None and entry.tenant != tenant):
            return False
        if self.paused is not None and self.paused != is_paused(self.table, index, self.at):
            return False
        if self.failing is not None:
            if self.failing != (self.table.last_runs.failures_of(index) != 0):
                return False
        return self.has_prefix(entry)


@cython.final
cdef class IdBlock:
    cdef uint32_t size
    cdef uint32_t places[BLOCK]


cdef struct Spot:
    Py_ssize_t block
    uint32_t item


@cython.final
cdef class IdOrder:
    """The places of live entries, by id or else by tenant and id. No block is empty."""

    cdef list blocks
    cdef readonly bint by_tenant
    cdef uint32_t covered  # the entries at this place and beyond have yet to be put in

    def __cinit__(self, bint by_tenant):
        self.blocks, self.by_tenant, self.covered = [], by_tenant, 1

    def build(self, Table table not None, uint32_t budget):
        """Takes in so many more places. Returns whether any are left."""
        cdef uint32_t index
        if self.covered != UINT32_MAX:
            for index in range(self.covered, min(self.covered + budget, table.entries.end)):
                if entry_at(table, index).peers.next:
                    self.insert(table, index)
            self.covered += budget
            if self.covered >= table.entries.end:
                self.covered = UINT32_MAX
        return self.covered != UINT32_MAX

    def add(self, Table table not None, uint32_t index):
        if index < self.covered:
            self.insert(table, index)

    def drop(self, Table table not None, uint32_t index):
        """The entry must still have its id and its tenant."""
        if index >= self.covered:
            return
        cdef Entry* entry = entry_at(table, index)
        cdef Spot spot = self.seek(table, entry.tenant, entry.id.text, entry.id.size)
        cdef IdBlock block = self.blocks[spot.block]
        cdef uint32_t* gap = block.places + spot.item
        block.size -= 1
        memmove(gap, gap + 1, (block.size - spot.item) * sizeof(uint32_t))
        if not block.size:
            del self.blocks[spot.block]

    def walk(self, Matcher matcher not None, bytes after, Py_ssize_t most, Py_ssize_t budget):
        """Up to `most` matching ids past `after`; and where to go on from, or None at the end."""
        cdef Table table = matcher.table
        cdef uint32_t index, tenant = matcher.tenant_index()
        cdef bytes first = max(after + b"\0", matcher.prefix)
        cdef Spot spot = self.seek(table, tenant, first, len(first))
        cdef list ids = []
        cdef IdBlock block
        cdef Entry* entry
        while spot.block < len(self.blocks):
            block = self.blocks[spot.block]
            while spot.item < block.size:
                if spot.item + AHEAD < block.size:
                    prefetch(&entry_at(table, block.places[spot.item + AHEAD]).flags)
                index = block.places[spot.item]
                entry = entry_at(table, index)
                if (self.by_tenant and entry.tenant != tenant) or not matcher.has_prefix(entry):
                    return ids, None
                if matcher.matches(index, tenant):
                    ids.append(table.entries.name(index))
                budget -= 1
                if len(ids) == most or not budget:
                    return ids, table.entries.name(index)
                spot.item += 1
            spot = Spot(spot.block + 1, 0)
        return ids, None

    cdef bint is_before(
        self, Entry* entry, uint32_t tenant, const char* id, size_t size
    ) noexcept:
        if self.by_tenant and entry.tenant != tenant:
            return entry.tenant < tenant
        return compare(&entry.id, id, size) < 0

    cdef Spot seek(self, Table table, uint32_t tenant, const char* id, size_t size) noexcept:
        """The first spot that is not before this id, which may be the end of the last block."""
        cdef Py_ssize_t middle, low = 0, high = len(self.blocks) - 1
        cdef IdBlock block
        if high < 0:
            return Spot(0, 0)
        while low < high:
            middle = (low + high) // 2
            block = <IdBlock>self.blocks[middle]
            if self.is_before(entry_at(table, block.places[block.size - 1]), tenant, id, size):
                low = middle + 1
            else:
                high = middle
        cdef Py_ssize_t found = low
        block = <IdBlock>self.blocks[found]
        low, high = 0, block.size
        while low < high:
            middle = (low + high) // 2
            if self.is_before(entry_at(table, block.places[middle]), tenant, id, size):
                low = middle + 1
            else:
                high = middle
        return Spot(found, low)

    cdef int insert(self, Table table, uint32_t index) except -1:
        cdef Entry* entry = entry_at(table, index)
        cdef Spot spot = self.seek(table, entry.tenant, entry.id.text, entry.id.size)
        if not self.blocks:
            self.blocks.append(IdBlock())
        cdef IdBlock upper, block = self.blocks[spot.block]
        cdef uint32_t* gap = block.places + spot.item
        memmove(gap + 1, gap, (block.size - spot.item) * sizeof(uint32_t))
        gap[0] = index
        block.size += 1
        if block.size == BLOCK:
            upper = IdBlock()
            block.size = upper.size = BLOCK // 2
            memcpy(upper.places, block.places + block.size, upper.size * sizeof(uint32_t))
            self.blocks.insert(spot.block + 1, upper)
        return 0


def order_for(Matcher matcher not None):
    """The index that has what it matches, perhaps yet to be built. None for a small tenant."""
    cdef Table table = matcher.table
    cdef bint by_tenant = matcher.tenant is not None
    cdef uint32_t tenant = matcher.tenant_index()
    if by_tenant and (not tenant or tenant_at(table, tenant).users <= SMALL_TENANT):
        return None
    for order in table.orders:
        if order.by_tenant == by_tenant:
            return order
    table.orders.append(order := IdOrder(by_tenant))
    return order
