"""Ranks that a test can order about, and ways to watch their servers."""

import contextlib
import io
import multiprocessing
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import feedfs
from support.client import fork, ids, processes_naming
from support.tfrecord import write_examples


def write_pictures(source: Path, records: int, side: int = 48) -> dict[str, Any]:
    """Gives a spec whose samples are worth caching."""

    def picture(seed: int) -> bytes:
        file = io.BytesIO()
        row = np.random.default_rng(seed).integers(0, 256, (1, side, 3), np.uint8)
        Image.fromarray(row.repeat(side, axis=0)).save(file, "PNG", compress_level=1)
        return file.getvalue()

    write_examples(source / "a.tfrecord", ({"id": i, "image": picture(i)} for i in range(records)))
    tensors = {"id": {}, "image": {"steps": ["decode_image"]}}
    return {"batch_size": 4, "shuffle": True, "tensors": tensors}


def disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def server_of(loader: feedfs.Loader) -> int:
    return int(loader.stats()["server"]["pid"])


def is_running(pid: int) -> bool:
    """False too for one that has ended and is not collected."""
    with contextlib.suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


def servers_of(source: Path) -> list[int]:
    return sorted({*processes_naming(source)} & {*processes_naming(Path("serve"))})


class Rank:
    """A forked process in a group of its own, with the variables of torchrun if it is one of several."""

    def __init__(self, make: Callable[[], feedfs.Loader], rank: int = 0, world_size: int = 1) -> None:
        self._pipe, theirs = multiprocessing.Pipe()

        def obey() -> bool:
            os.setpgid(0, 0)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.environ.update(RANK=str(rank), WORLD_SIZE=str(world_size), LOCAL_WORLD_SIZE=str(world_size))
            with make() as loader:
                while (order := theirs.recv()) != "leave":
                    if order != "stats":
                        loader.set_epoch(order)
                    theirs.send(loader.stats() if order == "stats" else ids(loader))
            return True

        self.pid = fork(obey)
        theirs.close()

    def _ask(self, order: object) -> Any:
        self._pipe.send(order)
        return self._pipe.recv()

    def read(self, epoch: int) -> Any:
        return self._ask(epoch)

    def stats(self) -> Any:
        return self._ask("stats")

    def __enter__(self) -> "Rank":
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(OSError):
            self._pipe.send("leave")
        os.waitpid(self.pid, 0)
        self._pipe.close()
