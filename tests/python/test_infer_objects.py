"""Inferred boxes, points and masks stay in line with their picture, also when steps are added to it."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support.batch import read_epoch
from support.cli import Cli
from support.inferred import follow_advice, served
from support.media import encode
from support.scenes import SCENES, Scene, assert_fits, write_tfds
from support.tfrecord import float_list, int64_list, write_examples

SIDE = 64
PICTURE = {"image": {"shape": {"dimensions": ["-1", "-1", "3"]}, "dtype": "uint8"}}


def small_specs(cli: Cli, source: Path) -> list[str]:
    """As it is printed, and with the crop and flip that it advises."""
    done = cli.run("infer", source)
    assert "warning" not in done.stderr and "draws_like" not in done.stdout
    augmented = follow_advice(done.stdout.replace("add `pad", "")).replace(
        "crop: {", "crop: {scale: [0.6, 1], "
    )
    assert augmented.count("random_flip") == 1
    return [spec.replace("224", str(SIDE)) for spec in (done.stdout, augmented)]


@pytest.mark.parametrize("units", ["fraction", "pixels", "integers"])
def test_the_object_detection_api(cli: Cli, source: Path, units: str) -> None:
    write_examples(source / "a", (scene.for_detection(units) for scene in SCENES))
    for spec in small_specs(cli, source):
        batch = served(cli, source, spec)
        assert batch.rows("image/object/class/label") == [scene.labels for scene in SCENES]
        assert batch.rows("image/object/bbox/xmin")[3] == pytest.approx(
            SCENES[3].boxes[:, 0] / (SCENES[3].width if units == "fraction" else 1)
        )
        rows = zip(
            batch["image/encoded"],
            batch.rows("image/object/bbox"),
            batch.rows("image/object/mask"),
            strict=True,
        )
        for scene, (image, boxes, masks) in zip(SCENES, rows, strict=True):
            assert len(boxes) == len(masks) == len(scene.boxes)
            for channel, (box, mask) in enumerate(zip(boxes, masks, strict=True)):
                in_pixels = np.array(box) * (SIDE if units == "fraction" else 1)
                assert_fits(in_pixels, image[..., channel] > 127)
                assert_fits(in_pixels, np.array(mask)[..., 0] == 1)


def test_keypoints_are_grouped_by_box_and_keep_their_visibility(cli: Cli, source: Path) -> None:
    def row(scene: Scene) -> dict[str, Any]:
        middles = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2 / scene.scale[:2]
        points = np.stack([middles, 0 * middles], 1).reshape(-1, 2)
        return scene.for_detection() | {
            "image/object/keypoint/x": float_list(points[:, 0]),
            "image/object/keypoint/y": float_list(points[:, 1]),
            "image/object/keypoint/visibility": int64_list([2, 0] * len(middles)),
        }

    write_examples(source / "a", map(row, SCENES))
    batch, seen = served(cli, source, small_specs(cli, source)[1]), 0
    rows = zip(batch.rows("image/object/keypoint"), batch.rows("image/object/keypoint.visible"), strict=True)
    for scene, image, (points, visible) in zip(SCENES, batch["image/encoded"], rows, strict=True):
        assert len(points) == len(scene.boxes)
        for channel, (((x, y, marked), _), (is_visible, is_unmarked_visible)) in enumerate(
            zip(points, visible, strict=True)
        ):
            assert marked == 2 and not is_unmarked_visible
            assert (
                not is_visible
                or image[min(int(y * SIDE), SIDE - 1), min(int(x * SIDE), SIDE - 1), channel] > 200
            )
            seen += is_visible
    assert seen > 12


def test_deeplab(cli: Cli, source: Path) -> None:
    write_examples(source / "a", (scene.for_deeplab() for scene in SCENES))
    for spec in small_specs(cli, source):
        batch = served(cli, source, spec)
        shown = (batch["image/encoded"] > 127) @ [1, 2, 4]
        assert (batch["image/segmentation/class/encoded"][..., 0] == shown).mean() > 0.99


def test_tfds(cli: Cli, source: Path) -> None:
    scenes = [scene for scene in SCENES if len(scene.boxes)]
    rows = [
        {
            "image": encode(scene.pixels),
            "segmentation_mask": encode(scene.classes),
            "head": float_list((scene.boxes / scene.scale)[0, [1, 0, 3, 2]]),
            "objects/bbox": float_list(
                np.hstack([scene.boxes[:, :2], scene.boxes[:, 2:] - scene.boxes[:, :2]]).flat
            ),
        }
        for scene in scenes
    ]
    objects = {"featuresDict": {"features": {"bbox": {"boundingBox": {"bboxFormat": "XYWH"}}}}}
    features = {
        "image": PICTURE,
        "segmentation_mask": {"image": {"shape": {"dimensions": ["-1", "-1", "1"]}, "dtype": "uint8"}},
        "head": {"boundingBox": {}},
        "objects": {"sequence": {"feature": objects, "length": "-1"}},
    }
    write_tfds(source, {"test": rows}, features)
    for spec in small_specs(cli, source):
        batch = served(cli, source, spec)
        assert (batch["segmentation_mask"][..., 0] == (batch["image"] > 127) @ [1, 2, 4]).mean() > 0.99
        for image, head, boxes in zip(batch["image"], batch["head"], batch.rows("objects/bbox"), strict=True):
            assert_fits(head[[1, 0, 3, 2]] * SIDE, image[..., 0] > 127)
            for channel, (x, y, width, height) in enumerate(boxes):
                assert_fits(np.array([x, y, x + width, y + height]), image[..., channel] > 127)


def test_a_label_that_is_missing_with_its_one_box_is_no_default(cli: Cli, source: Path) -> None:
    rows = [SCENES[1].for_detection(), {"image/encoded": encode(SCENES[0].pixels)}, SCENES[5].for_detection()]
    write_examples(source / "train-0", rows)
    write_examples(source / "test-0", rows[1:2])
    root = cli.export(source)
    (batch,) = read_epoch(root / "train/epoch-0")
    counts = [
        [len(row) for row in batch.rows(f"image/object/{name}")] for name in ("bbox", "class/label", "mask")
    ]
    assert counts[0] == counts[1] == counts[2] and sorted(counts[0]) == [0, 1, 1]
    assert read_epoch(root / "test/epoch-0")[0].rows("image/object/bbox") == [[]]


@pytest.mark.parametrize("fault", ["differ in length", "in some records", "in some views"])
def test_boxes_that_cannot_follow_are_served_as_stored(cli: Cli, source: Path, fault: str) -> None:
    rows = [SCENES[1 + i % 2].for_detection() for i in range(24)]
    if fault == "differ in length":  # but for their order, the lengths are the same
        name = "image/object/bbox/ymax"
        rows[0][name], rows[1][name] = rows[1][name], rows[0][name]
    elif fault == "in some records":
        rows[:6] = [SCENES[1].for_detection("pixels")] * 6
    else:
        write_examples(source / "test-0", [SCENES[1].for_detection("pixels")])
    write_examples(source / "train-0", rows)
    done = cli.run("infer", source)
    assert fault in done.stderr and "as: boxes" not in done.stdout
    cli.run("check", source)
    assert fault in cli.run("infer", source, "--recipe", "detection", status=1).stderr


def test_the_bounds_of_a_map_are_no_boxes(cli: Cli, source: Path) -> None:
    bounds = {"xmin": 11.5, "ymin": 48.0, "xmax": 11.6, "ymax": 48.1}
    write_examples(source / "a", [{"image": encode(SCENES[1].pixels), **bounds}])
    assert "follows" not in cli.run("infer", source).stdout
