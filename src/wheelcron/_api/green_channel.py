"""The caller's channel under gevent."""

import os
from typing import Any

from gevent.socket import wait_read, wait_write

from wheelcron._runtime.channel import Channel


class GreenChannel(Channel):
    """It waits as a blocking channel does, but in gevent's loop."""

    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        os.set_blocking(fd, False)

    def hold_frames(self, frames: list[bytes]) -> None:
        frames.reverse()
        while frames:
            super().hold_frames([frames.pop()])  # one alone is only held
            self.flush()

    def flush(self) -> None:
        super().flush()
        while self.unsent:
            wait_write(self.fd)
            super().flush()

    def receive(self) -> list[Any]:
        wait_read(self.fd)
        return super().receive()
