"""What a loader needs to work inside the workers of PyTorch's DataLoader. Nothing here imports torch."""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import json
import os
import sys
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

from feedfs import _callers
from feedfs._position import Pass, Position
from feedfs._ranks import Share

READER = "DataLoader workers"
_PASSES_KEPT = 8


def current() -> Any:
    """PyTorch's facts about the worker that this process is, or None."""
    data = sys.modules.get("torch.utils.data")
    return data.get_worker_info() if data else None


def is_being_spawned() -> bool:
    """Whether the pickling that is going on is for a new process, which can be given descriptors."""
    context = sys.modules.get("multiprocessing.context")
    return bool(context and context.get_spawning_popen())


def is_stateful_dataloader_calling() -> bool:
    """torchdata's loads a state only at `iter`, when the user's loop may have chosen a later epoch."""
    package = "torchdata.stateful_dataloader"
    return bool(_callers.find(f"{package}.worker", f"{package}.stateful_dataloader"))


def _parent_id() -> int:
    import multiprocessing

    parent = multiprocessing.parent_process()  # under forkserver, not the one that forked
    return (parent and parent.pid) or os.getppid()


@dataclasses.dataclass
class _SharedPass:
    """A pass that several workers make together. The first to arrive writes it down, and the others join."""

    serial: int
    key: list[int]
    version: int
    choices: int
    epoch: int
    start: int
    repeats: int
    world_size: int
    is_short: bool  # a peek at one batch is enough for the workers to read all of it
    unfinished: int  # workers
    joined: list[int] = dataclasses.field(default_factory=list)

    def as_pass(self) -> Pass:
        return Pass(
            self.epoch,
            self.start,
            self.version,
            self.world_size,
            choices=self.choices,
            repeats=self.repeats,
            reader=READER,
            is_finished=not self.unfinished,
            is_end_uncertain=not self.unfinished and self.is_short and self.start > 0,
        )


@dataclasses.dataclass
class _ProcessEntry:
    published: list[int]  # the version, choices, epoch and start of the position that was published
    passes: list[_SharedPass]
    has_repeated: bool  # and so has had its warning

    def last_pass(self, version: int) -> _SharedPass | None:
        return next((shared for shared in reversed(self.passes) if shared.version == version), None)

    def position_at(self, version: int, choices: int, epoch: int, start: int) -> Position:
        """A position as it was published, and as the workers' passes have left it since."""
        position = Position()
        position.version, position.choices = version, choices
        shared = self.last_pass(version)
        is_current = shared and shared.start <= start  # else the loader has finished the epoch by itself
        position.latest = shared.as_pass() if shared and is_current else Pass(epoch, start, version)
        return position

    def add(self, key: list[int], begun: Pass, choices: int, steps: int, workers: int) -> _SharedPass:
        shared = _SharedPass(
            serial=self.passes[-1].serial + 1 if self.passes else 0,
            key=key,
            version=begun.version,
            choices=choices,
            epoch=begun.epoch,
            start=begun.start,
            repeats=begun.repeats,
            world_size=begun.world_size,
            is_short=steps <= workers + 1,
            unfinished=workers,
        )
        self.passes = [*self.passes[1 - _PASSES_KEPT :], shared]
        return shared


def _summary(position: Position) -> list[int]:
    return [position.version, position.choices, position.latest.epoch, position.latest.next_start]


def _reopen(descriptor: Any) -> SharedPosition:
    return SharedPosition(descriptor.detach())


class SharedPosition:
    """A nameless file through which a loader and its copies in workers keep to one position.

    Persistent workers would otherwise never hear of `set_epoch`, nor the loader of a pass that they finished.
    Ranks that were forked or spawned with the loader share the file, so each process has its own entry.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._seen: tuple[int, bool] | None = None  # a pass's serial, and whether it was finished
        self._passes = 0  # that this worker has begun
        self._overruled: list[int] | None = None  # what was published when this worker chose for itself
        weakref.finalize(self, os.close, descriptor).atexit = False

    @classmethod
    def create(cls, loader_type: type) -> SharedPosition | None:
        """None where there can be no DataLoader. Also makes DataLoader take the type as iterable."""
        data = sys.modules.get("torch.utils.data")
        if not data:
            return None
        data.IterableDataset.register(loader_type)
        with tempfile.TemporaryFile() as file:
            return cls(os.dup(file.fileno()))

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.reduction import DupFd

        return _reopen, (DupFd(self._descriptor),)

    @contextlib.contextmanager
    def _entry(self, process: int, writes: bool = True) -> Iterator[_ProcessEntry]:
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            size = os.fstat(self._descriptor).st_size
            entries = json.loads(os.pread(self._descriptor, size, 0) or "{}")
            stored = entries.get(str(process), {"published": [], "passes": [], "has_repeated": False})
            entry = _ProcessEntry(
                **{**stored, "passes": [_SharedPass(**fields) for fields in stored["passes"]]}
            )
            yield entry
            if writes:
                entries[str(process)] = dataclasses.asdict(entry)
                os.pwrite(self._descriptor, json.dumps(entries).encode().ljust(size), 0)
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def publish(self, position: Position) -> None:
        """Says where the next pass begins. A worker's own choice holds until the loader publishes again."""
        if current():
            with self._entry(_parent_id(), writes=False) as entry:
                self._overruled = entry.published
        else:
            with self._entry(os.getpid()) as entry:
                entry.published = _summary(position)

    def refresh(self, position: Position) -> None:
        """For the loader's own process: takes over a pass that workers have begun or finished."""
        with self._entry(os.getpid(), writes=False) as entry:
            shared = entry.last_pass(position.version)
        if shared and self._seen != (now := (shared.serial, not shared.unfinished)):
            self._seen, position.latest = now, shared.as_pass()

    def join(self, position: Position, share: Share) -> Pass:
        """For a worker: begins the pass that all workers make.

        A worker's first pass goes by its own copy of the position, which dates from the call of `iter`.
        """
        worker = current()
        key = [worker.seed - worker.id, position.choices, self._passes]
        self._passes += 1
        with self._entry(_parent_id()) as entry:
            if entry.published == self._overruled:
                return position.begin(share.world_size)
            shared = next((shared for shared in reversed(entry.passes) if shared.key == key), None)
            is_repeat = False
            if not shared or worker.id in shared.joined:
                published = entry.published if self._passes > 1 and entry.published else _summary(position)
                begun = entry.position_at(*published).begin(share.world_size)
                shared = entry.add(
                    key, begun, published[1], len(share.numbers(begun.start)), worker.num_workers
                )
                is_repeat = begun.is_repeat and not entry.has_repeated
                entry.has_repeated |= is_repeat
            shared.joined.append(worker.id)
        position.latest = Pass(shared.epoch, shared.start, position.version, share.world_size)
        position.latest.is_repeat, position.latest.serial = is_repeat, shared.serial
        return position.latest

    def finish(self, finished: Pass) -> None:
        """For a worker that has given its last batch."""
        with self._entry(_parent_id()) as entry:
            for shared in entry.passes:
                shared.unfinished -= shared.serial == finished.serial
