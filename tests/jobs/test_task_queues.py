"""The tasks of Celery, Dramatiq and huey as jobs, on a real broker."""

import subprocess
import sys

import pytest

QUEUES = """
import os

import celery, dramatiq, huey
from dramatiq.brokers.redis import RedisBroker

URL = os.environ["BROKER"]
app = celery.Celery("shop", broker=URL)
dramatiq.set_broker(RedisBroker(url=URL))
queue = huey.RedisHuey("shop", url=URL)

@app.task(name="renamed.for.celery")
def bill(number):
    return number

@celery.shared_task(bind=True)
def shared(self, number):
    pass

@dramatiq.actor
def mail(number):
    pass

def _tidy(number):
    pass

tidy = queue.task()(_tidy)
"""

PROGRAM = """
import logging, sys
from logging.handlers import QueueHandler
from queue import Queue

import dramatiq, redis, wheelcron
from queues import URL, app, bill, mail, queue, shared, tidy
from wheelcron.testing import FakeScheduler

store = sys.argv[1] or None
jobs = {
    "queues:bill.delay": (bill.delay, (1,), None),
    "queues:bill.apply_async": (bill.apply_async, (), {"args": (2,), "priority": 0}),
    "queues:shared.delay": (shared.delay, (3,), None),
    "queues:mail.send": (mail.send, (4,), None),
    "queues:tidy": (tidy, (5,), None),
    "queues:tidy.call_local": (tidy.call_local, (8,), None),
    "queues:bill.run": ("queues:bill.run", (6,), None),
    "queues.bill:delay": ("queues.bill.delay", (9,), None),
    "queues:mail.fn": ("queues:mail.fn", (7,), None),
}
fake, runs = FakeScheduler(store=store), Queue()
with wheelcron.Scheduler(1, store=store) as scheduler:
    scheduler.subscribe(runs.put)
    for name, (job, args, kwargs) in jobs.items():
        for each in (scheduler, fake):
            each.add("@yearly", job, args=args, kwargs=kwargs, id=name)
            assert each.entry(name).job == name
        scheduler.run_now(name)
    for _ in jobs:
        assert (run := runs.get(timeout=90)).outcome == "ok", run.error
    logging.getLogger("wheelcron").addHandler(QueueHandler(logged := Queue()))
    advised = {"bill.delay": bill, "shared.delay": "queues:shared", "mail.send": mail}
    for advice, bare in advised.items():
        scheduler.add("@yearly", bare, args=[0], id="bare")
        assert f"Pass {advice} to send it" in logged.get_nowait().message
        assert scheduler.wait(scheduler.run_now("bare")).outcome == "ok"

with app.connection() as connection, connection.SimpleQueue("celery") as sent:
    messages = [sent.get(timeout=30) for _ in range(sent.qsize())]
assert sorted((each.payload[0], each.headers["task"]) for each in messages) == [
    ([1], "renamed.for.celery"), ([2], "renamed.for.celery"), ([3], "queues.shared"),
    ([9], "renamed.for.celery"),
]
[message] = map(dramatiq.Message.decode, redis.from_url(URL).hvals("dramatiq:default.msgs"))
assert (message.actor_name, message.args) == ("mail", (4,))
assert [(task.name, task.args) for task in queue.pending()] == [("_tidy", (5,))]
"""


@pytest.mark.parametrize("store", ["", "sqlite:///store.db"])
def test_a_task_is_sent_to_its_queue(project, redis_server, monkeypatch, store):
    project.write({"queues.py": QUEUES, "program.py": PROGRAM})
    monkeypatch.setenv("BROKER", redis_server.url)
    subprocess.run([sys.executable, "program.py", store], check=True)


SHARED = {
    "broker.py": "import celery; app = celery.Celery('shop', broker='memory://')",
    # It tells which app would send it, so that no broker is needed.
    "tasks.py": """
        import celery

        class Telling(celery.Task):
            def delay(self):
                return self.app.main

        @celery.shared_task(base=Telling)
        def bill():
            pass
    """,
    "program.py": """
        import queue, wheelcron

        def ending(**settings):
            with wheelcron.Scheduler(1, **settings) as scheduler:
                scheduler.add("@yearly", "tasks:bill.delay", id="bill", keep_result=True)
                scheduler.subscribe((runs := queue.Queue()).put)
                scheduler.run_now("bill")
                run = runs.get(timeout=90)
                return run.result or run.error

        assert "has no Celery apps to send it with" in (found := ending()), found
        assert (found := ending(threads=2, preload=["broker"])) == "shop", found
        import broker
        assert (found := ending()) == "shop", found
    """,
}


def test_a_shared_task_is_never_sent_through_the_app_that_celery_makes_up(project, monkeypatch):
    project.write(SHARED)
    monkeypatch.delenv("CELERY_BROKER_URL", raising=False)
    subprocess.run([sys.executable, "program.py"], check=True)
