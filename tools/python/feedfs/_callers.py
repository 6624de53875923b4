"""Which trainer is calling.

Trainers shard, count and replay whatever they are given, and offer a data set no way to ask what they are
about to do. So the call stack is the only way to tell. Nothing here imports them.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType


def frames(innermost: FrameType | None = None) -> Iterator[tuple[str, FrameType]]:
    """Each with its module's name, from the inside out. By default they are this thread's, less our own."""
    frame: FrameType | None = innermost or sys._getframe(1)
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] != "feedfs":
            yield module, frame
        frame = frame.f_back


def find(*modules: str) -> FrameType | None:
    """The innermost frame of this thread that runs code of one of these modules."""
    if not any(name in sys.modules for name in modules):
        return None
    return next((frame for module, frame in frames() if module in modules), None)
