"""What the tests of trainers share: 64 shuffled records in batches of 4, and jobs of two ranks."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import feedfs
from support import loopback
from support.client import eventually, ids
from support.tfrecord import int64_list, write_examples

BATCHES = 16
SPEC: dict[str, Any] = {"batch_size": 4, "shuffle": True, "last_batch": "drop", "tensors": {"id": {}}}


def write_source(source: Path, records: int = 4 * BATCHES) -> Path:
    rows = ({"id": i, "tokens": int64_list([i] * (i % 3))} for i in range(records))
    return write_examples(source / "train-0.tfrecord", rows).parent


def make(source: Path, spec: dict[str, Any] | None = None, **keywords: Any) -> feedfs.Loader:
    return feedfs.Loader.from_source(source, spec=SPEC | (spec or {}), **{"framework": "torch", **keywords})


def expected(
    source: Path, epochs: int, rank: int = 0, world_size: int = 1, **keywords: Any
) -> list[list[int]]:
    """A rank's batches, picked from those of a lone loader in a plain loop."""
    found = []
    with make(source, framework="numpy", rank=0, world_size=1, **keywords) as loader:
        for epoch in range(epochs):
            loader.set_epoch(epoch)
            batches = ids(loader)
            found += batches[rank : len(batches) - len(batches) % world_size : world_size]
    return found


def run_job(command: list[str], folder: Path, **variables: str) -> str:
    env = {**loopback.environment(folder), "TMPDIR": str(folder), **variables}
    result = subprocess.run(
        command, env=env, cwd=folder, capture_output=True, text=True, timeout=600, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def on_two_ranks(job: Callable[[Path, int], None], source: Path, **variables: str) -> None:
    """Runs `job(source, rank)` under torchrun. Its file must end in a call of `serve`."""
    output = run_job(
        loopback.torchrun(2, job.__code__.co_filename, job.__name__, source), source.parent, **variables
    )
    assert "rank 0 is done" in output and "rank 1 is done" in output


def serve() -> None:
    rank = int(os.environ["RANK"])
    getattr(sys.modules["__main__"], sys.argv[1])(Path(sys.argv[2]), rank)
    print(f"rank {rank} is done", flush=True)
    leave(Path(sys.argv[2]).parent)


def leave(folder: Path) -> None:
    """Ends a rank of a PyTorch job once both are here, without finalizing Python.

    A Gloo thread that is still freeing the last collective's tensors then would abort the process.
    """
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_initialized():
        (folder / f"left-{distributed.get_rank()}").touch()
        os._exit(0 if eventually(lambda: len(list(folder.glob("left-*"))) == 2) else 1)
