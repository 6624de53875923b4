"""What Pillow and NumPy make of a picture under the steps that change colors, given their draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from support.media import Array

ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "saturation": ImageEnhance.Color,
}


def turn_hue(picture: Image.Image, share: float) -> Image.Image:
    if picture.mode == "L":
        return picture
    hue, saturation, value = picture.convert("HSV").split()
    turned = hue.point([(level + int(share * 255)) % 256 for level in range(256)])
    return Image.merge("HSV", (turned, saturation, value)).convert("RGB")


def recolored(pixels: Array, draw: Mapping[str, Any]) -> Array:
    """`pixels` is [height, width, channels]. The draw of a `solarize` may be given a `threshold`."""
    colors = 1 if pixels.shape[2] < 3 else 3
    picture = Image.fromarray(pixels[..., 0] if colors == 1 else pixels[..., :3])
    if draw["step"] == "grayscale":
        picture = picture.convert("L").convert(picture.mode)
    elif draw["step"] == "solarize":
        picture = ImageOps.solarize(picture, draw.get("threshold", 128))
    else:
        for name in draw["order"]:
            amount = draw[name]
            picture = turn_hue(picture, amount) if name == "hue" else ENHANCERS[name](picture).enhance(amount)
    return np.dstack([np.asarray(picture), pixels[..., colors:]])


def blurred(pixels: Array, draw: Mapping[str, Any]) -> Array:
    """In float64, and not rounded."""
    result = pixels.astype(np.float64)
    for size in draw["size"]:
        weights = np.exp(-0.5 * ((np.arange(size) - size // 2) / draw["sigma"]) ** 2)
        padded = np.pad(result, [(size // 2, size // 2), (0, 0), (0, 0)], mode="reflect")
        windows = np.lib.stride_tricks.sliding_window_view(padded, size, axis=0)
        result = (windows @ (weights / weights.sum())).swapaxes(0, 1)
    return result
