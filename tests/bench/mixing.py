#!/usr/bin/env python3
"""How well each way of shuffling mixes records that are sorted by label.

usage: mixing.py [--classes 1000] [--per-class 1280] [--shards 1024] [--ranks 8] [--batch 256] [--memory 10000]

Needs TensorFlow, and PYTHONPATH=build/python. `--memory` is the records that a rank holds: tf.data's buffer,
or two of feedfs's windows, since it reads one ahead. Prints a table for one epoch.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

import feedfs

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.tfrecord import example, frame

SEED = 1
Labels = NDArray[np.int64]  # by step, rank and row


def write_shards(folder: Path, args: argparse.Namespace) -> list[str]:
    framed = [frame([example({"label": label})]) for label in range(args.classes)]
    labels = np.repeat(np.arange(args.classes), args.per_class)
    paths = [folder / f"{shard:05}.tfrecord" for shard in range(args.shards)]
    for path, part in zip(paths, np.array_split(labels, args.shards), strict=True):
        path.write_bytes(b"".join(framed[label] for label in part))
    return [str(path) for path in paths]


def in_steps(ranks: Iterable[Iterable[Any]]) -> Labels:
    """The steps that every rank has."""
    return np.array(list(zip(*map(list, ranks), strict=False)))


def from_feedfs(folder: Path, shuffle: object, args: argparse.Namespace) -> Labels:
    spec = {
        "seed": SEED,
        "batch_size": args.batch,
        "last_batch": "drop",
        "shuffle": shuffle,
        "tensors": {"label": {}},
    }

    def batches(rank: int) -> Iterator[Any]:
        place = {"rank": rank, "world_size": args.ranks, "cache_dir": folder.with_name("cache")}
        with feedfs.Loader.from_source(folder, spec=spec, no_cache=True, **place) as loader:
            yield from (batch["label"].copy() for batch in loader)

    return in_steps(map(batches, range(args.ranks)))


def from_tf_data(paths: list[str], open_files: int, args: argparse.Namespace) -> Labels:
    """Each rank has its own files. With `open_files`, they are dealt at random and read so many at a time."""

    def batches(rank: int) -> Iterator[Any]:
        files = tf.data.Dataset.from_tensor_slices(paths)
        if open_files:
            files = files.shuffle(len(paths), seed=SEED)
        files = files.shard(args.ranks, rank)
        records = files.interleave(tf.data.TFRecordDataset, cycle_length=max(open_files, 1))
        batched = records.shuffle(args.memory, seed=SEED + rank).batch(args.batch, drop_remainder=True)
        features = {"label": tf.io.FixedLenFeature([], tf.int64)}
        yield from batched.map(lambda raw: tf.io.parse_example(raw, features)["label"]).as_numpy_iterator()

    return in_steps(map(batches, range(args.ranks)))


def count_labels(groups: Labels, classes: int) -> NDArray[Any]:
    return np.array([np.bincount(group, minlength=classes) for group in groups])


def report(name: str, labels: Labels, classes: int) -> None:
    """The last figure is Pearson's r between the counts of each label in one step and in the next."""
    batches = count_labels(labels.reshape(-1, labels.shape[2]), classes)
    steps = count_labels(labels.reshape(len(labels), -1), classes)
    shares = steps / steps.sum(axis=1, keepdims=True)
    bits = -(shares * np.log2(np.where(steps, shares, 1))).sum(axis=1).mean()
    scores = (steps - steps.mean(axis=1, keepdims=True)) / steps.std(axis=1, keepdims=True)
    in_batch, in_step = ((counts > 0).sum(axis=1).mean() for counts in (batches, steps))
    correlation = (scores[1:] * scores[:-1]).mean()
    print(f"| {name} | {in_batch:.0f} | {in_step:.0f} | {bits:.1f} | {correlation:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    defaults = {"classes": 1000, "per-class": 1280, "shards": 1024, "ranks": 8, "batch": 256, "memory": 10000}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    window = args.memory // 2
    shuffles = {
        "`shuffle: true`": True,
        f"`{{window: {window}}}`": {"window": window},
        f"`{{window: {window}, lanes: {args.ranks}}}`": {"window": window, "lanes": args.ranks},
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "data")
        folder.mkdir()
        paths = write_shards(folder, args)
        print("| order | labels in a batch | in a step | its entropy, bits | correlation with the next |")
        print("| --- | --- | --- | --- | --- |")
        for name, shuffle in shuffles.items():
            report(name, from_feedfs(folder, shuffle, args), args.classes)
        for name, open_files in (("its buffer alone", 0), ("shuffled files", 1), ("16 interleaved", 16)):
            report(f"tf.data, {name}", from_tf_data(paths, open_files, args), args.classes)


if __name__ == "__main__":
    main()
