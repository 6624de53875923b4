"""Pictures of bright boxes on a dark ground, in which a test can see whether boxes and masks line up."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from support.media import Array, encode
from support.places import bounds
from support.tfrecord import bytes_list, float_list, int64_list, write_examples

CORNERS = ("xmin", "ymin", "xmax", "ymax")
MEAN, STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])


class Scene:
    """Has `number % 4` boxes. Box I lights up channel I, and is of class I + 1."""

    def __init__(self, number: int) -> None:
        rng = np.random.default_rng(number)
        self.height, self.width = (int(side) for side in rng.integers(32, 49, 2))
        self.scale = np.array([self.width, self.height] * 2)
        starts = rng.integers(0, 16, (number % 4, 2))
        self.boxes = np.concatenate([starts, starts + rng.integers(10, 17, starts.shape)], 1)
        self.labels = list(range(1, len(self.boxes) + 1))
        self.pixels = np.zeros((self.height, self.width, 3), np.uint8)
        for channel, (left, top, right, bottom) in enumerate(self.boxes):
            self.pixels[top:bottom, left:right, channel] = 255
        self.masks = [self.pixels[..., channel] // 255 for channel in range(len(self.boxes))]
        self.classes = (self.pixels // 255 @ [1, 2, 4]).astype(np.uint8)

    def for_detection(self, units: str = "fraction") -> dict[str, Any]:
        """As the Object Detection API writes it. `units` may also be "pixels" or "integers"."""
        boxes = self.boxes / self.scale if units == "fraction" else self.boxes
        store = int64_list if units == "integers" else float_list
        return {
            "image/encoded": encode(self.pixels),
            **{f"image/object/bbox/{name}": store(boxes[:, i].tolist()) for i, name in enumerate(CORNERS)},
            "image/object/class/label": int64_list(self.labels),
            "image/object/mask": bytes_list(map(encode, self.masks)),
        }

    def for_deeplab(self) -> dict[str, Any]:
        return {
            "image/encoded": encode(self.pixels),
            "image/segmentation/class/encoded": encode(self.classes),
        }

    def for_classes(self, label: int) -> dict[str, Any]:
        return {"image/encoded": encode(self.pixels), "image/class/label": label}


SCENES = [Scene(number) for number in range(16)]


def write_splits(source: Path, rows: list[dict[str, Any]]) -> None:
    for split in "train", "validation":
        write_examples(source / f"{split}-0", rows)


def write_tfds(source: Path, splits: dict[str, list[dict[str, Any]]], features: dict[str, Any]) -> None:
    (source / "features.json").write_text(json.dumps({"featuresDict": {"features": features}}))
    for split, rows in splits.items():
        write_examples(source / f"toy-{split}.tfrecord-00000-of-00001", rows)


def as_pixels(normalized: Array) -> Array:
    """Undoes ImageNet's normalizing, and `layout: chw`."""
    return np.asarray(np.moveaxis(normalized, -3, -1) * STD + MEAN)


def assert_fits(box: Array, region: Array, within: float = 1.5) -> None:
    """The xyxy box, in pixels, lies around the true values. A sliver may have none."""
    if (expected := bounds(region != 0)) is not None:
        np.testing.assert_allclose(box, expected, atol=within)
    else:
        assert min(box[2:] - box[:2]) < 2 * within
