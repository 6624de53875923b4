"""Fashion-MNIST, written and parsed by TensorFlow, against a mount read with stock safetensors."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from support.batch import batch_files
from support.cli import Cli

FASHION = Path("/usr/share/datasets/fashion-mnist")
SPEC = """
version: 1
batch_size: 256
tensors:
  label: {}
  image:
    steps:
      - decode_raw: {dtype: uint8, shape: [28, 28]}
  scaled:
    from: image
    steps:
      - decode_raw: {dtype: uint8, shape: [28, 28]}
      - scale: 0.00392156862745098
"""


def test_a_mount_equals_parse_example(cli: Cli, source: Path) -> None:
    tf = pytest.importorskip("tensorflow")
    if not FASHION.is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    pixels = gzip.decompress((FASHION / "train-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((FASHION / "train-labels-idx1-ubyte.gz").read_bytes())[8:]
    shards = [str(source / f"train-{i:05}-of-00004") for i in range(4)]
    for first, shard in enumerate(shards):
        with tf.io.TFRecordWriter(shard) as writer:
            for i in range(first, len(labels), len(shards)):
                example = tf.train.Example()
                example.features.feature["image"].bytes_list.value.append(pixels[784 * i : 784 * (i + 1)])
                example.features.feature["label"].int64_list.value.append(labels[i])
                writer.write(example.SerializeToString())

    schema = {"image": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}
    files = batch_files(cli.mount(source, SPEC) / "all/epoch-0")
    rows = 0
    for path, records in zip(files, tf.data.TFRecordDataset(shards).batch(256), strict=True):
        parsed, batch = tf.io.parse_example(records, schema), load_file(path)
        image = tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [-1, 28, 28])
        expected = {
            "label": parsed["label"],
            "image": image,
            "scaled": tf.cast(image, tf.float32) * (1 / 255),
        }
        assert batch.keys() == expected.keys()
        for name, tensor in expected.items():
            np.testing.assert_array_equal(batch[name], tensor.numpy(), strict=True)
        rows += len(batch["label"])
    assert rows == 60_000
