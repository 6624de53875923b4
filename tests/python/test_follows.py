"""Pictures, masks, boxes and points that follow a picture."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image

from support.batch import Batch, read_epoch
from support.cli import Cli, stats
from support.media import Array, distance, encode, noise
from support.places import random_boxes, scene
from support.rows import column, info, origins
from support.tfrecord import write_examples

SIZES = [(40, 60), (57, 33), (48, 48), (31, 90)]
CHAIN = [{"random_resized_crop": {"size": [24, 32]}}, {"color_jitter": {"hue": 0.2}}, "random_flip"]


def follows(kind: str, tensor: str = "image", **keys: Any) -> dict[str, Any]:
    return {"follows": {"tensor": tensor, "as": kind, **keys}}


def picture(*steps: Any, **keys: Any) -> dict[str, Any]:
    return {"steps": ["decode_image", *steps], **keys}


def boxes(tensor: str = "image", **keys: Any) -> dict[str, Any]:
    return {
        "from": "boxes",
        "shape": [-1, 4],
        **follows("boxes", tensor, format="xyxy", units="pixels"),
        **keys,
    }


def read(cli: Cli, source: Path, tensors: dict[str, Any]) -> tuple[Batch, list[dict[str, Any]]]:
    view = cli.mount(source, {"batch_size": 64, "tensors": tensors}) / "all"
    return read_epoch(view / "epoch-0")[0], [row[0].get("draws", {}) for row in origins(view)]


@pytest.fixture
def scenes(source: Path) -> list[Array]:
    """Writes twelve, and returns their boxes. One has none."""
    rng = np.random.default_rng(0)
    all_boxes = [
        random_boxes(rng, *size, count) for size, count in zip(SIZES * 3, [3, 0, 5] * 4, strict=True)
    ]
    records = [
        scene(one, *size, seed) for seed, (one, size) in enumerate(zip(all_boxes, SIZES * 3, strict=True))
    ]
    write_examples(source / "a.tfrecord", records)
    return all_boxes


def moved(box: Array, crop: dict[str, Any], flip: dict[str, Any]) -> Array:
    """After CHAIN."""
    extent = [crop["width"], crop["height"]] * 2
    box = np.clip(box - [crop["left"], crop["top"]] * 2, 0, extent) * [32, 24, 32, 24] / extent
    mirrored: Array = box[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [32, 0, 32, 0]
    return mirrored if flip["flipped"] else box


def test_boxes_in_every_format_and_unit(cli: Cli, source: Path) -> None:
    rng = np.random.default_rng(1)
    forms = {
        "xyxy": lambda box: box,
        "yxyx": lambda box: box[:, [1, 0, 3, 2]],
        "xywh": lambda box: box - np.pad(box[:, :2], [(0, 0), (2, 0)]),
    }
    stored = [random_boxes(rng, *size, 6) for size in SIZES * 4]
    records: list[dict[str, Any]] = [{"image": encode(noise(*size, 3))} for size in SIZES * 4]
    tensors = {"image": picture(*CHAIN)}
    for name, form in forms.items():
        for units in ("pixels", "fraction"):
            for record, one, (height, width) in zip(records, stored, SIZES * 4, strict=True):
                record[name + units] = form(one / ([width, height] * 2 if units == "fraction" else 1)).ravel()
            keys = follows("boxes", format=name, units=units)
            tensors[name + units] = {"shape": [-1, 4], "pad": {"to": 8, "value": -1}, **keys}
    write_examples(source / "a.tfrecord", records)
    batch, draws = read(cli, source, tensors)
    wanted = np.array([moved(one, *row["image"][::2]) for one, row in zip(stored, draws, strict=True)])
    visible = (wanted[..., 2:] > wanted[..., :2]).all(-1)
    assert 0.2 < visible.mean() < 0.95
    for name, form in forms.items():
        for units, unit in (("pixels", 1), ("fraction", [32, 24] * 2)):
            got = batch[name + units]
            assert got.dtype == np.float32
            assert distance(got[:, :6].reshape(-1, 4), form(wanted.reshape(-1, 4) / unit)) < 1e-4
            assert (got[:, 6:] == -1).all()
            assert np.array_equal(batch[f"{name}{units}.visible"], np.pad(visible, [(0, 0), (0, 2)]))
    assert sorted(name for name in batch if name.startswith("xywhpixels.")) == [
        "xywhpixels.lengths",
        "xywhpixels.visible",
    ]
    described = json.loads(batch.metadata["tensors"])["yxyxfraction"]["follows"]
    assert described == {"tensor": "image", "as": "boxes", "format": "yxyx", "units": "fraction"}


def test_odd_boxes_are_kept_and_not_visible(cli: Cli, source: Path) -> None:
    odd: list[Any] = [
        [np.nan, 1, 5, 5],
        [6, 6, 6, 9],
        [30, 2, 40, 4],
        [-5, -np.inf, 4, np.inf],
        *[[1, 2, 3, 4]] * 9,
        [9, 2, 3, 4],
    ]
    write_examples(source / "a.tfrecord", [{"image": encode(noise(10, 20)), "boxes": np.ravel(odd)}])
    batch, _ = read(cli, source, {"image": picture(), "boxes": boxes()})
    assert batch["boxes"][:5].tolist() == [[0] * 4, [6, 6, 6, 9], [20, 2, 20, 4], [0, 0, 4, 10], [1, 2, 3, 4]]
    assert batch.rows("boxes.visible") == [[False] * 3 + [True] * 10 + [False]]


@pytest.mark.usefixtures("scenes")
@pytest.mark.parametrize(
    "moves",
    [
        [{"random_resized_crop": {"size": [24, 32]}}, "random_flip"],
        ["random_flip", {"resize": {"shorter": 70}}, {"random_crop": {"size": 64, "padding": 3}}],
        [{"random_scale_crop": {"size": 50}}, {"random_flip": {"axes": [0]}}, "random_rot90"],
        [{"center_crop": 36}, {"one_of": ["random_rot90", {"random_rotate": {"degrees": 40}}]}],
    ],
)
def test_a_follower_gets_the_pixels_that_the_same_steps_give(
    cli: Cli, source: Path, moves: list[Any]
) -> None:
    resampled = ("random_resized_crop", "resize", "random_scale_crop")
    nearest = [
        {name: {**step[name], "method": "nearest"} for name in step} if set(step) & set(resampled) else step
        for step in moves
    ]
    tensors = {
        "image": picture({"grayscale": {"chance": 0.5}}, *moves, {"scale": 2}, layout="chw"),
        "labels": {"from": "mask", **picture(), **follows("labels")},
        "picture": {"from": "mask", **picture(), **follows("picture")},
        "nearest": {"from": "mask", **picture(*nearest), "draws_like": "image"},
        "blended": {"from": "mask", **picture(*moves), "draws_like": "image"},
    }
    batch, _ = read(cli, source, tensors)
    assert np.array_equal(batch["labels"], batch["nearest"])
    assert np.array_equal(batch["picture"], batch["blended"])


def test_a_pair_keeps_each_its_own_resolution(cli: Cli, source: Path) -> None:
    larges = [noise(4 * height, 4 * width, 3, seed=height) for height, width in SIZES * 2]
    write_examples(
        source / "a.tfrecord", [{"small": encode(one[::4, ::4]), "large": encode(one)} for one in larges]
    )
    steps = [{"random_crop": {"size": 24, "padding": 2}}, "random_flip", "random_rot90"]
    tensors = {
        "small": picture(*steps),
        "large": {**picture(), **follows("picture", "small", fill=[1, 2, 3])},
        "classes": {"from": "large", **picture(), **follows("labels", "small", fill=[1, 2, 3])},
        "lead": {"from": "large", **picture({"random_crop": 64})},
        "led": {"from": "small", **picture(), **follows("picture", "lead")},
        "asked": {"from": "small", **picture(), **follows("labels", "lead", scale=1)},
    }
    batch, draws = read(cli, source, tensors)
    assert batch["led"].shape == (8, 16, 16, 3)
    for row, (large, drawn) in enumerate(zip(larges, draws, strict=True)):
        crop, flip, turn = drawn["small"]
        padded = np.empty((large.shape[0] + 16, large.shape[1] + 16, 3), np.uint8)
        padded[:] = [1, 2, 3]
        padded[8:-8, 8:-8] = large
        part = padded[4 * crop["top"] + 8 :, 4 * crop["left"] + 8 :][:96, :96]
        assert np.array_equal(
            batch["large"][row], np.rot90(part[:, ::-1] if flip["flipped"] else part, turn["k"])
        )
        top, left = drawn["lead"][0]["top"], drawn["lead"][0]["left"]
        box = (left / 4, top / 4, left / 4 + 16, top / 4 + 16)
        between = Image.fromarray(large[::4, ::4]).resize((16, 16), Image.Resampling.BILINEAR, box)
        assert distance(batch["led"][row], np.asarray(between)) <= 1
        assert np.array_equal(
            batch["asked"][row], large[::4, ::4].repeat(4, 0).repeat(4, 1)[top:, left:][:64, :64]
        )
    assert np.array_equal(batch["classes"], batch["large"])


def test_scale_holds_where_the_leader_keeps_its_size(cli: Cli, source: Path) -> None:
    smalls = [noise(*size, 1, seed=1) for size in SIZES]
    larges = [one.repeat(2, 0).repeat(2, 1) for one in smalls]
    records = [
        {"image": encode(a[..., 0]), "mask": encode(b[..., 0])} for a, b in zip(larges, smalls, strict=True)
    ]
    records[-1]["mask"] = records[-1]["image"]
    write_examples(source / "a.tfrecord", records)
    tensors = {
        "image": picture("random_flip", pad="longest"),
        "asked": {"from": "mask", **picture(pad="longest"), **follows("labels", scale=1)},
        "usual": {"from": "mask", **picture(pad="longest"), **follows("labels")},
    }
    batch, _ = read(cli, source, tensors)
    assert np.array_equal(batch["asked"], batch["image"])
    assert np.array_equal(batch["usual"], batch["image"][:, ::2, ::2])


def test_points_swap_sides_when_the_picture_is_mirrored(cli: Cli, source: Path) -> None:
    points = np.array([[2.5, 3.5, 2], [17.5, 3.5, 1], [10.5, 9.5, 2], [5.5, 5.5, 0], [np.nan, 1, 2]])
    image = np.zeros((12, 20), np.uint8)
    image[points[:3, 1].astype(int), points[:3, 0].astype(int)] = [1, 2, 3]
    record = {
        "image": encode(image),
        "three": np.tile(points, (2, 1)).ravel(),
        "two": (points[:, 1::-1] / [12, 20]).ravel(),
    }
    write_examples(source / "a.tfrecord", [record] * 60)
    tensors = {
        "image": picture({"random_crop": [12, 12]}, {"random_flip": {"axes": [0, 1]}}, "random_rot90"),
        "three": {
            "shape": [-1, 5, 3],
            "pad": 2,
            **follows("points", format="xy", units="pixels", swap=[[0, 1]]),
        },
        "two": {"shape": [5, 2], **follows("points", format="yx")},
    }
    batch, draws = read(cli, source, tensors)
    assert {sum(row["image"][1]["flipped"]) for row in draws} == {0, 1, 2}
    for row, drawn in enumerate(draws):
        order = [1, 0, 2] if sum(drawn["image"][1]["flipped"]) == 1 else [0, 1, 2]
        for point in range(3):
            found = np.argwhere(batch["image"][row, ..., 0] == point + 1) + 0.5
            assert batch["two.visible"][row, point] == len(found)
            assert batch["three.visible"][row, :, order[point]].tolist() == [len(found)] * 2
            if len(found):
                assert distance(batch["two"][row, point] * 12, found[0]) < 1e-4
                assert batch["three"][row, 1, order[point]].tolist() == [*found[0, ::-1], points[point, 2]]
    assert not batch["three.visible"][..., 3:].any()
    assert np.isnan(batch["two"][:, 4]).all()


@pytest.mark.parametrize(
    "pad", [80, "longest", {"multiple": 32, "side": "left"}, {"to": 30, "truncate": "left"}]
)
def test_fractions_are_of_the_padded_picture(cli: Cli, source: Path, pad: Any) -> None:
    records = []
    for height, width in SIZES:
        image = np.zeros((height, width), np.uint8)
        image[height // 2 : -3, 5 : width // 2 + 9] = 255
        box = np.array([5, height // 2, width // 2 + 9, height - 3]) / ([width, height] * 2)
        records.append({"image": encode(image), "boxes": box})
    write_examples(source / "a.tfrecord", records)
    tensors = {
        "image": picture({"resize": {"longer": 70, "method": "nearest"}}, pad=pad, layout="chw"),
        "boxes": {"shape": [4], **follows("boxes", format="xyxy")},
    }
    root = cli.mount(source, {"batch_size": 2, "shuffle": True, "tensors": tensors})
    for batch in [batch for epoch in range(3) for batch in read_epoch(root / f"all/epoch-{epoch}")]:
        for image, box, visible in zip(
            batch["image"][:, 0], batch["boxes"], batch["boxes.visible"], strict=True
        ):
            rows, columns = np.nonzero(image)
            assert visible == (len(rows) > 0)
            around = (
                np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) if visible else None
            )
            assert around is None or distance(box * (image.shape[::-1] * 2), around) <= 0.501


def test_followers_get_the_leaders_copies(cli: Cli, source: Path, scenes: list[Array]) -> None:
    tensors = {
        "image": picture(*CHAIN, copies=3, output=False),
        "boxes": boxes(pad=5),
        "masks": {"shape": [-1], "pad": 5, **picture(), **follows("labels")},
    }
    batch, draws = read(cli, source, tensors)
    assert batch["masks"].shape == (12, 3, 5, 24, 32, 1)
    for row, (stored, drawn) in enumerate(zip(scenes, draws, strict=True)):
        for copy in range(3):
            wanted = moved(stored, *drawn["image"][3 * copy : 3 * copy + 3 : 2])
            assert np.allclose(batch["boxes"][row, copy, : len(stored)], wanted, atol=1e-4)
    areas = np.prod(batch["boxes"][..., 2:] - batch["boxes"][..., :2], -1)
    assert np.corrcoef(areas.ravel(), batch["masks"].sum((3, 4, 5)).ravel())[0, 1] > 0.99
    assert np.array_equal(batch["boxes.visible"], areas > 0)


@pytest.mark.usefixtures("scenes")
def test_steps_that_both_inherit_are_not_done_twice(cli: Cli, source: Path) -> None:
    tensors = {
        "image": picture({"random_crop": 30}, "trivial_augment", output=False),
        "lead": {"from_tensor": "image", "steps": [{"random_crop": 20}]},
        "led": {"from_tensor": "image", **follows("picture", "lead")},
        "halved": {"from_tensor": "led", "steps": [{"scale": 0.5}]},
    }
    batch, _ = read(cli, source, tensors)
    assert np.array_equal(batch["led"], batch["lead"])
    assert np.array_equal(batch["halved"], batch["lead"] / 2)


def test_frames_and_raw_pictures_can_be_followed(cli: Cli, source: Path) -> None:
    clips = [noise(6, *size, 1, seed=size[0]) for size in SIZES]
    records = [
        {
            "frames": [encode(frame[..., 0]) for frame in clip],
            "raw": clip[0].tobytes(),
            "h": len(clip[0]),
            "w": clip.shape[2],
        }
        for clip in clips
    ]
    write_examples(source / "a.tfrecord", records)
    take, raw = {"take": {"count": 2, "at": "random"}}, {"decode_raw": {"shape": ["h", "w"]}}
    frames = {"from": "frames", "shape": [-1]}
    tensors = {
        "clip": {**frames, "steps": [take, "decode_image", {"random_crop": 20}, "random_flip"]},
        "masks": {
            **frames,
            "steps": [take, "decode_image"],
            "draws_like": "clip",
            **follows("labels", "clip"),
        },
        "raw": {"steps": [raw, {"random_flip": {"axes": [0]}}, {"scale": 1}, {"random_crop": 20}]},
        "mask": {"from": "raw", "steps": [raw], **follows("labels", "raw")},
    }
    batch, _ = read(cli, source, tensors)
    assert np.array_equal(batch["masks"], batch["clip"])
    assert np.array_equal(batch["mask"], batch["raw"])


@pytest.mark.usefixtures("scenes")
def test_the_cache_serves_followers_and_knows_their_leader(cli: Cli, source: Path) -> None:
    """The leader is not in the batch, so only the followers tell the samples of the views apart."""

    def view(size: int, *steps: Any) -> dict[str, Any]:
        image = picture({"resize": {"shorter": size}}, *steps, {"center_crop": 20}, output=False)
        return {
            "tensors": {"image": image, "boxes": boxes(pad=5), "mask": {**picture(), **follows("labels")}}
        }

    views = {"a": view(25), "b": view(35), "c": view(25, "random_flip"), "d": view(25, {"random_crop": 22})}
    root, alone = cli.mount(source, {"views": views}), cli.mount(source, {"views": views}, "--no-cache")
    again = cli.mount(source, (root / "spec.yaml").read_text())
    for epoch in range(2):
        for name in views:
            for tensor in ("boxes", "boxes.visible", "mask"):
                assert np.array_equal(column(root / name, tensor, epoch), column(alone / name, tensor, epoch))
    assert stats(root)["cache_hits"] >= 48
    assert [info(again / name)["fingerprint"] for name in views] == [
        info(root / name)["fingerprint"] for name in views
    ]


def test_skip_counts_a_fill_only_where_the_leader_may_pad(cli: Cli, source: Path) -> None:
    masks = [np.full((8, 8), value, np.uint8) for value in (0, 7, 2)]
    write_examples(source / "a.tfrecord", [{"image": encode(mask), "mask": encode(mask)} for mask in masks])

    def bad(step: Any) -> list[int]:
        tensors = {
            "image": picture(step),
            "mask": {**picture(), **follows("labels", fill=255), "output": False},
            "hot": {"from_tensor": "mask", "steps": [{"one_hot": 3}]},
        }
        done = cli.run("check", source, *cli.spec_flags({"tensors": tensors}), "--json", status=1)
        return [found["record"] for found in json.loads(done.stdout)["bad"]]

    assert bad({"random_resized_crop": 5}) == [1]
    assert bad({"random_crop": {"size": 8, "padding": 1}}) == [0, 1, 2]


def test_a_hidden_leaders_odd_size_is_refused_whatever_a_row_draws(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"image": encode(noise(9, width))} for width in (9, 9, 20)])
    leader = picture({"resize": {"size": 9, "chance": 0.999}}, output=False)
    tensors = {"image": leader, "mask": {"from": "image", **picture(), **follows("labels")}}
    assert 'tensor "image": resize: this picture is [9, 20]' in cli.refusal(
        source, {"tensors": tensors}, status=2
    )


MASK = {"from": "mask", **picture(), **follows("labels")}


@pytest.mark.usefixtures("scenes")
@pytest.mark.parametrize(
    ("steps", "follower", "message"),
    [
        (["rand_augment"], MASK, 'the rand_augment of "image" cannot be followed'),
        ([{"transpose": [1, 0, 2]}], MASK, 'the transpose of "image" cannot be followed'),
        ([{"slice": [2, 8]}], boxes(), 'the slice of "image" cannot be followed'),
        ([{"random_crop": {"size": 5, "axes": [0]}}], MASK, "write it without `axes`"),
        ([], {**MASK, **picture("random_flip")}, "its own random_flip would take it out of line"),
        (
            [{"center_crop": 9}],
            {**MASK, **picture({"center_crop": 9})},
            "its own center_crop would take it out",
        ),
        ([], {**MASK, **follows("labels", "x")}, "it is made of itself: x -> x"),
        ([], {**MASK, **follows("labels", "imag")}, "did you mean 'image'?"),
        ([], {**MASK, **follows("labels", fill=300)}, "'fill' does not fit the picture's uint8"),
        ([], {**MASK, **follows("labels", units="pixels")}, "are for boxes and points"),
        (
            [],
            {**MASK, "steps": [{"decode_image": {"palette": "indices"}}], **follows("picture")},
            "as: labels",
        ),
        ([], {**MASK, **picture({"one_hot": 256})}, "do steps such as one_hot afterwards"),
        ([], {**MASK, **picture({"transpose": [2, 0, 1]})}, "put channels last with transpose"),
        ([], boxes(**follows("boxes")), "boxes need a 'format'"),
        ([], boxes(**follows("boxes", format="xyxy")), "add `units: pixels`"),
        ([], boxes(shape=[-1]), "boxes need a last axis of 4, and the shape is [-1]"),
        (
            [],
            boxes(shape=[-1, 2, 2], **follows("points", format="xy", swap=[[1, 2]])),
            "`swap` names point 2",
        ),
        ([], boxes(**follows("points", format="xy", swap=[[0, 1], [1, 0]])), "names point 1 twice"),
    ],
)
def test_what_cannot_be_followed_is_refused(
    cli: Cli, source: Path, steps: Any, follower: Any, message: str
) -> None:
    spec = {"tensors": {"image": picture({"resize": {"size": 20}}, *steps), "x": follower}}
    assert message in cli.refusal(source, spec, status=2)


def test_raw_pictures_with_many_channels_follow_and_are_not_transposed_by_chance(
    cli: Cli, source: Path
) -> None:
    write_examples(source / "a.tfrecord", [{"raw": noise(8, 8, 20).tobytes()}])
    raw = {"decode_raw": {"shape": [8, 8, 20]}}
    first = {"decode_raw": {"shape": [20, 8, 8, 1]}}
    tensors: dict[str, Any] = {
        "image": {"from": "raw", "steps": [first, "random_flip"]},
        "raw": {"steps": [raw], **follows("picture")},
    }
    assert "warning" not in cli.run("check", source, *cli.spec_flags({"tensors": tensors})).stderr
    tensors["image"]["steps"] = [first, {"transpose": {"value": [0, 2, 1, 3], "chance": 0.5}}, "random_flip"]
    assert 'the transpose of "image" cannot be followed' in cli.refusal(
        source, {"tensors": tensors}, status=2
    )


@pytest.mark.usefixtures("scenes")
def test_a_filter_on_boxes_with_copies_is_told_what_to_name(cli: Cli, source: Path) -> None:
    tensors = {"image": picture(*CHAIN, copies=2), "boxes": boxes()}
    spec = {"tensors": tensors, "filter": {"tensor": "boxes", "min_length": 1}}
    assert "is that of `copies`; name a tensor with `output: false`" in cli.refusal(source, spec, status=2)


@pytest.mark.usefixtures("scenes")
def test_a_mask_is_padded_as_its_picture_is(cli: Cli, source: Path) -> None:
    def spec(pad: Any) -> dict[str, Any]:
        return {
            "tensors": {"image": picture(pad=90), "x": {**MASK, **follows("labels", fill=255), "pad": pad}}
        }

    def said(**pad: Any) -> str:
        return cli.run("check", source, *cli.spec_flags(spec({"to": 90, **pad}))).stderr

    assert "another `side` or `truncate`" in said(side="left")
    assert "`pad` adds zeros, and not the `fill`" in said()
    assert "`pad`" not in said(value=255)


def test_likely_mistakes_get_a_warning(cli: Cli, source: Path) -> None:
    record = {
        "image": encode(noise(20, 30)),
        "mask": encode(noise(30, 20)),
        "boxes": [9, 9, 4, 3],
        "shares": [0.1] * 4,
    }
    write_examples(source / "a.tfrecord", [record])
    tensors = {"image": picture(), "mask": MASK, "boxes": boxes(), "shares": {**boxes(), "from": "shares"}}
    said = cli.run("check", source, *cli.spec_flags({"tensors": tensors})).stderr
    assert '[30, 20] here and [20, 30] in "image", so it is stretched' in said
    assert "end before they start; check `format`" in said
    assert "remove `units: pixels`" in said


def test_a_random_take_that_draws_apart_from_the_leaders_gets_a_warning(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", [{"frames": [encode(noise(9, 9))] * 4}])
    frames: dict[str, Any] = {
        "from": "frames",
        "shape": [-1],
        "steps": [{"take": {"count": 2, "at": "random"}}, "decode_image"],
    }
    tensors = {
        "clip": {**frames, "output": False},
        "image": {"from_tensor": "clip", "steps": [{"random_crop": 5}]},
        "apart": {**frames, **follows("labels")},
        "other": {**frames, "steps": [*frames["steps"], {"random_crop": 5}]},
        "alike": {**frames, "draws_like": "other", **follows("labels", "other")},
    }
    said = cli.run("check", source, *cli.spec_flags({"tensors": tensors})).stderr
    (warning,) = [line for line in said.splitlines() if "warning" in line]
    assert '"apart"' in warning
    assert "put `draws_like: clip` beside that step" in warning


@pytest.mark.usefixtures("scenes")
def test_a_mixture_refuses_boxes_in_two_formats(cli: Cli, source: Path) -> None:
    views: dict[str, Any] = {
        form: {
            "tensors": {
                "image": picture(*CHAIN),
                "boxes": boxes(**follows("boxes", format=form, units="pixels")),
            }
        }
        for form in ("xyxy", "yxyx")
    }
    views["both"] = {"mix": {"xyxy": 1, "yxyx": 1}}
    assert '"boxes" has another `format` in "yxyx"' in cli.refusal(source, {"views": views}, status=2)
