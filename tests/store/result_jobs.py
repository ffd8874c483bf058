"""Jobs that return something. Workers import this module."""

import asyncio
import os
import time

import wheelcron


def echo(value):
    return value


async def echo_later(value):
    await asyncio.sleep(0)
    return value


def unkept():
    return {1, 2}


def second_try():
    if (attempt := wheelcron.current().attempt) == 1:
        raise ValueError("not yet")
    return attempt


def after(gate):
    while not os.path.exists(gate):
        time.sleep(0.01)
    return wheelcron.current().key


def echo_or_die(value):
    if value == "die":
        os._exit(1)
    return value
