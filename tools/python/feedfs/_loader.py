"""The Loader: which batches a rank reads, and where it has got to."""

from __future__ import annotations

import contextlib
import copy
import operator
from collections.abc import Generator, Iterator, Mapping
from typing import Any

from feedfs import _device, _flags, _frameworks, _native, _ranks, _transform, _workers
from feedfs._errors import UsageError
from feedfs._frameworks import Framework, StrPath
from feedfs._origin import FolderOrigin, Origin, SourceOrigin

STATE_FORMAT = "feedfs-loader-1"
MAX_EPOCH = 2**32 - 1
MAX_WORLD_SIZE = 2**24
MAX_WORKERS = 4096


def _whole(name: str, value: Any, least: int, most: int) -> int:
    with contextlib.suppress(TypeError):
        if least <= (number := operator.index(value)) <= most:
            return number
    raise UsageError(f"{name} must be a whole number from {least} to {most}, not {value!r}")


class _Pass:
    """One iteration's progress. An iterator that was left behind moves only its own."""

    def __init__(self, start: int) -> None:
        self.start = start  # the batch that rank 0 reads first
        self.steps = 0


class Loader:
    """Iterates over one rank's batches of an epoch. Each is a dict of tensors that were not copied.

    Args:
        folder: A view's folder on a mount or in an export, such as "mnt/train".
        framework: Whose tensors to give: "numpy", "torch" or "jax".
        device: "cuda" or "cuda:N" puts torch or jax tensors on that GPU, copied while earlier steps run.
        rank, world_size: Both or neither. They default to what torch.distributed, JAX or the launcher says.
        uneven: Allow ranks to have different numbers of steps.
        transform: Called as `transform(batch, rng)`; its result is given instead of the batch. `rng` is a
            NumPy Generator that depends only on the seed, the epoch and the batch's number.
        workers: Threads that run `transform` ahead of need. With 0 it runs as each batch is asked for.
    """

    __module__ = "feedfs"

    def __init__(
        self,
        folder: StrPath | Origin,
        framework: Framework = "numpy",
        *,
        device: object = None,
        rank: int | None = None,
        world_size: int | None = None,
        uneven: bool = False,
        transform: _transform.Transform | None = None,
        workers: int = 0,
    ) -> None:
        if (rank is None) != (world_size is None):
            raise UsageError("give both rank and world_size, or neither")
        _frameworks.converter(framework)  # so that a wrong or missing one fails here
        self._framework = framework
        self._gpu = _device.choose(framework, device)
        self._uneven = uneven
        self._transform = transform
        self._workers = _whole("workers", workers, 0, MAX_WORKERS)
        self._origin = folder if isinstance(folder, Origin) else FolderOrigin(folder)
        self._board = _workers.Board.create(Loader)
        self._epoch = 0
        self._start = 0  # of the next pass
        self._pass = _Pass(0)
        self._place(
            _ranks.detect(self._framework) if rank is None or world_size is None else (rank, world_size)
        )

    @classmethod
    def from_source(
        cls,
        source: StrPath,
        view: str | None = None,
        spec: _flags.Spec = None,
        *,
        batch_size: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        cache_dir: StrPath | None = None,
        cache_size: int | str | None = None,
        no_cache: bool = False,
        **keywords: Any,
    ) -> Loader:
        """The same batches as a mount's, built on threads of this process, with no FUSE.

        `view` may be left out if the spec has only one. `spec` is a path or a dict. The named keywords are
        `feedfs mount`'s flags, and the rest are the Loader's.
        """
        flags = {
            "batch_size": batch_size,
            "seed": seed,
            "threads": threads,
            "memory": memory,
            "cache_dir": cache_dir,
            "cache_size": cache_size,
            "no_cache": no_cache,
            "sharers": _ranks.local_size(),
        }
        return cls(SourceOrigin(source, view, _flags.settings(spec, flags)), **keywords)

    @property
    def info(self) -> dict[str, Any]:
        """The view's info.json."""
        return copy.deepcopy(self._origin.info)

    @property
    def epoch(self) -> int:
        return self._epoch

    @property
    def rank(self) -> int:
        return self._rank

    @property
    def world_size(self) -> int:
        return self._world_size

    @property
    def route(self) -> str:
        """How batches arrive: "handoff", or "files" where they are opened and mapped."""
        with self._origin.borrow() as view:
            return _native.view_route(view)

    def stats(self) -> dict[str, Any]:
        """The counters of the mount or the in-process engine, as in stats.json."""
        return self._origin.stats()

    def device_stats(self) -> dict[str, Any]:
        """By which route batches have reached the GPU, why, and how long they were waited for."""
        if self._gpu is None:
            raise UsageError("device_stats needs a loader with device='cuda'")
        return self._gpu.stats()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch that iterating gives. That of a restored state keeps its position."""
        epoch = _whole("epoch", epoch, 0, MAX_EPOCH)
        self._move(epoch, self._start if epoch == self._epoch else 0)

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """The position after the batches given so far. It is the same on all ranks, and fit for JSON.

        Where something reads ahead of the training loop, as DataLoader workers do, pass the number of `steps`
        that the loop has done since it began to iterate.
        """
        if steps is not None:
            steps = _whole("steps", steps, 0, len(self._numbers(self._pass.start, 0)))
        elif self._board and self._board.has_readers and not _workers.share():
            raise UsageError("DataLoader workers are reading this loader, so say how far you are: steps=N")
        done = self._pass.steps if steps is None else steps
        return {
            "format": STATE_FORMAT,
            "fingerprint": self._origin.info["fingerprint"],
            "epoch": self._epoch,
            "batch": min(self._pass.start + done * self._world_size, self._origin.info["batches"]),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from the state, whatever the world size was then."""
        info = self._origin.info
        if (found := state.get("format")) != STATE_FORMAT:
            raise UsageError(f"the state's format is {found!r}, and this feedfs reads {STATE_FORMAT!r}")
        if state.get("fingerprint") != info["fingerprint"]:
            raise UsageError(
                f"the state's fingerprint is {state.get('fingerprint')}, the view's {info['fingerprint']}: "
                "the records, the spec, the batch size or the seed differ"
            )
        start = _whole("the state's batch", state.get("batch"), 0, info["batches"])
        self._check_even(start)
        self._move(_whole("the state's epoch", state.get("epoch"), 0, MAX_EPOCH), start)

    def as_dataset(self) -> Any:
        """A tf.data.Dataset of this rank's batches. Each complete pass moves on to the next epoch."""
        from feedfs import _tensorflow

        if self._framework != "numpy":
            raise UsageError("as_dataset needs a loader with framework='numpy'")
        if self._transform is None:
            signature = _tensorflow.signature_of_view(self._origin.info)
        else:
            with contextlib.closing(self._read(self._epoch, range(1))) as batches:
                signature = _tensorflow.signature_of_sample(next(batches))
        return _tensorflow.dataset(self._next_pass, signature, None if self._start else len(self))

    def close(self) -> None:
        """Lets go of the connection or the engine, as dropping the loader does. Batches stay good."""
        if self._gpu:
            self._gpu.close()
        self._origin.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        """This rank's steps in the next iteration: after `load_state_dict`, those that are left."""
        return len(self._numbers(self._start, self._rank))

    def __iter__(self) -> Iterator[Any]:
        share = _workers.share()
        if share and self._board and (news := self._board.read()):
            self._epoch, self._start = news
        if self._board and _workers.is_first() and self._board.has_resumed_from(self._start):
            raise UsageError(
                f"DataLoader workers have finished the restored epoch, and would skip {self._start} batches "
                "again; call set_epoch on the loader before each iteration"
            )
        worker, workers = share or (0, 1)
        self._pass = _Pass(self._start)
        numbers = self._numbers(self._start, self._rank)[worker::workers]
        return self._count(self._pass, workers, self._read(self._epoch, numbers))

    def __repr__(self) -> str:
        return f"feedfs.Loader({self._origin!r}, rank={self._rank}, world_size={self._world_size})"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_board": self._board if _workers.Board.can_be_pickled() else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._board = self._board or _workers.Board.create(Loader)
        if not self._has_rank:  # made by a driver, and now sent to the ranks
            self._place(_ranks.detect(self._framework))

    def _place(self, place: tuple[int, int] | None) -> None:
        rank, world_size = place or (0, 1)
        self._has_rank = place is not None
        self._world_size = _whole("world_size", world_size, 1, MAX_WORLD_SIZE)
        self._rank = _whole("rank", rank, 0, self._world_size - 1)
        self._check_even(self._start)

    def _numbers(self, start: int, rank: int) -> range:
        """A rank's batches from `start` on, with the tail evened out as `last_batch` says."""
        end, policy = self._origin.info["batches"], self._origin.info["last_batch"]
        if policy == "drop":
            end -= (end - start) % self._world_size
        elif policy == "pad":
            end += (start - end) % self._world_size
        return range(start + rank, end, self._world_size)

    def _check_even(self, start: int) -> None:
        most, least = (len(self._numbers(start, rank)) for rank in (0, self._world_size - 1))
        if most != least and not self._uneven:
            raise UsageError(
                f"{self._origin.info['batches'] - start} batches give some of the {self._world_size} ranks "
                f"{most} steps and others {least}, which would hang their collectives; set `last_batch` to "
                "drop or pad in the spec, or pass uneven=True"
            )

    def _move(self, epoch: int, start: int) -> None:
        self._epoch, self._start, self._pass = epoch, start, _Pass(start)
        if self._board and not _workers.share():
            self._board.post(epoch, start)

    def _read(self, epoch: int, numbers: range) -> Generator[Any, None, None]:
        gpu, origin = self._gpu, self._origin
        raw = gpu.batches(origin, epoch, numbers) if gpu else origin.batches(epoch, numbers)
        with contextlib.closing(raw):
            batches = raw if gpu else map(_frameworks.converter(self._framework), raw)
            if self._transform is None:
                yield from batches
            else:
                keys = ((self._origin.info["seed"], epoch, number) for number in numbers)
                yield from _transform.apply(self._transform, self._workers, zip(batches, keys))

    def _count(self, progress: _Pass, steps_each: int, batches: Generator[Any, None, None]) -> Iterator[Any]:
        with contextlib.closing(batches):
            for batch in batches:
                progress.steps += steps_each
                yield batch
                del batch  # so that its slot can be free while the next is awaited
        # A rank with one step fewer is now where the others are, or its state would repeat their last step.
        progress.steps = max(progress.steps, len(self._numbers(progress.start, 0)))
        if progress is self._pass:
            self._start = 0
            if self._board and _workers.is_first():
                self._board.mark_finished()

    def _next_pass(self) -> Iterator[Any]:
        # By count, since Keras stops at the last batch without asking for another.
        if self._pass.steps >= len(self._numbers(self._pass.start, self._rank)):
            self.set_epoch(self._epoch + 1)
        return iter(self)
