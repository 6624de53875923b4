"""`feedfs records | feedfs write` keeps every name, kind and bit."""

import json
import random
import struct
from pathlib import Path
from typing import Any

from support import tfrecord as tf
from support.cli import Cli


def float_bits(*bits: int) -> tf.Encoded:
    return tf.Encoded(tf.field(2, tf.field(1, struct.pack(f"<{len(bits)}I", *bits))))


def copy(cli: Cli, shard: Path, target: Path) -> list[bytes]:
    lines = cli.run("records", shard).stdout
    for line in lines.split("\n")[:-1]:
        json.loads(line, parse_constant=int)  # int refuses NaN and Infinity, which are not JSON
    cli.run("write", "--force", target, stdin=lines)
    return list(tf.read_records(target))


def test_awkward_records_come_back_byte_for_byte(cli: Cli, source: Path, tmp_path: Path) -> None:
    rng = random.Random(0)
    # 0x15AE43FD is the float whose shortest decimal form is wrong when read through a double.
    specials = [
        0,
        1,
        1 << 31,
        0x7F7FFFFF,
        0x7F800000,
        0xFF800000,
        0x7FC00000,
        0xFFC00000,
        0x7F800001,
        0x15AE43FD,
    ]
    names = [b"", b"\0", b'"\\\n', b"a\xff", b"base64:", b"base64:AA==", b"steps", "é😀".encode()]
    values: list[Any] = [
        [-(2**63), 2**63 - 1, -1, 0],
        float_bits(*specials, *(rng.getrandbits(32) for _ in range(3000))),
        [b"", b"\0", b"NaN", bytes(range(256)), b"\xed\xa0\x80", *(rng.randbytes(size) for size in range(9))],
        [],
        tf.int64_list([]),
        tf.float_list([]),
        tf.bytes_list([]),
        [1.0],
        [1],
    ]
    records = [
        tf.example({}),
        tf.field(1, b"".join(tf.entry(name, tf.feature(1)) for name in names)),
        *(tf.example({"changing": value}) for value in values),
        *(tf.example({"reversed": value}) for value in reversed(values)),
        tf.sequence_example(
            {"a": 1.5, "both": "text"}, {"both": [[1], [2, 3]], "empty": [], "mixed": values}
        ),
    ]
    shard = tf.write_records(source / "a.tfrecord", records)
    assert copy(cli, shard, tmp_path / "copy.tfrecord") == records


def test_the_last_entry_of_a_name_is_printed(cli: Cli, source: Path) -> None:
    tf.write_records(source / "a.tfrecord", [tf.example({"b": 1, "a": 2}) + tf.example({"b": "last"}), b""])
    assert cli.run("records", source).stdout == '{"a": [2], "b": ["last"]}\n{}\n'


def test_public_data_sets(cli: Cli, corpus: Path, tmp_path: Path) -> None:
    def contents(record: bytes) -> str:
        return repr([sorted(part.items()) for part in tf.parse(record)])  # as text, where NaN equals itself

    copied = 0
    for name, facts in json.loads((corpus / "corpus.json").read_text()).items():
        shards = [corpus / name / shard for shard, count in facts.get("shards", {}).items() if count]
        if shards and (shard := min(shards, key=lambda path: path.stat().st_size)).stat().st_size < 150_000:
            ours = copy(cli, shard, tmp_path / "copy.tfrecord.gz")
            assert list(map(contents, ours)) == list(map(contents, tf.read_records(shard))), name
            copied += 1
    assert copied >= 10
