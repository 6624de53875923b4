"""The names in a mount, its text files, and how batches are dealt to ranks."""

import errno
import json
import os
from pathlib import Path

import pytest

from support.batch import batch_files, epoch_rows, read_batch, read_epoch
from support.cli import Cli, stats
from support.client import eventually
from support.tfrecord import example, write_examples

RECORDS, BATCH_SIZE, BATCHES = 1010, 16, 64
SPEC = {
    "batch_size": BATCH_SIZE,
    "shuffle": True,
    "tensors": {"id": {}, "class": {}},
    "views": {
        "keep": {"epochs": 3},
        "drop": {"last_batch": "drop"},
        "pad": {"last_batch": "pad"},
        "few-drop": {"files": "a.tfrecord", "last_batch": "drop"},
        "few-pad": {"files": "a.tfrecord", "last_batch": "pad"},
    },
}


def row(number: int) -> dict[str, int]:
    return {"id": number, "class": number // 101}


def write_source(folder: Path) -> Path:
    """Shards of 10 and 1,000 records, sorted by class."""
    write_examples(folder / "a.tfrecord", map(row, range(10)))
    write_examples(folder / "b.tfrecord", map(row, range(10, RECORDS)))
    return folder


@pytest.fixture(scope="module")
def root(module_cli: Cli) -> Path:
    return module_cli.mount(write_source(module_cli.scratch / "source"), SPEC)


def test_listings(root: Path) -> None:
    assert os.listdir(root) == ["spec.yaml", "stats.json", "errors.log", *SPEC["views"]]  # type: ignore[misc]
    assert os.listdir(root / "keep") == ["info.json", "epoch-0", "epoch-1", "epoch-2"]
    assert os.listdir(root / "keep/epoch-0") == [f"{step:08}.safetensors" for step in range(BATCHES)]
    # More entries than one reply holds.
    assert os.listdir(root / "keep@batch_size=1/epoch-9") == [f"{s:08}.safetensors" for s in range(RECORDS)]
    for entry in [*os.scandir(root), *os.scandir(root / "keep"), *os.scandir(root / "keep/epoch-1")]:
        assert (entry.inode(), entry.is_dir()) == (os.stat(entry).st_ino, Path(entry).is_dir())


@pytest.mark.parametrize(
    "path",
    [
        "nothing", "keep@", "keep@seed=", "keep@rows=3", "keep@batch_size=0", "keep/epoch-", "keep/epoch-01",
        "keep/epoch-+1", "keep/epoch--1", "keep/epoch-1x", "keep/epoch-4294967296",
        "keep/epoch-18446744073709551616", "keep/spec.yaml", "keep/epoch-0/0.safetensors",
        "keep/epoch-0/000000000.safetensors", "keep/epoch-0/00000064.safetensors", "keep/epoch-0/00000000",
        "keep/epoch-0/00000000.safetensors~", "keep/epoch-0/00000064.origins.json",
        "keep/epoch-0/rank-2-of-2",
        "keep/epoch-0/rank-0-of-0", "keep/epoch-0/rank-01-of-2", "keep/epoch-0/rank-0-of-16777217",
        "keep/epoch-0/rank-0-of-2/rank-0-of-2", "keep/epoch-0/rank-0-of-2/00000032.safetensors",
        "pad/epoch-0/00000064.safetensors", "drop/epoch-0/00000063.safetensors",
    ],
)  # fmt: skip
def test_other_names_do_not_exist(root: Path, path: str) -> None:
    with pytest.raises(FileNotFoundError):
        (root / path).stat()


def test_any_epoch_opens(root: Path) -> None:
    assert read_batch(root / "keep/epoch-4294967295/00000063.safetensors").metadata["epoch"] == "4294967295"


def test_both_orders_of_a_views_keys_work_at_once(root: Path) -> None:
    names = ["keep@batch_size=500,seed=3", "keep@seed=3,batch_size=500"]
    folder = os.open(root / names[0], os.O_RDONLY)
    orders = [epoch_rows(root / name / "epoch-0", "id") for name in names]
    assert os.readlink(f"/proc/self/fd/{folder}") == str(root / names[0])
    os.close(folder)
    assert orders[0] == orders[1] != epoch_rows(root / "keep/epoch-0", "id")
    assert json.loads((root / names[1] / "info.json").read_text())["batches"] == 3


def test_nothing_can_be_written(root: Path) -> None:
    batch = root / "keep/epoch-0/00000000.safetensors"
    for change in (batch.touch, batch.unlink, (root / "new").mkdir, lambda: batch.open("r+b")):
        with pytest.raises(OSError, match="Read-only"):
            change()


def test_spec_yaml_mounts_the_same_batches(root: Path, cli: Cli, source: Path) -> None:
    again = cli.mount(write_source(source), (root / "spec.yaml").read_text(), "--threads", 1)
    assert (again / "pad/info.json").read_text() == (root / "pad/info.json").read_text()
    assert epoch_rows(again / "keep/epoch-5", "id") == epoch_rows(root / "keep/epoch-5", "id")


@pytest.mark.parametrize("world", [1, 2, 7, 100])
def test_ranks_share_out_each_record_once(root: Path, world: int) -> None:
    seen = []
    for rank in range(world):
        for step, path in enumerate(batch_files(root / f"keep/epoch-1/rank-{rank}-of-{world}")):
            whole = root / f"keep/epoch-1/{step * world + rank:08}.safetensors"
            assert path.read_bytes() == whole.read_bytes()
            seen += read_batch(path).rows("id")
    assert sorted(seen) == list(range(RECORDS))


@pytest.mark.parametrize(
    ("view", "world", "steps", "records"),
    [("drop", 8, 7, 896), ("pad", 7, 10, RECORDS), ("few-drop", 8, 0, 0), ("few-pad", 8, 1, 10)],
)
def test_ranks_get_equal_counts(root: Path, view: str, world: int, steps: int, records: int) -> None:
    seen = []
    for rank in range(world):
        batches = read_epoch(root / f"{view}/epoch-0/rank-{rank}-of-{world}")
        assert [len(batch["id"]) for batch in batches] == [BATCH_SIZE] * steps
        for batch in batches:
            seen += batch["id"][batch.get("valid", slice(None))].tolist()
    assert len(seen) == len(set(seen)) == records


def test_sorted_records_are_mixed_anew_each_epoch(root: Path) -> None:
    first, second = (read_epoch(root / f"drop/epoch-{epoch}/rank-3-of-4") for epoch in (0, 1))
    # Sixteen draws from ten classes find 8.1 of them on average.
    assert sum(len(set(batch.rows("class"))) for batch in first) / len(first) > 7
    assert max(len(set(a.rows("id")) & set(b.rows("id"))) for a in first for b in second) <= 4


def test_origins_name_each_rows_record(root: Path) -> None:
    folder = root / "keep@batch_size=1000/epoch-2/rank-0-of-2"
    origins = json.loads((folder / "00000000.origins.json").read_text())
    assert [origin["record"] for origin in origins] == read_batch(folder / "00000000.safetensors").rows("id")
    shards = {name: (root.parent / "source" / name).read_bytes() for name in ("a.tfrecord", "b.tfrecord")}
    for origin in origins:
        assert shards[origin["shard"]].startswith(example(row(origin["record"])), origin["offset"] + 12)


def test_listing_and_stat_decode_nothing(cli: Cli, source: Path) -> None:
    root = cli.mount(write_source(source), SPEC)
    assert all(path.stat().st_size > 0 for path in root.rglob("*.safetensors"))
    assert stats(root)["batches_built"] == stats(root)["records_decoded"] == 0


def test_stats_are_fresh_on_every_pass(root: Path) -> None:
    with (root / "stats.json").open("rb", buffering=0) as file:
        start = file.read(10)
        read_batch(root / "keep/epoch-0/00000000.safetensors")
        before = json.loads(start + file.readall())
        file.seek(0)
        assert json.loads(file.readall())["opens"] == before["opens"] + 1 == stats(root)["opens"]


def test_a_bad_record_fails_one_open_until_it_is_mended(cli: Cli, source: Path) -> None:
    shard = write_source(source) / "b.tfrecord"
    good = shard.read_bytes()
    offset = good.index(example(row(40)))
    shard.write_bytes(good[:offset] + b"\xff" + good[offset + 1 :])
    root = cli.mount(source, {"batch_size": BATCH_SIZE, "tensors": {"id": {}}})
    log = root / "errors.log"
    with log.open() as follower:
        assert (follower.read(), log.stat().st_size) == ("", 0)
        for lines in (1, 2):
            with pytest.raises(OSError, match="Input/output") as failure:
                (root / "all/epoch-0/00000002.safetensors").open("rb")
            assert failure.value.errno == errno.EIO
            line = follower.read()
            assert all(fact in line for fact in ("b.tfrecord", "record 30", str(offset - 12)))
            assert (log.read_text().count("\n"), log.stat().st_size) == (lines, len(log.read_bytes()))
    assert "record 30" in cli.run("show", root / "all/epoch-0/00000002.safetensors", status=1).stderr
    assert read_batch(root / "all/epoch-0/00000003.safetensors").rows("id") == list(range(48, 64))
    shard.write_bytes(good)
    assert read_batch(root / "all/epoch-0/00000002.safetensors").rows("id") == list(range(32, 48))


def test_folders_are_freed_when_the_kernel_forgets_them(cli: Cli, source: Path) -> None:
    root = cli.mount(write_source(source), SPEC)
    paths = [root / f"keep/epoch-{epoch}/rank-1-of-2/00000001.safetensors" for epoch in range(50)]
    before = [path.read_bytes() for path in paths]
    assert stats(root)["known_folders"] == 101
    # Remounting makes the kernel drop this file system's unused entries, and no other's.
    if os.system(f"mount -i -o remount,ro '{root}' 2>/dev/null"):
        pytest.skip("remounting needs root")
    assert eventually(lambda: not stats(root)["known_folders"], 10)
    assert [path.read_bytes() for path in reversed(paths)] == before[::-1]
