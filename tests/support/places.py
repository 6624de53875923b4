"""Records with a picture, boxes and a mask for each box; and boxes moved by torchvision's rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from support.media import Array, encode, noise


def random_boxes(rng: np.random.Generator, height: int, width: int, count: int, least: int = 1) -> Array:
    """xyxy in whole pixels, with sides of `least` or more."""
    sizes = rng.integers(least, [width + 1, height + 1], (count, 2))
    starts = rng.integers(0, [width + 1, height + 1] - sizes)
    return np.concatenate([starts, starts + sizes], 1)


def box_mask(box: Sequence[int], height: int, width: int) -> Array:
    mask = np.zeros((height, width), np.uint8)
    mask[box[1] : box[3], box[0] : box[2]] = 1
    return mask


def scene(boxes: Array, height: int, width: int, seed: int = 0) -> dict[str, Any]:
    return {
        "image": encode(noise(height, width, 3, seed=seed), compress_level=0),
        "mask": encode(noise(height, width, seed=seed + 1), compress_level=0),
        "masks": [encode(box_mask(box, height, width)) for box in boxes],
        "boxes": boxes.astype(np.float32).ravel(),
    }


def bounds(mask: Array) -> Array | None:
    """The xyxy box around a mask's ones."""
    rows, columns = np.flatnonzero((mask == 1).any(1)), np.flatnonzero((mask == 1).any(0))
    return np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1]) if len(rows) else None
