"""Three replicas fire per-second entries through faults and edits; then all is accounted for."""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

from chaos_accounts import Fault
from chaos_closing import audit_all, wait_for_history
from chaos_edits import Edits
from chaos_limits import add_limited, audit_limits
from postgres_relay import Relay
from support.postgres import PostgresServer, Standby
from support.processes import signal_all, titled
from support.waiting import wait_for

from wheelcron import Client, StoreError
from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._model.outcomes import Outcome
from wheelcron._store.caller.surveys import shards_by_owner
from wheelcron._store.replica.terms import lease_seconds
from wheelcron._store.schema import CUT_OFF

NAMESPACE = "chaos"
PATIENCE = 90
OUTAGE = 15
PAST_THE_OUTAGE = object()  # in place of a number of seconds


def _wait_for(condition, what):
    """Most of these conditions are queries, so they are asked only five times a second."""
    wait_for(lambda: condition() or time.sleep(0.18), what, PATIENCE)


class Replica:
    def __init__(self, number, server, folder, release):
        self.number = number
        self.relay = Relay(server)
        script = Path(__file__).with_name("chaos_replica.py")
        variables = {**os.environ, "REPLICA": str(number), "LEDGER": str(folder / "ledger")}
        variables["RELEASE"] = str(release)
        with (folder / "log").open("a") as log:
            command = [sys.executable, script, self.relay.url, NAMESPACE, str(OUTAGE)]
            self.process = subprocess.Popen(command, env=variables, stderr=log)

    def processes(self, title=""):
        if self.process.poll() is not None:
            return []
        if title:
            return [*titled(f"wheelcron: {title}", self.process.pid)]
        return [self.process, *titled(root=self.process.pid)]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0

    def close(self):
        signal_all(self.processes(), signal.SIGKILL)
        self.process.wait()
        self.relay.server_close()


class Fleet:
    def __init__(self, server, client, folder, chance, stack):
        self.faults = []  # those that excuse a repeat
        self.edits = None
        self._release = 0
        self._server, self._client, self._folder = server, client, folder
        self._chance, self._stack = chance, stack
        self._connections = client._store.connections
        self._numbers = count(1)
        self.replicas = []
        for _ in range(3):
            self._launch()

    def settle(self, size=None):
        """Waits until the replicas hold equal shares, and have loaded them."""
        size = size or len(self.replicas)

        def is_even():
            with suppress(StoreError):
                alive = [row for row in self._client._store.replicas() if row["alive"]]
                shares = [row["shards"] for row in alive]
                is_all = len(shares) == size and sum(shares) == SHARDS
                return is_all and max(shares) - min(shares) <= 1
            return False

        _wait_for(is_even, f"{size} replicas to share the shards")

    def wait_for_orphans(self):
        """Waits until the others have taken the runs of every replica that was cut off."""
        sql, use = f"SELECT 1 FROM @replicas WHERE state = {CUT_OFF}", self._connections.use
        _wait_for(lambda: not use(lambda store: store.live.query(sql)), "its runs to be taken")

    def deploy(self):
        for old in self.replicas[:]:
            self._launch()
            self.settle()
            self.replicas.remove(old)
            old.stop()

    def deploy_a_new_job(self):
        """Its entries come first, so the old replicas get runs that they cannot load."""
        self._release += 1
        self.edits.add_due(f"chaos_replica:since_{self._release}", (0,), self._shares() * 5)
        _wait_for(lambda: self._client.history(outcome="error"), "a failure to load")
        self.deploy()

    def kill(self, title=""):
        known = self._joined()
        with self._hurting(fatal=True) as victim:
            signal_all(victim.processes(title), signal.SIGKILL)
        if not title:  # else its handle starts it again
            self.replicas.remove(victim)
            self._launch()
        # Until its lease ends, the dead one would pass for its successor in `settle`.
        _wait_for(lambda: self._joined() - known, "its successor to join")

    def kill_all(self):
        known, began = self._joined(), time.time()
        while self.replicas:
            signal_all(self.replicas.pop().processes(), signal.SIGKILL)
        self._note_fault(None, began, fatal=True)
        for _ in range(3):
            self._launch()
        _wait_for(lambda: len(self._joined() - known) >= 3, "their successors to join")

    def freeze(self, title="", seconds=None):
        with self._hurting() as victim:
            processes = victim.processes(title)
            signal_all(processes, signal.SIGSTOP)
            self._outlast(seconds)
            signal_all(processes, signal.SIGCONT)

    def cut(self, seconds=None):
        with self._hurting() as victim:
            victim.relay.refusing = True
            self._outlast(seconds)
            victim.relay.refusing = False

    def partition(self, seconds=None):
        with self._hurting() as victim:
            victim.relay.flowing.clear()
            self._outlast(seconds)
            victim.relay.flowing.set()

    def lose_commits(self):
        """The server commits, and the replica never hears. That excuses no repeat."""
        for _ in range(6):
            relay = self._chance.choice(self.replicas).relay
            relay.lose_reply_to = b"COMMIT\0"
            _wait_for(lambda relay=relay: not relay.lose_reply_to, "a commit")
            time.sleep(0.3)

    def restart(self, number=signal.SIGINT, seconds=0):
        began = time.time()
        self._server.stop(number)
        time.sleep(seconds)
        self._server.start()
        self._note_fault(None, began)

    def with_long_runs(self, fault):
        """A run on each replica lasts through the fault, and fails if it overlaps itself."""
        gate, began = self._folder / f"gate-{time.time()}", time.time()
        ids = self.edits.add_due("chaos_replica:linger", (str(gate),), self._shares())
        _wait_for(lambda: all(Path(f"{gate}-{id}").exists() for id in ids), "the long runs")
        known = len(self.faults)
        fault(self)
        self.faults += [fault._replace(began=began) for fault in self.faults[known:]]
        self.settle()
        gate.touch()

    def fail_over(self):
        """To a standby that lacks the last two seconds. It then takes the primary's port."""
        with Standby(self._server) as standby, self.edits.turn:
            began = time.time()
            standby.catch_up()
            standby.cut_off()
            known, note_recovery = self._joined(), self.edits.lose()
            time.sleep(2)
            self._server.stop(signal.SIGQUIT)
            self.faults.append(Fault(None, began, time.time() + 1, lossy=True))
            standby.promote()
            standby.stop()
            shutil.rmtree(self._server.folder / "data")
            (standby.folder / "data").rename(self._server.folder / "data")
            self._server.start()
            _wait_for(lambda: len(self._joined() - known) >= 3, "all to load again")
            note_recovery()

    def overload(self):
        self.edits.overload(seconds=4)

    def _note_fault(self, replica, began, fatal=False):
        if fatal or time.time() - began >= OUTAGE:
            self.faults.append(Fault(replica, began, time.time()))

    def _shares(self):
        return [*self._connections.use(shards_by_owner).values()]

    def _joined(self):
        return {row["id"] for row in self._client._store.replicas()}

    def _outlast(self, seconds):
        """With no `seconds`, until the others have taken the victim's shards."""
        if seconds not in (None, PAST_THE_OUTAGE):
            time.sleep(seconds)
            return
        self.settle(len(self.replicas) - 1)
        if seconds:
            self.wait_for_orphans()

    @contextmanager
    def _hurting(self, fatal=False):
        victim = self._chance.choice(self.replicas)
        # Runs start on the second, so that is when most are under way.
        time.sleep((self._chance.uniform(0, 0.06) - time.time()) % 1)
        began = time.time()
        yield victim
        self._note_fault(victim.number, began, fatal)

    def _launch(self):
        number = next(self._numbers)
        self.replicas.append(Replica(number, self._server, self._folder, self._release))
        self._stack.callback(self.replicas[-1].close)


def with_long_runs(fault, **how):
    return partial(Fleet.with_long_runs, fault=partial(fault, **how))


NEARLY_A_LEASE = lease_seconds() * 0.92
EVENTS = {
    "deploy": Fleet.deploy,
    "kill": Fleet.kill,
    "kill all": Fleet.kill_all,
    "kill a supervisor": partial(Fleet.kill, title="supervisor"),
    "kill a store process": partial(Fleet.kill, title="store"),
    "freeze": Fleet.freeze,
    "freeze briefly": partial(Fleet.freeze, seconds=NEARLY_A_LEASE),
    "freeze a supervisor": partial(Fleet.freeze, title="supervisor"),
    "freeze a store process": partial(Fleet.freeze, title="store"),
    "cut": Fleet.cut,
    "cut briefly": partial(Fleet.cut, seconds=2),
    "partition": Fleet.partition,
    "partition briefly": partial(Fleet.partition, seconds=NEARLY_A_LEASE),
    "lose commits": Fleet.lose_commits,
    "restart PostgreSQL": Fleet.restart,
    "crash PostgreSQL": partial(Fleet.restart, number=signal.SIGQUIT),
    "stop PostgreSQL within the outage": with_long_runs(Fleet.restart, seconds=7),
    "stop PostgreSQL past the outage": with_long_runs(Fleet.restart, seconds=OUTAGE + 7),
    "cut within the outage": with_long_runs(Fleet.cut),
    "cut past the outage": with_long_runs(Fleet.cut, seconds=PAST_THE_OUTAGE),
    "freeze a supervisor past the outage": with_long_runs(
        Fleet.freeze, title="supervisor", seconds=PAST_THE_OUTAGE
    ),
    "fail over to a lagging standby": Fleet.fail_over,
    "deploy a new job": Fleet.deploy_a_new_job,
    "overload": Fleet.overload,
}


def chaos(events, entries, seed, folder, edit_pause=0.05, **server_settings):
    """Returns the Audit. The ledger and the replicas' log stay in `folder`.

    `events` gives names from EVENTS, and is first asked for one as the entries begin to run.
    """
    chance, enough = random.Random(seed), threading.Event()
    with ExitStack() as stack:
        server = stack.enter_context(PostgresServer(**server_settings))
        client = stack.enter_context(Client(server.url, namespace=NAMESPACE))
        fleet = Fleet(server, client, folder, chance, stack)
        fleet.settle()
        add_limited(client, folder)
        edits = fleet.edits = Edits(server, client, NAMESPACE, random.Random(seed), entries)
        editor = stack.enter_context(ThreadPoolExecutor(1))
        editing = editor.submit(edits.keep_editing, enough, edit_pause)
        stack.callback(enough.set)
        _wait_for((folder / "ledger").exists, "the first run")
        time.sleep(max(edits.began - time.time(), 0))
        for name in events:
            print(time.strftime("%T"), name, flush=True)
            EVENTS[name](fleet)
            fleet.settle()
            time.sleep(chance.uniform(0.5, 1.5))
        fleet.wait_for_orphans()
        enough.set()
        editing.result()
        horizon = time.time()
        print(time.strftime("%T"), "the audit", flush=True)
        wait_for_history(client, edits, horizon, PATIENCE)
        for replica in fleet.replicas:
            replica.stop()
        audit = audit_all(client, edits.accounts, fleet.faults, horizon, folder)
    audit.totals["edits"] = edits.made
    audit_limits(audit, folder)
    return audit


def _shuffled_rounds(seconds, chance, happened):
    deadline = time.monotonic() + seconds
    while True:
        for name in chance.sample(sorted(EVENTS), len(EVENTS)):
            if time.monotonic() > deadline:
                return
            happened.append(name)
            yield name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=300, help="start no fault after this long")
    parser.add_argument("--entries", type=int, default=34_000, help="that are due every second")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so as to leave no replica behind
    folder, began = Path(tempfile.mkdtemp(prefix="wheelcron-chaos-")), time.monotonic()
    print(f"Seed {options.seed}. The ledger and the replicas' log are in {folder}")
    events = _shuffled_rounds(options.seconds, random.Random(options.seed), happened := [])
    audit = chaos(events, options.entries, options.seed, folder)
    occurrences = sum(audit.totals[outcome] for outcome in Outcome)
    print(f"{occurrences:,} occurrences, {len(happened)} faults, {time.monotonic() - began:.0f} s")
    if left_out := sorted(EVENTS.keys() - {*happened}):
        print(f"There was no time for: {', '.join(left_out)}")
    print(", ".join(f"{number:,} {name}" for name, number in audit.totals.most_common()))
    print(*audit.problems[:30], f"{len(audit.problems):,} problems", sep="\n")
    return bool(audit.problems)


if __name__ == "__main__":
    sys.exit(main())
