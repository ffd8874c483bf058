from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from simulation import World
from stores import SqliteStore, Store
from support.leases import short_lease  # noqa: F401 (a fixture)

from wheelcron._model.times import from_ms
from wheelcron.testing import FakeScheduler


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    """A store that does not exist yet, on each database in turn."""
    return request.getfixturevalue(f"{request.param}_store")


@pytest.fixture
def sqlite_store(tmp_path):
    store = SqliteStore(tmp_path / "schedules.db")
    yield store
    store.close()


@pytest.fixture
def postgres_store(postgres):
    store = Store(postgres.url)
    yield store
    store.close()


@pytest.fixture
def client(store):
    return store.client()


@pytest.fixture
def world(store):
    """Simulated replicas on the store, with a fake clock."""
    return World(store)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def rig(request):
    """A handle, and a fake clock on which its entries run."""
    if request.param == "memory":
        fake = FakeScheduler(datetime(2027, 1, 4, tzinfo=UTC))
        fake.start()
        return SimpleNamespace(
            handle=fake, began=fake.now, advance=fake.advance, lapse=fake.jump, fold=lambda: None
        )
    world = World(request.getfixturevalue(f"{request.param}_store"))

    def advance(seconds):
        if not world.nodes:
            world.boot()
        world.advance(seconds * 1000, step=1000)

    def lapse(seconds):
        world.now += seconds * 1000

    began = from_ms(world.began)
    return SimpleNamespace(
        handle=world.client, began=began, advance=advance, lapse=lapse, fold=world.fold
    )
