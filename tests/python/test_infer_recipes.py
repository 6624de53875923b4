"""`infer --recipe` finds the features that are meant, or says which flag to give."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
import yaml

from support.batch import Batch, batch_files, read_batch, read_epoch
from support.cli import Cli
from support.formats import with_palette
from support.inferred import photo, waves
from support.media import distance, encode, noise, raw_png
from support.scenes import SCENES, as_pixels, assert_fits, write_splits, write_tfds
from support.tfrecord import bytes_list, float_list, int64_list, write_examples
from support.tokens import sentences, write_model

RECIPES = ["imagenet", "deit", "dino", "detection", "segmentation", "pretrain", "finetune"]
ODD = 'a: [b], #c "d"\n- *e, é'


def cooked(cli: Cli, source: Path, *flags: object) -> dict[str, Batch]:
    """Each view's first batch. The spec must load without a warning."""
    spec = cli.run("infer", source, "--recipe", *flags).stdout
    root = cli.scratch / f"cooked-{len(list(cli.scratch.iterdir()))}"
    said = cli.run("export", source, root, *cli.spec_flags(spec)).stderr
    assert "warning" not in said, said
    return {view: read_epoch(root / view / "epoch-0")[0] for view in yaml.safe_load(spec)["views"]}


def refusal(cli: Cli, source: Path, *flags: object) -> str:
    done = cli.run("infer", source, "--recipe", *flags, status=2)
    assert not done.stdout
    return done.stderr


def test_wrong_usage_is_refused_before_the_source_is_opened(cli: Cli, tmp_path: Path) -> None:
    nowhere = tmp_path / "nowhere"
    message = refusal(cli, nowhere, "deitt")
    assert "did you mean deit?" in message and all(name in message for name in RECIPES)
    assert "|".join(RECIPES) in cli.run("infer", "--help").stdout
    assert "--size needs --recipe" in cli.run("infer", nowhere, "--size", 3, status=2).stderr
    for flags, words in {
        ("deit", "--mask", "m"): "deit does not use --mask; it takes --image",
        ("pretrain", "--normalize"): "pretrain does not use --normalize",
        ("dino", "--size", "0"): "--size needs a whole number",
        ("dino", "--shape", "28x"): "--shape needs sizes",
        ("dino", "--shape", "1x2x3x4"): "--shape needs sizes",
        ("detection", "--box-format", "cxcy"): "--box-format needs xyxy",
        ("pretrain", "--tokenizer", str(nowhere)): "--tokenizer: cannot open",
    }.items():
        assert words in refusal(cli, nowhere, *flags)


def test_it_asks_where_it_cannot_tell_and_takes_any_name(cli: Cli, source: Path) -> None:
    rows = [
        {ODD: encode(photo(20, 24, i)), "no": encode(photo(9, 9)), "@record": i % 2, "null": 5}
        for i in range(4)
    ]
    write_splits(source, rows)
    message = refusal(cli, source, "imagenet")
    assert "give --image FEATURE" in message and '"no"' in message and message.count("\n") == 1
    assert 'no feature "on"' in refusal(cli, source, "imagenet", "--image", "on")
    assert "does not hold one picture" in refusal(cli, source, "imagenet", "--image", "null")
    assert "give --label FEATURE" in refusal(cli, source, "deit", "--image", ODD)
    assert "give --classes N" in refusal(cli, source, "deit", "--image", ODD, "--label", "null")
    assert "needs the boxes (--boxes)" in refusal(cli, source, "detection", "--image", ODD)
    views = cooked(cli, source, "deit", "--image", ODD, "--label", "@record")
    assert views["train"]["image"].shape == (4, 3, 24, 24)
    assert views["validation"]["label"].tolist() == [0, 1, 0, 1]


def test_classes_are_counted_in_every_record_of_every_view(cli: Cli, source: Path) -> None:
    picture = encode(photo(4, 4))
    write_examples(
        source / "train-0", ({"image": picture, "label": 1 + i % 2, "coarse_label": 0} for i in range(300))
    )
    write_examples(source / "val-0", ({"image": picture, "label": n, "coarse_label": 0} for n in (1, 7)))
    done = cli.run("infer", source, "--recipe", "deit")
    assert (
        "from 1 to 7, so 1 is taken off; --classes 8" in done.stderr and "such as coarse_label" in done.stdout
    )
    for flags, classes, labels in [
        ([], 7, [0, 6]),
        (["--classes", 7], 7, [0, 6]),
        (["--classes", 8], 8, [1, 7]),
    ]:
        views = cooked(cli, source, "deit", *flags)
        assert (views["train"]["label"].shape[1], views["val"]["label"][:2].tolist()) == (classes, labels)
    assert "does not fit label, which runs from 1 to 7" in refusal(cli, source, "deit", "--classes", 6)


def test_tfds_counts_the_classes_and_marks_a_split_without_labels(cli: Cli, source: Path) -> None:
    pixels = photo(8, 8)
    splits = {"train": [1, 2], "validation": [1], "test": [-1]}
    features = {
        "image": {
            "tensor": {"shape": {"dimensions": ["8", "8", "3"]}, "dtype": "uint8", "encoding": "bytes"}
        },
        "kind": {"classLabel": {"numClasses": "5"}},
    }
    rows = {
        split: [{"image": pixels.tobytes(), "kind": n} for n in labels] for split, labels in splits.items()
    }
    write_tfds(source, rows, features)
    views = cooked(cli, source, "deit")
    assert views["train"]["label"].shape == (2, 5) and views["validation"]["label"][0] == 1
    assert "label" not in views["test"] and distance(as_pixels(views["test"]["image"][0]), pixels) < 1e-3


def blobs(seed: int, height: int = 16, width: int = 16) -> Any:
    """Three channels in which a pixel is most like its nearest neighbours."""
    ground = noise(height + 3, width + 3, 3, seed=seed).astype(int)
    return np.lib.stride_tricks.sliding_window_view(ground, (4, 4), (0, 1)).mean((3, 4)).astype(np.uint8)


@pytest.mark.parametrize(
    "form", ["grey", "pixels", "planes", "sized", "sized grey", "alpha", "grey files", "16 bits"]
)
def test_small_pictures_in_any_form(cli: Cli, source: Path, form: str) -> None:
    pictures = [blobs(i)[..., : 1 if "grey" in form else 3] for i in range(8)]

    def store(picture: Any) -> dict[str, Any]:
        if "sized" in form:
            return {"image": picture.tobytes(), "height": 16, "width": 16}
        if form == "alpha":
            return {"image": encode(np.dstack([picture, picture[..., 0]]))}
        if form == "16 bits":
            return {"image": raw_png(picture.astype(np.uint16) * 257)}
        if form == "grey files":
            return {"image": encode(picture[..., 0])}
        return {"image": (np.moveaxis(picture, 2, 0) if form == "planes" else picture).tobytes()}

    write_splits(source, [store(picture) | {"label": i % 3} for i, picture in enumerate(pictures)])
    planes = np.moveaxis(np.array(pictures), 3, 1)
    expected = (planes - planes.mean((0, 2, 3), keepdims=True)) / planes.std((0, 2, 3), keepdims=True)
    views = cooked(cli, source, "deit", "--normalize")
    assert (
        views["train"]["image"].shape == planes.shape
        and distance(views["validation"]["image"], expected) < 1e-4
    )
    assert cooked(cli, source, "dino")["train"]["local"].shape == (8, 8, planes.shape[1], 7, 7)


def test_raw_pixels_whose_values_are_no_square_need_their_shape(cli: Cli, source: Path) -> None:
    pictures = [blobs(i, 8, 32)[..., 0] for i in range(8)]
    write_splits(source, [{"image": picture.tobytes(), "label": 0} for picture in pictures])
    assert "give --shape HEIGHTxWIDTH" in refusal(cli, source, "imagenet")
    assert "256 bytes, which do not make" in refusal(cli, source, "imagenet", "--shape", "9x9")
    assert cooked(cli, source, "imagenet", "--shape", "8x32", "--size", 7)["train"]["image"].shape == (
        8,
        1,
        7,
        7,
    )


def test_floats_are_measured_and_get_no_color_steps(cli: Cli, source: Path) -> None:
    bands = [(waves(12, 12, 5, seed=i) * 900).astype(np.float32) for i in range(4)]
    write_splits(source, [{"image": float_list(b.ravel()), "label": 0} for b in bands])
    image = cooked(cli, source, "imagenet", "--shape", "12x12x5")["validation"]["image"]
    assert image.shape == (4, 5, 12, 12) and abs(image.mean()) < 1e-4 and abs(image.std() - 1) < 1e-4
    assert "are float32 with 5" in refusal(cli, source, "dino", "--shape", "12x12x5")


@pytest.mark.parametrize("fault", [{"image": b"<html>"}, {"image": []}, {"mask": []}])
def test_a_rare_record_without_its_picture_is_only_bad(cli: Cli, source: Path, fault: dict[str, Any]) -> None:
    row = {"image": encode(photo(8, 8)), "mask": encode(np.eye(8, dtype=np.uint8))}
    write_examples(source / "val-0", [row | fault] + [row] * 31)
    done = cli.run("infer", source, "--recipe", "segmentation", "--normalize")
    assert "has no picture in 1 of 32 records" in done.stderr and "not decoded" not in done.stderr
    batches = read_epoch(cli.export(source, done.stdout + "on_error: skip\n") / "val/epoch-0")
    masks = np.concatenate([batch["mask"][batch["valid"], ..., 0] for batch in batches])
    np.testing.assert_array_equal(masks, [np.eye(8)] * 31)


def test_views_that_lack_something(cli: Cli, source: Path) -> None:
    extras = [
        {"image/object/is_crowd": int64_list([0] * len(s.boxes)), "image/object/weight": []} for s in SCENES
    ]
    write_examples(
        source / "train-0",
        (s.for_detection("pixels") | extra for s, extra in zip(SCENES, extras, strict=True)),
    )
    write_examples(source / "test-0", [{"image/encoded": encode(SCENES[0].pixels)}])
    write_examples(source / "dev-0", [SCENES[0].for_detection("pixels") | extras[0]])
    write_examples(source / "val-0", [SCENES[2].for_detection("pixels") | {"image/object/mask": []}])
    write_examples(source / "holdout-0", [{"note": "nothing here"}])
    assert "view holdout is left out" in cli.run("infer", source, "--recipe", "detection").stderr
    views = cooked(cli, source, "detection")
    assert set(views) == {"train", "val", "dev", "test"} and set(views["test"]) == {"image", "valid"}
    assert views["train"]["is_crowd"].shape == views["train"]["labels"].shape == (16, 3)
    assert "masks" in views["train"] and "masks" not in views["val"] and "labels" in views["val"]
    assert views["dev"]["boxes"].shape == (16, 0, 4)


@pytest.mark.parametrize("form", ["one feature", "four features"])
def test_other_boxes_need_their_format(cli: Cli, source: Path, form: str) -> None:
    def row(scene: Any) -> dict[str, Any]:
        boxes = np.hstack([scene.boxes[:, :2], scene.boxes[:, 2:] - scene.boxes[:, :2]])
        parts = (
            {"bboxes": boxes.ravel()} if form == "one feature" else dict(zip("abcd", boxes.T, strict=True))
        )
        lists = {name: int64_list(values.tolist()) for name, values in parts.items()}
        return lists | {"photo": encode(scene.pixels), "classes": int64_list(scene.labels)}

    write_examples(source / "val-0", map(row, SCENES))
    flags = ["detection"] + ([] if form == "one feature" else ["--boxes", "a,b,c,d"])
    assert "give --box-format" in refusal(cli, source, *flags)
    batch = cooked(cli, source, *flags, "--box-format", "xywh")["val"]
    assert batch["labels"][3].tolist() == [1, 2, 3]
    for channel, (x, y, width, height) in enumerate(batch["boxes"][3]):
        assert_fits(np.array([x, y, x + width, y + height]), as_pixels(batch["image"][3])[..., channel] > 130)


def test_boxes_whose_classes_have_only_names_get_advice_that_works(cli: Cli, source: Path) -> None:
    rows = [scene.for_detection() for scene in SCENES]
    for row, scene in zip(rows, SCENES, strict=True):
        del row["image/object/class/label"]
        row["image/object/class/text"] = bytes_list("abc"[: len(scene.boxes)])
    write_examples(source / "val-0", rows)
    done = cli.run("infer", source, "--recipe", "detection")
    assert "the boxes have no labels" in done.stderr
    assert "`feedfs vocab SOURCE --feature image/object/class/text > classes.txt`" in done.stdout
    names = cli.scratch / "classes.txt"
    names.write_text(cli.run("vocab", source, "--feature", "image/object/class/text").stdout)
    spec = done.stdout.replace("classes.txt", str(names)).replace("# labels:", "labels:")
    (batch,) = read_epoch(cli.export(source, spec) / "val/epoch-0")
    assert batch["labels"][2:4].tolist() == [[0, 1, -1], [0, 1, 2]]


def test_tfds_boxes_name_their_order_and_a_trimap_is_no_mask_of_theirs(cli: Cli, source: Path) -> None:
    scene = SCENES[1]
    row = {
        "image": encode(scene.pixels),
        "segmentation_mask": encode(2 - scene.classes),
        "head_bbox": float_list((scene.boxes / scene.scale)[0, [1, 0, 3, 2]]),
    }
    mask = {"image": {"shape": {"dimensions": ["-1", "-1", "1"]}, "dtype": "uint8"}}
    write_tfds(source, {"train": [row]}, {"segmentation_mask": mask, "head_bbox": {"boundingBox": {}}})
    done = cli.run("infer", source, "--recipe", "detection")
    assert "are served as ymin, xmin, ymax, xmax" in done.stderr and "masks:" not in done.stdout
    assert "masks" in cooked(cli, source, "detection", "--mask", "segmentation_mask")["train"]


def test_a_box_of_zeros_has_no_units(cli: Cli, source: Path) -> None:
    boxes = [SCENES[1].boxes[0], [0] * 4, [0] * 4, [-1] * 4]
    rows = [{"image": encode(SCENES[1].pixels), "bbox": float_list(box)} for box in boxes]
    write_examples(source / "val-0", rows)
    done = cli.run("infer", source, "--recipe", "detection", "--box-format", "xyxy")
    assert "units: pixels" in done.stdout and "fractions" not in done.stderr


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (["cat", "dog"], "label holds strings"),
        ([0.0, 1.0], "label holds floats"),
        ([[0, 1], [1, 0]], "label holds lists"),
        ([1, None], "some records lack label"),
    ],
)
def test_it_says_why_a_label_does_not_fit(cli: Cli, source: Path, labels: list[Any], words: str) -> None:
    picture = {"image": encode(photo(8, 8))}
    write_splits(source, [picture if label is None else picture | {"label": label} for label in labels])
    message = refusal(cli, source, "imagenet")
    assert words in message and ("lookup" in message) == ("strings" in words)


@pytest.mark.parametrize("form", ["JPEG", "soft", "one bit"])
def test_a_mask_of_shades_gets_a_warning(cli: Cli, source: Path, form: str) -> None:
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    mask = {
        "JPEG": encode((levels > 99) * np.uint8(255), "JPEG"),
        "soft": encode(levels),
        "one bit": encode(levels > 99),
    }[form]
    write_splits(source, [{"image": encode(photo(16, 16)), "mask": mask}])
    said = cli.run("infer", source, "--recipe", "segmentation").stderr
    assert said == "" if form == "one bit" else "shades" in said


@pytest.mark.parametrize("form", ["palette", "raw", "coarse", "black and white"])
def test_a_mask_keeps_its_classes(cli: Cli, source: Path, form: str) -> None:
    masks = [scene.classes[:16, :16].repeat(2, 0).repeat(2, 1) for scene in SCENES[:4]]
    files = {
        "palette": [encode(with_palette(mask)) for mask in masks],
        "coarse": [encode(mask[::2, ::2]) for mask in masks],
        "raw": [mask.tobytes() for mask in masks],
        "black and white": [encode((mask > 0) * np.uint8(255)) for mask in masks],
    }[form]
    write_splits(source, [{"photo": encode(photo(32, 32)), "annotation": file} for file in files])
    said = cli.run("infer", source, "--recipe", "segmentation").stderr
    assert ("only 0 and 255" in said) == (form == "black and white")
    served = cooked(cli, source, "segmentation")["validation"]["mask"][..., 0]
    np.testing.assert_array_equal(served, (np.array(masks) > 0) * 255 if said else masks)


@pytest.mark.parametrize(("bos", "eos"), [([], []), ([1], []), ([], [0]), ([1], [2])])
def test_pretraining_on_ids(cli: Cli, source: Path, bos: list[int], eos: list[int]) -> None:
    documents = [list(range(10 * i, 10 * i + 1 + i % 5)) for i in range(1, 20)]
    write_splits(source, [{"words": document, "id": i} for i, document in enumerate(documents)])
    flags = [f"--bos={n}" for n in bos] + [f"--eos={n}" for n in eos]
    batch = cooked(cli, source, "pretrain", *flags)["validation"]
    length = batch["input_ids"].shape[1]
    assert length >= 32
    for name, part in ("input_ids", slice(0, -1)), ("targets", slice(1, None)):
        assert batch[name][0].tolist() == [n for d in documents for n in (bos + d + eos)[part]][:length]


def test_fine_tuning_names_a_context_that_it_leaves_out(cli: Cli, source: Path) -> None:
    write_splits(source, [{"question": [5, 6], "context": [7, 8], "answer": 9}])
    done = cli.run("infer", source, "--recipe", "finetune", "--response", "answer", "--length", 4)
    assert "context is left out" in done.stderr
    (batch,) = read_epoch(cli.export(source, done.stdout) / "train/epoch-0")
    assert batch["labels"].tolist() == [[-100, -100, 9, -100]]


def test_text_needs_a_tokenizer_and_takes_its_marks(cli: Cli, source: Path, tmp_path: Path) -> None:
    model = write_model(path := tmp_path / "odd: #name.model", bos_id=2, eos_id=1)
    question, answer = sentences(2)
    write_splits(source, [{"q": question, "a": answer}])
    assert "give --text FEATURE: the candidates are a, q" in refusal(cli, source, "pretrain")
    assert "give --tokenizer FILE" in refusal(cli, source, "pretrain", "--text", "q")
    assert "give --response" in refusal(cli, source, "finetune", "--prompt", "q", "--tokenizer", path)
    prompt, response = [2, *model.encode(question)], [*model.encode(answer), 1]
    flags = ["--tokenizer", path, "--length", len(prompt + response) + 2]
    batch = cooked(cli, source, "finetune", "--prompt", "q", "--response", "a", *flags)["train"]
    assert batch["input_ids"].tolist() == [[*prompt, *response, 0, 0]]
    assert batch["labels"].tolist() == [[-100] * len(prompt) + response + [-100, -100]]
    (row, *_) = cooked(cli, source, "pretrain", "--text", "q", "--tokenizer", path)["train"]["input_ids"]
    assert row.tolist() == prompt[: len(row)]


@pytest.mark.parametrize(
    ("name", "flags", "tensor", "shape"),
    [
        ("imagenet-fake", "imagenet --size 32", "image", (3, 32, 32)),
        ("imagenet-fake", "deit --size 32", "label", (10,)),
        ("imagenet-fake", "dino --size 28", "local", (8, 3, 12, 12)),
        ("imagenet-fake", "detection --size 32", "boxes", (1, 4)),
        ("datumaro-detection", "detection", "boxes", (3, 4)),
        ("datumaro-detection", "dino", "global_2", (3, 16, 16)),
        ("bert-pretrain", "pretrain", "targets", (2048,)),
        ("t2t-wmt-ende", "pretrain --text targets", "targets", (2048,)),
        ("t2t-wmt-ende", "finetune", "labels", (4096,)),
        ("lingvo-wpm", "finetune --prompt source_id --response target_label", "labels", (4096,)),
    ],
)
def test_public_data_sets(
    cli: Cli, corpus: Path, name: str, flags: str, tensor: str, shape: tuple[int, ...]
) -> None:
    root = cli.mount(corpus / name, cli.run("infer", corpus / name, "--recipe", *flags.split()).stdout)
    batches = {view.parent.name: read_batch(batch_files(view)[0]) for view in root.glob("*/epoch-0")}
    assert (batches.get("train") or next(iter(batches.values())))[tensor].shape[1:] == shape
    assert not (root / "errors.log").read_text()
