"""Starts the store process. It stands apart so that a supervisor can call it before it boots."""

from wheelcron._runtime.channel import Channel
from wheelcron._runtime.processes import launch


def launch_store_process(url: str, namespace: str) -> int:
    """Returns the descriptor of its channel. It imports its driver, and then waits for Terms."""
    _, fd = launch("wheelcron._runtime.store_process", "store")
    Channel(fd).send((url, namespace))
    return fd
