"""Trains a small network on Fashion-MNIST with Keras.

usage: train_keras.py DATA
"""

import sys

import keras

import feedfs

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [keras.layers.Flatten(), keras.layers.Dense(128, "relu"), keras.layers.Dense(10, "softmax")]
)
model.compile("adam", "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])

with feedfs.mount(sys.argv[1]) as root:
    # Each pass over a dataset is the next epoch. As a weight, `valid` leaves out the rows of padding.
    train = feedfs.Loader(root / "train").as_dataset().map(lambda b: (b["image"], b["label"]))
    test = feedfs.Loader(root / "test").as_dataset().map(lambda b: (b["image"], b["label"], b["valid"]))
    model.fit(train, epochs=2, verbose=2)
    print(f"test accuracy {model.evaluate(test, verbose=0)[1]:.4f}")
