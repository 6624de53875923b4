#!/usr/bin/env python3
"""Run feedfs at sizes far past the usual, and check what must hold there.

usage: scale.py [--fraction 0.01] [--scratch DIR] [CASE...]

At full size it needs about 6 GB of disk and two minutes. Exits 1 if anything fell short.
"""

import argparse
import json
import mmap
import os
import resource
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from subprocess import Popen

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.batch import batch_files, epoch_rows, read_batch
from support.cli import PROGRAM, Cli, Spec
from support.tfrecord import example, frame, write_examples

SPEC = {"batch_size": 4096, "shuffle": True, "tensors": {"id": {}}}
MEMORY = 256 << 20

# What was measured, and whether it is good enough.
Findings = Iterator[tuple[str, bool]]


class Daemon:
    """A mount in the foreground, so that its process can be watched."""

    def __init__(self, cli: Cli, source: Path, spec: Spec, *flags: object) -> None:
        self.root = Path(tempfile.mkdtemp(dir=cli.scratch))
        options = [*cli.spec_flags(spec), "--cache-dir", cli.cache, *flags]
        began = time.perf_counter()
        self.process = Popen([PROGRAM, "mount", "-f", source, self.root, *map(str, options)])
        while not (self.root / "all").exists():
            assert self.process.poll() is None, "the mount failed"
            time.sleep(0.001)
        self.mount_seconds = time.perf_counter() - began
        self.epoch = self.root / "all/epoch-0"

    def peak_memory(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) << 10

    def cpu_seconds(self) -> float:
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


@contextmanager
def mounted(cli: Cli, source: Path, spec: Spec, *flags: object, cached: bool = False) -> Iterator[Daemon]:
    daemon = Daemon(cli, source, spec, *flags, *([] if cached else ["--no-cache"]))
    try:
        yield daemon
    finally:
        daemon.process.terminate()
        daemon.process.wait()


def write_small_records(folder: Path, count: int, shards: int) -> Path:
    block = frame(example({"id": i}) for i in range(1000))
    folder.mkdir()
    for shard in range(shards):
        (folder / f"{shard:05}.tfrecord").write_bytes(block * max(count // shards // 1000, 1))
    return folder


def many_shards(cli: Cli, fraction: float) -> Findings:
    count, source = int(10_000 * fraction), cli.scratch / "shards"
    for shard in range(count):
        rows = ({"id": shard * 20 + i} for i in range(20))
        write_examples(source / f"{shard:05}.tfrecord", rows, "gzip" if shard % 2 else "plain")
    for when in "first mount", "remount":
        with mounted(cli, source, SPEC) as daemon:
            whole = sorted(epoch_rows(daemon.epoch, "id")) == list(range(count * 20))
            descriptors = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
            yield f"{count:,} shards, {when}: {daemon.mount_seconds:.2f} s, {descriptors} descriptors", whole


def many_records(cli: Cli, fraction: float) -> Findings:
    count, seconds = int(50_000_000 * fraction), []
    for size in count // 10, count:
        source = write_small_records(cli.scratch / f"records-{size}", size, 10)
        os.sync()
        with mounted(cli, source, SPEC, "--memory", MEMORY) as daemon:
            for batch in batch_files(daemon.epoch)[:500]:
                batch.read_bytes()
            seconds.append(daemon.mount_seconds)
            peak = daemon.peak_memory()
            text = (
                f"{size:,} records: indexed in {seconds[-1]:.2f} s, peak {peak >> 20} of {MEMORY >> 20} MiB"
            )
            yield text, peak <= 1.1 * MEMORY
    yield (
        f"ten times the records take {seconds[1] / seconds[0]:.1f} times as long",
        seconds[1] <= 12 * seconds[0],
    )

    yield from remount(cli, source, "no cache", cached=False)
    yield from remount(cli, source, "an empty cache", cached=True)
    cli.run("warm", source, *cli.spec_flags(SPEC))
    os.sync()
    yield from remount(cli, source, "every sample cached", cached=True)


def remount(cli: Cli, source: Path, state: str, cached: bool) -> Findings:
    began = time.perf_counter()
    with mounted(cli, source, SPEC, cached=cached) as daemon:
        last = json.loads((daemon.root / "all/info.json").read_text())["batches"] - 1
        read_batch(daemon.root / f"all/epoch-1000/{last:08}.safetensors")
        took = time.perf_counter() - began
        yield f"remount and the last batch of epoch 1,000, with {state}: {took:.3f} s", took < 1


def many_features(cli: Cli, fraction: float) -> Findings:
    names, count = [f"feature{i}" for i in range(2000)], max(int(20_000 * fraction), 1)
    source = cli.scratch / "wide.tfrecord"
    source.write_bytes(frame([example({name: i for i, name in enumerate(names)})]) * count)
    with mounted(cli, source, {"tensors": {name: {} for name in names}}) as daemon:
        began = time.perf_counter()
        for path in batch_files(daemon.epoch):
            os.close(os.open(path, os.O_RDONLY))
        rate = count / (time.perf_counter() - began)
        batch = read_batch(path)
        right = all((batch[name] == i).all() for i, name in enumerate(names))
        yield f"2,000 features: {rate:,.0f} records/s", right


def large_record(cli: Cli, fraction: float) -> Findings:
    payload = os.urandom(int(200_000_000 * fraction))
    source = write_examples(cli.scratch / "large.tfrecord", [{"x": payload}] * 2)
    tensor = {"steps": [{"decode_raw": {"dtype": "uint8", "shape": [len(payload)]}}]}
    with mounted(cli, source, {"batch_size": 1, "tensors": {"x": tensor}}) as daemon:
        began = time.perf_counter()
        with (daemon.epoch / "00000001.safetensors").open("rb") as file:
            took = time.perf_counter() - began
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                yield (
                    f"a record of {len(payload) / 1e6:.0f} MB: {took:.2f} s",
                    data[-len(payload) :] == payload,
                )


def many_readers(cli: Cli, fraction: float) -> Findings:
    readers, seconds = 64, max(5 * fraction, 1)
    source = write_small_records(cli.scratch / "readers", 1_000_000, 10)
    together = threading.Barrier(readers)

    def read(rank: int) -> int:
        together.wait()
        until, done = time.perf_counter() + seconds, 0
        while time.perf_counter() < until:
            epoch, step = divmod(done, 1_000_000 // 256 // readers)
            path = daemon.root / f"all/epoch-{epoch}/rank-{rank}-of-{readers}/{step:08}.safetensors"
            path.read_bytes()
            done += 1
        return done

    with mounted(cli, source, SPEC | {"batch_size": 256}) as daemon, ThreadPoolExecutor(readers) as pool:
        counts = list(pool.map(read, range(readers)))
        yield f"{readers} readers: {min(counts)} to {max(counts)} batches each", min(counts) * 4 > max(counts)
        time.sleep(1)
        before = daemon.cpu_seconds()
        time.sleep(seconds)
        used = max(daemon.cpu_seconds() - before, 0)
        yield f"idle for {seconds:.0f} s: {used * 1000:.1f} ms of CPU", used < 0.001 * seconds


CASES: dict[str, Callable[[Cli, float], Findings]] = {
    "shards": many_shards,
    "records": many_records,
    "features": many_features,
    "large": large_record,
    "readers": many_readers,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fraction", type=float, default=1, help="of the full sizes")
    parser.add_argument("--scratch", help="a folder with room")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    short = 0
    for case in args.cases or CASES:
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            for text, good in CASES[case](Cli(Path(scratch).absolute()), args.fraction):
                print(f"{'ok   ' if good else 'SHORT'} {text}", flush=True)
                short += not good
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
