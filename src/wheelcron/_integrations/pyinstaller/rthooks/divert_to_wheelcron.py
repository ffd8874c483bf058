"""Runs before a frozen application's script, which wheelcron's own processes must never reach."""


def _divert() -> None:
    import sys

    from wheelcron._runtime.interpreter import FROZEN_FLAG, Frozen

    Frozen.has_hook = True
    match sys.argv[1:]:
        case [flag, module, title, fds, *path] if flag == FROZEN_FLAG:
            from wheelcron._runtime.processes import become

            sys.path[:] = path
            become(module, title, [*map(int, fds.split(","))])
            sys.exit()


_divert()
del _divert  # the script shares these globals
