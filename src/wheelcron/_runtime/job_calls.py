"""Carries one call from a job to the scheduler's own process, and its answer back.

Each call has a socket to itself. The worker listens, and sends the address through the supervisor;
the caller connects. So the supervisor never waits, nothing exists until a job asks, and a call that
is cut short leaves nothing half-read for the next. Other local users can reach the socket, so each
side begins with a secret that came through the private pipes.
"""

import math
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from hmac import compare_digest
from time import monotonic

from wheelcron._model.errors import SchedulerError
from wheelcron._model.rows import Message
from wheelcron._runtime.host import socket_address

_SECRET_BYTES, _LENGTH_BYTES = 16, 8
_POLL_SECONDS = 0.05  # a thread that is being stopped notices only between two waits
_PATIENCE_SECONDS = 60
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


def call(send: Callable[[Message], bool], request: bytes) -> bytes:
    """In a worker. `send` reaches the supervisor."""
    greeting, password = os.urandom(_SECRET_BYTES), os.urandom(_SECRET_BYTES)
    try:
        with socket_address() as address, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen()
            if not send(("call", address, greeting, password)):
                raise SchedulerError("a process that a job has forked cannot call the scheduler")
            with _accept(listener, greeting) as line:
                line.settimeout(_PATIENCE_SECONDS)
                _write(line, password, request)
                line.settimeout(_POLL_SECONDS)
                return _read(line, b"", math.inf)
    except (OSError, EOFError) as error:
        raise SchedulerError(f"the scheduler did not answer the job's call: {error}") from error


def answer(address: str, greeting: bytes, password: bytes, serve: Callable[[bytes], bytes]) -> None:
    """In the caller. A request is served only if all of it has come."""
    with suppress(OSError, EOFError), socket.socket(socket.AF_UNIX) as line:
        line.settimeout(_PATIENCE_SECONDS)
        line.connect(address)
        line.sendall(greeting, _NO_SIGPIPE)
        _write(line, b"", serve(_read(line, password, 0)))


def _accept(listener: socket.socket, greeting: bytes) -> socket.socket:
    listener.settimeout(_POLL_SECONDS)
    deadline = monotonic() + _PATIENCE_SECONDS
    while monotonic() < deadline:
        with suppress(TimeoutError), ExitStack() as unless_known:
            line, _ = listener.accept()
            unless_known.enter_context(line)
            line.settimeout(_POLL_SECONDS)
            with suppress(EOFError, ConnectionError):
                if compare_digest(_exactly(line, _SECRET_BYTES, deadline), greeting):
                    unless_known.pop_all()
                    return line
    raise TimeoutError(f"its process has not responded for {_PATIENCE_SECONDS} seconds")


def _write(line: socket.socket, secret: bytes, body: bytes) -> None:
    line.sendall(secret + len(body).to_bytes(_LENGTH_BYTES), _NO_SIGPIPE)
    line.sendall(body, _NO_SIGPIPE)


def _read(line: socket.socket, secret: bytes, deadline: float) -> bytes:
    if not compare_digest(_exactly(line, len(secret), deadline), secret):
        raise EOFError("the peer is a stranger")
    return _exactly(line, int.from_bytes(_exactly(line, _LENGTH_BYTES, deadline)), deadline)


def _exactly(line: socket.socket, size: int, deadline: float) -> bytes:
    """A wait that times out is repeated, until the deadline."""
    whole = bytearray(size)
    left = memoryview(whole)
    while left:
        try:
            count = line.recv_into(left)
        except TimeoutError:
            if monotonic() < deadline:
                continue
            raise
        if not count:
            raise EOFError("the connection was closed")
        left = left[count:]
    return bytes(whole)
