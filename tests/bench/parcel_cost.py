#!/usr/bin/env python3
"""Print the host's CPU time for a photo that is decoded on the GPU, under the stand-in driver.

usage: parcel_cost.py PHOTOS

That is all threads' time, in the engine and the loader. After the first batch's check, the stand-in's copies
and kernels do nothing. It needs the library that `make test-programs` builds.
"""

import ctypes
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import feedfs
from feedfs import _native
from feedfs._mount import find_program

BATCH, EPOCHS = 256, 9


def main(photos: str) -> None:
    driver = ctypes.CDLL(str(Path(find_program()).parent / "gpu/stand-in/libcuda.so.1"))
    spec = Path(__file__).with_name("specs") / "photos-accurate.yaml"
    with tempfile.TemporaryDirectory(dir=Path(photos).parent) as cache:
        loader = feedfs.Loader.from_source(
            photos, spec=spec, batch_size=BATCH, cache_dir=cache, no_cache=True
        )
        steps = sum(1 for _ in loader)  # which learns the entry points
        with loader, loader._origin.borrow() as view:
            stager = _native.open_stager(view, 0, False, True)
            _native.stage(stager, 0, 0, 0, 0)
            driver.stand_in_skip_work(True)
            costs = []
            for epoch in range(EPOCHS):
                start = time.process_time()
                for number in range(steps):
                    _native.stage(stager, epoch, number, 1, 0)
                costs.append(1e6 * (time.process_time() - start) / loader.info["records"])
            stats = json.loads(_native.stager_stats(stager))
            del stager
    assert not stats["why_host_decodes"], stats["why_host_decodes"]
    print(f"{statistics.median(costs):.1f} µs a picture, as the median of {EPOCHS} epochs")
    print(f"{stats['bytes'] / stats['device_decoded'] / 1000:.0f} KB a picture over the bus")


if __name__ == "__main__":
    main(*sys.argv[1:])
