"""The steps that change colors give torchvision's pixels, given the draws of origins.json."""

from typing import Any

import numpy as np
from PIL import Image
from torchvision.transforms.v2 import functional

from support.cli import Cli
from support.drawn import feed_drawn
from support.media import distance, encode, noise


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
