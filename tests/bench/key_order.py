#!/usr/bin/env python3
"""Time streaming on the same records with their keys in one order, and in another order in each record.

usage: key_order.py

The schema mixes kinds and short and long names, and the spec reads only two thirds of it.
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

import feedfs
from support.tfrecord import example, frame

DISTINCT, COPIES, EPOCHS = 20_000, 25, 7
NAMES = {
    kind: [f"{kind[0]}{'_of_the_request'[: i * 5 % 16]}{i}" for i in range(15)]
    for kind in ("float", "int", "text")
}
SPEC = {
    "batch_size": 4096,
    "shuffle": True,
    "tensors": {
        "dense": {"from": NAMES["float"][:12], "steps": ["log1p"]},
        "sparse": {"from": NAMES["int"][:12]},
        "hashed": {"from": NAMES["text"][:6], "steps": [{"hash": 1000}]},
    },
}


def record(rng: random.Random, order: random.Random | None) -> bytes:
    features: list[tuple[str, Any]] = [(name, rng.random()) for name in NAMES["float"]]
    features += [(name, rng.getrandbits(rng.randrange(1, 30))) for name in NAMES["int"]]
    features += [(name, f"{rng.getrandbits(32):x}") for name in NAMES["text"]]
    if order:
        order.shuffle(features)
    return example(dict(features))


def epoch_seconds(loader: feedfs.Loader, epoch: int) -> float:
    loader.set_epoch(epoch)
    began = time.perf_counter()
    for _ in loader:
        pass
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        loaders = {}
        for name, order in {"one order": None, "mixed orders": random.Random(1)}.items():
            rng, shard = random.Random(0), Path(scratch, f"{name}.tfrecord")
            shard.write_bytes(frame(record(rng, order) for _ in range(DISTINCT)) * COPIES)
            loaders[name] = feedfs.Loader.from_source(
                shard, spec=SPEC, cache_dir=f"{scratch}/cache", no_cache=True
            )
        rounds = [[epoch_seconds(loader, epoch) for loader in loaders.values()] for epoch in range(EPOCHS)]
        same, mixed = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
        for name, seconds in zip(loaders, (same, mixed), strict=True):
            print(f"{name}: {DISTINCT * COPIES / seconds:,.0f} records/s")
        print(f"mixed orders cost {mixed / same:.2f} times as much")


if __name__ == "__main__":
    main()
