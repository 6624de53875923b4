"""color_jitter, grayscale, solarize and blur, against Pillow and NumPy with the draws of origins.json."""

from collections import Counter
from typing import Any

import numpy as np
import pytest

from support.batch import read_epoch
from support.cli import Cli
from support.colors import blurred, recolored
from support.drawn import feed_drawn
from support.media import (
    Array,
    complaints,
    distance,
    encode,
    feed,
    feed_many,
    noise,
    raw_png,
    source_of,
    spec_of,
)

JITTER = {"brightness": 0.6, "contrast": 0.8, "saturation": [0, 3], "hue": 0.5}
SIZES = [(1, 1), (1, 40), (40, 1), (3, 2), (23, 37)]


def window(size: tuple[int, int], channels: int) -> list[Any]:
    """Steps that leave a picture of [40, 48] flipped half of the time, with gaps between its rows."""
    return [{"decode_image": {"channels": channels}}, {"random_crop": {"size": size}}, "random_flip"]


def replayed(picture: Array, draws: list[dict[str, Any]]) -> Array:
    for draw in draws:
        if not draw["applied"]:
            continue
        if draw["step"] == "random_crop":
            picture = picture[draw["top"] :, draw["left"] :][: draw["height"], : draw["width"]]
        elif draw["step"] == "random_flip":
            picture = picture[:, ::-1] if draw["flipped"] else picture
        else:
            picture = (blurred if draw["step"] == "blur" else recolored)(picture, draw)
    return picture


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_chain_of_steps_equals_pillow(cli: Cli, channels: int) -> None:
    pictures = [noise(40, 48, channels, seed=seed) // (1 + seed % 3) for seed in range(40)]
    chain = [
        {"solarize": {"chance": 0.5}},
        {"color_jitter": {**JITTER, "chance": 0.8}},
        {"grayscale": {"chance": 0.3}},
        {"blur": {"chance": 0}},
        {"color_jitter": {"contrast": 0.5, "hue": [0.1, 0.2]}},
        {"one_of": {"steps": ["solarize", {"color_jitter": {"brightness": 300}}]}},
    ]
    tensors = {f"{h}x{w}": {"steps": window((h, w), channels) + chain} for h, w in SIZES}
    batch, draws = feed_drawn(cli, [raw_png(picture) for picture in pictures], tensors)
    for name in tensors:
        for picture, row, drawn in zip(pictures, batch[name], draws, strict=True):
            steps = [draw for draw in drawn[name] if draw["step"] != "one_of"]
            assert np.array_equal(row, replayed(picture, steps)), (name, steps)


def test_colors_across_the_whole_cube_turn_as_in_pillow(cli: Cli) -> None:
    """Hue depends only on the channels' differences, so the faces of the cube hold every case of it."""
    a, b = np.indices((256, 256), np.uint8)
    faces = [np.roll(np.dstack([a, b, np.full_like(a, end)]), i, 2) for end in (0, 255) for i in range(3)]
    cube = np.vstack([*faces, noise(512, 256, 3)])
    turns = [0.001, 0.13, -0.5]
    raw = {"decode_raw": {"shape": cube.shape}}
    tensors = {str(turn): {"steps": [raw, {"color_jitter": {"hue": [turn, turn]}}]} for turn in turns}
    batch = feed_many(cli, [cube.tobytes()], tensors)
    for turn in turns:
        expected = recolored(cube, {"step": "color_jitter", "order": ["hue"], "hue": turn})
        assert np.array_equal(batch[str(turn)][0], expected), turn


def test_fused_steps_give_the_bytes_of_steps_that_run_apart(cli: Cli) -> None:
    raw = {"decode_raw": {"shape": [9, 11, 3]}}
    chain = [
        {"solarize": 200},
        {"solarize": {"threshold": 90, "chance": 0.5}},
        {"color_jitter": JITTER},
        {"grayscale": {"chance": 0.5}},
        {"solarize": 0},
    ]
    apart = [each for step in chain for each in (step, {"center_crop": {"size": [9, 11]}})]
    tensors: dict[str, Any] = {
        "fused": {"steps": [raw, *chain], "copies": 3},
        "apart": {"steps": [raw, *apart], "copies": 3, "draws_like": "fused"},
        "first": {"steps": [raw, chain[0]]},
    }
    pictures = [noise(9, 11, 3, seed=seed) for seed in range(30)]
    values = [picture.tobytes() for picture in pictures]
    batch = feed_many(cli, values, tensors)
    # Neither a shared value nor a cached one now ends the run of edits where the copies start.
    alone = {"batch_size": len(values), "tensors": {"fused": {"from": "x", **tensors["fused"]}}}
    (uncached,) = read_epoch(cli.export(source_of(cli, values), alone, "--no-cache") / "all/epoch-0")
    assert np.array_equal(batch["fused"], uncached["fused"])
    assert np.array_equal(batch["fused"], batch["apart"])
    assert not np.array_equal(batch["fused"][:, 0], batch["fused"][:, 1])
    first = [recolored(picture, {"step": "solarize", "threshold": 200}) for picture in pictures]
    assert np.array_equal(batch["first"], first)


def test_frames_share_a_draw_and_keep_their_own_mean(cli: Cli) -> None:
    frames = [noise(8, 9, 3, seed=i) // (i + 1) for i in range(3)]
    tensors = {
        name: {"shape": [3], "steps": ["decode_image", {name: keys}]}
        for name, keys in {"color_jitter": JITTER, "blur": {}}.items()
    }
    batch, draws = feed_drawn(cli, [[encode(frame) for frame in frames]] * 4, tensors)
    for name in tensors:
        for row, drawn in zip(batch[name], draws, strict=True):
            assert distance(row, np.stack([replayed(frame, drawn[name]) for frame in frames])) < 1


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_blur_is_within_a_level_of_exact_sums(cli: Cli, channels: int) -> None:
    pictures = [noise(40, 48, channels, seed=seed) for seed in range(4)]
    pictures += [picture // 128 * 255 for picture in pictures]
    kinds = [{}, {"sigma": 1e-30}, {"sigma": [1, 3], "size": [3, 23]}, {"sigma": 8}, {"sigma": [9, 30]}]
    tensors = {
        f"{size}{i}": {"steps": [*window(size, channels), {"blur": keys}]}
        for size in SIZES
        for i, keys in enumerate(kinds)
    }
    batch, draws = feed_drawn(cli, [raw_png(picture) for picture in pictures], tensors)
    for name in tensors:
        for picture, row, drawn in zip(pictures, batch[name], draws, strict=True):
            assert distance(row, replayed(picture, drawn[name])) < 0.7, drawn[name]
    sizes = [draws[0][f"{SIZES[0]}{i}"][-1]["size"] for i in range(len(kinds))]
    assert sizes == [[13, 13], [3, 3], [3, 23], [49, 49], [181, 181]]


def test_blur_takes_other_dtypes_and_channels(cli: Cli) -> None:
    picture = noise(30, 24, 7)
    raw = {"decode_raw": {"shape": picture.shape}}
    tensors: dict[str, Any] = {
        "bytes": {"steps": [raw, "blur"]},
        "floats": {"steps": [raw, {"scale": 1}, "blur"]},
        "words": {"steps": [{"decode_raw": {"dtype": "int16", "shape": [30, 12, 7]}}, "blur"]},
    }
    batch, (draws,) = feed_drawn(cli, [picture.tobytes()], tensors)
    words = picture.reshape(-1).view(np.int16).reshape(30, 12, 7)
    for name, source, most in ("bytes", picture, 0.7), ("floats", picture, 1e-4), ("words", words, 0.501):
        assert distance(batch[name][0], replayed(source, draws[name])) < most, name


def test_blur_gives_one_nan_on_every_cpu(cli: Cli) -> None:
    picture = np.array([[np.inf, -np.inf, 0, 0, 0, 0, np.nan, -np.nan]], np.float32)
    raw = {"decode_raw": {"dtype": "float32", "shape": picture.shape}}
    row = feed(cli, [picture.tobytes()], raw, {"blur": {"sigma": 1, "size": 3}})[0, 0]
    assert np.flatnonzero(row.view(np.uint32) == 0x7FC00000).tolist() == [0, 1, 5, 6, 7]


def test_amounts_and_orders_are_drawn_evenly(cli: Cli) -> None:
    count = 2400
    jitter = {"brightness": 0.4, "contrast": 1.5, "saturation": [2, 3], "hue": 0.1}
    steps = [{"decode_raw": {"shape": [1, 1, 3]}}, {"color_jitter": jitter}, "blur"]
    tensors = {"all": {"steps": steps}, "some": {"steps": [steps[0], {"color_jitter": {**jitter, "hue": 0}}]}}
    _, draws = feed_drawn(cli, [b"abc"] * count, tensors)
    rows = [{**row["all"][0], **row["all"][1]} for row in draws]
    ranges = {"brightness": (0.6, 1.4), "contrast": (0, 2.5), "saturation": (2, 3), "hue": (-0.1, 0.1)}
    shares = np.array(
        [
            [(row[name] - low) / (high - low) for row in rows]
            for name, (low, high) in {**ranges, "sigma": (0.1, 2)}.items()
        ]
    )
    assert shares.min() >= 0 and shares.max() <= 1
    assert np.abs(np.sort(shares) - np.linspace(0, 1, count)).max() < 2 / np.sqrt(count)
    assert np.abs(np.corrcoef(shares) - np.eye(len(shares))).max() < 4 / np.sqrt(count)
    orders = Counter(tuple(row["order"]) for row in rows)
    assert len(orders) == 24 and all(60 < times < 140 for times in orders.values())
    assert all(sorted(row["some"][0]["order"]) == ["brightness", "contrast", "saturation"] for row in draws)
    assert "hue" not in draws[0]["some"][0]


def test_a_record_is_bad_if_some_draw_could_fail_a_later_step(cli: Cli) -> None:
    raw = {"decode_raw": {"shape": [2, 2]}}
    values = [bytes([0, 1, 2, 3]), bytes([0, 1, 2, 9])]
    assert list(complaints(cli, values, raw, "blur", {"one_hot": 4})) == [1]
    assert list(complaints(cli, values, raw, {"color_jitter": {"brightness": 1}}, {"one_hot": 4})) == [0, 1]


def test_what_cannot_work_is_refused_with_its_cause(cli: Cli) -> None:
    source = source_of(cli, [encode(noise(4, 5))])
    indices = {"decode_image": {"palette": "indices"}}
    refusals: list[tuple[list[Any], str]] = [
        (["color_jitter"], "needs arguments"),
        ([{"color_jitter": 0.4}], "name its keys, as in {brightness: 0.4"),
        ([{"color_jitter": {"brightness": -0.1}}], "'brightness' must be a number from 0 up"),
        ([{"color_jitter": {"contrast": [-1, 1]}}], "'contrast' must be a number from 0 up"),
        ([{"color_jitter": {"saturation": [2, 1]}}], "the lower one first"),
        ([{"color_jitter": {"hue": 0.6}}], "'hue' must be a share of a turn"),
        ([{"solarize": 0.5}], "'threshold' must be"),
        ([{"blur": 23}], "name its keys"),
        ([{"blur": {"sigma": [0, 1]}}], "'sigma' must be above 0"),
        ([{"blur": {"sigma": 101}}], "at most 100"),
        ([{"blur": {"size": [3, 4]}}], "'size' must be odd"),
        (["decode_image", {"scale": 2}, "solarize"], "these are float32; put it before scale"),
        (
            [{"decode_raw": {"shape": [-1, 1, 1]}}, {"transpose": [2, 1, 0]}, "grayscale"],
            "if channels come first",
        ),
        ([indices, "solarize"], "palette indices"),
        ([indices, "blur"], "palette indices"),
    ]
    for steps, message in refusals:
        assert message in cli.refusal(source, spec_of(*steps), status=2), steps
