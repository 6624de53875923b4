"""Trains a linear classifier on Fashion-MNIST on several JAX processes. Run again, it resumes.

usage: train_jax_ranks.py DATA CHECKPOINTS HOST:PORT RANK WORLD_SIZE
"""

import pickle
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

import feedfs

data, checkpoint = sys.argv[1], Path(sys.argv[2], "latest.pickle")
jax.distributed.initialize(sys.argv[3], int(sys.argv[5]), int(sys.argv[4]))
rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ["rows"]), jax.sharding.PartitionSpec("rows"))


@jax.jit
def count_right(matrix: Any, batch: feedfs.Batch) -> Any:
    guesses = (batch["image"].reshape(-1, 784) @ matrix).argmax(1)
    return ((guesses == batch["label"]) & batch["valid"]).sum()


@jax.jit
def descend(matrix: Any, batch: feedfs.Batch) -> Any:
    pixels = batch["image"].reshape(-1, 784)
    errors = jax.nn.softmax(pixels @ matrix) - jax.nn.one_hot(batch["label"], 10)
    return matrix - 0.03 * pixels.T @ errors / len(pixels)


# Each batch is one global array, of which this process has read only its own rows.
train = feedfs.Loader.from_source(data, "train", framework="jax", device=rows)
test = feedfs.Loader.from_source(data, "test", framework="jax", device=rows)
matrix = np.zeros((784, 10), np.float32)
if checkpoint.exists():
    state, matrix = pickle.loads(checkpoint.read_bytes())
    train.load_state_dict(state)

for epoch in range(train.epoch, 2):
    train.set_epoch(epoch)
    for step, batch in enumerate(train, 1):
        matrix = descend(matrix, batch)
        if step % 100 == 0 and train.rank == 0:
            checkpoint.parent.mkdir(exist_ok=True)
            checkpoint.write_bytes(pickle.dumps((train.state_dict(), np.asarray(matrix))))

print(f"test accuracy {sum(int(count_right(matrix, b)) for b in test) / test.info['records']:.4f}")
