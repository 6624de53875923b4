"""What a rank fetches from a bucket under `lanes`."""

import random
from pathlib import Path

import pytest

import feedfs
from support.cli import Cli
from support.stores import Server, Store
from support.tfrecord import example, frame, int64_list

SHARDS, PER_SHARD = 8, 1024
SPEC = {"batch_size": 64, "shuffle": {"window": 1024, "lanes": 8}, "tensors": {"x": {"shape": [-1]}}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    made, dice = tmp_path_factory.mktemp("shards"), random.Random(0)
    for shard in range(SHARDS):
        record = example({"x": int64_list(range(1 + shard)), "filler": dice.randbytes(4000)})
        (made / f"{shard}.tfrecord").write_bytes(frame([record]) * PER_SHARD)
    return made


@pytest.fixture(scope="module")
def address(server: Server, folder: Path) -> str:
    return server.upload(folder)


@pytest.mark.parametrize(
    ("keys", "world_size"),
    [({}, 8), ({}, 4), ({"shuffle": {"window": 64, "lanes": 8}}, 8), ({"pack": 4}, 8)],
    ids=["a lane", "two lanes", "runs of one page", "pack"],
)
def test_a_rank_fetches_its_share(
    cli: Cli, store: Store, folder: Path, address: str, keys: dict[str, object], world_size: int
) -> None:
    """From a cold start with a portable index, to the end of the epoch."""
    spec, index = {**SPEC, **keys, "last_batch": "drop"}, cli.scratch / "index"
    cli.run("index", folder, index, *cli.spec_flags(spec), env={"XDG_CACHE_HOME": str(cli.scratch / "other")})
    with feedfs.Loader.from_source(address, spec=spec, index=index, rank=3, world_size=world_size) as loader:
        assert len(list(loader)) == loader.info["batches"] // world_size
    share = store.proxy.sent / sum(path.stat().st_size for path in folder.iterdir())
    assert 0.9 / world_size < share < 1.2 / world_size
