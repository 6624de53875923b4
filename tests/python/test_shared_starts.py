"""Tensors that start alike share a decoding and a sample, and give what each gives alone."""

import json
import os
import random
import shutil
import zlib
from pathlib import Path
from typing import Any

import pytest

from support import CHECKOUT
from support.batch import epoch_rows
from support.cached import SAMPLE_BYTES, write_pictures
from support.cli import Cli
from support.media import encode, noise
from support.tfrecord import int64_list, read_records, write_examples, write_records

Json = dict[str, Any]
RELEASE = CHECKOUT / "tests/fixtures/release-0.1.0"
RAW = {"decode_raw": {"shape": [12, 14, 3]}}
PICTURE_STARTS: list[Json] = [
    {"from": "jpeg", "steps": [{"decode_image": {"channels": 3}}]},
    {"from": "jpeg", "steps": [{"decode_image": {"channels": 1}}]},
    {"from": "frames", "shape": [-1], "steps": ["decode_image"]},
    {"from": "raw", "steps": [RAW]},
    {"from": "zipped", "steps": ["inflate", RAW]},
]
PICTURE_STEPS: list[Any] = [
    {"resize": {"size": [10, 9]}},
    {"resize": {"size": [10, 9], "method": "nearest"}},
    {"center_crop": 8},
    {"random_crop": {"size": 8, "padding": 1}},
    {"random_resized_crop": {"size": 8}},
    "random_flip",
    {"clip": [10, 200]},
]
PICTURE_ENDS: list[Any] = [{"scale": 0.5}, {"scale": 0.25}, {"normalize": {"mean": -9, "std": 3}}]
NUMBER_STARTS: list[Json] = [
    {"from": "tokens", "shape": [-1], "steps": []},
    {"from": "tokens", "shape": [-1], "steps": [], "pad": {"to": 4, "truncate": True, "value": 7}},
    {"from": "rare", "default": 1, "present": True, "steps": []},
    {"from": "rare", "default": 2, "steps": []},
    {"from": "@record", "steps": []},
]
NUMBER_STEPS: list[Any] = [{"add": 1}, {"add": 2}, {"mod": 5}, {"hash": 9}]


def write_source(source: Path) -> None:
    rows = [
        {
            "jpeg": encode(noise(40, 56, 3, seed=i), "JPEG"),
            "frames": [encode(noise(12, 14, 3, seed=i + frame)) for frame in range(1 + i % 3)],
            "raw": noise(12, 14, 3, seed=i).tobytes(),
            "zipped": zlib.compress(noise(12, 14, 3, seed=i + 50).tobytes()),
            "tokens": int64_list(range(i, i + 1 + i % 6)),
        }
        | ({"rare": i} if i % 3 else {})
        for i in range(11)
    ]
    write_examples(source / "data.tfrecord", rows)


def random_tensors(rng: random.Random) -> Json:
    """Each continues a part of an earlier one's steps. Some take the draws of the first."""
    pictures = rng.random() < 0.7
    starts = rng.sample(PICTURE_STARTS if pictures else NUMBER_STARTS, 2)
    paths: list[list[Any]] = [[]]
    tensors = {}
    for number in range(rng.randint(2, 6)):
        tensor = dict(starts[rng.random() < 0.2])
        path = rng.choice(paths)[: rng.randint(1, 4)]
        path = path + rng.choices(PICTURE_STEPS if pictures else NUMBER_STEPS, k=rng.randrange(3))
        paths.append(path)
        tensor["steps"] = tensor["steps"] + path + rng.choices(PICTURE_ENDS, k=rng.random() < 0.3)
        if rng.random() < 0.4:
            tensor["dtype"] = rng.choice(["uint8", "int32", "float32"])
        if pictures and rng.random() < 0.3:
            tensor["layout"] = "chw"
        if pictures and number > 0 and rng.random() < 0.5:
            tensor["draws_like"] = "t0"
        tensors[f"t{number}"] = tensor
    return tensors


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHARED_SEEDS", "2"))))
def test_random_tensors_give_together_what_each_gives_alone(cli: Cli, source: Path, seed: int) -> None:
    write_source(source)
    rng = random.Random(seed)
    together = {f"v{number}": {"tensors": random_tensors(rng)} for number in range(40)}
    alone = {}
    for view, keys in together.items():
        for name, tensor in keys["tensors"].items():
            own = {key: value for key, value in tensor.items() if key != "draws_like"}
            alone[f"{view}-{name}"] = {"tensors": {tensor.get("draws_like", name): own}}
    expected = cli.export(source, {"batch_size": 4, "views": alone}, "--no-cache")
    spec = {"batch_size": 4, "views": together}
    for flags in (["--no-cache"], [], []):
        root = cli.export(source, spec, *flags)
        for view, keys in together.items():
            for name, tensor in keys["tensors"].items():
                rows = epoch_rows(expected / f"{view}-{name}/epoch-0", tensor.get("draws_like", name))
                assert epoch_rows(root / view / "epoch-0", name) == rows, (name, keys)


def warm(cli: Cli, source: Path, spec: Json | Path) -> Json:
    report: Json = json.loads(cli.run("warm", source, "--json", *cli.spec_flags(spec)).stdout)
    return report


def sample_files(cli: Cli) -> list[Path]:
    return sorted(cli.cache.glob("v1/samples/*/*.seg"))


def test_ten_crops_are_cached_once_and_serve_a_single_crop(cli: Cli, source: Path) -> None:
    write_pictures(source, 40)
    crop = {"from": "image", "steps": [{"decode_image": {"channels": 3}}, {"random_crop": {"size": 16}}]}
    assert warm(cli, source, {"tensors": {f"crop{i}": crop for i in range(10)}})["decoded"] == 40
    assert sum(path.stat().st_size for path in sample_files(cli)) < 40 * SAMPLE_BYTES * 1.01
    assert warm(cli, source, {"tensors": {"image": crop}})["decoded"] == 0


def test_a_shared_step_that_fails_is_blamed_on_the_first_tensor(cli: Cli, source: Path) -> None:
    write_examples(source / "data.tfrecord", [{"a": 1, "b": 2}, {"a": 1, "b": 9}])
    tensor = {"from": ["a", "b"], "steps": [{"one_hot": 3}]}
    for flags in (["--no-cache"], []):
        message = cli.refusal(source, {"tensors": {"first": tensor, "second": tensor}}, *flags)
        assert 'tensor "first": one_hot: class 9' in message


def test_samples_with_repeats_serve_only_the_data_that_has_them(cli: Cli, source: Path) -> None:
    """The release cached this spec's picture twice."""
    spec = RELEASE / "specs/augmented.yaml"
    shutil.copytree(RELEASE / "cache", cli.cache)

    def recipes() -> set[str]:
        return {path.parent.name.split("-")[0] for path in sample_files(cli)}

    released = recipes()
    assert warm(cli, RELEASE / "source", spec)["decoded"] == 0
    assert recipes() == released
    shutil.copy(RELEASE / "source/train-0.tfrecord", source)
    assert warm(cli, source, spec)["decoded"] == 0

    (shard,) = source.iterdir()
    write_records(shard, list(read_records(shard))[1:])
    assert warm(cli, source, spec)["decoded"] > 0
    assert len(recipes() - released) == 1
