"""Mounting from Python, alone or together with the other ranks of a machine."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import math
import os
import selectors
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from feedfs import _flags, _native, _ranks, _supervisor
from feedfs._errors import Error, ReadError, SpecError, UsageError, warn
from feedfs._frameworks import StrPath

_INTERRUPTED_PATIENCE = 1.0  # seconds for which a process that is leaving on Ctrl-C waits for the lock
_COPY_NOTE = "feedfs: note: opened files will be copied"  # which a loader's batches are not


def find_program() -> str:
    if named := os.environ.get("FEEDFS"):
        if program := shutil.which(named):
            return os.path.abspath(program)
        raise UsageError(f"$FEEDFS is {named!r}, which is not a program")
    if program := shutil.which(str(Path(__file__).parent / "bin/feedfs")) or shutil.which("feedfs"):
        return os.path.abspath(program)
    raise UsageError(
        "cannot find the feedfs command: put it on PATH or in $FEEDFS, or use Loader.from_source"
    )


def _home() -> str:
    """A folder that only this user can enter."""
    home = os.path.join(os.path.realpath(tempfile.gettempdir()), f"feedfs-{os.getuid()}")
    with contextlib.suppress(FileExistsError):
        os.mkdir(home, 0o700)
    facts = os.lstat(home)
    if not stat.S_ISDIR(facts.st_mode) or facts.st_uid != os.getuid() or facts.st_mode & 0o022:
        raise ReadError(f"{home} is not a folder of yours alone; remove it, or set $TMPDIR")
    return home


def _sharing_key(program: str, source: str, mountpoint: str | None, settings: dict[str, str]) -> str:
    """Equal for processes that would mount the same thing in the same namespace of the same machine."""
    spec = b""
    with contextlib.suppress(OSError):
        spec = Path(settings.get("spec") or os.path.join(source, "feedfs.yaml")).read_bytes()
    place = os.uname().nodename, os.stat("/proc/self/ns/mnt").st_ino
    # These decide which store an address leads to, and as whom.
    store = sorted(item for item in os.environ.items() if item[0].startswith("AWS_") and "://" in source)
    parts = place, program, source, mountpoint, sorted(settings.items()), spec, store
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def _arguments(folder: str, settings: dict[str, str]) -> Iterator[str]:
    for name, value in settings.items():
        if name == "spec-text":
            Path(folder, _supervisor.SPEC).write_text(value, encoding="utf-8")
            yield f"--spec={folder}/{_supervisor.SPEC}"
        else:
            yield f"--{name}" if value == "true" else f"--{name}={value}"


def _run_supervisor(folder: str, lock: int, shared: bool, mountpoint: str, command: list[str]) -> int | None:
    """The mount command's exit status."""
    # This rank may be bound to a few cores, but a shared daemon works for all ranks.
    cores = int.from_bytes(_native.job_cores(), "little") if shared else 0
    script = [sys.executable, "-I", "-S", _supervisor.__file__]
    with subprocess.Popen(
        [*script, folder, str(lock), f"{cores:x}", mountpoint, *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock],
        start_new_session=True,
    ) as supervisor:
        assert supervisor.stdout
        try:
            with selectors.PollSelector() as selector:  # unlike a read, it is never restarted after Ctrl-C
                selector.register(supervisor.stdout, selectors.EVENT_READ)
                while not selector.select(_supervisor.WAKE_SECONDS):
                    pass
            line = supervisor.stdout.readline()
        except BaseException:
            os.killpg(supervisor.pid, signal.SIGTERM)
            raise
    return int(line) if line else None


def _failure(status: int | None, log: str) -> Error:
    """The exit status does not carry an errno, so a limit is recognized by the last line of the log."""
    message = log.strip().removeprefix("feedfs: ") or f"`feedfs mount` ended with status {status}"
    for limit in (errno.EMFILE, errno.ENFILE, errno.EFBIG):
        if f": {os.strerror(limit)} (" in message.rpartition("\n")[2]:
            error = ReadError(message)
            error.errno = limit
            return error
    return (SpecError if status == 2 else Error)(message)


def _start(
    folder: str, lock: int, shared: bool, program: str, source: str, mountpoint: str, settings: dict[str, str]
) -> int:
    """Needs the lock. Returns the first user's descriptor."""
    _supervisor.clear(folder, program, mountpoint)
    users_path, log_path = Path(folder, _supervisor.USERS), Path(folder, _supervisor.LOG)
    with contextlib.ExitStack() as undo:
        undo.callback(_supervisor.remove, folder)
        undo.callback(_supervisor.clear, folder, program, mountpoint)
        os.makedirs(mountpoint, exist_ok=True)
        if os.path.ismount(mountpoint):
            raise UsageError(f"{mountpoint} is already a mount point")
        os.mkfifo(users_path, 0o600)
        users = os.open(users_path, os.O_RDWR)
        undo.callback(os.close, users)
        log_path.touch()
        command = [program, "mount", source, mountpoint, *_arguments(folder, settings)]
        status = _run_supervisor(folder, lock, shared, mountpoint, command)
        log = log_path.read_text(encoding="utf-8", errors="replace")
        if status != 0:
            users_path.unlink()  # nothing of ours is mounted
            raise _failure(status, log)
        for line in log.splitlines():
            if not line.startswith(_COPY_NOTE):
                warn(line)
        undo.pop_all()
    return users


def _leave(folder: str, users: int, shared: bool, program: str, mountpoint: str, patience: float) -> None:
    """If the wait for the lock is cut short, the unmounting is left to the supervisor."""
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(_supervisor.locked(folder, patience))
        except TimeoutError:
            return
        finally:
            os.close(users)
        if not (shared and _supervisor.has_users(folder)):
            _supervisor.clear(folder, program, mountpoint)
            _supervisor.remove(folder)


@contextlib.contextmanager
def mount(
    source: StrPath,
    mountpoint: StrPath | None = None,
    *,
    spec: _flags.Spec = None,
    shared: bool | None = None,
    **flags: Any,
) -> Iterator[Path]:
    """Mounts a folder or an address for the length of a `with` block, and gives the mount point.

    Args:
        mountpoint: An empty folder. By default a temporary one is made.
        spec: A path, an address or a dict.
        shared: Whether this user's processes that pass the same arguments get one mount, which lasts until
            the last of them leaves. By default they do under a launcher of several ranks. A shared
            mount runs on all of the job's cores, however its ranks are bound.
        flags: Those of `feedfs mount`, such as `batch_size=64`, `memory="8G"` or `no_cache=True`.

    The mount also goes if its processes are killed.
    """
    program, settings = find_program(), _flags.settings(spec, flags)
    path = _flags.absolute(source, os.path.realpath)
    given = None if mountpoint is None else os.path.realpath(mountpoint)
    shared = _ranks.is_distributed() if shared is None else shared
    folder = os.path.join(
        _home(), _sharing_key(program, path, given, settings) if shared else os.urandom(8).hex()
    )
    root, owner = given or os.path.join(folder, _supervisor.MOUNTPOINT), os.getpid()
    with _supervisor.locked(folder) as lock:
        if _supervisor.has_users(folder):
            users = os.open(os.path.join(folder, _supervisor.USERS), os.O_RDWR)
        else:
            users = _start(folder, lock, shared, program, path, root, settings)
    patience = math.inf
    try:
        yield Path(root)
    except KeyboardInterrupt:
        patience = _INTERRUPTED_PATIENCE
        raise
    finally:
        if os.getpid() != owner:
            os.close(users)
        else:
            _leave(folder, users, shared, program, root, patience)
