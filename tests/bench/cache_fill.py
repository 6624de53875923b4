"""How many times as long the first epoch takes when it fills the cache.

usage: cache_fill.py DATA [WORKLOAD...]

Prints the median and range of several pairs of runs. A virtual machine may hand its free memory back to the
host, and then pays for each page that it touches anew. The second column leaves that out: memory is written
and freed just before each run.
"""

import mmap
import statistics
import sys
from pathlib import Path

from compare import read_into_page_cache, run_pipeline

PAIRS = 5
WORKLOADS = ("clicks", "clicks-gz", "tokens", "fashion", "photos")  # arrays fill in the second epoch
MOST_GROWTH = 10  # from a shard's bytes to its samples'


def touch_memory(size: int) -> None:
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        for page in range(0, size, mmap.PAGESIZE):
            memory[page] = 1


def first_epoch_rate(folder: Path, variant: str, touched: bool) -> float:
    size = read_into_page_cache(folder)
    if touched:
        touch_memory(MOST_GROWTH * size)
    return run_pipeline(folder, variant, {})["first"]


def slowdown(folder: Path, touched: bool) -> str:
    ratios = [
        first_epoch_rate(folder, "feedfs", touched) / first_epoch_rate(folder, "feedfs-cache", touched)
        for _ in range(PAIRS)
    ]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


if __name__ == "__main__":
    print("| workload | memory as it is | memory just used |\n| --- | --- | --- |")
    for workload in sys.argv[2:] or WORKLOADS:
        source = Path(sys.argv[1], workload)
        print(f"| {workload} | {slowdown(source, False)} | {slowdown(source, True)} |", flush=True)
