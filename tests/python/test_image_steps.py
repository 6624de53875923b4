"""Resizing against Pillow; crops, flips and layout against NumPy; and a public data set."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import PIL
import pytest
from PIL import Image

from support import media
from support.batch import batch_files, read_epoch
from support.cli import Cli, stats
from support.media import Array, distance, encode, feed, feed_many, noise, pillow_decode, source_of, spec_of
from support.tfrecord import parse, read_records

MEAN, STD = np.array([123.675, 116.28, 103.53], np.float32), np.array([58.395, 57.12, 57.375], np.float32)
NORMALIZE = {"normalize": {"mean": MEAN.tolist(), "std": STD.tolist()}}
AUGMENT = ["decode_image", {"random_resized_crop": {"size": [24, 24]}}, "random_flip", NORMALIZE]


def pillow_resize(picture: Array, size: tuple[int, int], method: str = "bilinear") -> Array:
    """Plane by plane, since Pillow would weigh colors by alpha."""
    resample = Image.Resampling[method.upper()]
    planes = [Image.fromarray(plane) for plane in np.moveaxis(picture, 2, 0)]
    lost_rows, lost_columns = np.subtract(picture.shape[:2], size)
    if int(PIL.__version__.split(".")[0]) < 13 and lost_rows > max(2 * lost_columns, 0):
        planes = [plane.resize((plane.width, size[0]), resample) for plane in planes]  # as later releases do
    return np.stack([np.asarray(plane.resize(size[::-1], resample)) for plane in planes], 2)


def raw(array: Array) -> dict[str, Any]:
    return {"decode_raw": {"dtype": array.dtype.name, "shape": array.shape}}


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "nearest"])
@pytest.mark.parametrize("channels", [1, 3])
def test_resizing_is_within_a_level_of_pillow(cli: Cli, method: str, channels: int) -> None:
    pictures = media.pictures_to_resize(channels)
    for size, results in media.resized_by_feedfs(cli, pictures, method=method).items():
        for picture, got in zip(pictures, results, strict=True):
            limit = 0 if method == "nearest" else 1
            assert distance(got, pillow_resize(picture, size, method)) <= limit, f"{picture.shape} to {size}"


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("dtype", "limit"), [("float32", 0.01), ("uint16", 1), ("int32", 1), ("uint8", 1)])
def test_resizing_keeps_any_dtype_and_number_of_channels(
    cli: Cli, method: str, dtype: str, limit: float
) -> None:
    picture = (
        noise(31, 45, 7).astype(dtype) if dtype == "uint8" else noise(31, 45, 7).astype(dtype) * 50 + 9000
    )
    for size in ((40, 17), (20, 50)):
        got = feed(cli, [picture.tobytes()], raw(picture), {"resize": {"size": size, "method": method}})[0]
        assert got.dtype == dtype
        assert distance(got, pillow_resize(picture, size, method)) <= limit


def test_crops_pad_with_zeros_before_normalizing(cli: Cli) -> None:
    picture = noise(5, 9, 3)
    got = feed(cli, [encode(picture)], "decode_image", {"center_crop": {"size": [8, 4]}}, NORMALIZE)[0]
    np.testing.assert_array_equal(got, (np.pad(picture[:, 2:6], ((1, 2), (0, 0), (0, 0))) - MEAN) / STD)


def test_random_crops_and_flips_take_every_place_evenly(cli: Cli) -> None:
    picture = np.arange(1, 43, dtype=np.uint8).reshape(6, 7)
    crop = {"random_crop": {"size": [6, 6], "padding": 1}}
    got = feed(cli, [picture.tobytes()] * 2400, raw(picture), crop, "random_flip")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(picture, 1), (6, 6)).reshape(-1, 6, 6)
    seen, counts = np.unique(got, axis=0, return_counts=True)
    np.testing.assert_array_equal(seen, np.unique([*windows, *windows[..., ::-1]], axis=0))
    assert 60 < counts.min() <= counts.max() < 140


def test_a_crop_larger_than_the_picture_is_refused(cli: Cli) -> None:
    picture, crop = noise(6, 7), {"random_crop": {"size": [8, 8]}}
    assert "too small" in cli.refusal(source_of(cli, [encode(picture)]), spec_of("decode_image", crop))
    assert "too small" in cli.refusal(
        source_of(cli, [picture.tobytes()]), spec_of(raw(picture), crop), status=2
    )


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_layout_scale_and_dtype_equal_numpy(cli: Cli, dtype: str) -> None:
    picture = noise(50, 43, 3)
    keys = {"layout": "chw", "dtype": dtype}
    tensors = {"x": {"steps": ["decode_image", {"scale": 0.9}, NORMALIZE], **keys}}
    wanted = (
        ((picture * np.float32(0.9) - MEAN) / STD).astype(getattr(ml_dtypes, dtype, dtype)).transpose(2, 0, 1)
    )
    np.testing.assert_array_equal(feed_many(cli, [encode(picture)], tensors)["x"][0], wanted, strict=True)
    got = feed(cli, [picture.tobytes()], raw(picture), {"scale": 0.9}, NORMALIZE, **keys)[0]
    np.testing.assert_array_equal(got, wanted, strict=True)


def test_geometry_takes_plain_numbers_and_rows_that_vary(cli: Cli) -> None:
    tall, short = noise(9, 4).astype(np.float32), noise(3, 4).astype(np.float32)
    got = feed(cli, [tall.ravel(), short.ravel()], {"center_crop": {"size": [1, 2]}}, shape=[-1, 4])
    np.testing.assert_array_equal(got, [tall[4:5, 1:3], short[1:2, 1:3]], strict=True)
    message = cli.refusal(source_of(cli, [b"abcd"]), spec_of("decode_raw", "random_flip"), status=2)
    assert "[height, width]" in message


def test_the_frames_of_a_clip_share_one_draw(cli: Cli) -> None:
    frame = encode(noise(40, 50, 3), "JPEG")
    clips = [[frame] * count for count in (3, 0, 2)]
    batch = feed_many(cli, clips, {"x": {"shape": [-1], "steps": AUGMENT}})
    assert batch["x.offsets"].tolist() == [0, 3, 3, 5]
    assert [np.array_equal(got, batch["x"][0]) for got in batch["x"]] == [True, True, True, False, False]
    np.testing.assert_array_equal(batch["x"][3], batch["x"][4])


def test_a_mask_can_take_its_pictures_draws(cli: Cli) -> None:
    source = source_of(cli, [encode(noise(30, 40, 3, seed=i), "PNG") for i in range(8)])
    image = {"from": "x", "steps": ["decode_image", {"random_crop": 9}, "random_flip"]}
    tensors = {"image": image, "mask": image | {"draws_like": "image"}, "other": image}
    (batch,) = read_epoch(cli.export(source, {"tensors": tensors}) / "all/epoch-0")
    np.testing.assert_array_equal(batch["mask"], batch["image"])
    assert not np.array_equal(batch["other"], batch["image"])
    assert "must name a tensor" in cli.refusal(source, {"tensors": {"mask": tensors["mask"]}}, status=2)


def test_a_picture_is_cached_before_it_is_enlarged(cli: Cli) -> None:
    source = source_of(cli, [encode(noise(8, 8, 3, seed=i), "PNG") for i in range(200)])
    cli.run("warm", source, *cli.spec_flags(spec_of("decode_image", {"resize": {"size": 96}})))
    assert 200 * 8 * 8 * 3 < sum(path.stat().st_size for path in cli.cache.rglob("*")) < 200 * 96 * 96 / 8


def test_each_epoch_has_new_crops_and_always_the_same_ones(cli: Cli) -> None:
    source = source_of(cli, [encode(noise(70, 90, 3, seed=i), "JPEG", subsampling=i % 3) for i in range(30)])
    spec = spec_of(*AUGMENT, layout="chw", dtype="bfloat16")
    cached = cli.mount(source, spec)
    fused = cli.mount(source, spec, "--no-cache", "--threads", 1, env={"FEEDFS_SIMD": "none"})
    for epoch in (1, 0, 2):
        (a,), (b,) = (batch_files(root / f"all/epoch-{epoch}") for root in (cached, fused))
        assert a.read_bytes() == b.read_bytes()
    assert stats(cached)["cache_hits"] >= 60
    rows = [row.tobytes() for epoch in range(3) for row in read_epoch(cached / f"all/epoch-{epoch}")[0]["x"]]
    assert len(set(rows)) == 90


def test_imagenet_with_a_train_and_a_validation_view(cli: Cli, corpus: Path) -> None:
    source = corpus / "imagenet-fake"
    decode, crop = {"decode_image": {"channels": 3}}, {"size": [224, 224]}
    train = {"steps": [decode, {"random_resized_crop": crop}, "random_flip", NORMALIZE], "dtype": "bfloat16"}
    validation = {"steps": [decode, {"resize": {"shorter": 256}}, {"center_crop": crop}]}
    views = {
        name: {"files": f"{name}-*", "tensors": {"image": {"from": "image/encoded", "layout": "chw", **keys}}}
        for name, keys in (("train", train), ("validation", validation))
    }
    root = cli.mount(
        source, {"batch_size": 8, "tensors": {"label": {"from": "image/class/label"}}, "views": views}
    )
    for view in views:
        records = [parse(r)[0] for shard in sorted(source.glob(f"{view}-*")) for r in read_records(shard)]
        batches = read_epoch(root / view / "epoch-0")
        images = np.concatenate([batch["image"] for batch in batches])
        assert images.shape == (len(records), 3, 224, 224)
        assert [n for b in batches for n in b.rows("label")] == [
            r["image/class/label"][1][0] for r in records
        ]
    for record, got in zip(records, images, strict=True):
        picture = pillow_decode(record["image/encoded"][1][0])
        height, width = (256 * side // min(picture.shape[:2]) for side in picture.shape[:2])
        top, left = round((height - 224) / 2), round((width - 224) / 2)
        wanted = pillow_resize(picture, (height, width))[top : top + 224, left : left + 224]
        assert distance(got.transpose(1, 2, 0), wanted) <= 1
