"""The sample cache through real mounts: what it saves, and what it may use."""

import json
import os
import re
import stat
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support.batch import batch_files, epoch_rows
from support.cached import SAMPLE_BYTES, epoch_digest, picture_spec, write_pictures
from support.cli import PROGRAM, Cli, stats
from support.tfrecord import write_examples

RECORDS = 320
SPEC = picture_spec()


@pytest.fixture(scope="module")
def pictures(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_pictures(tmp_path_factory.mktemp("pictures"), RECORDS)


@pytest.fixture(scope="module")
def many_pictures(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_pictures(tmp_path_factory.mktemp("many"), 2000)


def warm(cli: Cli, source: Path, *flags: object, spec: dict[str, Any] = SPEC) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(
        cli.run("warm", source, "--json", *cli.spec_flags(spec), *flags).stdout
    )
    return report


def sample_bytes(cli: Cli) -> int:
    return sum(path.stat().st_size for path in cli.cache.glob("v1/samples/*/*"))


@contextmanager
def foreground_mount(cli: Cli, source: Path, *flags: object) -> Iterator[tuple[Path, int]]:
    """The mount point and the daemon's process id."""
    root = cli.scratch / "foreground"
    root.mkdir()
    with subprocess.Popen(
        [PROGRAM, "mount", "-f", source, root, *cli.spec_flags(SPEC), *map(str, flags)]
    ) as daemon:
        try:
            while not (root / "all").exists():
                assert daemon.poll() is None
                time.sleep(0.01)
            yield root, daemon.pid
        finally:
            daemon.terminate()


def test_after_warm_another_seed_and_batch_size_decode_nothing(cli: Cli, pictures: Path) -> None:
    report = warm(cli, pictures)
    assert (report["records"], report["cached"], report["decoded"]) == (RECORDS,) * 3
    flags = ["--seed", 7, "--batch-size", 50]
    cached, plain = cli.mount(pictures, SPEC, *flags), cli.mount(pictures, SPEC, *flags, "--no-cache")
    assert epoch_digest(cached) == epoch_digest(plain)
    assert stats(cached)["records_decoded"] == 0
    assert stats(cached)["cache_hits"] >= RECORDS
    assert stats(plain)["records_decoded"] >= RECORDS
    assert stats(plain)["cache_hits"] == 0


def test_a_mount_leaves_its_samples_for_the_next(cli: Cli, pictures: Path) -> None:
    first = cli.mount(pictures, SPEC)
    epoch_digest(first)
    cli.unmount(first)
    other_mean = picture_spec(mean=3.0)
    second = cli.mount(pictures, other_mean)
    assert epoch_digest(second) == epoch_digest(cli.mount(pictures, other_mean, "--no-cache"))
    assert stats(second)["records_decoded"] == 0


def test_other_fixed_steps_get_other_samples(cli: Cli, pictures: Path) -> None:
    warm(cli, pictures)
    spec = picture_spec()
    spec["tensors"]["image"]["steps"][0] = {"decode_image": {"channels": 3, "dct": "fast"}}
    root = cli.mount(pictures, spec)
    assert epoch_digest(root) == epoch_digest(cli.mount(pictures, spec, "--no-cache"))
    assert stats(root)["records_decoded"] == RECORDS


def write_raw_arrays(source: Path) -> dict[str, Any]:
    write_examples(source / "a.tfrecord", ({"x": os.urandom(200_000)} for _ in range(8)))
    return {"tensors": {"x": {"steps": [{"decode_raw": {"dtype": "uint8", "shape": [200_000]}}]}}}


def test_large_raw_arrays_stay_in_memory_from_their_second_reading(cli: Cli, source: Path) -> None:
    spec = write_raw_arrays(source) | {"shuffle": True}
    plain, root = cli.mount(source, spec, "--no-cache"), cli.mount(source, spec, "--threads", 1)
    for epoch in range(5):
        assert epoch_digest(root, epoch) == epoch_digest(plain, epoch)
    assert stats(root)["records_decoded"] == 2 * 8
    cli.unmount(root)
    assert sample_bytes(cli) == 0


def test_large_raw_arrays_reach_the_disk_only_on_request(cli: Cli, source: Path) -> None:
    spec = write_raw_arrays(source)
    expected = epoch_digest(cli.export(source, spec))
    assert sample_bytes(cli) == 0
    assert epoch_digest(cli.export(source, spec, "--cache-size", "1G")) == expected
    assert warm(cli, source, spec=spec)["decoded"] == 0
    cli.run("cache", "prune")
    assert warm(cli, source, spec=spec)["cached"] == 8
    root = cli.mount(source, spec)
    assert epoch_digest(root) == expected
    assert stats(root)["records_decoded"] == 0


def test_eight_trials_decode_each_record_once(cli: Cli, pictures: Path) -> None:
    root = cli.mount(pictures, SPEC, "--threads", 4)
    with ThreadPoolExecutor(8) as trials:
        digests = set(trials.map(lambda seed: epoch_digest(root, view=f"all@seed={seed}"), range(8)))
    assert len(digests) == 8
    assert stats(root)["records_decoded"] == RECORDS


def least_memory(cli: Cli, source: Path, *flags: object) -> int:
    message = cli.refusal(source, SPEC, "--memory", "1K", *flags, status=2)
    found = re.search(r"the minimum is --memory (\d+)M", message)
    assert found, message
    return int(found[1]) << 20


def test_an_impossible_budget_is_refused_with_one_that_works(cli: Cli, pictures: Path) -> None:
    root = cli.mount(pictures, SPEC, "--memory", least_memory(cli, pictures))
    assert epoch_digest(root) == epoch_digest(cli.mount(pictures, SPEC, "--no-cache"))


def test_large_batches_leave_memory_for_the_disk_cache(cli: Cli, pictures: Path) -> None:
    spec = picture_spec()
    spec["batch_size"], spec["tensors"]["image"]["steps"][1] = 160, {"random_crop": {"size": [96, 96]}}
    warm(cli, pictures, spec=spec)
    root = cli.mount(pictures, spec, "--memory", "100M", "--threads", 2)
    epoch_digest(root)
    assert stats(root)["records_decoded"] == 0


def test_room_for_two_fifths_gives_as_many_hits(cli: Cli, many_pictures: Path) -> None:
    room = 2000 * SAMPLE_BYTES * 2 // 5
    memory = least_memory(cli, many_pictures, "--threads", 2)
    root = cli.mount(many_pictures, SPEC, "--cache-size", room, "--memory", memory, "--threads", 2)
    epoch_digest(root)
    for epoch in (1, 2, 3):
        before = stats(root)
        epoch_digest(root, epoch)
        hits, misses = (stats(root)[name] - before[name] for name in ("cache_hits", "cache_misses"))
        assert 0.35 <= hits / (hits + misses) <= 0.6
        assert sample_bytes(cli) <= room
    assert stats(root)["cache"]["disk_full"]


def test_memory_stays_in_budget_on_ten_times_the_data(cli: Cli, source: Path) -> None:
    budget = 32 << 20
    write_pictures(source, 10 * budget // SAMPLE_BYTES)
    with foreground_mount(cli, source, "--memory", budget, "--cache-size", "50M", "--threads", 2) as (
        root,
        pid,
    ):
        if b"san.so" in Path(f"/proc/{pid}/maps").read_bytes() or b"__asan_init" in PROGRAM.read_bytes():
            pytest.skip("a sanitizer has memory of its own")
        for path in batch_files(root / "all/epoch-0"):
            path.read_bytes()
        assert stats(root)["cache"]["memory_full"]
        status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines()[1:])
        peak = int(status["VmHWM"].split()[0]) * 1024
        assert 0 < stats(root)["memory"]["samples"] < peak <= budget * 1.1


@pytest.mark.parametrize("first", [0, 1])
def test_parts_share_out_the_work(cli: Cli, pictures: Path, first: int) -> None:
    with ThreadPoolExecutor(3) as parts:
        reports = list(parts.map(lambda part: warm(cli, pictures, "--part", f"{first + part}/3"), range(3)))
    assert sorted(report["decoded"] for report in reports) == [106, 107, 107]
    again = warm(cli, pictures)
    assert (again["cached"], again["decoded"]) == (RECORDS, 0)


def test_warm_says_what_fits_and_goes_on_with_more_room(cli: Cli, pictures: Path) -> None:
    room = RECORDS * SAMPLE_BYTES // 4
    first = warm(cli, pictures, "--cache-size", room)
    assert RECORDS * 0.23 <= first["cached"] <= RECORDS * 0.25
    assert first["disk_full"]
    assert sample_bytes(cli) <= room
    assert warm(cli, pictures)["decoded"] == RECORDS - first["cached"]


def test_a_rewritten_shard_is_never_stale(cli: Cli, source: Path) -> None:
    shard = source / "a.tfrecord"
    spec: dict[str, Any] = {"tensors": {"x": {}}}
    write_examples(shard, ({"x": i} for i in range(50)))
    assert warm(cli, source, spec=spec)["cached"] == 50
    before = shard.stat()
    write_examples(shard, ({"x": i + 50} for i in range(50)))
    os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert shard.stat().st_size == before.st_size
    assert epoch_rows(cli.mount(source, spec) / "all/epoch-0", "x") == list(range(50, 100))


def test_touched_shards_hit_but_a_damaged_record_is_not_hidden(cli: Cli, source: Path) -> None:
    write_pictures(source, 64)
    warm(cli, source)
    shard = source / "part-0.tfrecord"
    shard.touch()
    root = cli.mount(source, SPEC)
    epoch_digest(root)
    assert stats(root)["records_decoded"] == 0

    data = bytearray(shard.read_bytes())
    data[1000] ^= 1
    shard.write_bytes(data)
    assert "part-0.tfrecord: record 0" in cli.refusal(source, SPEC)


def test_the_cache_is_private(cli: Cli, pictures: Path) -> None:
    warm(cli, pictures)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in [cli.cache, *cli.cache.rglob("*")]}
    assert modes == {0o700, 0o600}


@pytest.mark.parametrize("ending", ["unmount", "idle"])
def test_small_samples_reach_the_disk_after_one_epoch(cli: Cli, source: Path, ending: str) -> None:
    write_examples(source / "a.tfrecord", ({"x": i} for i in range(5000)))
    spec = {"batch_size": 5000, "tensors": {"x": {}}}
    first = cli.mount(source, spec)
    assert epoch_rows(first / "all/epoch-0", "x") == list(range(5000))
    if ending == "unmount":
        cli.unmount(first)
    deadline = time.monotonic() + 60
    while not list(cli.cache.glob("v1/samples/*/*.seg")):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    second = cli.mount(source, spec)
    assert epoch_rows(second / "all/epoch-0", "x") == list(range(5000))
    assert stats(second)["records_decoded"] == 0


@pytest.mark.parametrize("shape", [[2], [-1]])
def test_bytes_read_as_another_dtype_share_no_sample_or_length(
    cli: Cli, source: Path, shape: list[int]
) -> None:
    raw = b"\0\0\x80\xbf\0\0\0\x40"
    write_examples(source / "a.tfrecord", [{"x": raw}])
    dtypes = ["float32", "int32", "uint32"] + ["int16"] * (shape == [-1])
    fingerprints = set()
    for dtype in dtypes:
        tensor = {"steps": [{"decode_raw": {"dtype": dtype, "shape": shape}}], "dtype": "float32"}
        view = cli.export(source, {"tensors": {"x": tensor}}) / "all"
        assert epoch_rows(view / "epoch-0", "x") == [np.frombuffer(raw, dtype).astype(np.float32).tolist()]
        fingerprints.add(json.loads((view / "info.json").read_text())["fingerprint"])
    assert len(fingerprints) == len(dtypes)
