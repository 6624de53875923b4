#!/usr/bin/env python3
"""Read from SeaweedFS with a delay on every request, directly and over a default `rclone mount`.

  epoch  a cold, shuffled first epoch, indexing included, beside tf.data's unshuffled one
  large  of a large source that has a portable index: the first batch, and what one rank of 8 fetches in an
         epoch with 8 lanes

Every read starts with an empty cache folder and a new mount. The proxy counts requests and bytes.
tf.data reads only over the mount, since tensorflow-io does not load into a current TensorFlow.
Exits 1 if a target is missed.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare import PEER_TUNING

from support import proxy
from support.cli import PROGRAM, Cli
from support.stores import Server, environment, rclone, seaweed
from support.tfrecord import example, frame

MB = 10**6
BATCH_BYTES, WINDOW_BYTES, SHARD_BYTES, LEAST_SHARDS = 2 * MB, 16 * MB, 128 * MB, 16
RANKS = 8
MOST_FETCHED, MOST_SHARE, FIRST_SECONDS = 1.1, 0.15, 2
DIRECT, COPIED, MOUNTED = "s3://", "rclone, --local-copy", "rclone"
TUNED = "rclone with flags, --local-copy"
RCLONE_FLAGS = ["--use-server-modtime", "--buffer-size", "0", "--vfs-read-chunk-size", "1M"]
TF_SETTINGS = [{}, *({"num_parallel_reads": files, "buffer_size": 4 << 20} for files in (4, 16))]


@dataclass
class Figures:
    seconds: float | None  # None if it ran out of time
    requests: int
    fetched: float  # as a multiple of the data


# The reader, the route, the figures, and whether they meet their target if they have one.
Rows = Iterator[tuple[str, str, Figures, bool | None]]


class Bucket:
    """One data set on a server of its own."""

    def __init__(self, server: Server, scratch: Path, record_bytes: int, args: argparse.Namespace) -> None:
        self.server, self.scratch, self.record_bytes, self.args = server, scratch, record_bytes, args
        self.address, self.env = server.place(), environment(scratch)
        self.batch_size = max(BATCH_BYTES // record_bytes, 1)
        self.window = max(WINDOW_BYTES // record_bytes, 1)
        self.size = self.records = 0

    def fill(self, megabytes: int) -> None:
        """Each shard is a different draw from 64 MB of random records."""
        dice, run = random.Random(0), max(MB // self.record_bytes, 1)
        runs = [
            frame(example({"id": i, "data": dice.randbytes(self.record_bytes)}) for i in range(at, at + run))
            for at in range(0, 64 * run, run)
        ]
        shards = max(megabytes * MB // SHARD_BYTES, LEAST_SHARDS)
        count = -(-megabytes * MB // (shards * run * self.record_bytes))
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            for shard in range(shards):
                path = Path(folder, f"part-{shard:05}.tfrecord")
                with path.open("wb") as file:
                    file.writelines(dice.choices(runs, k=count))
                self.size, self.records = self.size + path.stat().st_size, self.records + count * run
                self.server.upload(Path(folder), self.address)
                path.unlink()

    def spec(self, shuffle: Any) -> dict[str, Any]:
        data = {"steps": [{"decode_raw": {"dtype": "uint8", "shape": [self.record_bytes]}}]}
        tensors = {"id": {}, "data": data}
        return {"batch_size": self.batch_size, "shuffle": shuffle, "last_batch": "drop", "tensors": tensors}

    def add_index(self) -> None:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            cli, index = Cli(Path(folder)), Path(folder, "index")
            flags = [*cli.spec_flags(self.spec(True)), "--endpoint", self.server.url, "--local-copy", "0"]
            env = self.env | {"XDG_CACHE_HOME": folder}
            subprocess.check_output([PROGRAM, "index", self.address, index, *flags], env=env)
            self.server.upload(index, f"{self.address}/feedfs-index")

    def read(self, reader: str, route: str, rows: int, batches: int | None = None, **job: Any) -> Figures:
        """Checks that it gets at least `rows` rows."""
        with ExitStack() as stack:
            own = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.scratch)))
            counter = stack.enter_context(closing(proxy.Process(self.server.port, self.args.delay_ms / 1000)))
            if route == DIRECT:
                job |= {"source": self.address, "endpoint": counter.url}
            else:
                mount = rclone(self.address, counter.url, own / "mnt", *RCLONE_FLAGS * (route == TUNED))
                job |= {"source": str(stack.enter_context(mount))}
            if route in (COPIED, TUNED):
                job |= {"local_copy": 2 * self.size}
            job |= {"reader": reader, "batches": batches, "limit": self.args.limit}
            command = [
                sys.executable,
                "-B",
                str(Path(__file__).with_name("store_readers.py")),
                json.dumps(job),
            ]
            env = self.env | {"XDG_CACHE_HOME": str(own)} | (PEER_TUNING if reader == "tf.data" else {})
            done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
            requests, sent = counter.counts()
        if done.returncode == -signal.SIGALRM:
            return Figures(None, requests, sent / self.size)
        assert not done.returncode, done.stderr
        got, seconds = done.stdout.split()
        assert int(got) >= rows, f"{reader} gave {got} rows of {rows}"
        return Figures(float(seconds), requests, sent / self.size)


def epoch(bucket: Bucket) -> Rows:
    bucket.fill(bucket.args.megabytes)
    best = float(bucket.args.limit)
    for settings in TF_SETTINGS:
        got = bucket.read("tf.data", MOUNTED, bucket.records, batch_size=bucket.batch_size, **settings)
        best = min(best, got.seconds or best)
        yield f"tf.data, files at a time: {settings.get('num_parallel_reads', 1)}", MOUNTED, got, None
    for name, shuffle in ("shuffle: true", True), ("window", {"window": bucket.window}):
        for route in DIRECT, COPIED, MOUNTED:
            got = bucket.read("feedfs", route, bucket.records - bucket.batch_size, spec=bucket.spec(shuffle))
            is_met = got.seconds is not None and got.seconds <= best and got.fetched <= MOST_FETCHED
            yield f"feedfs, {name}", route, got, None if route == MOUNTED else is_met


def first(bucket: Bucket) -> Rows:
    for name, shuffle in ("shuffle: true", True), ("window", {"window": bucket.window}):
        for route in DIRECT, COPIED, TUNED:
            got = bucket.read("feedfs", route, bucket.batch_size, 1, spec=bucket.spec(shuffle))
            is_met = got.seconds is not None and got.seconds <= FIRST_SECONDS
            yield f"feedfs, first batch, {name}", route, got, is_met


def share(bucket: Bucket) -> Rows:
    rows = bucket.records // RANKS - bucket.batch_size
    spec = bucket.spec({"window": bucket.window, "lanes": RANKS})
    for route in DIRECT, COPIED, TUNED:
        got = bucket.read("feedfs", route, rows, spec=spec, rank=3, world_size=RANKS)
        is_met = got.seconds is not None and got.fetched <= MOST_SHARE
        yield f"feedfs, an epoch of rank 3 of {RANKS}", route, got, is_met


def large(bucket: Bucket) -> Rows:
    bucket.fill(bucket.args.large_megabytes)
    bucket.add_index()
    yield from first(bucket)
    yield from share(bucket)


CASES = {"epoch": epoch, "large": large}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--delay-ms", type=float, default=20)
    parser.add_argument("--record-bytes", type=int, action="append", help="default: 1000 and 100000")
    parser.add_argument("--megabytes", type=int, default=500, help="of the data of `epoch`")
    parser.add_argument("--large-megabytes", type=int, default=10_000)
    parser.add_argument("--limit", type=int, default=30, help="seconds after which a read is stopped")
    parser.add_argument("--scratch", help="a folder with room for the largest data")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    print("| case | MB | record bytes | reader | route | seconds | requests | fetched / data | target |")
    print("| --- " * 9 + "|", flush=True)
    verdicts = []
    for case in args.cases or CASES:
        for record_bytes in args.record_bytes or [1000, 100_000]:
            with tempfile.TemporaryDirectory(dir=args.scratch) as scratch, seaweed(Path(scratch)) as server:
                bucket = Bucket(server, Path(scratch).absolute(), record_bytes, args)
                for reader, route, got, is_met in CASES[case](bucket):
                    verdicts.append({None: "", True: "met", False: "MISSED"}[is_met])
                    seconds = f"stopped at {args.limit}" if got.seconds is None else f"{got.seconds:.2f}"
                    what = f"{case} | {bucket.size // MB:,} | {record_bytes:,} | {reader} | {route}"
                    figures = f"{seconds} | {got.requests:,} | {got.fetched:.3f}"
                    print(f"| {what} | {figures} | {verdicts[-1]} |", flush=True)
    return int("MISSED" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
