"""Runs a step many times on windows of one picture, and pairs each result with its input and its draw."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from support.cli import Cli
from support.drawn import feed_drawn
from support.media import Array, encode, noise, pillow_decode

METHODS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
}

# Its left half is dull, so that autocontrast and equalize have work to do.
PICTURE = np.hstack([noise(76, 40, 3) // 3 + 50, noise(76, 40, 3, seed=1)])


class Case(NamedTuple):
    step: Mapping[str, Any]
    shape: tuple[int, int, int]
    draws: int

    @property
    def keys(self) -> Mapping[str, Any]:
        return dict(*self.step.values())

    @property
    def fill(self) -> tuple[int, ...]:
        return tuple(np.broadcast_to(self.keys.get("fill", 0), self.shape[2]).tolist())


class Sample(NamedTuple):
    case: Case
    before: Image.Image
    draw: dict[str, Any]
    after: Array

    def distance_to(self, expected: Image.Image) -> int:
        return int(np.abs(np.asarray(expected).reshape(self.after.shape) - self.after.astype(int)).max())


def samples(cli: Cli, *cases: Case) -> Iterator[Sample]:
    tensors = {
        f"case{i}": {
            "copies": case.draws,
            "steps": [
                {"decode_image": {"channels": case.shape[2]}},
                {"random_crop": {"size": case.shape[:2]}},
                "random_flip",
                case.step,
            ],
        }
        for i, case in enumerate(cases)
    }
    file = encode(PICTURE)
    batch, (draws,) = feed_drawn(cli, [file], tensors)
    wholes = {3: PICTURE, 1: pillow_decode(file, "L")[..., 0]}
    for name, case in zip(tensors, cases, strict=True):
        for copy, after in enumerate(batch[name][0]):
            crop, flip, draw = draws[name][3 * copy : 3 * copy + 3]
            window = wholes[case.shape[2]][crop["top"] :, crop["left"] :][: case.shape[0], : case.shape[1]]
            yield Sample(case, Image.fromarray(window[:, ::-1] if flip["flipped"] else window), draw, after)
