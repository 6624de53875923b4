"""Data for the tests of portable indexes, and a reader of their catalog that can mend its checksums."""

import ctypes
import json
import random
import shutil
import struct
from pathlib import Path
from typing import Any

from support.cli import Cli, Spec
from support.tfrecord import Compression, write_examples

HEADER_BYTES, FACTS_BYTES = 56, 80

# Each view needs something that only reading all records can tell.
SPEC = {
    "batch_size": 16,
    "views": {
        "padded": {
            "shuffle": True,
            "filter": {"tensor": "tokens", "min_length": 3},
            "tensors": {"id": {}, "tokens": {"shape": [-1], "pad": "longest"}, "rare": {"default": 0}},
        },
        "packed": {"pack": 32, "tensors": {"tokens": {"shape": [-1]}}},
    },
}
PLAIN = {"batch_size": 16, "tensors": {"id": {}}}


def write_shard(
    folder: Path,
    number: int,
    records: int = 40,
    compression: Compression = "plain",
    salt: int = 0,
    pad: int = 0,
) -> Path:
    """`salt` changes the middle record, and not the size of a plain shard. `pad` adds bytes to each."""
    dice = random.Random(number)
    rows: list[dict[str, Any]] = [
        {"id": 1000 * number + i, "tokens": [1 + i % 100] * dice.randint(1, 9), "pad": dice.randbytes(pad)}
        for i in range(records)
    ]
    rows[records // 2]["id"] ^= salt
    if number == 3:
        rows[-1]["rare"] = 7
    return write_examples(folder / f"part-{number}.tfrecord", rows, compression)


def write_shards(folder: Path, count: int = 4, **options: Any) -> Path:
    for number in range(count):
        write_shard(folder, number, **options)
    return folder


def write_index(cli: Cli, source: Path | str, folder: Path, spec: Spec, *flags: object) -> dict[str, int]:
    totals: dict[str, int] = json.loads(
        cli.run("index", source, folder, "--json", *cli.spec_flags(spec), *flags).stdout
    )
    return totals


def files_of(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def forget(cli: Cli) -> None:
    """The next command runs as on another machine."""
    shutil.rmtree(cli.cache, ignore_errors=True)


class _Hash128(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


_xxhash = ctypes.CDLL("libxxhash.so.0")
_xxhash.XXH3_64bits.argtypes = _xxhash.XXH3_128bits.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
_xxhash.XXH3_64bits.restype, _xxhash.XXH3_128bits.restype = ctypes.c_uint64, _Hash128


def sealed(catalog: bytes) -> bytes:
    """With the right checksum."""
    rest = catalog[24:]
    return catalog[:16] + struct.pack("<Q", _xxhash.XXH3_64bits(rest, len(rest))) + rest


def replace_tables(folder: Path, tables: bytes) -> None:
    """Gives the index other tables of the same sizes, with the right digest."""
    digest = _xxhash.XXH3_128bits(tables, len(tables))
    (folder / f"{digest.high:016x}{digest.low:016x}.tables.idx").write_bytes(tables)
    catalog = (folder / "catalog.idx").read_bytes()
    (folder / "catalog.idx").write_bytes(sealed(catalog[:40] + bytes(digest) + catalog[HEADER_BYTES:]))
