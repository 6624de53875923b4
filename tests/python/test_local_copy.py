"""`--local-copy` of a slow mount. These count what is read from it."""

import os
import random
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.batch import epoch_rows
from support.cli import Cli
from support.slow import SlowSource, slow_source
from support.tfrecord import write_examples

SHARDS, PER_SHARD = 4, 512
IDS = list(range(SHARDS * PER_SHARD))
SPEC = {"batch_size": 64, "shuffle": True, "tensors": {"id": {}}}
SPOTS = SHARDS * 4096  # each start compares the end of each shard with the original


def write_shard(folder: Path, shard: int, first_id: int) -> None:
    filler = random.Random(shard).randbytes(4000)
    rows = ({"id": 1000 + first_id + i, "filler": filler} for i in range(PER_SHARD))
    write_examples(folder / f"{shard}.tfrecord", rows)


@pytest.fixture
def slow(source: Path, tmp_path: Path) -> Iterator[SlowSource]:
    for shard in range(SHARDS):
        write_shard(source, shard, shard * PER_SHARD)
    with slow_source(source, tmp_path / "slow", delay_ms=0, direct=True) as mounted:
        yield mounted


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def copies(cli: Cli) -> list[Path]:
    return sorted((cli.cache / "v1/copies").glob("?" * 32))


def ids(root: Path, epoch: int = 0) -> list[int]:
    return sorted(number - 1000 for number in epoch_rows(root / f"all/epoch-{epoch}", "id"))


def run(cli: Cli, slow: SlowSource, size: object = "1G", *flags: object) -> tuple[list[int], int]:
    """The ids of one epoch, and the bytes read from the mount."""
    slow.forget()
    return ids(cli.export(slow.path, SPEC, "--no-cache", "--local-copy", size, *flags)), slow.reads().size


def test_the_data_is_fetched_once_in_large_reads(cli: Cli, slow: SlowSource, source: Path) -> None:
    assert run(cli, slow) == (IDS, size_of(source))
    assert slow.reads().count < size_of(source) / 50_000
    assert run(cli, slow) == (IDS, SPOTS)


def test_a_small_copy_helps_and_stays_within_its_size(cli: Cli, slow: SlowSource, source: Path) -> None:
    limit = size_of(source) // 2
    assert run(cli, slow, limit)[0] == run(cli, slow, limit)[0] == IDS
    slow.forget()
    cli.run("records", slow.path, "--local-copy", limit)  # one pass; an export may run into the next epoch
    assert slow.reads().size < 0.6 * size_of(source)
    assert 0.9 * limit < sum(path.stat().st_blocks * 512 for path in copies(cli)) <= limit


@pytest.mark.parametrize("harm", ["flip", "cut", "delete"])
@pytest.mark.parametrize("when", ["between runs", "while mounted"])
def test_a_damaged_copy_is_fetched_again(cli: Cli, slow: SlowSource, harm: str, when: str) -> None:
    def mount() -> Path:
        return cli.mount(slow.path, SPEC, "--no-cache", "--local-copy", "1G")

    root = mount()
    assert ids(root) == IDS
    if when == "between runs":
        cli.unmount(root)
        shutil.rmtree(cli.cache / "v1/index")  # so that damage could pass for the shard's own
    for path in copies(cli):
        if harm == "flip":
            with path.open("r+b") as file:
                file.seek(100_000)
                file.write(b"\xff" * 50_000)
        elif harm == "cut":
            os.truncate(path, 100_000)
        else:
            path.unlink()
    root = mount() if when == "between runs" else root
    assert ids(root, 5) == IDS
    assert (root / "errors.log").read_text() == ""


@pytest.mark.parametrize("flags", [[], ["--reindex"]])
def test_a_changed_shard_is_not_read_from_its_old_copy(
    cli: Cli, slow: SlowSource, source: Path, flags: list[str]
) -> None:
    run(cli, slow)
    write_shard(source, 0, len(IDS))
    subprocess.run(["stat", "--cached=never", slow.path / "0.tfrecord"], capture_output=True, check=True)
    assert run(cli, slow, "1G", *flags)[0] == [number + PER_SHARD for number in IDS]


def test_a_bad_payload_is_the_shards_fault(cli: Cli, slow: SlowSource, source: Path) -> None:
    with (source / "1.tfrecord").open("r+b") as file:
        file.seek(100)
        file.write(b"harm")
    message = cli.refusal(slow.path, SPEC, "--local-copy", "1G")
    assert "1.tfrecord: record 0 at byte 0: the payload fails its checksum (CRC-32C)" in message
