"""A loader as a tf.data.Dataset, which reads ahead of the loop that trains on it."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from feedfs import _callers, _keras
from feedfs._errors import UsageError
from feedfs._position import Pass
from feedfs._ranks import Share

if TYPE_CHECKING:
    from feedfs._loader import Loader

READER = "tf.data"


def _signature_of_view(info: Mapping[str, Any]) -> dict[str, Any]:
    import tensorflow as tf

    def describe(tensor: Mapping[str, Any]) -> Any:
        shape = [None if size < 0 else size for size in tensor["shape"]]
        if info["last_batch"] == "keep":
            shape[0] = None
        return tf.TensorSpec(shape, tf.as_dtype(tensor["dtype"]))

    return {name: describe(tensor) for name, tensor in info["tensors"].items()}


def _signature_of_sample(sample: Any) -> Any:
    """One sample cannot tell which sizes vary, so all may."""
    import tensorflow as tf

    tensors = tf.nest.map_structure(tf.convert_to_tensor, sample)
    return tf.nest.map_structure(lambda t: tf.TensorSpec([None] * t.shape.rank, t.dtype), tensors)


def _advance(share: Share, epoch: int, start: int, steps: int) -> tuple[int, int]:
    """The epoch and the batch that so many steps lead to."""
    left = len(share.numbers(start))
    if steps <= left:
        return epoch, start + steps * share.world_size
    later, steps = divmod(steps - left, max(len(share.numbers()), 1))
    return epoch + 1 + later, steps * share.world_size


def _check_short_pass(fit: _keras.Fit | None, has_length: bool) -> None:
    if has_length:
        raise UsageError(
            "this dataset was made for whole epochs, and would now begin in the middle of one; call "
            "load_state_dict first, and as_dataset after it"
        )
    if fit and not fit.steps_per_epoch and fit.epochs - fit.initial_epoch > 1:
        raise UsageError(
            "the loader resumes in the middle of an epoch, and Keras would make every epoch that short; fit "
            "this one epoch by itself, and then call as_dataset again"
        )


def _waiting_iterator() -> weakref.ref[Any] | None:
    """The iterator that is being asked for a batch, on whichever thread, if there is just one."""
    found = {
        frame.f_locals["self"]
        for innermost in sys._current_frames().values()
        for module, frame in _callers.frames(innermost)
        if module == "tensorflow.python.data.ops.iterator_ops" and frame.f_code.co_name == "_next_internal"
    }
    return weakref.ref(found.pop()) if len(found) == 1 else None


class DatasetPasses:
    """Begins the passes of a loader's datasets, and works out where their consumer is."""

    def __init__(self) -> None:
        self._previous: Pass | None = None  # under `repeat`, the consumer may still be in it
        self._fit: _keras.Fit | None = None  # as it was when the latest pass began
        self._first: tuple[object, Pass] | None = None  # the latest call of `fit`, and its first pass
        self._iterator: weakref.ref[Any] | None = None  # of a loop of the user's own; it dies with the loop

    def dataset(self, loader: Loader) -> Any:
        import tensorflow as tf

        if loader.world_size > 1 and _keras.shards_datasets():
            raise UsageError(
                "Keras would divide this rank's batches among the ranks again; make its distribution with "
                "auto_shard_dataset=False"
            )
        if loader._position.is_restored:
            self._leave_read_epoch(loader)
        if loader._transform is None:
            signature = _signature_of_view(loader._origin.info)
        else:
            first = loader._position.latest.next_start + loader.rank  # so that no other rank's lane is read
            own = range(first, loader._origin.info["batches"], loader.world_size)
            with contextlib.closing(loader._read(loader.epoch, own[:1] or range(1))) as batches:
                signature = _signature_of_sample(next(batches))
        has_length = not loader._position.latest.next_start
        data = tf.data.Dataset.from_generator(
            lambda: self._begin(loader, has_length), output_signature=signature
        )
        if has_length:
            data = data.apply(tf.data.experimental.assert_cardinality(len(loader)))
        options = tf.data.Options()
        if loader.world_size > 1:
            options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
        return data.with_options(options)

    def locate(self, loader: Loader, steps: int | None) -> tuple[int, int] | None:
        """The epoch and batch that the consumer has come to, or None if that takes its count of `steps`."""
        latest, share, fit = loader._position.latest, loader._share(), _keras.running_fit()
        if steps is None:
            if self._fit:
                has_ended = not self._fit.steps_per_epoch and not (fit and fit.is_in_step)
            else:
                has_ended = self._iterator is not None and self._iterator() is None
            return (latest.epoch, latest.batch) if has_ended and self._is_all_read(loader) else None
        if fit and self._first and self._first[0] is fit.call:
            if fit.steps_per_epoch:
                steps += (fit.epoch - fit.initial_epoch) * fit.steps_per_epoch
                return _advance(share, self._first[1].epoch, self._first[1].start, steps)
            if self._fit and self._fit.epoch < fit.epoch and self._is_all_read(loader):
                return latest.epoch + 1, 0  # Keras has begun an epoch, and not yet asked for a batch
            left = len(share.numbers(latest.start))
            if left < steps < left + fit.steps_per_execution:  # Keras counts a last execution as full
                steps = left
        return share.place_after(self._previous if self._previous and steps > latest.steps else latest, steps)

    @staticmethod
    def _is_all_read(loader: Loader) -> bool:
        """Judged by the count of steps, since Keras stops at the last batch without asking for another."""
        latest = loader._position.latest
        return latest.steps >= len(loader._share().numbers(latest.start))

    def _leave_read_epoch(self, loader: Loader) -> None:
        if self._is_all_read(loader):
            loader._position.move(loader.epoch + 1, 0)

    def _begin(self, loader: Loader, has_length: bool) -> Iterator[Any]:
        position, share, fit = loader._position, loader._share(), _keras.running_fit()
        if fit and fit.epoch < 0:  # reading ahead could take a short epoch to its end, which must not count
            yield from loader._read(loader.epoch, share.numbers())
            return
        is_first = fit is not None and not (self._first and self._first[0] is fit.call)
        self._previous = position.latest if position.latest.reader and not is_first else None
        if fit and is_first and fit.initial_epoch and not position.choices:
            steps = fit.initial_epoch * (fit.steps_per_epoch or len(share.numbers()))
            position.move(*_advance(share, 0, 0, steps))
        self._leave_read_epoch(loader)
        if position.latest.next_start:
            _check_short_pass(fit, has_length)
        current = position.begin(share.world_size)
        current.reader, self._fit, self._iterator = READER, fit, _waiting_iterator()
        if fit and is_first:
            self._first = fit.call, current
        yield from loader._give(current, share)
