"""A shard that changes without a trace in its size and times."""

import gzip
import json
import mmap
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from support.batch import batch_files, epoch_rows
from support.cli import Cli, Env, stats
from support.cluster import node
from support.tfrecord import example, frame

RECORDS = 3000  # so that a shard is larger than the spots that are compared
SPEC = {"batch_size": 500, "tensors": {"x": {}}}
SKIPPING = SPEC | {"on_error": "skip"}
OLD = [1] * RECORDS
ONE_CHANGED = [*OLD[:700], 2, *OLD[701:]]  # between two spots
MANY_CHANGED = [*OLD[:700], *[2] * 700, *OLD[1400:]]

either_kind = pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzip"])


def shard(values: list[int], packed: bool = False) -> bytes:
    plain = frame(example({"x": [value]}) for value in values)
    return gzip.compress(plain, 0, mtime=0) if packed else plain


def damaged(plain: bytes) -> bytes:
    """Record 700's value is changed, and its checksum is not."""
    at = len(plain) // RECORDS * 701 - 5
    return plain[:at] + b"\x03" + plain[at + 1 :]


def write_twins(top: Path, first: bytes, second: bytes) -> tuple[Path, Path]:
    """Two folders, each with a shard, and these have the same size and times."""
    folders = top / "data", top / "twin"
    paths = [folder / "a.tfrecord" for folder in folders]
    for folder in folders:
        folder.mkdir()
    for _ in range(1000):  # until both are written within one tick of the clock
        for path in paths:
            path.unlink(missing_ok=True)
        with paths[0].open("wb", 0) as a, paths[1].open("wb", 0) as b:
            a.write(first)
            b.write(second)
        if len({(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, paths)}) == 1:
            return folders
    pytest.skip("this file system gives no two files the same times")


def swap(a: Path, b: Path) -> None:
    aside = a.rename(a.with_name("aside"))
    b.rename(a)
    aside.rename(b)


def served(cli: Cli, source: Path, spec: Any = SPEC, *flags: object, env: Env = None) -> list[int]:
    return epoch_rows(cli.export(source, spec, *flags, env=env) / "all/epoch-0", "x")


def work_of_a_mount(cli: Cli, source: Path, env: Env = None) -> tuple[int, int]:
    """The shards that it indexed and the records that it decoded, for one epoch."""
    root = cli.mount(source, SPEC, env=env)
    assert len(epoch_rows(root / "all/epoch-0", "x")) == RECORDS
    counters = stats(root)
    cli.unmount(root)
    return counters["shards_indexed"], counters["records_decoded"]


@either_kind
def test_a_swapped_folder_serves_its_own_records(cli: Cli, tmp_path: Path, packed: bool) -> None:
    data, twin = write_twins(tmp_path, shard(OLD, packed), shard(ONE_CHANGED, packed))
    for expected in (OLD, ONE_CHANGED, OLD):
        assert served(cli, data) == expected
        swap(data, twin)


def test_a_link_that_is_pointed_elsewhere(cli: Cli, tmp_path: Path, source: Path) -> None:
    folders = write_twins(tmp_path, shard(OLD), shard(ONE_CHANGED))
    for folder, expected in zip(folders, (OLD, ONE_CHANGED), strict=True):
        (source / "current").unlink(missing_ok=True)
        (source / "current").symlink_to(folder)
        assert served(cli, source) == expected


def test_an_inferred_spec_follows_a_swap(cli: Cli, tmp_path: Path) -> None:
    data, twin = write_twins(tmp_path, *(frame([example({name: [1]})]) for name in ("cats", "dogs")))
    assert "cats" in cli.run("infer", data).stdout
    swap(data, twin)
    assert "dogs" in cli.run("infer", data).stdout


def test_a_twin_that_differs_only_by_damage(cli: Cli, tmp_path: Path) -> None:
    """Both have the same stored checksums, which are what names tables and samples."""
    data, twin = write_twins(tmp_path, shard(OLD), damaged(shard(OLD)))
    assert served(cli, data) == served(cli, data, SKIPPING) == OLD
    swap(data, twin)
    assert len(served(cli, data, SKIPPING)) == RECORDS - 1
    assert "record 700" in cli.refusal(data, SPEC)
    swap(data, twin)
    assert served(cli, data, SKIPPING) == OLD


@either_kind
def test_nodes_with_other_numbers_share_the_index(cli: Cli, tmp_path: Path, packed: bool) -> None:
    data, twin = write_twins(tmp_path, shard(OLD, packed), shard(ONE_CHANGED, packed))
    assert work_of_a_mount(cli, data, node("a")) == (1, RECORDS)
    for name in "ba":
        assert work_of_a_mount(cli, data, node(name)) == (0, 0)
    swap(data, twin)
    assert served(cli, data, env=node("b")) == ONE_CHANGED


@either_kind
@pytest.mark.parametrize("stranger", ["node", "index"])
def test_spots_show_a_swap_where_no_inode_is_known(
    cli: Cli, tmp_path: Path, packed: bool, stranger: str
) -> None:
    data, twin = write_twins(tmp_path, shard(OLD, packed), shard(MANY_CHANGED, packed))
    assert served(cli, data) == OLD
    if stranger == "index":  # as the first release left it
        shutil.rmtree(cli.cache / "v1/seen")
        assert work_of_a_mount(cli, data) == (0, 0)
        shutil.rmtree(cli.cache / "v1/seen")
    swap(data, twin)
    assert served(cli, data, env=node("b") if stranger == "node" else None) == MANY_CHANGED


def test_among_many_files_the_ends_are_still_compared(cli: Cli, source: Path) -> None:
    for i in range(70):
        (source / f"{i}.jpg").touch()
    with mapped(source / "a.tfrecord", shard(OLD)) as view:
        for expected in (OLD, [*OLD[1:], 2], [2, *OLD[2:], 2]):
            view[:] = shard(expected)
            assert served(cli, source) == expected


@either_kind
def test_a_mount_does_not_take_up_the_index_of_a_later_one(cli: Cli, source: Path, packed: bool) -> None:
    (source / "a.tfrecord").write_bytes(shard(OLD, packed))
    root = cli.mount(source, SPEC, "--no-cache")
    for path in cli.cache.glob("v1/inflated/*"):
        os.truncate(path, 0)
    (source / "a.tfrecord").write_bytes(shard(MANY_CHANGED, packed))
    assert served(cli, source) == MANY_CHANGED
    for _ in range(2):  # the first failure makes it open its files again
        with pytest.raises(OSError, match="Input/output error"):
            batch_files(root / "all/epoch-0")[2].read_bytes()
    assert "has changed" in (root / "errors.log").read_text()


@contextmanager
def mapped(path: Path, contents: bytes) -> Iterator[mmap.mmap]:
    """Further writes to its pages leave the file's times as they are."""
    with path.open("w+b") as file:
        file.truncate(len(contents))
        with mmap.mmap(file.fileno(), 0) as view:
            view[:] = contents
            yield view


@either_kind
def test_reindex_finds_a_rewrite_and_later_runs_are_right(cli: Cli, source: Path, packed: bool) -> None:
    with mapped(source / "a.tfrecord", shard(OLD, packed)) as view:
        assert served(cli, source) == OLD
        view[:] = shard(ONE_CHANGED, packed)
        assert served(cli, source, SPEC, "--reindex") == ONE_CHANGED
        assert served(cli, source) == ONE_CHANGED


def test_reindex_finds_damage_and_its_mending(cli: Cli, source: Path) -> None:
    with mapped(source / "a.tfrecord", damaged(shard(OLD))) as view:
        assert len(served(cli, source, SKIPPING)) == RECORDS - 1
        view[:] = shard(OLD)
        cli.run("records", source, "--limit", 1, "--reindex")
        assert served(cli, source, SKIPPING) == served(cli, source) == OLD
        view[:] = damaged(shard(OLD))
        cli.run("records", source, "--limit", 1, "--reindex")
        assert "record 700" in cli.refusal(source, SPEC)


def test_reindex_keeps_the_samples_of_an_unchanged_shard(cli: Cli, source: Path) -> None:
    (source / "a.tfrecord").write_bytes(shard(OLD))
    warm = ["warm", source, *cli.spec_flags(SPEC), "--json"]
    assert json.loads(cli.run(*warm).stdout)["decoded"] == RECORDS
    assert json.loads(cli.run(*warm, "--reindex").stdout)["decoded"] == 0
    assert work_of_a_mount(cli, source) == (0, 0)
    cli.run("cache", "prune")
    assert not any(cli.cache.glob("v1/seen/*"))
