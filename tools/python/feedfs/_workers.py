"""What a loader needs to work inside the workers of PyTorch's DataLoader. Nothing here imports torch."""

from __future__ import annotations

import sys
from typing import Any


def share() -> tuple[int, int] | None:
    """Which worker of how many this process is."""
    data = sys.modules.get("torch.utils.data")
    worker = data.get_worker_info() if data else None
    return (worker.id, worker.num_workers) if worker else None


class Board:
    """A few numbers in shared memory.

    Persistent workers keep their first copy of a loader. Without this they would never hear of `set_epoch`,
    and would repeat one epoch's order for ever.
    """

    _VERSION, _EPOCH, _START, _HAS_READERS = range(4)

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
        return cls(RawArray("Q", 4))

    @staticmethod
    def can_be_pickled() -> bool:
        """Shared memory goes only to a process that is being spawned."""
        from multiprocessing.context import get_spawning_popen

        return get_spawning_popen() is not None

    def post(self, epoch: int, start: int) -> None:
        self._seen += 1
        self._cells[:] = [self._seen, epoch, start, False]

    def read(self) -> tuple[int, int] | None:
        """For a worker: the epoch and its first batch, if they are news."""
        self._cells[self._HAS_READERS] = True
        if self._seen == self._cells[self._VERSION]:
            return None
        self._seen = self._cells[self._VERSION]
        return self._cells[self._EPOCH], self._cells[self._START]

    @property
    def has_readers(self) -> bool:
        """Whether a worker has begun to read since the last post."""
        return bool(self._cells[self._HAS_READERS])
