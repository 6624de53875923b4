"""Reads batch files without the feedfs package, checking the promises of the format on the way."""

import itertools
import json
import struct
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

DTYPES: dict[str, Any] = {
    "BOOL": np.bool_, "U8": np.uint8, "I8": np.int8, "U16": np.uint16, "I16": np.int16, "U32": np.uint32,
    "I32": np.int32, "U64": np.uint64, "I64": np.int64, "F16": np.float16, "BF16": ml_dtypes.bfloat16,
    "F32": np.float32, "F64": np.float64,
}  # fmt: skip


class Batch(dict[str, NDArray[Any]]):
    """A batch's arrays by name."""

    metadata: dict[str, str]

    def rows(self, name: str) -> list[Any]:
        """A tensor row by row as Python lists, nested where it is ragged."""
        values: list[Any] = self[name].tolist()
        levels: list[list[int]] = []
        while (key := f"{name}.offsets{len(levels) + 1 if levels else ''}") in self:
            levels.append(self[key].tolist())
        for offsets in reversed(levels):
            values = [values[begin:end] for begin, end in itertools.pairwise(offsets)]
        return values


def parse_batch(data: bytes) -> Batch:
    (header_size,) = struct.unpack_from("<Q", data)
    start = 8 + header_size
    header = json.loads(data[8:start])
    assert start % 64 == 0, "the data does not start on a multiple of 64"
    batch, at = Batch(), 0
    batch.metadata = header.pop("__metadata__")
    for name, tensor in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        begin, end = tensor["data_offsets"]
        assert begin == at, f"a hole before {name}"
        values = np.frombuffer(memoryview(data)[start + begin : start + end], DTYPES[tensor["dtype"]])
        batch[name] = values.reshape(tensor["shape"])
        at = end
    assert start + at == len(data), "trailing bytes"
    return batch


def read_batch(path: Path) -> Batch:
    size, data = path.stat().st_size, path.read_bytes()
    assert size == len(data), f"{path}: stat gave {size} bytes, read gave {len(data)}"
    return parse_batch(data)


def batch_files(folder: Path) -> list[Path]:
    """Of an epoch or rank folder, in order."""
    return sorted(folder.glob("*.safetensors"))


def read_epoch(folder: Path) -> list[Batch]:
    return [read_batch(path) for path in batch_files(folder)]


def epoch_rows(folder: Path, name: str) -> list[Any]:
    """Every row of one tensor in an epoch or rank folder."""
    return [row for batch in read_epoch(folder) for row in batch.rows(name)]


def contents(export: Path) -> dict[Path, bytes]:
    """All that an export wrote: the batches, and info.json with the fingerprint."""
    files = {path.relative_to(export): path.read_bytes() for path in export.rglob("*") if path.is_file()}
    assert files
    return files
