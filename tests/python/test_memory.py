"""--memory is a bound: work is throttled, tables are evicted, and what cannot fit is refused."""

import errno
import functools
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image

from support.batch import batch_files, epoch_rows, read_batch
from support.cli import Cli, stats
from support.client import eventually
from support.media import encode, noise
from support.peak import MIB, SANITIZED, bounded_mount, named_minimum, run_bounded
from support.tfrecord import example, frame, write_examples

CROP = {"random_resized_crop": {"size": [32, 32]}}
PICTURES = {"batch_size": 4, "tensors": {"x": {"steps": ["decode_image", CROP]}}}
HEAVY = pytest.mark.skipif(SANITIZED, reason="slow under a sanitizer, where no peak can be measured")
FIRST_BATCH = "epoch-0/00000000.safetensors"


@functools.cache
def picture(kind: str, width: int, height: int) -> bytes:
    """Blocks of noise, which make a small file."""
    image = Image.fromarray(noise(24, 32, 3)).resize((width, height), Image.Resampling.NEAREST)
    options: dict[str, Any] = {"progressive": True, "lossless": True, "method": 0, "compress_level": 1}
    return encode(image, kind, **options)


def write_runs(source: Path, *runs: tuple[list[dict[str, Any]], int], shards: int = 1) -> None:
    """Each shard holds each run's rows, as many times as the run says."""
    data = b"".join(frame(map(example, rows)) * times for rows, times in runs)
    for shard in range(shards):
        (source / f"{shard}.tfrecord").write_bytes(data)


def files_of(folder: Path) -> list[bytes]:
    return [path.read_bytes() for path in batch_files(folder / "epoch-0")]


def export(cli: Cli, source: Path, spec: Any, memory: int, *flags: object) -> list[bytes]:
    out = cli.scratch / f"out-{memory}"
    run_bounded(memory, "export", source, out, *cli.spec_flags(spec), *flags)
    return files_of(out / "all")


def unthrottled(cli: Cli, source: Path, spec: Any) -> list[bytes]:
    return files_of(cli.export(source, spec, "--no-cache", "--threads", 2) / "all")


def minimum_of(cli: Cli, source: Path, spec: Any, memory: int, cause: str) -> int:
    message = run_bounded(memory, "export", source, cli.scratch / "refused", *cli.spec_flags(spec), status=1)
    assert cause in message
    return named_minimum(message)


@HEAVY
@pytest.mark.parametrize(
    ("kind", "width", "height"), [("PNG", 4000, 3000), ("JPEG", 2400, 2000), ("WEBP", 2400, 2000)]
)
def test_large_pictures_take_turns(cli: Cli, source: Path, kind: str, width: int, height: int) -> None:
    write_runs(source, ([{"x": picture(kind, width, height)}], 8))
    assert export(cli, source, PICTURES, 100 * MIB, "--threads", 8) == unthrottled(cli, source, PICTURES)


def test_turns_are_taken_in_checking_and_warming(cli: Cli, source: Path) -> None:
    write_runs(source, ([{"x": picture("PNG", 3000, 2000)}], 1), shards=8)
    spec = {**PICTURES, "on_error": "skip"}
    flags = [*cli.spec_flags(spec), "--threads", 8]
    run_bounded(80 * MIB, "check", source, *flags)
    run_bounded(80 * MIB, "warm", source, *flags)
    with bounded_mount(cli, source, spec, 80 * MIB, "--threads", 8) as root:
        assert len(epoch_rows(root / "all/epoch-0", "x")) == 8
        assert stats(root)["records_decoded"] == 0


@HEAVY
def test_idle_workers_give_way_to_one_huge_picture(cli: Cli, source: Path) -> None:
    photo, huge = {"x": picture("PNG", 1600, 1200)}, {"x": picture("PNG", 5000, 4000)}
    write_runs(source, ([photo], 15), ([huge], 1))
    with bounded_mount(cli, source, PICTURES, 100 * MIB, "--threads", 8, "--no-cache") as root:
        assert files_of(root / "all") == unthrottled(cli, source, PICTURES)
        assert eventually(lambda: 0 < (now := stats(root)["memory"])["scratch"] < now["used"])


def test_a_picture_that_cannot_fit_is_refused_but_never_skipped(cli: Cli, source: Path) -> None:
    write_runs(source, ([{"x": picture("PNG", 32, 32)}], 11), ([{"x": picture("PNG", 4000, 3000)}], 1))
    with bounded_mount(cli, source, PICTURES, 24 * MIB) as root:
        with pytest.raises(OSError, match=rf"Errno {errno.ENOMEM}\]"):
            (root / "all/epoch-0/00000002.safetensors").read_bytes()
        assert "0.tfrecord: record 11 at byte" in (root / "errors.log").read_text()
        assert named_minimum((root / "errors.log").read_text()) > 24 * MIB
        assert len(read_batch(root / "all" / FIRST_BATCH).rows("x")) == 4
    spec = {**PICTURES, "on_error": "skip", "max_skipped": 0.5}
    minimum = minimum_of(cli, source, spec, 24 * MIB, "record 11 at byte")
    assert export(cli, source, spec, minimum) == unthrottled(cli, source, PICTURES)


@HEAVY
def test_without_a_cache_a_picture_gets_what_prefetching_does_not_use(cli: Cli, source: Path) -> None:
    write_runs(source, ([{"x": picture("PNG", 32, 32)}], 11), ([{"x": picture("PNG", 4000, 3000)}], 1))
    steps = ["decode_image", {"random_resized_crop": {"size": [224, 224]}}]
    spec = {"batch_size": 4, "tensors": {"x": {"steps": steps}}}
    flags = ["--no-cache", "--threads", 2]
    assert export(cli, source, spec, 80 * MIB, *flags) == unthrottled(cli, source, spec)


def test_compressed_tensors_take_turns(cli: Cli, source: Path) -> None:
    small, large = ({"x": zlib.compress(bytes(range(256)) * 12 * rows, 1)} for rows in (32, 8000))
    write_runs(source, ([small], 12), ([large], 12))
    steps = ["inflate", {"decode_raw": {"dtype": "uint8", "shape": [-1, 1024, 3]}}, CROP]
    spec = {"batch_size": 12, "tensors": {"x": {"steps": steps}}}
    assert export(cli, source, spec, 80 * MIB, "--threads", 8) == unthrottled(cli, source, spec)


def test_large_records_take_turns_without_a_spec(cli: Cli, source: Path) -> None:
    write_runs(source, ([{"x": 1}], 16), ([{"x": 2, "unused": bytes(16 * MIB)}], 1), shards=8)
    run_bounded(64 * MIB, "infer", source, "--threads", 8)
    spec = {"batch_size": 17, "tensors": {"x": {}}}
    assert export(cli, source, spec, 64 * MIB, "--threads", 8) == unthrottled(cli, source, spec)


@HEAVY
def test_a_large_record_that_was_left_out_does_not_cost_a_seed_its_name(cli: Cli, source: Path) -> None:
    kept, left_out = {"x": [1]}, {"x": [1, 2], "unused": bytes(48 * MIB)}
    write_runs(source, ([kept], 20), ([left_out], 1), ([kept], 20))
    spec = {
        "batch_size": 4,
        "filter": [{"tensor": "x", "max_length": 1}],
        "tensors": {"x": {"shape": [-1]}},
    }
    root = cli.mount(source, spec, "--memory", "64M", "--threads", 6)
    assert len(read_batch(root / "all@seed=1" / FIRST_BATCH).rows("x")) == 4


def test_a_batch_size_in_a_path_is_checked_as_the_flag_is(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"x": [1.0] * 256}] * 10)
    spec = {"batch_size": 4, "last_batch": "pad", "tensors": {"x": {"shape": [256]}}}
    minimum = named_minimum(cli.refusal(source, spec, "--memory", "64M", "--batch-size", 40000, status=2))
    with bounded_mount(cli, source, spec, 64 * MIB) as root:
        for size in (40000, 400000):
            with pytest.raises(OSError, match=rf"Errno {errno.ENOMEM}\]"):
                (root / f"all@batch_size={size}" / FIRST_BATCH).read_bytes()
        line = (root / "errors.log").read_text().splitlines()[0]
        assert line.startswith("all@batch_size=40000: ")
        assert named_minimum(line) == minimum
    with bounded_mount(cli, source, spec, minimum) as root:
        assert (root / "all@batch_size=40000" / FIRST_BATCH).read_bytes()[-1:] == b"\0"


@HEAVY
@pytest.mark.parametrize(
    "keys",
    [{"balance": "y"}, {"pack": {"length": 8, "whole": True}}, {"bucket": {"by": "x", "max_values": 99}}],
)
def test_a_table_of_rows_that_cannot_fit_is_refused(cli: Cli, source: Path, keys: dict[str, Any]) -> None:
    write_runs(source, ([{"x": [1] * n, "y": n % 2} for n in (1, 2, 3)], 100_000))
    for shard in range(1, 20):
        (source / f"{shard}.tfrecord").hardlink_to(source / "0.tfrecord")
    spec = {"shuffle": True, "tensors": {"x": {"shape": [-1]}, "y": {"output": False}}, **keys}
    minimum = minimum_of(cli, source, spec, 30 * MIB, "the table of the rows' order")
    with bounded_mount(cli, source, spec, minimum) as root:
        assert read_batch(root / "all" / FIRST_BATCH).rows("x")


def test_batches_far_larger_than_the_first_are_not_piled_up(cli: Cli, source: Path) -> None:
    short, long = {"x": [1]}, {"x": [1] * 100_000}
    write_runs(source, ([short], 20 * 50), ([long, *[short] * 19], 8))
    spec = {"batch_size": 20, "tensors": {"x": {"shape": [-1], "pad": True}}}
    sizes = []
    with bounded_mount(cli, source, spec, 48 * MIB, "--threads", 8) as root:
        for path in batch_files(root / "all/epoch-0"):
            sizes.append(len(path.read_bytes()))
            assert eventually(lambda: not stats(root)["open_batches"])  # a held batch is outside the bound
    assert sum(size > 15 * MIB for size in sizes) == 8
    minimum = minimum_of(cli, source, spec, 16 * MIB, "the batch needs at least 16 MiB")
    with bounded_mount(cli, source, spec, minimum) as root:
        assert len((root / "all/epoch-0/00000050.safetensors").read_bytes()) == sizes[50]


@HEAVY
@pytest.mark.parametrize("order", [{"bucket": {"by": "x", "window": 100}}, {"pack": {"length": 16}}])
def test_order_tables_are_evicted_and_made_again(cli: Cli, source: Path, order: dict[str, Any]) -> None:
    write_runs(source, ([{"x": [1]}, {"x": [1, 2]}], 100_000))
    spec = {"batch_size": 2048, "shuffle": True, "tensors": {"x": {"shape": [-1]}}, **order}
    with bounded_mount(cli, source, spec, 32 * MIB, "--threads", 2) as root:
        first = (root / "all@seed=1" / FIRST_BATCH).read_bytes()
        before = stats(root)["memory"]["tables"]
        names = [f"all@seed={n // 4}/epoch-{n % 4}/00000001.safetensors" for n in range(8, 56)]
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(lambda name: (root / name).read_bytes(), names))
        assert (root / "all@seed=1" / FIRST_BATCH).read_bytes() == first
        assert before < stats(root)["memory"]["tables"] < 6 * MIB


def test_ample_memory_keeps_the_tables_of_a_larger_batch_size(cli: Cli, source: Path) -> None:
    write_runs(source, ([{"x": [1]}, {"x": [1, 2]}], 10_000))
    spec = {"batch_size": 1, "shuffle": True, "bucket": {"by": "x"}, "tensors": {"x": {"shape": [-1]}}}
    root = cli.mount(source, spec, "--memory", "256M", "--threads", 2)
    for seed in range(8):
        assert (root / f"all@batch_size=400,seed={seed}").is_dir()
    assert stats(root)["memory"]["tables"] > 8 * 20_000 * 8


def test_a_bucket_window_is_sorted_by_long_lengths_too(cli: Cli, source: Path) -> None:
    lengths = [int(length) for length in np.random.default_rng(0).choice([0, 1, 255, 256, 65536, 65537], 40)]
    write_examples(source / "a.tfrecord", [{"x": bytes(n), "id": i} for i, n in enumerate(lengths)])
    tensors = {"x": {"steps": [{"decode_raw": {"dtype": "uint8", "shape": [-1]}}]}, "id": {}}
    spec = {"batch_size": 40, "bucket": {"by": "x", "window": 2}, "tensors": tensors}
    assert epoch_rows(cli.export(source, spec) / "all/epoch-0", "id") == sorted(
        range(40), key=lambda i: lengths[i]
    )


@HEAVY
def test_a_bucket_window_that_cannot_fit_is_refused(cli: Cli, source: Path) -> None:
    write_runs(source, ([{"x": [1]}, {"x": [1, 2]}], 600_000))
    spec = {"batch_size": 65536, "bucket": {"by": "x", "window": 100}, "tensors": {"x": {"shape": [-1]}}}
    minimum = minimum_of(cli, source, spec, 16 * MIB, "sorting a bucket window")
    with bounded_mount(cli, source, spec, minimum) as root:
        assert (root / "all" / FIRST_BATCH).stat().st_size > 65536 * 8


@HEAVY
def test_readers_of_uneven_batches_get_the_same_bytes_in_the_least_memory(cli: Cli, source: Path) -> None:
    lengths = np.random.default_rng(0).choice([1, 1000, 30_000], 400, p=[0.9, 0.07, 0.03])
    write_runs(source, ([{"x": [1]}], 10), ([{"x": [n % 100] * n} for n in map(int, lengths)], 1))
    spec = {"batch_size": 10, "tensors": {"x": {"shape": [-1], "pad": True}}}
    ample = cli.mount(source, spec, "--threads", 2)
    least = named_minimum(cli.refusal(source, spec, "--memory", "1K", "--threads", 3, status=2))
    root = cli.mount(source, spec, "--memory", least, "--threads", 3)

    def read(reader: int) -> bool:
        paths = batch_files(root / f"all/epoch-{reader // 2}")[:: 1 + reader % 3]
        return all(path.read_bytes() == (ample / path.relative_to(root)).read_bytes() for path in paths)

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(read, range(12)))


NAMES = [f"f{number}" for number in range(1000)]
WIDE = {"batch_size": 16, "tensors": {name: {"shape": [-1], "optional": True} for name in NAMES}}


@HEAVY
def test_a_thousand_ragged_features_are_indexed_in_little_memory(cli: Cli, source: Path) -> None:
    write_runs(source, ([{name: [1] for name in NAMES}], 1), ([{"f0": [1]}, {"f7": [1, 2]}], 12_000))
    with bounded_mount(cli, source, WIDE, 80 * MIB, "--threads", 2) as root:
        assert [list(row) for row in read_batch(root / "all" / FIRST_BATCH).rows("f7")[:3]] == [
            [1],
            [],
            [1, 2],
        ]


@HEAVY
def test_lengths_that_cannot_fit_are_refused_also_from_the_cache(cli: Cli, source: Path) -> None:
    write_runs(source, ([{name: [1] for name in NAMES}], 1), ([{"f0": [1]}], 50_000))
    minimum = minimum_of(
        cli, source, WIDE, 16 * MIB, "the table of the records' lengths needs at least 48 MiB"
    )
    with bounded_mount(cli, source, WIDE, minimum) as root:
        assert stats(root)["memory"]["tables"] > 47 * MIB
    assert minimum_of(cli, source, WIDE, 16 * MIB, "the table of the records' lengths") > 16 * MIB
