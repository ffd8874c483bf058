"""Jobs that sleep for about as long as they are told. Workers import this module."""

import asyncio
import random
import time


def roughly(seconds):
    return seconds * random.uniform(0.7, 1.3)


def nap(seconds):
    time.sleep(roughly(seconds))


async def nap_async(seconds):
    await asyncio.sleep(roughly(seconds))
