"""Where a loader's batches come from: a folder, or an engine in this process or its parent."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Generator, Iterator
from typing import Any

from feedfs import _flags, _native
from feedfs._errors import ReadError, UsageError, warn
from feedfs._frameworks import Batch, StrPath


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


class SourceOrigin(Origin):
    """A pickled copy uses the original's engine while it can reach it, and otherwise starts its own."""

    def __init__(self, source: StrPath, view: str | None, settings: dict[str, str]) -> None:
        self._path = _flags.absolute(source)
        self._view = view or ""
        self._settings = {**settings, "view": view.partition("@")[0]} if view else settings
        self._source: _native.Source | None = None
        self._address = ""
        # The engine looks at the spec's batch size, and not at one in the view's name.
        self.warns_of_no_batch = "batch_size=" not in self._view
        super().__init__()

    def __repr__(self) -> str:
        return f"source={_flags.shown(self._path)!r}" + (f", view={self._view!r}" if self._view else "")

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_source": None}

    def _open(self) -> _native.View:
        if self._source is None:
            if self._address:
                with contextlib.suppress(ReadError):
                    return _native.open_view(os.fsencode(self._view), self._address)
            options = [(name, os.fsencode(value)) for name, value in self._settings.items()]
            self._source = _native.open_source(os.fsencode(self._path), options, warn)
            self._address = _native.source_address(self._source)
        return _native.open_view(os.fsencode(self._view), self._address)

    def stats(self) -> dict[str, Any]:
        if self._source is None:
            raise UsageError("the loader is closed, or its engine runs in another process")
        return dict(json.loads(_native.source_stats(self._source)))

    def close(self) -> None:
        super().close()
        self._source = None
