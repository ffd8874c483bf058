"""Walking processes, any of which may end or become a zombie between one look and the next."""

from contextlib import suppress

import psutil

from support.waiting import wait_for


def of_each(processes, action):
    """{process: action(process)}, without the processes that have ended."""
    found = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            found[process] = action(process)
    return found


def title_of(process):
    return " ".join(process.cmdline()).strip()


def titled(prefix="", root=None, recursive=True):
    """{process: title} for the live descendants, of a pid or of this process, titled so in `ps`."""
    with suppress(psutil.NoSuchProcess):
        titles = of_each(psutil.Process(root).children(recursive), title_of)
        return {process: title for process, title in titles.items() if title.startswith(prefix)}
    return {}


def started_since(pids, prefix):
    """As `titled`, without these pids. It is quick, as it opens only the other processes."""

    def is_ours(pid):
        process = psutil.Process(pid)
        return title_of(process).startswith(prefix) and psutil.Process() in process.parents()

    return [pid for pid, found in of_each({*psutil.pids()} - pids, is_ours).items() if found]


def the_only(role, root=None):
    """Waits for that, since a child has its parent's title from its fork to its exec."""

    def alone():
        found = [*titled(f"wheelcron: {role}", root)]
        return len(found) == 1 and found[0]

    return wait_for(alone, f"exactly one {role}")


def signal_all(processes, number):
    of_each(processes, lambda process: process.send_signal(number))


def is_gone(process):
    """It takes a process, or a pid as a number or as text."""
    with suppress(psutil.NoSuchProcess):
        if not isinstance(process, psutil.Process):
            process = psutil.Process(int(process))
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def wait_until_gone(*processes):
    wait_for(lambda: all(map(is_gone, processes)), f"processes {processes} to end")
