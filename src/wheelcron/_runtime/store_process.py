"""The process that does a replica's store I/O, so that none of it is on the supervisor's loop.

Three threads each have a connection: one for the lease and the journal, one to load shards and
edits, and one to fold and prune. So a slow or locked query in one holds up neither of the others.
A fourth, for the bulletin, starts once a tenant or a throttle has a limit or a rate. Another
makes the load profile, whenever entries with `spread` need a new one.
"""

import gc
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from time import monotonic, sleep

from wheelcron._model.errors import StoreError
from wheelcron._model.rows import Message
from wheelcron._runtime.channel import Channel
from wheelcron._store.drivers.address import Address
from wheelcron._store.drivers.database import Database
from wheelcron._store.replica.bulletin import BulletinThread
from wheelcron._store.replica.compactor import Compactor
from wheelcron._store.replica.lease_thread import LeaseThread
from wheelcron._store.replica.liveness import is_gone
from wheelcron._store.replica.loader import Loader
from wheelcron._store.replica.messages import POSTING, PROFILE, Messenger, ToSupervisor
from wheelcron._store.replica.terms import Surroundings, Terms

_RETRY_SECONDS = 0.25
_REPEAT_SECONDS = 60  # between two logs of one lasting failure
_LAST_SECONDS = 1.2  # to give up the shards of a supervisor that has died


def main(fd: int) -> None:
    sys.setswitchinterval(0.0002)  # runs wait for the journal's thread
    gc.set_threshold(100_000)
    channel, leases, bulletin = Channel(fd), None, None
    supervisor, messages = _messenger(channel), chain.from_iterable(iter(channel.receive, None))
    with suppress(EOFError):
        address = Address(*next(messages))
        address.import_driver()
        leases = _start_threads(supervisor, address, Terms(*next(messages)))
        for message in messages:
            name, *arguments = message
            if name == POSTING:
                bulletin = bulletin or _start_bulletin(supervisor, address)
                bulletin.inbox.put(*arguments)
            elif name == PROFILE:
                given = supervisor, address, *arguments
                threading.Thread(target=_send_profile, args=given, daemon=True).start()
            else:
                leases.inbox.put(message)
    if leases and not leases.left.is_set():
        sleep(0.3)  # its workers' lifeline has closed, and they must be dead before others go on
        Messenger(leases.inbox.put).on_leave({})
        leases.left.wait(_LAST_SECONDS)
    os._exit(0)


def _messenger(channel: Channel) -> ToSupervisor:
    sending = threading.Lock()

    def send(message: Message) -> None:
        with sending:
            channel.send(message)

    return Messenger(send)


def _start_bulletin(supervisor: ToSupervisor, address: Address) -> BulletinThread:
    bulletin = BulletinThread(supervisor)
    connect = partial(address.open, replica=True, urgent=True)
    arguments = "share limits and rates", bulletin.step, connect, supervisor
    threading.Thread(target=_repeat, args=arguments, daemon=True).start()
    return bulletin


def _send_profile(supervisor: ToSupervisor, address: Address, now: int) -> None:
    from wheelcron._store.caller.surveys import load_profile

    try:
        with closing(address.open(replica=True)) as database:
            supervisor.on_profile(load_profile(database, now))
    except StoreError as error:
        supervisor.on_note(f"entries with spread may be placed on peaks for now: {error}")


def _start_threads(supervisor: ToSupervisor, address: Address, terms: Terms) -> LeaseThread:
    world = Surroundings(partial(is_gone, url=address.url))
    loader = Loader(supervisor)
    leases = LeaseThread(supervisor, loader, terms, world)
    for task, step in (
        ("keep its lease and record runs", leases.step),
        ("read entries and edits", lambda db: loader.step(db) or db.await_change()),
        ("tidy its journal", Compactor(supervisor, leases, loader, world).step),
    ):
        connect = partial(address.open, replica=True, urgent=step == leases.step)
        threading.Thread(
            target=_repeat, args=(task, step, connect, supervisor), daemon=True
        ).start()
    return leases


def _repeat(
    task: str,
    step: Callable[[Database], object],
    connect: Callable[[], Database],
    supervisor: ToSupervisor,
) -> None:
    logged_at: float | None = None
    while True:
        try:
            with closing(connect()) as database:
                while True:
                    step(database)
                    if logged_at is not None:
                        supervisor.on_trouble(task, None)
                        logged_at = None
        except StoreError as error:
            if logged_at is None or monotonic() - logged_at > _REPEAT_SECONDS:
                supervisor.on_trouble(
                    task, f"this replica cannot {task}, and keeps trying: {error}"
                )
                logged_at = monotonic()
            sleep(_RETRY_SECONDS)
        except BaseException:
            supervisor.on_note(f"the store's process failed:\n{traceback.format_exc()}")
            os._exit(1)
