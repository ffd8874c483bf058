from libc.stdint cimport uint32_t, uint64_t

cdef struct Name:
    char* text
    uint32_t size
    uint32_t hash

# 64 items of a slab. Those groups that have a free item are in a list.
cdef struct Group:
    uint64_t free
    uint32_t next


cdef class Slab:
    cdef char* memory
    cdef char* items  # from the first whole cache line of `memory`
    cdef size_t item_size
    cdef uint32_t capacity
    cdef Group* groups
    cdef uint32_t open_group  # counted from 1, so that 0 means that no item is free
    cdef readonly uint32_t end
    cdef readonly uint32_t used

    cdef uint32_t take(self) except 0
    cdef void give(self, uint32_t index) noexcept
    cdef int _grow(self) except -1


cdef class Names(Slab):
    # A bucket has an index in the bits of `mask`, and above them those of its name's hash. So a
    # search seldom reads any item but the one that it finds.
    cdef uint32_t* buckets
    cdef uint32_t mask

    cdef uint32_t find(self, bytes name) noexcept
    cdef uint32_t add(self, bytes name, size_t tail=*) except 0
    cdef void drop(self, uint32_t index) noexcept
    cdef bytes name(self, uint32_t index)
    cdef Name* _at(self, uint32_t index) noexcept
    cdef void _file(self, uint32_t index) noexcept
    cdef int _resize(self, size_t count) except -1


cdef class Shared:
    cdef list objects
    cdef list keys
    cdef dict indexes
    cdef Slab users
    cdef object build
    cdef object last_key  # entries that come together mostly share a job and options
    cdef uint32_t last_index

    cdef uint32_t acquire(self, key) except 0
    cdef int release(self, uint32_t index) except -1


cdef class Buffer:
    cdef char* data
    cdef Py_ssize_t size
    cdef Py_ssize_t capacity

    cdef int write(self, const void* data, Py_ssize_t size) except -1
    cdef bytes flush(self)
