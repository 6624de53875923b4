"""One cache folder for many processes: with locks that others do not see, or that are never freed."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from support.batch import epoch_rows
from support.cli import PROGRAM, Cli, Env, stats
from support.client import eventually
from support.cluster import node
from support.tfrecord import write_examples

RECORDS = 1000
SPEC = {"batch_size": 100, "tensors": {"x": {}}}
SURVEYED = {"tensors": {"x": {"shape": [-1]}}}

Process = subprocess.Popen[str]
Start = Callable[..., Process]


@pytest.fixture
def warm(cli: Cli, source: Path) -> list[Any]:
    """The arguments that warm a small data set."""
    write_examples(source / "a.tfrecord", ({"x": i} for i in range(RECORDS)))
    return ["warm", source, *cli.spec_flags(SPEC), "--threads", 1]


@pytest.fixture
def start() -> Iterator[Start]:
    """Starts feedfs, or another `program`, and kills it at the end of the test."""
    started: list[Process] = []

    def run(*args: object, env: Env = None, program: object = PROGRAM) -> Process:
        started.append(
            subprocess.Popen(
                list(map(str, [program, *args])),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                env={**os.environ, **(env or {})},
                preexec_fn=lambda: signal.signal(
                    signal.SIGINT, signal.SIG_DFL
                ),  # a background job ignores it
            )
        )
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def stopped_writer(start: Start, *args: object, name: str = "") -> Process:
    """One that has written samples and is about to publish them."""
    process = start(*args, env=node(name, local_locks=True, publish="stop"))
    assert os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED).si_code == os.CLD_STOPPED  # type: ignore[union-attr]
    return process


def finish(process: Process) -> tuple[int, str, str]:
    process.send_signal(signal.SIGCONT)
    out, err = process.communicate(timeout=60)
    return process.returncode, out, err


def decoded_by(cli: Cli, warm: list[Any]) -> int:
    return int(json.loads(cli.run(*warm, "--json").stdout)["decoded"])


def leftovers(cli: Cli) -> list[Path]:
    patterns = "samples/*/*.tmp", "samples/*/*.use", "users/*", "tmp/*"
    return [path for pattern in patterns for path in cli.cache.glob(f"v1/{pattern}")]


@pytest.mark.parametrize("names", ["abcd", [""] * 4], ids=["four hosts", "one host"])
def test_parts_keep_each_others_work(cli: Cli, warm: list[Any], start: Start, names: list[str]) -> None:
    parts = [stopped_writer(start, *warm, "--part", f"{i}/4", name=name) for i, name in enumerate(names)]
    for flags in ([], ["--cache-size", 0]):
        pruned = cli.run("cache", "prune", "--json", *flags, env=node(local_locks=True))
        assert json.loads(pruned.stdout)["freed_bytes"] == 0
    for part in parts:
        status, out, _ = finish(part)
        assert (status, "(100%)" in out) == (0, True)
    assert decoded_by(cli, warm) == 0
    assert not leftovers(cli)


def test_samples_in_use_on_another_node_are_not_evicted(cli: Cli, warm: list[Any], source: Path) -> None:
    cli.run(*warm)
    root = cli.mount(source, SPEC, env=node("a", local_locks=True))
    other = ["warm", source, *cli.spec_flags({"tensors": {"y": {"from": "x", "steps": [{"add": 1}]}}})]
    assert "full" in cli.run(*other, "--cache-size", "40K", env=node("b", local_locks=True)).stdout
    assert epoch_rows(root / "all/epoch-0", "x") == list(range(RECORDS))
    assert stats(root)["records_decoded"] == 0


@pytest.mark.parametrize("reaped", [True, False])
def test_a_killed_writer_of_this_host_is_cleaned_up_at_once(
    cli: Cli, warm: list[Any], start: Start, reaped: bool
) -> None:
    writer = stopped_writer(start, *warm)
    writer.kill()
    os.waitid(os.P_PID, writer.pid, os.WEXITED | (0 if reaped else os.WNOWAIT))
    assert len(leftovers(cli)) == 3
    cli.run(*warm, env=node(local_locks=True))
    assert not leftovers(cli)


def test_a_killed_writer_of_another_host_is_cleaned_up_after_its_silence(
    cli: Cli, warm: list[Any], start: Start
) -> None:
    writer = stopped_writer(start, *warm, name="a")
    writer.kill()
    writer.wait()
    for minutes, left in ((10, 3), (16, 0)):
        for path in leftovers(cli):
            os.utime(path, (time.time() - 60 * minutes,) * 2)
        cli.run("cache", "prune")
        assert len(leftovers(cli)) == left
    assert not any(cli.cache.glob("v1/samples/*/*"))


def test_warm_reports_samples_that_were_removed(cli: Cli, warm: list[Any], start: Start) -> None:
    writer = stopped_writer(start, *warm)
    shutil.rmtree(cli.cache)
    status, out, err = finish(writer)
    assert status == 1
    assert out.startswith(f"0 of {RECORDS} records cached (0%)")
    assert "files were removed meanwhile" in err


def test_a_failed_publish_is_reported(cli: Cli, warm: list[Any], source: Path) -> None:
    result = cli.run(*warm, "--json", status=1, env=node(publish="fail"))
    assert json.loads(result.stdout)["cached"] == 0
    assert "Input/output error" in result.stderr
    assert not leftovers(cli)

    root = cli.mount(source, SPEC, env=node(publish="fail"))
    assert epoch_rows(root / "all/epoch-0", "x") == list(range(RECORDS))
    assert eventually(lambda: stats(root)["cache"]["failed_publishes"] and stats(root)["cache_faults"])


FROM_SOURCE = "import feedfs, json, sys; feedfs.Loader.from_source(sys.argv[1], spec=json.loads(sys.argv[2]))"


def test_a_long_wait_says_so_and_ends_by_ctrl_c_or_with_the_lock(
    cli: Cli, warm: list[Any], source: Path, start: Start, tmp_path: Path
) -> None:
    """All wait at once, since each notice takes two seconds to come."""
    fresh = write_examples(tmp_path / "fresh.tfrecord", [{"x": 1}])
    point = tmp_path / "point"
    point.mkdir()
    cli.run(*warm, "--part", "0/2")
    surveyed = ["export", source, tmp_path / "out", *cli.spec_flags(SURVEYED), "--no-cache"]
    with (cli.cache / "v1/locks").open("r+") as keys, (cli.cache / "v1/samples/usage").open("r+") as quota:
        fcntl.lockf(keys, fcntl.LOCK_EX)
        fcntl.flock(quota, fcntl.LOCK_EX)
        interrupted = [
            ("indexing", start("records", fresh)),
            ("indexing", start("mount", fresh, point)),
            ("inferring", start("infer", source)),
            ("reading the same records", start(*surveyed)),
            ("saving samples", start(*warm)),
            ("saving samples", start("cache", "prune", "--cache-size", 0)),
            ("inferring", start("-c", FROM_SOURCE, source, "null", program=sys.executable)),
            ("reading", start("-c", FROM_SOURCE, source, json.dumps(SURVEYED), program=sys.executable)),
        ]
        patient = [("saving samples", start(*warm)), ("reading the same records", start(*surveyed))]
        root = cli.mount(source, SPEC)  # which does without saving
        assert epoch_rows(root / "all/epoch-0", "x") == list(range(RECORDS))
        cli.unmount(root)
        for activity, process in interrupted + patient:
            assert process.stderr
            assert f"waiting for another process that is {activity}" in process.stderr.readline()
        for _, process in interrupted:
            process.send_signal(signal.SIGINT)
        assert [process.wait(60) for _, process in interrupted] == [-signal.SIGINT] * len(interrupted)
    assert [finish(process)[0] for _, process in patient] == [0, 0]
    assert decoded_by(cli, warm) == 0
    assert not point.is_mount()
