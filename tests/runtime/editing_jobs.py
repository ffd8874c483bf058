"""Jobs that edit the schedule. Workers import this module."""

import asyncio
import os
import signal
from datetime import timedelta

import wheelcron
from wheelcron._runtime import job_calls


def count_down(left):
    """Runs again at once, until none is left, and then pauses itself."""
    context = wheelcron.current()
    scheduler = context.scheduler
    entry = scheduler.update(context.entry_id, args=[left - 1])
    assert entry.args == (left - 1,)
    if left > 1:
        scheduler.run_now(entry.id)
    else:
        scheduler.pause(entry.id, reason="done")
        scheduler.add("0 9 * * *", count_down, args=[9], id=f"{entry.id} next", tenant="acme")


async def count_down_async(left):
    await asyncio.to_thread(wheelcron.current().scheduler.count)
    count_down(left)


def again_later():
    context = wheelcron.current()
    context.scheduler.update(context.entry_id, schedule=context.scheduled_at + timedelta(days=1))


def run_and_wait(id):
    scheduler = wheelcron.current().scheduler
    assert scheduler.wait(scheduler.run_now(id)).result == 42
    scheduler.wait(wheelcron.current().key, timeout=0.05)


def meet_refusals():
    scheduler = wheelcron.current().scheduler
    scheduler.set_tenant("free", max_entries=0)
    try:
        scheduler.add("@daily", again_later, id="extra", tenant="free")
    except wheelcron.QuotaError as error:
        scheduler.update(error.tenant, retries=1)


def die_in_a_call(when):
    """Dies before it sends a request, halfway through that, or before it reads the answer."""
    scheduler, write = wheelcron.current().scheduler, job_calls._write

    def write_and_die(line, secret, body):
        if when == "halfway":
            line.sendall(secret + len(body).to_bytes(8) + body[: len(body) // 2])
        elif when == "after":
            write(line, secret, body)
        os.kill(os.getpid(), signal.SIGKILL)

    job_calls._write = write_and_die
    scheduler.add_many(wheelcron.NewEntry("@daily", print, id=f"{when}{n}") for n in range(50))


def call_for_ever():
    scheduler = wheelcron.current().scheduler
    while True:
        scheduler.update(wheelcron.current().entry_id, kwargs={})
