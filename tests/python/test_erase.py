"""random_erase against NumPy, with the noise made as the manual says."""

import json
import re
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest

from support.batch import read_epoch
from support.cli import Cli
from support.drawn import feed_drawn
from support.media import Array, complaints, encode, feed_many, noise, source_of, spec_of

MEAN, STD = np.array([123.675, 116.28, 103.53], np.float32), np.array([58.395, 57.12, 57.375], np.float32)
NORMALIZE = {"normalize": {"mean": MEAN.tolist(), "std": STD.tolist()}}
NOISE = {"random_erase": {"fill": "noise", "chance": 0.9}}

manual: dict[str, Any] = {}
page = (Path(__file__).parents[2] / "docs/augment.md").read_text()
exec(re.findall(r"```python\n([^`]*def erase_noise[^`]*)```", page)[0], manual)


def replayed(picture: Array, draws: list[dict[str, Any]], fill: Any) -> Array:
    picture = picture.copy()
    for draw in draws:
        if draw.get("flipped"):
            picture = picture[:, ::-1]
        if draw["step"] == "random_erase" and draw["applied"]:
            part = picture[draw["top"] :, draw["left"] :][: draw["height"], : draw["width"]]
            part[:] = (
                manual["erase_noise"](draw["noise_key"], part.shape, part.dtype)
                if "noise_key" in draw
                else fill
            )
    return picture


def test_the_draws_replay_on_any_dtype_and_layout(cli: Cli) -> None:
    pictures = [noise(21, 30, 3, seed=seed) for seed in range(24)]
    fill = [-0.3, 1, 2.5]
    steps: dict[str, list[Any]] = {
        "bytes": ["random_flip", NOISE],
        "zeros": ["random_erase"],
        "colored": ["random_flip", {"random_erase": {"fill": [3, 2, 1]}}],
        "floats": ["random_flip", NORMALIZE, NOISE],
        "twice": [NORMALIZE, {"random_erase": {"fill": fill}}, NOISE],
    }
    tensors: dict[str, dict[str, Any]] = {
        name: {"steps": ["decode_image", *own]} for name, own in steps.items()
    }
    tensors["wide"] = {"steps": [{"decode_image": {"depth": 16}}, NOISE]}
    tensors["planes"] = tensors["twice"] | {"layout": "chw", "dtype": "bfloat16"}
    batch, draws = feed_drawn(cli, [encode(picture) for picture in pictures], tensors)
    for i, (picture, drawn) in enumerate(zip(pictures, draws, strict=True)):
        floats = (picture - MEAN) / STD
        for name, before, value in [
            ("bytes", picture, None),
            ("zeros", picture, 0),
            ("colored", picture, [3, 2, 1]),
            ("floats", floats, None),
            ("twice", floats, fill),
            ("wide", picture.astype(np.uint16) * 257, None),
        ]:
            np.testing.assert_array_equal(batch[name][i], replayed(before, drawn[name], value), name)
        planes = replayed(floats, drawn["planes"], fill).transpose(2, 0, 1)
        assert batch["planes"][i].tobytes() == planes.astype(ml_dtypes.bfloat16).tobytes()


def test_erasing_in_the_last_pass_gives_the_bytes_of_a_pass_of_its_own(cli: Cli) -> None:
    """A last step that changes nothing keeps the erasure out of the pass."""
    keys: list[dict[str, Any]] = [
        {"dtype": "float16", "layout": "chw"},
        {"dtype": "float64"},
        {"dtype": "bfloat16", "copies": 2},
        {"dtype": "int16"},
    ]
    steps = [
        "decode_image",
        "random_flip",
        {"scale": 1 / 3},
        NORMALIZE,
        NOISE,
        {"random_erase": {"fill": 0.1}},
    ]
    tensors: dict[str, dict[str, Any]] = {}
    for i, own in enumerate(keys):
        tensors[f"fused{i}"] = {"steps": steps, "shape": [2], **own}
        tensors[f"apart{i}"] = {
            "steps": [*steps, {"scale": 1}],
            "shape": [2],
            "draws_like": f"fused{i}",
            **own,
        }
    tensors["plain"] = {"steps": steps[:4], "shape": [2], "dtype": "float64", "draws_like": "fused1"}
    batch = feed_many(cli, [[encode(noise(13, 37, 3, seed=seed))] * 2 for seed in range(20)], tensors)
    for i in range(len(keys)):
        assert batch[f"fused{i}"].tobytes() == batch[f"apart{i}"].tobytes()
    np.testing.assert_array_equal(batch["fused1"][:, 0], batch["fused1"][:, 1])
    assert 0.1 < (batch["fused1"] != batch["plain"]).mean() < 0.4


def test_a_follower_keeps_in_line_and_is_not_erased(cli: Cli) -> None:
    tensors: dict[str, dict[str, Any]] = {
        "image": {"steps": ["decode_image", "random_flip", {"random_crop": 9}, {"scale": 1}, "random_erase"]},
        "same": {"steps": ["decode_image"], "follows": {"tensor": "image", "as": "picture"}},
    }
    batch, draws = feed_drawn(cli, [encode(noise(12, 14, 3))] * 20, tensors)
    for image, same, drawn in zip(batch["image"], batch["same"], draws, strict=True):
        np.testing.assert_array_equal(image, replayed(same, drawn["image"][-1:], 0))
    assert (batch["image"] != batch["same"]).any()


def test_the_header_still_tells_the_normalization(cli: Cli) -> None:
    source = source_of(cli, [encode(noise(8, 8, 3))])
    headers = []
    for steps in ([NORMALIZE], [NORMALIZE, NOISE]):
        data = (
            cli.export(source, spec_of("decode_image", *steps)) / "all/epoch-0/00000000.safetensors"
        ).read_bytes()
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        headers.append([value for value in metadata.values() if '"mean"' in value])
    assert headers[0] == headers[1] != []


def test_the_draws_are_spread_as_torchvisions(cli: Cli) -> None:
    steps = [{"decode_raw": {"shape": [100, 120]}}, {"scale": 1}, {"random_erase": {"fill": "noise"}}]
    batch, draws = feed_drawn(cli, [bytes(12000)] * 1200, {"x": {"steps": steps}})
    drawn = [row["x"][0] for row in draws if row["x"][0]["applied"]]
    assert abs(len(drawn) / 1200 - 0.5) < 0.06
    top, left, height, width = (
        np.array([draw[key] for draw in drawn]) for key in ("top", "left", "height", "width")
    )
    even = np.linspace(0, 1, 6)
    for shares in (
        (height * width / 12000 - 0.02) / 0.31,
        np.log(height / width / 0.3) / np.log(11),
        top / (100 - height),
        left / (120 - width),
    ):
        assert np.allclose(np.quantile(shares, even), even, atol=0.07)
    values = batch["x"][batch["x"] != 0].astype(np.float64)
    assert values.size == (height * width).sum()
    assert np.allclose([values.mean(), values.std(), (values**4).mean() / 3], [0, 1, 1], atol=0.01)


def test_a_picture_that_nothing_fits_in_stays(cli: Cli) -> None:
    steps = ["decode_image", {"random_erase": {"chance": 1, "scale": [1, 1]}}]
    batch, draws = feed_drawn(cli, [encode(np.full((1, 1), 5, np.uint8))], {"x": {"steps": steps}})
    assert batch["x"].item() == 5
    assert draws[0]["x"] == [
        {"step": "random_erase", "applied": True, "top": 0, "left": 0, "height": 0, "width": 0}
    ]


def test_the_cached_picture_is_not_erased(cli: Cli) -> None:
    picture = noise(16, 16, 3) | 1
    root = cli.mount(source_of(cli, [encode(picture)]), spec_of("decode_image", "random_erase"))
    epochs = [read_epoch(root / f"all/epoch-{epoch}")[0]["x"][0] for epoch in range(16)]
    erased = [bool((row != picture).any()) for row in epochs]
    assert False in erased[erased.index(True) :]


def test_skipping_counts_what_an_erasure_may_write(cli: Cli) -> None:
    files = [encode(np.ones((8, 8), np.uint8))]
    for fill, bad in ((1, []), (2, [0]), ("noise", [0])):
        assert (
            list(complaints(cli, files, "decode_image", {"random_erase": {"fill": fill}}, {"one_hot": 2}))
            == bad
        )


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["decode_image", {"random_erase": {"fill": "random"}}], "a number, one for each channel, or noise"),
        (["decode_image", {"random_erase": {"fill": 0.5}}], "'fill' does not fit the picture's uint8"),
        (
            ["decode_image", {"scale": 1}, {"random_erase": {"fill": [1, 2]}}],
            "random_erase: 'fill' has 2 values",
        ),
        (["decode_image", {"random_erase": {"scale": [0.5, 2]}}], "'scale' is a share"),
        (["decode_image", {"random_erase": {"ratio": [0, 2]}}], "'ratio' must be above 0"),
        ([{"decode_image": {"palette": "indices"}}, NOISE], "would make up classes"),
    ],
)
def test_mistakes_are_named(cli: Cli, steps: list[Any], message: str) -> None:
    assert message in cli.refusal(source_of(cli, [encode(noise(6, 9))]), spec_of(*steps), status=2)
