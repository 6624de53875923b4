"""What a running Keras `fit` has been asked for, and how far it is. Nothing here imports Keras."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

from feedfs import _callers

_PACKAGES = ("keras", "tf_keras")


class Fit(NamedTuple):
    initial_epoch: int
    epochs: int
    steps_per_epoch: int | None  # as many as it really takes
    steps_per_execution: int
    epoch: int  # -1 while it looks at a batch to build the model
    is_in_step: bool  # as opposed to between epochs
    call: object  # the same object throughout one call of `fit`


def _describe(variables: Mapping[str, Any], inner_calls: set[str]) -> Fit:
    has_begun = "epoch" in variables
    asked, together = variables["steps_per_epoch"], int(variables["self"].steps_per_execution or 1)
    return Fit(
        variables["initial_epoch"],
        variables["epochs"],
        asked and asked + -asked % together,
        together,
        variables["epoch"] if has_begun else -1,
        not inner_calls & {"on_epoch_begin", "on_epoch_end", "on_train_end"},
        weakref.ref(variables["callbacks"]) if has_begun else None,
    )


def running_fit() -> Fit | None:
    """On any thread, since tf.data reads on its own. None while the fit evaluates."""
    if not any(package in sys.modules for package in _PACKAGES):
        return None
    for innermost in sys._current_frames().values():
        inner_calls: set[str] = set()
        for module, frame in _callers.frames(innermost):
            name = frame.f_code.co_name if module.partition(".")[0] in _PACKAGES else ""
            if name in ("evaluate", "predict"):
                break
            if name == "fit" and "initial_epoch" in frame.f_code.co_varnames:
                return _describe(frame.f_locals, inner_calls)
            inner_calls.add(name)
    return None


def is_choosing_adapter() -> bool:
    """Whether Keras is about to say that it does not know what it was given."""
    return _callers.find("keras.src.trainers.data_adapters") is not None


def shards_datasets() -> bool:
    """Whether `keras.distribution` would divide a data set among processes."""
    keras = sys.modules.get("keras")
    distribution = keras.distribution.distribution() if keras and hasattr(keras, "distribution") else None
    return bool(getattr(distribution, "auto_shard_dataset", False))
