"""Limits on descriptors and on file size: each has its own errno and message, and kills nothing."""

import errno
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import feedfs
from support.cli import PROGRAM, Cli
from support.client import SPEC, count_descriptors, is_intact, write_blobs

FIRST = "all/epoch-0/00000000.safetensors"
LIMITS = [
    (resource.RLIMIT_NOFILE, errno.EMFILE, "ulimit -n"),
    (resource.RLIMIT_FSIZE, errno.EFBIG, "ulimit -f"),
]
SMALL_FILES = """
import resource, signal, sys, feedfs
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
try:
    {}
except feedfs.ReadError as error:
    print(error.errno, error)
"""


def daemon_of(root: Path) -> int:
    return int(os.getxattr(root, "user.feedfs.daemon").split()[0])


def with_small_files(statement: str, source: Path, limit: int) -> str:
    command = [sys.executable, "-c", SMALL_FILES.format(statement), str(source), str(limit)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(("kind", "number", "remedy"), LIMITS)
def test_a_daemons_limit_reaches_every_kind_of_reader(
    cli: Cli, source: Path, kind: int, number: int, remedy: str
) -> None:
    root = cli.mount(write_blobs(source, 20), SPEC)
    with feedfs.Loader(root / "all") as connected:
        before = resource.prlimit(daemon_of(root), kind)
        resource.prlimit(daemon_of(root), kind, (3, before[1]))
        try:
            with pytest.raises(OSError, match=os.strerror(number)):
                (root / FIRST).read_bytes()
            for read in (lambda: feedfs.load(root / FIRST), lambda: list(connected)):
                with pytest.raises(feedfs.ReadError, match=f"limit on .* is 3.*{remedy}") as caught:
                    read()
                assert caught.value.errno == number
            assert remedy in cli.run("show", root / FIRST, status=1).stderr
        finally:
            resource.prlimit(daemon_of(root), kind, before)
        assert [is_intact(batch) for batch in connected] == [True] * 3


@pytest.mark.parametrize("delivery", ["auto", "copy"])
def test_open_batches_do_not_use_up_the_daemons_descriptors(cli: Cli, source: Path, delivery: str) -> None:
    (root := cli.scratch / "mnt").mkdir()
    flags = [*cli.spec_flags(SPEC), "--batch-size=1", "--threads=2", f"--delivery={delivery}"]
    subprocess.run(
        ["prlimit", "--nofile=128", PROGRAM, "mount", write_blobs(source, 250), root, *flags], check=True
    )
    held = [feedfs.load(root / f"all/epoch-0/{number:08}.safetensors") for number in range(250)]
    assert all(map(is_intact, feedfs.Loader(root / "all@seed=1,batch_size=1")))
    assert count_descriptors(daemon_of(root)) < 100
    assert all(map(is_intact, held))
    assert sorted(batch["id"][0] for batch in held) == list(range(250))


def test_a_source_that_cannot_accept_a_reader_says_why(source: Path) -> None:
    program = f"""
import contextlib, os, resource, sys, feedfs
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
loader = feedfs.Loader.from_source(sys.argv[1], spec={SPEC})
may_start, start = os.pipe()
if os.fork() == 0:
    os.read(may_start, 1)
    try:
        list(loader)
    except feedfs.ReadError as error:
        print(error.errno, error, flush=True)
    os._exit(0)
with contextlib.suppress(OSError):
    while True:
        os.dup(0)
os.write(start, b"!")
os.wait()
os._exit(0)
"""
    said = subprocess.check_output([sys.executable, "-c", program, write_blobs(source, 20)], text=True)
    assert said.startswith(f"{errno.EMFILE} ")
    assert "is 64; raise it with `ulimit -n`" in said


@pytest.mark.parametrize("limit", [0, 100_000])
def test_a_source_past_the_file_size_limit_raises(source: Path, limit: int) -> None:
    statement = f"list(feedfs.Loader.from_source(sys.argv[1], spec={SPEC}))"
    said = with_small_files(statement, write_blobs(source, 20), limit)
    assert said.startswith(f"{errno.EFBIG} ")
    assert f"is {limit} bytes; raise it with `ulimit -f`" in said


def test_a_batch_that_just_fits_the_file_size_limit_is_served(cli: Cli, source: Path) -> None:
    spec: dict[str, object] = {"tensors": {"blob": {}}}  # sizes that vary get slots with room to spare
    size = (cli.export(write_blobs(source, 5), spec) / FIRST).stat().st_size
    statement = f"print(len(list(feedfs.Loader.from_source(sys.argv[1], spec={spec}))))"
    assert with_small_files(statement, source, size) == "1\n"


def test_export_names_the_file_size_limit(cli: Cli, source: Path) -> None:
    command: list[str | Path] = [
        PROGRAM,
        "export",
        write_blobs(source, 20),
        cli.scratch / "out",
        *cli.spec_flags(SPEC),
    ]
    for limit in (100, 100_000):  # for info.json, and for a batch
        result = subprocess.run(
            ["prlimit", f"--fsize={limit}", *command], capture_output=True, text=True, check=False
        )
        assert result.returncode == 1
        assert f"is {limit} bytes; raise it with `ulimit -f`" in result.stderr
