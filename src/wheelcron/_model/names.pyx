"""The check of ids and tenants. It is compiled because every `add` makes it twice."""

import sys

from libc.string cimport memchr

from wheelcron._model.errors import OptionError

cdef enum:
    LONGEST_NAME = 512


cdef str text_of(str what, value):
    if isinstance(value, int) and not isinstance(value, bool):
        if value.bit_length() > 4 * LONGEST_NAME:
            raise OptionError(f"{what} must be at most {<int>LONGEST_NAME} digits long")
        return str(int(value))  # an enum's own text would be its name
    uuid = sys.modules.get("uuid")  # slow to import, and whoever has a UUID has done so
    if uuid is not None and isinstance(value, uuid.UUID):
        return str(value)
    raise OptionError(f"{what} must be a str, an int or a UUID, not {type(value).__name__}")


cpdef bytes encoded_name(str what, value):
    """An id, a tenant or the like, in UTF-8. An int or a UUID stands for its text."""
    cdef bytes name
    if not isinstance(value, str):
        value = text_of(what, value)
    if len(<str>value) > 4 * LONGEST_NAME:  # not worth encoding
        raise OptionError(
            f"{what} must be 1 to {<int>LONGEST_NAME} bytes long, not {len(value):,} characters"
        )
    try:
        name = (<str>value).encode("utf-8")
    except UnicodeEncodeError:
        raise OptionError(f"{what} is not valid Unicode: {value[:80]!r}") from None
    if not 0 < len(name) <= LONGEST_NAME:
        raise OptionError(f"{what} must be 1 to {<int>LONGEST_NAME} bytes long, not {len(name):,}")
    if memchr(<char*>name, 0, len(name)):
        raise OptionError(f"{what} must not contain a NUL character: {value[:80]!r}")
    return name
