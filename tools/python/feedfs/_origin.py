"""Where a loader's batches come from: a folder, an engine in this process or its parent, or a server."""

from __future__ import annotations

import contextlib
import json
import os
import stat
from collections.abc import Generator, Iterator
from typing import Any

from feedfs import _flags, _native, _ranks
from feedfs._errors import ReadError, UsageError, warn
from feedfs._frameworks import Batch, StrPath
from feedfs._mount import find_program

_SERVER_PREFIX = "@feedfs-serve-"


class Origin:
    """Lends out views of the library, each to one iterator at a time.

    One is kept between epochs, along with its connection and mapped slots. A pickled copy opens its own.
    """

    warns_of_no_batch = False  # whether opening the view says so itself, if the view has no batch

    def __init__(self) -> None:
        self._idle: list[_native.View] = []
        self._is_closed = False
        view = self._open()
        self.info: dict[str, Any] = json.loads(_native.view_info(view))
        self._idle.append(view)

    def _open(self) -> _native.View:
        raise NotImplementedError

    def stats(self) -> dict[str, Any]:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_idle": []}

    def _reopen(self) -> _native.View:
        if self._is_closed:
            raise UsageError("the loader is closed")
        view = self._open()
        if json.loads(_native.view_info(view))["fingerprint"] != self.info["fingerprint"]:
            raise ReadError("the data or the spec has changed since the loader was made")
        return view

    @contextlib.contextmanager
    def borrow(self) -> Iterator[_native.View]:
        try:
            view = self._idle.pop()
        except IndexError:
            view = self._reopen()
        try:
            yield view
        finally:
            if not self._idle and not self._is_closed:
                self._idle.append(view)

    def watching(self) -> contextlib.AbstractContextManager[None]:
        """Goes around the taking of batches, and explains a failure that is the engine's."""
        return contextlib.nullcontext()

    def batches(self, epoch: int, numbers: range) -> Generator[Batch, None, None]:
        """NumPy arrays by name, as `_native` gives them."""
        take, stride = _native.take, numbers.step
        with self.borrow() as view:
            for number in numbers:
                if self._is_closed:
                    raise UsageError("the loader is closed")
                yield take(view, epoch, number, stride)

    def close(self) -> None:
        self._is_closed = True
        self._idle.clear()


class FolderOrigin(Origin):
    def __init__(self, folder: StrPath) -> None:
        if _flags.is_address(folder):
            raise UsageError("Loader takes the folder of a view; give an address to Loader.from_source")
        self._folder = os.path.realpath(folder)
        super().__init__()

    def __repr__(self) -> str:
        return repr(self._folder)

    def _open(self) -> _native.View:
        return _native.open_view(os.fsencode(self._folder))

    def stats(self) -> dict[str, Any]:
        try:
            with open(os.path.join(os.path.dirname(self._folder), "stats.json"), "rb") as file:
                return dict(json.load(file))
        except FileNotFoundError:
            raise UsageError(f"{self._folder} is not on a mount, so it has no stats") from None


def _is_socket(place: str) -> bool:
    with contextlib.suppress(OSError):
        return stat.S_ISSOCK(os.stat(place).st_mode)
    return False


def _sharing(shared: bool | None) -> dict[str, str]:
    """The library's setting for `from_source`'s `shared`."""
    if shared is not None:
        return {"shared": "true"} if shared else {}
    with contextlib.suppress(UsageError):  # a launcher's wrong variable matters only where the rank is sought
        if _ranks.is_distributed():
            return {"shared": "if-possible"}
    return {}


def _program() -> dict[str, str]:
    """A running server needs none. Otherwise the library says what is wrong."""
    with contextlib.suppress(UsageError):
        return {"program": find_program()}
    return {}


class SourceOrigin(Origin):
    """An engine in this process, or a server of which this process is a member.

    A pickled copy uses the original's while it can reach it, and otherwise starts its own.
    """

    _names_server = False  # the path is a server's socket
    _socket = ""  # the server's, if there is one
    _member = 0  # the process that `_source` belongs to

    def __init__(
        self, source: StrPath, view: str | None, settings: dict[str, str], shared: bool | None
    ) -> None:
        is_name = isinstance(source, str) and source.startswith(_SERVER_PREFIX)
        self._path = str(source) if is_name else _flags.absolute(source)
        self._names_server = is_name or _is_socket(self._path)
        self._view = view or ""
        self._settings = settings | ({"view": view.partition("@")[0]} if view else {}) | _sharing(shared)
        self._source: _native.Source | None = None
        self._address = ""
        # The engine looks at the spec's batch size, and not at one in the view's name.
        self.warns_of_no_batch = "batch_size=" not in self._view
        super().__init__()

    def __repr__(self) -> str:
        return f"source={_flags.shown(self._path)!r}" + (f", view={self._view!r}" if self._view else "")

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_source": None}

    def _adopt(self, source: _native.Source) -> None:
        self._address, self._socket = _native.source_address(source), _native.source_socket(source)
        self._source, self._member = source, os.getpid()

    def _find_engine(self) -> _native.Source:
        if self._socket and not self._names_server:
            with contextlib.suppress(ReadError):  # the original has shown its notices
                return _native.join_source(os.fsencode(self._socket), [], lambda _: None)
        settings = self._settings | (_program() if "shared" in self._settings else {})
        options = [(name, os.fsencode(value)) for name, value in settings.items()]
        begin = _native.join_source if self._names_server else _native.open_source
        return begin(os.fsencode(self._path), options, warn)

    def _open(self) -> _native.View:
        if self._source is None:
            if self._address and not self._socket:
                with contextlib.suppress(ReadError):
                    return _native.open_view(os.fsencode(self._view), self._address)
            self._adopt(self._find_engine())
        return _native.open_view(os.fsencode(self._view), self._address)

    def _let_go(self) -> None:
        self._source = None
        self._idle.clear()

    @contextlib.contextmanager
    def borrow(self) -> Iterator[_native.View]:
        if self._socket and self._member != os.getpid():  # a forked child joins for itself
            self._let_go()
        with self.watching(), super().borrow() as view:
            yield view

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """After a server's end, the next pass finds or starts another."""
        try:
            yield
        except ReadError as error:
            if not self._socket:
                raise
            self._idle.clear()
            if not (self._source and _native.source_has_ended(self._source)):
                raise
            self._let_go()
            raise ReadError(
                f"{self!r}: the server that builds the batches (`feedfs serve`) has ended; if nobody stopped "
                "it, the system may have killed it for lack of memory"
            ) from error

    def stats(self) -> dict[str, Any]:
        if self._socket and not self._is_closed:
            with self.borrow():  # a pickled copy has not joined yet
                return self._read_stats()
        return self._read_stats()

    def _read_stats(self) -> dict[str, Any]:
        if self._source is None:
            raise UsageError("the loader is closed, or its engine runs in another process")
        return dict(json.loads(_native.source_stats(self._source)))

    def close(self) -> None:
        super().close()
        self._source = None
