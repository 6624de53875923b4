"""Random views of random records against a slow model: without the cache, filling it, and from it."""

import itertools
import json
import math
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support.batch import read_epoch
from support.cli import Cli
from support.tfrecord import sequence_example, write_records

RECORDS, VIEWS = 40, 100
SHAPES: list[list[int]] = [[], [2], [-1], [-1, 2]]
KINDS = ("int64", "float32", "bytes")
WORDS = [b"\1\0\0\x40", b"\x82\1\0\x40", b"\0\x82\1\1"]
Json = dict[str, Any]


class BadRecordError(Exception):
    pass


def random_record(rng: random.Random) -> tuple[Json, Json]:
    """Features and feature lists named KIND/SHAPE/COLUMN. A few are empty, absent or of the wrong length."""

    def cell(kind: str, count: int) -> list[Any]:
        count = rng.choices([count, 0, count + 1], [60, 2, 1])[0]
        if kind == "bytes":
            return [
                b"".join(rng.choices(WORDS, k=rng.choices([1, 0, 2], [30, 1, 1])[0])) for _ in range(count)
            ]
        if kind == "float32":
            return [rng.randrange(-40, 40) / 4 for _ in range(count)]
        return [rng.choices([rng.randrange(5), -1, 300], [60, 1, 1])[0] for _ in range(count)]

    features, lists = {}, {}
    for kind, shape in itertools.product(KINDS, SHAPES):
        counts = [math.prod(rng.randrange(4) if dim < 0 else dim for dim in shape) for _ in range(4)]
        steps = rng.randrange(4)
        for column in range(2):
            if rng.random() > 0.02:
                features[f"{kind}/{shape}/{column}"] = cell(kind, counts[3])
                lists[f"{kind}/{shape}/{column}"] = [cell(kind, count) for count in counts[:steps]]
    return features, lists


def descend(value: Any, depth: int, change: Callable[[Any], Any]) -> Any:
    return change(value) if depth == 0 else [descend(item, depth - 1, change) for item in value]


def stack(columns: Any, depth: int) -> Any:
    if depth == 0:
        return list(columns)
    if len({len(column) for column in columns}) > 1:
        raise BadRecordError
    return [stack(items, depth - 1) for items in zip(*columns, strict=True)]


def shaped(values: list[Any], shape: list[int]) -> Any:
    try:
        return np.array(values, object).reshape(shape).tolist()
    except ValueError:
        raise BadRecordError from None


class Tensor:
    """A random tensor's spec, and what it makes of a record as nested lists."""

    def __init__(self, rng: random.Random) -> None:
        self.dtype, shape = rng.choice([*KINDS, "bytes"]), rng.choice(SHAPES)
        listed, stacked = rng.random() < 0.3, rng.random() < 0.25
        self.names = [f"{self.dtype}/{shape}/{column}" for column in range(1 + stacked)]
        self.spec: Json = {"from": self.names if stacked else self.names[0], "shape": shape, "steps": []}
        self.spec["feature_list"] = listed
        if rng.random() < 0.4:
            self.spec["default"] = {"int64": 3, "float32": 0.5, "bytes": "abcd"}[self.dtype]
        self.dims = [-1] * listed + shape + [2] * stacked
        self.changes: list[tuple[int, Callable[[Any], Any]]] = []
        if self.dtype == "bytes":
            self.decode(rng)
        for _ in range(rng.randrange(3) * (self.dtype != "bytes")):
            self.add_step(rng)
        if self.dtype == "bytes":
            self.apply(None, list, "uint8", [-1])
        elif rng.random() < 0.5:
            self.cast(rng.choice(["float32", "float64", "int32", "uint8"]))
        if self.dims[:1] == [-1] and -1 not in self.dims[1:] and self.spec["steps"] and rng.random() < 0.5:
            self.pad(rng)

    def apply(self, step: Any, change: Callable[[Any], Any], dtype: str, more: list[int]) -> None:
        self.spec["steps"] += [step] if step else []
        self.changes.append((len(self.dims), change))
        self.dtype, self.dims = dtype, self.dims + more

    def decode(self, rng: random.Random) -> None:
        dtype = rng.choice(["bytes", "int16", "uint16", "int32", "float32"])
        if dtype != "bytes":
            shape = rng.choice([[-1], [4 // np.dtype(dtype).itemsize]])
            step = {"decode_raw": {"dtype": dtype, "shape": shape}}
            self.apply(step, lambda x: shaped(np.frombuffer(x, dtype).tolist(), shape), dtype, shape)

    def add_step(self, rng: random.Random) -> None:
        def marks(classes: list[int]) -> list[float]:
            if not set(classes) <= set(range(5)):
                raise BadRecordError
            return [float(i in classes) for i in range(5)]

        whole = "int" in self.dtype
        match rng.randrange(6 if whole else 3):
            case 0:
                self.apply({"scale": 0.5}, lambda x: float(np.float32(x) / 2), "float32", [])
            case 1:
                self.apply({"clip": [0, 4]}, lambda x: min(max(x, 0), 4), self.dtype, [])
            case 2:
                self.apply({"bucketize": [0, 2]}, lambda x: (x >= 0) + (x >= 2), "int64", [])
            case 3:
                self.apply({"add": 1}, lambda x: x + 1, "int64", [])
            case 4 if self.dims:
                self.dims = self.dims[:-1]
                self.apply({"multi_hot": 5}, marks, "float32", [5])
            case _:
                self.apply({"one_hot": 5}, lambda x: marks([x]), "float32", [5])

    def cast(self, dtype: str) -> None:
        def convert(x: float) -> Any:
            if "int" in dtype and not np.iinfo(dtype).min <= round(x) <= np.iinfo(dtype).max:
                raise BadRecordError
            return np.dtype(dtype).type(round(x) if "int" in dtype else x).item()

        self.spec["dtype"] = dtype
        self.apply(None, convert, dtype, [])

    def pad(self, rng: random.Random) -> None:
        to, truncate = rng.choice([("longest", False), (2, False), (2, True)])
        self.spec["pad"] = {"to": to, "truncate": truncate, "multiple": rng.choice([1, 3]), "value": 7}

    def value(self, record: tuple[Json, Json]) -> Any:
        """Before `pad`."""
        shape, listed = self.spec["shape"], self.spec["feature_list"]

        def cell(values: list[Any]) -> Any:
            if not values and (default := self.spec.get("default")):
                values = [default.encode() if isinstance(default, str) else default] * abs(math.prod(shape))
            return shaped(values, shape)

        columns = [descend(record[listed].get(name, []), listed, cell) for name in self.names]
        value = stack(columns, listed + len(shape)) if len(columns) > 1 else columns[0]
        for depth, change in self.changes:
            value = descend(value, depth, change)
        return value

    def row(self, record: tuple[Json, Json]) -> Any:
        value, pad = self.value(record), self.spec.get("pad")
        if not pad or pad["to"] == "longest":
            return value
        if len(value) > pad["to"] and not pad["truncate"]:
            raise BadRecordError
        return value[: pad["to"]]


def random_view(rng: random.Random, tensor: Tensor) -> Json:
    view: Json = {
        "tensors": {"x": tensor.spec},
        "batch_size": rng.choice([7, 16, 64]),
        "shuffle": rng.choice([False, True, {"window": 5}]),
        "last_batch": rng.choice(["keep", "pad"]),
    }
    if tensor.dims[:1] == [-1] and rng.random() < 0.3:
        view["filter"] = [{"tensor": "x", "min_length": 1}]
    if tensor.dims[:1] == [-1] and rng.random() < 0.3:
        view["bucket"] = {"by": "x", "window": 2}
    return view


def expected_rows(view: Json, tensor: Tensor, records: list[tuple[Json, Json]]) -> dict[int, Any]:
    rows = {}
    for number, record in enumerate(records):
        try:
            row = tensor.row(record)
        except BadRecordError:
            continue
        if "filter" not in view or row:
            rows[number] = row
    return rows


def served_rows(folder: Path, tensor: Tensor) -> list[tuple[int, Any]]:
    served: list[tuple[int, Any]] = []
    for batch in read_epoch(folder / "epoch-0"):
        count, rows = int(batch.metadata["rows"]), batch.rows("x")
        assert batch["x"].dtype == tensor.dtype
        assert not any(np.any(row) for row in rows[count:])
        if "pad" in tensor.spec:
            lengths = batch["x.lengths"][:count]
            assert all((batch["x"][i, length:] == 7).all() for i, length in enumerate(lengths))
            rows = [row[:length] for row, length in zip(rows, lengths, strict=False)]
        served += zip(batch["n"][:count].tolist(), rows, strict=False)
    assert len(served) == json.loads((folder / "info.json").read_text())["records"]
    return sorted(served)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FEEDFS_TEST_SEEDS", "1"))))
def test_views_equal_the_model(cli: Cli, source: Path, seed: int) -> None:
    rng = random.Random(seed)
    records = [random_record(rng) for _ in range(RECORDS)]
    for name, part in (("a", records[:25]), ("b", []), ("c", records[25:])):
        write_records(source / f"{name}.tfrecord", (sequence_example(*record) for record in part))
    tensors = {f"v{i}": Tensor(rng) for i in range(VIEWS)}
    views = {name: random_view(rng, tensor) for name, tensor in tensors.items()}
    expected = {name: expected_rows(views[name], tensor, records) for name, tensor in tensors.items()}
    assert sum(map(len, expected.values())) > RECORDS * VIEWS / 2
    spec = {"on_error": "skip", "max_skipped": 1, "tensors": {"n": {"from": "@record"}}, "views": views}
    for flags in (["--no-cache"], ["--threads", "3"], ["--seed", "1"]):
        root = cli.export(source, spec, *flags)
        for name, tensor in tensors.items():
            assert served_rows(root / name, tensor) == list(expected[name].items()), (flags, views[name])
