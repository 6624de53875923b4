#!/usr/bin/env python3
"""The peers of rows.py. Each prints rows (for packing, records) a second, and Grain its padding too.

usage: row_peers.py grain FOLDER BINS WORKERS
       row_peers.py episodes|low-dimensional FOLDER decode-late|decode-once|cached
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROW_LENGTH, PACKED_BATCH = 2048, 32
HISTORY, HORIZON, SIDE, EPISODE_BATCH = 2, 16, 224, 64
STATE, ACTION = 32, 7
CORES = len(os.sched_getaffinity(0))


def later_rate(epoch: Callable[[], int]) -> float:
    """The median of three epochs after the first."""
    rates = []
    for _ in range(4):
        began = time.perf_counter()
        rates.append(epoch() / (time.perf_counter() - began))
    return statistics.median(rates[1:])


def grain_first_fit(folder: Path, bins: int, workers: int) -> dict[str, float]:
    """Its records are arrays in memory, so it reads and parses nothing."""
    import grain

    stored = np.load(folder / "tokens.npz")
    records = [{"ids": ids} for ids in np.split(stored["ids"], np.cumsum(stored["lengths"])[:-1])]
    rows = grain.MapDataset.source(records).shuffle(0).to_iter_dataset(grain.ReadOptions(0, 0))
    rows = grain.experimental.FirstFitPackIterDataset(
        rows, length_struct={"ids": ROW_LENGTH}, num_packing_bins=bins
    )
    batches = rows.batch(PACKED_BATCH)
    if workers:
        batches = batches.mp_prefetch(grain.MultiprocessingOptions(num_workers=workers))
    counts: list[int] = []

    def epoch() -> int:
        counts.append(sum(len(batch["ids"]) for batch in batches))
        return len(records)

    return {"rate": later_rate(epoch), "padding": 1 - stored["ids"].size / (counts[-1] * ROW_LENGTH)}


def tf_episodes(folder: Path, has_frames: bool, variant: str) -> dict[str, float]:
    """decode-late shuffles windows of encoded frames. The others decode an episode once."""
    import tensorflow as tf

    sequence = tf.io.FixedLenSequenceFeature
    schema = {
        "steps/action": sequence([ACTION], tf.float32, True),
        "steps/state": sequence([STATE], tf.float32, True),
    }
    schema |= {"steps/image": sequence([], tf.string, True)} if has_frames else {}
    decodes_late = has_frames and variant == "decode-late"

    def decode(files: Any) -> Any:
        def one(file: Any) -> Any:
            return tf.io.decode_jpeg(file, 3, dct_method="INTEGER_FAST")

        pixels = tf.map_fn(one, files, fn_output_signature=tf.uint8)
        return tf.cast(tf.image.resize(pixels, [SIDE, SIDE]), tf.uint8)

    def parse(record: Any) -> Any:
        episode = tf.io.parse_single_example(record, schema)
        return episode | (
            {"steps/image": decode(episode["steps/image"])} if has_frames and not decodes_late else {}
        )

    def windows(episode: Any) -> Any:
        length = tf.shape(episode["steps/action"])[0]
        past = tf.range(length)[:, None] + tf.range(1 - HISTORY, 1)
        future = tf.range(length)[:, None] + tf.range(HORIZON)
        actions = tf.gather(episode["steps/action"], tf.minimum(future, length - 1))
        rows = {
            name: tf.gather(episode[name], tf.maximum(past, 0)) for name in schema if name != "steps/action"
        }
        valid = future < length
        return rows | {
            "action": actions * tf.cast(valid, tf.float32)[..., None],
            "valid": valid,
            "seen": past >= 0,
        }

    files = tf.data.Dataset.from_tensor_slices(sorted(map(str, folder.glob("*.tfrecord"))))
    data = files.shuffle(64).interleave(
        tf.data.TFRecordDataset, CORES, num_parallel_calls=CORES, deterministic=False
    )
    data = data.map(parse, CORES, deterministic=False)
    data = data.cache() if variant == "cached" else data
    data = data.map(windows, CORES, deterministic=False).unbatch()
    data = data.shuffle(1000 if has_frames and not decodes_late else 10_000)
    if decodes_late:
        data = data.map(
            lambda row: row | {"steps/image": decode(row["steps/image"])}, 2 * CORES, deterministic=False
        )
    data = data.batch(EPISODE_BATCH if has_frames else 16 * EPISODE_BATCH).prefetch(4)

    def epoch() -> int:
        rows = 0
        for batch in data:
            rows += len(batch["valid"])
            for tensor in batch.values():
                np.asarray(memoryview(tensor)).reshape(-1).view(np.uint8)[::4096].sum()
        return rows

    return {"rate": later_rate(epoch)}


if __name__ == "__main__":
    peer, path, *settings = sys.argv[1:]
    if peer == "grain":
        from absl import flags

        flags.FLAGS.mark_as_parsed()  # its worker processes read some
        print(json.dumps(grain_first_fit(Path(path), *map(int, settings))))
    else:
        print(json.dumps(tf_episodes(Path(path), peer == "episodes", settings[0])))
