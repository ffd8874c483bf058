"""C containers that hold millions of items with no Python object for any of them."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_RawFree, PyMem_RawRealloc
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove, memset

cimport cython

cdef extern from *:
    int __builtin_ctzll(unsigned long long) nogil
    void __builtin_prefetch(const void*) nogil

cdef enum:
    CACHE_LINE = 64
    FILE_AHEAD = 16  # names, whose buckets are fetched while a table is refilled


cdef class Slab:
    """An array of zeroed structs whose indexes are reused. Index 0 means "none", and is zeros.

    `take` may move the array, so no pointer into it outlives that call. A free item is all
    zeros. Free items are taken a group at a time, so that those taken together lie together.
    """

    def __cinit__(self, size_t item_size):
        self.item_size = item_size
        self.end = 1
        self._grow()

    def __dealloc__(self):
        PyMem_RawFree(self.memory)
        PyMem_RawFree(self.groups)

    cdef uint32_t take(self) except 0:
        cdef uint32_t index = self.end
        cdef Group* group
        if self.open_group:
            group = &self.groups[self.open_group - 1]
            index = (self.open_group - 1) * 64 + __builtin_ctzll(group.free)
            group.free &= group.free - 1
            if not group.free:
                self.open_group = group.next
        else:
            if index >= self.capacity:
                self._grow()
            self.end += 1
            self.groups[index // 64].free = 0
            memset(self.items + index * self.item_size, 0, self.item_size)
        self.used += 1
        return index

    cdef void give(self, uint32_t index) noexcept:
        cdef Group* group = &self.groups[index // 64]
        memset(self.items + index * self.item_size, 0, self.item_size)
        if not group.free:
            group.next, self.open_group = self.open_group, index // 64 + 1
        group.free |= <uint64_t>1 << index % 64
        self.used -= 1

    cdef int _grow(self) except -1:
        cdef size_t capacity = <size_t>self.end * 3 // 2 + 64, skipped = self.items - self.memory
        cdef void* grown = PyMem_RawRealloc(self.groups, (capacity // 64 + 1) * sizeof(Group))
        if grown != NULL:
            self.groups = <Group*>grown
            grown = PyMem_RawRealloc(self.memory, capacity * self.item_size + CACHE_LINE)
        if grown == NULL:
            raise MemoryError
        self.memory = <char*>grown
        self.items = self.memory + -<size_t>grown % CACHE_LINE
        if self.items != self.memory + skipped:
            memmove(self.items, self.memory + skipped, self.capacity * self.item_size)
        self.capacity = capacity
        memset(self.items, 0, self.item_size)
        return 0


@cython.final
cdef class Names(Slab):
    """A slab of structs that start with a Name, and can be found by it.

    Names come from tenants, so the hash is Python's own, which is keyed per process.
    """

    def __cinit__(self, size_t item_size):
        self._resize(64)

    def __dealloc__(self):
        cdef uint32_t index
        for index in range(1, self.end):
            PyMem_Free(self._at(index).text)
        PyMem_RawFree(self.buckets)

    cdef uint32_t find(self, bytes name) noexcept:
        cdef uint32_t code = <uint32_t>hash(name), bucket = code & self.mask
        cdef Name* held
        while self.buckets[bucket]:
            if self.buckets[bucket] ^ code <= self.mask:
                held = self._at(self.buckets[bucket] & self.mask)
                if held.size == len(name) and memcmp(held.text, <char*>name, held.size) == 0:
                    break
            bucket = (bucket + 1) & self.mask
        return self.buckets[bucket] & self.mask

    cdef uint32_t add(self, bytes name, size_t tail=0) except 0:
        """The name's text is followed by `tail` zeroed bytes, which are the caller's."""
        if self.used > self.mask // 8 * 5:
            self._resize((<size_t>self.mask + 1) * 2)
        cdef uint32_t index = self.take()
        cdef Name* held = self._at(index)
        held.text = <char*>PyMem_Malloc(len(name) + tail)
        if held.text == NULL:
            raise MemoryError
        held.size = len(name)
        held.hash = <uint32_t>hash(name)
        memcpy(held.text, <char*>name, held.size)
        memset(held.text + held.size, 0, tail)
        self._file(index)
        return index

    cdef void drop(self, uint32_t index) noexcept:
        cdef uint32_t hole = self._at(index).hash & self.mask, bucket, home
        while self.buckets[hole] & self.mask != index:
            hole = (hole + 1) & self.mask
        # Close the hole by moving later items back, so that edits leave no tombstones.
        bucket = (hole + 1) & self.mask
        while self.buckets[bucket]:
            home = self._at(self.buckets[bucket] & self.mask).hash
            if ((bucket - home) & self.mask) >= ((bucket - hole) & self.mask):
                self.buckets[hole] = self.buckets[bucket]
                hole = bucket
            bucket = (bucket + 1) & self.mask
        self.buckets[hole] = 0
        PyMem_Free(self._at(index).text)
        self.give(index)

    cdef bytes name(self, uint32_t index):
        return PyBytes_FromStringAndSize(self._at(index).text, self._at(index).size)

    cdef Name* _at(self, uint32_t index) noexcept:
        return <Name*>(self.items + index * self.item_size)

    cdef void _file(self, uint32_t index) noexcept:
        cdef uint32_t code = self._at(index).hash, bucket = code & self.mask
        while self.buckets[bucket]:
            bucket = (bucket + 1) & self.mask
        self.buckets[bucket] = code & ~self.mask | index

    cdef int _resize(self, size_t count) except -1:
        cdef uint32_t index
        cdef void* buckets = PyMem_RawRealloc(self.buckets, count * sizeof(uint32_t))
        if buckets == NULL:
            raise MemoryError
        memset(buckets, 0, count * sizeof(uint32_t))
        self.buckets, self.mask = <uint32_t*>buckets, count - 1
        for index in range(1, self.end):
            if index + FILE_AHEAD < self.end:
                __builtin_prefetch(&self.buckets[self._at(index + FILE_AHEAD).hash & self.mask])
            if self._at(index).text != NULL:
                self._file(index)
        return 0


cdef enum:
    PARTS = 64


cdef inline dict indexes_with(Shared shared, key):
    """Packed schedules go in many dicts, since one of a million would hold the loop as it grew."""
    return shared.indexes[(<size_t>hash(key) >> 32) % PARTS if type(key) is bytes else 0]


@cython.final
cdef class Shared:
    """Objects that entries share: each is built once from its key, and freed with its last user."""

    def __cinit__(self, build):
        self.build = build
        self.objects = [None]
        self.keys = [None]
        self.indexes = {part: {} for part in range(<int>PARTS)}
        self.users = Slab(sizeof(uint32_t))

    def __len__(self):
        return self.users.used

    cdef uint32_t acquire(self, key) except 0:
        cdef uint32_t index = self.last_index
        if key is not self.last_key:
            index = indexes_with(self, key).get(key, 0)
        if not index:
            built = self.build(key)
            index = self.users.take()
            if index == len(self.objects):
                self.objects.append(None)
                self.keys.append(None)
            self.objects[index] = built
            self.keys[index] = key
            indexes_with(self, key)[key] = index
        self.last_key, self.last_index = key, index
        (<uint32_t*>self.users.items)[index] += 1
        return index

    cdef int release(self, uint32_t index) except -1:
        if index:
            (<uint32_t*>self.users.items)[index] -= 1
            if not (<uint32_t*>self.users.items)[index]:
                del indexes_with(self, self.keys[index])[self.keys[index]]
                self.objects[index] = self.keys[index] = self.last_key = None
                self.users.give(index)
        return 0


@cython.final
cdef class Buffer:
    """Bytes that are written piece by piece and taken all at once."""

    def __dealloc__(self):
        PyMem_RawFree(self.data)

    cdef int write(self, const void* data, Py_ssize_t size) except -1:
        cdef char* grown
        if self.size + size > self.capacity:
            grown = <char*>PyMem_RawRealloc(self.data, (self.size + size) * 2)
            if grown == NULL:
                raise MemoryError
            self.data, self.capacity = grown, (self.size + size) * 2
        if size:
            memcpy(self.data + self.size, data, size)
            self.size += size
        return 0

    cdef bytes flush(self):
        cdef bytes taken = PyBytes_FromStringAndSize(self.data, self.size)
        self.size = 0
        if self.capacity > 1 << 20:
            PyMem_RawFree(self.data)
            self.data, self.capacity = NULL, 0
        return taken
