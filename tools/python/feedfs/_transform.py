"""A user's function applied to each batch, in order."""

from __future__ import annotations

import collections
import itertools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from feedfs._frameworks import Batch

Transform = Callable[[Batch, "np.random.Generator"], Any]
Job = tuple[Batch, tuple[int, int, int]]  # with its seed, epoch and number


def _run(transform: Transform, batch: Batch, key: tuple[int, int, int]) -> Any:
    # Two 32-bit words each, or NumPy would give different keys the same words.
    words = np.array(key, "<u8").view("<u4")
    return transform(batch, np.random.default_rng(words))


def _submit(pool: ThreadPoolExecutor, transform: Transform, jobs: Iterable[Job]) -> Iterator[Future[Any]]:
    """A batch that cannot be read fails in its turn, after those before it."""
    try:
        for job in jobs:
            yield pool.submit(_run, transform, *job)
    except Exception as error:
        failed: Future[Any] = Future()
        failed.set_exception(error)
        yield failed


def apply(transform: Transform, workers: int, jobs: Iterable[Job]) -> Generator[Any, None, None]:
    if workers == 0:
        yield from (_run(transform, *job) for job in jobs)
        return
    pool, owner = ThreadPoolExecutor(workers, "feedfs-transform"), threading.get_ident()
    try:
        futures = _submit(pool, transform, jobs)
        running = collections.deque(itertools.islice(futures, workers))
        while running:
            running.extend(itertools.islice(futures, 1))
            yield running.popleft().result()
    finally:
        # The collector may close this generator on one of the pool's threads, which cannot wait for itself.
        pool.shutdown(wait=threading.get_ident() == owner, cancel_futures=True)
