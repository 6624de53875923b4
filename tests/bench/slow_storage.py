#!/usr/bin/env python3
"""Time one cold epoch in each order, on a source that adds a delay to every read.

usage: slow_storage.py [--delay-ms 5] [--megabytes 400] [--record-bytes 600 ...] [--memory 256M]

Needs `make test-programs`. Window shuffling should reach 80% of the pass in order.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.cli import Cli
from support.slow import SlowSource, slow_source
from support.tfrecord import example, frame

SHARDS = 8
BATCH_BYTES = 1 << 20
WINDOW_BYTES = 16 << 20
LONGEST_SECONDS = 5
ROUNDS = 3


def one_epoch(cli: Cli, slow: SlowSource, spec: dict[str, object], memory: str) -> float:
    """Batches a second."""
    slow.forget()
    root = cli.mount(slow.path, spec, "--no-cache", "--memory", memory)
    names = sorted((root / "all/epoch-0").iterdir())
    began, done = time.perf_counter(), 0
    while done < len(names) and time.perf_counter() - began < LONGEST_SECONDS:
        os.close(os.open(names[done], os.O_RDONLY))
        done += 1
    rate = done / (time.perf_counter() - began)
    cli.unmount(root)
    return rate


def compare_orders(cli: Cli, slow: SlowSource, label: str, record_bytes: int, memory: str) -> None:
    batch = max(BATCH_BYTES // record_bytes, 1)
    spec: dict[str, object] = {"batch_size": batch, "tensors": {"id": {}}}
    cli.unmount(cli.mount(slow.path, spec, "--no-cache"))
    in_order = 0.0
    for name, shuffle in (
        ("in order", False),
        ("window", {"window": WINDOW_BYTES // record_bytes}),
        ("global", True),
    ):
        rounds = range(1 if shuffle is True else ROUNDS)
        rate = batch * statistics.median(
            one_epoch(cli, slow, spec | {"shuffle": shuffle}, memory) for _ in rounds
        )
        reads, in_order = slow.reads(), in_order or rate
        figures = f"{rate:,.0f} | {rate / in_order:.0%} | {reads.count:,} | {reads.most_in_flight}"
        print(f"| {record_bytes:,} | {label} | {name} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--delay-ms", type=float, default=5)
    parser.add_argument("--megabytes", type=int, default=400)
    parser.add_argument("--record-bytes", type=int, nargs="+", default=[600, 100_000])
    parser.add_argument("--memory", default="256M")
    args = parser.parse_args()
    print("| record bytes | page cache | order | records/s | of in order | reads | most in flight |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for record_bytes in args.record_bytes:
        with tempfile.TemporaryDirectory() as scratch:
            cli, folder = Cli(Path(scratch)), Path(scratch, "shards")
            folder.mkdir()
            record = frame([example({"id": 1, "filler": os.urandom(record_bytes)})])
            for shard in range(SHARDS):
                (folder / f"{shard}.tfrecord").write_bytes(
                    record * (args.megabytes * 10**6 // SHARDS // len(record))
                )
            try:
                for label, direct in ("yes", False), ("no", True):
                    with slow_source(folder, Path(scratch, "slow"), args.delay_ms, direct) as slow:
                        compare_orders(cli, slow, label, record_bytes, args.memory)
            finally:
                cli.close()


if __name__ == "__main__":
    main()
