"""The Loader: which batches a rank reads, and where it has got to."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Generator, Iterator, Mapping
from typing import Any, NoReturn

from feedfs import (
    _accelerate,
    _device,
    _flags,
    _frameworks,
    _keras,
    _lightning,
    _native,
    _ranks,
    _sharding,
    _state,
    _tensorflow,
    _transform,
    _workers,
)
from feedfs._dataloader import DataLoader, Sampler
from feedfs._errors import NotIndexedError, UsageError, warn, whole
from feedfs._frameworks import Framework, StrPath
from feedfs._origin import FolderOrigin, Origin, SourceOrigin
from feedfs._position import Pass, Position
from feedfs._ranks import Share

MAX_WORKERS = 4096


class Loader:
    """Iterates over one rank's batches of an epoch. Each is a dict of tensors that were not copied.

    Args:
        folder: A view's folder on a mount or in an export, such as "mnt/train".
        framework: Whose tensors to give: "numpy", "torch" or "jax".
        device: "cuda" or "cuda:N" puts torch or jax tensors on that GPU, copied while earlier steps run.
            A `jax.sharding.Sharding` gives global arrays.
        decode: With such a GPU, "device" decodes JPEGs there too. The batches are the same.
        rank, world_size: Both or neither. They default to what torch.distributed, JAX or the launcher says.
        uneven: Allow ranks to have different numbers of steps.
        transform: Called as `transform(batch, rng)`; its result is given instead of the batch. `rng` is a
            NumPy Generator that depends only on the seed, the epoch and the batch's number. The results are
            reproducible only if every random choice is drawn from it.
        workers: Threads that run `transform` ahead of need. With 0 it runs as each batch is asked for.
    """

    batch_sampler = None  # Lightning assumes that whatever has a sampler has this too

    def __init__(
        self,
        folder: StrPath | Origin,
        framework: Framework = "numpy",
        *,
        device: object = None,
        decode: _device.Decode = "host",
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
        self._uneven = uneven
        self._transform = transform
        self._workers = whole("workers", workers, 0, MAX_WORKERS)
        self._given_rank = None if rank is None or world_size is None else (rank, world_size)
        self._sharding = _sharding.choose(framework, device)
        self._gpu = None if self._sharding else _device.choose(framework, device, decode)
        if decode not in ("host", "device"):
            raise UsageError(f"decode must be 'host' or 'device', not {decode!r}")
        if decode == "device" and not self._gpu:
            raise UsageError("decode='device' needs one GPU to decode on: pass device='cuda'")
        self._origin = folder if isinstance(folder, Origin) else FolderOrigin(folder)
        if self._sharding:
            self._given_rank = self._sharding.place(
                self._origin.info, self._given_rank, transform is not None
            )
        self._found_rank: tuple[int, int] | None = None
        self._checked: Share | None = None
        self._position = Position()
        self._shared = _workers.SharedPosition.create(Loader)
        self._dataset_passes = _tensorflow.DatasetPasses()
        self._wrapper_watch = _lightning.WrapperWatch()
        self._choices_seen_by_accelerate = 0
        self._lightning_sets_epochs = False
        self._has_warned_of_repeat = False
        self._share()

    @classmethod
    def from_source(
        cls,
        source: StrPath,
        view: str | None = None,
        spec: _flags.Spec = None,
        *,
        shared: bool | None = None,
        batch_size: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        cache_dir: StrPath | None = None,
        cache_size: int | str | None = None,
        no_cache: bool = False,
        reindex: bool = False,
        index: StrPath | None = None,
        endpoint: str | None = None,
        credentials_command: str | None = None,
        anonymous: bool = False,
        local_copy: int | str | None = None,
        **keywords: Any,
    ) -> Loader:
        """The same batches as a mount's, with no FUSE.

        `view` may be left out if the spec has only one. `spec` is a path or a dict. The named keywords are
        `feedfs mount`'s flags, and the rest are the Loader's.

        With `shared`, this user's loaders that pass the same arguments get their batches from one
        `feedfs serve`, which the first starts and the last ends. That is the default under a launcher of
        several ranks. Otherwise the engine runs on threads of this process. `source` may also be the socket
        of a server that was started by hand.
        """
        flags = {
            "batch_size": batch_size,
            "seed": seed,
            "threads": threads,
            "memory": memory,
            "cache_dir": cache_dir,
            "cache_size": cache_size,
            "no_cache": no_cache,
            "reindex": reindex,
            "index": index,
            "endpoint": endpoint,
            "credentials_command": credentials_command,
            "anonymous": anonymous,
            "local_copy": local_copy,
            "sharers": _ranks.local_size(),
        }
        return cls(SourceOrigin(source, view, _flags.settings(spec, flags), shared), **keywords)

    @property
    def info(self) -> dict[str, Any]:
        """The view's info.json."""
        return copy.deepcopy(self._origin.info)

    @property
    def epoch(self) -> int:
        return self._position.latest.epoch

    @property
    def rank(self) -> int:
        return self._share().rank

    @property
    def world_size(self) -> int:
        return self._share().world_size

    @property
    def sampler(self) -> Sampler:
        """Where Lightning, and loops written for a DistributedSampler, call `set_epoch`."""
        return Sampler(self)

    @property
    def route(self) -> str:
        """How batches arrive: "handoff", or "files" where they are opened and mapped."""
        with self._origin.borrow() as view:
            return _native.view_route(view)

    def stats(self) -> dict[str, Any]:
        """The counters of the mount, the server or the in-process engine, as in stats.json."""
        return self._origin.stats()

    def device_stats(self) -> dict[str, Any]:
        """By which route batches have reached the GPU, why, and how long they were waited for."""
        if self._gpu is None:
            raise UsageError("device_stats needs a loader with device='cuda'")
        return self._gpu.stats()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch that iterating gives. That of a restored state keeps its position."""
        epoch = whole("epoch", epoch, 0, _state.MAX_EPOCH)
        position = self._fresh_position()
        if _accelerate.check_wrapper(self._share()):
            if position.choices != self._choices_seen_by_accelerate:
                _accelerate.check_epoch(self.epoch, epoch)
            self._choices_seen_by_accelerate = position.choices + 1
        position.set_epoch(epoch)
        self._publish()

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """The position after the batches given so far. It is the same on all ranks, and fit for JSON.

        Where something reads ahead of the training loop, as DataLoader workers and tf.data do, pass the
        number of `steps` that the loop has done since it began to iterate.
        """
        latest = self._fresh_position().latest
        steps = None if steps is None else whole("steps", steps, 0, 2**63)
        place: tuple[int, int] | None = None
        if latest.reader == _tensorflow.READER:
            place = self._dataset_passes.locate(self, steps)
        elif steps is not None:
            place = self._share().place_after(latest, steps)
        elif not latest.reader or (latest.reader == _accelerate.READER and latest.is_finished):
            redone = _lightning.steps_in_flight() if latest.steps else 0
            place = latest.epoch, latest.batch - redone * latest.world_size
        if not place:
            raise UsageError(
                f"this loader is read ahead of your loop by {latest.reader}, so say how far the loop is in "
                "its epoch: state_dict(steps=N)"
            )
        return _state.save(self._origin.info, *place)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from the state, whatever the world size or batch size was then."""
        epoch, start = _state.load(self._origin.info, state)
        if self._position.choices and epoch < self.epoch and _workers.is_stateful_dataloader_calling():
            return
        if not self._uneven:
            self._share().check_even(start)
        end_before = self._origin.info["batches"] if _state.is_rolled_over(self._origin.info, state) else None
        self._position.restore(epoch, start, end_before)
        self._lightning_sets_epochs |= _lightning.is_restoring()
        self._publish()

    def as_dataloader(self) -> DataLoader:
        """What Lightning and Accelerate expect: its length is constant, and each pass is the next epoch."""
        return DataLoader(self)

    def as_dataset(self) -> Any:
        """A tf.data.Dataset of this rank's batches. Each complete pass moves on to the next epoch."""
        if self._framework != "numpy":
            raise UsageError("as_dataset needs a loader with framework='numpy'")
        return self._dataset_passes.dataset(self)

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
        position, share = self._fresh_position(), self._share()
        if trainer := _lightning.calling_trainer():
            if self._origin.info.get("shuffled", True) or self._origin.info["augmented"] or self._transform:
                self._wrapper_watch.check(trainer, position.choices)
            return len(share.numbers())  # Lightning counts the steps before a checkpoint itself
        return len(share.numbers(position.latest.next_start))

    def __iter__(self) -> Iterator[Any]:
        if _lightning.calling_trainer() and not _workers.current():
            return self._give_later()
        return self._give(*self._begin())

    def __getitem__(self, index: object) -> NoReturn:
        raise NotIndexedError(
            "a feedfs.Loader gives its batches in turn, not by index; to put it in a torch DataLoader, "
            "import torch before making it, and give trainers its as_dataloader()"
        )

    def __repr__(self) -> str:
        share = self._checked
        place = f", rank={share.rank}, world_size={share.world_size}" if share else ""
        remedy = ", which Keras takes as loader.as_dataset()" if _keras.is_choosing_adapter() else ""
        return f"feedfs.Loader({self._origin!r}{place}){remedy}"

    def __getstate__(self) -> dict[str, Any]:
        self._share()  # a spawned worker cannot ask torch.distributed
        return {
            **self.__dict__,
            "_position": self._fresh_position().at_rest(),
            "_shared": self._shared if _workers.is_being_spawned() else None,
            "_dataset_passes": _tensorflow.DatasetPasses(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._shared = self._shared or _workers.SharedPosition.create(Loader)

    def _share(self) -> Share:
        """Looks for the rank anew, since trainers start their ranks after they have been given the loader."""
        if not self._given_rank:
            self._found_rank = _lightning.rank() or _ranks.detect(self._framework, self._found_rank)
        share = Share.checked(self._origin.info, *(self._given_rank or self._found_rank or (0, 1)))
        if share != self._checked:
            if not self._uneven:
                share.check_even(0)
                share.check_even(self._position.latest.next_start)
            has_warned = self._origin.warns_of_no_batch and not self._origin.info["batches"]
            if not has_warned and (reason := share.why_empty()):
                warn(f"{self._origin!r}: {reason}")
            if reason := share.why_lanes_are_shared():
                warn(f"{self._origin!r}: {reason}")
            self._checked = share
        return share

    def _fresh_position(self) -> Position:
        """The position, updated with the passes that DataLoader workers have made."""
        if self._shared and not _workers.current():
            self._shared.refresh(self._position)
        return self._position

    def _publish(self) -> None:
        if self._shared:
            self._shared.publish(self._position)

    def _begin(self, advance: bool = False) -> tuple[Pass, Share]:
        share = self._share()
        is_prepared = _accelerate.check_wrapper(share)
        if self._shared and _workers.current() and not advance:
            return self._shared.join(self._position, share), share
        begun = self._fresh_position().begin(share.world_size, advance)
        begun.reader = _accelerate.READER if is_prepared else ""
        return begun, share

    def _give_later(self, advances: bool = False) -> Iterator[Any]:
        """A pass that begins only at its first batch, since Lightning calls `iter` before it says the epoch.

        With `advances` it is over the next epoch, unless one has been chosen.
        """
        position = self._fresh_position()
        if self._lightning_sets_epochs and _lightning.calling_trainer():
            advances = False
            if _lightning.is_beside_training():
                yield from self._read(self.epoch, self._share().numbers())
                return
        current, share = self._begin(advance=advances and position.is_used)
        yield from self._give(current, share)
        if advances and position.latest is current and not position.is_chosen:
            position.move(current.epoch + 1, 0)
            self._publish()

    def _give(self, current: Pass, share: Share) -> Iterator[Any]:
        """A pass's batches, or a DataLoader worker's part of them, counted as they are given."""
        if current.is_repeat:
            self._check_repeat(current)
        worker, position = _workers.current(), self._position
        first, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        batches = self._read(current.epoch, share.numbers(current.start)[first::stride])
        try:
            for batch in batches:
                position.step(current, stride)
                yield batch
                del batch  # so that its slot can be free while the next is awaited
            position.finish(current, len(share.numbers(current.start, 0)))
            if self._shared and worker:
                self._shared.finish(current)
            else:
                self._publish()
        finally:
            position.leave(current)
            batches.close()

    def _check_repeat(self, current: Pass) -> None:
        is_lightnings_choice = self._lightning_sets_epochs and _lightning.is_fetching()
        if not self._origin.info.get("shuffled") or is_lightnings_choice:
            return
        if not self._position.choices:
            _lightning.check_repeat()
        fit = _keras.running_fit()
        if fit and fit.epoch > fit.initial_epoch and current.reader != _tensorflow.READER:
            raise UsageError("every epoch would have the same order; give Keras the loader's as_dataset()")
        if not self._has_warned_of_repeat:
            self._has_warned_of_repeat = True
            warn(
                f"epoch {current.epoch} of {self._origin!r} is read again, in the same order and with the "
                "same draws; call set_epoch before each pass, or iterate over as_dataloader()"
            )

    def _read(self, epoch: int, numbers: range) -> Generator[Any, None, None]:
        gpu, origin, sharding = self._gpu, self._origin, self._sharding
        raw = gpu.batches(origin, epoch, numbers) if gpu else origin.batches(epoch, numbers)
        with contextlib.ExitStack() as stack:
            batches: Iterator[Any] = stack.enter_context(contextlib.closing(raw))
            if not gpu:
                # With no transform between, arrays go to their devices straight from the host.
                is_direct = sharding and self._transform is None
                convert = _frameworks.for_jax if is_direct else _frameworks.converter(self._framework)
                batches = map(convert, batches)
            if self._transform is not None:
                keys = ((origin.info["seed"], epoch, number) for number in numbers)
                results = _transform.apply(self._transform, self._workers, zip(batches, keys))
                batches = stack.enter_context(contextlib.closing(results))
            yield from map(sharding.assemble, batches) if sharding else batches
