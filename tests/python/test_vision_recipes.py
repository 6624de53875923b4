"""The example recipes for pictures do what docs/recipes.md says, and `infer` prints their equals."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image

from support.batch import Batch, read_epoch
from support.cli import Cli
from support.media import distance
from support.recipes import shrunk
from support.rows import origins
from support.scenes import SCENES, as_pixels, assert_fits, write_splits


def mount_both(cli: Cli, source: Path, name: str, sizes: dict[str, object], *flags: object) -> Path:
    """Returns the example's mount, whose batches are those of the inferred recipe."""
    root = cli.mount(source, shrunk(name, cli.scratch, sizes), "--batch-size", len(SCENES))
    spec = cli.run("infer", source, "--recipe", name, "--batch-size", len(SCENES), *flags).stdout
    inferred = cli.export(source, spec)
    for view in root.glob("*/epoch-0"):
        (ours,), (theirs,) = read_epoch(view), read_epoch(inferred / view.relative_to(root))
        for tensor, values in ours.items():
            np.testing.assert_array_equal(values, theirs[tensor])
    return root


def first_batch(root: Path, view: str) -> tuple[Batch, list[dict[str, Any]]]:
    return read_epoch(root / view / "epoch-0")[0], [row[0] for row in origins(root / view)]


def test_deit(cli: Cli, source: Path) -> None:
    write_splits(source, [scene.for_classes(1 + i % 4) for i, scene in enumerate(SCENES)])
    root = mount_both(cli, source, "deit", {"224": 28, "256": 32, "1000": 4}, "--size", 28)
    batch, rows = first_batch(root, "train")
    assert batch["image"].shape == (16, 3, 28, 28)
    assert sorted(Counter(row["record"] for row in rows).values()) == [1, 3, 3, 3, 3, 3]
    steps = ["random_resized_crop", "random_flip", "rand_augment", "random_erase"]
    assert [draw["step"] for draw in rows[0]["draws"]["image"]] == steps
    own = np.eye(4)[[row["record"] % 4 for row in rows]] * 0.9 + 0.025
    (share,), *_ = np.linalg.lstsq((own - own[::-1]).reshape(-1, 1), (batch["label"] - own[::-1]).ravel())
    assert 0 <= share < 1 and distance(batch["label"], share * own + (1 - share) * own[::-1]) < 1e-6

    batch, _ = first_batch(root, "validation")
    assert batch["label"].tolist() == [i % 4 for i in range(16)]
    for scene, image in zip(SCENES, as_pixels(batch["image"]), strict=True):
        width, height = scene.scale[:2] * 32 // min(scene.scale)
        whole = np.asarray(Image.fromarray(scene.pixels).resize((width, height), Image.Resampling.BICUBIC))
        assert distance(image, whole[round((height - 28) / 2) :, round((width - 28) / 2) :][:28, :28]) < 1.01


def test_dino(cli: Cli, source: Path) -> None:
    write_splits(source, [scene.for_classes(0) for scene in SCENES])
    root = mount_both(cli, source, "dino", {"224": 28, "96": 12}, "--size", 28)
    batch, _ = first_batch(root, "train")
    shapes = {"global_1": (16, 3, 28, 28), "global_2": (16, 3, 28, 28), "local": (16, 8, 3, 12, 12)}
    assert {name: values.shape for name, values in batch.items()} == shapes
    applied: dict[tuple[str, str], list[bool]] = {}
    for (row,) in (row for epoch in range(12) for row in origins(root / "train", epoch)):
        for name, draws in row["draws"].items():
            for draw in draws:
                applied.setdefault((name, draw["step"]), []).append(draw.get("flipped", draw["applied"]))
    chances = {
        "color_jitter": 0.8,
        "grayscale": 0.2,
        "solarize": 0.2,
        "random_flip": 0.5,
        "random_resized_crop": 1,
    }
    blurs = {"global_1": 1, "global_2": 0.1, "local": 0.5}
    assert [name for name, step in applied if step == "solarize"] == ["global_2"]
    for (name, step), outcomes in applied.items():
        assert np.mean(outcomes) == pytest.approx(chances.get(step, blurs[name]), abs=0.09), (name, step)


def test_detection(cli: Cli, source: Path) -> None:
    write_splits(source, [scene.for_detection() for scene in SCENES])
    root = mount_both(cli, source, "detection", {"1024": 64}, "--size", 64)
    for view in "train", "validation":
        batch, rows = first_batch(root, view)
        assert batch["masks"].shape == (16, 3, 64, 64, 1)
        for i, image in enumerate(as_pixels(batch["image"])):
            labels = SCENES[rows[i]["record"]].labels
            assert batch["labels"][i].tolist() == labels + [-1] * (3 - len(labels))
            assert not batch["boxes.visible"][i, len(labels) :].any()
            for channel in np.flatnonzero(batch["boxes.visible"][i]):
                assert_fits(batch["boxes"][i, channel] * 64, image[..., channel] > 130)
                assert_fits(batch["boxes"][i, channel] * 64, batch["masks"][i, channel, ..., 0] == 1)
        assert batch["boxes.visible"].sum() in (range(12, 25) if view == "train" else [24])


def test_segmentation(cli: Cli, source: Path) -> None:
    write_splits(source, [scene.for_deeplab() for scene in SCENES])
    root = mount_both(cli, source, "segmentation", {"512": 64}, "--size", 64)
    for view in "train", "validation":
        batch, _ = first_batch(root, view)
        images, masks = as_pixels(batch["image"]), batch["mask"][..., 0]
        is_padding = (abs(images - [124, 116, 104]) < 0.01).all(-1)
        assert is_padding.any() and np.array_equal(masks == 255, is_padding)
        assert (masks == (images > 127) @ [1, 2, 4])[~is_padding].mean() > 0.98
