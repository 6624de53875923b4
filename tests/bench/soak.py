#!/usr/bin/env python3
"""Read a mount by every route while readers and the daemon are killed at random.

Every batch is compared with an export made on one thread with no cache, when it arrives and again after it
was held for a while. Exits 1 on a wrong byte, an error that no kill explains, a hang, or a daemon that grows.
"""

import argparse
import collections
import faulthandler
import hashlib
import json
import mmap
import os
import random
import signal
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from subprocess import Popen
from typing import Any, NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import feedfs
from support.batch import batch_files, read_batch
from support.cli import PROGRAM, Cli
from support.client import count_descriptors, eventually, fork
from support.media import encode, noise
from support.tfrecord import int64_list, write_examples

EPOCHS = 4
READERS = 6
HELD_BATCHES = 6
HANG_SECONDS = 60
ROUTES = ("handoff", "mmap", "read")

CROP = {"random_resized_crop": {"size": [48, 48]}}
TOKENS = {"tokens": {"shape": [-1]}}
VIEWS = {
    "pictures": {"tensors": {"id": {}, "png": {"steps": ["decode_image", CROP, {"scale": 0.5}]}}},
    "ragged": {"last_batch": "pad", "tensors": {"id": {}, "png": {}, **TOKENS}},
    "packed": {"batch_size": 8, "pack": {"length": 1024}, "tensors": TOKENS},
}
SPEC = {"batch_size": 32, "shuffle": True, "views": VIEWS}

# Too small for the data, so that samples come from memory, from disk and from decoding, and slots are reused.
FLAGS = ["--memory", "48M", "--cache-size", "24M", "--threads", "3"]

# Of each batch's file, and of its tensors; by view and epoch.
Digests = dict[tuple[str, int], list[tuple[bytes, bytes]]]


def digest(batch: Mapping[str, Any] | bytes | mmap.mmap) -> bytes:
    if not isinstance(batch, Mapping):
        return hashlib.sha256(batch).digest()
    total = hashlib.sha256()
    for name, tensor in sorted(batch.items()):
        total.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        total.update(tensor)
    return total.digest()


def write_source(source: Path) -> None:
    pictures = [encode(noise(32 + i, 128 - i, 3, seed=i) // 64) for i in range(64)]
    rows = [
        {"id": i, "png": pictures[i % 64], "tokens": int64_list(range(i, i + i * 37 % 300))}
        for i in range(3000)
    ]
    write_examples(source / "a-0.tfrecord", rows[:2000])
    write_examples(source / "a-1.tfrecord", rows[2000:], "gzip")


def known_digests(cli: Cli, source: Path) -> Digests:
    known: Digests = {}
    for epoch in range(EPOCHS):
        root = cli.export(source, SPEC, "--epoch", epoch, "--no-cache", "--threads", 1)
        for view in VIEWS:
            files = batch_files(root / view / f"epoch-{epoch}")
            known[view, epoch] = [(digest(path.read_bytes()), digest(read_batch(path))) for path in files]
    return known


def visit(root: Path, route: str, known: Digests) -> Iterator[tuple[Any, bytes]]:
    """One rank's share of a random epoch: each batch, and the digest that it must have."""
    view, epoch = random.choice(list(known))
    world = random.choice([1, 2, 5])
    rank = random.randrange(world)
    digests = known[view, epoch][rank::world]
    if route == "handoff":
        with feedfs.Loader(root / view, rank=rank, world_size=world, uneven=True) as loader:
            loader.set_epoch(epoch)
            batches = iter(loader)
            yield from ((next(batches), tensors) for _, tensors in digests)
        return
    folder = root / view / f"epoch-{epoch}/rank-{rank}-of-{world}"
    if random.random() < 0.7:  # only listed files are copied ahead
        os.listdir(folder)
    for step, (whole, _) in enumerate(digests):
        with (folder / f"{step:08}.safetensors").open("rb") as file:
            data = file.read() if route == "read" else mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        yield data, whole


class Usage(NamedTuple):
    megabytes: int  # of heap and slots
    descriptors: int
    threads: int


class Soak:
    def __init__(self, cli: Cli, deliveries: list[str]) -> None:
        self.deliveries = deliveries
        self.cli, self.source, self.root = cli, cli.scratch / "source", cli.scratch / "mnt"
        self.root.mkdir()
        write_source(self.source)
        self.known = known_digests(cli, self.source)
        # For each reader: batches checked, wrong ones, and when it last got one. Shared with the children.
        self.board = np.frombuffer(mmap.mmap(-1, READERS * 24), np.float64).reshape(READERS, 3)
        self.readers: dict[int, int] = {}
        self.kills: collections.Counter[str] = collections.Counter()
        self.daemon: Popen[bytes] | None = None

    def read(self, seat: int, seed: int) -> bool:
        """Returns only on an error, which it leaves in a file."""
        random.seed(seed)
        held: collections.deque[tuple[Any, bytes]] = collections.deque(maxlen=HELD_BATCHES)
        try:
            while True:
                for pair in visit(self.root, ROUTES[seat % len(ROUTES)], self.known):
                    held.append(pair)
                    self.board[seat, 1] += sum(digest(batch) != right for batch, right in (pair, held[0]))
                    self.board[seat, 0] += 1
                    self.board[seat, 2] = time.monotonic()
        except Exception:
            (self.cli.scratch / f"error-{seat}").write_text(traceback.format_exc())
            return False

    def start_reader(self, seat: int) -> None:
        seed = random.getrandbits(32)
        self.readers[seat] = fork(lambda: self.read(seat, seed))

    def kill_reader(self, seat: int) -> None:
        pid = self.readers.pop(seat)
        os.kill(pid, signal.SIGKILL)
        assert eventually(lambda: os.waitpid(pid, os.WNOHANG)[0], HANG_SECONDS), "a killed reader hangs"
        self.kills["readers"] += 1

    def start(self) -> int:
        delivery = random.choice(self.deliveries)
        flags = [*self.cli.spec_flags(SPEC), *FLAGS, "--cache-dir", f"{self.cli.scratch}/cache"]
        self.daemon = Popen([PROGRAM, "mount", "-f", "--delivery", delivery, self.source, self.root, *flags])
        assert eventually((self.root / "stats.json").exists, HANG_SECONDS), "the daemon does not start"
        self.board[:, 2] = time.monotonic()
        for seat in range(READERS):
            self.start_reader(seat)
        return self.daemon.pid

    def stop(self, how: signal.Signals) -> None:
        """Ends the daemon under its readers. They may then fail, but never get a wrong byte."""
        if self.daemon:
            self.daemon.send_signal(how)
            status = self.daemon.wait(HANG_SECONDS)
            assert status == (-how if how == signal.SIGKILL else 0), f"the daemon ended with status {status}"
            self.daemon = None
            self.kills[f"daemons by {how.name}"] += 1
            time.sleep(0.3)
        for seat in list(self.readers):
            self.kill_reader(seat)
        self.cli.close()

    def check(self) -> None:
        assert self.daemon and self.daemon.poll() is None, "the daemon died"
        assert not self.board[:, 1].any(), "a reader got wrong bytes"
        assert time.monotonic() - self.board[:, 2].min() < HANG_SECONDS, "a reader hangs"
        for seat, pid in self.readers.items():
            if end := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                error = self.cli.scratch / f"error-{seat}"
                raise AssertionError(f"a reader failed: {error.read_text() if error.exists() else end}")

    def live(self, seconds: float, end: signal.Signals) -> list[Usage]:
        """One life of the daemon."""
        pid, history = self.start(), []
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            faulthandler.dump_traceback_later(5 * HANG_SECONDS, exit=True)
            time.sleep(random.uniform(0, 0.6))
            self.check()
            history.append(usage(pid))
            self.kill_reader(seat := random.randrange(READERS))
            self.start_reader(seat)
        stats = json.loads((self.root / "stats.json").read_text())
        assert stats["errors"] == stats["cache_faults"] == 0, (self.root / "errors.log").read_text() or stats
        self.stop(end)
        assert not self.board[:, 1].any(), "a reader got wrong bytes as the daemon ended"
        counts = ", ".join(
            f"{stats[key]} {key}" for key in ("batches_served", "handoffs", "slot_reuses", "copied_ahead")
        )
        print(f"{seconds:4.0f} s, {stats['delivery']}, {end.name}: {counts}", flush=True)
        return history


def usage(pid: int) -> Usage:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    kilobytes = sum(int(status[key].split()[0]) for key in ("RssAnon", "RssShmem"))
    return Usage(kilobytes >> 10, count_descriptors(pid), int(status["Threads"]))


def check_growth(history: list[Usage]) -> None:
    """The last quarter of a life against the second, by which the caches are full."""
    quarter = len(history) // 4
    for name, values in zip(Usage._fields, zip(*history, strict=True), strict=True):
        early, late = statistics.median(values[quarter : 2 * quarter]), statistics.median(values[-quarter:])
        print(f"  {name}: {early:.0f}, then {late:.0f}; at most {max(values)}")
        assert late <= 1.15 * early + 4, f"the daemon's {name} grew"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--delivery", choices=["auto", "copy"], help="by default each life draws one")
    args = parser.parse_args()
    random.seed(args.seed)
    with tempfile.TemporaryDirectory() as scratch:
        soak = Soak(Cli(Path(scratch)), [args.delivery] if args.delivery else ["auto", "copy"])
        try:
            # Short lives first, which end while the cache is being written. Growth needs a long one.
            deadline, lives = time.monotonic() + args.seconds / 2, 0
            while time.monotonic() < deadline:
                if lives % 4 == 0:
                    soak.cli.run("cache", "prune", "--cache-dir", f"{scratch}/cache")
                soak.live(random.uniform(0, 12), random.choice([signal.SIGKILL] * 3 + [signal.SIGTERM]))
                lives += 1
            check_growth(soak.live(args.seconds / 2, signal.SIGTERM))
            soak.cli.run("cache", "verify", "--cache-dir", f"{scratch}/cache")
        finally:
            if soak.daemon:
                soak.daemon.kill()
                soak.daemon = None
            soak.stop(signal.SIGKILL)
    for first, route in enumerate(ROUTES):
        checked = soak.board[first :: len(ROUTES), 0].sum()
        print(f"{route}: {checked:.0f} batches checked")
        assert checked > 0
    print("passed; killed", ", ".join(f"{count} {what}" for what, count in soak.kills.items()))


if __name__ == "__main__":
    main()
