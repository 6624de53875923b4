"""A loader as a tf.data.Dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow as tf


def signature_of_view(info: Mapping[str, Any]) -> dict[str, Any]:
    def describe(tensor: Mapping[str, Any]) -> Any:
        shape = [None if size < 0 else size for size in tensor["shape"]]
        if info["last_batch"] == "keep":
            shape[0] = None
        return tf.TensorSpec(shape, tf.as_dtype(tensor["dtype"]))

    return {name: describe(tensor) for name, tensor in info["tensors"].items()}


def signature_of_sample(sample: Any) -> Any:
    """One sample cannot tell which sizes vary, so all may."""
    tensors = tf.nest.map_structure(tf.convert_to_tensor, sample)
    return tf.nest.map_structure(lambda t: tf.TensorSpec([None] * t.shape.rank, t.dtype), tensors)


def dataset(passes: Callable[[], Iterator[Any]], signature: Any, steps: int | None) -> Any:
    data = tf.data.Dataset.from_generator(passes, output_signature=signature)
    return data if steps is None else data.apply(tf.data.experimental.assert_cardinality(steps))
