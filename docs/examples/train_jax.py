"""Trains a linear classifier on Fashion-MNIST with JAX, and with no mount.

usage: train_jax.py DATA
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp

import feedfs


def predict(weights: Any, images: Any) -> Any:
    return images.reshape(-1, 784) @ weights["matrix"] + weights["bias"]


def loss(weights: Any, batch: feedfs.Batch) -> Any:
    scores = jax.nn.log_softmax(predict(weights, batch["image"]))
    return -(scores * jax.nn.one_hot(batch["label"], 10)).sum(1).mean()


@jax.jit
def step(weights: Any, batch: feedfs.Batch) -> Any:
    return jax.tree.map(lambda value, slope: value - 0.02 * slope, weights, jax.grad(loss)(weights, batch))


train = feedfs.Loader.from_source(sys.argv[1], view="train", framework="jax")
test = feedfs.Loader.from_source(sys.argv[1], view="test", framework="jax")
weights = {"matrix": jnp.zeros((784, 10)), "bias": jnp.zeros(10)}
for epoch in range(2):
    train.set_epoch(epoch)
    for batch in train:
        weights = step(weights, batch)
    right = sum(((predict(weights, b["image"]).argmax(1) == b["label"]) & b["valid"]).sum() for b in test)
    print(f"epoch {epoch}: test accuracy {right / test.info['records']:.4f}")
