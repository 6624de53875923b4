"""Which records a view serves, and in which batches: windows, split, filter, bucket and pack."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support.batch import batch_files, epoch_rows, read_batch, read_epoch
from support.cli import Cli
from support.tfrecord import example, int64_list, parse, read_records, write_examples, write_records

NUMBER = {"n": {"from": "@record"}}
LENGTHS = np.random.default_rng(3).geometric(0.08, 1003) - 1


@pytest.fixture
def sequences(source: Path) -> Path:
    """Token j of record i is 1000 * i + j."""
    rows = [
        {"x": int64_list(range(1000 * i, 1000 * i + n)), "user": f"u{i % 97}"} for i, n in enumerate(LENGTHS)
    ]
    write_examples(source / "a.tfrecord", rows[:400])
    write_examples(source / "b.tfrecord", [])
    write_examples(source / "c.tfrecord.gz", rows[400:], "gzip")
    return source


@pytest.mark.parametrize("window", [1, 17, 160, 1003, 5000])
def test_a_window_mixes_a_few_runs_of_neighbours(cli: Cli, sequences: Path, window: int) -> None:
    root = cli.mount(sequences, {"batch_size": 50, "shuffle": {"window": window}, "tensors": NUMBER})
    first, second = (epoch_rows(root / f"all/epoch-{epoch}", "n") for epoch in (0, 1))
    assert sorted(first) == sorted(second) == list(range(1003))
    assert first != second
    assert np.mean(np.abs(np.diff(first)) == 1) < 0.1
    for start in range(0, 1003, window):
        assert np.count_nonzero(np.diff(sorted(first[start : start + window])) > 1) <= 17


@pytest.mark.parametrize("by", [{}, {"by": "user"}])
def test_splits_are_disjoint_whatever_the_seed(cli: Cli, sequences: Path, by: dict[str, str]) -> None:
    views = {
        "train": {"split": {"range": [0, 0.8]} | by, "seed": 1, "shuffle": True},
        "test": {"split": {"range": [0.8, 1]} | by, "seed": 2},
    }
    root = cli.mount(sequences, {"tensors": NUMBER, "views": views})
    train, test = (epoch_rows(root / view / "epoch-0", "n") for view in views)
    assert sorted(train + test) == list(range(1003))
    assert 100 < len(test) < 300
    assert epoch_rows(root / "test@seed=9/epoch-4", "n") == test
    assert bool({n % 97 for n in train} & {n % 97 for n in test}) != bool(by)


def test_filter_keeps_lengths_within_its_bounds(cli: Cli, sequences: Path) -> None:
    tensors = NUMBER | {"x": {"shape": [-1], "pad": {"to": 20}}}
    spec = {"filter": [{"tensor": "x", "min_length": 3, "max_length": 20}], "tensors": tensors}
    root = cli.export(sequences, spec)
    kept = [i for i, length in enumerate(LENGTHS) if 3 <= length <= 20]
    assert epoch_rows(root / "all/epoch-0", "n") == kept
    assert epoch_rows(root / "all/epoch-0", "x.lengths") == LENGTHS[kept].tolist()
    info = json.loads((root / "all/info.json").read_text())
    assert (info["records"], info["skipped"]) == (len(kept), 0)


@pytest.mark.parametrize("last_batch", ["keep", "drop"])
def test_bucket_sorts_each_window_and_shuffles_its_batches(
    cli: Cli, sequences: Path, last_batch: str
) -> None:
    spec = {"batch_size": 8, "shuffle": True, "last_batch": last_batch}
    spec |= {"tensors": NUMBER | {"x": {"shape": [-1], "pad": "longest"}}}
    root = cli.mount(sequences, spec | {"views": {"plain": {}, "all": {"bucket": {"by": "x", "window": 12}}}})
    order = epoch_rows(root / "plain/epoch-2", "n")
    batches = [read_batch(path)["n"].tolist() for path in reversed(batch_files(root / "all/epoch-2"))][::-1]
    for start in range(0, len(order), 96):
        window = sorted(order[start : start + 96], key=lambda n: LENGTHS[n])
        expected, got = [window[i : i + 8] for i in range(0, len(window), 8)], batches[start // 8 :][:12]
        assert sorted(got) == sorted(expected)
        assert got != expected or len(got) < 12
    assert {len(batch) for batch in batches[:-1]} == {8}
    assert epoch_rows(root / "all/epoch-2/rank-1-of-5", "n")[:16] == batches[1] + batches[6]


@pytest.mark.parametrize(("length", "batch_size"), [(1, 700), (7, 3), (64, 5), (5000, 1)])
def test_pack_joins_the_epoch_and_numbers_its_segments(
    cli: Cli, sequences: Path, length: int, batch_size: int
) -> None:
    packed = {"pack": {"length": length}, "tensors": {"x": {"shape": [-1], "dtype": "int32"}}}
    spec = {"shuffle": True, "batch_size": batch_size, "views": {"plain": {"tensors": NUMBER}, "all": packed}}
    root = cli.mount(sequences, spec)
    order = epoch_rows(root / "plain@batch_size=2000/epoch-1", "n")
    tokens = np.concatenate([1000 * n + np.arange(LENGTHS[n]) for n in order])
    rows = tokens[: len(tokens) // length * length].reshape(-1, length)
    starts = (rows % 1000 == 0) | (np.arange(length) == 0)
    columns = np.arange(length)
    batches = [read_batch(path) for path in reversed(batch_files(root / "all/epoch-1"))][::-1]
    for name, expected in {
        "x": rows,
        "segment_ids": np.cumsum(starts, 1),
        "positions": columns - np.maximum.accumulate(starts * columns, 1),
    }.items():
        np.testing.assert_array_equal(np.concatenate([batch[name] for batch in batches]), expected, name)


def test_pack_refuses_what_has_no_one_length(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"a": [1, 2], "b": [3, 4]}] * 30 + [{"a": [1], "b": [1, 2]}])
    spec: dict[str, Any] = {"pack": {"length": 1}, "tensors": {"a": {"shape": [-1]}, "b": {"shape": [-1]}}}
    message = cli.refusal(source, spec)
    assert "record 30" in message
    assert "`pack` needs one length" in message
    assert epoch_rows(cli.export(source, spec | {"on_error": "skip"}) / "all/epoch-0", "b") == [[3], [4]] * 30
    assert "every tensor is a sequence" in cli.refusal(source, spec | {"tensors": NUMBER}, status=2)


def test_pack_refuses_fixed_shapes_of_two_lengths(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"a": [1, 2], "b": [3, 4, 5]}])
    spec = {"pack": {"length": 2}, "tensors": {"a": {"shape": [2]}, "b": {"shape": [3]}}}
    assert '"a" has 2 and "b" has 3' in cli.refusal(source, spec, status=2)


def test_selection_never_hides_a_bad_record(cli: Cli, source: Path) -> None:
    write_records(
        source / "a.tfrecord", [example({"x": [1, 2]})] * 20 + [b"\x0a\x05"] + [example({"x": [1]})]
    )
    for keys in ({"pack": {"length": 1}}, {"filter": [{"tensor": "x", "min_length": 2}]}):
        assert "record 20" in cli.refusal(source, {"tensors": {"x": {"shape": [-1]}}} | keys)


def test_damage_that_may_change_the_order_changes_the_fingerprint(cli: Cli, source: Path) -> None:
    shard = write_examples(source / "a.tfrecord", ({"x": [i] * (5 - i % 5)} for i in range(20)))
    views = {
        "plain": {},
        "split": {"split": {"range": [0, 0.5]}},
        "filter": {"filter": [{"tensor": "x", "max_length": 3}]},
        "bucket": {"bucket": {"by": "x"}},
        "pack": {"pack": {"length": 4}},
    }

    def fingerprints() -> dict[str, str]:
        root = cli.mount(source, {"tensors": {"x": {"shape": [-1]}}, "views": views})
        return {view: json.loads((root / view / "info.json").read_text())["fingerprint"] for view in views}

    sound, data = fingerprints(), bytearray(shard.read_bytes())
    data[20] ^= 1
    shard.write_bytes(data)
    assert [view for view, damaged in fingerprints().items() if damaged == sound[view]] == ["plain"]


def test_bucket_and_pack_on_real_sentences(cli: Cli, corpus: Path) -> None:
    folder = corpus / "t2t-wmt-ende"
    spec = {"batch_size": 64, "shuffle": True, "filter": [{"tensor": "inputs", "max_length": 256}]}
    padded = {"tensors": {"inputs": {"shape": [-1], "pad": "longest"}}}
    views = {
        "plain": padded,
        "bucketed": padded | {"bucket": {"by": "inputs", "window": 50}},
        "packed": {"filter": [], "pack": {"length": 256}, "tensors": {"inputs": {"shape": [-1]}}},
    }
    root = cli.export(folder, spec | {"views": views})

    def padding(view: str) -> float:
        batches = read_epoch(root / view / "epoch-0")
        return 1 - sum(int(b["inputs.lengths"].sum()) for b in batches) / sum(
            b["inputs"].size for b in batches
        )

    print(f"padding: {padding('plain'):.1%} plain, {padding('bucketed'):.1%} bucketed")
    assert padding("plain") > 0.6
    assert padding("bucketed") < 0.1
    tokens = [
        token for record in read_records(next(folder.iterdir())) for token in parse(record)[0]["inputs"][1]
    ]
    served = np.ravel(epoch_rows(root / "packed/epoch-0", "inputs"))
    assert len(served) == len(tokens) // 256 * 256
    assert (np.bincount(served, minlength=max(tokens) + 1) <= np.bincount(tokens)).all()
