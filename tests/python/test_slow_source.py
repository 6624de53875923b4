"""How storage whose every read waits is read. These count reads; tests/bench/slow_storage.py times them."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from support.batch import epoch_rows
from support.cli import Cli
from support.slow import Reads, SlowSource, slow_source
from support.tfrecord import write_examples

SHARDS, PER_SHARD, RECORD_BYTES = 4, 1024, 4000
RECORDS = SHARDS * PER_SHARD


@pytest.fixture(scope="module", params=["cached", "direct"])
def slow(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[SlowSource]:
    folder = tmp_path_factory.mktemp("shards")
    for shard in range(SHARDS):
        rows = ({"id": shard * PER_SHARD + i, "filler": bytes(RECORD_BYTES)} for i in range(PER_SHARD))
        write_examples(folder / f"{shard}.tfrecord", rows)
    with slow_source(folder, tmp_path_factory.mktemp("slow"), direct=request.param == "direct") as source:
        yield source


def one_epoch(cli: Cli, slow: SlowSource, shuffle: object) -> Reads:
    """Epoch 0 from a cold start, with whatever is prefetched of the next."""
    spec = {"batch_size": 64, "shuffle": shuffle, "tensors": {"id": {}}}
    cli.unmount(cli.mount(slow.path, spec, "--no-cache"))
    slow.forget()
    root = cli.mount(slow.path, spec, "--no-cache", "--threads", 2)
    assert sorted(epoch_rows(root / "all/epoch-0", "id")) == list(range(RECORDS))
    return slow.reads()


@pytest.mark.parametrize("shuffle", [False, {"window": 1024}], ids=["in order", "window"])
def test_neighbours_share_large_reads(cli: Cli, slow: SlowSource, shuffle: object) -> None:
    reads = one_epoch(cli, slow, shuffle)
    assert reads.count < RECORDS / 10
    assert reads.size < 2 * RECORDS * RECORD_BYTES
    assert reads.most_in_flight > 2


def test_a_global_shuffle_has_many_reads_in_flight(cli: Cli, slow: SlowSource) -> None:
    assert one_epoch(cli, slow, True).most_in_flight >= 16


def test_indexing_reads_little_of_large_records(cli: Cli, source: Path, tmp_path: Path) -> None:
    write_examples(source / "a", ({"id": i, "filler": bytes(1 << 20)} for i in range(20)))
    with slow_source(source, tmp_path / "slow", delay_ms=0, direct=True) as slow:
        cli.run("records", slow.path, "--limit", 1)
        assert slow.reads().size < 3 << 20
