"""What eight ranks of one machine cost: over a mount, over a server, and each with an engine of its own.

usage: PYTHONPATH=build/python:tests ranks.py

They read three shuffled epochs of 4,096 pictures, from an empty cache. Memory is what all processes have
gained, with shared pages counted once (PSS). CPU time is that of the ranks and the daemon together.
"""

import contextlib
import functools
import io
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import feedfs
from support.client import eventually, processes_naming
from support.serving import Rank, disk_bytes
from support.tfrecord import write_examples

RANKS, RECORDS, EPOCHS, MIB = 8, 4096, 3, 1 << 20
SPEC: dict[str, Any] = {
    "batch_size": 32,
    "shuffle": True,
    "tensors": {"id": {}, "image": {"steps": ["decode_image"]}},
}


def picture(seed: int) -> bytes:
    file, blots = io.BytesIO(), np.random.default_rng(seed).integers(0, 256, (24, 24, 3), np.uint8)
    Image.fromarray(blots).resize((96, 96), Image.Resampling.BICUBIC).save(file, "PNG", compress_level=1)
    return file.getvalue()


def own_bytes(pid: int) -> int:
    """Without mapped files, which are the kernel's to reclaim."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) << 10 for line in lines if line.startswith(("Pss_Anon", "Pss_Shmem")))


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(title: str, source: Path, cache: Path, shared: bool | None) -> None:
    """`shared` is None for a mount."""
    with contextlib.ExitStack() as stack:
        before = own_bytes(os.getpid())
        make = functools.partial(feedfs.Loader.from_source, source, spec=SPEC, cache_dir=cache, shared=shared)
        if shared is None:
            root = stack.enter_context(feedfs.mount(source, spec=SPEC, cache_dir=cache))
            make = functools.partial(feedfs.Loader, root / "all")
        ranks = [stack.enter_context(Rank(make, rank, RANKS)) for rank in range(RANKS)]
        with ThreadPoolExecutor(RANKS) as pool:
            for epoch in range(EPOCHS):
                list(pool.map(Rank.read, ranks, [epoch] * RANKS))
        decoded = sum(rank.stats()["records_decoded"] for rank in (ranks if shared is False else ranks[:1]))
        daemons = [
            pid for pid in processes_naming(source) if Path(f"/proc/{pid}/exe").resolve().name == "feedfs"
        ]
        pids = [rank.pid for rank in ranks] + daemons
        memory, seconds = sum(map(own_bytes, [*pids, os.getpid()])) - before, sum(map(cpu_seconds, pids))
    assert eventually(lambda: not processes_naming(source))
    figures = f"{decoded / RECORDS:.2f} | {memory / MIB:.0f} | {disk_bytes(cache) / MIB:.0f} | {seconds:.1f}"
    print(f"| {title} | {figures} |", flush=True)


def main(scratch: Path) -> None:
    source = scratch / "data"
    write_examples(source / "a.tfrecord", ({"id": i, "image": picture(i)} for i in range(RECORDS)))
    print(
        "| | decodings of a record | memory, MiB | cache folder, MiB | CPU seconds |\n" + "| --- " * 5 + "|"
    )
    for title, shared in ("a mount", None), ("`shared=True`", True), ("`shared=False`", False):
        measure(title, source, scratch / f"cache-{shared}", shared)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
