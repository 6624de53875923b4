"""feedfs.mount: alone, and shared by processes that come and go in any order."""

import errno
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

import feedfs
from feedfs import _supervisor
from support.cli import PROGRAM, mounts_under
from support.client import eventually, ids, processes_naming
from support.tfrecord import write_examples

SPEC = {"batch_size": 4, "tensors": {"id": {}}}
RANK = f"""
import sys, feedfs
with feedfs.mount(sys.argv[1], spec={SPEC}) as root:
    print(root, flush=True)
    while sys.stdin.readline():
        print(len(list(feedfs.Loader(root / "all"))), flush=True)
"""


@pytest.fixture(autouse=True)
def home(tmp_path: Path, source: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """Where mounts are made. Each test must leave it empty, with no supervisor or daemon running."""
    write_examples(source / "train-0.tfrecord", ({"id": i, "word": "ab"[i % 2]} for i in range(10)))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    folder = tmp_path / f"feedfs-{os.getuid()}"
    yield folder
    assert eventually(lambda: not processes_naming(source))
    assert (mounts_under(tmp_path), list(folder.glob("*"))) == ([], [])


def test_the_note_on_copies_is_no_warning(source: Path) -> None:
    """In a user namespace the kernel refuses passthrough."""
    unshare = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "test", "-w", "/dev/fuse"], capture_output=True, check=False).returncode:
        pytest.skip("it needs FUSE in a user namespace")
    code = f"""import feedfs
with feedfs.mount({str(source)!r}, spec={SPEC}) as root:
    print(feedfs.Loader(root / "all").stats()["copy_reason"])"""
    done = subprocess.run([*unshare, sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert ("passthrough" in done.stdout, done.stderr) == (True, "")


class Rank:
    def __init__(self, source: Path) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", RANK, source],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env={**os.environ, "LOCAL_WORLD_SIZE": "3"},
            start_new_session=True,
        )

    def answer(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().decode().strip()

    def can_read(self) -> bool:
        assert self.process.stdin
        self.process.stdin.write(b"\n")
        return self.answer() == "3"

    def leave(self) -> None:
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def kill(self) -> None:
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


def test_flags_and_a_dict_spec(source: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("words.txt").write_text("b\na\n")
    lookup = {"lookup": {"vocabulary": Path("words.txt")}}
    spec = {"tensors": {"id": {"from": "word", "steps": [lookup, {"add": np.int64(5)}]}}}
    expected = [[6, 5, 6, 5, 6, 5], [6, 5, 6, 5]]
    with feedfs.mount("source", spec=spec, batch_size=6, no_cache=True, cache_dir="cache", seed=0) as root:
        loader = feedfs.Loader(root / "all")
        assert ids(loader) == expected
        assert not loader.stats()["cache"]["enabled"]
    assert not root.exists()
    assert Path("cache").is_dir()
    alone = feedfs.Loader.from_source("source", spec=spec, batch_size=6)
    assert (ids(alone), alone.info) == (expected, loader.info)


def test_a_mount_goes_after_an_exception_and_its_batches_stay(source: Path, tmp_path: Path) -> None:
    with pytest.raises(KeyError), feedfs.mount(source, tmp_path / "new point", spec=SPEC) as root:
        assert root == tmp_path / "new point"
        held = [feedfs.load(root / "all/epoch-0/00000001.safetensors"), *feedfs.Loader(root / "all")]
        raise KeyError
    assert mounts_under(tmp_path) == []
    assert ids(held) == [[4, 5, 6, 7], [0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_failures_carry_the_commands_message(source: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(feedfs.SpecError, match="shufle"), feedfs.mount(source, spec={"shufle": True}):
        pass
    with pytest.raises(ValueError, match="did you mean --threads"), feedfs.mount(source, thread=1):
        pass
    (source / "train-1.tfrecord").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(feedfs.Error, match=r"train-1\.tfrecord"), feedfs.mount(source, spec=SPEC):
        pass
    monkeypatch.setenv("FEEDFS", "/no/such/program")
    with pytest.raises(feedfs.UsageError, match="FEEDFS"), feedfs.mount(source):
        pass


def test_another_mount_on_the_point_is_left_alone(source: Path, tmp_path: Path) -> None:
    with feedfs.mount(source, tmp_path / "point", spec=SPEC) as root:
        with pytest.raises(feedfs.UsageError, match="already a mount point"), feedfs.mount(source, root):
            pass
        assert len(list(feedfs.Loader(root / "all"))) == 3


def test_only_equal_arguments_share(source: Path) -> None:
    with (
        feedfs.mount(source, spec=SPEC, shared=True) as first,
        feedfs.mount(source, spec=SPEC, shared=True) as same,
        feedfs.mount(source, spec=SPEC, shared=True, seed=1) as reseeded,
        feedfs.mount(source, spec=SPEC) as private,
    ):
        assert first == same
        assert len({first, reseeded, private}) == 3


@pytest.mark.parametrize("end", ["leave", "kill"])
def test_ranks_share_a_mount_until_the_last_has_gone(source: Path, tmp_path: Path, end: str) -> None:
    ranks = [Rank(source) for _ in range(2)]
    try:
        roots = {rank.answer() for rank in ranks}
        ranks.append(Rank(source))
        assert [Path(root) for root in roots | {ranks[2].answer()}] == mounts_under(tmp_path)
        for rank in ranks:
            assert rank.can_read()
            getattr(rank, end)()
        assert eventually(lambda: not mounts_under(tmp_path), 0 if end == "leave" else 30)
    finally:
        for rank in ranks:
            rank.process.kill()


def test_a_restart_clears_what_a_killed_job_left(source: Path, tmp_path: Path) -> None:
    first = Rank(source)
    root = Path(first.answer())
    for pid in processes_naming(root):  # its supervisor and its daemon
        os.kill(pid, signal.SIGKILL)
    first.kill()
    second = Rank(source)
    assert Path(second.answer()) == root
    assert second.can_read()
    second.leave()


CORES = f"""
import json, os, sys, feedfs
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
with feedfs.mount(sys.argv[1], spec={SPEC}) as root:
    daemon = int(os.getxattr(root, "user.feedfs.daemon").split()[0])
    threads = json.loads((root / "stats.json").read_text())["threads"]
    print(json.dumps([threads, sorted(os.sched_getaffinity(daemon)), sorted(os.sched_getaffinity(0))]))
"""


def test_only_a_shared_daemon_gets_the_launchers_cores(source: Path) -> None:
    def run(launcher: list[str], **env: str) -> object:
        command = [*launcher, sys.executable, "-c", CORES, str(source)]
        return json.loads(subprocess.check_output(command, env=os.environ | env))

    cores = sorted(os.sched_getaffinity(0))
    first = cores[:1]
    with feedfs.Loader.from_source(source, spec=SPEC) as unbound:
        threads = unbound.stats()["threads"]
    wrapper = ["taskset", "-c", str(cores[0]), "sh", "-c", '"$@"; exit', "sh"]
    assert run([]) == [1, first, first]
    assert run(wrapper, OMPI_COMM_WORLD_LOCAL_SIZE="2") == [threads, cores, first]
    assert run([*wrapper, "env", "LOCAL_WORLD_SIZE=2"]) == [1, first, first]  # taskset on the launcher


INTERRUPTED = f"""
import signal, sys, time, feedfs
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.siginterrupt(signal.SIGINT, False)
with feedfs.mount(sys.argv[1], spec={SPEC}, shared=True) as root:
    print(root, flush=True)
    time.sleep(600)
"""


def interrupt(process: "subprocess.Popen[bytes]") -> None:
    process.send_signal(signal.SIGINT)
    try:
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
    finally:
        process.kill()


def has_open(pid: int, path: Path) -> bool:
    return any(os.path.realpath(fd) == str(path) for fd in Path(f"/proc/{pid}/fd").iterdir())


def test_ctrl_c_ends_the_waits_for_another_ranks_lock(source: Path) -> None:
    command = [sys.executable, "-c", INTERRUPTED, str(source)]
    leaving = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert leaving.stdout
    folder = Path(leaving.stdout.readline().decode().strip()).parent
    with _supervisor.locked(str(folder)):
        joining = subprocess.Popen(command, stderr=subprocess.PIPE)
        try:
            assert eventually(lambda: has_open(joining.pid, folder))
            interrupt(joining)
        finally:
            interrupt(leaving)
    assert eventually(lambda: not folder.exists())


def test_ctrl_c_ends_the_wait_for_a_mount(source: Path, tmp_path: Path) -> None:
    (program := tmp_path / "slow-feedfs").write_text(
        f'#!/bin/sh\n[ "$1" = mount ] || exit 1\n: >{tmp_path}/began\nsleep 600\n'
    )
    program.chmod(0o755)
    command = [sys.executable, "-c", INTERRUPTED, str(source)]
    waiting = subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | {"FEEDFS": str(program)})
    assert eventually((tmp_path / "began").exists)
    interrupt(waiting)


def test_a_limit_that_stops_the_mount_keeps_its_errno(
    source: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (program := tmp_path / "limited-feedfs").write_text(
        f'#!/bin/sh\nexec prlimit --nofile=4 {PROGRAM} "$@"\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("FEEDFS", str(program))
    with pytest.raises(feedfs.ReadError, match="ulimit -n") as caught, feedfs.mount(source, spec=SPEC):
        pass
    assert caught.value.errno == errno.EMFILE
