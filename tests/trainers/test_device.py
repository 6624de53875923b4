"""Loader(device="cuda") under the stand-in driver, whose device memory is the host's.

The frameworks are real but have no GPU, so these tests replace how each finds its GPU and its stream, and
where PyTorch allocates. tests/gpu/check_loader.py covers those on hardware.
"""

import ctypes
import gc
import os
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jax
import pytest
import torch

import feedfs
from feedfs import _device
from gpu import check_loader
from support.cli import PROGRAM
from support.tfrecord import write_examples

SAMPLE = str(PROGRAM.parent / "gpu/sample")
VIEWS = ["fixed", "ragged", "pictures", "augmented"]


class Driver:
    """A stream and memory of the test's own."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(str(PROGRAM.parent / "gpu/stand-in/libcuda.so.1"))
        self._context, self.stream = ctypes.c_void_p(), ctypes.c_void_p()
        self._blocks: list[ctypes.c_void_p] = []
        self._library.cuInit(0)
        self._library.cuDevicePrimaryCtxRetain(ctypes.byref(self._context), 0)
        self.call("cuStreamCreate", ctypes.byref(self.stream), 1)

    def call(self, name: str, *args: object) -> None:
        self._library.cuCtxPushCurrent_v2(self._context)
        assert self._library[name](*args) == 0
        self._library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))

    def allocate(self, size: int) -> Any:
        self._blocks.append(block := ctypes.c_void_p())
        self.call("cuMemAlloc_v2", ctypes.byref(block), ctypes.c_size_t(size))
        return (ctypes.c_char * size).from_address(block.value or 0)

    def close(self) -> None:
        """The stand-in ends the process if a loader has leaked anything."""
        self.call("cuCtxSynchronize")
        for block in self._blocks:
            self.call("cuMemFree_v2", block)
        self.call("cuStreamDestroy_v2", self.stream)
        self._library.cuDevicePrimaryCtxRelease_v2(0)


@pytest.fixture
def driver() -> Iterator[Driver]:
    opened = Driver()
    yield opened
    gc.collect()
    opened.close()


@pytest.fixture
def torch_gpu(driver: Driver, monkeypatch: pytest.MonkeyPatch) -> Driver:
    def empty(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        assert device == torch.device("cuda:0")
        like = torch.zeros(shape, dtype=dtype)
        return (
            torch.frombuffer(driver.allocate(like.nbytes), dtype=dtype).view(shape) if like.nbytes else like
        )

    monkeypatch.setattr(torch, "empty", empty)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(
        torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=driver.stream.value)
    )
    return driver


@pytest.fixture
def jax_gpu(driver: Driver, monkeypatch: pytest.MonkeyPatch) -> None:
    lend, devices = _device._DlpackTensor.__dlpack__, jax.local_devices(backend="cpu")

    def lend_on_a_stream(tensor: Any, **_: object) -> object:
        capsule = lend(tensor, stream=driver.stream.value)
        driver.call("cuStreamSynchronize", driver.stream)
        return capsule

    monkeypatch.setattr(_device, "_DLPACK_CUDA", 1)
    monkeypatch.setattr(_device._DlpackTensor, "__dlpack__", lend_on_a_stream)
    monkeypatch.setattr(jax, "local_devices", lambda backend: devices)


@pytest.mark.parametrize("view", VIEWS)
def test_torch_gets_the_batches_that_the_cpu_gets(torch_gpu: Driver, view: str) -> None:
    def content(tensor: torch.Tensor) -> Any:
        torch_gpu.call("cuStreamSynchronize", torch_gpu.stream)
        return check_loader.torch_content(tensor)

    check_loader.compare("torch", SAMPLE, view, lambda batch: batch, content)


@pytest.mark.usefixtures("jax_gpu")
@pytest.mark.parametrize("view", VIEWS)
def test_jax_gets_the_batches_that_the_cpu_gets(view: str) -> None:
    check_loader.compare("jax", SAMPLE, view, lambda batch: batch, check_loader.jax_content)


def test_batches_come_from_a_server_and_from_its_successor(torch_gpu: Driver) -> None:
    def first_ids(loader: feedfs.Loader) -> list[int]:
        found = [batch["id"] for batch in loader]
        torch_gpu.call("cuStreamSynchronize", torch_gpu.stream)
        return [int(tensor[0]) for tensor in found]

    with feedfs.Loader.from_source(
        SAMPLE, "fixed@batch_size=40", framework="torch", device="cuda", shared=True
    ) as loader:
        assert first_ids(loader) == list(range(0, 4000, 40))
        assert loader.device_stats()["route"] == "direct"
        os.kill(loader.stats()["server"]["pid"], signal.SIGKILL)
        with pytest.raises(feedfs.ReadError, match="has ended"):
            first_ids(loader)
        assert first_ids(loader) == list(range(0, 4000, 40))


@pytest.fixture
def jpegs(source: Path) -> str:
    (source / "a.tfrecord").write_bytes(
        subprocess.check_output([PROGRAM.parent / "gpu/make_sample", "jpegs", "2300"])
    )
    return str(source)


@pytest.mark.usefixtures("jax_gpu")
def test_jpegs_decoded_on_the_device_are_the_cpus(jpegs: str) -> None:
    if (PROGRAM.parent / "gpu/nvcc-in-use").read_text() == "nvcc=\n":
        pytest.skip("built without nvcc")
    spec = Path(check_loader.__file__).with_name("jpegs.yaml")
    check_loader.compare("jax", jpegs, "varied", lambda batch: batch, check_loader.jax_content, spec)


def test_a_route_that_spoils_its_first_batch_warns_once() -> None:
    script = f"""
import ctypes, feedfs
from feedfs import _device
ctypes.CDLL({str(PROGRAM.parent / "gpu/stand-in/libcuda.so.1")!r})
class Target(_device._Target):
    def __init__(self, ordinal): self.ordinal = 0
    def adopt(self, staged, tensors): return {{}}
_device._Torch = Target
with feedfs.Loader.from_source({SAMPLE!r}, "fixed", framework="torch", device="cuda") as loader:
    print(len(list(loader)), loader.device_stats()["warning"])
"""
    environment = os.environ | {"STAND_IN_SPOILS": "direct"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    assert done.stdout.startswith("1000 batch 0 of epoch 0: tensor ")
    assert done.stderr.count("from now on batches go through a staging buffer") == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"decode": "gpu", "device": "cuda"}, "'host' or 'device'"), ({"decode": "device"}, "device='cuda'")],
)
def test_a_wrong_decode_is_refused(keywords: dict[str, Any], message: str) -> None:
    with pytest.raises(feedfs.UsageError, match=message):
        feedfs.Loader.from_source(SAMPLE, "fixed", framework="torch", **keywords)


@pytest.mark.usefixtures("jax_gpu")
def test_jax_arrays_may_be_deleted_at_once() -> None:
    with feedfs.Loader.from_source(
        SAMPLE, "fixed@batch_size=400", framework="jax", device="cuda:0"
    ) as loader:
        for step, batch in enumerate(loader):
            assert batch["id"][0] == 400 * step
            for array in batch.values():
                array.delete()
        assert loader.device_stats()["batches"] == 10


@pytest.mark.usefixtures("jax_gpu")
def test_jax_never_cuts_an_integer_silently(source: Path) -> None:
    values = [-(2**31), 2**31 - 1, 2**31]
    write_examples(source / "a.tfrecord", ({"x": value} for value in values))
    spec = {"version": 1, "batch_size": 1, "tensors": {"x": {}}}
    with feedfs.Loader.from_source(source, spec=spec, framework="jax", device="cuda") as loader:
        batches = iter(loader)
        assert [next(batches)["x"].item() for _ in range(2)] == values[:2]
        with pytest.raises(feedfs.DataError, match=r"batch 2 of epoch 0: tensor 'x' .* jax_enable_x64"):
            next(batches)
        jax.config.update("jax_enable_x64", True)
        try:
            assert [batch["x"].item() for batch in loader] == values
        finally:
            jax.config.update("jax_enable_x64", False)


def test_ranks_epochs_and_resuming_work_as_on_the_cpu(torch_gpu: Driver) -> None:
    def first_ids(loader: feedfs.Loader) -> list[int]:
        batches = list(loader)
        torch_gpu.call("cuStreamSynchronize", torch_gpu.stream)
        return [int(batch["id"][0]) for batch in batches]

    keywords: dict[str, Any] = {
        "framework": "torch",
        "device": torch.device("cuda"),
        "rank": 1,
        "world_size": 2,
    }
    with feedfs.Loader.from_source(SAMPLE, "fixed@batch_size=500", **keywords) as loader:
        next(iter(loader))
        with pickle.loads(pickle.dumps(loader)) as copy:
            copy.load_state_dict(loader.state_dict())
            assert first_ids(copy) == [1500, 2500, 3500]
        loader.set_epoch(1)
        assert first_ids(loader) == [500, 1500, 2500, 3500]
        assert loader.device_stats()["batches"] == 5
        assert loader.device_stats()["route"] == "direct"


@pytest.mark.parametrize(
    ("framework", "device", "message"),
    [
        ("numpy", "cuda", "NumPy has no GPU arrays"),
        ("torch", "tpu", "device must be"),
        ("jax", "cuda:-1", "'cuda:N'"),
    ],
)
def test_a_wrong_device_is_refused(framework: str, device: str, message: str) -> None:
    with pytest.raises(feedfs.UsageError, match=re.escape(message)):
        feedfs.Loader.from_source(SAMPLE, "fixed", framework=framework, device=device)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_framework_without_a_gpu_is_named(framework: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(jax, "local_devices", lambda backend: jax.devices("none"))
    with pytest.raises(feedfs.DeviceError, match="sees no GPU"):
        next(iter(feedfs.Loader.from_source(SAMPLE, "fixed", framework=framework, device="cuda")))
