#!/usr/bin/env python3
"""Time three vision recipes in feedfs and in a tuned PyTorch DataLoader, and hold the lead to its target.

usage: vision.py DATA [CASE...]

The cases are deit, dino and detection, whose specs are in specs/. Their pictures are written to DATA once.
Needs timm, torchvision, tensorflow and Debian's mate-backgrounds. Exits 1 if a target is missed.

first      from an empty cache folder to the end of epoch 0, with mounting and indexing
streaming  later epochs with no cache of decoded samples, from the JPEGs' entry points
cached     from decoded samples in memory
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from compare import PEER_TUNING, read_into_page_cache
from scale import mounted

import feedfs
from support.cli import Cli, stats

PICTURES, ROUNDS, SECONDS = 1536, 3, 2.5
CORES = len(os.sched_getaffinity(0))

# Each case's pictures, the peer's ways of doing it, and the target for streaming.
CASES = {
    "deit": ("photos", ["floats", "bytes"], 5),
    "dino": ("photos", ["pillow", "torchvision-blur", "tensors"], 5),
    "detection": ("scenes", ["pillow", "tensors"], 3),
}


def written(folder: Path) -> Path:
    if not folder.exists():
        import make_data

        records = getattr(make_data, folder.name)(np.random.default_rng(0))
        make_data.write(folder, itertools.islice(records, PICTURES))
    return folder


def time_epoch(loader: feedfs.Loader, epoch: int) -> float:
    began = time.perf_counter()
    loader.set_epoch(epoch)
    for batch in loader:
        for tensor in batch.values():
            tensor.reshape(-1).view(np.uint8)[::4096].sum()
    return time.perf_counter() - began


def our_rates(cli: Cli, source: Path, spec: Path, cached: bool) -> tuple[float, float]:
    """Of a new mount's first epoch, and the median of those that follow it without a pause."""
    began = time.perf_counter()
    with mounted(cli, source, spec, cached=cached) as daemon, feedfs.Loader(daemon.root / "all") as loader:
        time_epoch(loader, 0)
        first = time.perf_counter() - began
        later: list[float] = []
        while len(later) < 3 or sum(later) < SECONDS:
            later.append(time_epoch(loader, 1 + len(later)))
        assert (stats(daemon.root)["records_decoded"] == 0) == cached
    return PICTURES / first, PICTURES / statistics.median(later)


class Peer:
    """vision_peers.py, which is idle between its turns."""

    def __init__(self, requests: IO[str], answers: IO[str]) -> None:
        self._requests, self._answers = requests, answers

    def rate(self, way: str, workers: int) -> float:
        print(json.dumps([way, workers]), file=self._requests, flush=True)
        rate = float(self._answers.readline() or sys.exit("the peer failed"))
        print(f"  peer, {way} with {workers} workers: {rate:,.0f}/s", file=sys.stderr, flush=True)
        return rate

    def tune(self, ways: list[str]) -> tuple[str, int]:
        rates = {(way, CORES): self.rate(way, CORES) for way in ways}
        way, _ = max(rates, key=rates.__getitem__)
        rates |= {(way, workers): self.rate(way, workers) for workers in (CORES + 1, 2 * CORES)}
        return max(rates, key=rates.__getitem__)


@contextmanager
def started_peer(source: Path, case: str) -> Iterator[Peer]:
    command = [sys.executable, str(Path(__file__).with_name("vision_peers.py")), str(source), case]
    environment = os.environ | PEER_TUNING | {"OMP_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        assert process.stdin and process.stdout
        yield Peer(process.stdin, process.stdout)


def measure(data: Path, case: str, scratch: Path) -> bool:
    """The sides take turns, so that noise meets both alike. Returns whether the target is met."""
    pictures, ways, target = CASES[case]
    source, spec = written(data / pictures), Path(__file__).with_name("specs") / f"{case}.yaml"
    read_into_page_cache(source)
    warm = Cli(scratch)
    warm.run("warm", source, "--spec", spec)
    rounds = []
    with started_peer(source, case) as peer:
        way, workers = peer.tune(ways)
        for _ in range(ROUNDS):
            first, streaming = our_rates(Cli(Path(tempfile.mkdtemp(dir=scratch))), source, spec, cached=False)
            theirs = peer.rate(way, workers)
            rounds.append((theirs, first, streaming, our_rates(warm, source, spec, cached=True)[1]))
    peers, *ours = zip(*rounds, strict=True)
    print(f"{case}: peer {statistics.median(peers):,.0f}/s ({way}, {workers} workers)")
    leads: dict[str, float] = {}
    for name, rates in zip(("first", "streaming", "cached"), ours, strict=True):
        each = [rate / theirs for rate, theirs in zip(rates, peers, strict=True)]
        leads[name] = statistics.median(each)
        spread = f"{min(each):.1f} to {max(each):.1f}"
        print(f"  {name:9} {statistics.median(rates):6,.0f}/s {leads[name]:5.1f}x ({spread})")
    is_met = leads["streaming"] >= target
    print(f"{'ok  ' if is_met else 'MISS'} {case}: the target for streaming is {target}x", flush=True)
    return is_met


def main() -> int:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(CASES):
        sys.exit(__doc__)
    is_good = True
    for case in sys.argv[2:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            is_good &= measure(Path(sys.argv[1]), case, Path(scratch))
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
