"""Large-scale jitter, padded crops and erasures give torchvision's pixels, and are drawn as it draws them."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import transforms
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

from support.cli import Cli
from support.drawn import feed_drawn
from support.media import distance, encode, noise


def gap(ours: list[Any], theirs: list[Any]) -> float:
    """Kolmogorov and Smirnov's distance."""
    places = np.union1d(ours, theirs)
    below = [np.searchsorted(np.sort(each), places, "right") / len(each) for each in (ours, theirs)]
    return float(np.abs(below[0] - below[1]).max())


def test_pixels_and_draws_are_torchvisions(cli: Cli) -> None:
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
