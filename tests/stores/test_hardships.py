"""A store that stalls or fails for good, and a process that is short of descriptors."""

import os
import random
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import feedfs
from support.batch import epoch_rows, read_batch
from support.cli import PROGRAM, Cli
from support.proxy import Fault, Request, error
from support.stores import Server, Store
from support.tfrecord import write_examples

RECORDS = 3000
SPEC = {"batch_size": 1000, "shuffle": True, "tensors": {"id": {}}}
NO_COPY = ["--local-copy", "0"]


@pytest.fixture(scope="module")
def address(server: Server, tmp_path_factory: pytest.TempPathFactory) -> str:
    folder, dice = tmp_path_factory.mktemp("shards"), random.Random(0)
    write_examples(folder / "a", ({"id": i, "filler": dice.randbytes(4000)} for i in range(RECORDS)))
    return server.upload(folder)


@pytest.fixture
def indexed(cli: Cli, store: Store, address: str) -> str:
    cli.run("records", address, "--limit", 1, *NO_COPY)
    store.proxy.log.clear()
    return address


@pytest.mark.parametrize(
    ("work", "stalls_after"), [("export", 1e6), ("survey", 4e6), ("infer", 4e6), ("python", 0)]
)
def test_one_ctrl_c_ends_a_wait(
    cli: Cli, store: Store, indexed: str, tmp_path: Path, work: str, stalls_after: float
) -> None:
    spec = cli.spec_flags(SPEC | {"on_error": "skip"} if work == "survey" else SPEC)
    export = [str(PROGRAM), "export", indexed, str(tmp_path / "out"), *spec, *NO_COPY]
    code = f"import feedfs; feedfs.Loader.from_source({indexed!r}, spec={spec[1]!r}, local_copy=0)"
    others = {"infer": [str(PROGRAM), "infer", indexed, *NO_COPY], "python": [sys.executable, "-c", code]}
    is_stalled = threading.Event()

    def stall(request: Request) -> Fault | None:
        if request.query or store.proxy.sent < stalls_after:
            return None
        is_stalled.set()
        return "stall"

    store.proxy.stall, store.proxy.script = 1000, stall
    child = subprocess.Popen(
        others.get(work, export),
        env=os.environ | {"XDG_CACHE_HOME": str(cli.cache.parent)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        assert is_stalled.wait(60)
        time.sleep(0.3)  # so that it has likely used up what came before
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == -signal.SIGINT  # the store would be outwaited for 90 s
    finally:
        child.kill()


def test_a_failed_fetch_ends_the_reading_ahead(cli: Cli, store: Store, indexed: str) -> None:
    root = cli.mount(indexed, SPEC, *NO_COPY, "--threads", 2)
    store.proxy.log.clear()
    store.proxy.delay, store.proxy.script = 0.2, lambda _: error(404, "NoSuchKey")
    with pytest.raises(OSError, match="Input/output error"):
        read_batch(root / "all/epoch-0/00000002.safetensors")
    seen = 0
    while seen != (seen := len(store.proxy.log)):  # until no more come
        time.sleep(0.3)
    assert seen < 500


def test_requests_leave_descriptors_for_the_rest(
    cli: Cli, store: Store, indexed: str, tmp_path: Path
) -> None:
    store.proxy.delay = 0.002
    flags = [*cli.spec_flags(SPEC), "--local-copy", "10M", "--threads", "2"]
    subprocess.run(
        [PROGRAM, "export", indexed, tmp_path / "out", *flags],
        env=os.environ | {"XDG_CACHE_HOME": str(cli.cache.parent)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (96, 96)),
        check=True,
    )
    assert sorted(epoch_rows(tmp_path / "out/all/epoch-0", "id")) == list(range(RECORDS))


def test_loaders_share_connections_but_not_with_a_fork(cli: Cli, store: Store, indexed: str) -> None:
    def open_loader() -> feedfs.Loader:
        return feedfs.Loader.from_source(indexed, spec=spec, cache_dir=cli.cache, local_copy=0)

    spec = cli.spec_flags(SPEC)[1]
    with open_loader():
        before = store.proxy.connections
        open_loader().close()
        assert store.proxy.connections == before
        if (child := os.fork()) == 0:
            try:
                open_loader().close()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert store.proxy.connections > before
