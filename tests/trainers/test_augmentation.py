"""The steps on pictures against timm and torchvision, with the draws of origins.json.

They share a file because importing those libraries takes longer than the tests.
"""

import random
from collections import defaultdict
from typing import Any

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data.auto_augment import rand_augment_transform
from torchvision import transforms
from torchvision.transforms import InterpolationMode, TrivialAugmentWide, v2
from torchvision.transforms.autoaugment import _apply_op
from torchvision.transforms.functional import rotate
from torchvision.transforms.v2 import functional

from support.cli import Cli
from support.drawn import feed_drawn
from support.media import distance, encode, noise
from support.warped import METHODS, Case, samples

TIMM = {operation.name: operation for operation in rand_augment_transform("rand-m9-mstd0.5-inc1").ops}


def with_timm(
    picture: Image.Image, drawn: dict[str, Any], fill: Any, patch: pytest.MonkeyPatch
) -> Image.Image:
    operation, arguments = TIMM[drawn["name"]], []
    if operation.level_fn:
        either_way = []
        for coin in 0.0, 1.0:
            patch.setattr(random, "random", lambda coin=coin: coin)
            either_way += operation.level_fn(drawn["magnitude"], operation.hparams)
        arguments = [either_way[either_way.index(drawn["argument"])]]
    method = METHODS[drawn.get("method", "nearest")]
    result: Image.Image = operation.aug_fn(picture, *arguments, fillcolor=fill, resample=method)
    return result


def test_rand_augment_is_timms(cli: Cli, monkeypatch: pytest.MonkeyPatch) -> None:
    cases = [
        Case(
            {"rand_augment": {"count": 1, "magnitude": 6, "std": 4, "fill": [124, 116, 104]}},
            (50, 70, 3),
            900,
        ),
        Case({"rand_augment": {"count": 1, "method": "bicubic"}}, (28, 28, 1), 300),
        Case({"rand_augment": {"count": 4, "method": "nearest", "fill": 128}}, (33, 20, 3), 200),
    ]
    names = set()
    for sample in samples(cli, *cases):
        applied = [drawn for drawn in sample.draw["operations"] if drawn["applied"]]
        expected = sample.before
        for drawn in applied:
            expected = with_timm(expected, drawn, sample.case.fill, monkeypatch)
            names.add(drawn["name"])
        blends = any(drawn.get("method", "nearest") != "nearest" for drawn in applied)
        assert sample.distance_to(expected) <= blends, sample.draw
    assert names == set(TIMM)


def test_trivial_augment_is_torchvisions(cli: Cli) -> None:
    cases = [Case({"trivial_augment": {}}, (35, 37, 3), 1000)] * 8
    cases += [
        Case({"trivial_augment": {"method": method, "fill": 9}}, (40, 33, 1), 200) for method in METHODS
    ]
    magnitudes = defaultdict(set)
    for sample in samples(cli, *cases):
        name, magnitude = sample.draw["name"], sample.draw["magnitude"]
        method = InterpolationMode(sample.case.keys.get("method", "nearest"))
        expected = _apply_op(sample.before, name, magnitude, method, list(sample.case.fill))
        blends = method != InterpolationMode.NEAREST and name in ("ShearX", "ShearY", "Rotate")
        assert sample.distance_to(expected) <= blends, sample.draw
        magnitudes[name].add(magnitude)

    space = TrivialAugmentWide()._augmentation_space(31)
    assert set(magnitudes) == set(space)
    for name, (bins, signed) in space.items():
        sizes = sorted(set(bins.reshape(-1).tolist()))
        # torch's last bit depends on whether the CPU fuses a product with a sum.
        assert sorted({abs(value) for value in magnitudes[name]}) == pytest.approx(sizes, rel=2e-7)
        assert (min(magnitudes[name]) < 0) == signed


def test_random_rotate_is_torchvisions(cli: Cli) -> None:
    for sample in samples(cli, Case({"random_rotate": {"degrees": 180}}, (51, 70, 3), 100)):
        assert sample.distance_to(rotate(sample.before, sample.draw["angle"])) == 0


def replayed(picture: Image.Image, draw: dict[str, Any]) -> Image.Image:
    for name in draw.get("order", []):
        picture = getattr(functional, f"adjust_{name}")(picture, draw[name])
    if draw["step"] == "grayscale":
        picture = functional.rgb_to_grayscale(picture, 3)
    if draw["step"] == "solarize":
        picture = functional.solarize(picture, 128)
    if draw["step"] == "blur":
        picture = functional.gaussian_blur(picture, draw["size"][::-1], draw["sigma"])
    return picture


def test_colors_equal_torchvisions_and_a_blur_is_within_a_level(cli: Cli) -> None:
    pictures = [noise(45, 70, 3, seed=seed) for seed in range(40)]
    colors = [
        {"color_jitter": {"brightness": 0.4, "contrast": 0.4, "saturation": 0.8, "hue": 0.5, "chance": 0.8}},
        {"grayscale": {"chance": 0.2}},
        {"solarize": {"chance": 0.5}},
    ]
    tensors: dict[str, Any] = {
        "colors": {"steps": ["decode_image", *colors]},
        "blur": {"steps": ["decode_image", "blur"]},
        "wide": {"steps": ["decode_image", {"blur": {"sigma": [0.5, 12], "size": [5, 61]}}]},
    }
    batch, draws = feed_drawn(cli, [encode(picture) for picture in pictures], tensors)
    for name in tensors:
        for pixels, row, drawn in zip(pictures, batch[name], draws, strict=True):
            picture = Image.fromarray(pixels)
            for draw in drawn[name]:
                picture = replayed(picture, draw) if draw["applied"] else picture
            assert distance(row, np.asarray(picture)) <= (0 if name == "colors" else 1), drawn[name]


def gap(ours: list[Any], theirs: list[Any]) -> float:
    """Kolmogorov and Smirnov's distance."""
    places = np.union1d(ours, theirs)
    below = [np.searchsorted(np.sort(each), places, "right") / len(each) for each in (ours, theirs)]
    return float(np.abs(below[0] - below[1]).max())


def test_scale_jitter_padded_crops_and_erasures_are_torchvisions(cli: Cli) -> None:
    torch.manual_seed(0)
    pixels, rows = noise(23, 40, 3), 1500
    picture, tensor = Image.fromarray(pixels), torch.from_numpy(pixels).permute(2, 0, 1)
    steps = {
        "longer": {"resize": {"longer": 33}},
        "jitter": {"random_scale_crop": {"size": 32, "fill": 114}},
        "crop": {"random_crop": {"size": 32, "padding": 2, "fill": 114}},
        "erase": {"random_erase": {"fill": 3, "chance": 1}},
    }
    tensors = {name: {"steps": ["decode_image", step]} for name, step in steps.items()}
    batch, draws = feed_drawn(cli, [encode(pixels)] * rows, tensors)
    assert distance(batch["longer"][0], np.asarray(v2.Resize(None, max_size=33)(picture))) <= 1

    for i, drawn in enumerate(draws[:60]):
        (jitter,), (crop,), (erase,) = drawn["jitter"], drawn["crop"], drawn["erase"]
        scaled = functional.resize(picture, [jitter["resized_height"], jitter["resized_width"]])
        padded = functional.pad(scaled, [0, 0, 32, 32], 114)
        assert (
            distance(
                batch["jitter"][i], np.asarray(functional.crop(padded, jitter["top"], jitter["left"], 32, 32))
            )
            <= 1
        )
        padded = functional.pad(picture, [9], 114)
        assert (
            distance(
                batch["crop"][i],
                np.asarray(functional.crop(padded, crop["top"] + 9, crop["left"] + 9, 32, 32)),
            )
            == 0
        )
        erased = functional.erase(
            tensor, erase["top"], erase["left"], erase["height"], erase["width"], torch.tensor(3)
        )
        assert distance(batch["erase"][i], erased.permute(1, 2, 0).numpy()) == 0

    jitters = [v2.ScaleJitter((32, 32)).make_params([tensor])["size"] for _ in range(rows)]
    crops = [v2.RandomCrop(32, 2, pad_if_needed=True).make_params([tensor]) for _ in range(rows)]
    places = [(crop["top"] - crop["padding"][1], crop["left"] - crop["padding"][0]) for crop in crops]
    erasures = [
        transforms.RandomErasing.get_params(tensor, (0.02, 0.33), (0.3, 3.3), [3]) for _ in range(rows)
    ]
    for name, keys, theirs in (
        ("jitter", ["resized_height", "resized_width"], jitters),
        ("crop", ["top", "left"], places),
        ("erase", ["top", "left", "height", "width"], erasures),
    ):
        for place, key in enumerate(keys):
            assert gap([row[name][0][key] for row in draws], [each[place] for each in theirs]) < 0.07, (
                name,
                key,
            )
