"""The steps on numbers against NumPy, straight from the records and through the sample cache."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from support.batch import read_batch
from support.cli import Cli
from support.tfrecord import int64_list, write_examples

RNG = np.random.default_rng(7)
FEATURES: dict[str, NDArray[Any]] = {
    "real": RNG.normal(0, 50, (40, 3)).astype(np.float32),
    "whole": RNG.integers(-(2**62), 2**62, (40, 3)),
    "small": RNG.integers(0, 6, (40, 3)),
    "raw": RNG.integers(0, 256, (40, 5, 3)).astype(np.uint8),
    "huge": RNG.integers(2**63, 2**64, (40, 3), np.uint64),
}
F: Any = np.float32
MEAN, STD, BOUNDS = [1.5, 100, 3], [2, 0.3, 57.375], [-20, 0.1, 2, 30]
PIXELS = {"decode_raw": {"dtype": "uint8", "shape": [5, 3]}}
UNSIGNED = {"decode_raw": {"dtype": "uint64", "shape": [3]}}
CASES: list[tuple[str, list[Any], Callable[[NDArray[Any]], NDArray[Any]]]] = [
    ("raw", [PIXELS], lambda x: x),
    ("raw", [PIXELS, {"scale": 1 / 255}], lambda x: x * F(1 / 255)),
    ("raw", [PIXELS, {"normalize": {"mean": MEAN, "std": STD}}], lambda x: (x - F(MEAN)) / F(STD)),
    ("raw", [PIXELS, {"add": -200}], lambda x: x.astype(np.int64) - 200),
    ("raw", [PIXELS, {"clip": [10, 300]}, {"mod": 7}], lambda x: np.maximum(x, 10) % 7),
    ("real", [{"scale": MEAN}, {"normalize": {"mean": 1, "std": STD}}], lambda x: (x * F(MEAN) - 1) / F(STD)),
    ("real", [{"add": 0.1}], lambda x: x + F(0.1)),
    ("real", [{"mod": -2.5}], lambda x: x % F(-2.5)),
    ("real", [{"clip": [-1, 0.3]}], lambda x: np.clip(x, -1, F(0.3))),
    ("real", [{"bucketize": BOUNDS}], lambda x: np.digitize(x, F(BOUNDS))),
    ("whole", [{"add": [1, -1, 2**61]}], lambda x: x + np.array([1, -1, 2**61])),
    ("whole", [{"mod": [1000003, -7, 2**60 + 1]}], lambda x: x % np.array([1000003, -7, 2**60 + 1])),
    ("whole", [{"clip": [-(2**61) - 1, 2**61 + 1]}], lambda x: np.clip(x, -(2**61) - 1, 2**61 + 1)),
    ("huge", [UNSIGNED, {"mod": 1000}], lambda x: x % np.uint64(1000)),
    ("small", [{"add": 0.5}], lambda x: x.astype(F) + F(0.5)),
    ("small", [{"bucketize": BOUNDS}], lambda x: np.digitize(x, BOUNDS)),
    ("small", [{"one_hot": 6}], lambda x: np.eye(6, dtype=F)[x]),
    ("small", [{"multi_hot": 6}], lambda x: np.eye(6, dtype=F)[x].max(1)),
]


def write_features(source: Path) -> None:
    def stored(name: str, row: NDArray[Any]) -> Any:
        return row.tobytes() if name in ("raw", "huge") else row.tolist()

    write_examples(
        source / "a.tfrecord", ({k: stored(k, v[i]) for k, v in FEATURES.items()} for i in range(40))
    )


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
def test_steps_equal_numpy(cli: Cli, source: Path, flags: list[str]) -> None:
    write_features(source)
    tensors = {
        f"t{i}": {"from": name, "shape": [] if name in ("raw", "huge") else [3], "steps": steps}
        for i, (name, steps, _) in enumerate(CASES)
    }
    root = cli.mount(source, {"tensors": tensors}, *flags)
    for epoch in range(2):
        batch = read_batch(root / f"all/epoch-{epoch}/00000000.safetensors")
        for i, (name, steps, reference) in enumerate(CASES):
            np.testing.assert_array_equal(batch[f"t{i}"], reference(FEATURES[name]), str(steps), strict=True)


def test_log1p_and_ragged_classes(cli: Cli, source: Path) -> None:
    lists = [[0, 3, 3], [], [1]]
    write_examples(source / "a.tfrecord", ({"x": int64_list(values)} for values in lists))
    steps = {"log": "log1p", "one": {"one_hot": 4}, "multi": {"multi_hot": 4}}
    tensors = {name: {"from": "x", "shape": [-1], "steps": [step]} for name, step in steps.items()}
    batch = read_batch(cli.export(source, {"tensors": tensors}) / "all/epoch-0/00000000.safetensors")
    np.testing.assert_allclose(batch["log"], np.log1p(F([0, 3, 3, 1])), rtol=3e-7)
    assert batch.rows("one") == [np.eye(4)[values].tolist() for values in lists]
    assert batch["multi"].tolist() == [[1, 0, 0, 1], [0, 0, 0, 0], [0, 1, 0, 0]]


def test_decode_raw_of_lists_lengths_and_bools(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"x": [b"\1\0\2\0", b"", b"\3\0\0\1"]}, {"x": [b"\4\0\5\0" * 2]}])
    raws = {"pairs": {"dtype": "int16", "shape": [-1, 2]}, "flags": {"dtype": "bool"}}
    tensors = {
        name: {"from": "x", "shape": [-1], "steps": [{"decode_raw": raw}]} for name, raw in raws.items()
    }
    batch = read_batch(cli.export(source, {"tensors": tensors}) / "all/epoch-0/00000000.safetensors")
    assert batch.rows("pairs") == [[[[1, 2]], [], [[3, 256]]], [[[4, 5], [4, 5]]]]
    assert batch["flags"].tobytes() == bytes([1, 0, 1, 0, 1, 0, 0, 1] + [1, 0] * 4)


@pytest.mark.parametrize(
    ("name", "steps", "status", "cause"),
    [
        ("whole", [{"add": 2**63 - 1}], 1, "add: the result does not fit int64"),
        ("small", [{"one_hot": 5}], 1, "one_hot: class 5 is outside 0 to 4"),
        ("small", [{"add": -1}, {"multi_hot": 6}], 1, "class -1 is outside"),
        ("raw", [{"decode_raw": {"dtype": "uint8", "shape": [16]}}], 1, "15 bytes, where this shape"),
        ("raw", [{"decode_raw": {"dtype": "float32"}}], 1, "needs a multiple of 4"),
        ("real", [{"scale": [1, 2]}], 2, "2 values do not fit a last axis of 3"),
        ("real", [{"one_hot": 3}], 2, "classes must be integers"),
        ("real", [{"hash": 3}], 2, "strings or integers"),
    ],
)
def test_step_errors(cli: Cli, source: Path, name: str, steps: list[Any], status: int, cause: str) -> None:
    write_features(source)
    tensor = {"shape": [] if name == "raw" else [3], "steps": steps}
    assert cause in cli.refusal(source, {"tensors": {name: tensor}}, status=status)
