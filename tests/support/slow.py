"""A folder seen through a file system whose every read waits; see slow_source.c."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.cli import PROGRAM


@dataclass
class Reads:
    count: int
    size: int
    most_in_flight: int


@dataclass
class SlowSource:
    path: Path
    pid: int

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No read ends within the block."""
        os.kill(self.pid, signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED)
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)

    def reads(self) -> Reads:
        """Since the start, or since `forget`."""
        return Reads(*map(int, os.getxattr(self.path, "user.reads").split()))

    def forget(self) -> None:
        """Empties the page cache of its files, and starts counting again."""
        for file in self.path.rglob("*"):
            if file.is_file():
                with file.open("rb") as opened:
                    os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        os.setxattr(self.path, "user.reads", b"")


@contextmanager
def slow_source(folder: Path, point: Path, delay_ms: float = 5, direct: bool = False) -> Iterator[SlowSource]:
    """Mounts `folder` on `point`, which it makes. With `direct` there is no page cache."""
    point.mkdir(exist_ok=True)
    program = PROGRAM.parent / "tests/support/slow_source"
    server = subprocess.Popen([program, folder, point, str(delay_ms), "direct" if direct else "cached"])
    try:
        while not point.is_mount():
            assert server.poll() is None, "the slow source did not start"
            time.sleep(0.005)
        yield SlowSource(point, server.pid)
    finally:
        server.terminate()
        server.wait()
