"""The quick ways to pack and open an entry's arguments. arguments.py has the general ones.

Each function gives None for what it does not take.
"""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memcpy

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    long long PyLong_AsLongLongAndOverflow(object value, int* overflow) except? -1

cdef extern from "marshal.h":
    bytes PyMarshal_WriteObjectToString(object value, int version)
    object PyMarshal_ReadObjectFromString(const char* data, Py_ssize_t size)

cdef enum:
    MOST_BYTES = 1024 * 1024
    MOST_VALUES = 200  # a larger value may be circular
    DEEPEST = 105  # a little past what a store takes
    # Version 4 keeps a table of what it has written, so that a list held twice stays one list.
    MARSHAL_FLAT = 2
    MARSHAL_NESTED = 4
    SHORT_JSON = 256

LARGEST = MOST_BYTES
# Their module is slow to import, and only stored arguments need it.
cdef object ids_of = None, json_of = None


cdef inline bint is_scalar(value) noexcept:
    """marshal takes more than these, but turns anything with a buffer into bytes."""
    kind = type(value)
    return (
        kind is int or kind is str or kind is float or kind is bool or kind is bytes
        or value is None
    )


cdef inline Py_ssize_t scalar_weight(value) except -1:
    """No encoding of it takes fewer bytes."""
    cdef int overflow
    if type(value) is int:
        PyLong_AsLongLongAndOverflow(value, &overflow)
        return value.bit_length() // 8 if overflow else 1
    return 1 + len(value) if type(value) is str or type(value) is bytes else 1


cdef struct Scale:
    Py_ssize_t total
    Py_ssize_t heaviest  # of the scalars


cdef bint weigh(value, Scale* scale, int depth, weigh_other) except -1:
    """Adds a value, each part as often as it is held. False if it gave up: too heavy, or deep."""
    cdef Py_ssize_t weight = 1
    if depth > DEEPEST:
        return False
    if type(value) is dict:
        for key, item in (<dict>value).items():
            if not weigh(key, scale, depth + 1, weigh_other):
                return False
            if not weigh(item, scale, depth + 1, weigh_other):
                return False
    elif type(value) is list or type(value) is tuple:
        for item in value:
            if not weigh(item, scale, depth + 1, weigh_other):
                return False
    elif is_scalar(value):
        weight = scalar_weight(value)
        scale.heaviest = max(scale.heaviest, weight)
    elif weigh_other is not None:
        weight = weigh_other(value)
    scale.total += weight
    return scale.total <= MOST_BYTES


def weight_of(value, weigh_other):
    """The fewest bytes that it could take as JSON, counted no further than just past the limit."""
    cdef Scale scale = Scale(0, 0)
    weigh(value, &scale, 0, weigh_other)
    return scale.total


def has_oversized(value):
    """Whether a short search finds a scalar that is past the limit by itself."""
    cdef Scale scale = Scale(0, 0)
    weigh(value, &scale, 0, None)
    return scale.heaviest > MOST_BYTES


cdef int room_after(value, int room) except -2:
    """How many more values may follow this one; -1 if it has too many, or is not for marshal."""
    if room <= 0:
        return -1
    room -= 1
    if type(value) is dict:
        value = (<dict>value).items()
    elif type(value) is not tuple and type(value) is not list:
        return room if is_scalar(value) else -1
    for item in value:
        room = room_after(item, room)
        if room < 0:
            break
    return room


def marshal_of(args, kwargs):
    """A tuple of scalars as itself, and other plain values as [args, kwargs]."""
    cdef Scale scale = Scale(0, 0)
    if type(args) is not tuple:
        return None
    if kwargs is None:
        for value in <tuple>args:
            if not is_scalar(value):
                break
            scale.total += scalar_weight(value)
            if scale.total > MOST_BYTES:
                return None
        else:
            return within_limit(PyMarshal_WriteObjectToString(args, MARSHAL_FLAT))
        kwargs = {}
    elif type(kwargs) is not dict or len(<dict>kwargs) > MOST_VALUES:
        return None
    for name in <dict>kwargs:
        if type(name) is not str:
            return None
    cdef list both = [args, kwargs]
    scale.total = 0
    if room_after(both, MOST_VALUES) < 0 or not weigh(both, &scale, 0, None):
        return None
    return within_limit(PyMarshal_WriteObjectToString(both, MARSHAL_NESTED))


def stored_json_of(args, kwargs):
    """As `json_ids.json_of`, which it leaves all to but a few numbers and plain words."""
    global json_of
    if kwargs is None and type(args) is tuple and (text := short_json_of(args)) is not None:
        return text
    if json_of is None:
        from wheelcron._jobs.json_ids import json_of
    return json_of(args, kwargs)


cdef bytes short_json_of(tuple args):
    cdef char[SHORT_JSON] text
    cdef const char* part
    cdef Py_ssize_t size, place, end = 9
    cdef int overflow = 0
    cdef bint is_word
    memcpy(text, b'{"args":[', end)
    for value in args:
        is_word = type(value) is str
        if type(value) is int:
            PyLong_AsLongLongAndOverflow(value, &overflow)
        elif not (is_word and PyUnicode_IS_ASCII(value)):
            return None
        if overflow:
            return None
        written = value if is_word else repr(value)
        part = PyUnicode_AsUTF8AndSize(written, &size)
        if end + size + 5 > SHORT_JSON:
            return None
        for place in range(size):
            if not c" " <= part[place] <= c"~" or part[place] in b'"\\':
                return None
        text[end] = c'"'
        memcpy(text + end + is_word, part, size)
        end += is_word + size
        text[end] = c'"'
        text[end + is_word] = c","
        end += is_word + 1
    end -= len(args) > 0  # the last comma
    memcpy(text + end, b"]}", 2)
    return text[:end + 2]


def scalars_of(bytes packed not None):
    """The way back, for a tuple of scalars with no kwargs."""
    global ids_of
    cdef char* text = packed
    if text[0] == c"(":
        return PyMarshal_ReadObjectFromString(text, len(packed))
    if text[0] != c"{" or not packed.endswith(b"]}"):  # it is not JSON, or it has kwargs
        return None
    if ids_of is None:
        from wheelcron._jobs.json_ids import ids_of
    return ids_of(packed)


cdef inline bytes within_limit(bytes packed):
    return packed if len(packed) <= MOST_BYTES else None
