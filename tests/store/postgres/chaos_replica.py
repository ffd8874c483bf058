"""One replica: python chaos_replica.py URL NAMESPACE OUTAGE. Its jobs write to the file $LEDGER."""

import fcntl
import logging
import os
import struct
import sys
import time
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import cache

import wheelcron

# The size divides a page's, so a kill cannot tear a signature. chaos_records.py names the fields.
SIGNATURE = struct.Struct("<IIfHH")


def number_of(id):
    """Each entry that signs has a number of its own, after its kind."""
    return int(id.partition(":")[2])


@cache
def _ledger():
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
    return os.open(os.environ["LEDGER"], flags), int(os.environ["REPLICA"])


@cache
def _second_of(instant):
    return int(datetime.fromisoformat(instant).timestamp())


def sign(version, seconds=0):
    id, _, instant = wheelcron.current().key.partition("@")
    (ledger, replica), second = _ledger(), _second_of(instant)
    os.write(ledger, SIGNATURE.pack(number_of(id), second, time.time() - second, version, replica))
    if seconds:
        time.sleep(seconds)


def linger(gate):
    """Goes on until the gate is opened, and fails if another run of its entry is still going."""
    with open(f"{gate}-{wheelcron.current().key.partition('@')[0]}", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        sign(0)
        while not os.path.exists(gate):
            time.sleep(0.05)


def occupy(folder, limit):
    """Holds one of `limit` locks, as only a living process can, and notes if none was free."""
    with ExitStack() as held:
        for place in range(limit):
            lock = held.enter_context(open(f"{folder}/place-{place}", "w"))
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
        else:
            place = "none"
        with open(f"{folder}/occupied", "a") as file:
            file.write(f"{place}\n")
        time.sleep(0.15)


def meter(folder):
    now = time.time()
    with open(f"{folder}/metered", "a") as file:
        file.write(f"{now}\n")


def __getattr__(name):
    """`since_3` is a job that came with release 3."""
    if name.startswith("since_") and int(name.removeprefix("since_")) <= int(os.environ["RELEASE"]):
        return sign
    raise AttributeError(name)


if __name__ == "__main__":
    logging.basicConfig(format=f"%(asctime)s #{os.environ['REPLICA']} %(levelname)s %(message)s")
    url, namespace, outage = sys.argv[1:]
    wheelcron.Scheduler(3, store=url, namespace=namespace, outage=float(outage)).run()
