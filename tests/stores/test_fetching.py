"""How much is fetched from a bucket, in how many requests, and what happens when an object changes."""

import gzip
import random
import shutil
from pathlib import Path

import pytest

from support.batch import epoch_rows, read_batch
from support.cli import Cli
from support.stores import Server, Store, rclone
from support.tfrecord import write_examples

SHARDS, PER_SHARD = 3, 3000
IDS = list(range(SHARDS * PER_SHARD))


def spec(shuffle: object = True) -> dict[str, object]:
    return {"batch_size": 100, "shuffle": shuffle, "tensors": {"id": {}}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    made, dice = tmp_path_factory.mktemp("shards"), random.Random(0)
    for shard in range(SHARDS):
        rows = ({"id": shard * PER_SHARD + i, "filler": dice.randbytes(2000)} for i in range(PER_SHARD))
        write_examples(made / f"{shard}.tfrecord", rows)
    return made


@pytest.fixture(scope="module")
def address(server: Server, folder: Path) -> str:
    return server.upload(folder)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def run(cli: Cli, store: Store, address: str, shuffle: object, *flags: object) -> None:
    store.proxy.log.clear()
    root = cli.export(address, spec(shuffle), "--no-cache", *flags)
    assert sorted(epoch_rows(root / "all/epoch-0", "id")) == IDS


@pytest.mark.parametrize("shuffle", [False, True, {"window": 2000}], ids=str)
def test_the_data_is_fetched_once(
    cli: Cli, store: Store, folder: Path, address: str, shuffle: object
) -> None:
    run(cli, store, address, shuffle)
    assert store.proxy.sent < 1.01 * size_of(folder)
    assert len(store.proxy.log) < 20
    run(cli, store, address, shuffle)
    assert len(store.proxy.log) == 1  # the listing

    shutil.rmtree(cli.cache / "v1/copies")
    run(cli, store, address, shuffle)
    assert store.proxy.sent < 1.01 * size_of(folder)
    assert len(store.proxy.log) < 150


@pytest.mark.parametrize("shuffle", [False, {"window": 2000}], ids=str)
def test_without_a_copy_neighbours_share_requests(
    cli: Cli, store: Store, address: str, shuffle: object
) -> None:
    run(cli, store, address, shuffle, "--local-copy", 0)
    assert len(store.proxy.log) < len(IDS) / 30
    assert not (cli.cache / "v1/copies").exists()


@pytest.mark.parametrize("flags", [["--local-copy", "1G"], []], ids=["with a copy", "without"])
def test_a_first_start_over_rclone_reads_each_shard_in_one_request(
    cli: Cli, store: Store, address: str, tmp_path: Path, flags: list[str]
) -> None:
    # On a busy machine the kernel's own reads could otherwise reach rclone out of order.
    with rclone(address, store.endpoint, tmp_path / "mount", "--async-read=false") as mounted:
        run(cli, store, str(mounted), True, *flags)
        assert sum(request.method == "GET" and not request.query for request in store.proxy.log) == SHARDS
        notice = cli.run("records", mounted, "--limit", 1, *flags).stderr
    assert ("give --local-copy" in notice) == (not flags)


def test_of_a_compressed_shard_only_the_inflated_copy_is_kept(
    cli: Cli, store: Store, folder: Path, source: Path
) -> None:
    for path in folder.iterdir():
        (source / path.name).write_bytes(gzip.compress(path.read_bytes(), 1))
    run(cli, store, store.upload(source), True)
    assert store.proxy.sent < 1.01 * size_of(source)
    assert sum(path.stat().st_blocks * 512 for path in (cli.cache / "v1/copies").iterdir()) < 200_000


def test_an_object_that_changes_is_an_error_and_never_a_mix(cli: Cli, store: Store, source: Path) -> None:
    def put(first: int) -> str:
        write_examples(source / "a", ({"id": first + i} for i in range(100)))
        return store.put(f"{place}/a", (source / "a").read_bytes())

    place = store.place()
    put(1000)
    root = cli.mount(place, spec(False), "--no-cache", "--local-copy", 0)
    put(2000)
    with pytest.raises(OSError, match="Input/output error"):
        read_batch(root / "all/epoch-0/00000000.safetensors")
    assert "a: record 0 at byte 0: " in (log := (root / "errors.log").read_text())
    assert "changed" in log
    assert epoch_rows(cli.export(place, spec(False)) / "all/epoch-0", "id")[0] == 2000
    put(3000)
    assert epoch_rows(cli.export(place, spec(False)) / "all/epoch-0", "id")[0] == 3000


def test_a_prefix_is_listed_as_a_folder_is(cli: Cli, store: Store, source: Path) -> None:
    names = ["a", "b/c d+ü%41", ".hidden/e", "b/.f"]
    for number, name in enumerate(names):
        (source / name).parent.mkdir(exist_ok=True)
        write_examples(source / name, [{"id": number}])
    address = store.upload(source)
    store.put(f"{address}-other/g", (source / "a").read_bytes())
    expected = cli.run("records", source).stdout
    assert len(expected.splitlines()) == 2
    assert cli.run("records", address).stdout == cli.run("records", f"{address}/").stdout == expected
    assert cli.run("records", f"{address}/{names[1]}").stdout == cli.run("records", source / names[1]).stdout
    assert "no such object, and none under that prefix" in cli.run("records", f"{address}/x", status=1).stderr


@pytest.mark.parametrize("given", [True, False], ids=["given", "inferred"])
def test_without_a_copy_a_first_start_fetches_the_data_once(
    cli: Cli, store: Store, folder: Path, address: str, given: bool
) -> None:
    store.proxy.log.clear()
    cli.mount(address, {**spec(), "on_error": "skip"} if given else None, "--no-cache", "--local-copy", 0)
    assert size_of(folder) <= store.proxy.sent < 1.15 * size_of(folder)
