"""The commands and the package, given an address."""

import json
import os
import pickle
import subprocess
from pathlib import Path

import pytest

import feedfs
from support.batch import contents
from support.cli import Cli, stats
from support.stores import KEY_ID, SECRET, Store
from support.tfrecord import write_examples

ROWS = list(range(40))


@pytest.fixture
def folder(source: Path) -> Path:
    for shard in range(2):
        write_examples(source / f"part-{shard}.tfrecord", [{"id": 20 * shard + at} for at in range(20)])
    (source / "feedfs.yaml").write_text("batch_size: 8\ntensors: {id: {}}\n")
    return source


def ids(loader: feedfs.Loader) -> list[int]:
    with loader:
        return [row for batch in loader for row in batch["id"].tolist()]


def test_a_mount_names_its_source_and_counts_what_it_fetched(cli: Cli, store: Store, folder: Path) -> None:
    address = store.upload(folder)
    store.proxy.script = lambda _: "500" if len(store.proxy.log) == 1 else None
    root = cli.mount(address, None, "--local-copy", "1M")
    assert f"{address} {root} fuse.feedfs" in Path("/proc/self/mounts").read_text()
    assert ids(feedfs.Loader(root / "all")) == ROWS

    counters = stats(root)
    fetched, copy = counters["fetched"], counters["local_copy"]
    assert (fetched["requests"], fetched["retries"]) == (len(store.proxy.log), 1)
    assert fetched["bytes"] >= sum(path.stat().st_size for path in folder.glob("part-*"))
    assert 0 < copy["bytes"] <= copy["limit"] == 1 << 20 and not copy["full"]
    report = cli.run("stats", root).stdout
    assert f"in {fetched['requests']} requests, 1 of them retries" in report and "of 1.0 MiB\n" in report
    assert "fetched" not in cli.run("stats", cli.mount(folder)).stdout

    cramped = cli.mount(store.upload(folder), None, "--local-copy", "1K")
    assert stats(cramped)["local_copy"]["full"] and ", full\n" in cli.run("stats", cramped).stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="mount.fuse3 needs root")
def test_a_line_of_fstab(store: Store, folder: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    address, root = store.upload(folder, store.place(public=True)), tmp_path / "mnt"
    root.mkdir()
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    options = f"ro,_netdev,anonymous,endpoint={store.endpoint},local-copy=1M"
    subprocess.run(["/sbin/mount.fuse3", address, root, "-o", options, "-t", "fuse.feedfs"], check=True)
    assert ids(feedfs.Loader(root / "all")) == ROWS


def test_the_cache_command_knows_local_copies(cli: Cli, store: Store, folder: Path) -> None:
    first, second = store.upload(folder), store.upload(folder)
    expected = contents(cli.export(first))
    cli.export(second)

    def listed(*words: str) -> set[tuple[str, str]]:
        entries = json.loads(cli.run("cache", "list", "--json", *words).stdout)["entries"]
        return {(entry["kind"], entry["source"]) for entry in entries}

    assert listed(first + "/") == {("copy", first), ("index", first), ("samples", first)}
    cli.run("cache", "verify")
    entries = json.loads(cli.run("cache", "list", "--json", "--all", f"{first}/part-1.tfrecord").stdout)
    (copy,) = (entry["path"] for entry in entries["entries"] if entry["kind"] == "copy")
    with open(copy, "r+b") as file:
        file.write(b"damage")
    assert copy in cli.run("cache", "verify", first, status=1).stdout
    cli.run("cache", "verify", second)
    cli.run("cache", "prune", "--damaged")
    assert not Path(copy).exists() and contents(cli.export(first)) == expected
    cli.run("cache", "prune", first)
    assert listed(first) == set() and ("copy", second) in listed()


def test_python(store: Store, folder: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    address, public = store.upload(folder), store.upload(folder, store.place(public=True))
    vocabulary = store.put(f"{store.place()}/ids.txt", "\n".join(map(str, reversed(ROWS))).encode())
    spec = {"tensors": {"id": {"steps": [{"lookup": vocabulary}]}}}
    with feedfs.mount(address, spec=spec, local_copy="1M") as root:
        assert ids(feedfs.Loader(root / "all")) == ROWS[::-1]
    loader = feedfs.Loader.from_source(address, spec=f"{address}/feedfs.yaml", local_copy=0)
    assert loader.stats()["local_copy"]["limit"] == 0 and address in repr(loader)
    pickled = pickle.dumps(loader)
    assert ids(loader) == ids(pickle.loads(pickled)) == ROWS

    keys = tmp_path / "keys.json"
    keys.write_text(json.dumps({"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET}))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert ids(feedfs.Loader.from_source(address, credentials_command=f"cat {keys}")) == ROWS
    assert ids(feedfs.Loader.from_source(public, anonymous=True, endpoint=store.url)) == ROWS

    with pytest.raises(feedfs.UsageError, match="Path drops a slash"):
        feedfs.Loader.from_source(Path(address))
    with pytest.raises(feedfs.UsageError, match="from_source"):
        feedfs.Loader(address)


def test_a_mount_is_shared_only_for_one_store(
    store: Store, folder: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    address = store.upload(folder)
    with feedfs.mount(address, shared=True) as first, feedfs.mount(address, shared=True) as second:
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
        with feedfs.mount(address, shared=True) as elsewhere:
            assert first == second != elsewhere


@pytest.mark.parametrize(
    ("address", "advice"),
    [
        ("s3a://data/x", "write s3://"),
        ("S3://data/x", "write s3://"),
        ("gcs://data/x", "write gs://"),
        ("http://127.0.0.1:1/x?token=hush", "--endpoint"),
        ("hdfs://data/x", "only s3://, gs:// and https://"),
        ("file:///data", "the path alone"),
        ("s3://", "names no bucket"),
        ("s3://key:hush/more@data/x", "holds no keys"),
        ("https://me:hush@127.0.0.1:1/x", "no user or password"),
    ],
)
def test_a_mistyped_address(cli: Cli, store: Store, folder: Path, address: str, advice: str) -> None:
    for said in [
        cli.refusal(address, status=2),
        cli.run("infer", address, status=2).stderr,
        cli.run("cache", "list", address, status=2).stderr,
        cli.refusal(folder, None, "--spec", address, status=2),
        cli.refusal(folder, {"files": address, "tensors": {"id": {}}}, status=2),
        cli.refusal(folder, {"tensors": {"id": {"steps": [{"lookup": address}]}}}, status=2),
    ]:
        assert advice in said and "hush" not in said
    assert not store.proxy.log


def test_nothing_is_written_to_an_address(cli: Cli, folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(cli.scratch)
    for words in [
        ("export", folder),
        ("mount", folder),
        ("write",),
        ("show",),
        ("warm", folder, "--cache-dir"),
    ]:
        assert "not an address" in cli.run(*words, "s3://data/out", status=2).stderr
    assert not Path("s3:").exists()
