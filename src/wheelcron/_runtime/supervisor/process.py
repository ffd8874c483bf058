"""The supervisor's start and end."""

import gc
import logging  # noqa: F401  the template needs it too
import os
from contextlib import suppress

from wheelcron._runtime.channel import Channel
from wheelcron._runtime.supervisor.store_launch import launch_store_process
from wheelcron._runtime.template.launching import fork_template


def main(fd: int) -> None:
    with suppress(EOFError):
        settings = Channel(fd).receive_first()
        template = None
        if settings["starting"]:
            with suppress(OSError):  # the pool tries again, and reports a failure
                template = fork_template(fd)
            if settings["store"]:
                settings["store_fd"] = launch_store_process(
                    settings["store"], settings["namespace"]
                )
        # Imported only now, so that those boot meanwhile, and the template holds none of it.
        from wheelcron._runtime.supervisor.loop import Supervisor

        supervisor = Supervisor(fd, settings)
        if template:
            supervisor.pool.templates.adopt(template)
        gc.freeze()
        supervisor.run()
    os._exit(0)  # freeing a million entries one by one would only delay `stop`
