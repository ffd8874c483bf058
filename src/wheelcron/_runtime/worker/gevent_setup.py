"""Keeps an application's `monkey.patch_all()` from breaking workers whose jobs run on threads.

A worker imports the module that calls it on a job's thread, while its other threads hold locks.
"""

import time

from gevent import monkey

from wheelcron._runtime.worker.job_threads import InterruptibleSleep


def capture() -> bool | None:
    return monkey.is_anything_patched() or None


def set_up(_is_patched: bool) -> None:
    has_job_threads = isinstance(time.sleep, InterruptibleSleep)
    if has_job_threads:
        monkey.patch_all = lambda *_, **__: None
