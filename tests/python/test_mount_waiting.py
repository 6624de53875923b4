"""Opens and mounts that have to wait for their source."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.batch import read_batch
from support.cli import PROGRAM, Cli, mounts_under, stats
from support.client import eventually
from support.slow import SlowSource, slow_source
from support.tfrecord import write_examples

SPEC = {"batch_size": 1, "tensors": {"id": {}}}
RECORDS = 400


@pytest.fixture
def slow(source: Path, tmp_path: Path) -> Iterator[SlowSource]:
    write_examples(source / "a.tfrecord", ({"id": n, "filler": bytes(20000)} for n in range(RECORDS)))
    with slow_source(source, tmp_path / "slow", delay_ms=0, direct=True) as slow:
        yield slow


@pytest.fixture
def root(cli: Cli, slow: SlowSource) -> Iterator[Path]:
    root = cli.mount(slow.path, SPEC, "--no-cache", "--threads", 2)
    slow.forget()
    yield root
    if root in mounts_under(root):
        cli.unmount(root)


def batch_path(root: Path, number: int) -> Path:
    return root / f"all/epoch-0/{number:08}.safetensors"


def waiting_opens(root: Path) -> int:
    return int(stats(root)["waiting_opens"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_a_waiting_reader(root: Path, slow: SlowSource, number: signal.Signals) -> None:
    code = "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); open(sys.argv[1])"
    with slow.paused():
        reader = subprocess.Popen(
            [sys.executable, "-c", code, batch_path(root, 7)], stderr=subprocess.DEVNULL
        )
        assert eventually(lambda: waiting_opens(root) == 1, 20)
        reader.send_signal(number)
        assert reader.wait(20) == -number
        assert eventually(lambda: waiting_opens(root) == 0, 20)
    assert read_batch(batch_path(root, 7)).rows("id") == [7]


def test_a_storm_of_signals_loses_no_batch(root: Path) -> None:
    code = """if True:
        import signal, sys
        from pathlib import Path
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
        names = sorted(Path(sys.argv[1]).iterdir(), key=lambda path: path.stem[::-1])
        assert all(path.read_bytes()[-8:] == int(path.stem).to_bytes(8, "little") for path in names)
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(names))"""
    reader = [sys.executable, "-c", code, str(root / "all/epoch-0")]
    assert int(subprocess.run(reader, capture_output=True, timeout=60, check=True).stdout) == RECORDS
    assert eventually(lambda: stats(root)["open_batches"] == waiting_opens(root) == 0, 20)


def test_waiting_opens_hold_up_nothing_else(root: Path, slow: SlowSource) -> None:
    """There are more of them than the daemon would start threads."""
    rows = {}

    def read(number: int) -> None:
        rows[number] = read_batch(batch_path(root, number)).rows("id")

    readers = [threading.Thread(target=read, args=[number]) for number in range(300)]
    with slow.paused():
        for reader in readers:
            reader.start()
        assert eventually(lambda: waiting_opens(root) == len(readers), 20)
        assert len(os.listdir(root / "all/epoch-3/rank-0-of-4")) == 100
        assert batch_path(root, 399).stat().st_size > 0
    for reader in readers:
        reader.join()
    assert rows == {number: [number] for number in range(300)}


def test_stopping_the_daemon_fails_waiting_opens(cli: Cli, root: Path, slow: SlowSource) -> None:
    daemon = os.pidfd_open(int(os.getxattr(root, "user.feedfs.daemon").split()[0]))
    with slow.paused():
        reader = subprocess.Popen(["cat", batch_path(root, 7)], stderr=subprocess.DEVNULL)
        assert eventually(lambda: waiting_opens(root) == 1, 20)
        assert "no batch has come" in cli.run("stats", root).stdout
        signal.pidfd_send_signal(daemon, signal.SIGTERM)
        assert reader.wait(20) == 1
    os.close(daemon)
    assert eventually(lambda: root not in mounts_under(root), 20)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_indexing_shows_progress_and_stops_with_its_command(
    cli: Cli, source: Path, tmp_path: Path, number: signal.Signals
) -> None:
    for shard in range(200):
        write_examples(source / f"{shard}.tfrecord", [{"id": shard}])
    (tmp_path / "mnt").mkdir()
    ours, theirs = pty.openpty()
    with slow_source(source, tmp_path / "slow", delay_ms=30, direct=True) as slow:
        mount = subprocess.Popen(
            [PROGRAM, "mount", slow.path, tmp_path / "mnt", "--threads", "1", *cli.spec_flags(SPEC)],
            stderr=theirs,
            env={**os.environ, "TERM": "xterm"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        os.close(theirs)
        screen = b""
        while not re.search(rb"\[#*-+\] +\d+% .*/s .* left", screen):
            screen += os.read(ours, 4096)
        mount.send_signal(number)
        assert mount.wait(20) == -number
        # The terminal closes once the daemon has gone too.
        with contextlib.suppress(OSError):
            while True:
                screen += os.read(ours, 4096)
        os.close(ours)
        assert screen.endswith(b"\r\x1b[K")
        assert mounts_under(tmp_path / "mnt") == []
