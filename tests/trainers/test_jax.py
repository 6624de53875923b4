"""With a JAX sharding as its device, a loader gives global arrays; and Keras on JAX's processes."""

import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pytest
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import feedfs
from support.trainers import expected, make, on_two_ranks, serve, write_source

PADDED = {"tensors": {"id": {}, "tokens": {"shape": [-1], "pad": 4}}}
TWO_DEVICES_EACH = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}


def join_processes(rank: int) -> None:
    jax.distributed.initialize(f"127.0.0.1:{int(os.environ['MASTER_PORT']) + 1}", 2, rank)


def sharded(data: Path, axes: tuple[Any, ...], spec: Any = PADDED, **keywords: Any) -> feedfs.Loader:
    mesh = Mesh(np.reshape(jax.devices(), (jax.process_count(), -1)), ("process", "local"))
    return make(data, spec, framework="jax", device=NamedSharding(mesh, PartitionSpec(*axes)), **keywords)


def rows(batches: Any) -> list[list[int]]:
    return [process_allgather(batch["id"], tiled=True).tolist() for batch in batches]


def global_arrays(data: Path, rank: int) -> None:
    join_processes(rank)
    pairs, singles = expected(data, 1, batch_size=8), expected(data, 1)
    for axes, world_size in [
        ((("process", "local"),), 2),
        (("process", "local"), 2),
        (("local", "process"), 1),
        ((), 1),
    ]:
        loader = sharded(data, axes)
        assert (loader.rank, loader.world_size) == (rank % world_size, world_size)
        assert rows(loader) == (pairs if world_size == 2 else singles)
        batch = next(iter(loader))
        assert batch["tokens"].sharding.spec == PartitionSpec(*axes)
        tokens, numbers = (process_allgather(batch[name], tiled=True) for name in ("tokens", "id"))
        assert tokens.sum(1).tolist() == (numbers * (numbers % 3)).tolist()

    before, after = sharded(data, ("process",)), sharded(data, ("process",), batch_size=2)
    after.load_state_dict(before.state_dict(steps=3))
    assert rows(after) == singles[6:]
    doubled = sharded(data, ("process",), transform=lambda batch, _: {"id": batch["id"].at[:].multiply(2)})
    assert rows(doubled) == (2 * np.array(pairs)).tolist()

    for spec, keywords, message in [
        ({"tensors": {"tokens": {"shape": [-1], "pad": "longest"}}}, {}, "another shape in each process"),
        ({"last_batch": "keep", "batch_size": 7}, {}, "short last batch"),
        ({}, {"rank": 0, "world_size": 1}, f"rank {rank} of 2"),
        ({"batch_size": 3}, {}, r"\['id'\] has the global shape \(6,\)"),
    ]:
        with pytest.raises(feedfs.UsageError, match=message):
            list(sharded(data, (("process", "local"),), spec, **keywords))


def test_two_processes(source: Path) -> None:
    on_two_ranks(global_arrays, write_source(source), **TWO_DEVICES_EACH)


def test_one_process(source: Path) -> None:
    batches = list(sharded(write_source(source), ("local",)))
    assert [batch["id"].tolist() for batch in batches] == expected(source, 1)
    assert isinstance(batches[0]["tokens"].sharding, NamedSharding)
    with pytest.raises(feedfs.UsageError, match="framework='jax'"):
        make(source, device=batches[0]["id"].sharding)


def keras_on_processes(data: Path, rank: int) -> None:
    join_processes(rank)
    import keras

    keras.distribution.set_distribution(keras.distribution.DataParallel())
    with pytest.raises(feedfs.UsageError, match="auto_shard_dataset=False"):
        make(data, framework="numpy").as_dataset()
    keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))

    keras.utils.set_random_seed(0)

    def fit(loader: feedfs.Loader, epochs: int, initial_epoch: int = 0) -> None:
        def note(step: int, logs: dict[str, float]) -> None:
            totals.append(float(logs["total"]))
            states.append(loader.state_dict(steps=step + 1))

        model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        model.compile("sgd", "mae", metrics=[Total(name="total")])
        pairs = loader.as_dataset().map(lambda batch: (batch["id"][:, None] / 64, batch["id"] ** 2))
        callbacks = [keras.callbacks.LambdaCallback(on_train_batch_end=note)]
        model.fit(pairs, epochs=epochs, initial_epoch=initial_epoch, callbacks=callbacks, verbose=0)

    class Total(keras.metrics.Sum):
        def update_state(self, labels: Any, predictions: Any, sample_weight: Any = None) -> None:
            self.total.assign(keras.ops.sum(labels))

    totals: list[float] = []
    states: list[dict[str, Any]] = []
    whole = (np.array(expected(data, 3, batch_size=8)) ** 2).sum(1).tolist()
    fit(make(data, framework="numpy"), 3)
    resumed = make(data, framework="numpy")
    resumed.load_state_dict(states[10])
    fit(resumed, 2, 1)
    fit(resumed, 3, 2)
    assert totals == whole + whole[11:]


def test_keras_on_two_processes(source: Path) -> None:
    on_two_ranks(keras_on_processes, write_source(source), KERAS_BACKEND="jax")


if __name__ == "__main__":
    serve()
