"""A data set whose batches can be checked from their record numbers alone, and ways to watch a process."""

import os
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from support.tfrecord import write_examples

ROW_BYTES = 16384
SPEC: dict[str, Any] = {
    "batch_size": 8,
    "shuffle": True,
    "tensors": {"id": {}, "blob": {"steps": [{"decode_raw": {"dtype": "uint8", "shape": [ROW_BYTES]}}]}},
}


def blobs(ids: Any) -> Any:
    """No two records below 251 have the same byte in the same place."""
    return ((np.asarray(ids)[:, None] + np.arange(ROW_BYTES)) % 251).astype(np.uint8)


def write_blobs(source: Path, records: int) -> Path:
    rows = ({"id": i, "blob": blob.tobytes()} for i, blob in enumerate(blobs(range(records))))
    write_examples(source / "train-0.tfrecord", rows)
    return source


def is_intact(batch: Mapping[str, Any]) -> bool:
    return np.array_equal(batch["blob"], blobs(batch["id"]))


def ids(batches: Any) -> list[list[int]]:
    return [batch["id"].tolist() for batch in batches]


def count_descriptors(pid: int | str = "self") -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def count_threads() -> int:
    return len(os.listdir("/proc/self/task"))


def count_slot_mappings() -> int:
    return Path("/proc/self/maps").read_text().count("/memfd:")


def processes_naming(path: Path) -> list[int]:
    """Those with `path` as an argument."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if os.fsencode(path) in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                found.append(int(pid))
        except OSError:
            continue
    return found


def eventually(condition: Callable[[], object], seconds: float = 30) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def fork(work: Callable[[], object]) -> int:
    """A child that exits with 0 if `work` gives something true."""
    pid = os.fork()
    if pid == 0:
        try:
            os._exit(0 if work() else 1)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(2)
    return pid


def exit_status(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
