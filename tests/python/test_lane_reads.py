"""Under `lanes`, ranks read only their share of slow storage, with all that is prefetched for them."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import feedfs
from support.cli import Cli, stats
from support.client import eventually
from support.slow import SlowSource, slow_source
from support.tfrecord import int64_list, write_examples

SHARDS, PER_SHARD, FILLER = 8, 512, bytes(4000)
BYTES = SHARDS * PER_SHARD * len(FILLER)
TOKENS = {"x": {"shape": [-1]}}
SPEC = {"batch_size": 16, "last_batch": "drop", "shuffle": {"window": 128, "lanes": 8}, "tensors": {"id": {}}}
HALVES = {"a": {"files": "[0-3].*"}, "b": {"files": "[4-7].*"}}


@pytest.fixture(scope="module")
def slow(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SlowSource]:
    """Later shards have longer sequences."""
    folder = tmp_path_factory.mktemp("shards")
    for shard in range(SHARDS):
        rows = ({"id": i, "x": int64_list(range(2 + shard)), "filler": FILLER} for i in range(PER_SHARD))
        write_examples(folder / f"{shard}.tfrecord", rows)
    with slow_source(folder, tmp_path_factory.mktemp("slow"), delay_ms=2, direct=True) as source:
        yield source


def rank_of(slow: SlowSource, cli: Cli, spec: dict[str, Any], rank: int, world_size: int) -> feedfs.Loader:
    view = "m" if "views" in spec else None
    keywords: dict[str, Any] = {"rank": rank, "world_size": world_size, "threads": 2, "no_cache": True}
    return feedfs.Loader.from_source(
        slow.path, view, spec, cache_dir=cli.scratch.parent / "lanes", **keywords
    )


@pytest.mark.parametrize(
    ("keys", "world_size"),
    [
        ({}, 8),
        ({}, 2),
        ({"shuffle": {"window": 64, "lanes": 32}}, 8),
        ({"shuffle": {"window": 100_000, "lanes": 8}, "batch_size": 25, "last_batch": "pad"}, 8),
        ({"echo": 2, "shuffle": {"window": 16, "lanes": 8}}, 8),
        ({"bucket": {"by": "x", "window": 4}, "tensors": TOKENS}, 8),
        ({"pack": 8, "tensors": TOKENS}, 8),
        ({"views": {**HALVES, "m": {"mix": {"a": 1, "b": 1}}}}, 8),
    ],
    ids=["a lane", "four lanes", "many lanes", "one window", "echo", "bucket", "pack", "mix"],
)
def test_a_rank_reads_its_share(slow: SlowSource, cli: Cli, keys: dict[str, Any], world_size: int) -> None:
    with rank_of(slow, cli, {**SPEC, **keys}, world_size - 1, world_size) as loader:
        slow.forget()
        rows = sum(len(next(iter(batch.values()))) for batch in loader)
        assert loader.stats()["batches_built"] <= len(loader) + 1
    reads = slow.reads()
    assert 0.45 / world_size < reads.size / BYTES < 1.2 / world_size
    assert "echo" in keys or reads.count < rows / 3


def test_a_resumed_rank_reads_only_the_rest(slow: SlowSource, cli: Cli) -> None:
    with rank_of(slow, cli, SPEC, 0, 1) as loader:
        state = {**loader.state_dict(), "batch": 131}
    with rank_of(slow, cli, SPEC, 2, 8) as loader:
        loader.load_state_dict(state)
        slow.forget()
        assert len(list(loader)) == 15
    assert slow.reads().size / BYTES < 1.2 / 16


@pytest.mark.parametrize("route", ["loader", "rank folders", "paths"])
def test_a_node_with_half_of_the_ranks_reads_half(slow: SlowSource, cli: Cli, route: str) -> None:
    """By plain paths, four ranks' first batches look like one reader's."""
    root = cli.mount(slow.path, SPEC, "--no-cache", "--threads", 2)
    slow.forget()
    if route == "loader":
        loaders = [feedfs.Loader(root / "all", rank=rank, world_size=8) for rank in range(4)]
        assert len(list(zip(*loaders, strict=True))) == 32
    for step, rank in itertools.product(range(0 if route == "loader" else 32), range(4)):
        name = f"{8 * step + rank:08}" if route == "paths" else f"rank-{rank}-of-8/{step:08}"
        (root / f"all/epoch-0/{name}.safetensors").read_bytes()
    assert stats(root)["batches_built"] == 4 * 32
    cli.unmount(root)
    assert slow.reads().size / BYTES < 0.52


def test_a_long_lane_is_prefetched_into_the_next_epoch(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", ({"id": i} for i in range(2000)))
    spec = {**SPEC, "batch_size": 10, "shuffle": {"window": 16, "lanes": 2}}
    with feedfs.Loader.from_source(source, spec=spec, rank=1, world_size=2) as loader:
        assert len(list(loader)) == 100
        assert eventually(lambda: loader.stats()["batches_built"] > 100, 10)
        assert loader.stats()["batches_built"] <= 103
