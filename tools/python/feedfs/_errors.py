"""The package's exceptions and warnings."""

import contextlib
import logging
import operator
from typing import Any


class Error(Exception):
    """The base of every exception that feedfs raises itself."""


class DataError(Error):
    """A bad record, shard or batch file."""


class SpecError(Error, ValueError):
    """The spec is wrong, or does not fit the data."""


class UsageError(Error, ValueError):
    """A wrong argument, or no such view, epoch or batch."""


class ReadError(Error, OSError):
    """A system call failed, a shard changed while in use, or the mount has gone."""


class DeviceError(Error):
    """The GPU or its driver failed."""


class NotIndexedError(UsageError, TypeError):
    """Python's own answer to indexing a loader would be a TypeError."""


_BY_STATUS = {
    1: DataError,
    2: SpecError,
    3: UsageError,
    4: ReadError,
    5: MemoryError,
    6: UsageError,
    8: DeviceError,
}


def from_status(status: int, errno: int, message: str) -> Exception:
    """The exception for a feedfs_error."""
    error: Exception = _BY_STATUS.get(status, Error)(message)
    if isinstance(error, OSError) and errno:
        error.errno = errno
    return error


def whole(name: str, value: Any, least: int, most: int) -> int:
    with contextlib.suppress(TypeError):
        if least <= (number := operator.index(value)) <= most:
            return number
    raise UsageError(f"{name} must be a whole number from {least} to {most}, not {value!r}")


def warn(message: str) -> None:
    logging.getLogger("feedfs").warning("%s", message)
