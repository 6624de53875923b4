"""Under Keras, which tf.data reads ahead of, the epochs and the state are those of the training."""

from pathlib import Path
from typing import Any

import keras
import pytest
import tensorflow as tf

import feedfs
from support.trainers import BATCHES, expected, make, write_source

pytestmark = pytest.mark.filterwarnings("ignore")


class Recorder(keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self.seen: list[list[int]] = []
        self.compile(run_eagerly=True)

    def call(self, batch: Any) -> Any:
        return batch["id"]

    def train_step(self, batch: Any) -> dict[str, Any]:
        self.seen.append(batch["id"].numpy().tolist())
        return {}

    def test_step(self, batch: Any) -> dict[str, Any]:
        return {}


def fit(dataset: Any, epochs: int, **keywords: Any) -> list[list[int]]:
    (model := Recorder()).fit(dataset.prefetch(20), epochs=epochs, verbose=0, **keywords)
    return model.seen


def numpy_loader(data: Path) -> feedfs.Loader:
    return make(data, framework="numpy")


@pytest.fixture
def data(source: Path) -> Path:
    return write_source(source)


@pytest.mark.parametrize("steps", [None, BATCHES, 10])
def test_the_state_counts_the_steps_that_were_trained(data: Path, steps: int | None) -> None:
    loader, saved = numpy_loader(data), []

    def save(step: int, logs: Any) -> None:
        with pytest.raises(feedfs.UsageError, match="steps=N"):
            loader.state_dict()
        saved.append(loader.state_dict(steps=step + 1))

    dataset = loader.as_dataset().repeat() if steps else loader.as_dataset()
    callbacks = [keras.callbacks.LambdaCallback(on_train_batch_end=save)]
    seen = fit(
        dataset,
        3,
        steps_per_epoch=steps,
        callbacks=callbacks,
        validation_data=numpy_loader(data).as_dataset(),
    )
    assert seen == expected(data, 3)[: 3 * (steps or BATCHES)]
    assert [state["epoch"] * BATCHES + state["batch"] for state in saved] == list(range(1, len(seen) + 1))


def test_between_epochs_the_state_needs_no_steps(data: Path) -> None:
    loader, saved = numpy_loader(data), []
    save = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: saved.append(loader.state_dict()))
    fit(loader.as_dataset(), 2, callbacks=[save])
    assert [(state["epoch"], state["batch"]) for state in saved] == [(0, BATCHES), (1, BATCHES)]
    assert loader.state_dict() == saved[1]
    loader.load_state_dict(saved[0])
    assert fit(loader.as_dataset(), 3, initial_epoch=loader.epoch) == expected(data, 3)[BATCHES:]


@pytest.mark.parametrize("steps", [None, BATCHES])
def test_several_steps_an_execution(data: Path, steps: int | None) -> None:
    def save(step: int, logs: Any) -> None:
        state = loader.state_dict(steps=step + 1)
        assert state["epoch"] * BATCHES + state["batch"] == int(model.optimizer.iterations)

    loader, model = numpy_loader(data), keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile("sgd", "mse", steps_per_execution=3)
    pairs = loader.as_dataset().map(lambda batch: (batch["id"][:, None] / 64, batch["id"] / 64))
    callbacks = [keras.callbacks.LambdaCallback(on_train_batch_end=save)]
    model.fit(
        pairs.repeat() if steps else pairs, epochs=2, steps_per_epoch=steps, callbacks=callbacks, verbose=0
    )
    assert int(model.optimizer.iterations) == (36 if steps else 32)


def test_a_loop_of_the_users_own(data: Path) -> None:
    loader = numpy_loader(data)
    dataset = loader.as_dataset().prefetch(4)
    for epoch in range(2):
        for step, _ in enumerate(dataset, 1):
            with pytest.raises(feedfs.UsageError, match="steps=N"):
                loader.state_dict()
            assert loader.state_dict(steps=step)["batch"] == step
        assert (loader.state_dict()["epoch"], loader.state_dict()["batch"]) == (epoch, BATCHES)


def test_initial_epoch(data: Path) -> None:
    whole = expected(data, 4)
    assert fit(numpy_loader(data).as_dataset(), 4, initial_epoch=2) == whole[32:]
    assert (
        fit(numpy_loader(data).as_dataset().repeat(), 5, initial_epoch=2, steps_per_epoch=8) == whole[16:40]
    )
    told = numpy_loader(data)
    told.set_epoch(3)
    assert fit(told.as_dataset(), 2, initial_epoch=1) == whole[48:]
    with pytest.raises(tf.errors.OpError, match="call load_state_dict first"):
        fit(numpy_loader(data).as_dataset().repeat(), 5, initial_epoch=1, steps_per_epoch=10)


def test_backup_and_restore(data: Path, tmp_path: Path) -> None:
    def run(epochs: int) -> list[list[int]]:
        backup = keras.callbacks.BackupAndRestore(tmp_path / "backup", delete_checkpoint=False)
        (model := Recorder())({"id": tf.zeros(4)})
        model.fit(numpy_loader(data).as_dataset(), epochs=epochs, callbacks=[backup], verbose=0)
        return model.seen

    assert run(2) + run(3) == expected(data, 3)


def test_resuming_in_the_middle_of_an_epoch(data: Path) -> None:
    loader, whole = numpy_loader(data), expected(data, 3)
    state, early = loader.state_dict(steps=5), loader.as_dataset()
    loader.load_state_dict(state)
    with pytest.raises(tf.errors.OpError, match="call load_state_dict first"):
        fit(early, 1)
    with pytest.raises(tf.errors.OpError, match="fit this one epoch by itself"):
        fit(loader.as_dataset(), 3)
    assert fit(loader.as_dataset(), 1) + fit(loader.as_dataset(), 3, initial_epoch=1) == whole[5:]
    loader.load_state_dict(state)
    assert fit(loader.as_dataset().repeat(), 2, steps_per_epoch=BATCHES) == whole[5:37]


def test_other_ways_in_name_as_dataset(data: Path) -> None:
    loader = numpy_loader(data)
    with pytest.raises(ValueError, match=r"as_dataset\(\)"):
        Recorder().fit(loader)
    own = tf.data.Dataset.from_generator(
        lambda: loader, output_signature={"id": tf.TensorSpec([4], tf.int64)}
    )
    with pytest.raises(tf.errors.OpError, match=r"as_dataset\(\)"):
        fit(own, 2)


def test_tensorflow_does_not_shard_a_rank_again(data: Path) -> None:
    options = make(data, framework="numpy", rank=1, world_size=2).as_dataset().map(lambda b: b).options()
    assert options.experimental_distribute.auto_shard_policy == tf.data.experimental.AutoShardPolicy.OFF
