"""feedfs show."""

import json
import os
import pty
import random
import re
import shutil
import signal
import struct
import subprocess
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray
from PIL import Image

from support.batch import read_batch
from support.cli import PROGRAM, Cli
from support.tfrecord import example, float_list, int64_list, write_examples

FIRST = "all/epoch-0/00000000.safetensors"
TEXTS = ["plain", 'say "hi" \\', "\x1b[2J\x07\n\x9b", "žluťoučký", b"\xff\x00", ""]
REALS = [0.1, float("nan"), -2.5, 6e-8, 1000.0, 3.0]
ROWS = [
    {
        "big": [2**63 - 1 - n, n - 2**63],
        "small": n,
        "real": REALS[n],
        "wild": float("inf") if n else 0.0,
        "tokens": int64_list(range(n % 4)),
        "text": TEXTS[n],
        "words": ["a", "bc"][: n % 3],
    }
    for n in range(6)
]
SPEC = {
    "batch_size": 8,
    "last_batch": "pad",
    "tensors": {
        "big": {"shape": [2]},
        "wild": {},
        "tokens": {"shape": [-1]},
        "padded": {"from": "tokens", "shape": [-1], "pad": {"to": 5, "value": 9}},
        "text": {},
        "words": {"shape": [-1]},
        **{t: {"from": "real", "dtype": t} for t in ("float16", "bfloat16", "float32", "float64")},
        **{t: {"from": "small", "steps": [{"add": -3}], "dtype": t} for t in ("int8", "int16", "int32")},
        **{t: {"from": "small", "dtype": t} for t in ("bool", "uint8", "uint16", "uint32", "uint64")},
    },
}


@pytest.fixture(scope="module")
def batch(module_cli: Cli) -> Path:
    return module_cli.export(write_examples(module_cli.scratch / "source/a.tfrecord", ROWS), SPEC) / FIRST


def json_lines(text: str) -> list[Any]:
    def refuse(constant: str) -> None:
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in text.splitlines()]


def on_terminal(*args: object, **env: str) -> str:
    ours, theirs = pty.openpty()
    with subprocess.Popen([PROGRAM, *map(str, args)], stdout=theirs, env={"TERM": "xterm", **env}):
        os.close(theirs)
        output = b""
        try:
            while part := os.read(ours, 65536):
                output += part
        except OSError:
            os.close(ours)
    return output.decode()


def test_the_summary_agrees_with_numpy(cli: Cli, batch: Path) -> None:
    summary, arrays = json.loads(cli.run("show", batch, "--json").stdout), read_batch(batch)
    assert (summary["epoch"], summary["batch"], summary["rows"]) == (0, 0, 6)
    assert list(summary["tensors"]) == sorted(arrays)
    for name, shown in summary["tensors"].items():
        array = arrays[name]
        assert (shown["dtype"], shown["shape"]) == (array.dtype.name, list(array.shape))
        if name in ("text", "words"):
            assert (shown["kind"], shown["min"], shown["mean"]) == ("string", None, None)
        elif name == "wild":
            assert (shown["min"], shown["max"], shown["mean"]) == (0, "inf", "inf")
        else:
            values = [value for value in array.ravel().tolist() if value == value]
            as_stored = np.array([shown["min"], shown["max"]], array.dtype).tolist()
            assert as_stored == [min(values), max(values)], name
            assert shown["mean"] == pytest.approx(sum(values) / len(values)), name
            assert shown["nans"] == array.size - len(values)


def test_the_table(cli: Cli, batch: Path) -> None:
    title, _, *lines = cli.run("show", batch).stdout.splitlines()
    assert title == "epoch 0, batch 0, 6 rows"
    assert len({len(line) for line in lines}) == 1
    cells = {line.split()[0]: line.split()[1:] for line in lines}
    assert cells["tensor"] == ["dtype", "shape", "min", "max", "mean", "NaNs"]
    assert cells["float32"] == ["float32", "[8]", "-2.5", "1000", "142.94", "1"]
    assert cells["int8"] == ["int8", "[8]", "-3", "2", "-0.375", "-"]


def test_rows_as_json(cli: Cli, batch: Path) -> None:
    def rows(name: str) -> list[Any]:
        return json_lines(cli.run("show", batch, name, "--json").stdout)

    assert rows("big") == [row["big"] for row in ROWS]
    assert rows("tokens") == rows("padded") == [list(range(n % 4)) for n in range(6)]
    assert rows("words") == [row["words"] for row in ROWS]
    assert rows("text") == [*TEXTS[:4], {"base64": "/wA="}, ""]
    assert rows("float32") == [0.1, "nan", -2.5, 6e-8, 1000, 3]
    assert rows("float16")[3] == pytest.approx(2**-24)
    assert rows("valid") == [True] * 6 + [False] * 2


def test_rows_as_text(cli: Cli, batch: Path) -> None:
    assert cli.run("show", batch, "text").stdout.splitlines() == [
        '0: "plain"',
        r'1: "say \"hi\" \\"',
        r'2: "\x1b[2J\x07\x0a\xc2\x9b"',
        '3: "žluťoučký"',
        r'4: "\xff\x00"',
        '5: ""',
    ]
    assert cli.run("show", batch, "words", "--rows", "2").stdout == '2: ["a", "bc"]\n'


@pytest.mark.parametrize(("rows", "shown"), [("1:3", "12"), (":2", "01"), ("4:", "45"), ("5:99", "5")])
def test_row_ranges(cli: Cli, batch: Path, rows: str, shown: str) -> None:
    assert cli.run("show", batch, "uint8", "--json", "--rows", rows).stdout.split() == list(shown)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["tokns"], 'did you mean "tokens"'),
        (["text", "--rows", "6"], "only 6"),
        (["text", "--rows", "3:3"], "a range such as"),
        (["text", "--rows", "1-3"], "a range such as"),
        (["--rows", "1"], "needs TENSOR"),
        (["--png", "-"], "no pictures"),
        (["words", "--png", "-"], "no pictures"),
    ],
)
def test_wrong_usage(cli: Cli, batch: Path, args: list[str], message: str) -> None:
    assert message in cli.run("show", batch, *args, status=2).stderr


def test_styles_are_for_terminals_without_no_color(cli: Cli, batch: Path) -> None:
    assert "\x1b[1m" in on_terminal("show", batch)
    assert on_terminal("show", batch, NO_COLOR="1").replace("\r", "") == cli.run("show", batch).stdout
    assert "\x1b" not in on_terminal("show", batch, "text", NO_COLOR="1")


def test_long_rows_are_cut_on_a_terminal_and_a_closed_pipe_is_quiet(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"x": range(30000)}] * 2)
    batch = cli.export(source, {"tensors": {"x": {"shape": [30000]}}}) / FIRST
    assert [line[-5:] for line in on_terminal("show", batch, "x").splitlines()] == [" ...]"] * 2
    assert "29999]" in on_terminal("show", batch, "x", "--rows", 1)
    reader, writer = os.pipe()
    os.close(reader)
    for restore in (True, False):
        command = [str(PROGRAM), "show", str(batch), "x"]
        ended = subprocess.run(
            command, stdout=writer, stderr=subprocess.PIPE, restore_signals=restore, check=False
        )
        assert (ended.returncode, ended.stderr) == (-signal.SIGPIPE, b"")
    os.close(writer)


def test_damaged_files_get_an_error_that_names_them(cli: Cli, batch: Path, tmp_path: Path) -> None:
    good, copy = batch.read_bytes(), tmp_path / "copy"
    start = 8 + struct.unpack_from("<Q", good)[0]
    header = json.loads(good[8:start])
    damaged = [b"", b"not a batch at all", good[:100], good[:-1], good + b"\0"]
    for name, at in (
        ("words.offsets", 8),
        ("words.offsets2", 0),
        ("tokens.offsets", 64),
        ("padded.lengths", 0),
    ):
        at += start + header[name]["data_offsets"][0]
        damaged.append(good[:at] + b"\x7f" + good[at + 1 :])
    for data in damaged:
        copy.write_bytes(data)
        result = cli.run("show", copy, status=1)
        assert (result.stdout, str(copy) in result.stderr) == ("", True)
    rng = random.Random(0)
    for _ in range(40):
        changed = bytearray(good)
        changed[rng.randrange(len(good))] = rng.choice(b"0129\xff")
        copy.write_bytes(changed)
        assert cli.run("show", copy, rng.choice(["words", "padded", "--json"]), status=None).returncode in (
            0,
            1,
            2,
        )


def test_origins_on_a_mount_only(cli: Cli, source: Path, tmp_path: Path) -> None:
    write_examples(source / "a.tfrecord", [{"id": 0}, {"id": 1}])
    write_examples(source / "b\x1b.tfrecord", [{"id": 2}, {"id": 3}])
    batch = cli.mount(source, {"tensors": {"id": {}}}) / FIRST
    offset = len(example({"id": 2})) + 16
    assert json_lines(cli.run("show", batch, "--origins", "--json", "--rows", 3).stdout) == [
        {"row": 3, "record": 3, "shard": "b\x1b.tfrecord", "shard_record": 1, "offset": offset}
    ]
    table = cli.run("show", batch, "--origins").stdout.splitlines()
    assert (len(table), table[4].split()) == (5, ["3", "3", r"b\x1b.tfrecord", "1", str(offset)])
    assert "not on a mount" in cli.run("show", shutil.copy(batch, tmp_path), "--origins", status=1).stderr


def encode(pixels: NDArray[np.uint8]) -> bytes:
    Image.fromarray(pixels).save(file := BytesIO(), "PNG")
    return file.getvalue()


def draw(cli: Cli, batch: Path, *args: object) -> NDArray[np.int_]:
    cli.run("show", batch, "--png", cli.scratch / "sheet.png", *args)
    return np.asarray(Image.open(cli.scratch / "sheet.png")).astype(int)


def test_the_sheet_undoes_normalization_and_has_labels(cli: Cli, source: Path) -> None:
    pictures = np.random.default_rng(0).integers(20, 200, (10, 40, 60, 3), np.uint8)
    rows = [{"image": encode(p), "label": n // 2, "name": "cat"} for n, p in enumerate(pictures)]
    decode = {"decode_image": {"channels": 3}}
    steps = [decode, {"scale": 1 / 255}, {"normalize": {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4]}}]
    tensors = {
        "plain": {"from": "image", "steps": [decode]},
        "cooked": {"from": "image", "steps": [decode, {"center_crop": {"size": [40, 60]}}, *steps[1:]],
                   "layout": "chw", "dtype": "bfloat16"},
        "label": {},
        "name": {},
    }  # fmt: skip
    batch = cli.export(write_examples(source / "a.tfrecord", rows), {"tensors": tensors}) / FIRST
    sheet = draw(cli, batch, "plain")
    assert np.abs(draw(cli, batch, "cooked") - sheet).max() <= 1
    assert (sheet[6:46, 6:66] == pictures[0]).all()
    assert (sheet[63:103, 72:132] == pictures[9]).all()
    assert (draw(cli, batch, "plain", "--rows", "9")[6:46, 6:66] == pictures[9]).all()

    labels = [(sheet[46:57, 6 + 66 * n : 66 + 66 * n] == 0).tobytes() for n in range(8)]
    assert labels[::2] == labels[1::2]
    assert len(set(labels)) == 4
    assert (draw(cli, batch, "plain", "--label", "name") != sheet).any()


def test_small_raw_pictures_are_enlarged(cli: Cli, source: Path) -> None:
    picture = np.arange(28 * 28).reshape(28, 28).astype(np.uint8)
    write_examples(source / "a.tfrecord", [{"image": picture.tobytes()}])
    steps = [{"decode_raw": {"shape": [28, 28]}}, {"scale": 1 / 255}]
    sheet = draw(cli, cli.export(source, {"tensors": {"image": {"steps": steps}}}) / FIRST)
    assert (sheet[6:62, 6:62] == picture.repeat(2, 0).repeat(2, 1)[..., None]).all()


def test_origins_give_the_draws(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"x": encode(np.zeros((9, 9, 3), np.uint8))}] * 2)
    steps = [
        "decode_image",
        {"random_crop": 4},
        {"random_rotate": {"degrees": 9, "chance": 0.5}},
        "rand_augment",
    ]
    spec = {"tensors": {"é\x1b": {"from": "x", "steps": steps, "copies": 8}}}
    batch = cli.mount(source, spec) / FIRST
    origins = json.loads(batch.with_suffix(".origins.json").read_text())
    assert json_lines(cli.run("show", batch, "--origins", "--json").stdout) == origins

    places, draws = cli.run("show", batch, "--origins", "--rows", 1).stdout.split("\n\n")
    heading, *lines = (re.split("  +", line.strip()) for line in draws.splitlines())
    assert (len(places.splitlines()), heading) == (2, ["row", "tensor", "step", "drew"])
    for line, draw in zip(lines, origins[1]["draws"]["é\x1b"], strict=True):
        assert line[:3] == ["1", f"é\\x1b[{draw['copy']}]", draw["step"]]
        if draw["step"] == "random_crop":
            assert line[3].startswith(f"top {draw['top']}, left {draw['left']}")
        elif draw["step"] == "random_rotate":
            assert line[3] == (f"angle {draw['angle']:.4g}" if draw["applied"] else "skipped")
        else:
            assert line[3].startswith(f"operations [{draw['operations'][0]['name']}(")


def test_noise_does_not_dim_a_sheet_and_mixed_labels_name_their_classes(cli: Cli, source: Path) -> None:
    picture = np.random.default_rng(0).integers(0, 256, (100, 100, 3), np.uint8)
    write_examples(source / "a.tfrecord", [{"image": encode(picture), "label": n} for n in (2, 7)])
    steps = [
        "decode_image",
        {"normalize": {"mean": 128, "std": 60}},
        {"random_erase": {"fill": "noise", "chance": 1}},
    ]
    tensors = {"image": {"steps": steps}, "label": {"steps": [{"one_hot": 10}]}}
    blend = {"tensor": "image", "labels": ["label"], "cutmix": 1, "smoothing": 0.1}
    batch = cli.export(source, {"tensors": tensors, "blend": blend}) / FIRST
    sheet, arrays = draw(cli, batch, "--rows", 0), read_batch(batch)
    assert np.abs(sheet[6:106, 6:106] - np.clip(arrays["image"][0] * 60 + 128, 0, 255)).max() <= 1

    shares = arrays["label"][0]
    words = " ".join(f"{n}={shares[n]:.0%}" for n in sorted((2, 7), key=lambda n: -shares[n]))
    write_examples(source / "a.tfrecord", [{"image": encode(picture), "label": words}])
    spelled = cli.export(source, {"tensors": {"image": {"steps": ["decode_image"]}, "label": {}}}) / FIRST
    assert np.array_equal(sheet[106:], draw(cli, spelled)[106:])


def test_mixed_labels_are_not_cut_under_small_pictures(cli: Cli, source: Path) -> None:
    shares, sheets = float_list([0, 0.75, 0, 0.25]), []
    tensors = {"image": {"steps": ["decode_image"]}, "label": {"shape": [4]}}
    for side in 32, 100:
        write_examples(source / "a", [{"image": encode(np.zeros((side, side), np.uint8)), "label": shares}])
        sheets.append(draw(cli, cli.export(source, {"tensors": tensors}) / FIRST))
    assert (sheets[0][70:] < 255).sum() == (sheets[1][106:] < 255).sum() > 0
