"""Damaged, misnamed and changing shards, and a cache folder that is tampered with, through real mounts."""

import errno
import gzip
import os
import shutil
import struct
import subprocess
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import pytest

from support.batch import batch_files, epoch_rows
from support.cli import PROGRAM, Cli, stats
from support.tfrecord import Compression, example, frame, masked_crc, write_records

SPEC = {"batch_size": 50, "tensors": {"id": {}}}
SHUFFLED = {**SPEC, "shuffle": True}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1234\n"


def records(first: int, count: int) -> list[bytes]:
    """All of one size."""
    return [example({"id": 1000 + i, "filler": "x" * 100}) for i in range(first, first + count)]


FRAME = len(frame(records(0, 1)))


def ids(root: Path, epoch: int = 0) -> list[int]:
    return [row - 1000 for row in epoch_rows(root / f"all/epoch-{epoch}", "id")]


def epoch_bytes(root: Path, epoch: int = 0) -> list[bytes]:
    return [path.read_bytes() for path in batch_files(root / f"all/epoch-{epoch}")]


def flip(path: Path, offset: int) -> None:
    with path.open("r+b", buffering=0) as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 4]), offset)


def expect_eio(root: Path, batch: str, words: str) -> None:
    with pytest.raises(OSError, match="Input/output") as failure:
        (root / f"all/{batch}.safetensors").read_bytes()
    assert failure.value.errno == errno.EIO
    assert words in (root / "errors.log").read_text()


def test_a_bad_payload_is_traced_to_its_file_record_and_byte(cli: Cli, source: Path) -> None:
    for shard in range(20):
        write_records(source / f"train-{shard:02}.tfrecord", records(shard * 50, 50))
    flip(source / "train-13.tfrecord", 7 * FRAME + 40)
    root = cli.mount(source, SPEC)
    place = f"train-13.tfrecord: record 7 at byte {7 * FRAME}: the payload fails its checksum"
    expect_eio(root, "epoch-0/00000013", place)
    assert (root / "all/epoch-0/00000014.safetensors").read_bytes()


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(("offset", "ends_shard"), [(0, True), (9, True), (40, False), (FRAME - 1, False)])
@pytest.mark.parametrize("record", [0, 4])
def test_skipping_loses_a_record_or_the_rest_of_its_shard(
    cli: Cli, source: Path, compress: Callable[[bytes], bytes], offset: int, ends_shard: bool, record: int
) -> None:
    shard = write_records(source / "a", records(0, 10))
    write_records(source / "b", records(10, 390))
    flip(shard, record * FRAME + offset)
    shard.write_bytes(compress(shard.read_bytes()))
    assert f"a: record {record} at byte {record * FRAME}: " in cli.refusal(source, SPEC)
    lost = range(record, 10 if ends_shard else record + 1)
    assert ids(cli.export(source, {**SPEC, "on_error": "skip"})) == [i for i in range(400) if i not in lost]


@pytest.mark.parametrize("compression", ["plain", "gzip", "zlib"])
def test_a_cut_shard_fails_the_mount(cli: Cli, source: Path, compression: Compression) -> None:
    shard = write_records(source / "a.tfrecord", records(0, 3), compression)
    os.truncate(shard, shard.stat().st_size - 2)
    (cli.scratch / "mnt").mkdir()
    message = cli.run("mount", source, cli.scratch / "mnt", *cli.spec_flags(SPEC), status=1).stderr
    assert "a.tfrecord: record" in message
    assert "cut short" in message


def test_damage_after_indexing_fails_until_it_is_undone(cli: Cli, source: Path) -> None:
    shard = write_records(source / "a", records(0, 100))
    root = cli.mount(source, SPEC, "--no-cache")
    flip(shard, 60 * FRAME + 40)
    expect_eio(root, "epoch-0/00000001", "a: record 60")
    flip(shard, 60 * FRAME + 40)
    assert ids(root) == list(range(100))


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (LFS_POINTER, "a Git LFS pointer; run `git lfs pull`"),
        (b"<!DOCTYPE html><html>Sign in</html>", "an HTML page"),
        (b'{"name": "mnist", "version": "3.0.1"}', "a text file"),
        (gzip.compress(b"id,label\n1,0\n2,1\n"), "a text file"),
        (bytes(5000), "does not start with a record"),
        (struct.pack("<Q", 2**63) + masked_crc(struct.pack("<Q", 2**63)) + bytes(99), "past the limit"),
    ],
    ids=["lfs", "html", "json", "gzipped-text", "zeros", "huge-length"],
)
def test_an_impostor_is_named_for_what_it_is(cli: Cli, source: Path, contents: bytes, words: str) -> None:
    write_records(source / "a.tfrecord", records(0, 3))
    (source / "dataset_info.json").write_text('{"name": "mnist", "version": "3.0.1"}')
    (source / "train-00000-of-00001").write_bytes(contents)
    message = cli.refusal(source, SPEC)
    assert "train-00000-of-00001: " in message
    assert words in message


def test_every_form_of_compression_gives_the_same_batches(cli: Cli, source: Path) -> None:
    plain = frame(records(0, 3000))
    member = gzip.compress(plain)
    every_field = member[:3] + b"\x1e" + member[4:10] + b"\x02\x00ab" + b"n" * 70_000 + b"\0comment\0"
    forms = {
        "plain": plain,
        "stored": gzip.compress(plain, 0),
        "fields": every_field + struct.pack("<H", zlib.crc32(every_field) & 0xFFFF) + member[10:],
        "members": b"".join(gzip.compress(plain[at : at + 999]) for at in range(0, len(plain), 999)),
        "streams": b"".join(zlib.compress(plain[at : at + 999]) for at in range(0, len(plain), 999)),
        "zlib": zlib.compress(plain, 9),
    }
    for name, contents in forms.items():
        (source / name).write_bytes(contents)
    root = cli.mount(source, {**SHUFFLED, "views": {name: {"files": name} for name in forms}}, "--no-cache")
    epochs = {tuple(path.read_bytes() for path in batch_files(root / name / "epoch-0")) for name in forms}
    assert [len(epoch) for epoch in epochs] == [60]


def swap(files: list[Path]) -> None:
    contents = [file.read_bytes() for file in files]
    for file, other in zip(files, contents[1:] + contents[:1], strict=True):
        file.write_bytes(other)


def delete(files: list[Path]) -> None:
    shutil.rmtree(files[0].parents[2])


def cut(files: list[Path]) -> None:
    for thirds, file in enumerate(files):
        os.truncate(file, file.stat().st_size * thirds // 3)


def scramble(files: list[Path]) -> None:
    for file in files:
        for offset in range(200, file.stat().st_size, 997):
            flip(file, offset)


@pytest.mark.parametrize("harm", [swap, delete, cut, scramble])
@pytest.mark.parametrize("kind", ["index", "inflated"])
def test_harm_to_the_cache_folder_changes_no_byte(
    cli: Cli, source: Path, kind: str, harm: Callable[[list[Path]], None]
) -> None:
    for shard in range(3):
        write_records(source / f"{shard}.gz", records(shard * 500, 500), "gzip")
    reference = cli.mount(source, SHUFFLED, "--no-cache", "--cache-dir", cli.scratch / "unharmed")
    root = cli.mount(source, SHUFFLED, "--no-cache")
    assert epoch_bytes(root) == epoch_bytes(reference)
    harm(sorted((cli.cache / "v1" / kind).iterdir()))
    assert epoch_bytes(root, 5) == epoch_bytes(reference, 5)
    assert stats(root)["errors"] == 0

    cli.unmount(root)
    cli.export(source, SHUFFLED, "--no-cache")
    harm(sorted((cli.cache / "v1" / kind).iterdir()))
    assert epoch_bytes(cli.export(source, SHUFFLED, "--no-cache")) == epoch_bytes(reference)


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_a_shard_rewritten_at_the_same_size_and_time_is_read_anew(
    cli: Cli, source: Path, compression: Compression
) -> None:
    def write(first: int) -> None:
        plain = frame(records(first, 100))
        (source / "a").write_bytes(plain if compression == "plain" else gzip.compress(plain, 0))
        os.utime(source / "a", ns=(10**18, 10**18))

    write(0)
    assert ids(cli.export(source, SPEC)) == list(range(100))
    write(100)
    assert ids(cli.export(source, SPEC)) == list(range(100, 200))


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_shard_that_changes_shrinks_or_vanishes_gives_eio(cli: Cli, source: Path, shuffle: bool) -> None:
    shard = write_records(source / "a", records(0, 1000))
    root = cli.mount(source, {**SPEC, "shuffle": shuffle}, "--no-cache", "--threads", 1)
    assert sorted(ids(root)) == list(range(1000))
    write_records(shard, records(2000, 1000))
    expect_eio(root, "epoch-100/00000010", "has changed")
    os.truncate(shard, 100)
    expect_eio(root, "epoch-200/00000010", "has shrunk")
    shard.unlink()
    expect_eio(root, "epoch-300/00000010", "has vanished")
    write_records(shard, records(0, 1000))
    assert sorted(ids(root, 400)) == list(range(1000))


def test_a_run_killed_while_indexing_does_not_block_the_next(cli: Cli, source: Path) -> None:
    (source / "a.gz").write_bytes(gzip.compress(frame([example({"id": 1, "filler": bytes(1 << 20)})])) * 100)
    with subprocess.Popen([PROGRAM, "export", source, cli.scratch / "out", *cli.spec_flags(SPEC)]) as run:
        while run.poll() is None and len(list(cli.cache.glob("v1/tmp/*"))) < 2:
            time.sleep(0.0005)
        run.kill()
    assert epoch_rows(cli.export(source, SPEC) / "all/epoch-0", "id") == [1] * 100
    assert not list(cli.cache.glob("v1/tmp/*"))


def test_mounts_that_start_together_index_each_shard_once(cli: Cli, source: Path) -> None:
    for shard in range(16):
        (source / f"{shard}.gz").write_bytes(gzip.compress(frame(records(0, 100))) * 100)
    roots = [cli.scratch / f"together-{i}" for i in range(3)]
    for root in roots:
        root.mkdir()
    flags = cli.spec_flags(SPEC)
    runs = [subprocess.Popen([PROGRAM, "mount", source, root, *flags]) for root in roots]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert sum(stats(root)["shards_indexed"] for root in roots) == 16


def test_an_unusable_cache_folder_only_costs_time(cli: Cli, source: Path) -> None:
    write_records(source / "a.gz", records(0, 100), "gzip")
    (cli.scratch / "file").touch()
    assert ids(cli.mount(source, SPEC, "--cache-dir", cli.scratch / "file/cache")) == list(range(100))


def test_a_cache_folder_inside_the_source_is_refused(cli: Cli, source: Path) -> None:
    shard = write_records(source / "a", records(0, 1))
    assert "overlaps" in cli.refusal(source, SPEC, "--cache-dir", source / "cache", status=2)
    assert list(source.iterdir()) == [shard]
