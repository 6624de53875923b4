"""A cold open reads its data once, and learns just what a pass for each stage would."""

import random
import resource
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from support.cli import PROGRAM, Cli, Spec
from support.peak import MIB, run_bounded
from support.slow import SlowSource, slow_source
from support.tfrecord import example, frame, write_examples, write_records

Row = Mapping[str, Any]
ONCE = 1.15  # of the data; telling what a file is, and the first records, take a little

RAGGED = {"id": {}, "tokens": {"shape": [-1]}}
VIEWS = {
    "tensors": RAGGED,
    "views": {
        "short": {"filter": [{"tensor": "tokens", "max_length": 4}]},
        "part": {"files": "*0-of-*", "split": {"range": [0, 0.5]}, "on_error": "skip"},
        "classes": {"balance": {"by": "label"}, "tensors": {"label": {}}},
        "both": {"mix": {"short": 1, "same": 1}},
        "same": {},
    },
}
UNSEEN = {"tensors": {**RAGGED, "weight": {"optional": True, "default": 1.0}}}


def rows(count: int, filler: int, seed: int = 0) -> Iterator[Row]:
    dice = random.Random(seed)
    for i in range(count):
        tokens = list(range(dice.randint(1, 9)))
        yield {"id": seed * count + i, "label": i % 3, "tokens": tokens, "filler": b"x" * filler}


def write_set(folder: Path, shards: int, count: int, filler: int) -> None:
    for shard in range(shards):
        write_examples(folder / f"train-{shard:05}-of-{shards:05}", rows(count, filler, shard))


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def open_once(cli: Cli, source: Path, spec: Spec, cache: Path, *flags: object) -> dict[str, str]:
    """What a mount says of itself."""
    root = cli.mount(source, spec, "--cache-dir", cache, "--no-cache", *flags)
    said = [root / "spec.yaml", root / "errors.log", *root.glob("*/info.json")]
    assert len(said) > 2
    documents = {str(file.relative_to(root)): file.read_text() for file in said}
    documents["errors.log"] = "\n".join(
        line.split(" ", 1)[1] for line in documents["errors.log"].splitlines()
    )
    cli.unmount(root)
    return documents


def tables(cache: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in cache.glob("v1/tables/*")}


def passes(cli: Cli, slow: SlowSource, spec: Spec, *flags: object) -> float:
    """How many times a cold open reads the data. It must end up where one does that finds only indexes."""
    cold, staged = cli.scratch / "cold", cli.scratch / "staged"
    slow.forget()
    said = open_once(cli, slow.path, spec, cold, "--threads", 3, *flags)
    read = slow.reads().size
    shutil.copytree(cold, staged, ignore=shutil.ignore_patterns("tables"))
    assert open_once(cli, slow.path, spec, staged, *flags) == said
    assert tables(staged)
    assert tables(staged).items() <= tables(cold).items()
    return read / size_of(slow.path)


@pytest.fixture
def slow(source: Path, tmp_path: Path) -> Iterator[SlowSource]:
    with slow_source(source, tmp_path / "slow", delay_ms=0, direct=True) as slow:
        yield slow


@pytest.fixture(
    scope="module",
    params=[(3, 2000, 2000), (2, 60, 200_000), (1, 9000, 4000)],
    ids=["small records", "large records", "one shard of several parts"],
)
def shared(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[SlowSource]:
    folder = tmp_path_factory.mktemp("shards")
    write_set(folder, *request.param)
    with slow_source(folder, tmp_path_factory.mktemp("slow"), delay_ms=0, direct=True) as slow:
        yield slow


@pytest.mark.parametrize("spec", [{"tensors": RAGGED}, None], ids=["given", "inferred"])
def test_one_pass(cli: Cli, shared: SlowSource, spec: Spec) -> None:
    assert 1 <= passes(cli, shared, spec) < ONCE


@pytest.mark.parametrize("spec", [VIEWS, UNSEEN, None], ids=["views", "absent feature", "inferred"])
def test_one_pass_in_little_memory(cli: Cli, source: Path, slow: SlowSource, spec: Spec) -> None:
    write_set(source, 2, 5000, 4000)
    assert passes(cli, slow, spec, "--memory", "32M", "--batch-size", 8) < ONCE


def test_views_that_wait_for_a_feature_share_their_memory(cli: Cli, source: Path) -> None:
    write_set(source, 1, 1, 3 * MIB)
    spec = {**UNSEEN, "views": {f"v{number}": {} for number in range(40)}}
    run_bounded(64 * MIB, "warm", source, *cli.spec_flags(spec), "--no-cache", "--threads", 2)


def test_scans_take_turns_for_descriptors(cli: Cli, source: Path) -> None:
    data = frame(map(example, rows(100, 0))) * 200
    for shard in range(16):
        (source / f"{shard}.tfrecord").write_bytes(data)
    subprocess.run(
        [PROGRAM, "warm", source, *cli.spec_flags({"tensors": RAGGED}), "--no-cache", "--threads", "16"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)),
        check=True,
    )


def test_processes_that_start_together_share_the_pass(cli: Cli, source: Path, slow: SlowSource) -> None:
    write_set(source, 6, 1000, 4000)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: cli.mount(slow.path, None, "--threads", 1, "--no-cache"), range(3)))
    assert slow.reads().size < 1.5 * size_of(source)


def test_bad_records(cli: Cli, source: Path, slow: SlowSource) -> None:
    records = [example({**row, "id": [1, 2]} if row["id"] % 500 == 77 else row) for row in rows(4000, 2000)]
    records[1500] = b"\xff" * 9
    data = bytearray(frame(records))
    data[len(frame(records[:30])) + 100] ^= 1
    (source / "a.tfrecord").write_bytes(data[:-5])
    assert passes(cli, slow, {"tensors": RAGGED, "on_error": "skip"}) < ONCE


def test_a_source_without_records_is_named(cli: Cli, source: Path) -> None:
    (source / "a.tfrecord").touch()
    assert f"{source} holds no records" in cli.refusal(source, None)


def test_compressed_shards(cli: Cli, source: Path, slow: SlowSource) -> None:
    for shard in range(2):
        write_examples(source / f"{shard}.tfrecord.gz", rows(1500, 2000, shard), "gzip")
    passes(cli, slow, None)


def test_records_that_are_there_twice_are_noticed(cli: Cli, source: Path, slow: SlowSource) -> None:
    records = [example(row) for row in rows(2000, 3000)]
    write_records(source / "a.tfrecord", records)
    write_records(source / "b.tfrecord", reversed(records))
    assert passes(cli, slow, None) < ONCE
    assert "serves records twice" in cli.run("infer", slow.path, "--cache-dir", cli.scratch / "cold").stdout


def test_sizes_and_files_that_no_step_reads(cli: Cli, source: Path, slow: SlowSource) -> None:
    def row(i: int) -> Row:
        side = 1 + i % 7
        clip = b"\0\0\0\x18ftypmp42" + bytes(3000)
        return {"height": side, "width": 5, "values": [0.5] * side * 5, "clip": clip}

    write_examples(source / "a.tfrecord", map(row, range(2000)))
    assert passes(cli, slow, None) < 1.5


LATE: dict[str, tuple[Callable[[int], Row], Spec]] = {
    "a length that varies": (lambda i: {"pair": [1, 2, 3] if i == 1900 else [1, 2]}, None),
    "a feature, inferred": (lambda i: {"rare": [1, 2]} if i >= 1900 else {}, None),
    "a feature, given": (
        lambda i: {"rare": [1.5, 2.5]} if i >= 1900 else {},
        {"tensors": {"rare": {"shape": [-1]}}},
    ),
    "a record's number": (
        lambda _: {},
        {"tensors": {"at": {"from": "@record"}}, "filter": [{"tensor": "at", "min": 2100}]},
    ),
}


@pytest.mark.parametrize("case", LATE)
def test_what_the_first_records_do_not_tell(cli: Cli, source: Path, slow: SlowSource, case: str) -> None:
    more, spec = LATE[case]
    for shard in range(2):
        all_rows = ({**row, **more(i)} for i, row in enumerate(rows(2000, 1000, shard)))
        write_examples(source / f"train-{shard:05}-of-00002", all_rows)
    passes(cli, slow, spec)


@pytest.mark.parametrize("start", ["<?xml", " <svg>", "P1 1 1\n1", "someftypavif", "x" * 257 + "ustar"])
def test_a_text_that_starts_as_a_file_does(cli: Cli, source: Path, slow: SlowSource, start: str) -> None:
    """Texts count as files if they come among a shard's first, and else they do not."""
    for shard, plain in enumerate([10, 100]):
        notes = ({"note": ("" if i < plain else start).ljust(20, "a")} for i in range(600))
        write_examples(source / f"train-{shard:05}-of-00002", notes)
    passes(cli, slow, None)


def test_later_shards_profit_from_what_an_early_one_told(cli: Cli, source: Path, slow: SlowSource) -> None:
    for shard in range(20):
        all_rows = ({**row, "pair": [1] * (3 if row["id"] == 1190 else 2)} for row in rows(1200, 1200, shard))
        write_examples(source / f"train-{shard:05}-of-00020", all_rows)
    cli.mount(slow.path, None, "--threads", 1, "--no-cache")
    assert slow.reads().size < 1.3 * size_of(source)


def test_payloads_are_skipped_if_no_view_needs_them(cli: Cli, source: Path, slow: SlowSource) -> None:
    write_set(source, 1, 60, 600_000)
    cli.mount(slow.path, {"tensors": {"id": {}}}, "--no-cache")
    assert slow.reads().size < 0.3 * size_of(source)
