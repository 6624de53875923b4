"""Tensors made of other tensors or of the whole record, and the keys of `pad`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support.batch import epoch_rows, read_epoch
from support.cli import Cli, stats
from support.media import encode, noise
from support.rows import column, info
from support.tfrecord import float_list, int64_list, write_examples, write_records

PROMPTS = [[5, 6, 7], [], [8], [9, 10, 11, 12, 13]]
RESPONSES = [[20], [21, 22], [], [23, 24, 25]]
PAIR = {"prompt": {"shape": [-1], "output": False}, "response": {"shape": [-1], "output": False}}


@pytest.fixture
def pairs(source: Path) -> Path:
    rows = (
        {
            "prompt": int64_list(p),
            "response": int64_list(r),
            "id": i,
            "w": float_list([i / 2] * 4),
            "s": "ab"[: i % 3],
        }
        for i, (p, r) in enumerate(zip(PROMPTS, RESPONSES, strict=True))
    )
    write_examples(source / "a.tfrecord", rows)
    return source


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
def test_concat_joins_tensors_constants_and_fills(cli: Cli, pairs: Path, flags: list[str]) -> None:
    tensors = {
        **PAIR,
        "id": {"dtype": "uint8", "steps": [{"add": 1}]},
        "n": {"from": "@record", "output": False},
        "w": {"shape": [2, 2], "output": False},
        "s": {"output": False},
        "ids": {"concat": [{"value": [1, 3]}, "prompt", "response", {"value": 2}], "dtype": "int16"},
        "labels": {"concat": [{"tensor": "prompt", "fill": -100}, "response"]},
        "shifted": {"from_tensor": "ids", "steps": [{"slice": [1, None]}]},
        "nested": {"concat": ["n", "shifted", "id"]},
        "floats": {"concat": ["response", {"value": 0.5}]},
        "grid": {"concat": ["w", {"value": 9}, {"tensor": "id", "fill": 7}]},
        "bytes": {"concat": ["s", {"value": 10}]},
        "wide": {"concat": ["s", {"value": -1}]},
    }
    view = cli.mount(pairs, {"tensors": tensors}, *flags) / "all"
    for epoch in range(2):
        (batch,) = read_epoch(view / f"epoch-{epoch}")
        assert not {"prompt", "response", "n", "w", "s"} & {*batch, *json.loads(batch.metadata["tensors"])}
        for i, (p, r) in enumerate(zip(PROMPTS, RESPONSES, strict=True)):
            assert batch.rows("ids")[i] == [1, 3, *p, *r, 2]
            assert batch.rows("labels")[i] == [-100] * len(p) + r
            assert batch.rows("nested")[i] == [i, 3, *p, *r, 2, i + 1]
            assert batch.rows("floats")[i] == [*r, 0.5]
            assert batch["grid"][i].tolist() == [[i / 2] * 2] * 2 + [[9, 9], [7, 7]]
            assert bytes(batch.rows("bytes")[i]) == b"ab"[: i % 3] + b"\n"
    dtypes = {name: tensor["dtype"] for name, tensor in info(view)["tensors"].items() if "." not in name}
    assert dtypes == {
        "id": "uint8", "ids": "int16", "labels": "int64", "shifted": "int64", "nested": "int64",
        "floats": "float32", "grid": "float32", "bytes": "uint8", "wide": "int64",
    }  # fmt: skip


def test_concat_keeps_the_digits_that_float64_has(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"t": 2**24 + 1}])
    tensors = {"t": {}, "x": {"concat": ["t", {"value": 0.1}], "dtype": "float64"}}
    assert epoch_rows(cli.export(source, {"tensors": tensors}) / "all/epoch-0", "x") == [[2**24 + 1, 0.1]]


def test_a_derived_tensor_has_the_draws_and_the_decoding_of_its_base(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", ({"png": encode(noise(9, 9, 3, seed=i))} for i in range(12)))
    base = {"from": "png", "steps": ["decode_image", {"random_crop": 4}, {"scale": 2}], "layout": "chw"}
    tensors = {
        "base": {**base, "dtype": "float16"},
        "same": {"from_tensor": "base"},
        "joined": {"concat": ["base", "same"], "dtype": "int32"},
    }
    root = cli.mount(source, {"tensors": tensors})
    alone = cli.mount(source, {"tensors": {"base": base}})
    for epoch in range(2):
        crops = column(alone / "all", "base", epoch).transpose(0, 2, 3, 1)
        assert np.array_equal(column(root / "all", "same", epoch), crops)
        assert np.array_equal(column(root / "all", "joined", epoch), np.concatenate([crops, crops], 1))
    assert stats(root)["records_decoded"] == 12


def test_bytes_are_any_record(cli: Cli, source: Path) -> None:
    records = [b"\xff\xff not a message", b"", bytes(range(256))]
    write_records(source / "a.tfrecord", records)
    write_records(source / "b.tfrecord", (encode(noise(3, 4, 3, seed=i)) for i in range(3)))
    views = {
        "raw": {"files": "a*", "tensors": {"x": {"from": "@bytes"}, "n": {"from": "@record"}}},
        "pictures": {"files": "b*", "tensors": {"x": {"from": "@bytes", "steps": ["decode_image"]}}},
    }
    root = cli.mount(source, {"views": views})
    assert [bytes(row) for row in epoch_rows(root / "raw/epoch-0", "x")] == records
    assert np.array_equal(column(root / "pictures", "x"), [noise(3, 4, 3, seed=i) for i in range(3)])


def test_a_feature_may_be_named_bytes(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"@bytes": 7}])
    printed = (cli.mount(source, {"tensors": {"@bytes": {}}}) / "spec.yaml").read_text()
    assert epoch_rows(cli.export(source, printed) / "all/epoch-0", "@bytes") == [7]


@pytest.mark.parametrize(
    ("pad", "rows"),
    [
        ({"side": "left"}, [[0, 0, 5, 6, 7], [0] * 5, [0, 0, 0, 0, 8], [9, 10, 11, 12, 13]]),
        ({"to": 2, "truncate": "left"}, [[6, 7], [0, 0], [8, 0], [12, 13]]),
        ({"max": 2, "truncate": True, "side": "left", "value": -1}, [[5, 6], [-1, -1], [-1, 8], [9, 10]]),
        (
            {"max": 8, "multiple": 2},
            [[5, 6, 7, 0, 0, 0], [0] * 6, [8, 0, 0, 0, 0, 0], [9, 10, 11, 12, 13, 0]],
        ),
        (
            {"to": 3, "multiple": 4, "truncate": "left", "side": "left"},
            [[0, 5, 6, 7], [0] * 4, [0, 0, 0, 8], [0, 11, 12, 13]],
        ),
    ],
)
def test_sides_and_bounds_of_padding(
    cli: Cli, pairs: Path, pad: dict[str, Any], rows: list[list[int]]
) -> None:
    file = cli.export(pairs, {"tensors": {"prompt": {"shape": [-1], "pad": pad}}}) / "all/epoch-0"
    (batch,) = read_epoch(file)
    assert batch["prompt"].tolist() == rows
    real = [[value for value in row if value > 0] for row in rows]
    assert batch["prompt.lengths"].tolist() == [len(row) for row in real]
    shown = cli.run("show", file / "00000000.safetensors", "prompt", "--json").stdout
    assert [json.loads(line) for line in shown.splitlines()] == real


def test_rows_of_padding_get_the_value_on_every_route(cli: Cli, pairs: Path) -> None:
    import feedfs

    pad = {"to": 5, "value": -100}
    tensors = {
        "filled": {"from": "prompt", "shape": [-1], "pad": {**pad, "fill_rows": True}, "dtype": "int16"},
        "plain": {"from": "prompt", "shape": [-1], "pad": pad},
    }
    spec = {"batch_size": 6, "last_batch": "pad", "tensors": tensors}
    for root in (cli.mount(pairs, spec), cli.export(pairs, spec)):
        for rank, real in enumerate([4, 0]):
            with feedfs.Loader(root / "all", rank=rank, world_size=2) as loader:
                (batch,) = loader
                assert (batch["filled"][real:] == -100).all()
                assert not batch["plain"][real:].any()
                assert batch["valid"].sum() == real


def test_a_row_past_max_is_bad(cli: Cli, pairs: Path) -> None:
    message = cli.refusal(pairs, {"tensors": {"prompt": {"shape": [-1], "pad": {"max": 4}}}})
    assert "record 3" in message and "its length, 5, is past the 4 of `pad`" in message


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"a": {"from_tensor": "b"}, "b": {"concat": ["prompt", "a"]}}, "made of itself: a -> b -> a"),
        ({"a": {"from_tensor": "promt"}}, "did you mean 'prompt'"),
        ({"a": {"from_tensor": "prompt", "shape": [2]}}, "'shape' belongs to the tensor that does"),
        ({"a": {"from_tensor": "prompt", "concat": ["prompt"]}}, "both 'from_tensor' and 'concat'"),
        ({"a": {"concat": [{"fill": 1}]}}, "a part of 'concat' is"),
        ({"a": {"concat": ["prompt", "w"]}, "w": {"shape": [2, 2]}}, "have the shapes [-1] and [2, 2]"),
        ({"a": {"concat": ["s"]}, "s": {"shape": [-1]}}, 'only the first axis of "s" may vary'),
        ({}, "every tensor has 'output: false'"),
        ({"a": {"from": "@bytes", "shape": [2]}}, '"@bytes" is one string'),
        ({"a": {"from": ["@bytes"]}}, '"@bytes" cannot be stacked'),
        ({"a": {"from_tensor": "prompt", "pad": {"to": 4, "max": 4}}}, "'max' bounds 'to: longest'"),
        ({"a": {"from_tensor": "prompt", "pad": {"max": 6, "multiple": 4}}}, "multiple of 'multiple'"),
        ({"a": {"from_tensor": "prompt", "pad": {"truncate": "left"}}}, "'truncate' needs a length"),
        (
            {"t0": {"from": "id"}} | {f"t{i + 1}": {"concat": [f"t{i}"]} for i in range(40)},
            "chain of more than 32",
        ),
        ({"x": {"concat": [-1, {"value": 2}]}}, "for a number write {value: -1}"),
    ],
)
def test_wrong_specs(cli: Cli, pairs: Path, tensors: dict[str, Any], words: str) -> None:
    assert words in cli.refusal(pairs, {"tensors": {**PAIR, **tensors}}, status=2)


def test_a_part_is_made_once_however_often_it_is_joined(cli: Cli, pairs: Path) -> None:
    """Each of the 31 levels joins the one before twice, so anything else would take 2^31 steps."""
    level = {"steps": [{"slice": [1, 2]}], "output": False}
    tensors: dict[str, Any] = {f"t{i + 1}": {"concat": [f"t{i}"] * 2, **level} for i in range(31)}
    tensors["t0"] = {"from": "@record", "output": False}
    tensors["t31"]["output"] = True
    assert epoch_rows(cli.export(pairs, {"tensors": tensors}) / "all/epoch-0", "t31") == [[0], [1], [2], [3]]
