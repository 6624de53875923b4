"""Each recipe on the manual's first page runs on records of its kind, and gives the tensors that it names."""

import ast
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import soundfile

from support import CHECKOUT
from support.cli import mounts_under
from support.inferred import photo
from support.manual import blocks, run_blocks, sections
from support.media import encode
from support.tfrecord import example, sequence_example, write_records
from support.tokens import sentences, write_model

SECTIONS = sections(CHECKOUT / "docs/README.md")
JPEG = encode(photo(40, 48), "JPEG")
SPLITS = ["train/0", "test/0"]


def picture(i: int) -> bytes:
    return example({"image": JPEG, "label": i % 3})


def scene(i: int) -> bytes:
    corners = {"xmin": 0.1, "ymin": 0.2, "xmax": 0.6, "ymax": 0.9}
    boxes = {f"image/object/bbox/{name}": [value] * (1 + i % 2) for name, value in corners.items()}
    return example({"image/encoded": JPEG, **boxes})


def document(i: int) -> bytes:
    return example({"text": " ".join(sentences(20, seed=i))})


def exchange(i: int) -> bytes:
    question, *answer = sentences(40, seed=i)
    return example({"question": question, "answer": " ".join(answer)})


def sale(i: int) -> bytes:
    return example({"price": i / 2, "country": ["de", "fr", "jp"][i % 3]})


def clip(i: int) -> bytes:
    soundfile.write(file := io.BytesIO(), np.sin(np.arange(16000 + i)), 16000, format="FLAC")
    return example({"audio": file.getvalue(), "label": i % 3})


def video(i: int) -> bytes:
    return sequence_example({"clip/label/index": i % 3}, {"image/encoded": [JPEG] * 3})


def episode(i: int) -> bytes:
    cameras = {f"steps/observation/{camera}": [JPEG] * 2 for camera in ("image", "front_rgb")}
    return example({**cameras, "steps/action": [i / 2] * 14})


ROBOTS = [f"{name}/1.0.0/{name}-train.tfrecord-00000-of-00001" for name in ("kitchen", "tabletop")]
JOBS: dict[str, tuple[Callable[[int], bytes], list[str]]] = {
    "Image classification": (picture, SPLITS),
    "Self-supervised vision": (picture, SPLITS),
    "Detection and segmentation": (scene, SPLITS),
    "Language model pre-training": (document, SPLITS),
    "Fine-tuning": (exchange, SPLITS),
    "Audio": (clip, SPLITS),
    "Video": (video, SPLITS),
    "Robot episodes": (episode, ROBOTS),
}
TABLES = "Tables and clicks"
WITHOUT_FUSE = "A pod without FUSE"
BUCKET = "A bucket"  # tests/stores/test_manual_bucket.py runs it
FINDING_OUT = ["What is in my data?", "Why is it slow?"]


def prepare(folder: Path, record: Callable[[int], bytes], shards: list[str]) -> None:
    for shard in shards:
        write_records(folder / "data" / shard, map(record, range(64)))
    (folder / "docs").symlink_to(CHECKOUT / "docs")


def run(folder: Path, *headings: str) -> str:
    return run_blocks(
        [block for name in headings for block in blocks(SECTIONS[name], "sh", "python")], folder
    )


def first_batch(folder: Path) -> Any:
    """The shapes that the page's Python prints."""
    return ast.literal_eval(run_blocks(blocks(SECTIONS["Any job"], "python"), folder))


def test_no_recipe_is_left_out() -> None:
    with_code = {name for name, text in SECTIONS.items() if blocks(text, "sh", "python")}
    assert with_code == {"Any job", *JOBS, TABLES, BUCKET, WITHOUT_FUSE, *FINDING_OUT}


@pytest.mark.parametrize("job", JOBS)
def test_a_job_gives_the_tensors_that_it_names(tmp_path: Path, job: str) -> None:
    prepare(tmp_path, *JOBS[job])
    if "--tokenizer" in SECTIONS[job]:
        write_model(tmp_path / "tokenizer.model")
    run(tmp_path, job)
    (sentence,) = re.findall(r"Batches have [^.]*", SECTIONS[job])
    named = re.findall(r"`(\w+)`", sentence)
    assert named and set(named) <= set(first_batch(tmp_path))


def test_tables(tmp_path: Path) -> None:
    prepare(tmp_path, sale, SPLITS)
    run(tmp_path, TABLES)
    assert "normalize" in (tmp_path / "spec.yaml").read_text()
    assert (tmp_path / "country.txt").read_text().split() == ["de", "fr", "jp"]


def test_the_lines_for_any_job(tmp_path: Path) -> None:
    prepare(tmp_path, picture, SPLITS)
    printed = run(tmp_path, "Any job", WITHOUT_FUSE, *FINDING_OUT)
    assert "'image': (8, 40, 48, 3)" in printed and "\n1 batches\n" in printed
    assert "byte offset" in printed and "throughput" in printed
    assert (tmp_path / "sheet.png").exists() and not mounts_under(tmp_path)
