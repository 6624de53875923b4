"""What a loader needs to work inside the workers of PyTorch's DataLoader. Nothing here imports torch."""

from __future__ import annotations

import sys
from typing import Any


def share() -> tuple[int, int] | None:
    """Which worker of how many this process is."""
    data = sys.modules.get("torch.utils.data")
    worker = data.get_worker_info() if data else None
    return (worker.id, worker.num_workers) if worker else None


def is_first() -> bool:
    """Whether this process is worker 0, whose batch a DataLoader gives first."""
    found = share()
    return found is not None and found[0] == 0


class Board:
    """A few numbers in shared memory.

    Persistent workers keep their first copy of a loader. Without this they would never hear of `set_epoch`,
    and would repeat one epoch's order for ever.
    """

    CELLS = 5
    _VERSION, _EPOCH, _START, _HAS_READERS, _IS_FINISHED = range(CELLS)

    def __init__(self, cells: Any) -> None:
        self._cells = cells
        self._seen = 0

    @classmethod
    def create(cls, loader_type: type) -> Board | None:
        """None where there can be no DataLoader. Also makes DataLoader take the type as iterable."""
        data = sys.modules.get("torch.utils.data")
        if not data:
            return None
        from multiprocessing.sharedctypes import RawArray

        data.IterableDataset.register(loader_type)
        return cls(RawArray("Q", cls.CELLS))

    @staticmethod
    def can_be_pickled() -> bool:
        """Shared memory goes only to a process that is being spawned."""
        from multiprocessing.context import get_spawning_popen

        return get_spawning_popen() is not None

    def post(self, epoch: int, start: int) -> None:
        self._seen += 1
        self._cells[:] = [self._seen, epoch, start, False, False]

    def read(self) -> tuple[int, int] | None:
        """For a worker: the epoch and its first batch, if they are news."""
        self._cells[self._HAS_READERS] = True
        if self._seen == self._cells[self._VERSION]:
            return None
        self._seen = self._cells[self._VERSION]
        return self._cells[self._EPOCH], self._cells[self._START]

    def mark_finished(self) -> None:
        """For the first worker, unless there has been a post since it began."""
        if self._seen == self._cells[self._VERSION]:
            self._cells[self._IS_FINISHED] = True

    def has_resumed_from(self, start: int) -> bool:
        """Whether `start` is a restored position that has been used up, which the parent cannot know."""
        return start > 0 and start == self._cells[self._START] and bool(self._cells[self._IS_FINISHED])

    @property
    def has_readers(self) -> bool:
        """Whether a worker has begun to read since the last post."""
        return bool(self._cells[self._HAS_READERS])
