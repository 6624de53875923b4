"""The Loader with JAX's arrays, and as a tf.data.Dataset."""

from pathlib import Path
from typing import Any

import pytest

import feedfs
from support.client import SPEC, ids, is_intact, write_blobs
from support.tfrecord import int64_list, write_examples

MIXED: dict[str, Any] = {
    "batch_size": 4,
    "shuffle": True,
    "tensors": {"id": {}, "half": {"from": "id", "dtype": "bfloat16"}, "tokens": {"shape": [-1]}},
}


def write_mixed(source: Path, first_id: int = 0) -> Path:
    rows = ({"id": first_id + i, "tokens": int64_list(range(i))} for i in range(10))
    return write_examples(source / "train-0.tfrecord", rows).parent


def test_jax_arrays(source: Path) -> None:
    jax = pytest.importorskip("jax")
    for batch in feedfs.Loader.from_source(write_mixed(source), spec=MIXED, framework="jax"):
        assert isinstance(batch["half"], jax.Array) and batch["half"].dtype == jax.numpy.bfloat16
        assert batch["half"].astype("int32").tolist() == batch["id"].tolist()


def test_jax_sets_the_rank(source: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    jax = pytest.importorskip("jax")
    monkeypatch.setattr(jax, "process_index", lambda: 2)
    monkeypatch.setattr(jax, "process_count", lambda: 3)
    loader = feedfs.Loader.from_source(write_mixed(source), spec=MIXED, framework="jax")
    assert (loader.rank, loader.world_size, len(loader)) == (2, 3, 1)
    assert feedfs.Loader.from_source(source, spec=MIXED).world_size == 1


def test_jax_arrays_keep_their_bytes(source: Path) -> None:
    pytest.importorskip("jax")
    loader = feedfs.Loader.from_source(write_blobs(source, 80), spec=SPEC, framework="jax")
    held = list(loader)
    for epoch in range(1, 20):
        loader.set_epoch(epoch)
        assert all(map(is_intact, loader))
    assert all(map(is_intact, held))


def test_jax_does_not_get_integers_that_it_would_cut(source: Path) -> None:
    jax = pytest.importorskip("jax")
    loader = feedfs.Loader.from_source(write_mixed(source, 2**31 - 9), spec=MIXED, framework="jax")
    with pytest.raises(feedfs.DataError, match=r"'id'.*jax_enable_x64"):
        list(loader)
    jax.config.update("jax_enable_x64", True)
    try:
        assert max(map(max, ids(loader))) == 2**31
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("last_batch", ["keep", "pad"])
def test_a_dataset_moves_through_the_epochs(source: Path, last_batch: str) -> None:
    tf = pytest.importorskip("tensorflow")
    spec = {**MIXED, "last_batch": last_batch}
    write_mixed(source)
    loader, plain = (feedfs.Loader.from_source(source, spec=spec) for _ in range(2))
    dataset = loader.as_dataset()
    assert dataset.cardinality() == 3
    assert dataset.element_spec["half"] == tf.TensorSpec([4 if last_batch == "pad" else None], tf.bfloat16)
    next(iter(dataset))  # an unfinished pass does not count
    for epoch in range(3):
        plain.set_epoch(epoch)
        for ours, theirs in zip(dataset.take(3).as_numpy_iterator(), plain, strict=True):
            assert {name: array.tolist() for name, array in ours.items()} == {
                name: array.tolist() for name, array in theirs.items()
            }


def test_a_dataset_of_a_transforms_results(source: Path) -> None:
    pytest.importorskip("tensorflow")
    loader = feedfs.Loader.from_source(
        write_mixed(source), spec=MIXED, transform=lambda batch, _: (batch["tokens"], batch["id"] + 1)
    )
    expected = [(tokens.tolist(), labels.tolist()) for tokens, labels in loader]
    dataset = loader.as_dataset()
    loader.set_epoch(0)
    assert [(a.tolist(), b.tolist()) for a, b in dataset.as_numpy_iterator()] == expected
