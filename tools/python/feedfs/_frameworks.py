"""Batches in each framework's own type. A framework is imported only when it is asked for."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Literal, Union

import numpy as np

from feedfs import _native
from feedfs._errors import DataError, UsageError

Batch = dict[str, Any]
Framework = Literal["numpy", "torch", "jax"]
StrPath = Union[str, "os.PathLike[str]"]

_RAW_BFLOAT16 = _native.RAW_BFLOAT16


def _to_numpy(batch: Batch) -> Batch:
    for name, array in batch.items():
        if array.dtype is _RAW_BFLOAT16:
            try:
                import ml_dtypes
            except ImportError:
                raise ImportError(
                    f"tensor {name!r} is bfloat16, for which NumPy needs the ml_dtypes package: "
                    "pip install ml_dtypes"
                ) from None
            batch[name] = array.view(ml_dtypes.bfloat16)
    return batch


def _torch_converter() -> Callable[[Batch], Batch]:
    import torch

    def convert(array: Any) -> Any:
        if array.dtype is _RAW_BFLOAT16:
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    return lambda batch: {name: convert(array) for name, array in batch.items()}


def _check_narrowing(name: str, array: Any) -> None:
    """Outside its 64-bit mode, JAX keeps the low half of each integer and says nothing."""
    if array.dtype.kind in "iu" and array.itemsize == 8 and array.size:
        limits = np.iinfo(f"{array.dtype.kind}4")
        if array.min() < limits.min or array.max() > limits.max:
            raise DataError(
                f"tensor {name!r} has values that do not fit the {limits.dtype} that JAX would make of it; "
                "set jax_enable_x64, or bring them into range with `mod` or `hash` in the spec"
            )


def for_jax(batch: Batch) -> Batch:
    """NumPy arrays that JAX takes unchanged."""
    import jax

    if not jax.config.jax_enable_x64:
        for name, array in batch.items():
            _check_narrowing(name, array)
    return _to_numpy(batch)


def converter(framework: str) -> Callable[[Batch], Batch]:
    """A function from what `_native` gives to the framework's tensors."""
    if framework == "numpy":
        return _to_numpy
    if framework == "torch":
        return _torch_converter()
    if framework == "jax":
        import jax

        return lambda batch: dict(jax.device_put(for_jax(batch)))
    raise UsageError(f"framework must be 'numpy', 'torch' or 'jax', not {framework!r}")


def load(path: StrPath, framework: Framework = "numpy") -> Batch:
    """Maps one batch file, on a mount or not, and returns its tensors by name.

    They may be written to, which changes nothing for other readers.
    """
    return converter(framework)(_native.load(os.fsencode(path)))
