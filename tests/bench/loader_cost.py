"""What a batch of three tensors costs the thread that reads it, by each route.

usage: loader_cost.py [FRAMEWORK]

Prints microseconds of that thread's CPU time for each batch, in all and outside the kernel: once for only
taking and dropping it, and once with a byte of every page read. Building the batches is not counted.
To see what reusing mappings buys, run it again with ODD_NO_PAGEMAP=1 and tests/support/odd_host.so preloaded.
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import feedfs
from feedfs._mount import find_program

ROW_BYTES, ROWS = 4096, 65536
BATCH_SIZES = {"32 KB": 8, "800 KB": 200, "16 MB": 4096}
SPEC = {
    "last_batch": "drop",
    "tensors": {
        "x": {"steps": [{"decode_raw": {"dtype": "uint8", "shape": [ROW_BYTES]}}]},
        "label": {},
        "weight": {},
    },
}


def cost(loader: feedfs.Loader, touch: bool, epochs: Iterable[int]) -> tuple[float, float]:
    batches, start = 0, resource.getrusage(resource.RUSAGE_THREAD)
    for epoch in epochs:
        loader.set_epoch(epoch)
        for batch in loader:
            batches += 1
            if touch:
                np.asarray(batch["x"])[:, 0].max()
    end = resource.getrusage(resource.RUSAGE_THREAD)
    user, system = end.ru_utime - start.ru_utime, end.ru_stime - start.ru_stime
    return (user + system) / batches * 1e6, user / batches * 1e6


def report(size: str, loader: feedfs.Loader, epochs: list[int], route: str = "") -> None:
    cost(loader, True, epochs)
    taken, read = (min(cost(loader, touch, epochs) for _ in range(3)) for touch in (False, True))
    print(
        f"| {size} | {route or loader.route} | {taken[0]:.0f} | {taken[1]:.0f} | {read[0]:.0f} |", flush=True
    )


def main(scratch: Path, framework: Any) -> None:
    program, shard = find_program(), scratch / "data/train-0.tfrecord"
    shard.parent.mkdir()
    line = f'{{"x": "{"a" * ROW_BYTES}", "label": 1, "weight": 0.5}}\n'
    subprocess.run([program, "write", shard], input=line * ROWS, text=True, check=True)
    print(
        "| batch | route | taken, µs | in user mode | every page read, µs |\n| --- | --- | --- | --- | --- |"
    )
    for size, rows in BATCH_SIZES.items():
        with feedfs.mount(shard.parent, spec=SPEC, batch_size=rows) as root:
            loader, exported = feedfs.Loader(root / "all", framework), scratch / f"export-{rows}"
            rounds = max(1, min(20, 6000 // len(loader)))
            report(size, loader, list(range(rounds)))
            command = [program, "export", str(shard.parent), str(exported), f"--spec={root}/spec.yaml"]
            subprocess.run(command, check=True, capture_output=True)
        with feedfs.Loader.from_source(
            shard.parent, spec=SPEC, shared=True, batch_size=rows, framework=framework
        ) as loader:
            report(size, loader, list(range(rounds)), "handoff, from `feedfs serve`")
        report(size, feedfs.Loader(exported / "all", framework), [0] * rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        main(Path(folder), sys.argv[1] if len(sys.argv) > 1 else "numpy")
