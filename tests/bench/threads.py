#!/usr/bin/env python3
"""Print records a second against the engine's threads and the ranks that read, on this machine.

It needs only the feedfs package, and makes its own data unless --source names some. No samples are cached.
`busy` is the share of the threads' time that went into batches, by the engine's own count.

--sleep shows on few cores whether many threads are kept at work: decoding each picture then sleeps for 20 ms,
and `busy` counts only that sleep. It needs the library that `make test-programs` builds.
"""

import argparse
import base64
import contextlib
import itertools
import json
import multiprocessing
import os
import struct
import subprocess
import tempfile
import time
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import feedfs
from feedfs._mount import find_program

SLEEP_SECONDS = 0.02
CORES = len(os.sched_getaffinity(0))


class Job(NamedTuple):
    name: str
    source: Path
    spec: Any
    view: str = "all"


def png(side: int, rng: np.random.Generator) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = rng.integers(16, size=(side, 1 + 3 * side), dtype=np.uint8)
    rows[:, 0] = 1  # each pixel is added to the one on its left
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, (header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"))
    )


def write(path: Path, values: list[bytes], count: int) -> Path:
    lines = [json.dumps({"x": {"base64": base64.b64encode(value).decode()}}) + "\n" for value in values]
    with subprocess.Popen([find_program(), "write", path], stdin=subprocess.PIPE, text=True) as writer:
        assert writer.stdin
        writer.stdin.writelines(itertools.islice(itertools.cycle(lines), count))
    assert writer.returncode == 0
    return path


def spec_of(batch_size: int, *steps: object) -> dict[str, Any]:
    return {
        "batch_size": batch_size,
        "shuffle": True,
        "last_batch": "drop",
        "tensors": {"x": {"steps": steps}},
    }


def made_jobs(folder: Path, sleeps: bool) -> Iterator[Job]:
    rng = np.random.default_rng(1)
    crop = "decode_image", {"random_resized_crop": {"size": [224, 224]}}, {"scale": 1 / 255}
    if sleeps:
        source = write(folder / "sleep.tfrecord", [png(8, rng)], 65536)
        yield from (
            Job(f"sleep, batches of {size}", source, spec_of(size, *crop)) for size in (1, 8, 64, 256)
        )
        return
    raw = {"decode_raw": {"dtype": "uint8", "shape": [784]}}, {"scale": 1 / 255}
    yield Job("784 B records", write(folder / "small.tfrecord", [rng.bytes(784)], 131072), spec_of(256, *raw))
    array = {"decode_raw": {"dtype": "float32", "shape": [512, 512]}}
    yield Job("1 MiB arrays", write(folder / "arrays.tfrecord", [bytes(1 << 20)], 512), spec_of(16, array))
    pictures = [png(256, rng) for _ in range(16)]
    yield Job("PNG pictures", write(folder / "pictures.tfrecord", pictures, 2048), spec_of(64, *crop))


def batches_of(loader: feedfs.Loader, folder: Path | None, ranks: str) -> Iterator[Mapping[str, Any]]:
    """Without end. With a `folder`, each file in it is opened and mapped."""
    for epoch in itertools.count():
        loader.set_epoch(epoch)
        yield from (
            map(feedfs.load, sorted((folder / f"epoch-{epoch}/{ranks}").iterdir())) if folder else loader
        )


def read(job: Job, root: Path | None, threads: int, rank: int, ranks: int, args: argparse.Namespace) -> Any:
    """One rank. Returns its records a second, and the seconds of work that its engine did in each."""
    share: dict[str, Any] = {"rank": rank, "world_size": ranks, "uneven": True}
    if root:
        loader = feedfs.Loader(root / job.view, **share)
    else:
        own = max(threads // ranks, 1)
        loader = feedfs.Loader.from_source(
            job.source, job.view, job.spec, threads=own, no_cache=True, **share
        )
    folder = root / job.view if root and args.route == "mmap" else None
    batches, marks, records = batches_of(loader, folder, f"rank-{rank}-of-{ranks}"), [], 0
    with loader:
        for seconds in (args.seconds / 2, args.seconds):  # the first part lets prefetch settle
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                tensors = list(next(batches).values())
                records += len(tensors[0])
                for tensor in tensors:
                    tensor.reshape(-1).view(np.uint8)[::4096].max(initial=0)
            stats = loader.stats()
            work = (
                stats["records_decoded"] * SLEEP_SECONDS
                if args.sleep
                else sum(stats["stage_seconds"].values())
            )
            marks.append(np.array([time.monotonic(), records, work]))
    change = marks[1] - marks[0]
    return change[1:] / change[0]


def measure(job: Job, threads: int, ranks: int, args: argparse.Namespace) -> str:
    with contextlib.ExitStack() as stack:
        root = None
        if args.route != "source":
            root = stack.enter_context(
                feedfs.mount(job.source, spec=job.spec, threads=threads, no_cache=True)
            )
        pool = stack.enter_context(ProcessPoolExecutor(ranks, multiprocessing.get_context("spawn")))
        readers = [pool.submit(read, job, root, threads, rank, ranks, args) for rank in range(ranks)]
        rate, work = np.sum([reader.result() for reader in readers], 0)
    busy = work / (threads * ranks if root else max(threads // ranks, 1) * ranks)
    return f"{rate:>12,.0f} {busy:4.0%}"


def counts(text: str) -> list[int]:
    return [int(count) for count in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=counts, help="such as 1,8,64; by default doubling up to the cores")
    parser.add_argument("--ranks", type=counts, default=[1, 2, 8])
    parser.add_argument("--seconds", type=float, default=3, help="for each figure")
    parser.add_argument(
        "--route", choices=["loader", "mmap", "source"], default="loader", help="source needs no FUSE"
    )
    parser.add_argument("--source", type=Path)
    parser.add_argument("--spec", type=Path)
    parser.add_argument("--view", default="all")
    parser.add_argument("--sleep", action="store_true")
    args = parser.parse_args()
    doubling = sorted({CORES, *(1 << bit for bit in range(CORES.bit_length()))})
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        given = [Job(str(args.source), args.source, args.spec, args.view)]
        jobs = given if args.source else list(made_jobs(Path(scratch), args.sleep))
        if args.sleep:
            library = Path(find_program()).parent / "tests/support/late_threads.so"
            if not library.exists():
                parser.error(f"--sleep needs {library}")
            os.environ.update(LD_PRELOAD=str(library), LATE_THREADS="pictures")
        for job in jobs:
            print(f"\n{job.name}: records/s and busy, on {CORES} cores")
            print("threads", *(f"{f'ranks: {ranks}':>17}" for ranks in args.ranks))
            for threads in args.threads or ([64] if args.sleep else doubling):
                print(
                    f"{threads:7}", *(measure(job, threads, ranks, args) for ranks in args.ranks), flush=True
                )


if __name__ == "__main__":
    main()
