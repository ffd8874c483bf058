"""Treats each run as Django treats a request.

It does what Django's own receivers of `request_started` and `request_finished` do. The signals are
not sent, since other receivers expect an HTTP request.
"""

import sys
from collections.abc import Awaitable, Callable
from inspect import isawaitable
from types import CoroutineType
from typing import Any
from weakref import WeakSet

from asgiref.sync import SyncToAsync, ThreadSensitiveContext, sync_to_async
from django.conf import settings
from django.db import connections

_loops: WeakSet[Any] = WeakSet()  # those whose default executor is looked after


def as_request(call: Callable[..., Any]) -> Callable[..., Any]:
    def request(*args: Any, **kwargs: Any) -> Any:
        try:
            result = _between_checks(call, *args, **kwargs)
        finally:
            _close_caches()
        return _as_async_request(result) if result is not None and isawaitable(result) else result

    return request


def release_connections() -> None:
    """Leaves nothing open for a fork to share: no connection, pool or cache client."""
    if not settings.configured:
        return
    for connection in connections.all(initialized_only=True):
        connection.close()
        if connection.alias in getattr(connection, "_connection_pools", ()):
            connection.close_pool()
    if cache := sys.modules.get("django.core.cache"):
        _close_caches()
        for alias in cache.caches:
            if hasattr(cache.caches._connections, alias):
                del cache.caches[alias]


def _between_checks(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _close_old_connections()
    try:
        return call(*args, **kwargs)
    finally:
        _close_old_connections()


def _close_old_connections() -> None:
    """Of this thread. CONN_MAX_AGE and CONN_HEALTH_CHECKS apply."""
    for connection in connections.all(initialized_only=True) if settings.configured else ():
        connection.queries_log.clear()
        if connection.in_atomic_block:  # a job never left it, and Django would never reconnect
            connection.close()
            del connections[connection.alias]
        else:
            connection.close_if_unusable_or_obsolete()


def _close_caches() -> None:
    if (cache := sys.modules.get("django.core.cache")) and settings.configured:
        cache.caches.close_all()


async def _as_async_request(awaitable: Awaitable[Any]) -> Any:
    """As under ASGI, the run's ORM calls have a thread, and so connections, of their own."""
    _check_connections_of_executor()
    async with ThreadSensitiveContext() as context:
        try:
            result = await awaitable
            while type(result) is CoroutineType:
                result = await result
            return result
        finally:
            if context in SyncToAsync.context_to_thread_executor:  # or no thread was needed
                await sync_to_async(connections.close_all)()
            _close_caches()


def _check_connections_of_executor() -> None:
    """The threads of `asyncio.to_thread` serve many runs, so each call is treated as a request."""
    from asyncio import get_running_loop

    loop: Any = get_running_loop()
    if loop in _loops:
        return
    _loops.add(loop)
    run_in_executor = loop.run_in_executor

    def run_checked(executor: object, function: Callable[..., Any], *args: Any) -> Any:
        if executor is None:
            return run_in_executor(None, _between_checks, function, *args)
        return run_in_executor(executor, function, *args)

    loop.run_in_executor = run_checked
