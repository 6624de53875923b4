"""An obvious writer and reader of TFRecords that shares no parsing with feedfs and needs no Python package.

write_examples(folder / "train-0.tfrecord", ({"id": i, "x": [0.5, 1.5], "s": "text"} for i in range(100)))
"""

import ctypes
import gzip
import numbers
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

Kind = Literal["bytes", "float", "int64"]
Compression = Literal["plain", "gzip", "zlib"]
Feature = tuple[Kind | None, list[Any]]

KINDS: dict[int, Kind] = {1: "bytes", 2: "float", 3: "int64"}

_crc32c = ctypes.CDLL("libisal.so.2").crc32_iscsi
_crc32c.argtypes = [ctypes.c_char_p, ctypes.c_int, ctypes.c_uint32]
_crc32c.restype = ctypes.c_uint32


class Encoded(bytes):
    """A Feature message as written, which `feature` passes through."""


def varint(value: int) -> bytes:
    value &= 2**64 - 1
    out = bytearray()
    while value >= 128:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
    return bytes(out)


def field(number: int, body: bytes) -> bytes:
    """A length-delimited field."""
    return varint(number << 3 | 2) + varint(len(body)) + body


def _utf8(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def bytes_list(values: Iterable[str | bytes]) -> Encoded:
    return Encoded(field(1, b"".join(field(1, _utf8(value)) for value in values)))


def float_list(values: Iterable[float]) -> Encoded:
    floats = list(values)
    return Encoded(field(2, field(1, struct.pack(f"<{len(floats)}f", *floats)) if floats else b""))


def int64_list(values: Iterable[int]) -> Encoded:
    packed = b"".join(varint(int(value)) for value in values)
    return Encoded(field(3, field(1, packed) if packed else b""))


def feature(values: Any) -> Encoded:
    """A Feature from one value, a list or a flat array, whose first item decides the kind.

    An empty list has no kind; `int64_list([])` and its like are empty with one.
    """
    if isinstance(values, Encoded):
        return values
    items: list[Any] = [values] if isinstance(values, str | bytes | numbers.Real) else list(values)
    if not items:
        return Encoded()
    if isinstance(items[0], str | bytes):
        return bytes_list(items)
    return int64_list(items) if isinstance(items[0], numbers.Integral) else float_list(items)


def entry(name: str | bytes, message: bytes) -> bytes:
    """One entry of a map of features or of feature lists."""
    return field(1, field(1, _utf8(name)) + field(2, message))


def example(features: Mapping[str, Any]) -> bytes:
    return field(1, b"".join(entry(name, feature(values)) for name, values in features.items()))


def sequence_example(context: Mapping[str, Any], lists: Mapping[str, Iterable[Any]]) -> bytes:
    """`lists` has the values of each step."""
    entries = (entry(name, b"".join(field(1, feature(s)) for s in steps)) for name, steps in lists.items())
    return example(context) + field(2, b"".join(entries))


def masked_crc(data: bytes) -> bytes:
    crc = _crc32c(data, len(data), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def frame(records: Iterable[bytes]) -> bytes:
    """The contents of a plain TFRecord file. A record takes 12 bytes before its payload and 4 after."""
    parts = []
    for record in records:
        size = struct.pack("<Q", len(record))
        parts += [size, masked_crc(size), record, masked_crc(record)]
    return b"".join(parts)


def write_records(path: Path, records: Iterable[bytes], compression: Compression = "plain") -> Path:
    """Makes the file's folder too, and returns `path`."""
    data = frame(records)
    if compression == "gzip":
        data = gzip.compress(data, 1, mtime=0)
    elif compression == "zlib":
        data = zlib.compress(data, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def write_examples(path: Path, rows: Iterable[Mapping[str, Any]], compression: Compression = "plain") -> Path:
    return write_records(path, map(example, rows), compression)


def read_records(path: Path) -> Iterator[bytes]:
    """The payloads of a plain or compressed file, with both checksums checked."""
    data = path.read_bytes()
    if data and data[8:12] != masked_crc(data[:8]):
        data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else zlib.decompress(data)
    at = 0
    while at < len(data):
        (size,) = struct.unpack_from("<Q", data, at)
        end = at + 12 + size
        record = data[at + 12 : end]
        assert data[at + 8 : at + 12] == masked_crc(data[at : at + 8]), f"{path}: bad length at byte {at}"
        assert data[end : end + 4] == masked_crc(record), f"{path}: bad record at byte {at}"
        yield record
        at = end + 4


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each field's number and its bytes; a number that is not packed reads as a packed run of one."""
    at = 0
    while at < len(data):
        tag, start = _read_varint(data, at)
        if tag & 7 == 2:
            size, start = _read_varint(data, start)
            at = start + size
        else:
            at = _read_varint(data, start)[1] if tag & 7 == 0 else start + {1: 8, 5: 4}[tag & 7]
        yield tag >> 3, data[start:at]


def _parse_feature(data: bytes) -> Feature:
    for number, body in _fields(data):
        parts = [part for _, part in _fields(body)]
        run, at, integers = b"".join(parts), 0, []
        if KINDS[number] == "bytes":
            return "bytes", parts
        if KINDS[number] == "float":
            return "float", list(struct.unpack(f"<{len(run) // 4}f", run))
        while at < len(run):
            value, at = _read_varint(run, at)
            integers.append(value - (value >> 63 << 64))
        return "int64", integers
    return None, []


def parse(record: bytes) -> tuple[dict[str, Feature], dict[str, list[Feature]]]:
    """A record's features, {name: (kind, values)}, and feature lists, {name: [(kind, values), ...]}."""
    features, lists = {}, {}
    for number, body in _fields(record):
        for _, item in _fields(body):
            pair = dict(_fields(item))
            name, value = pair.get(1, b"").decode(errors="surrogateescape"), pair.get(2, b"")
            if number == 1:
                features[name] = _parse_feature(value)
            else:
                lists[name] = [_parse_feature(step) for _, step in _fields(value)]
    return features, lists
