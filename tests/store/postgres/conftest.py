from contextlib import ExitStack, closing
from itertools import count

import pytest
from support.leases import short_lease  # noqa: F401 (a fixture)

import wheelcron
from wheelcron._model.history_query import HistoryQuery
from wheelcron._store.drivers.address import address_of
from wheelcron._store.history.search import newest_runs

_numbers = count(1)


class Site:
    """A fresh namespace, and ways into it that are closed after the test."""

    def __init__(self, server, stack):
        self.server, self.enter = server, stack.enter_context
        self.namespace = f"site-{next(_numbers)}"
        self.runs = []

    def client(self, store=None):
        return self.enter(wheelcron.Client(store or self.server.url, namespace=self.namespace))

    def scheduler(self, store=None, **settings):
        store = store or self.server.url
        scheduler = wheelcron.Scheduler(1, store=store, namespace=self.namespace, **settings)
        scheduler.subscribe(self.runs.append)
        return self.enter(scheduler)

    def connect(self, **options):
        return self.enter(self.server.connect(**options))

    def sql(self, text):
        return self.server.sql(text.replace("@", f'"{self.namespace}".'))

    def folded(self):
        """The runs that have left the journal for history."""
        with closing(address_of(self.server.url, self.namespace).open()) as database:
            return newest_runs(database.main, HistoryQuery(10**6), pytest.fail)

    def ran(self):
        return sorted(run.entry_id for run in self.runs)

    def is_blocked(self):
        return self.sql("SELECT 1 FROM pg_locks WHERE NOT granted")


@pytest.fixture
def site(postgres):
    with ExitStack() as stack:
        yield Site(postgres, stack)
