"""random_rotate, rand_augment and trivial_augment against Pillow. tests/trainers has timm and torchvision."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from support.batch import read_batch
from support.cli import Cli
from support.drawn import feed_drawn
from support.media import Array, distance, encode, noise, source_of, spec_of
from support.warped import METHODS, Case, Sample, samples

SHAPES = [(67, 75, 3), (9, 14, 1), (1, 1, 3), (1, 70, 3), (70, 2, 1)]
ENHANCERS = {
    "Color": ImageEnhance.Color,
    "Contrast": ImageEnhance.Contrast,
    "Brightness": ImageEnhance.Brightness,
    "Sharpness": ImageEnhance.Sharpness,
}


def with_pillow(picture: Image.Image, name: str, amount: float, method: str, fill: Any) -> Image.Image:
    """Amounts are timm's arguments, and translations in pixels are torchvision's."""
    name = name.removesuffix("Increasing")
    maps = {
        "Identity": (1, 0, 0, 0, 1, 0),
        "ShearX": (1, amount, 0, 0, 1, 0),
        "ShearY": (1, 0, 0, amount, 1, 0),
        "TranslateX": (1, 0, -int(amount), 0, 1, 0),
        "TranslateY": (1, 0, 0, 0, 1, -int(amount)),
        "TranslateXRel": (1, 0, amount * picture.width, 0, 1, 0),
        "TranslateYRel": (1, 0, 0, 0, 1, amount * picture.height),
    }
    if name in maps:
        return picture.transform(
            picture.size, Image.Transform.AFFINE, maps[name], METHODS[method], fillcolor=fill
        )
    if name == "Rotate":
        return picture.rotate(amount, METHODS[method], fillcolor=fill)
    if name in ENHANCERS:
        return ENHANCERS[name](picture).enhance(amount)
    if name == "Solarize":
        return picture.point(lambda v: v if v < amount else 255 - v)
    if name == "SolarizeAdd":
        return picture.point(lambda v: v + amount if v < 128 else v)
    if name == "Posterize":
        return picture.point(lambda v: v - v % 2 ** (8 - amount))
    if name == "AutoContrast":
        return ImageOps.autocontrast(picture)
    return {"Equalize": ImageOps.equalize, "Invert": ImageOps.invert}[name](picture)


def rotated(values: Array, angle: float, method: str, fill: float) -> Array:
    planes = [Image.fromarray(plane) for plane in np.moveaxis(values, 2, 0)]
    return np.dstack([np.asarray(plane.rotate(angle, METHODS[method], fillcolor=fill)) for plane in planes])


def assert_even(outcomes: Iterable[Hashable], kinds: int) -> None:
    counts = np.array(list(Counter(outcomes).values()))
    assert len(counts) == kinds
    assert ((counts - counts.mean()) ** 2 / counts.mean()).sum() < kinds + 5 * (2 * kinds) ** 0.5


def draws_of(cli: Cli, rows: int, **steps: Any) -> dict[str, list[dict[str, Any]]]:
    tensors = {name: {"steps": [{"decode_raw": {"shape": [1, 1, 3]}}, step]} for name, step in steps.items()}
    _, draws = feed_drawn(cli, [bytes(3)] * rows, tensors)
    return {name: [row[name][0] for row in draws] for name in steps}


def test_random_rotate_is_pillows(cli: Cli) -> None:
    cases = [
        Case(
            {"random_rotate": {"degrees": degrees, "fill": [9, 200, 31][: shape[2]], "method": method}},
            shape,
            n,
        )
        for degrees, n in [(180, 8), ([90, 90], 1), ([-30, -30], 1), ([180, 180], 1), (0, 2)]
        for method in METHODS
        for shape in SHAPES
    ]
    for sample in samples(cli, *cases, Case({"random_rotate": {"degrees": 45}}, SHAPES[0], 4)):
        method = sample.case.keys.get("method", "nearest")
        expected = with_pillow(sample.before, "Rotate", sample.draw["angle"], method, sample.case.fill)
        assert sample.distance_to(expected) <= (method != "nearest"), (sample.case, sample.draw)


def test_random_rotate_takes_any_dtype_and_any_channels(cli: Cli) -> None:
    values = noise(11, 13, 6)
    tensors = {
        f"{dtype}-{method}": {
            "steps": [
                {"decode_raw": {"shape": values.shape}},
                *steps,
                {"random_rotate": {"degrees": [10, 80], "method": method, "fill": 7}},
            ]
        }
        for dtype, steps in {"uint8": [], "int64": [{"add": 0}], "float32": [{"scale": 1}]}.items()
        for method in METHODS
    }
    batch, (draws,) = feed_drawn(cli, [values.tobytes()], tensors)
    for name in tensors:
        dtype, method = name.split("-")
        exact = rotated(values.astype(np.float32), draws[name][0]["angle"], method, 7)
        assert batch[name].dtype == dtype
        expected = exact.clip(0, 255) if dtype == "uint8" else exact
        assert distance(batch[name][0], expected) <= (1e-3 if dtype == "float32" else 0.501), name


@pytest.mark.parametrize("shape", [(70_000, 3, 1), (3, 70_000, 1)])
def test_a_picture_past_pillows_fixed_point(cli: Cli, shape: tuple[int, int, int]) -> None:
    values = noise(*shape)
    raw = {"decode_raw": {"shape": shape}}
    tensors = {
        name: {"steps": [raw, {"random_rotate": {"degrees": 0.003, "method": name}}]} for name in METHODS
    }
    batch, (draws,) = feed_drawn(cli, [values.tobytes()], tensors)
    for method in METHODS:
        expected = rotated(values, draws[method][0]["angle"], method, 0)
        assert distance(batch[method][0], expected) <= (method != "nearest")


def replay_rand_augment(sample: Sample) -> Image.Image:
    picture = sample.before
    for operation in sample.draw["operations"]:
        if operation["applied"]:
            amount, method = operation.get("argument", 0), operation.get("method", "")
            picture = with_pillow(picture, operation["name"], amount, method, sample.case.fill)
    return picture


def test_each_operation_of_rand_augment_is_pillows(cli: Cli) -> None:
    step = {"rand_augment": {"count": 1, "magnitude": 6, "std": 4, "fill": 128}}
    seen = set()
    for sample in samples(cli, *(Case(step, shape, 250) for shape in SHAPES)):
        (operation,) = sample.draw["operations"]
        blends = "method" in operation
        assert sample.distance_to(replay_rand_augment(sample)) <= blends, (sample.case, operation)
        seen.add((operation["name"], operation["applied"], operation.get("method")))
    assert len(seen) == 15 + 10 + 5 * 2


def test_chains_of_rand_augment_are_exact_with_nearest(cli: Cli) -> None:
    cases = [
        Case(
            {"rand_augment": {"count": count, "method": "nearest", "fill": [124, 116, 104]}}, (21, 30, 3), 100
        )
        for count in (2, 8)
    ]
    for sample in samples(cli, *cases):
        assert len(sample.draw["operations"]) == sample.case.keys["count"]
        assert sample.distance_to(replay_rand_augment(sample)) == 0, sample.draw


def test_trivial_augment_is_pillows(cli: Cli) -> None:
    cases = [Case({"trivial_augment": {}}, shape, 100) for shape in SHAPES]
    cases += [Case({"trivial_augment": {"method": method, "fill": 77}}, SHAPES[0], 100) for method in METHODS]
    for sample in samples(cli, *cases):
        name, method = sample.draw["name"], sample.case.keys.get("method", "nearest")
        amount = sample.draw["magnitude"] + (name in ENHANCERS)
        expected = with_pillow(sample.before, name, amount, method, sample.case.fill)
        blends = method != "nearest" and name in ("ShearX", "ShearY", "Rotate")
        assert sample.distance_to(expected) <= blends, (sample.case, sample.draw)


def test_frames_share_a_draw(cli: Cli) -> None:
    steps = [{"random_rotate": 90}, "rand_augment", "trivial_augment"]
    tensors = {str(i): {"shape": [3], "steps": ["decode_image", step]} for i, step in enumerate(steps)}
    batch, _ = feed_drawn(cli, [[encode(noise(8, 9, 4))] * 3] * 20, tensors)
    for name in tensors:
        assert (batch[name] == batch[name][:, :1]).all()
        assert len(np.unique(batch[name], axis=0)) > 8


def test_the_draws_are_distributed_as_the_references(cli: Cli) -> None:
    draws = draws_of(
        cli,
        6000,
        either_way={"random_rotate": 20},
        between={"random_rotate": {"degrees": [100, 130]}},
        usual="rand_augment",
        uniform={"rand_augment": {"count": 1, "magnitude": 8, "std": 101}},
        endless={"rand_augment": {"count": 1, "magnitude": 8, "std": np.inf}},
        trivial="trivial_augment",
    )
    for name, low, high in ("either_way", -20, 20), ("between", 100, 130):
        angles = [draw["angle"] for draw in draws[name]]
        assert low <= min(angles) < max(angles) < high
        assert_even(map(int, np.floor(angles)), high - low)

    pairs = [draw["operations"] for draw in draws["usual"]]
    assert_even(((a["name"], b["name"]) for a, b in pairs), 15 * 15)
    assert_even(((a["name"], a["applied"], b["applied"]) for a, b in pairs), 15 * 4)
    sized = [operation for pair in pairs for operation in pair if "magnitude" in operation]
    assert_even(((o["name"], o["method"], o["argument"] > 0) for o in sized if "method" in o), 5 * 4)
    assert_even(((o["name"], o["argument"] > 1) for o in sized if o["name"][:-10] in ENHANCERS), 4 * 2)
    magnitudes = np.array([operation["magnitude"] for operation in sized])
    assert np.quantile(magnitudes, [0.1587, 0.5, 0.8413]) == pytest.approx([8.5, 9, 9.5], abs=0.04)
    assert magnitudes.max() == 10
    assert (magnitudes == 10).mean() == pytest.approx(0.0228, abs=0.008)
    for name in "uniform", "endless":
        lone = [draw["operations"][0] for draw in draws[name]]
        assert_even((int(operation["magnitude"]) for operation in lone if "magnitude" in operation), 8)

    assert_even((draw["name"] for draw in draws["trivial"]), 14)
    turns = [draw["magnitude"] for draw in draws["trivial"] if draw["name"] == "Rotate"]
    assert_even(map(abs, turns), 31)
    assert_even((turn > 0 for turn in turns if turn), 2)
    assert max(turns) == 135


def test_skip_allows_for_bicubics_overshoot(cli: Cli) -> None:
    pictures = [np.array([low, 100] * 8, np.float32).tobytes() for low in (0, 90)]
    raw = {"decode_raw": {"dtype": "float32", "shape": [4, 4]}}

    def rows_kept(**keys: Any) -> int:
        spec = spec_of(raw, {"random_rotate": {"degrees": 5, "fill": 95, **keys}}, dtype="uint8")
        root = cli.mount(source_of(cli, pictures), {**spec, "on_error": "skip", "max_skipped": 1})
        return len(read_batch(root / "all/epoch-0/00000000.safetensors")["x"])

    assert rows_kept(method="bilinear") == 2
    assert rows_kept(method="bicubic") == 1


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["decode_image", "random_rotate"], "{degrees: 15}"),
        (["decode_image", {"random_rotate": -5}], "a number from 0 to 360, or [LOW, HIGH]"),
        (["decode_image", {"random_rotate": [5, 1]}], "the lower one first"),
        (["decode_image", {"random_rotate": [0, 361]}], "between -360 and 360"),
        (["decode_image", {"random_rotate": {"degrees": 5, "fill": 256}}], "'fill' does not fit"),
        (
            [
                {"decode_image": {"palette": "indices"}},
                {"random_rotate": {"degrees": 5, "method": "bilinear"}},
            ],
            "method: nearest",
        ),
        (["decode_image", {"rand_augment": {"magnitude": 11}}], "from 0 to 10"),
        (["decode_image", {"rand_augment": {"std": -1}}], "'std' must not be negative"),
        (["decode_image", {"rand_augment": {"std": -np.inf}}], "'std' must not be negative"),
        (["decode_image", {"rand_augment": {"std": np.nan}}], "a number or .inf"),
        (["decode_image", {"rand_augment": 2}], "name its keys"),
        (["decode_image", {"rand_augment": "rand-m9-mstd0.5-inc1"}], "{magnitude: 9, count: 2, std: 0.5}"),
        (["decode_image", {"trivial_augment": 31}], "name its keys"),
        (["decode_image", {"rand_augment": {"count": 9}}], "'count'"),
        (["decode_image", {"rand_augment": {"fill": [1, 2]}}], "'fill' has 2 values"),
        (["decode_image", {"scale": 2}, "rand_augment"], "pictures of uint8"),
        ([{"decode_image": {"palette": "indices"}}, "trivial_augment"], "palette indices"),
    ],
)
def test_what_cannot_work_is_refused(cli: Cli, steps: list[Any], message: str) -> None:
    source = source_of(cli, [encode(Image.fromarray(noise(4, 4, 3)).quantize(4))])
    assert message in cli.refusal(source, spec_of(*steps), status=2)
