"""The commands that pip puts on the PATH. Each becomes the native program, without importing the package."""

import os
import signal
import sys
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "feedfs", "bin", name), [name, *sys.argv[1:]])


def feedfs() -> NoReturn:
    _become("feedfs")


def feedfs_gpu() -> NoReturn:
    _become("feedfs-gpu")
