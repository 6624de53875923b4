"""`feedfs index`, and opening a source by what it wrote."""

import json
import os
import random
import resource
import shutil
import struct
import subprocess
from pathlib import Path
from typing import Any

import pytest

import feedfs
from support.batch import epoch_rows
from support.cli import PROGRAM, Cli, Spec, stats
from support.peak import MIB, run_bounded
from support.portable import (
    FACTS_BYTES,
    HEADER_BYTES,
    PLAIN,
    SPEC,
    files_of,
    forget,
    replace_tables,
    sealed,
    write_index,
    write_shard,
    write_shards,
)
from support.slow import slow_source
from support.tfrecord import Compression

RAGGED = {"batch_size": 16, "tensors": {"tokens": {"shape": [-1], "pad": "longest"}}}
SKIPPING = {**PLAIN, "on_error": "skip", "max_skipped": 0.5}


def exported(cli: Cli, source: Path, spec: Spec, *flags: object) -> tuple[dict[str, bytes], str]:
    """The batches and info.json, and the warnings."""
    out = cli.scratch / "out"
    shutil.rmtree(out, ignore_errors=True)
    warnings = cli.run("export", source, out, *cli.spec_flags(spec), *flags).stderr
    return files_of(out), warnings


def truth(cli: Cli, source: Path, spec: Spec) -> dict[str, bytes]:
    """From a cache folder of its own, without any portable index."""
    shutil.rmtree(cli.scratch / "own", ignore_errors=True)
    return exported(cli, source, spec, "--reindex", "--cache-dir", cli.scratch / "own")[0]


def flip(path: Path, offset: int) -> None:
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("spec", [SPEC, None], ids=["given", "inferred"])
def test_copies_give_the_same_index_and_the_same_batches(cli: Cli, source: Path, spec: Spec) -> None:
    write_shards(source, records=200)
    write_shard(source / "more", 4, compression="gzip")
    (source / "part-5.tfrecord").touch()
    (source / "README.md").write_text("four words of prose")
    expected, inferred = exported(cli, source, spec), cli.run("infer", source).stdout
    copy = Path(shutil.copytree(source, cli.scratch / "copy", copy_function=shutil.copy))

    totals = write_index(cli, source, source / "feedfs-index", spec)
    assert (totals["shards"], totals["records"]) == (6, 840)
    forget(cli)
    write_index(cli, copy, cli.scratch / "deep/er", spec, "--threads", 1)
    index = files_of(source / "feedfs-index")
    assert index == files_of(cli.scratch / "deep/er")
    assert not any(os.fsencode(cli.scratch.name) in data for data in index.values())

    shutil.copytree(source / "feedfs-index", copy / "more/feedfs-index")  # no such folder counts
    for place, flags in (source, []), (copy, ["--index", source / "feedfs-index"]):
        forget(cli)
        assert exported(cli, place, spec, *flags) == expected
        assert cli.run("infer", place, *flags).stdout == inferred
    assert cli.run("cache", "verify").returncode == 0


@pytest.mark.parametrize("spec", [SPEC, None], ids=["given", "inferred"])
def test_opening_reads_only_the_first_records(cli: Cli, source: Path, spec: Spec) -> None:
    write_shards(source, 24, records=600, pad=200)
    for number in range(24):
        (source / f"part-{number}.txt").write_text("a side file")
    write_index(cli, source, cli.scratch / "index", spec)
    forget(cli)
    with slow_source(source, cli.scratch / "slow", 0, direct=True) as slow:
        root = cli.mount(slow.path, spec, "--index", cli.scratch / "index")
        reads, counters = slow.reads(), stats(root)
        cli.unmount(root)
    assert reads.count < 16
    assert reads.size < 4 * (source / "part-0.tfrecord").stat().st_size
    assert counters["shards_indexed"] == 0
    assert len(list((cli.cache / "v1/index").iterdir())) <= 2


@pytest.mark.parametrize("spec", [RAGGED, None], ids=["given", "inferred"])
def test_making_it_takes_one_pass_more_than_opening(cli: Cli, source: Path, spec: Spec) -> None:
    """That pass follows each shard's scan at once, and lists its bad payloads."""
    write_shards(source, 8, records=1000, pad=1000)
    (source / "part-3.tfrecord").unlink()  # what its late feature has read again depends on timing
    size = sum(map(len, files_of(source).values()))
    with slow_source(source, cli.scratch / "slow", 0, direct=True) as slow:
        cli.unmount(cli.mount(slow.path, spec))
        opening = slow.reads().size
        slow.forget()
        forget(cli)
        write_index(cli, slow.path, cli.scratch / "index", spec)
        assert slow.reads().size < opening + 1.2 * size


def test_compressed_shards_are_inflated_when_they_are_needed(cli: Cli, source: Path) -> None:
    write_index(cli, write_shards(source, compression="gzip"), source / "feedfs-index", PLAIN)
    forget(cli)
    root = cli.mount(source, PLAIN)
    assert len(list((cli.cache / "v1/inflated").iterdir())) == 1
    assert len(epoch_rows(root / "all/epoch-0", "id")) == 160
    assert stats(root)["repairs"] == 0
    listed = json.loads(cli.run("cache", "list", source, "--json").stdout)
    assert {line["source"] for line in listed["entries"]} == {str(source)}
    cli.unmount(root)
    copies = {path.stat().st_ino for path in (cli.cache / "v1/inflated").iterdir()}
    cli.export(source, PLAIN, "--no-cache")
    assert {path.stat().st_ino for path in (cli.cache / "v1/inflated").iterdir()} == copies
    assert len(copies) == 4


def test_tables_of_another_spec_are_misses(cli: Cli, source: Path) -> None:
    expected = truth(cli, write_shards(source), SPEC)
    write_index(cli, source, source / "feedfs-index", {**PLAIN, "files": "part-0*"})
    forget(cli)
    assert exported(cli, source, SPEC) == (expected, "")


def test_tables_that_are_not_needed_take_no_memory(cli: Cli, source: Path) -> None:
    """One is added, as if of a large view that is not opened."""
    index = write_shards(source) / "feedfs-index"
    write_index(cli, source, index, SPEC)
    catalog, more = (index / "catalog.idx").read_bytes(), 64 * MIB
    count = struct.pack("<Q", struct.unpack_from("<Q", catalog, 32)[0] + 1)
    (index / "catalog.idx").write_bytes(
        catalog[:32] + count + catalog[40:] + b"\xff" * 16 + struct.pack("<Q", more)
    )
    replace_tables(index, next(index.glob("*.tables.idx")).read_bytes() + bytes(more))
    forget(cli)
    assert run_bounded(24 * MIB, "export", source, cli.scratch / "out", *cli.spec_flags(SPEC)) == ""
    assert not list(cli.cache.glob("v1/tables/*"))


def test_stale_shards_are_named_and_alone_rebuilt(cli: Cli, source: Path) -> None:
    index = write_shards(source, 5) / "feedfs-index"
    write_index(cli, source, index, SPEC)
    (index / "notes.idx").write_text("mine")
    (index / f"{0:032}.idx.tmp").write_text("left by a run that was killed")
    before = {path.name: path.stat().st_ino for path in index.iterdir()}
    write_shard(source, 1, records=50)
    (source / "part-2.tfrecord").unlink()
    write_shard(source, 7)

    forget(cli)
    batches, warnings = exported(cli, source, SPEC)
    assert batches == truth(cli, source, SPEC)
    lines = warnings.splitlines()
    assert [line.rpartition(" ")[2] for line in lines] == [f"part-{n}.tfrecord" for n in (1, 7, 2)]
    assert all("is stale" in line and "`feedfs index`" in line for line in lines)
    forget(cli)
    assert stats(cli.mount(source, SPEC))["shards_indexed"] == 2
    cli.close()

    forget(cli)
    totals = write_index(cli, source, index, SPEC)
    assert (totals["shards_read"], totals["files_written"], totals["files_removed"]) == (2, 4, 4)
    assert sum(before.get(path.name) == path.stat().st_ino for path in index.iterdir()) == 4
    assert write_index(cli, source, index, SPEC) == totals | dict.fromkeys(
        ("shards_read", "files_written", "files_removed"), 0
    )
    write_index(cli, source, cli.scratch / "fresh", SPEC, "--reindex")
    assert files_of(index) == files_of(cli.scratch / "fresh") | {"notes.idx": b"mine"}


def change_at_same_size(source: Path, compression: Compression) -> None:
    """The times are put back too, as far as a program can."""
    before = (source / "part-1.tfrecord").stat()
    for salt in range(1, 64):
        path = write_shard(source, 1, compression=compression, salt=salt)
        if path.stat().st_size == before.st_size:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            return
    raise AssertionError("every change has another size")


@pytest.mark.parametrize("compression", ["plain", "gzip"])
@pytest.mark.parametrize("cache", ["empty", "filled with it", "filled without it"])
def test_a_change_at_the_same_size_fails_whatever_is_cached(
    cli: Cli, source: Path, compression: Compression, cache: str
) -> None:
    index = cli.scratch / "index"
    write_index(cli, write_shards(source, compression=compression), index, SPEC)
    forget(cli)
    if cache != "empty":
        cli.run("warm", source, *cli.spec_flags(SPEC), *(["--index", index] if "with " in cache else []))
    change_at_same_size(source, compression)
    expected = truth(cli, source, SPEC)

    message = cli.refusal(source, SPEC, "--index", index)
    assert "part-1.tfrecord: record" in message
    assert f"the portable index {index} is stale" in message
    assert "`feedfs index`" in message
    assert exported(cli, source, SPEC) == (expected, "")
    # By now the cache folder knows the shard better.
    batches, warnings = exported(cli, source, SPEC, "--index", index)
    assert batches == expected
    assert warnings.endswith("part-1.tfrecord\n")
    assert exported(cli, source, SPEC, "--index", index, "--reindex") == (expected, "")


@pytest.mark.parametrize("sign", ["an earlier index", "a failed read", "a later time", "--reindex"])
def test_rebuilding_notices_a_change_at_the_same_size(cli: Cli, source: Path, sign: str) -> None:
    index = write_shards(source) / "feedfs-index"
    write_index(cli, source, index, SPEC)
    change_at_same_size(source, "plain")
    if sign != "an earlier index":
        forget(cli)
    if sign == "a failed read":
        cli.refusal(source, SPEC)
    if sign == "a later time":
        (source / "part-1.tfrecord").touch()
    flags = [sign] if sign == "--reindex" else []
    assert write_index(cli, source, index, SPEC, *flags)["shards_read"] == (4 if flags else 1)
    forget(cli)
    assert exported(cli, source, SPEC) == (truth(cli, source, SPEC), "")


@pytest.mark.parametrize("offset", [14, 9], ids=["payload", "length"])
def test_damage_is_carried_and_its_mending_noticed(cli: Cli, source: Path, offset: int) -> None:
    shard = write_shards(source) / "part-2.tfrecord"
    place = struct.unpack_from("<Q", shard.read_bytes())[0] + 16 + offset  # in the second record
    flip(shard, place)
    expected = exported(cli, source, SKIPPING)
    write_index(cli, source, source / "feedfs-index", SKIPPING)
    forget(cli)
    write_index(cli, source, cli.scratch / "again", SKIPPING, "--index", cli.scratch / "none")
    assert files_of(cli.scratch / "again") == files_of(source / "feedfs-index")
    forget(cli)
    assert exported(cli, source, SKIPPING) == expected

    flip(shard, place)
    batches, warnings = exported(cli, source, SKIPPING)
    assert batches == truth(cli, source, SKIPPING) != expected[0]
    assert "is stale" in warnings
    assert warnings.endswith("part-2.tfrecord\n")


@pytest.mark.parametrize("indexed_for", [PLAIN, SKIPPING], ids=["no table", "table"])
def test_later_damage_is_never_skipped(cli: Cli, source: Path, indexed_for: Spec) -> None:
    index = cli.scratch / "index"
    write_index(cli, write_shards(source), index, indexed_for)
    sound = truth(cli, source, SKIPPING)
    flip(source / "part-2.tfrecord", 14)
    for _ in "without an index of its own", "with one":
        message = cli.refusal(source, SKIPPING, "--index", index)
        assert "fails its checksum" in message
        assert "is stale" in message
        assert "skips 1 bad record" in exported(cli, source, SKIPPING)[1]
    flip(source / "part-2.tfrecord", 14)
    assert exported(cli, source, SKIPPING, "--index", index) == (sound, "")


def test_origins_and_an_unwritable_cache_folder(cli: Cli, source: Path) -> None:
    write_shard(write_shards(source), 4, compression="gzip")
    name = "all/epoch-0/00000011.origins.json"
    expected = truth(cli, source, SPEC), (cli.mount(source, PLAIN) / name).read_text()
    write_index(cli, source, source / "feedfs-index", SPEC)
    (cli.scratch / "file").touch()
    flags = "--cache-dir", cli.scratch / "file/cache"
    batches, warnings = exported(cli, source, SPEC, *flags)
    assert (batches, (cli.mount(source, PLAIN, *flags) / name).read_text()) == expected
    assert "portable" not in warnings.replace(str(cli.scratch), "")


def test_python_takes_an_index(cli: Cli, source: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    write_index(cli, write_shards(source), cli.scratch / "index", PLAIN)
    forget(cli)
    change_at_same_size(source, "plain")
    monkeypatch.chdir(cli.scratch)
    with feedfs.Loader.from_source(source, spec=PLAIN, index="index") as loader:
        assert next(iter(loader))["id"].tolist() == list(range(16))
        with pytest.raises(feedfs.ReadError, match="is stale"):
            list(loader)


def test_refusals(cli: Cli, source: Path) -> None:
    write_shards(source)
    for folder in source, source / "index":
        assert "must be named feedfs-index" in cli.run("index", source, folder, status=2).stderr
    assert "local path" in cli.run("index", source, "s3://bucket/index", status=2).stderr
    assert "cannot use the portable index" in cli.refusal(source, PLAIN, "--index", cli.scratch / "none")
    cli.run("index", source, source / "feedfs-index", *cli.spec_flags({"tensors": 3}), status=2)
    assert len(list(source.iterdir())) == 4

    index = source / "feedfs-index"
    (source / "broken.tfrecord").write_text("<html>")
    spec = cli.spec_flags({**PLAIN, "files": "part-*"})
    assert "only the spec's shards" in cli.run("index", source, index, *spec).stderr
    (source / "broken.tfrecord").unlink()
    catalog = (index / "catalog.idx").read_bytes()
    (index / "catalog.idx").write_bytes(catalog[:8] + struct.pack("<Q", 2) + catalog[16:])
    assert "needs a newer feedfs" in cli.refusal(source, PLAIN, "--index", index)
    batches, warnings = exported(cli, source, PLAIN)
    assert batches == truth(cli, source, PLAIN)
    assert "passed over: it has version 2" in warnings


def test_a_run_that_fails_midway_leaves_the_old_index(cli: Cli, source: Path) -> None:
    index = write_shards(source) / "feedfs-index"
    write_index(cli, source, index, SPEC)
    before = files_of(index)
    write_shard(source, 1, records=50)
    done = subprocess.run(
        [PROGRAM, "index", source, index, *cli.spec_flags(SPEC)],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400)),
        check=False,
    )
    assert done.returncode == 1
    assert b"cannot write" in done.stderr
    assert before.items() < files_of(index).items()


def mutated(data: bytes, dice: random.Random, start: int = 0) -> bytes:
    at = dice.randrange(start, len(data))
    if dice.random() < 0.5:
        return data[:at] + bytes([data[at] ^ 1 << dice.randrange(8)]) + data[at + 1 :]
    at -= at % 4
    number = dice.choice([0, 1, 41, 255, 2**16, 2**31, 2**32 - 1, 2**63, 2**64 - 1])
    return (data[:at] + struct.pack("<Q", number)[: dice.choice([4, 8])] + data[at + 8 :]).ljust(len(data))[
        : len(data)
    ]


@pytest.fixture(scope="module")
def indexed(module_cli: Cli) -> tuple[Path, dict[str, bytes], Any]:
    """A source, the files of its index, and its batches."""
    source = write_shards(module_cli.scratch / "source")
    write_shard(source, 2, compression="gzip")
    write_index(module_cli, source, module_cli.scratch / "index", SPEC)
    return source, files_of(module_cli.scratch / "index"), truth(module_cli, source, SPEC)


def lay_out(cli: Cli, files: dict[str, bytes]) -> Path:
    index = cli.scratch / "index"
    shutil.rmtree(index, ignore_errors=True)
    index.mkdir()
    for name, data in files.items():
        (index / name).write_bytes(data)
    forget(cli)
    return index


def test_a_damaged_file_only_costs_reading(cli: Cli, indexed: Any) -> None:
    source, files, expected = indexed
    dice = random.Random(0)
    for name, data in sorted(files.items())[-3:]:
        flipped = data[:-9] + bytes([data[-9] ^ 4]) + data[-8:]
        for damaged in flipped, data[: dice.randrange(len(data))]:
            index = lay_out(cli, files | {name: damaged})
            if name == "catalog.idx":
                assert "catalog.idx is damaged" in cli.refusal(source, SPEC, "--index", index)
            else:
                batches, warnings = exported(cli, source, SPEC, "--index", index)
                assert batches == expected
                assert ("passed over" in warnings) == name.endswith(".tables.idx")
        write_index(cli, source, index, SPEC)
        assert files_of(index) == files
    index = lay_out(cli, {"catalog.idx": files["catalog.idx"]})
    assert exported(cli, source, SPEC, "--index", index)[0] == expected


@pytest.mark.parametrize("part", ["catalog", "tables"])
def test_crafted_numbers(cli: Cli, indexed: Any, part: str) -> None:
    """The checksums are mended. A table can then say that a record is filtered out, and nobody can tell."""
    source, files, expected = indexed
    tables = next(data for name, data in files.items() if name.endswith(".tables.idx"))
    out, spec, statuses = cli.scratch / "out", cli.spec_flags(SPEC), set()
    replace_tables(lay_out(cli, files), tables)
    assert files_of(cli.scratch / "index") == files
    for seed in range(int(os.environ.get("PORTABLE_SEEDS", "16"))):
        dice, index = random.Random(seed), lay_out(cli, files)
        if part == "catalog":
            catalog = files["catalog.idx"]
            end = HEADER_BYTES + 4 * (FACTS_BYTES + len("part-0.tfrecord") + 2) if seed % 4 else len(catalog)
            (index / "catalog.idx").write_bytes(sealed(mutated(catalog[:end], dice, 24) + catalog[end:]))
        else:
            replace_tables(index, mutated(tables, dice))
        shutil.rmtree(out, ignore_errors=True)
        done = cli.run("export", source, out, *spec, "--index", index, "--memory", "512M", status=None)
        statuses.add(done.returncode)
        assert done.returncode in (0, 1, 2), f"seed {seed}: {done.stderr}"
        assert "Sanitizer" not in done.stderr
        if part == "catalog":
            written = {name: data for name, data in files_of(out).items() if name.endswith(".safetensors")}
            assert written.items() <= expected.items(), f"seed {seed}"
            assert done.returncode or files_of(out) == expected, f"seed {seed}"
    assert 0 in statuses


@pytest.mark.parametrize(
    "offset", [8, 32, 44, 48, 52], ids=["kept", "total length", "row size", "left out", "column's place"]
)
def test_an_impossible_record_table_is_a_miss(cli: Cli, indexed: Any, offset: int) -> None:
    source, files, expected = indexed
    tables = bytearray(next(data for name, data in files.items() if name.endswith(".tables.idx")))
    catalog, start = files["catalog.idx"], 0
    for _, size in struct.iter_unpack("<16sQ", catalog[-24 * struct.unpack_from("<Q", catalog, 32)[0] :]):
        if tables[start : start + 8] == struct.pack("<Q", size):  # as only a record table starts
            struct.pack_into("<I", tables, start + offset, 2**31)
        start += size
    index = lay_out(cli, files)
    replace_tables(index, bytes(tables))
    assert exported(cli, source, SPEC, "--index", index) == (expected, "")
    assert len(list((cli.cache / "v1/tables").iterdir())) == 8
