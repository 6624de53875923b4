"""`chance`, `one_of` and `copies`, and the draws that origins.json gives of them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support.batch import read_batch, read_epoch
from support.cli import Cli, stats
from support.drawn import feed_drawn
from support.media import encode, feed_many, noise, source_of, spec_of
from support.rows import column, info, origins
from support.tfrecord import write_examples

RAW = {"decode_raw": {"shape": [6, 8, 3], "dtype": "int64"}}
CROP = {"random_crop": {"size": [4, 5]}}


def near(count: int, total: int, share: float) -> bool:
    """Within four standard deviations."""
    return bool(abs(count - total * share) <= 4 * np.sqrt(total * share * (1 - share)))


def cut(picture: Any, draw: dict[str, Any]) -> Any:
    return picture[draw["top"] : draw["top"] + draw["height"], draw["left"] : draw["left"] + draw["width"]]


def test_a_chance_holds_for_steps_on_numbers_and_on_pictures(cli: Cli) -> None:
    picture = noise(6, 8, 3).astype(np.int64)
    shifted = {"size": [6, 8], "padding": 2}
    tensors: dict[str, Any] = {
        "added": {"steps": [RAW, {"add": {"value": 5, "chance": 0.25}}]},
        "scaled": {"steps": [RAW, {"scale": 1}, {"scale": {"by": 2, "chance": 0.75}}]},
        "never": {"steps": [RAW, {"clip": {"value": [0, 1], "chance": 0}}]},
        "always": {"steps": [RAW, {"random_crop": shifted}]},
        "shifted": {"steps": [RAW, {"random_crop": {**shifted, "chance": 0.5}}], "draws_like": "always"},
    }
    batch, draws = feed_drawn(cli, [picture.tobytes()] * 2000, tensors)
    applied = {name: np.array([row[name][0]["applied"] for row in draws]) for name in tensors}
    for name, share in {"added": 0.25, "scaled": 0.75, "never": 0, "always": 1, "shifted": 0.5}.items():
        assert near(applied[name].sum(), 2000, share), name
    assert near((applied["added"] & applied["scaled"]).sum(), 2000, 0.25 * 0.75)
    changed: dict[str, Any] = {
        "added": picture + 5,
        "scaled": picture * 2.0,
        "never": 0,
        "shifted": batch["always"],
    }
    for name, other in changed.items():
        assert np.array_equal(batch[name], np.where(applied[name][:, None, None, None], other, picture)), name


def test_one_of_takes_one_step_by_its_weight(cli: Cli) -> None:
    picture = noise(6, 8, 3).astype(np.int64)
    inner = {"one_of": [{"add": 2}, {"add": {"value": 3, "chance": 0.5}}]}
    choice = {"steps": [{"add": 1}, "random_flip", inner, {"add": 9}], "weights": [1, 2, 5, 0], "chance": 0.8}
    tensors = {"x": {"steps": [RAW, {"one_of": choice}, CROP]}}
    batch, draws = feed_drawn(cli, [picture.tobytes()] * 3000, tensors)
    paths: dict[tuple[Any, ...], int] = {}
    for row, drawn in zip(batch["x"], draws, strict=True):
        *steps, crop = drawn["x"]
        path: Any = tuple(step.get("chosen", step["applied"] or None) for step in steps)
        paths[path] = paths.get(path, 0) + 1
        added = {(0, True): 1, (2, 0, True): 2, (2, 1, True): 3}.get(path, 0)
        assert np.array_equal(
            row, cut(picture[:, ::-1] if steps[-1].get("flipped") else picture, crop) + added
        )
    shares = {(None,): 0.2, (0, True): 0.1, (1, True): 0.2, (2, 0, True): 0.25}
    shares |= {(2, 1, True): 0.125, (2, 1, None): 0.125}
    assert paths.keys() == shares.keys()
    assert all(near(paths[path], 3000, share) for path, share in shares.items()), paths


def test_steps_that_move_no_pixel_leave_the_other_draws_alone(cli: Cli) -> None:
    plain = [RAW, CROP, "random_flip"]
    tensors: dict[str, Any] = {
        "plain": {"steps": plain},
        "noisy": {
            "steps": [
                RAW,
                {"one_of": [{"add": 0}]},
                CROP,
                {"add": {"value": 0, "chance": 0.5}},
                "random_flip",
            ],
            "draws_like": "plain",
        },
    }
    spec = {"tensors": {name: {"from": "x", **keys} for name, keys in tensors.items()}}
    source = source_of(cli, [noise(6, 8, 3, seed=i).astype(np.int64).tobytes() for i in range(20)])
    assert "draws_like" not in cli.run("check", source, *cli.spec_flags(spec)).stderr
    view = cli.export(source, spec) / "all"
    assert np.array_equal(column(view, "plain"), column(view, "noisy"))


def test_a_transposition_by_chance_counts_among_the_steps_that_move_pixels(cli: Cli) -> None:
    turn = {"transpose": {"value": [1, 0, 2], "chance": 0.5}}
    tensors: dict[str, Any] = {
        "image": {"steps": ["decode_image", {"clip": {"value": [0, 255], "chance": 0.5}}, turn]},
        "mask": {"steps": ["decode_image", turn], "draws_like": "image"},
    }
    batch = feed_many(cli, [encode(noise(5, 5, 3))] * 20, tensors)
    assert len(np.unique(batch["image"], axis=0)) == 2
    assert np.array_equal(batch["mask"], batch["image"])


def test_the_printed_spec_means_the_same_and_a_chance_is_in_the_fingerprint(cli: Cli) -> None:
    def steps(chance: float) -> list[Any]:
        inner = {"one_of": {"steps": ["random_flip", {"add": {"value": 1, "chance": chance}}], "chance": 0.3}}
        return [RAW, {"one_of": {"steps": [inner, {"clip": [0, 9]}], "weights": [3, 1]}}]

    source = source_of(cli, [bytes(8 * 144)])
    views = {str(chance): spec_of(*steps(chance), copies=2) for chance in (0.1, 0.2)}
    root = cli.mount(source, {"views": views})
    again = cli.mount(source, (root / "spec.yaml").read_text())
    prints = [[info(top / view)["fingerprint"] for view in views] for top in (root, again)]
    assert prints[0] == prints[1]
    assert prints[0][0] != prints[0][1]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            {"scale": {"by": 2, "chance": 0.5}},
            "turns int64 [6, 8, 3] into float32 [6, 8, 3]; `scale: 1` before",
        ),
        ({"one_of": ["random_flip", CROP]}, "random_crop: `one_of` is for steps that keep shape and dtype"),
        ({"take": {"count": 6, "chance": 0.5}}, "this one picks items"),
        ({"add": {"value": 1, "chance": 50}}, "'chance' must be a number from 0 to 1, not '50'"),
        ({"random_crop": {"size": 3, "p": 0.5}}, "unknown key 'p'; write 'chance'"),
        ({"one_of": {"steps": []}}, "at least one step"),
        ({"one_of": {"steps": ["random_flip"], "weights": [1, 2]}}, "one number for each of its 'steps'"),
        ({"one_of": {"steps": ["random_flip"], "weights": [0]}}, "not all 0"),
        ({"one_of": ["random_flip"] * 31}, "more steps than the limit of 32"),
    ],
)
def test_what_cannot_be_left_to_chance_is_refused(cli: Cli, step: Any, message: str) -> None:
    assert message in cli.refusal(source_of(cli, [bytes(8 * 144)]), spec_of(RAW, step), status=2)


def test_skip_judges_a_record_with_and_without_a_step(cli: Cli) -> None:
    """5 fails only with the step, and 0 only without it."""
    steps = [{"add": {"value": 2, "chance": 0.5}}, {"add": -1}, {"one_hot": 5}]
    spec = {**spec_of(*steps), "on_error": "skip", "max_skipped": 1}
    spec["tensors"]["record"] = {"from": "@record"}
    view = cli.export(source_of(cli, [0, 1, 3, 5]), spec) / "all"
    assert column(view, "record").tolist() == [1, 2]


def test_copies_have_draws_of_their_own_from_one_decoding(cli: Cli) -> None:
    pictures = [noise(30 + i, 50 - i, 3, seed=i) for i in range(12)]
    files = [encode(picture, "JPEG") for picture in pictures]
    small = {"random_crop": {"size": [4, 5]}}
    tensors: dict[str, Any] = {
        "whole": {"steps": ["decode_image"], "pad": "longest"},
        "one": {"steps": ["decode_image", small]},
        "many": {"steps": ["decode_image", small], "copies": 5, "draws_like": "one"},
        "later": {"from_tensor": "many", "steps": ["random_flip"], "layout": "chw", "dtype": "float32"},
        "inner": {"from_tensor": "one", "steps": ["random_flip"], "copies": 7},
        "fixed": {"from_tensor": "one", "copies": 2},
    }
    batch, draws = feed_drawn(cli, files, tensors)
    assert json.loads(batch.metadata["tensors"])["many"]["copies"] == 5
    assert np.array_equal(batch["many"][:, 0], batch["one"])
    assert np.array_equal(batch["fixed"], np.stack([batch["one"]] * 2, 1))
    for row, drawn in enumerate(draws):
        assert [draw["copy"] for draw in drawn["many"]] == list(range(5))
        assert len({(draw["top"], draw["left"]) for draw in drawn["many"]}) > 3
        for copy, draw in enumerate(drawn["many"]):
            part = cut(batch["whole"][row], draw)
            assert np.array_equal(batch["many"][row, copy], part)
            flipped = part[:, ::-1] if drawn["later"][2 * copy + 1]["flipped"] else part
            assert np.array_equal(batch["later"][row, copy], flipped.transpose(2, 0, 1))
        for copy, draw in enumerate(drawn["inner"][1::2]):
            assert np.array_equal(
                batch["inner"][row, copy], batch["one"][row, :, :: -1 if draw["flipped"] else 1]
            )


def test_copies_are_the_same_from_the_cache_and_alone(cli: Cli) -> None:
    source = source_of(cli, [encode(noise(64, 80, 3, seed=i), "JPEG") for i in range(8)])
    spec = spec_of("decode_image", {"random_resized_crop": 16}, copies=3)
    root = cli.mount(source, spec)
    column(root / "all", "x", 0)
    cached = column(root / "all", "x", 1)
    assert stats(root)["cache_hits"] >= 8
    assert np.array_equal(cached, column(cli.mount(source, spec, "--no-cache") / "all", "x", 1))


def test_copies_of_lists_keep_their_lengths_and_marks(cli: Cli, source: Path) -> None:
    lists = [list(range(10, 10 + length)) for length in (9, 2, 30)]
    write_examples(source / "a.tfrecord", [{"x": one} for one in lists])
    base = {"from": "x", "shape": [-1], "copies": 3}
    flip = {"random_flip": {"axes": [0]}}
    tensors: dict[str, Any] = {
        "ragged": {**base, "steps": [flip]},
        "padded": {**base, "steps": [flip], "pad": "longest", "draws_like": "ragged"},
        "clips": {**base, "steps": [{"take": {"count": 4, "at": "random", "edge": "zero"}}]},
    }
    view = cli.mount(source, {"tensors": tensors}) / "all"
    (batch,) = read_epoch(view / "epoch-0")
    assert batch["padded.shapes"].tolist() == [[3, len(one)] for one in lists]
    wanted = []
    for row, (one, (origin,)) in enumerate(zip(lists, origins(view), strict=True)):
        copies = [one[::-1] if draw["flipped"] == [True] else one for draw in origin["draws"]["ragged"]]
        wanted += [value for copy in copies for value in copy]
        assert batch["padded"][row, :, : len(one)].tolist() == copies
        clips = [[*one[draw["first"] :], 0, 0][:4] for draw in origin["draws"]["clips"]]
        assert batch["clips"][row].tolist() == clips
    assert batch["ragged"].tolist() == wanted
    assert batch["ragged.offsets2"].tolist() == np.cumsum([0, 9, 9, 9, 2, 2, 2, 30, 30, 30]).tolist()
    assert np.array_equal(batch["clips.valid"], batch["clips"] != 0)
    assert len(set(batch["clips"][2, :, 0].tolist())) > 1


def test_a_bad_record_has_an_origin_but_no_draws(cli: Cli) -> None:
    good = encode(noise(8, 8, 3))
    root = cli.mount(source_of(cli, [good, b"no picture", good]), spec_of("decode_image", CROP))
    with pytest.raises(OSError, match="Input/output"):
        read_batch(root / "all/epoch-0/00000000.safetensors")
    assert [row[0]["draws"] is None for row in origins(root / "all")] == [False, True, False]


def test_frames_of_different_sizes_each_have_an_entry(cli: Cli) -> None:
    frames = [noise(20, 30, 3), noise(9, 7, 3)]
    tensors = {"x": {"shape": [2], "steps": ["decode_image", CROP]}}
    batch, (drawn,) = feed_drawn(cli, [[encode(frame) for frame in frames]], tensors)
    assert [draw["frame"] for draw in drawn["x"]] == [0, 1]
    assert np.array_equal(batch["x"][0], [cut(frames[draw["frame"]], draw) for draw in drawn["x"]])
