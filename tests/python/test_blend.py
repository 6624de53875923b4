"""The view key `blend`, against a model that is given the same view's unblended rows and the draws."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest

from support.batch import batch_files, read_epoch
from support.blended import beside, blend_draws, epoch_draws
from support.cached import epoch_digest
from support.cli import Cli, stats
from support.media import Array, encode, noise
from support.peak import MIB, SANITIZED, run_bounded
from support.rows import column, info
from support.tfrecord import write_examples

RECORDS, CLASSES = 61, 5
BLEND: dict[str, Any] = {
    "tensor": "x",
    "labels": ["y", "z"],
    "mixup": 0.8,
    "cutmix": 1,
    "chance": 0.85,
    "smoothing": 0.1,
}
CROP = ["decode_image", {"random_crop": {"size": [21, 26]}}]
NORMALIZE = {"normalize": {"mean": [120, 110, 100], "std": 60}}
RAW = {"decode_raw": {"dtype": "float32", "shape": [6, 7]}}
LABELS: dict[str, Any] = {
    "y": {"from": "class", "steps": [{"one_hot": CLASSES}]},
    "z": {"from": "soft", "shape": [2, 3]},
}
OTHERS = {"id": {}, "tokens": {"shape": [-1]}}

# The blended tensor, its `dtype`, and how many axes follow its width.
CASES: dict[str, tuple[dict[str, Any], Any, int]] = {
    "floats": ({"from": "png", "steps": [*CROP, NORMALIZE]}, None, 1),
    "planes": ({"from": "png", "steps": [*CROP, NORMALIZE], "layout": "chw"}, "bfloat16", 0),
    "transposed": ({"from": "png", "steps": [*CROP, {"transpose": [2, 0, 1]}]}, "float32", 0),
    "bytes": ({"from": "png", "steps": CROP}, None, 1),
    "widened": ({"from": "png", "steps": ["decode_image"]}, "float16", 1),
    "narrowed": ({"from": "png", "steps": [*CROP, {"scale": 0.3}]}, "uint8", 1),
    "doubles": ({"from": "raw", "steps": [RAW]}, "float64", 0),
    "cached-cast": ({"from": "raw", "steps": [RAW]}, "float16", 0),
    "frames": ({"from": "frames", "shape": [2], "steps": CROP, "layout": "chw"}, None, 0),
    "copies": ({"from": "png", "steps": [*CROP, NORMALIZE], "copies": 3}, "float16", 1),
    "like-copies": ({"from": "raw", "steps": [RAW], "copies": 2}, "bfloat16", 0),
    "shared": ({"from_tensor": "twin"}, "float16", 1),
}


@pytest.fixture(scope="module")
def data(module_cli: Cli) -> Path:
    rng = np.random.default_rng(0)
    pngs = [encode(noise(24, 31, 3, seed=seed)) for seed in range(RECORDS)]
    rows = (
        {
            "id": i,
            "png": pngs[i],
            "frames": [pngs[i], pngs[i - 1]],
            "raw": rng.normal(size=42).astype(np.float32).tobytes(),
            "class": i % CLASSES,
            "soft": rng.random(6).tolist(),
            "tokens": list(range(1 + i % 7)),
        }
        for i in range(RECORDS)
    )
    return write_examples(module_cli.scratch / "data.tfrecord", rows)


def view_of(case: str, blended: bool = True, **keys: Any) -> dict[str, Any]:
    """Without `blend` it also lacks its casts."""
    x, dtype, _ = CASES[case]
    tensors: dict[str, Any] = {"x": x, **LABELS, **OTHERS}
    if case == "shared":
        tensors["twin"] = {"from": "png", "steps": [*CROP, NORMALIZE], "dtype": "float16"}
    if blended and dtype:
        tensors |= {"x": {**x, "dtype": dtype}, "z": {**LABELS["z"], "dtype": "float16"}}
    return {"tensors": tensors, **({"blend": BLEND} if blended else {}), **keys}


def spec_of(**views: Any) -> dict[str, Any]:
    return {"batch_size": 7, "shuffle": True, "last_batch": "pad", "views": views}


@pytest.fixture(scope="module")
def root(module_cli: Cli, data: Path) -> Path:
    views: dict[str, Any] = {case: view_of(case) for case in CASES}
    views |= {f"plain-{case}": view_of(case, blended=False) for case in CASES}
    orders: dict[str, Any] = {"echo": {"echo": 3}, "bucket": {"bucket": {"by": "tokens", "max_values": 24}}}
    for name, keys in orders.items():
        views |= {name: view_of("floats", **keys), f"plain-{name}": view_of("floats", False, **keys)}
    views["half"] = view_of("cached-cast") | {"blend": False}
    views["other-half"] = views["half"] | {"seed": 3}
    views["plain-other"] = view_of("cached-cast", False, seed=3)
    views["mixture"] = {"mix": {"half": 1, "other-half": 2}, "rows": 60, "blend": BLEND}
    views["plain-mixture"] = {"mix": {"plain-cached-cast": 1, "plain-other": 2}, "rows": 60}
    return module_cli.mount(data, spec_of(**views))


def mixed(rows: Array, weight: float) -> Array:
    result: Array = rows * rows.dtype.type(weight) + rows[::-1] * rows.dtype.type(1 - weight)
    if len(rows) % 2:
        result[len(rows) // 2] = rows[len(rows) // 2]
    return result


def cast(values: Array, dtype: Any) -> Array:
    return (np.rint(values) if dtype == np.uint8 else values).astype(dtype)


def check_view(blended: Path, plain: Path, after_width: int) -> set[str]:
    """Returns the kinds that were drawn."""
    kinds = set()
    for ours, rows, draws in beside(blended, plain):
        count, draw = len(draws), draws[0]
        assert draws == [draw | {"row": count - 1 - row} for row in range(count)]
        kinds.add(draw["kind"])
        x = rows["x"][:count].astype(np.float64 if ours["x"].dtype == np.float64 else np.float32)
        if draw["kind"] == "mixup":
            x = mixed(x, draw["weight"])
        elif draw["kind"] == "cutmix":
            down, across = (
                slice(draw[a], draw[a] + draw[b]) for a, b in [("top", "height"), ("left", "width")]
            )
            box: Any = (..., down, across, *[slice(None)] * after_width)
            x[box] = x[::-1][box].copy()
            assert draw["weight"] == pytest.approx(1 - x[box].size / x.size)
        else:
            assert draw["weight"] == 1
        np.testing.assert_array_equal(ours["x"][:count], cast(x, ours["x"].dtype), strict=True)
        for name in ("y", "z"):
            smooth = rows[name][:count].astype(np.float64) * 0.9 + 0.1 / rows[name].shape[-1]
            wanted = mixed(smooth.astype(np.float32), draw["weight"])
            np.testing.assert_array_equal(ours[name][:count], wanted.astype(ours[name].dtype))
        for name in ours:
            rest = slice(count, None) if name in "xyz" else slice(None)
            np.testing.assert_array_equal(ours[name][rest].astype(float), rows[name][rest].astype(float))
    return kinds


@pytest.mark.parametrize("case", CASES)
def test_rows_are_mixed_as_drawn(root: Path, case: str) -> None:
    dtype = ml_dtypes.bfloat16 if CASES[case][1] == "bfloat16" else CASES[case][1]
    assert not dtype or read_epoch(root / case / "epoch-0")[0]["x"].dtype == dtype
    kinds = check_view(root / case, root / f"plain-{case}", CASES[case][2])
    variant = "@batch_size=4,seed=1"
    kinds |= check_view(root / f"{case}{variant}", root / f"plain-{case}{variant}", CASES[case][2])
    assert kinds == {"none", "mixup", "cutmix"}


@pytest.mark.parametrize(("view", "after_width"), [("echo", 1), ("bucket", 1), ("mixture", 0)])
def test_any_order_of_rows_is_blended(root: Path, view: str, after_width: int) -> None:
    assert check_view(root / view, root / f"plain-{view}", after_width) >= {"mixup", "cutmix"}


def test_draws_follow_the_seed_the_epoch_and_the_batch(root: Path) -> None:
    def weights(view: str, epoch: int = 0) -> list[float]:
        return [draw["weight"] for draw in epoch_draws(root / view, epoch) if draw["kind"] == "mixup"]

    drawn = weights("floats") + weights("floats", 1) + weights("floats@seed=9")
    assert len(set(drawn)) == len(drawn) > 6
    assert weights("floats") == weights("bytes") == weights("mixture")
    second = batch_files(root / "floats/epoch-0/rank-1-of-2")[1]
    assert blend_draws(second) == blend_draws(root / "floats/epoch-0/00000003.safetensors")


def test_threads_caches_and_kernels_change_nothing(cli: Cli, root: Path, data: Path) -> None:
    spec = spec_of(**{case: view_of(case) for case in CASES})
    alone = cli.export(data, spec, "--threads", 1, "--no-cache", env={"FEEDFS_SIMD": "none"})
    cli.run("warm", data, *cli.spec_flags(spec))
    crowd = cli.export(data, spec, "--threads", 7)
    for case in CASES:
        assert len({epoch_digest(folder, 0, case) for folder in (root, alone, crowd)}) == 1


def test_samples_are_those_of_the_view_without_it(cli: Cli, data: Path) -> None:
    views = {case: view_of(case) for case in ("planes", "widened", "copies")}
    for view in views.values():
        view["tensors"]["z"] = LABELS["z"]
    plain = {name: view | {"blend": False} for name, view in views.items()}
    cli.run("warm", data, *cli.spec_flags(spec_of(**plain)))
    root = cli.mount(data, spec_of(**views))
    for name in views:
        epoch_digest(root, 0, name)
    assert stats(root)["records_decoded"] == 0


def test_only_a_blend_changes_the_fingerprint_and_the_spec_prints_it(cli: Cli, data: Path) -> None:
    changes: list[dict[str, Any]] = [{"labels": "y"}, {"mixup": 1}, {"cutmix": 2}, {"chance": 1}]
    changes += [{"switch": 0.2}, {"smoothing": 0}]
    views: dict[str, Any] = {f"v{i}": {"blend": BLEND | change} for i, change in enumerate(changes)}
    views |= {"on": {}, "off": {"blend": False}, "mixed": {"mix": {"on": 1}}}
    views |= {"mixed-off": {"mix": {"on": 1}, "blend": False}}
    root = cli.mount(data, view_of("floats", views=views))
    prints = {name: info(root / name)["fingerprint"] for name in views}
    assert len(set(prints.values())) == len(views)
    again = cli.mount(data, (root / "spec.yaml").read_text())
    assert prints == {name: info(again / name)["fingerprint"] for name in views}
    without = cli.mount(data, view_of("floats", False, views={"off": {}, "mixed-off": {"mix": {"off": 1}}}))
    for name in ("off", "mixed-off"):
        assert info(without / name)["fingerprint"] == prints[name]
        assert epoch_digest(without, 0, name) == epoch_digest(root, 0, name)


def test_the_draws_have_timms_distributions(cli: Cli, source: Path) -> None:
    """tests/unit/test_blend.c has that of the weight."""
    count = 1500
    write_examples(source / "a.tfrecord", [{"x": bytes(40 * 50)}] * count)
    blends: dict[str, Any] = {
        "cut": {"cutmix": 1, "switch": 0},
        "both": {"mixup": 1, "cutmix": 1, "switch": 0.3, "chance": 0.6},
    }
    views = {name: {"blend": {"tensor": "x", **blend}} for name, blend in blends.items()}
    x = {"steps": [{"decode_raw": {"dtype": "uint8", "shape": [40, 50]}}]}
    root = cli.mount(source, {"batch_size": 1, "tensors": {"x": x}, "views": views})
    draws = {name: epoch_draws(root / name) for name in views}
    kinds = [draw["kind"] for draw in draws["both"]]
    for kind, share in {"none": 0.4, "cutmix": 0.18, "mixup": 0.42}.items():
        assert kinds.count(kind) / count == pytest.approx(share, abs=0.04)

    rng = np.random.default_rng(0)
    ratios = np.sqrt(rng.random(100_000))
    for side, start, length in ((40, "top", "height"), (50, "left", "width")):
        cut, centre = (side * ratios).astype(int), rng.integers(0, side, len(ratios))
        low, high = (centre - cut // 2).clip(0, side), (centre + (cut + 1) // 2).clip(0, side)
        for key, wanted in ((start, low), (length, high - low)):
            ours = np.array([draw[key] for draw in draws["cut"]])
            assert max(abs((ours <= at).mean() - (wanted <= at).mean()) for at in range(side)) < 0.04


@pytest.mark.parametrize("bad", [1, 4, 6])
def test_a_record_that_does_not_fit_is_named_or_skipped(cli: Cli, source: Path, bad: int) -> None:
    """Whatever it is mixed with. The others only just fit, so their mixtures may round past the end."""
    rows = ({"id": i, "x": [300.0 if i == bad else 255.49998] * 9} for i in range(9))
    write_examples(source / "a.tfrecord", rows)
    tensors = {"id": {}, "x": {"shape": [9], "dtype": "uint8"}}
    spec = {"batch_size": 9, "tensors": tensors, "blend": {"tensor": "x", "mixup": 5}}
    message = cli.refusal(source, spec)
    assert f"record {bad} " in message
    assert 'feature "x": the value 300 does not fit uint8' in message
    assert f"record {bad} " in cli.run("check", source, *cli.spec_flags(spec), status=1).stdout
    root = cli.mount(source, spec | {"on_error": "skip", "max_skipped": 1})
    for epoch in range(30):
        (batch,) = read_epoch(root / f"all/epoch-{epoch}")
        assert batch["id"].tolist() == [i for i in range(9) if i != bad]
        assert (batch["x"] == 255).all()


@pytest.mark.skipif(SANITIZED, reason="slow under a sanitizer, where no peak can be measured")
def test_a_pair_that_lacks_memory_starts_anew(cli: Cli, source: Path) -> None:
    """The second row of each pair is large, so it is refused while the first is held."""
    large = encode(noise(30, 40, 3).repeat(100, 0).repeat(100, 1), compress_level=1)
    pictures = [encode(noise(40, 40, 3, seed=seed)) for seed in range(4)] + [large] * 4
    write_examples(source / "a.tfrecord", ({"x": picture} for picture in pictures))
    x = {"steps": ["decode_image", {"random_resized_crop": 32}, {"scale": 0.1}], "dtype": "float16"}
    spec = {"batch_size": 8, "tensors": {"x": x}, "blend": {"tensor": "x", "mixup": 5}}
    out = cli.scratch / "out"
    run_bounded(100 * MIB, "export", source, out, *cli.spec_flags(spec), "--threads", 8)
    assert epoch_digest(out) == epoch_digest(cli.export(source, spec, "--no-cache", "--threads", 2))


PICTURE = {"from": "png", "steps": CROP}
VOLUME = {"from": "png", "steps": ["decode_image", {"center_crop": 24}, {"reshape": [12, 12, 12]}]}
SECOND = {
    "from": "png",
    "steps": ["decode_image", {"scale": 0.3}],
    "follows": {"tensor": "x", "as": "picture"},
}
POINTS = {"from": "soft", "shape": [3, 2], "follows": {"tensor": "x", "as": "points", "format": "xy"}}
REFUSALS: list[tuple[dict[str, Any], dict[str, Any], str]] = [
    ({"mixup": 0, "cutmix": 0}, {}, "needs 'mixup' or 'cutmix' above 0"),
    ({"mixup": -1}, {}, "'mixup' must be the alpha of a Beta distribution"),
    ({"switch": 2}, {}, "'switch' must be a number from 0 to 1"),
    ({"labels": None}, {}, "'smoothing' works on 'labels'"),
    ({"labels": ["y", "x"]}, {}, "names 'x' twice"),
    ({"tensor": "xx"}, {}, "unknown tensor 'xx'"),
    ({"labels": "id"}, {}, '"id" is int64; add the step `one_hot: CLASSES`'),
    ({}, {"y": {"from": "id", "dtype": "float32"}}, "`smoothing` needs a last axis of classes"),
    ({}, {"y": {**LABELS["y"], "output": False}}, "'y' has 'output: false'"),
    ({}, {"z": {"from": "soft", "shape": [-1]}}, 'that of "z" varies; give it'),
    ({}, {"x": {"from": "soft", "shape": [-1], "pad": 8}}, "varies under its `pad`"),
    ({}, {"x": {"from": "soft", "shape": [6], "copies": 2}}, "`cutmix` takes a box out of a picture"),
    ({}, {"x": VOLUME}, "cannot tell the height and the width in the shape [12, 12, 12]"),
    ({}, {"x": {**PICTURE, "dtype": "int64"}}, '"x" is int64; give it such a `dtype`'),
    ({}, {"z": SECOND}, "'z' follows 'x', and 'blend' would take them out of line"),
    ({"cutmix": 0}, {"other": SECOND}, "the other in its 'labels', without 'cutmix'"),
    (
        {},
        {"mask": {**PICTURE, "draws_like": "x"}},
        "'mask' draws like 'x', and 'blend' would take them out of line",
    ),
    ({"cutmix": 0}, {"z": POINTS}, "masks, boxes and points cannot be mixed"),
    (
        {"tensor": "shown"},
        {"x": {**PICTURE, "output": False}, "shown": {"from_tensor": "x"}, "other": POINTS},
        "'other' follows 'shown', and 'blend' would take them out of line",
    ),
]


@pytest.mark.parametrize(("blend", "tensors", "message"), REFUSALS)
def test_what_cannot_be_mixed_is_refused(
    cli: Cli, data: Path, blend: dict[str, Any], tensors: dict[str, Any], message: str
) -> None:
    spec = {"tensors": view_of("floats")["tensors"] | tensors, "blend": BLEND | blend}
    assert message in cli.refusal(data, spec, status=2)


def test_packed_rows_and_a_sources_own_blend_are_refused(cli: Cli, data: Path) -> None:
    packed = {"pack": 3, "tensors": {"x": {"from": "soft", "shape": [-1]}}}
    blend = {"blend": {"tensor": "x", "mixup": 1}}
    for spec in (packed | blend, {"views": {"a": packed, "b": {"mix": {"a": 1}, **blend}}}):
        assert "a row of 'pack' holds several records" in cli.refusal(data, spec, status=2)
    spec = {"views": {"a": view_of("floats"), "b": {"mix": {"a": 1}}}}
    assert "its source 'a' has 'blend'" in cli.refusal(data, spec, status=2)


@pytest.mark.parametrize("copies", [None, 2])
def test_a_picture_that_follows_is_mixed_among_the_labels(cli: Cli, data: Path, copies: int | None) -> None:
    tensors = {"x": {**CASES["floats"][0], "copies": copies}, "z": SECOND}
    blended = view_of("floats", blend=BLEND | {"cutmix": 0})
    blended["tensors"] |= {name: {**keys, "dtype": "float16"} for name, keys in tensors.items()}
    plain = view_of("floats", False)
    plain["tensors"] |= tensors
    root = cli.mount(data, spec_of(blended=blended, plain=plain))
    assert "mixup" in check_view(root / "blended", root / "plain", 1)


def test_a_picture_that_follows_may_be_mixed_through_a_tensor_made_from_it(cli: Cli, data: Path) -> None:
    view = view_of("floats", blend=BLEND | {"cutmix": 0})
    direct = view | {"tensors": view["tensors"] | {"z": SECOND}}
    view["tensors"] |= {"second": SECOND | {"output": False}, "z": {"from_tensor": "second"}}
    root = cli.export(data, spec_of(direct=direct, through=view))
    assert np.array_equal(column(root / "through", "z"), column(root / "direct", "z"))
