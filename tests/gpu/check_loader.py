"""usage: check_loader.py torch|jax SAMPLE JPEGS

Compares Loader(device="cuda") with the CPU's batches. The GPU is kept busy and nothing is read back until the
end, so that a missing wait or a buffer reused too soon shows. Exits with 77 if the framework has no GPU.
"""

from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

STEPS = 60
Step = Callable[[dict[str, Any]], dict[str, Any]]
Content = Callable[[Any], tuple[str, tuple[int, ...], bytes]]


def compare(
    framework: Any, source: str, view: str, step: Step, content: Content, spec: Path | None = None
) -> None:
    """With a `spec`, the JPEGs are decoded on the GPU, from what the CPU's pass has learned."""
    import feedfs

    given: dict[str, Any] = {"source": source, "view": view, "spec": spec, "framework": framework}
    with feedfs.Loader.from_source(**given) as loader:
        wanted = list(itertools.islice(loader, STEPS))
    with feedfs.Loader.from_source(**given, device="cuda", decode="device" if spec else "host") as loader:
        seen = [step(batch) for batch in itertools.islice(loader, STEPS)]
        print(view, json.dumps(stats := loader.device_stats()))
    assert not stats["warning"]
    assert bool(stats["device_decoded"]) == bool(spec)
    assert len(seen) == len(wanted) == STEPS
    for number, batch in enumerate(wanted):
        got = seen[number]
        assert got.keys() == batch.keys()
        for name, tensor in batch.items():
            assert content(got[name]) == content(tensor), f"{view}: batch {number}: {name} differs"


def compare_all(framework: str, sample: str, jpegs: str, step: Step, content: Content) -> None:
    for view in ("fixed", "ragged", "pictures", "augmented"):
        compare(framework, sample, view, step, content)
    compare(framework, jpegs, "varied", step, content, Path(__file__).with_name("jpegs.yaml"))


def torch_content(tensor: Any) -> tuple[str, tuple[int, ...], bytes]:
    import torch

    raw = tensor.cpu().flatten().view(torch.uint8).numpy().tobytes() if tensor.numel() else b""
    return str(tensor.dtype), tuple(tensor.shape), raw


def jax_content(array: Any) -> tuple[str, tuple[int, ...], bytes]:
    return str(array.dtype), tuple(array.shape), array.tobytes()


def check_torch(sample: str, jpegs: str) -> None:
    import torch

    load = torch.ones(4096, 4096, device="cuda")

    def step(batch: dict[str, Any]) -> dict[str, Any]:
        assert all(tensor.is_cuda for tensor in batch.values())
        torch.mm(load, load)
        return {name: tensor.clone() for name, tensor in batch.items()}

    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            compare_all("torch", sample, jpegs, step, torch_content)


def check_jax(sample: str, jpegs: str) -> None:
    import jax

    load = jax.numpy.ones((4096, 4096))

    def step(batch: dict[str, Any]) -> dict[str, Any]:
        jax.numpy.dot(load, load)
        return batch

    compare_all("jax", sample, jpegs, step, jax_content)


def has_gpu(framework: str) -> bool:
    try:
        __import__("numpy")
        module = __import__(framework)
        return bool(
            module.cuda.is_available() if framework == "torch" else module.local_devices(backend="cuda")
        )
    except (ImportError, RuntimeError):
        return False


def main(framework: str, sample: str, jpegs: str) -> int:
    if not has_gpu(framework):
        print(f"skipped: {sys.executable} has no {framework} that sees a GPU")
        return 77
    {"torch": check_torch, "jax": check_jax}[framework](sample, jpegs)
    print("the GPU's batches and the CPU's agree")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
