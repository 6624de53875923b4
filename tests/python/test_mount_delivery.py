"""The same bytes reach a reader however they travel, and stay as they are while it holds them."""

import concurrent.futures
import contextlib
import mmap
import multiprocessing
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.batch import batch_files
from support.cli import Cli, late_threads, stats
from support.client import eventually
from support.tfrecord import int64_list, write_examples

FIXED = {
    "id": {"dtype": "int32"},
    "x": {"shape": [40], "steps": [{"normalize": {"mean": 0.3, "std": 1.7}}], "dtype": "bfloat16"},
    "counts": {"shape": [9], "steps": ["log1p"]},
    "blob": {"steps": [{"decode_raw": {"dtype": "uint8", "shape": [300]}}, {"scale": 0.01}]},
}
VARIABLE = {"tokens": {"shape": [-1]}, "padded": {"from": "tokens", "shape": [-1], "pad": "longest"}}
SPEC = {
    "batch_size": 50,
    "shuffle": True,
    "tensors": FIXED,
    "views": {"fixed": {"last_batch": "pad"}, "variable": {"tensors": VARIABLE}},
}
ROUTES = pytest.mark.parametrize("route", ["auto", "copy"])


@pytest.fixture(scope="module")
def data(module_cli: Cli) -> Path:
    rng = random.Random(1)
    rows = [
        {
            "id": number,
            "x": [rng.gauss(0, 3) for _ in range(40)],
            "counts": [rng.getrandbits(rng.randrange(1, 40)) for _ in range(9)],
            "blob": rng.randbytes(300),
            "tokens": int64_list(rng.getrandbits(17) for _ in range(rng.randrange(60))),
        }
        for number in range(930)
    ]
    write_examples(module_cli.scratch / "source/a.tfrecord", rows[:600])
    return write_examples(module_cli.scratch / "source/b.tfrecord", rows[600:], "gzip").parent


@pytest.fixture(scope="module")
def expected(module_cli: Cli, data: Path) -> dict[Path, bytes]:
    """Epoch 0 of both views, by relative path."""
    root = module_cli.export(data, SPEC, "--threads", 1, "--no-cache")
    files = {path.relative_to(root): path.read_bytes() for path in sorted(root.rglob("*.safetensors"))}
    assert len(set(files.values())) == 38
    return files


def await_releases(root: Path) -> None:
    assert eventually(lambda: not stats(root)["open_batches"], 10)


def map_and_close(path: Path, access: int = mmap.ACCESS_READ) -> mmap.mmap:
    """Python's mapping keeps a copy of the descriptor, which is swapped for another file's."""
    with path.open("rb") as file, open(os.devnull, "rb") as null:
        copy = os.dup(file.fileno())
        os.close(copy)
        mapping = mmap.mmap(file.fileno(), 0, access=access)
        assert os.path.sameopenfile(copy, file.fileno())
        os.dup2(null.fileno(), copy)
    return mapping


@pytest.mark.parametrize(
    ("threads", "simd", "route"),
    [(1, "", "auto"), (2, "", "copy"), (7, "", "auto"), (7, "none", "copy"), (2, "none", "auto")],
)
def test_bytes_depend_on_the_path_alone(
    cli: Cli, data: Path, expected: dict[Path, bytes], threads: int, simd: str, route: str
) -> None:
    root = cli.mount(data, SPEC, "--threads", threads, "--delivery", route, env={"FEEDFS_SIMD": simd})
    assert stats(root)["threads"] == threads
    assert not simd or stats(root)["simd"] == simd
    names = list(expected)
    for order in (random.Random(threads).sample(names, len(names)), names, names[::-1], names[::3]):
        for name in order:
            assert (root / name).read_bytes() == expected[name], name
        for path in batch_files(root / "variable/epoch-1"):
            path.read_bytes()
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        crowd = [name for name in names for _ in range(6)]
        assert all(pool.map(lambda name: map_or_read(root / name) == expected[name], crowd))
    await_releases(root)


def map_or_read(path: Path) -> bytes:
    with path.open("rb") as file:
        if file.fileno() % 2:
            return file.read()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapping:
            return bytes(mapping)


def test_passthrough_is_used_where_it_can_be(cli: Cli, data: Path) -> None:
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    is_true_root = os.geteuid() == 0 and Path("/proc/self/uid_map").read_text().split()[2] == "4294967295"
    possible = kernel >= (6, 9) and is_true_root
    for route, passes in (("auto", possible), ("copy", False)):
        root = cli.mount(data, SPEC, "--delivery", route)
        for view in ("fixed", "variable"):
            bytes(map_and_close(root / view / "epoch-0/00000000.safetensors"))
        counters = stats(root)
        assert counters["delivery"] == ("passthrough" if passes else "copy")
        assert (counters["copied_opens"], counters["copy_seconds"] > 0) == (0 if passes else 2, not passes)


@ROUTES
@pytest.mark.parametrize("view", ["fixed", "variable"])
def test_every_way_of_reading_agrees(
    cli: Cli, data: Path, expected: dict[Path, bytes], tmp_path: Path, route: str, view: str
) -> None:
    name = Path(view, "epoch-0/00000018.safetensors")
    path, truth = cli.mount(data, SPEC, "--delivery", route) / name, expected[name]
    with map_and_close(path, mmap.ACCESS_COPY) as private, map_and_close(path) as shared:
        private[100:104] = b"mine"
        assert (shared[:], private[104:]) == (truth, truth[104:])
    assert np.memmap(path, mode="r").tobytes() == truth
    with path.open("rb", buffering=0) as file:
        assert os.pread(file.fileno(), 10000, len(truth) - 7) == truth[-7:]
        assert os.pread(file.fileno(), 10000, len(truth) + 7) == b""
        assert file.seek(0, os.SEEK_END) == len(truth)
    assert shutil.copyfile(path, tmp_path / "sent").read_bytes() == truth
    subprocess.run(["cp", path, tmp_path / "copied"], check=True)
    assert (tmp_path / "copied").read_bytes() == truth


@ROUTES
def test_a_mapping_outlives_close_and_thousands_of_reuses(cli: Cli, data: Path, route: str) -> None:
    root = cli.mount(data, SPEC, "--delivery", route, "--batch-size", 2)
    paths = [
        root / view / f"epoch-0/{step:08}.safetensors" for view in ("fixed", "variable") for step in (0, 9)
    ]
    truths = [path.read_bytes() for path in paths]
    with contextlib.ExitStack() as stack:
        # Nothing is touched yet, so that the copy route must fetch the pages after the reuses.
        accesses = [mmap.ACCESS_READ, mmap.ACCESS_COPY] * 2
        held = [stack.enter_context(map_and_close(p, a)) for p, a in zip(paths, accesses, strict=True)]
        for epoch in range(1, 4):
            for view in ("fixed", "variable"):
                for path in batch_files(root / view / f"epoch-{epoch}"):
                    os.close(os.open(path, os.O_RDONLY))
        assert stats(root)["slot_reuses"] > 2000
        assert [mapping[:] for mapping in held] == truths


@ROUTES
def test_held_batches_block_no_open_and_are_given_back(cli: Cli, data: Path, route: str) -> None:
    root = cli.mount(data, SPEC, "--delivery", route, "--memory", "24M", "--batch-size", 100)
    paths = [path for epoch in range(50) for path in batch_files(root / f"fixed/epoch-{epoch}")]
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(map_and_close(path)) for path in paths]
        assert sum(map(len, held)) > 2 * stats(root)["memory"]["budget"]
        assert all(
            mapping[:] == path.read_bytes() for mapping, path in zip(held[::25], paths[::25], strict=True)
        )
    await_releases(root)
    # Spare slots go after a while of not being needed.
    for path in paths:
        os.close(os.open(path, os.O_RDONLY))
    memory = stats(root)["memory"]
    assert memory["used"] <= memory["budget"]


@ROUTES
def test_bytes_spliced_into_a_pipe_stay_as_they_were(cli: Cli, data: Path, route: str) -> None:
    root = cli.mount(data, SPEC, "--delivery", route, "--batch-size", 2)
    first, *others = batch_files(root / "fixed/epoch-0")
    truth = first.read_bytes()
    reader, writer = os.pipe()
    with first.open("rb") as file:
        assert os.splice(file.fileno(), writer, len(truth)) == len(truth)
    for path in others:
        path.read_bytes()
    assert os.read(reader, len(truth)) == truth
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("late", ["", "replies"])
def test_copies_are_counted_at_once_and_leave_the_page_cache(cli: Cli, data: Path, late: str) -> None:
    """With late replies, the reader asks for the stats before the thread that served it runs again."""
    root = cli.mount(data, SPEC, "--delivery", "copy", env=late_threads(late))
    path = root / "fixed/epoch-0/00000000.safetensors"

    def reading_copies() -> bool:
        before = stats(root)["copy_seconds"]
        path.read_bytes()
        return bool(stats(root)["copy_seconds"] > before)

    with path.open("rb"):
        assert [reading_copies(), reading_copies()] == [True, False]
    await_releases(root)
    assert any(reading_copies() for _ in range(100))


def touch_pages_backwards(path: Path) -> bytes:
    with map_and_close(path) as mapping:
        return bytes(mapping[at] for at in reversed(range(0, len(mapping), mmap.PAGESIZE)))


@ROUTES
def test_readers_of_one_batch_share_one_decoding(cli: Cli, data: Path, route: str) -> None:
    root = cli.mount(data, SPEC, "--delivery", route, "--batch-size", 930, "--no-cache")
    path = root / "fixed/epoch-0/00000000.safetensors"
    with multiprocessing.get_context("fork").Pool(8) as pool:
        results = pool.map(touch_pages_backwards, [path] * 8, 1)
    assert results == [path.read_bytes()[:: mmap.PAGESIZE][::-1]] * 8
    assert stats(root)["batches_built"] == 1


def test_a_reader_that_trails_another_shares_its_batches(cli: Cli, source: Path) -> None:
    """At this size a slot is padded to a huge page, which must not make fewer batches stay."""
    write_examples(source / "a.tfrecord", ({"blob": bytes(300_000)} for _ in range(60)))
    root = cli.mount(source, {"batch_size": 1, "tensors": {"blob": {}}})
    leader, trailer = (batch_files(root / "all/epoch-0" / folder) for folder in ("", "rank-0-of-1"))
    for step in range(50):
        for path in (leader[step], trailer[max(step - 5, 0)]):
            path.read_bytes()
            await_releases(root)
    assert stats(root)["batches_built"] < 75
