#!/usr/bin/env python3
"""How well each way of shuffling mixes records that are sorted by label.

usage: mixing.py [--classes 1000] [--per-class 1280] [--shards 1024] [--ranks 8] [--batch 256]
                 [--memory 10000] [--record-bytes 110000]

Prints a table for one epoch, and needs TensorFlow. `--memory` is the records that a rank holds: tf.data's
buffer, or two of feedfs's windows, since it reads one ahead. Only `lanes` depends on the records' size.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.batch import batch_files
from support.cli import Cli
from support.tfrecord import example, frame

SEED = 1
SMALL_TO_LARGE = 300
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


def write_large_records(folder: Path, args: argparse.Namespace) -> None:
    """As many records, of a mean size of `--record-bytes`. A few hold all of that, as holes in the file."""
    small, large = (
        frame([example({"filler": bytes(size)})]) for size in (0, SMALL_TO_LARGE * args.record_bytes)
    )
    groups, rest = divmod(args.classes * args.per_class, SMALL_TO_LARGE)
    with (folder / "sparse.tfrecord").open("wb") as file:
        for _ in range(groups):
            file.write(small * (SMALL_TO_LARGE - 1) + large[:100])
            file.seek(len(large) - 200, os.SEEK_CUR)
            file.write(large[-100:])
        file.write(small * rest)


def from_feedfs(cli: Cli, folder: Path, shuffle: object, args: argparse.Namespace) -> Labels:
    """A record's number gives its label, so none is read."""
    spec = {"seed": SEED, "batch_size": args.batch, "last_batch": "drop", "shuffle": shuffle}
    root = cli.mount(folder, {**spec, "tensors": {"number": {"from": "@record"}}}, "--no-cache")

    def batches(rank: int) -> Iterator[Any]:
        for path in batch_files(root / "all/epoch-0")[rank :: args.ranks]:
            rows = json.loads(path.with_suffix(".origins.json").read_text())
            yield [row["record"] // args.per_class for row in rows]

    labels = in_steps(map(batches, range(args.ranks)))
    cli.unmount(root)
    return labels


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
    for name, default in {**defaults, "record-bytes": 110_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    window = args.memory // 2
    lanes = {"window": window, "lanes": args.ranks}
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Cli(Path(scratch))) as cli:
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        small, large = Path(scratch, "small"), Path(scratch, "large")
        small.mkdir()
        large.mkdir()
        paths = write_shards(small, args)
        write_large_records(large, args)
        print("| order | labels in a batch | in a step | its entropy, bits | correlation with the next |")
        print("| --- | --- | --- | --- | --- |")
        for name, folder, shuffle in (
            ("full shuffle", small, True),
            ("window", small, {"window": window}),
            ("lanes, small records", small, lanes),
            (f"lanes, records of {args.record_bytes} bytes", large, lanes),
        ):
            report(name, from_feedfs(cli, folder, shuffle, args), args.classes)
        for name, open_files in (("its buffer alone", 0), ("shuffled files", 1), ("16 interleaved", 16)):
            report(f"tf.data, {name}", from_tf_data(paths, open_files, args), args.classes)


if __name__ == "__main__":
    main()
