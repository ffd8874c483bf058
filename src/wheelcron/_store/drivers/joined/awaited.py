"""A store whose statements are awaited on the application's event loop."""

from abc import abstractmethod
from typing import Any

from wheelcron._store.drivers.joined.bridge import current_bridge
from wheelcron._store.drivers.joined.database import JoinedDatabase, reporting


class AwaitedDatabase(JoinedDatabase):
    """A cancellation interrupts a statement, but not one that opens or ends a savepoint: a
    failure there would abort the application's transaction.
    """

    errors: tuple[type[Exception], ...]

    def __init__(self, raw: Any, namespace: str) -> None:
        self.raw, self.namespace = raw, namespace
        self._wait = current_bridge.get().wait
        self.check_usable()

    @abstractmethod
    async def fetch(self, sql: str, parameters: tuple[object, ...]) -> list[Any]: ...
    @abstractmethod
    async def change(self, sql: str, parameters: tuple[object, ...]) -> int: ...

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with reporting(*self.errors):
            return self._wait(lambda: self.fetch(sql, parameters), interruptible=True)

    def execute(self, sql: str, *parameters: object) -> int:
        with reporting(*self.errors):
            return self._wait(lambda: self.change(sql, parameters), interruptible=True)

    def _control(self, sql: str) -> None:
        with reporting(*self.errors):
            self._wait(lambda: self.change(sql, ()), interruptible=False)
