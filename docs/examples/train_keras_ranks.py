"""Trains on Fashion-MNIST with Keras on several JAX processes. Run again, it resumes.

usage: KERAS_BACKEND=jax train_keras_ranks.py DATA CHECKPOINTS HOST:PORT RANK WORLD_SIZE
"""

import pickle
import sys
from pathlib import Path
from typing import Any

import jax

import feedfs

data, checkpoint = sys.argv[1], Path(sys.argv[2], "latest.pickle")
jax.distributed.initialize(sys.argv[3], int(sys.argv[5]), int(sys.argv[4]))

import keras  # noqa: E402  # it starts JAX, which must know its processes by then

# The loader gives each process its own batches, so Keras must not divide them again.
keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))
keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input([28, 28]),
        keras.layers.Flatten(),
        keras.layers.Dense(128, "relu"),
        keras.layers.Dense(10, "softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])
model.optimizer.build(model.trainable_variables)
variables = model.weights + model.optimizer.variables

train = feedfs.Loader.from_source(data, "train")
if checkpoint.exists():
    state, values = pickle.loads(checkpoint.read_bytes())
    train.load_state_dict(state)
    for variable, value in zip(variables, values):
        variable.assign(value)


class Save(keras.callbacks.Callback):
    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        if (step + 1) % 100 == 0 and train.rank == 0:
            values = [variable.numpy() for variable in self.model.weights + self.model.optimizer.variables]
            checkpoint.parent.mkdir(exist_ok=True)
            # tf.data reads ahead, so the loader must be told how many steps were trained.
            checkpoint.write_bytes(pickle.dumps((train.state_dict(steps=step + 1), values)))


# A fit for each epoch, since a restored one is shorter than the others.
for epoch in range(train.epoch, 2):
    train.set_epoch(epoch)
    if len(train):
        pairs = train.as_dataset().map(lambda b: (b["image"], b["label"]))
        model.fit(pairs, initial_epoch=epoch, epochs=epoch + 1, callbacks=[Save()], verbose=2)

test = (
    feedfs.Loader.from_source(data, "test").as_dataset().map(lambda b: (b["image"], b["label"], b["valid"]))
)
print(f"test accuracy {model.evaluate(test, verbose=0)[1]:.4f}")
