"""What is allowed but seldom meant gets a warning wherever a source is opened, and right uses get none."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import feedfs
from support.cli import Cli, Spec
from support.media import encode, noise
from support.tfrecord import example, field, write_examples, write_records

RANKING_LIST = field(1, example({"relevance": [1]})) * 2 + field(2, example({"query": "q"}))
CROP, FLIP = {"random_crop": 8}, "random_flip"


def warnings_of(cli: Cli, source: Path, spec: Spec, *flags: object) -> str:
    """Those of `warm` on a cold cache, which `check` must repeat on the warm one."""
    said = cli.run("warm", source, *cli.spec_flags(spec), *flags).stderr
    again = cli.run("check", source, *cli.spec_flags(spec), *flags).stderr
    cold, warm = (
        sorted(re.findall(r"warning: (.*)", re.sub(r"/\S*spec-\d+", "spec", text))) for text in (said, again)
    )
    assert cold == warm
    return "\n".join(cold)


def assert_warns(said: str, words: str) -> None:
    """No words stand for no warning."""
    assert words in said if words else not said


def picture(height: int, width: int) -> bytes:
    return encode(noise(height, width))


def pair_spec(image: list[Any], mask: list[Any]) -> dict[str, Any]:
    return {
        "tensors": {
            "image": {"steps": ["decode_image", *image]},
            "mask": {"steps": ["decode_image", *mask], "draws_like": "image"},
        }
    }


def resize(side: int) -> dict[str, Any]:
    return {"resize": {"size": side}}


@pytest.mark.parametrize(
    ("mask_size", "image", "mask", "words"),
    [
        ((16, 16), [CROP, FLIP], [CROP], '(random_crop) are not those of "image" (random_crop, random_flip)'),
        ((16, 16), [CROP, FLIP], [FLIP, CROP], "(random_flip, random_crop) are not"),
        ((16, 16), [], [FLIP], 'not those of "image" (none)'),
        ((16, 16), [], [], '"image" has no random step'),
        ((16, 16), [CROP], [{"random_crop": 9}], "another `size`"),
        ((16, 16), [CROP], [{"random_crop": {"size": 8, "padding": 1}}], "another `padding`"),
        (
            (16, 16),
            [{"random_resized_crop": 8}],
            [{"random_resized_crop": {"size": 8, "scale": [0.5, 1]}}],
            "`scale`",
        ),
        ((12, 16), [CROP], [CROP], 'a picture of [12, 16], and that of "image" one of [16, 16]'),
        ((16, 16), [resize(12), CROP], [CROP], "one of [12, 12]"),
        ((16, 16), [{"center_crop": 12}, CROP], [resize(12), CROP], "center_crop leaves 100%"),
        ((16, 16), [CROP, {"center_crop": 4}, FLIP], [CROP, FLIP], "but 50% and 50%"),
        ((8, 16), [FLIP], [FLIP], "its picture is [8, 16]"),
        ((16, 16), [CROP, FLIP, {"scale": 2}], [CROP, FLIP, resize(4)], ""),
        ((16, 16), [{"scale": 2}, {"center_crop": 12}, CROP], [{"center_crop": 12}, CROP], ""),
        (
            (16, 16),
            [{"random_resized_crop": 8}],
            [{"random_resized_crop": {"size": 4, "method": "nearest"}}],
            "",
        ),
        ((8, 12), [resize(10), CROP], [resize(10), CROP], ""),
        ((8, 8), [FLIP], [FLIP], ""),
    ],
)
def test_draws_like_needs_the_same_steps_and_sizes(
    cli: Cli, source: Path, mask_size: tuple[int, int], image: list[Any], mask: list[Any], words: str
) -> None:
    write_examples(source / "a", [{"image": picture(16, 16), "mask": picture(*mask_size)}] * 2)
    assert_warns(warnings_of(cli, source, pair_spec(image, mask)), words)


def test_one_record_whose_mask_has_another_size_is_named(cli: Cli, source: Path) -> None:
    rows = [{"image": picture(9 + i % 3, 9), "mask": picture(9 + i % 3, 9)} for i in range(600)]
    write_examples(source / "a", rows)
    assert not warnings_of(cli, source, pair_spec([CROP], [CROP]))
    rows[577]["mask"] = picture(9, 20)
    write_examples(source / "a", rows)
    assert "a: record 577 " in warnings_of(cli, source, pair_spec([CROP], [CROP]))

    # In a large view only `check` is sure to meet it.
    write_examples(source / "a", (row | {"ballast": bytes(30_000)} for row in rows))
    assert "a: record 577 " in cli.run("check", source, *cli.spec_flags(pair_spec([CROP], [CROP]))).stderr


def test_a_view_without_augmentation_may_keep_draws_like(cli: Cli, source: Path) -> None:
    write_examples(source / "a", [{"image": picture(9, 9), "mask": picture(9, 9)}])
    views = {"train": pair_spec([FLIP], [FLIP]), "test": pair_spec([], [])}
    assert not warnings_of(cli, source, {"views": views})


@pytest.mark.parametrize(
    ("names", "files", "words"),
    [
        (["t-0-of-4", "t-1-of-4", "t-3-of-4"], None, "t-2-of-4 is missing: only 3 of 4"),
        (["d/t-00001-of-00002.rec"], "d", "d/t-00000-of-00002.rec is missing"),
        (["t-1-of-3", "t-3-of-3"], "t-*", "t-2-of-3 is missing"),
        (["day1-0-of-2", "day1-1-of-2", "day2-0-of-2"], None, "day2-1-of-2 is missing"),
        (["t-0-of-4", "t-2-of-4"], "t-[0-2]-*", "t-1-of-4 is missing"),
        (["t-0-of-4", "t-1-of-4"], "t-[01]-*", ""),
        (["t-0-of-4", "t-1-of-4"], ["t-0-of-4", "t-1-of-4"], ""),
        (["t-0-of-2", "t-1-of-2", "u-0-of-2"], "t-*", ""),
        (["t-1-of-2", "t-2-of-2"], None, ""),
        (["host0/t-0-of-2", "host1/t-1-of-2"], None, ""),
    ],
)
def test_a_missing_shard_is_named_unless_files_leaves_it_out(
    cli: Cli, source: Path, names: list[str], files: Any, words: str
) -> None:
    for name in names:
        write_examples(source / name, [{"x": 1}])
    assert_warns(warnings_of(cli, source, {"files": files, "tensors": {"x": {}}}), words)
    assert not warnings_of(cli, source / names[0], {"tensors": {"x": {}}})


def test_a_saved_inferred_spec_misses_the_neighbours_of_a_lone_shard(cli: Cli, source: Path) -> None:
    write_examples(source / "train-00001-of-00003", [{"x": 1}])
    assert "train-00000-of-00003 is missing" in warnings_of(cli, source, cli.run("infer", source).stdout)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"last_batch": "drop", "batch_size": 4}, "has no batch: it has 3 of the 4 rows"),
        ({"filter": {"tensor": "x", "min_length": 3}}, "keeps 0 of 3 records, as none has a length"),
        ({"split": [0, 1e-9]}, "none falls in the range of `split`"),
        ({"pack": 7}, "6 values in all, and a row of `pack` takes 7"),
        ({"pack": 3, "last_batch": "drop", "batch_size": 3}, "it has 2 of the 3 rows"),
        ({"pack": 3, "last_batch": "drop", "batch_size": 2}, ""),
        ({"batch_size": 4}, ""),
    ],
)
def test_an_empty_epoch_gets_its_cause(cli: Cli, source: Path, keys: dict[str, Any], words: str) -> None:
    write_examples(source / "a", [{"x": [1, 2]}] * 3)
    assert_warns(warnings_of(cli, source, {**keys, "tensors": {"x": {"shape": [-1]}}}), words)


def test_a_batch_size_in_a_name_can_empty_an_epoch(cli: Cli, source: Path) -> None:
    write_examples(source / "a", [{"x": [1]}] * 3)
    spec, words = {"batch_size": 2, "last_batch": "drop", "tensors": {"x": {}}}, "it has 3 of the 4 rows"
    root = cli.mount(source, spec)
    for size, expected in ((3, ""), (4, words)):
        name = f"all@batch_size={size}"
        assert (root / name).is_dir()
        assert_warns((root / "errors.log").read_text(), expected)
        done = cli.run("export", source, cli.scratch / name, *cli.spec_flags(spec), "--view", name)
        assert_warns(done.stderr, expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "oslo\t2\nlima\t1\n",
            'finds 0 of 5 sampled values in words.txt: line 1 there is "oslo\\t2", and a value is "oslo"',
        ),
        ("  7 rome\n  2 lima\n", 'line 2 there is "  2 lima", and a value is "lima"'),
        ("oslo \nlima \n42", "finds 1 of 5"),
        ("Oslo\nLima\n42\n", '"Oslo", and a value is "oslo"'),
        ("?\nred\nblue\n", "is it this feature's vocabulary?"),
        ("lima\nOSLO 3\noslo\n", ""),
        ("42\n", ""),
    ],
)
def test_a_vocabulary_that_does_not_fit_is_shown_beside_a_value(
    cli: Cli, source: Path, text: str, words: str
) -> None:
    write_examples(source / "a", [{"city": city} for city in ("oslo", "lima", "oslo", "42", "bern")] + [{}])
    (cli.scratch / "words.txt").write_text(text)
    spec = {"tensors": {"city": {"default": "?", "steps": [{"lookup": "words.txt"}]}}}
    assert_warns(warnings_of(cli, source, spec), words)


def test_a_vocabulary_is_tried_on_records_from_all_over(cli: Cli, source: Path) -> None:
    for shard in range(3):
        write_examples(source / f"part-{shard}", [{"id": shard}] * 1000)
    spec = {"tensors": {"id": {"steps": [{"lookup": "ids.txt"}]}}}
    (cli.scratch / "ids.txt").write_text("2\n")
    assert not warnings_of(cli, source, spec)
    (cli.scratch / "ids.txt").write_text("2.0\n")
    assert 'is "2.0", and a value is "0"' in warnings_of(cli, source, spec)


@pytest.mark.parametrize("record", [RANKING_LIST, field(3, b"text")], ids=["ranking", "other-fields"])
@pytest.mark.parametrize("keys", [{"shape": [-1], "optional": True}, {"default": 0, "optional": True}, {}])
def test_other_messages_are_refused(cli: Cli, source: Path, record: bytes, keys: dict[str, Any]) -> None:
    write_records(source / "a", [record] * 3)
    message = cli.refusal(source, {"tensors": {"relevance": keys}})
    assert "a: record 0 at byte 0: not a tf.train.Example" in message
    assert "optional" not in message


def test_a_shard_of_other_messages_among_examples_is_named(cli: Cli, source: Path) -> None:
    spec = {"tensors": {"relevance": {"default": 0}}}
    write_records(
        source / "a", [example({"relevance": 1})] * 999 + [b"", example({"more": 1}) + field(9, b"")]
    )
    write_records(source / "b", [b"", example({"more": 1}) + field(9, b"")])
    assert not warnings_of(cli, source, spec)
    write_records(source / "c", [RANKING_LIST])
    assert "c: record 0 at byte 0: not a tf.train.Example" in warnings_of(cli, source, spec)


def test_an_optional_feature_must_be_in_some_view(cli: Cli, source: Path) -> None:
    write_examples(source / "train", [{"x": 1, "label": 1}])
    write_examples(source / "test", [{"x": 1}])

    def spec(name: str) -> dict[str, Any]:
        views = {view: {"files": view} for view in ("train", "test")}
        return {"tensors": {"x": {}, name: {"default": 0, "optional": True}}, "views": views}

    assert not warnings_of(cli, source, spec("label"))
    assert warnings_of(cli, source, spec("lable")).endswith('every row; the nearest name is "label"')
    assert warnings_of(cli, source, spec("weight")).endswith('"weight", so it is missing in every row')
    assert "nearest" not in cli.refusal(source, {"tensors": {"weight": {}}}, status=2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tensors:\n  x:\n    shape: [-1]\n    pad:\n", "spec.yaml:4: tensor 'x': 'pad' has no value"),
        ("files:\ntensors: {x: }", "spec.yaml:1: 'files' has no value"),
        ("tensors: {x: }\nviews:\n  a:\n    shuffle:\n", "spec.yaml:4: view 'a': 'shuffle' has no value"),
        ("tensors: {x: {steps: [normalize: {mean: , std: 2}]}}", "normalize: 'mean' has no value"),
        ("tensors:\n  x: {pad: null, steps: [log1p: ]}\nviews:\n  a:\n  b: {tensors: , seed: ~}", ""),
    ],
)
def test_a_key_without_a_value_is_named(cli: Cli, source: Path, text: str, words: str) -> None:
    write_examples(source / "a", [{"x": 1}])
    assert_warns(warnings_of(cli, source, text), words)


def open_in_python(how: str, source: Path, spec: dict[str, Any]) -> None:
    if how == "mount":
        with feedfs.mount(source, spec=spec):
            pass
    else:
        feedfs.Loader.from_source(source, spec=spec).close()


@pytest.mark.parametrize("how", ["mount", "from_source"])
def test_a_dict_gets_paths_in_place_of_lines(
    source: Path, how: str, caplog: pytest.LogCaptureFixture, monkeypatch: pytest.MonkeyPatch
) -> None:
    write_examples(source / "a", [{"x": 1, "a.b": "text"}])
    x: dict[str, Any] = {"tensors": {"x": {}}}
    wrong: list[tuple[dict[str, Any], str]] = [
        ({"tensors": {"x": {"steps": ["log1p", "sharpen"]}}}, "tensors.x.steps[1]: unknown step"),
        ({"tensors": {"x": {"shape": np.array([2, 0])}}}, "tensors.x.shape[1]: 'shape' must be"),
        ({"tensors": {"x": {"steps": ["log1p", "inflate"]}}}, 'tensors.x.steps[1]: tensor "x"'),
        ({"tensors": {"a.b": {"dtype": "int8"}}}, 'tensors["a.b"]: tensor "a.b"'),
        ({**x, "views": {"v": {"bucket": "x"}}}, "views.v.bucket: `bucket` needs"),
        ({**x, "views": {"v": {"files": "b"}}}, 'views.v: view "v": files'),
        ({"tensors": {"a.b": {"steps": [{1, 2}]}}}, 'tensors["a.b"].steps[0]: a spec is made of'),
        ({"tensors": {1: {}, "1": {}}}, "tensors: two keys read '1'"),
        ({}, "there are no 'tensors'"),
    ]
    for spec, start in wrong:
        with pytest.raises(feedfs.SpecError, match="^" + re.escape(f"spec: {start}")):
            open_in_python(how, source, spec)

    monkeypatch.chdir(source.parent)
    Path("words.txt").write_text("other\n")
    with caplog.at_level(logging.WARNING, "feedfs"):
        open_in_python(how, source, {"tensors": {"a.b": {"steps": [{"lookup": "words.txt"}]}}})
    assert 'warning: spec: tensors["a.b"].steps[0].lookup: tensor "a.b"' in caplog.text


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["123456789", "5.0"], "line 1: feature 'n': 123456789 is stored as 123456792"),
        (
            ["0.5", "[1, 16777217, 16777219]"],
            "line 2: feature 'n': 16777217 is stored as 16777216, and 1 more",
        ),
        (["[[0.5], [9223372036854775807]]"], "9223372036854775807 is stored as"),
        (['{"float": [16777217]}'], "16777217 is stored as"),
        (["1700000001.25"], "1700000001.25 is stored as 1700000000"),
        (["1e-50"], "1e-50 is stored as 0"),
        (["0.5", "1e-400"], "line 2: a number too near 0 for a float is stored as 0"),
        (["[-1e-400,2]"], "line 1: a number too near 0"),
        (["0.1", "3.141592653589793", "16777216", "1e20", "1.2345679e8", "1.4013e-45", "0e-400", "true"], ""),
        (["9223372036854775807", "123456789"], ""),
    ],
)
def test_write_says_when_a_float_changes_a_number(
    cli: Cli, source: Path, values: list[str], words: str
) -> None:
    lines = "".join(f'{{"n": {value}}}\n' for value in values)
    assert_warns(cli.run("write", source / "a", stdin=lines).stderr, words)
