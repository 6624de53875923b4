"""Owns one mount for as long as any process uses it, and takes it down however they end.

The mount's folder holds a FIFO that each user keeps open for writing. The kernel closes it when they exit or
are killed, and the supervisor then reads the end of the file. Users join and leave under the folder's lock.

This file is also the supervisor's program, run in isolation, so it imports only the standard library.
"""

from __future__ import annotations

import contextlib
import fcntl
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator

USERS, LOG, SPEC, MOUNTPOINT = "users", "log", "spec.json", "mnt"
WAKE_SECONDS = 0.05


def _is_same(fd: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(fd), os.stat(path))
    except FileNotFoundError:
        return False


def _lock(fd: int, deadline: float) -> None:
    """Polls, since Ctrl-C does not end a blocking wait once any library has asked for SA_RESTART."""
    pause = 0.001
    while True:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if time.monotonic() >= deadline:
            raise TimeoutError
        time.sleep(pause)
        pause = min(2 * pause, WAKE_SECONDS)


@contextlib.contextmanager
def locked(folder: str, patience: float = math.inf) -> Iterator[int]:
    """Makes the folder if need be. Whoever held the lock before may have removed it."""
    deadline = time.monotonic() + patience
    while True:
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder, 0o700)
        try:
            fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            continue
        try:
            _lock(fd, deadline)
            if _is_same(fd, folder):
                yield fd
                return
        finally:
            fcntl.flock(fd, fcntl.LOCK_UN)  # closing is not enough if another thread has forked
            os.close(fd)


def has_users(folder: str) -> bool:
    try:
        fd = os.open(os.path.join(folder, USERS), os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return False
    try:
        os.read(fd, 1)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False


def clear(folder: str, program: str, mountpoint: str) -> None:
    """Needs the lock. Unmounts what a supervisor mounted from this folder, and empties the folder."""
    if os.path.exists(os.path.join(folder, USERS)):
        # Lazily if need be: a batch that was mapped through the mount keeps it busy.
        subprocess.run([program, "unmount", "--lazy", mountpoint], capture_output=True, check=False)
    for name in (USERS, LOG, SPEC):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, name))


def remove(folder: str) -> None:
    """Needs the lock. Never recursive: a mount may be left."""
    for path in (os.path.join(folder, MOUNTPOINT), folder):
        with contextlib.suppress(OSError):
            os.rmdir(path)


def _supervise(folder: str, lock: int, cores: int, mountpoint: str, command: list[str]) -> None:
    """Runs the mount command and prints its exit status. The lock is shared with the parent,
    so that no other mount begins here meanwhile, even if the parent is killed.
    `cores` has a bit for each core that the daemon may use, or is 0 to leave them as they are."""
    with contextlib.suppress(OSError):
        if cores:
            os.sched_setaffinity(0, [core for core in range(cores.bit_length()) if cores >> core & 1])
    users_path = os.path.join(folder, USERS)
    users = os.open(users_path, os.O_RDONLY | os.O_NONBLOCK)
    with open(os.path.join(folder, LOG), "wb") as log:
        status = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=log, check=False).returncode
    with contextlib.suppress(BrokenPipeError):
        os.write(1, b"%d\n" % status)
    os.close(lock)
    os.chdir("/")
    os.set_blocking(users, True)
    while True:
        os.read(users, 1)
        with locked(folder):
            # A newcomer who finds no users clears the folder, and makes a new FIFO and a new supervisor.
            if _is_same(users, users_path):
                if status == 0 and has_users(folder):
                    continue
                if status != 0:
                    os.unlink(users_path)
                clear(folder, command[0], mountpoint)
            if not os.path.exists(users_path):
                remove(folder)
            return


if __name__ == "__main__" and os.fork() == 0:  # an orphan, beyond the reach of launchers that kill children
    _supervise(sys.argv[1], int(sys.argv[2]), int(sys.argv[3], 16), sys.argv[4], sys.argv[5:])
