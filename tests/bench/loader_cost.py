"""What a batch of three tensors costs the thread that reads it, by each route.

usage: loader_cost.py [FRAMEWORK]

Prints microseconds of that thread's CPU time, user and system, for each batch: once for only taking and
dropping it, and once with a byte of every page read. Building the batches is not counted.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import feedfs
from feedfs._mount import find_program

ROW_BYTES, ROWS = 4096, 8192
BATCH_SIZES = {"32 KB": 8, "800 KB": 200, "16 MB": 4096}
SPEC = {
    "last_batch": "drop",
    "tensors": {
        "x": {"steps": [{"decode_raw": {"dtype": "uint8", "shape": [ROW_BYTES]}}]},
        "label": {},
        "weight": {},
    },
}


def cost(loader: feedfs.Loader, touch: bool, epochs: Iterable[int]) -> float:
    batches, start = 0, time.thread_time()
    for epoch in epochs:
        loader.set_epoch(epoch)
        for batch in loader:
            batches += 1
            if touch:
                np.asarray(batch["x"])[:, 0].max()
    return (time.thread_time() - start) / batches * 1e6


def report(size: str, loader: feedfs.Loader, epochs: list[int]) -> None:
    cost(loader, True, epochs)
    taken, read = (min(cost(loader, touch, epochs) for _ in range(3)) for touch in (False, True))
    print(f"| {size} | {loader.route} | {taken:.1f} | {read:.1f} |", flush=True)


def main(scratch: Path, framework: Any) -> None:
    program, shard = find_program(), scratch / "data/train-0.tfrecord"
    shard.parent.mkdir()
    line = f'{{"x": "{"a" * ROW_BYTES}", "label": 1, "weight": 0.5}}\n'
    subprocess.run([program, "write", shard], input=line * ROWS, text=True, check=True)
    print("| batch | route | taken, µs | every page read, µs |\n| --- | --- | --- | --- |")
    for size, rows in BATCH_SIZES.items():
        with feedfs.mount(shard.parent, spec=SPEC, batch_size=rows) as root:
            loader, exported = feedfs.Loader(root / "all", framework), scratch / f"export-{rows}"
            rounds = max(2, min(50, 2000 // len(loader)))
            report(size, loader, list(range(rounds)))
            command = [program, "export", str(shard.parent), str(exported), f"--spec={root}/spec.yaml"]
            subprocess.run(command, check=True, capture_output=True)
        report(size, feedfs.Loader(exported / "all", framework), [0] * rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        main(Path(folder), sys.argv[1] if len(sys.argv) > 1 else "numpy")
