"""Freezes the batch format, the fingerprint and the order that a seed gives. These values never change."""

import hashlib
import json
import struct
from pathlib import Path

import numpy as np
import pytest

from support import CHECKOUT
from support.batch import batch_files, epoch_rows
from support.cli import Cli, stats
from support.formats import bmp, sound, tiff
from support.media import encode, wav
from support.rows import info, origins
from support.tfrecord import int64_list, write_examples

SPEC = """
version: 1
batch_size: 7
seed: 42
shuffle: true
views:
  numbers: {batch_size: 5000, tensors: &number {n: {from: "@record"}}}
  few: {files: b-*, tensors: *number}
  window: {batch_size: 5000, shuffle: {window: 64}, tensors: *number}
  split: {batch_size: 5000, shuffle: false, split: {range: [0, 0.002]}, tensors: *number}
  split-by: {batch_size: 5000, shuffle: false, split: {range: [0.5, 0.502], by: id}, tensors: *number}
  everything:
    files: b-*
    last_batch: pad
    tensors:
      id: {dtype: int16}
      name: {present: true}
      category: {from: name, steps: [hash: 1000]}
      real: {steps: [log1p, normalize: {mean: 0.3, std: 1.7}], dtype: bfloat16}
      ragged: {from: tokens, shape: [-1]}
      padded: {from: tokens, shape: [-1], pad: {multiple: 4, value: -1}, dtype: int32}
      picture:
        from: pixels
        steps:
          - decode_raw: {dtype: uint8, shape: [8, 8, 3]}
          - random_crop: {size: [6, 6], padding: 1}
          - random_flip
          - random_resized_crop: {size: [4, 4]}
          - scale: 0.5
        layout: chw
        dtype: float16
  bucket: {files: b-*, batch_size: 2,
           bucket: {by: tokens, window: 4}, tensors: &tokens {tokens: {shape: [-1]}}}
  pack: {files: b-*, batch_size: 2, pack: {length: 5}, tensors: *tokens}

  mix: {batch_size: 999, mix: {numbers: 0.6, few: 0.1, window: 0.3}, rows: 3000}
  phases:
    batch_size: 999
    mix: [{weights: {few: 1, numbers: 1}, rows: 5}, {weights: {few: 1, window: 9}, rows: 500}]
  mix-packed: {mix: {pack: 1, pack-a: 3}, rows: 50}
  mix-draws: {mix: {echo: 1}, echo: 2, rows: 50}
  pack-a: {files: a-*, pack: 5, tensors: *tokens}
  echo:
    batch_size: 5000
    echo: 3
    tensors: {<<: *number, real: {concat: [{value: [1, 2, 3]}], steps: [take: {at: random}]}}
  balance:
    batch_size: 5000
    balance: {by: class, power: 0.5}
    tensors: {<<: *number, class: {from: real, steps: [bucketize: [1, 10, 100]]}}
  balance-many:
    {batch_size: 5000, balance: class, tensors: {<<: *number, class: {from: name, steps: [hash: 50]}}}
  unroll:
    batch_size: 5000
    unroll: {tensor: ahead, stride: 2}
    tensors:
      <<: *number
      ahead: {from: tokens, shape: [-1], steps: [take: {count: 2, edge: zero}]}
      any: {from: tokens, shape: [-1], steps: [take: {at: random}]}
  whole:
    batch_size: 999
    pack: {length: 13, whole: true}
    tensors: {<<: *tokens, mask: {concat: [{tensor: tokens, fill: 1}]}}
  pairs:
    batch_size: 999
    pack: {length: {tokens: 9, name: 30}, whole: true}
    tensors: {<<: *tokens, name: {steps: [decode_raw]}}
  budget:
    batch_size: 500
    bucket: {by: tokens, max_values: 700}
    tensors: {<<: *number, tokens: {shape: [-1], pad: longest}}
  cross: {files: b-*, tensors: {x: {from: [name, id], steps: [cross: 1000]}}}

  lanes: {batch_size: 99, shuffle: &lanes {window: 64, lanes: 8}, tensors: *number}
  lanes-packed: {batch_size: 99, shuffle: *lanes, pack: 5, tensors: *tokens}
  lanes-unrolled:
    batch_size: 999
    shuffle: *lanes
    unroll: ahead
    echo: 2
    tensors: {<<: *number, ahead: {from: tokens, shape: [-1], steps: [take: {count: 2}]}}
  lanes-mixed: {batch_size: 99, mix: {lanes: 3, few: 1}, rows: 2000}
"""


@pytest.fixture(scope="module")
def root(module_cli: Cli) -> Path:
    rows = [
        {
            "id": i,
            "name": f"name {i}",
            "real": i / 8,
            "tokens": int64_list(range(i % 6)),
            "pixels": bytes((i + 5 * k) % 256 for k in range(192)),
        }
        for i in range(5000)
    ]
    source = module_cli.scratch / "source"
    write_examples(source / "a-0.tfrecord", rows[:4980])
    write_examples(source / "b-0.tfrecord", rows[4980:])
    return module_cli.mount(source, SPEC)


@pytest.mark.parametrize(
    ("folder", "start"),
    [
        ("numbers/epoch-0", [2992, 3571, 9, 484, 4641, 3066, 4555, 2945]),
        ("numbers/epoch-1000", [3781, 4250, 4599, 2987, 2041, 1854, 4234, 741]),
        ("numbers@seed=0/epoch-0", [206, 1471, 4378, 1524, 98, 2583, 1132, 4940]),
        ("few/epoch-0", [0, 6, 19, 12, 15, 18, 2, 14]),
        ("window/epoch-0", [3119, 4173, 1680, 4637, 3117, 4422, 1155, 1814]),
        ("split/epoch-0", [36, 906, 1553, 2422, 2581, 3042, 3428]),
        ("split-by/epoch-0", [122, 390, 511, 757, 1230, 1635, 2395, 2569]),
    ],
)
def test_the_order(root: Path, folder: str, start: list[int]) -> None:
    assert epoch_rows(root / folder, "n")[:8] == start


@pytest.mark.parametrize(
    ("view", "fingerprint", "digest"),
    [
        ("numbers", "4aea00c6aa902d2302d834c34d529de1", "b69d84271617471ed9f8af8d2b395c8b"),
        ("window", "b92b04ebdf3850243da05cbee434a892", "252c2bcc488958962b135d876e977082"),
        ("everything", "caecbdd889e0b3b5237509e371e35e91", "62c6e73447aaa6176932886066899bb9"),
        ("bucket", "2d9a237fd922c5205354ee1a82b98625", "cf9363ee827bef6a934905f6c8c6074e"),
        ("pack", "48d1fbefa7b3439da2c925ec89057749", "42540235aebe361aa808980555a5fa11"),
    ],
)
def test_the_bytes(root: Path, view: str, fingerprint: str, digest: str) -> None:
    data = b"".join(path.read_bytes() for path in batch_files(root / view / "epoch-3"))
    assert hashlib.sha256(data).hexdigest()[:32] == digest
    assert json.loads((root / view / "info.json").read_text())["fingerprint"] == fingerprint


@pytest.mark.parametrize(
    ("view", "start", "fingerprint", "digest"),
    [
        (
            "mix",
            [207, 4599, 1862, 3, 6, 4862],
            "6d7dad481b7ac8fa42cd12bd4ce23207",
            "b5caeaceebd31f11ffc7a65efb46409c",
        ),
        (
            "phases",
            [2945, 12, 1049, 17, 3961, 2844],
            "25bdd85e3c95df1179edc0a5a4d457a5",
            "6f4d6e9d8793cb7ff243dd6dab4ff065",
        ),
        (
            "mix-packed",
            [3592, 3220, 5, 3220, 2697, 3177],
            "b342e0880b5240ee946df5dde1e5bd5e",
            "674da310c9da5dc128f20008f531ea4d",
        ),
        (
            "mix-draws",
            [1501, 1501, 1501, 1501, 1501, 1501],
            "5d3d4d053bf4dbef7fe9f4f9fcfd3174",
            "55c16c964c2dd1c3a673b47101d9da41",
        ),
        (
            "echo",
            [3409, 3409, 3409, 2621, 2621, 2621],
            "a4e98d21b186216a4ddd0dd7739c8340",
            "009ef0247b9ee79ec0af4b90530e37fc",
        ),
        (
            "balance",
            [3818, 444, 2032, 3613, 70, 2425],
            "cd93fd1eedbe5aae99ddf506fbe5a574",
            "66282343df521f68f2b3fa4aefc6d471",
        ),
        (
            "balance-many",
            [1216, 1692, 3647, 822, 983, 2643],
            "d3bb21ab3e37d0ea86921b0bd876bc77",
            "e1b845e747b3bc9b65193b2b05e707bc",
        ),
        (
            "unroll",
            [2519, 1240, 340, 4964, 4771, 4475],
            "34ceea923896c2847ccc24f4622485c3",
            "8bc9b88a107c9a134890cdbb62da30a4",
        ),
        (
            "whole",
            [1283, 3035, 4785, 4496, 4994, 242],
            "2b553b9d587c9a80e927a9f5833dab40",
            "2cc182c3b3180ee55878954ce920fef2",
        ),
        (
            "pairs",
            [3941, 2818, 1698, 819, 777, 393],
            "172e3a0b83d2b4165caeba1469f6bfe0",
            "c1839df5eb81c82138f0652bb8c54ea3",
        ),
        (
            "budget",
            [148, 1390, 52, 4180, 3082, 286],
            "20affd7f684cba8c69d744e5984f562c",
            "34e76dba518a0b0ef2ba74f4c25bfd43",
        ),
        (
            "cross",
            [3, 8, 16, 17, 4, 0],
            "858c7bc26bc5efd0a69e5a14e89f8501",
            "d894a46cd8b1d8956177c70917c8a81c",
        ),
        (
            "lanes",
            [1410, 967, 4992, 3614, 2636, 2841],
            "d483cc46af444af9dbe2600900d806d5",
            "a850352112db6f61defcc7f71e003b31",
        ),
        (
            "lanes-packed",
            [1388, 2683, 3200, 653, 4083, 4993],
            "d02713404e47eed58fe89be4bd14b374",
            "661ae73a883e69e065813df3091ddd81",
        ),
        (
            "lanes-unrolled",
            [1367, 1367, 2984, 2984, 3675, 3675],
            "c0e090040b5e52cb4af92858da05f1c6",
            "887538a927e631f1278fb7b1ed32a59a",
        ),
        (
            "lanes-mixed",
            [4779, 18, 2853, 2736, 4603, 0],
            "f155b9fe3053448d5ae4cccefd7a0360",
            "5c916c7b0a2752c4f595fb71b5f9baef",
        ),
    ],
)
def test_mixed_balanced_unrolled_and_fitted_rows(
    root: Path, view: str, start: list[int], fingerprint: str, digest: str
) -> None:
    """The digest also covers which records make each row."""
    files = batch_files(root / view / "epoch-3")
    records = [origin["record"] for row in origins(root / view, 3) for origin in row]
    assert records[:6] == start
    data = b"".join(path.read_bytes() for path in files) + json.dumps(records).encode()
    assert hashlib.sha256(data).hexdigest()[:32] == digest
    assert info(root / view)["fingerprint"] == fingerprint


def test_one_file_in_full(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"a": 1, "b": 0.5, "z": [7] * 16}])
    spec = {"tensors": {"a": {"dtype": "uint8"}, "b": {}, "z": {"shape": [16], "dtype": "int32"}}}
    kinds = ",".join(rf"\"{name}\":{{\"kind\":\"numbers\"}}" for name in "abz")
    header = (
        f'{{"__metadata__":{{"format":"feedfs-1","epoch":"0","batch":"0","rows":"1","tensors":"{{{kinds}}}"}},'
        '"a":{"dtype":"U8","shape":[1],"data_offsets":[68,69]},'
        '"b":{"dtype":"F32","shape":[1],"data_offsets":[64,68]},'
        '"z":{"dtype":"I32","shape":[1,16],"data_offsets":[0,64]}}'
    )
    expected = struct.pack("<Q", 568) + header.encode().ljust(568) + struct.pack("<16ifB", *[7] * 16, 0.5, 1)
    assert (cli.export(source, spec) / "all/epoch-0/00000000.safetensors").read_bytes() == expected


AXES_SPEC = """
seed: 42
x-cube: &cube {decode_raw: {dtype: int16, shape: [3, rows, 5]}}
tensors:
  block:
    from: x
    steps: [*cube, random_crop: {size: [4, 2], axes: [1, 0], padding: 1}, random_flip: [2, 0], transpose]
  scores: {from: x, steps: [*cube, standardize: [1, 2]], pad: {multiple: 4}}
  columns: {from: x, steps: [*cube, standardize: 0, normalize: {mean: [1, 2, 3], std: 7, axis: 0}]}
"""


def test_blocks_and_scores(cli: Cli, source: Path) -> None:
    rows = ({"rows": 3 + i, "x": hashlib.shake_128(bytes(i)).digest(30 * (3 + i))} for i in range(20))
    write_examples(source / "a.tfrecord", rows)
    root = cli.export(source, AXES_SPEC)
    data = (root / "all/epoch-0/00000000.safetensors").read_bytes()
    assert (hashlib.sha256(data).hexdigest()[:32], info(root / "all")["fingerprint"]) == (
        "d2c456dba08e20223b8c7e83ff8bc67a",
        "066c7b505f26bafcad7ae4dadd990d3a",
    )


VISION_SPEC = """
version: 1
batch_size: 48
seed: 5
views:
  colors:
    blend: {tensor: deit, labels: label, mixup: 0.8, cutmix: 1, smoothing: 0.1}
    batch_size: 7
    tensors:
      label: {from: "@record", steps: [one_hot: 48]}
      raw: {from: x, steps: [&picture {decode_raw: {shape: [rows, 37, 3]}}], output: false}
      deit:
        from_tensor: raw
        steps: [center_crop: {size: 35, fill: 7}, rand_augment: {fill: [1, 2, 3]},
                normalize: {mean: 99, std: 57}, random_erase: {fill: noise}]
        layout: chw
        dtype: bfloat16
      dino:
        from_tensor: raw
        copies: 3
        steps:
          - random_resized_crop: {size: 19, method: bicubic}
          - color_jitter: {brightness: 0.4, contrast: 0.4, saturation: 0.2, hue: 0.1, chance: 0.8}
          - one_of: {steps: [grayscale, solarize, blur, trivial_augment], weights: [1, 1, 2, 3]}
          - random_erase
  places:
    tensors:
      x:
        steps: [*picture, resize: {longer: 50}, random_rot90, random_flip: {axes: [0], chance: 0.3},
                random_scale_crop: {size: 40, fill: 114},
                random_rotate: {degrees: 30, method: bilinear, chance: 0.5}]
      mask: {from: x, steps: [*picture], follows: {tensor: x, as: labels, fill: 255}}
      pair: {from: x, steps: [*picture], follows: {tensor: x, as: picture, scale: 1.5}}
      boxes: {shape: [-1, 4], follows: {tensor: x, as: boxes, format: xywh}}
      points: {from: boxes, shape: [-1, 2], follows: {tensor: x, as: points, format: yx, swap: [[0, 3]]}}
"""


@pytest.mark.parametrize("simd", ["", "none"])
def test_augmented_pictures_their_followers_and_their_draws(cli: Cli, source: Path, simd: str) -> None:
    rows = (
        {
            "rows": 20 + i,
            "x": hashlib.shake_128(bytes(i)).digest(111 * (20 + i)),
            "boxes": [byte / 400 for byte in hashlib.shake_128(bytes(i)).digest(8)],
        }
        for i in range(48)
    )
    write_examples(source / "a.tfrecord", rows)
    root = cli.mount(source, VISION_SPEC, env={"FEEDFS_SIMD": simd})
    found = {}
    for view in ("colors", "places"):
        data = b"".join(path.read_bytes() for path in batch_files(root / view / "epoch-0"))
        data += json.dumps(origins(root / view)).encode()
        found[view] = hashlib.sha256(data).hexdigest()[:32], info(root / view)["fingerprint"]
    assert found == {
        "colors": ("f43fc29ad03e6649bca6ce3c9c86b0fd", "dbef515a7e032123c42c9f42467c97e0"),
        "places": ("9a23ee450676dd53549e9a531758e740", "e1b69fcfde249e05fe1834fdec8a0988"),
    }


JPEG_SPEC = """
version: 1
batch_size: 8
tensors:
  accurate: {from: jpeg, steps: [decode_image: {channels: 3}, random_resized_crop: {size: [20, 30]}]}
  fast: {from: jpeg, steps: [decode_image: {channels: 3, dct: fast}, random_resized_crop: {size: [20, 30]}]}
"""


@pytest.mark.parametrize("simd", ["", "none"])
def test_the_pixels_of_jpegs_in_order_and_from_entry_points(cli: Cli, simd: str) -> None:
    """The digest is that of libjpeg-turbo alone. The records are from tests/gpu/make_sample.c."""
    for first in (True, False):
        root = cli.mount(
            CHECKOUT / "tests/fixtures/jpegs", JPEG_SPEC, "--no-cache", env={"FEEDFS_SIMD": simd}
        )
        data = b"".join(path.read_bytes() for path in batch_files(root / "all/epoch-0"))
        assert hashlib.sha256(data).hexdigest()[:32] == "90c120bf07e2f5b7a73c0f20fa8f969e"
        jpegs = stats(root)["jpeg"]
        if first:
            assert jpegs["learned"] >= 16, jpegs
        else:
            assert jpegs["from_entry_points"] >= 32 and not jpegs["learned"], jpegs


FORMATS_SPEC = """
version: 1
batch_size: 4
tensors:
  color: {from: picture, steps: [decode_image: {channels: 4, depth: 8, formats: all}]}
  grey: {from: picture, steps: [decode_image: {channels: 2, depth: 16}]}
  sound: {steps: [decode_audio: {channels: 2, rate: 8000}]}
"""


def test_the_newer_formats_of_pictures_and_sound(cli: Cli, source: Path) -> None:
    """Every file is lossless, so no encoder's release matters. The fingerprint is of files that none made."""
    deep = (np.arange(6 * 7 * 3) * 521).astype(np.uint16).reshape(6, 7, 3)
    samples = deep.view(np.int16)[..., :2].reshape(-1, 2)
    first = {"picture": bmp(deep[..., 0], 16), "sound": wav(samples.tobytes(), 2)}
    pictures = [encode(deep[..., 0].astype(np.uint8), "GIF"), tiff(deep), tiff(deep[..., 0] % 3 > 0)]
    sounds = [sound(samples, kind, rate=8000) for kind in ("FLAC", "RF64", "AIFF")]
    write_examples(source / "a.tfrecord", [first])
    assert info(cli.mount(source, FORMATS_SPEC) / "all")["fingerprint"] == "cbe3dfd95063b4ab0ec935fa170b4e46"
    write_examples(
        source / "b.tfrecord", [{"picture": p, "sound": s} for p, s in zip(pictures, sounds, strict=True)]
    )
    data = (cli.export(source, FORMATS_SPEC) / "all/epoch-0/00000000.safetensors").read_bytes()
    assert hashlib.sha256(data).hexdigest()[:32] == "6509a4977302a0786dad8c06705f3aee"
