"""After any chain of geometric steps, a box fits its mask within a pixel. FOLLOW_SEEDS tries more chains."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support.batch import read_epoch
from support.cli import Cli
from support.places import bounds, random_boxes, scene
from support.tfrecord import write_examples

CHAINS = 25


def random_step(rng: np.random.Generator, turns: bool) -> Any:
    size, side = rng.integers(12, 64, 2).tolist(), int(rng.integers(12, 48))
    steps: list[Any] = [
        {"resize": {"size": size}},
        {"resize": {"shorter": side}},
        {"resize": {"longer": side + 16}},
        {"center_crop": size},
        {"random_crop": {"size": size, "padding": int(rng.integers(4)), "fill": 9}},
        {"random_resized_crop": {"size": size, "scale": [0.3, 1]}},
        {"random_scale_crop": {"size": size, "scale": [0.4, 2]}},
        "random_flip",
        {"random_flip": {"axes": [0], "chance": 0.7}},
        "random_rot90",
        {"one_of": ["random_flip", {"random_flip": {"axes": [0, 1]}}, "grayscale"]},
    ]
    if turns:
        steps += [{"random_rotate": {"degrees": 180}}, {"random_rotate": {"degrees": 15, "chance": 0.6}}] * 2
    return steps[rng.integers(len(steps))]


def random_chain(rng: np.random.Generator, turns: bool) -> list[Any]:
    last = [{"resize": {"size": [40, 56]}}, {"center_crop": 44}, {"random_scale_crop": {"size": 48}}]
    return [random_step(rng, turns) for _ in range(rng.integers(6))] + [last[rng.integers(3)]]


@pytest.mark.parametrize("turns", [False, True])
@pytest.mark.parametrize("seed", range(int(os.environ.get("FOLLOW_SEEDS", "1"))))
def test_a_box_fits_its_mask(cli: Cli, source: Path, seed: int, turns: bool) -> None:
    rng = np.random.default_rng([seed, turns])
    records = []
    for height, width in rng.integers(24, 72, (6, 2)).tolist():
        records.append(scene(random_boxes(rng, height, width, 4), height, width))
    write_examples(source / "a.tfrecord", records)
    masks = {
        "shape": [4],
        "steps": ["decode_image"],
        "follows": {"tensor": "image", "as": "labels", "fill": 2},
    }
    followers = {
        "masks": masks,
        "boxes": {
            "shape": [4, 4],
            "follows": {"tensor": "image", "as": "boxes", "format": "xyxy", "units": "pixels"},
        },
    }
    chains = [random_chain(rng, turns) for _ in range(CHAINS)]
    views: dict[str, Any] = {
        f"v{i}": {"tensors": {"image": {"steps": ["decode_image", *chain]}}} for i, chain in enumerate(chains)
    }
    for view in views.values():
        view["tensors"] |= followers
    root = cli.export(source, {"seed": seed, "views": views})
    fitted = 0
    for name, chain in zip(views, chains, strict=True):
        (batch,) = read_epoch(root / name / "epoch-0")
        for at in np.ndindex(6, 4):
            box, mask = batch["boxes"][at], bounds(batch["masks"][at][..., 0])
            if mask is None:
                assert min(box[2:] - box[:2]) <= 1, chain
            else:
                assert batch["boxes.visible"][at], chain
                assert np.abs(box - mask).max() <= (1 if turns else 0.501), chain
                fitted += 1
    assert fitted > CHAINS * 6 * 2
