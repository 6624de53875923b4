"""`hash` and `lookup`, with a vocabulary from `feedfs vocab`, against TensorFlow."""

import random
from pathlib import Path

import tensorflow as tf

from support.batch import epoch_rows
from support.cli import Cli
from support.tfrecord import parse, read_records, write_examples

BUCKETS = 1_000_003


def compare(cli: Cli, source: Path, features: list[str]) -> None:
    records = [parse(record)[0] for shard in sorted(source.iterdir()) for record in read_records(shard)]
    for feature in features:
        words = cli.scratch / f"{feature}.txt"
        words.write_bytes(cli.run("vocab", source, "--feature", feature, "--top", 5).stdout.encode())
        steps = {"hash": BUCKETS, "lookup": {"vocabulary": str(words), "oov_buckets": 7}}
        tensors = {
            name: {"from": feature, "shape": [-1], "steps": [{name: step}]} for name, step in steps.items()
        }
        epoch = cli.export(source, {"tensors": tensors}) / "all/epoch-0"
        got = {name: [value for row in epoch_rows(epoch, name) for value in row] for name in steps}

        values = tf.constant([value for record in records for value in record[feature][1]])
        strings = values if values.dtype == tf.string else tf.strings.as_string(values)
        index = tf.lookup.TextFileIndex
        lines = tf.lookup.TextFileInitializer(
            str(words), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
        )
        assert got["hash"] == tf.strings.to_hash_bucket_fast(strings, BUCKETS).numpy().tolist()
        assert got["lookup"] == tf.lookup.StaticVocabularyTable(lines, 7).lookup(strings).numpy().tolist()
        assert min(got["lookup"]) == 0
        assert max(got["lookup"]) >= 5


def test_generated_strings(cli: Cli, source: Path) -> None:
    """FarmHash changes its method with the length."""
    rng = random.Random(0)
    common = ["a", "Café", " padded ", "tab\tinside", "😀"]
    rows = (
        {"s": [rng.randbytes(n), rng.choice(common)], "n": [rng.getrandbits(64) - 2**63, n % 9 - 4]}
        for n in range(300)
    )
    write_examples(source / "a.tfrecord", rows)
    compare(cli, source, ["s", "n"])


def test_taxi_strings(cli: Cli, corpus: Path) -> None:
    compare(cli, corpus / "tfx-taxi-gz/Split-eval", ["company", "payment_type", "dropoff_census_tract"])
