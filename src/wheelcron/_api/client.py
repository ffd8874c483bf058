"""Edits and reads a store's entries from any process."""

from datetime import tzinfo
from typing import Self

from wheelcron._api.handle import Handle
from wheelcron._api.in_worker import InWorkerBackend, in_worker
from wheelcron._api.jobs import SpecCache
from wheelcron._api.service import Service
from wheelcron._jobs.naming import JobPacker
from wheelcron._model.settings import checked_namespace
from wheelcron._model.times import now_ms
from wheelcron._store.caller.backend import StoreBackend
from wheelcron._store.caller.connections import connections_to


class Client(Handle):
    """Edits and reads a store from any process. It runs no jobs, and need not be able to import
    them.

    It has all of the [calls that edit and read], and any thread may call it. With a URL, an edit
    that has returned is committed. `store` may instead be your own PostgreSQL connection or
    session: see [Your own transaction]. `with client:` closes it at the end.
    """

    def __init__(
        self,
        store: str | object,
        *,
        tz: str | tzinfo = "UTC",
        namespace: str = "wheelcron",
    ) -> None:
        packer = SpecCache(JobPacker(stored=True, imports=False))
        self._store = StoreBackend(connections_to(store, checked_namespace(namespace)))
        backend = InWorkerBackend(self._store) if in_worker() else self._store
        settings = {"tz": tz, "store": store, "redis": None, "parser": None, "timeout": 0}
        super().__init__(Service(settings, packer, backend, now_ms))
        self._service.store = self._store
        if isinstance(store, str) and not in_worker():
            self._store.prepare()

    def close(self) -> None:
        """Closes the connections that this client opened."""
        self._store.connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
