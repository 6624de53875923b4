"""Letterboxes, fills, large-scale jitter, quarter turns and flips, against Pillow and NumPy."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image

from support.batch import read_epoch
from support.cli import Cli
from support.drawn import feed_drawn
from support.media import (
    Array,
    complaints,
    distance,
    encode,
    feed_many,
    noise,
    pillow_decode,
    source_of,
    spec_of,
)
from support.rows import origins
from support.tfrecord import write_examples

SIZES = [(1, 1), (2, 90), (75, 3), (37, 53), (64, 48), (30, 30)]
FILL = [114, 7, 250]


def decoded(*steps: Any, **keys: Any) -> dict[str, Any]:
    return {"steps": ["decode_image", *steps], **keys}


def resized(picture: Array, height: int, width: int, method: str = "bilinear") -> Array:
    return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling[method.upper()]))


def cropped(picture: Array, draw: dict[str, Any], fill: Any) -> Array:
    canvas = Image.new("RGB", (draw["width"], draw["height"]), tuple(np.broadcast_to(fill, 3).tolist()))
    canvas.paste(Image.fromarray(picture), (-draw["left"], -draw["top"]))
    return np.asarray(canvas)


def is_even(values: list[Any], outcomes: Any) -> bool:
    """Every outcome comes, and within four and a half standard deviations of its share."""
    counts, mean = Counter(values), len(values) / len(outcomes)
    return set(counts) == set(outcomes) and all(abs(n - mean) < 4.5 * mean**0.5 for n in counts.values())


def test_longer_keeps_the_aspect_and_a_centered_fill_makes_a_letterbox(cli: Cli) -> None:
    pictures = [noise(*size, 3) for size in SIZES]
    longer = {"resize": {"longer": 40}}
    tensors = {
        "padded": decoded(longer, pad="longest"),
        "boxed": decoded(longer, {"center_crop": {"size": 40, "fill": FILL}}),
    }
    batch = feed_many(cli, [encode(picture) for picture in pictures], tensors)
    sizes = [(40, 40), (1, 40), (40, 1), (27, 40), (40, 30), (40, 40)]
    assert batch["padded.shapes"].tolist() == [[*size, 3] for size in sizes]
    for picture, (height, width), padded, boxed in zip(
        pictures, sizes, batch["padded"], batch["boxed"], strict=True
    ):
        assert distance(padded[:height, :width], resized(picture, height, width)) <= 1
        middle = {"top": -((40 - height) // 2), "left": -((40 - width) // 2), "height": 40, "width": 40}
        np.testing.assert_array_equal(boxed, cropped(padded[:height, :width], middle, FILL))


def test_a_fill_lets_a_random_crop_pad_as_pad_if_needed_does(cli: Cli) -> None:
    picture = noise(3, 9, 3)
    crop = {"size": [7, 8], "fill": 9}
    tensors = {
        "needed": decoded({"random_crop": crop | {"fill": FILL}}),
        "padded": decoded({"random_crop": crop | {"padding": 1}}),
        "axes": decoded({"random_crop": crop | {"padding": 1, "axes": [0, 1]}}, draws_like="padded"),
        "center": decoded({"center_crop": {"size": 6, "axes": [0], "fill": 9}}),
    }
    batch, draws = feed_drawn(cli, [encode(picture)] * 400, tensors)
    for name, fill, lefts in (("needed", FILL, range(2)), ("padded", 9, range(-1, 3))):
        drawn = [row[name][0] for row in draws]
        np.testing.assert_array_equal(batch[name], [cropped(picture, draw, fill) for draw in drawn])
        assert is_even([draw["left"] for draw in drawn], lefts)
    assert is_even([row["needed"][0]["top"] for row in draws], range(-4, 1))
    assert is_even([row["padded"][0]["top"] for row in draws], range(-3, 0))
    np.testing.assert_array_equal(batch["axes"], batch["padded"])
    np.testing.assert_array_equal(
        batch["center"][0], np.pad(picture, ((1, 2), (0, 0), (0, 0)), constant_values=9)
    )


def test_scale_jitter_is_pillows_resize_and_a_crop(cli: Cli) -> None:
    files = [
        encode(noise(*size, 3, seed=seed), "JPEG") for size in [*SIZES, (150, 200)] for seed in range(12)
    ]
    jitter = {"size": [48, 56], "scale": [0.1, 4], "fill": FILL}
    tensors = {
        "bilinear": decoded({"random_scale_crop": jitter}),
        "nearest": {
            "steps": [
                {"decode_image": {"channels": 3}},
                "random_flip",
                {"random_scale_crop": jitter | {"method": "nearest"}},
            ]
        },
    }
    batch, draws = feed_drawn(cli, files, tensors)
    for method in tensors:
        for file, got, drawn in zip(files, batch[method], draws, strict=True):
            picture, draw = pillow_decode(file), drawn[method][-1]
            picture = picture[:, ::-1] if drawn[method][0].get("flipped") else picture
            size = draw["resized_height"], draw["resized_width"]
            exact = np.multiply(
                picture.shape[:2], min(48 / picture.shape[0], 56 / picture.shape[1]) * draw["scale"]
            )
            assert size == tuple(np.maximum(exact.astype(int), 1))
            wanted = cropped(resized(picture, size[0], size[1], method), draw, FILL)
            assert distance(got, wanted) <= (method != "nearest"), draw


def test_decoding_only_what_scale_jitter_reads_changes_no_byte(cli: Cli) -> None:
    source = source_of(cli, [encode(noise(70, 90, 3, seed=seed), "JPEG") for seed in range(64)])
    jitter = {"size": 8, "scale": [1, 12], "method": "bicubic"}
    spec = spec_of("decode_image", {"random_scale_crop": jitter}) | {"batch_size": 64}
    whole, part = (
        read_epoch(cli.export(source, spec, *flags) / "all/epoch-0") for flags in ([], ["--no-cache"])
    )
    np.testing.assert_array_equal(part[0]["x"], whole[0]["x"])


def test_scale_jitter_draws_evenly_and_pads_below_and_right(cli: Cli) -> None:
    tensors = {
        "usual": decoded({"random_scale_crop": 8}),
        "fixed": decoded({"random_scale_crop": {"size": 8, "scale": [1.5, 1.5]}}),
        "whole": decoded({"random_scale_crop": {"size": 1, "scale": [49, 49]}}),
    }
    _, draws = feed_drawn(cli, [encode(noise(20, 49))] * 600, tensors)
    assert is_even([int((row["usual"][0]["scale"] - 0.1) / 0.19) for row in draws], range(10))
    assert is_even(
        [(row["fixed"][0]["top"], row["fixed"][0]["left"]) for row in draws], [(0, x) for x in range(5)]
    )
    assert draws[0]["whole"][0]["resized_width"] == 49


def test_quarter_turns_are_numpys(cli: Cli) -> None:
    pictures = [noise(*size, 3, seed=seed) for size in [(19, 26), (40, 17), (17, 17)] for seed in range(60)]
    tensors = {
        "square": decoded({"center_crop": 17}, "random_rot90"),
        "cropped": decoded("random_flip", "random_rot90", {"scale": 2}, {"random_crop": [9, 15]}),
        "resized": decoded("random_rot90", {"resize": {"size": [8, 11], "method": "nearest"}}),
        "middle": decoded({"center_crop": 17}),
    }
    batch, draws = feed_drawn(cli, [encode(picture) for picture in pictures], tensors)
    for i, (picture, drawn) in enumerate(zip(pictures, draws, strict=True)):
        np.testing.assert_array_equal(
            batch["square"][i], np.rot90(batch["middle"][i], drawn["square"][0]["k"])
        )
        flip, turn, crop = drawn["cropped"]
        turned = np.rot90(picture[:, ::-1] if flip["flipped"] else picture, turn["k"])
        np.testing.assert_array_equal(batch["cropped"][i], cropped(turned, crop, 0) * 2.0)
        turned = np.rot90(picture, drawn["resized"][0]["k"])
        np.testing.assert_array_equal(batch["resized"][i], resized(turned, 8, 11, "nearest"))
    assert is_even([row[name][-1]["k"] for row in draws for name in ("square", "resized")], range(4))


def test_no_error_depends_on_a_turn(cli: Cli) -> None:
    square, wide = encode(noise(8, 8)), encode(noise(4, 8))
    bad = complaints(cli, [square, *[wide] * 12], "decode_image", "random_rot90", {"random_crop": [4, 8]})
    assert list(bad) == list(range(1, 13))
    assert all("too small for a crop of [4, 8]" in message for message in bad.values())
    message = cli.refusal(
        source_of(cli, [square] * 3 + [wide]), spec_of("decode_image", "random_rot90"), status=2
    )
    assert "random_rot90: this picture is [4, 8], but the first ones are [8, 8]" in message
    squares = source_of(cli, [square] * 3 + [encode(noise(5, 5))])
    message = cli.refusal(squares, spec_of("decode_image", "random_rot90", pad=True), status=2)
    assert "random_rot90 needs pictures of one size here" in message
    assert "remove `pad`" in message


def test_skipping_counts_a_fill_that_only_some_draws_add(cli: Cli) -> None:
    files = [encode(np.ones(size, np.uint8)) for size in [(8, 8), (4, 8), (2, 2)]]
    for crop in ("center_crop", "random_crop"):
        steps = ["decode_image", "random_rot90", {crop: {"size": [4, 8], "fill": 200}}, {"one_hot": 2}]
        assert list(complaints(cli, files, *steps)) == [1, 2]
    jitter = {"size": 4, "scale": [1, 2], "fill": 200}
    assert list(complaints(cli, files, "decode_image", {"random_scale_crop": jitter}, {"one_hot": 2})) == [1]


def test_flips_have_their_chance_on_each_axis(cli: Cli) -> None:
    picture = noise(3, 4, 3)
    tensors = {
        "never": decoded({"random_flip": {"chance": 0}}),
        "always": decoded({"random_flip": {"chance": 1, "axes": [0]}}),
        "seldom": decoded({"random_flip": {"chance": 0.2}}),
        "both": decoded({"random_flip": {"chance": 0.8, "axes": [-2, 0]}}),
        "bare": decoded({"random_flip": [2]}),
    }
    batch, draws = feed_drawn(cli, [encode(picture)] * 600, tensors)
    assert (batch["never"] == picture).all()
    assert (batch["always"] == picture[::-1]).all()
    for name, axes, chance in (("seldom", [1], 0.2), ("both", [1, 0], 0.8), ("bare", [2], 0.5)):
        flips = np.array([row[name][0]["flipped"] for row in draws]).reshape(600, -1)
        wanted = [np.flip(picture, np.compress(row, axes).tolist()) for row in flips]
        np.testing.assert_array_equal(batch[name], wanted)
        assert np.allclose(flips.mean(0), chance, atol=0.07)
        assert abs(flips.all(1).mean() - chance ** len(axes)) < 0.07


def test_a_flip_that_is_shared_gives_the_bytes_that_it_would_alone(cli: Cli) -> None:
    raw = {"decode_raw": {"dtype": "float64", "shape": [9, 14, 3]}}
    flip = [raw, "random_flip", {"random_flip": {"axes": [1]}}]
    resized = {"from_tensor": "flipped", "steps": [{"resize": {"size": [7, 5]}}]}
    source = source_of(cli, [(noise(9, 14, 3) / 7).tobytes()] * 8)
    results = set()
    for output in False, True:
        tensors = {"flipped": {"from": "x", "steps": flip, "output": output}, "resized": resized}
        (batch,) = read_epoch(cli.export(source, {"tensors": tensors}) / "all/epoch-0")
        results.add(batch["resized"].tobytes())
    assert len(results) == 1


def test_flips_on_a_pictures_axes_give_the_bytes_of_flips_on_numbers(cli: Cli) -> None:
    """In float64, a resize shows in which direction it has added pixels up."""
    start = [{"decode_raw": {"dtype": "float64", "shape": [9, 14, 3]}}, "random_flip"]
    tensors: dict[str, dict[str, Any]] = {}
    for axes in ([0], [1], [1, 0]):
        steps = [{"random_flip": {"axes": axes}}, {"resize": {"size": [7, 5]}}]
        tensors[f"pictures {axes}"] = {"steps": [*start, *steps]}
        tensors[f"numbers {axes}"] = {
            "steps": [*start, {"transpose": [0, 1, 2]}, *steps],
            "draws_like": f"pictures {axes}",
        }
    batch = feed_many(cli, [(noise(9, 14, 3) / 7).tobytes()] * 24, tensors)
    for axes in ([0], [1], [1, 0]):
        np.testing.assert_array_equal(batch[f"pictures {axes}"], batch[f"numbers {axes}"])


def test_a_box_between_pixels_is_resized_as_by_pillow(cli: Cli, source: Path) -> None:
    small, large = noise(20, 30, 3), noise(47, 71, 3)
    write_examples(source / "data", [{"x": encode(small), "large": encode(large)}] * 30)
    tensors = {}
    for method in ("bilinear", "bicubic"):
        tensors[method] = decoded("random_flip", {"random_resized_crop": {"size": 12, "method": method}}) | {
            "from": "x"
        }
        follows = {"tensor": method, "as": "picture", "scale": 2}
        tensors[f"large {method}"] = decoded(follows=follows) | {"from": "large"}
    view = cli.mount(source, {"batch_size": 30, "tensors": tensors}) / "all"
    (batch,) = read_epoch(view / "epoch-0")
    for method in ("bilinear", "bicubic"):
        for got, (origin,) in zip(batch[f"large {method}"], origins(view), strict=True):
            flip, crop = origin["draws"][method]
            left, right = (71 / 30 * x for x in (crop["left"], crop["left"] + crop["width"]))
            top, bottom = (47 / 20 * y for y in (crop["top"], crop["top"] + crop["height"]))
            picture = Image.fromarray(large[:, ::-1] if flip["flipped"] else large)
            wanted = picture.resize((24, 24), Image.Resampling[method.upper()], (left, top, right, bottom))
            assert distance(got, np.asarray(wanted)) <= 1, crop


def test_frames_share_each_draw(cli: Cli) -> None:
    steps = [{"random_scale_crop": 12}, "random_rot90", {"random_flip": {"axes": [1]}}]
    tensors = {"clip": decoded(*steps, shape=[2])}
    clips = feed_many(cli, [[encode(noise(20, 31, 3))] * 2] * 20, tensors)["clip"]
    np.testing.assert_array_equal(clips[:, 0], clips[:, 1])
    assert len({clip.tobytes() for clip in clips}) > 15


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([{"resize": {"longer": 4, "shorter": 4}}], "give either"),
        ([{"center_crop": {"size": 4, "fill": 256}}], "'fill' does not fit the picture's uint8"),
        ([{"random_crop": {"size": 4, "fill": [1, 2]}}], "'fill' has 2 values, and the picture 3 channels"),
        ([{"random_crop": {"size": 4, "fill": [1, 2, 3], "axes": [0]}}], "'fill' is one number"),
        ([{"random_scale_crop": {"size": 4, "scale": [0, 1]}}], "'scale' must be above 0"),
        ([{"random_scale_crop": {"size": 4, "scale": [1, 1e300]}}], "past the limit"),
        ([{"random_flip": {"chance": 2}}], "'chance' must be a number from 0 to 1"),
        (["random_rot90"], "a turn would change the shape of a picture of [6, 9]"),
        (["random_rot90", {"resize": {"shorter": 4}}], "a turn would change the shape"),
        (["random_rot90", {"slice": [0, 4]}, {"center_crop": 4}], "a turn would change the shape"),
    ],
)
def test_mistakes_are_named(cli: Cli, steps: list[Any], message: str) -> None:
    source = source_of(cli, [encode(noise(6, 9, 3))])
    assert message in cli.refusal(source, spec_of("decode_image", *steps), status=2)


def test_a_flip_at_its_usual_chance_is_the_flip_without_one(cli: Cli) -> None:
    source = source_of(cli, [encode(noise(6, 9, 3))])
    plain, even, other = (
        json.loads((cli.mount(source, spec_of("decode_image", flip)) / "all/info.json").read_text())[
            "fingerprint"
        ]
        for flip in ("random_flip", {"random_flip": {"chance": 0.5}}, {"random_flip": {"chance": 0.4}})
    )
    assert plain == even != other
