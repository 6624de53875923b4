"""One timed read for stores.py, in a process of its own: `store_readers.py JSON`.

Prints the rows read, and the seconds from opening the source to the end. Imports are not timed.
"""

import itertools
import json
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Reader = Callable[[], Iterator[Any]]


def with_feedfs(source: str, **keywords: Any) -> Reader:
    import feedfs

    def read() -> Iterator[Any]:
        with feedfs.Loader.from_source(source, **keywords) as loader:
            yield from (batch["data"] for batch in loader)

    return read


def with_tf_data(source: str, batch_size: int, **keywords: Any) -> Reader:
    import tensorflow as tf

    def parse(records: Any) -> Any:
        schema = {"data": tf.io.FixedLenFeature([], tf.string), "id": tf.io.FixedLenFeature([], tf.int64)}
        row = tf.io.parse_example(records, schema)
        return tf.io.decode_raw(row["data"], tf.uint8), row["id"]

    def read() -> Iterator[Any]:
        data = tf.data.TFRecordDataset(sorted(map(str, Path(source).glob("*.tfrecord"))), **keywords)
        for values, _ in data.batch(batch_size).map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE):
            yield np.asarray(memoryview(values))

    list(tf.data.Dataset.range(1).map(lambda value: value))  # starts TensorFlow's runtime
    return read


def main(reader: str, batches: int | None, limit: int, **keywords: Any) -> None:
    read = (with_tf_data if reader == "tf.data" else with_feedfs)(**keywords)
    signal.alarm(limit)
    rows, began = 0, time.perf_counter()
    for values in itertools.islice(read(), batches):
        values.reshape(-1)[::4096].sum()
        rows, seconds = rows + len(values), time.perf_counter() - began
    print(rows, seconds)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
