"""feedfs show --png: masks, boxes and points on their pictures, and copies side by side."""

import json
import struct
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from PIL import Image

from support import CHECKOUT
from support.batch import DTYPES
from support.cli import Cli
from support.media import Array, encode, noise
from support.places import box_mask
from support.tfrecord import write_examples

f32, i32, i64 = (partial(np.array, dtype=dtype) for dtype in (np.float32, np.int32, np.int64))

MARGIN, BETWEEN, TITLE = 6, 2, 11
RED, GREEN, BLUE = [255, 32, 32], [0, 224, 0], [32, 96, 255]
PICTURE = {"kind": "picture", "layout": "hwc"}
GREY = np.full((1, 60, 80, 1), 100, np.uint8)
BOXES = np.array([[8, 6, 40, 30], [50, 12, 80, 60]], np.float32)


def follower(role: str, *form: str, **more: Any) -> dict[str, Any]:
    follows = {"tensor": "image", "as": role, **dict(zip(("format", "units"), form, strict=False))}
    return {"kind": "numbers", "follows": follows | more.pop("follows", {}), **more}


def write_batch(cli: Cli, tensors: dict[str, Any]) -> Path:
    """Each tensor is an array, or an array and its metadata. By default `image` is a picture."""
    pairs = {
        k: v if isinstance(v, tuple) else (v, PICTURE if k == "image" else None) for k, v in tensors.items()
    }
    traits = json.dumps({name: pair[1] for name, pair in pairs.items() if pair[1]})
    rows = len(next(iter(pairs.values()))[0])
    header: dict[str, Any] = {
        "__metadata__": {
            "format": "feedfs-1",
            "epoch": "0",
            "batch": "0",
            "rows": str(rows),
            "tensors": traits,
        }
    }
    data = b""
    for name, (array, _) in sorted(pairs.items(), key=lambda item: -item[1][0].itemsize):
        dtype = next(key for key, value in DTYPES.items() if value == array.dtype)
        header[name] = {
            "dtype": dtype,
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + array.nbytes],
        }
        data += array.tobytes()
    text = json.dumps(header, sort_keys=True).encode()
    text += b" " * (-(len(text) + 8) % 64)
    (path := cli.scratch / "batch").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def draw(cli: Cli, batch: Path | dict[str, Any], *args: object) -> Array:
    """The sheet from its first picture's corner on."""
    path = batch if isinstance(batch, Path) else write_batch(cli, batch)
    cli.run("show", path, *args, "--png", cli.scratch / "sheet.png")
    return np.asarray(Image.open(cli.scratch / "sheet.png")).astype(int)[MARGIN:, MARGIN:]


def grey(height: int = 60, width: int = 80) -> Array:
    return np.full((height, width, 3), 100)


def outlined(*boxes: Any, on: Array | None = None) -> Array:
    """Boxes are xyxy in whole pixels, or None for one that keeps its color but is not drawn."""
    picture = grey() if on is None else on.astype(int)
    for box, color in zip(boxes, (RED, GREEN, BLUE), strict=False):
        if box is not None:
            left, top, right, bottom = map(int, box)
            picture[top:bottom, [left, right - 1]] = picture[[top, bottom - 1], left:right] = color
    return picture


def tinted(color: Any) -> Any:
    return np.rint((100 + np.array(color)) / 2)


def starts_with(sheet: Array, picture: Array) -> bool:
    return np.array_equal(sheet[: picture.shape[0], : picture.shape[1]], picture)


@pytest.mark.parametrize("units", ["pixels", "fraction"])
@pytest.mark.parametrize("form", ["xyxy", "yxyx", "xywh"])
def test_boxes_in_every_format(cli: Cli, form: str, units: str) -> None:
    boxes = BOXES / f32([80, 60, 80, 60] if units == "fraction" else 1)
    if form == "xywh":
        boxes[:, 2:] -= boxes[:, :2]
    stored = boxes[None, :, [1, 0, 3, 2] if form == "yxyx" else slice(None)]
    sheet = draw(cli, {"image": GREY, "boxes": (stored, follower("boxes", form, units))})
    assert starts_with(sheet, outlined(*BOXES))


def test_only_real_and_visible_boxes_are_drawn_however_they_are_stored(cli: Cli) -> None:
    a, b, stray = *BOXES, f32([1, 1, 20, 20])
    traits, images = follower("boxes", "xyxy", "pixels"), GREY.repeat(2, 0)
    forms: list[dict[str, Any]] = [
        {
            "b": (np.array([a, stray, b]), traits),
            "b.offsets": i64([0, 1, 3]),
            "b.visible": np.bool_([1, 0, 1]),
        },
        {
            "b": (np.array([a, stray, b]), traits),
            "b.offsets": i64([0, 1, 2]),
            "b.offsets2": i64([0, 1, 3]),
            "b.visible": np.bool_([1, 0, 1]),
        },
        {
            "b": (np.array([[a, stray], [stray, b]]), traits),
            "b.lengths": i32([1, 2]),
            "b.visible": np.bool_([[1, 0], [0, 1]]),
        },
        {
            "b": (np.array([[stray, a], [stray, b]]), {**traits, "pad_side": "left"}),
            "b.lengths": i32([1, 2]),
            "b.visible": np.bool_([[0, 1], [0, 1]]),
        },
    ]
    for form in forms:
        batch = write_batch(cli, {"image": images, **form})
        sheet = draw(cli, batch)
        assert starts_with(sheet, outlined(a))
        assert starts_with(sheet[:, 80 + MARGIN :], outlined(None, b))
        rows = cli.run("show", batch, "b.visible", "--json").stdout.splitlines()
        assert [np.ravel(json.loads(row)).tolist() for row in rows] == [[True], [False, True]]


def test_points_keep_the_color_of_their_joint(cli: Cli) -> None:
    people = f32([[[10.5, 20.5, 2], [30, 40, 2]], [[50, 10, 1], [70, 50, 0]]])
    visible = np.bool_([[[1, 1], [1, 0]]])
    for points, form in (
        (people, ("xy", "pixels")),
        (people[..., 1::-1] / f32([60, 80]) + 1e-6, ("yx", "fraction")),
    ):
        sheet = draw(
            cli, {"image": GREY, "p": (points[None], follower("points", *form)), "p.visible": visible}
        )
        for x, y, color in ((10, 20, RED), (30, 40, GREEN), (50, 10, RED)):
            assert (sheet[y - 1 : y + 2, x - 1 : x + 2] == color).all()
        assert (sheet[:60, :80] != 100).any(-1).sum() == 3 * 21  # each with a black rim


def test_classes_are_tinted_and_the_fill_is_striped(cli: Cli) -> None:
    mask = np.zeros((1, 30, 40), np.int32)  # half the picture's resolution
    mask[0, :10, :10], mask[0, 10:20, 5:], mask[0, 20:] = 1, 3, 255
    batch = write_batch(cli, {"image": GREY, "a_mask": (mask, follower("labels", follows={"fill": 255}))})
    wanted = grey(40)
    wanted[:20, :20], wanted[20:, 10:] = tinted(RED), tinted(BLUE)
    sheet = draw(cli, batch)
    assert starts_with(sheet, wanted)
    assert set(np.unique(sheet[40:60, :80])) == {50, 178}

    assert starts_with(draw(cli, batch, "--bare"), grey())
    alone = draw(cli, batch, "a_mask")
    assert [alone[y, x].tolist() for y, x in ((0, 0), (0, 79), (30, 79))] == [RED, [0, 0, 0], BLUE]
    assert starts_with(draw(cli, batch, "a_mask", "--bare")[..., 0], mask[0].repeat(2, 0).repeat(2, 1))


def test_a_list_of_masks_has_the_colors_of_its_boxes(cli: Cli) -> None:
    masks, wanted = np.zeros((1, 3, 60, 80), np.uint8), grey()
    for number, (left, top, right, bottom) in enumerate(BOXES.astype(int)):
        masks[0, number, top:bottom, left:right] = 255
        wanted[top:bottom, left:right] = tinted((RED, GREEN)[number])
    masks[0, 2] = 1  # padding
    boxes = {"image": GREY, "boxes": (BOXES[None], follower("boxes", "xyxy", "pixels"))}
    for stored, keys in (
        (masks, {}),
        (masks[..., None], PICTURE),
        (masks[:, :, None], {**PICTURE, "layout": "chw"}),
    ):
        batch = write_batch(cli, {**boxes, "m": (stored, follower("labels", **keys)), "m.lengths": i32([2])})
        assert starts_with(draw(cli, batch), outlined(*BOXES, on=wanted))
    assert starts_with(draw(cli, batch, "boxes"), outlined(*BOXES))


def test_of_frames_the_first_is_drawn_with_its_own_marks(cli: Cli) -> None:
    frames = np.stack([GREY, GREY + 50], 1)
    masks = np.zeros((1, 2, 60, 80), np.uint8)
    masks[0, 0, 40:, :20], masks[0, 1] = 3, 1
    wanted = grey()
    wanted[40:, :20] = tinted(BLUE)
    traits = follower("boxes", "xyxy", "pixels")
    tensors = {"image": frames, "m": (masks, follower("labels")), "b": (BOXES[None, :, None], traits)}
    assert starts_with(draw(cli, tensors), outlined(BOXES[0], on=wanted))
    for_all_frames = np.array([[*BOXES, [0, 0, 4, 4]]], np.float32)
    assert starts_with(
        draw(cli, {"image": frames, "b": (for_all_frames, traits)}), outlined(*for_all_frames[0])
    )


def test_marks_lie_on_pictures_in_any_form(cli: Cli) -> None:
    picture = noise(1, 60, 80, 3)
    terms = {"scale": [1 / 255], "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4]}
    cooked = ((picture / 255 - terms["mean"]) / terms["std"]).transpose(0, 3, 1, 2).astype(ml_dtypes.bfloat16)
    for image in (
        (cooked, {"kind": "picture", "layout": "chw", **terms}),
        (picture, {**PICTURE, "deferred": {"dtype": "bfloat16", "layout": "chw", **terms}}),
    ):
        sheet = draw(cli, {"image": image, "b": (BOXES[None], follower("boxes", "xyxy", "pixels"))})
        assert np.abs(sheet[:60, :80] - outlined(*BOXES, on=picture[0])).max() <= 1


@pytest.mark.parametrize("side", ["right", "left"])
def test_fractions_are_of_the_padded_picture(cli: Cli, side: str) -> None:
    shift = f32([48, 4, 48, 4] if side == "left" else 0)
    tensors = {
        "image": (np.full((1, 64, 128, 1), 100, np.uint8), {**PICTURE, "pad_side": side}),
        "image.shapes": i32([[60, 80, 1]]),
        "b": ((BOXES[None] + shift) / f32([128, 64, 128, 64]), follower("boxes", "xyxy", "fraction")),
    }
    assert starts_with(draw(cli, tensors), outlined(*BOXES))


def test_wild_coordinates_stay_off_the_paper_and_tiny_pictures_are_enlarged(cli: Cli) -> None:
    nan, inf = float("nan"), float("inf")
    boxes = f32([[[-inf, -1e30, 0.5, inf], [1, 1, 1, 1], [nan, 0, 1, 1], [3e38, 2, 3e38, 2], [-9, -9, 9, 9]]])
    points = f32([[[nan, 0], [inf, -inf], [1e30, 0.5]]])
    tensors = {
        "image": GREY[:, :1, :1],
        "b": (boxes, follower("boxes", "xyxy", "pixels")),
        "p": (points, follower("points", "xy", "fraction")),
    }
    wanted = draw(cli, tensors, "--bare")
    wanted[:56, 27], wanted[55, 55] = RED, GREEN
    assert np.array_equal(draw(cli, tensors), wanted)


def test_copies_stand_side_by_side_each_with_its_own_boxes(cli: Cli) -> None:
    pictures, (a, b) = noise(2, 2, 60, 80, 3), BOXES
    tensors = {
        "image": (pictures, {**PICTURE, "copies": 2}),
        "b": (np.array([[[a, b], [b, a]]] * 2), follower("boxes", "xyxy", "pixels", copies=2)),
        "b.shapes": i32([[2, 1, 4], [2, 2, 4]]),
        "b.visible": np.bool_([[[1, 0], [1, 0]], [[1, 1], [0, 1]]]),
    }
    sheet = draw(cli, tensors)
    assert starts_with(sheet, outlined(a, on=pictures[0, 0]))
    assert starts_with(sheet[:, 80 + BETWEEN :], outlined(b, on=pictures[0, 1]))
    assert starts_with(
        draw(cli, tensors, "--rows", 1)[:, 80 + BETWEEN :], outlined(None, a, on=pictures[1, 1])
    )


def test_global_and_local_crops_keep_their_sizes_and_many_copies_wrap(cli: Cli) -> None:
    large, small = noise(9, 2, 64, 64, 3), noise(9, 50, 32, 32, 3)
    tensors = {"global": (large, {**PICTURE, "copies": 2}), "local": (small, {**PICTURE, "copies": 50})}
    sheet = draw(cli, tensors)
    assert starts_with(sheet[TITLE:, 64 + BETWEEN :], large[0, 1])
    assert starts_with(sheet[TITLE:, 2 * (64 + BETWEEN) :], small[0, 0])
    assert starts_with(sheet[2 * TITLE + 64 + BETWEEN :], small[0, 43])
    assert (sheet[:TITLE, :64] == 140).any()
    assert sheet.shape == draw(cli, tensors, "--rows", ":4").shape
    assert starts_with(draw(cli, tensors, "local"), small[0, 0].repeat(2, 0).repeat(2, 1))


def test_a_picture_that_follows_stands_beside_its_leader_at_one_size(cli: Cli) -> None:
    low, high = noise(1, 20, 30, 3), noise(1, 60, 90, 3)
    sheet = draw(cli, {"image": low, "high": (high, follower("picture", **PICTURE))})
    assert starts_with(sheet[TITLE:], low[0].repeat(3, 0).repeat(3, 1))
    assert starts_with(sheet[TITLE:, 90 + BETWEEN :], high[0])


def test_what_cannot_be_drawn_is_explained(cli: Cli) -> None:
    def refusal(tensors: dict[str, Any], *args: object, status: int) -> str:
        return cli.run("show", write_batch(cli, tensors), *args, status=status).stderr

    boxes = (BOXES[None], follower("boxes", "xyxy", "pixels"))
    assert 'has none named "image"' in refusal({"b": boxes}, "b", "--png", "-", status=2)
    assert "--bare needs --png" in refusal({"b": boxes}, "--bare", status=2)
    assert "one bool for each" in refusal({"b": boxes, "b.visible": np.bool_([[1]])}, status=1)
    assert "'format'" in refusal({"b": (BOXES[None], follower("boxes", "xy", "pixels"))}, status=1)
    many = {"image": (np.zeros((3, 400, 1, 1, 1), np.uint8), {**PICTURE, "copies": 400})}
    assert "narrow --rows to 2 rows" in refusal(many, "--png", "-", "--rows", ":3", status=2)


def test_a_real_batch_lines_up(cli: Cli, source: Path) -> None:
    """Each picture is a grey rectangle on black, which its mask must cover and its box must frame."""
    rows = []
    for height, width, box in (60, 80, [20, 15, 60, 45]), (70, 64, [12, 20, 50, 50]):
        mask = box_mask(box, height, width)
        stored = f32(box) / f32([width, height] * 2)
        masks = {"masks": [encode(mask)], "raw": mask.tobytes(), "size": [height, width]}
        rows.append({"image": encode(100 * mask), "boxes": stored, **masks})
    grey, left = {"decode_image": {"channels": 1}}, {"to": "longest", "multiple": 32, "side": "left"}
    leaders = {
        "cropped": {"steps": [grey, "random_flip", {"random_crop": 56}, {"scale": 0.5}], "layout": "chw"},
        "copied": {"steps": [grey, "random_flip", {"random_crop": 56}], "copies": 2},
        "padded": {"steps": [grey, "random_flip"], "pad": left},
        "frames": {"shape": [-1], "steps": [grey, {"random_crop": 56}], "pad": 2},
    }
    labels, boxes = ({"follows": {"tensor": "image", "as": role}} for role in ("labels", "boxes"))
    boxes["follows"]["format"] = "xyxy"
    raw = {"decode_raw": {"shape": "size"}}
    views = {}
    for name, leader in leaders.items():
        listed = {"shape": [-1], "steps": [grey], "pad": "longest", **labels}
        views[f"{name}-0"] = {
            "tensors": {"image": leader, "masks": listed, "boxes": {"shape": [-1, 4], "pad": 3, **boxes}}
        }
        views[f"{name}-1"] = {
            "tensors": {
                "image": leader,
                "raw": {"steps": [raw], **labels, **({"pad": 96} if name == "padded" else {})},
                "boxes": {"shape": [-1, 4], **boxes},
            }
        }
    root = cli.export(write_examples(source / "a.tfrecord", rows), {"views": views})
    for name in views:
        batch = root / name / "epoch-0/00000000.safetensors"
        wanted = draw(cli, batch, "--bare")
        inside = (wanted == 100).all(-1)
        deep = inside & np.all([np.roll(inside, step, axis) for step in (1, -1) for axis in (0, 1)], 0)
        wanted[inside], wanted[deep] = RED, tinted(RED)
        assert deep.sum() > 1000
        assert np.array_equal(draw(cli, batch), wanted), name


def test_the_manuals_example(cli: Cli, source: Path) -> None:
    subprocess.run([sys.executable, CHECKOUT / "docs/examples/make_toys.py", source], check=True)
    sheet = draw(cli, cli.export(source) / "all/epoch-0/00000000.safetensors", "--rows", ":3")
    assert sheet.shape == np.asarray(Image.open(CHECKOUT / "docs/follows-sheet.png"))[MARGIN:, MARGIN:].shape
    assert all((sheet == color).all(-1).any() for color in (RED, GREEN, BLUE))
