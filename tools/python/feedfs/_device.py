"""Batches on a GPU.

The stager's buffers are reused, and no framework says when its kernels have finished with foreign memory. So
each batch is copied once more, within the GPU, into tensors that the framework owns.
"""

from __future__ import annotations

import collections
import functools
import json
import re
import threading
from collections.abc import Generator
from typing import Any, Literal

from feedfs import _native
from feedfs._errors import DeviceError, ReadError, UsageError, warn
from feedfs._frameworks import Batch
from feedfs._origin import Origin

Decode = Literal["host", "device"]

_DLPACK_CUDA = 2
_DEFAULT_STREAM = 1  # to DLPack and to the driver alike
_JAX_COPIES_PENDING = 2


class _Target:
    """A framework on one GPU, for one pass."""

    ordinal: int
    needs_32_bits = False

    def stream(self) -> int:
        return _DEFAULT_STREAM

    def adopt(self, staged: _native.Staged, tensors: list[_native.Description]) -> Batch:
        raise NotImplementedError

    def finish(self) -> None:
        """Waits until the framework reads no staged batch."""


class _Torch(_Target):
    def __init__(self, ordinal: int | None) -> None:
        import torch

        if not torch.cuda.is_available():
            raise DeviceError(
                f"PyTorch {torch.__version__} sees no GPU; check nvidia-smi, and that it is a CUDA build"
            )
        self._torch = torch
        self.ordinal = torch.cuda.current_device() if ordinal is None else ordinal
        self._device = torch.device("cuda", self.ordinal)

    def stream(self) -> int:
        return int(self._torch.cuda.current_stream(self._device).cuda_stream)

    def adopt(self, staged: _native.Staged, tensors: list[_native.Description]) -> Batch:
        batch = {}
        for name, dtype, shape in tensors:
            batch[name] = self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=self._device)
            _native.copy_staged(staged, name, batch[name].data_ptr())
        return batch


class _DlpackTensor:
    """A staged tensor for `from_dlpack`. What is made of it does not keep the batch."""

    def __init__(self, staged: _native.Staged, name: str, ordinal: int) -> None:
        self._staged, self._name, self._ordinal = staged, name, ordinal

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._ordinal

    def __dlpack__(self, stream: int | None = None, **_: object) -> object:
        return _native.lend_staged(
            self._staged, self._name, self.__dlpack_device__(), stream or _DEFAULT_STREAM
        )


@functools.cache
def _jax_copier() -> Any:
    """Gives copies, and a marker that is ready when they are. The user may donate or delete the copies."""
    import jax

    return jax.jit(lambda arrays: ([jax.numpy.copy(array) for array in arrays], jax.numpy.zeros(())))


class _Jax(_Target):
    def __init__(self, ordinal: int | None) -> None:
        import jax

        try:
            devices = jax.local_devices(backend="cuda")
        except RuntimeError as error:
            raise DeviceError(f"JAX sees no GPU ({error}); check nvidia-smi, and install jax[cuda]") from None
        by_ordinal = {device.local_hardware_id or 0: device for device in devices}
        if ordinal is None:
            default = jax.config.jax_default_device
            ordinal = (default if default in devices else devices[0]).local_hardware_id or 0
        if ordinal not in by_ordinal:
            raise DeviceError(f"JAX has no GPU {ordinal} in this process, only {sorted(by_ordinal)}")
        self._jax, self._device, self.ordinal = jax, by_ordinal[ordinal], ordinal
        self.needs_32_bits = not jax.config.jax_enable_x64
        self._pending: collections.deque[tuple[Any, _native.Staged]] = collections.deque()

    def _borrow(self, staged: _native.Staged, name: str, dtype: str, shape: tuple[int, ...]) -> Any:
        if 0 in shape:
            narrowed = self._jax.dtypes.canonicalize_dtype(dtype)
            return self._jax.numpy.zeros(shape, narrowed, device=self._device)
        return self._jax.dlpack.from_dlpack(_DlpackTensor(staged, name, self.ordinal))

    def adopt(self, staged: _native.Staged, tensors: list[_native.Description]) -> Batch:
        copies, marker = _jax_copier()([self._borrow(staged, *tensor) for tensor in tensors])
        self._pending.append((marker, staged))
        self._wait_until(_JAX_COPIES_PENDING)
        return {name: copy for (name, _, _), copy in zip(tensors, copies)}

    def _wait_until(self, left: int) -> None:
        while len(self._pending) > left:
            self._pending[0][0].block_until_ready()
            self._pending.popleft()

    def finish(self) -> None:
        self._wait_until(0)


class Gpu:
    """Keeps a loader's stager, with its pinned slots, between epochs. A pickled copy opens its own.

    The GPU is first touched by iterating, so a loader can be made before the device is chosen, or elsewhere.
    """

    def __init__(self, framework: str, ordinal: int | None, decodes: bool = False) -> None:
        self._framework, self._ordinal, self._decodes = framework, ordinal, decodes
        self._warning: str | None = None
        self._idle: dict[tuple[int, bool], _native.Stager] = {}
        self._latest: _native.Stager | None = None
        self._lock = threading.Lock()  # so that stats are not read in the middle of a step
        self._is_closed = False

    def __reduce__(self) -> tuple[type[Gpu], tuple[str, int | None, bool]]:
        return Gpu, (self._framework, self._ordinal, self._decodes)

    def _open(self, origin: Origin, key: tuple[int, bool]) -> _native.Stager:
        with origin.borrow() as view:
            return _native.open_stager(view, *key, self._decodes)

    def batches(self, origin: Origin, epoch: int, numbers: range) -> Generator[Batch, None, None]:
        target = _Torch(self._ordinal) if self._framework == "torch" else _Jax(self._ordinal)
        key = (target.ordinal, target.needs_32_bits)
        stager = self._latest = self._idle.pop(key, None) or self._open(origin, key)
        is_usable = True
        try:
            for number in numbers:
                if self._is_closed:
                    raise UsageError("the loader is closed")
                with self._lock, origin.watching():
                    staged = _native.stage(stager, epoch, number, numbers.step, target.stream())
                    if (warning := _native.stager_warning(stager)) and warning != self._warning:
                        self._warning = warning
                        warn(f"{origin!r}: {warning}")
                batch = target.adopt(*staged)
                del staged  # before the step is queued, so that the buffer's next copy need not wait for it
                yield batch
                del batch
        except ReadError:
            is_usable = False  # its server may have gone
            raise
        finally:
            target.finish()
            if is_usable and not self._is_closed:
                self._idle = {key: stager}

    def stats(self) -> dict[str, Any]:
        with self._lock:
            if self._latest is None:
                raise UsageError("the loader has sent nothing to the GPU yet, or is closed")
            return dict(json.loads(_native.stager_stats(self._latest)))

    def close(self) -> None:
        self._is_closed, self._idle, self._latest = True, {}, None


def choose(framework: str, device: object, decode: Decode) -> Gpu | None:
    """None for the host. `device` is a name, a torch.device or a jax.Device."""
    name = f"cuda:{device.local_hardware_id}" if getattr(device, "platform", "") == "gpu" else str(device)  # type: ignore[attr-defined]
    if device is None or (name in ("cpu", "cpu:0") and framework != "jax"):
        return None
    if not (match := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", name)):
        raise UsageError(f"device must be 'cuda', 'cuda:N', a JAX sharding or None, not {device!r}")
    if framework == "numpy":
        raise UsageError("NumPy has no GPU arrays: with `device`, pass framework='torch' or 'jax'")
    return Gpu(framework, int(match[1]) if match[1] else None, decode == "device")
