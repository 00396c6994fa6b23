"""Makes Ctrl-C quiet while the ``mixing`` command is still importing the package.

Python runs `engine/__init__.py` before any code of the command, so that file imports this one
first. In any other program, importing it does nothing.
"""

import os
import signal
import sys

INTERRUPTED = 128 + signal.SIGINT  # the exit status, as shells report it


def _exit(*_: object) -> None:
    os._exit(INTERRUPTED)  # an exception could be caught or rewrapped by the module being imported


def finish() -> None:
    """Let Ctrl-C raise `KeyboardInterrupt` again, so that a job can save its work."""
    if signal.getsignal(signal.SIGINT) is _exit:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _is_command() -> bool:
    if sys.argv[:1] == ["-m"]:  # as it is while Python imports the package of `-m NAME`
        return sys.orig_argv[-len(sys.argv)] in ("engine", "-mengine")
    return any(os.path.basename(name) in ("mixing", "mixing.exe") for name in sys.argv[:1])


if _is_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _exit)
