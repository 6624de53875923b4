"""Replays rand_augment with timm, and trivial_augment and random_rotate with torchvision."""

import random
from collections import defaultdict
from typing import Any

import pytest
from PIL import Image
from timm.data.auto_augment import rand_augment_transform
from torchvision.transforms import InterpolationMode, TrivialAugmentWide
from torchvision.transforms.autoaugment import _apply_op
from torchvision.transforms.functional import rotate

from support.cli import Cli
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
