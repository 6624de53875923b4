"""What opening a bucket by a portable index asks of the store."""

from pathlib import Path

import pytest

from support.cli import Cli, Spec
from support.portable import SPEC, files_of, forget, write_index, write_shard, write_shards
from support.proxy import faulty
from support.stores import Store


@pytest.mark.parametrize("spec", [SPEC, None], ids=["given", "inferred"])
@pytest.mark.parametrize("place", ["within", "elsewhere"])
def test_opening_takes_a_few_requests(cli: Cli, store: Store, source: Path, spec: Spec, place: str) -> None:
    index = source / "feedfs-index" if place == "within" else cli.scratch / "index"
    write_shards(source, 16, records=600)
    (source / "README.md").write_text("a side file")
    write_index(cli, source, index, spec)
    address = store.upload(source)
    flags = [] if place == "within" else ["--index", store.upload(index) + "/"]
    forget(cli)

    cli.mount(address, spec, *flags)
    fetched = [request.path.rpartition("/")[2] for request in store.proxy.log if request.method == "GET"]
    shards = {name for name in fetched if name.endswith((".tfrecord", ".md"))}
    assert shards <= {"part-0.tfrecord", "part-3.tfrecord"}  # with the first records, and the rare feature
    of_index = [request for request in store.proxy.log if request.path.endswith(".idx")]
    assert [request.method for request in of_index] == ["GET"] * (2 + len(shards))
    assert len(store.proxy.log) < 16


def test_a_bucket_gives_the_index_and_the_batches_of_a_folder(cli: Cli, store: Store, source: Path) -> None:
    write_shard(write_shards(source), 4, compression="gzip")
    expected = files_of(cli.export(source, SPEC))
    write_index(cli, source, cli.scratch / "of-folder", SPEC)
    address = store.upload(source)
    store.proxy.script = faulty(kinds=["500", "cut", "reset_in_body"])
    forget(cli)
    write_index(cli, address, cli.scratch / "of-bucket", SPEC)
    assert files_of(cli.scratch / "of-bucket") == files_of(cli.scratch / "of-folder")

    store.upload(cli.scratch / "of-bucket", f"{address}/feedfs-index")
    forget(cli)
    assert files_of(cli.export(address, SPEC)) == expected


def test_an_object_that_is_replaced_at_the_same_size(cli: Cli, store: Store, source: Path) -> None:
    write_index(cli, write_shards(source), source / "feedfs-index", SPEC)
    address = store.upload(source)
    forget(cli)
    cli.run("warm", address, *cli.spec_flags(SPEC))
    store.put(f"{address}/part-1.tfrecord", write_shard(source, 1, salt=1).read_bytes())
    assert f"the portable index {address}/feedfs-index is stale" in cli.refusal(address, SPEC)

    assert write_index(cli, address, cli.scratch / "new", SPEC)["shards_read"] == 1
    forget(cli)
    batches = files_of(cli.export(address, SPEC, "--index", cli.scratch / "new"))
    assert batches == files_of(cli.export(source, SPEC, "--reindex"))
