"""Inference neither blends a mask's classes nor advises steps that part it from its picture."""

import re
from pathlib import Path

import numpy as np
import pytest

from support.batch import read_epoch
from support.cli import Cli
from support.media import Array, encode, noise
from support.tfrecord import write_examples


def quarters(height: int, width: int) -> Array:
    """Four blocks, of the classes 0, 60, 120 and 180."""
    rows, columns = np.indices((height, width))
    return (120 * (2 * rows // height) + 60 * (2 * columns // width)).astype(np.uint8)


def test_masks_are_told_by_name_or_by_their_few_colors(cli: Cli, source: Path) -> None:
    def row(side: int) -> dict[str, bytes]:
        grey, color, blocks = noise(side, 16), noise(side, 16, 3), quarters(side, 16)
        return {
            "seg": encode(grey),
            "gt": encode(noise(side, 16).repeat(8, 1)),
            "clean_target": encode(grey),
            "y": encode(blocks),
            "image/parts": encode(np.stack([blocks, blocks // 2, blocks], -1)),
            "image": encode(blocks),
            "xray": encode(grey),
            "target": encode(color),
            "length": encode(blocks, "JPEG"),
        }

    write_examples(source / "a", [row(16), row(20)])
    spec = cli.run("infer", source).stdout
    assert set(re.findall(r"^  (\S+): .*nearest", spec, re.MULTILINE)) == {"seg", "gt", "y", "image/parts"}


@pytest.mark.parametrize("channels", [1, 3])
def test_a_lone_drawing_in_few_colors_is_no_mask(cli: Cli, source: Path, channels: int) -> None:
    drawings = (np.stack([quarters(n, 16)] * channels, -1).squeeze() for n in (16, 20))
    write_examples(source / "a", [{"png": encode(drawing)} for drawing in drawings])
    assert "nearest" not in cli.run("infer", source).stdout


def follow_advice(spec: str) -> str:
    """Edits each tensor as the comments above it say."""
    edited, comments = [], ""
    for line in spec.splitlines():
        if line.startswith("  #"):
            comments += line
            continue
        new = line
        if steps := re.search(r"replace `resize` by `(.*?)`", comments):
            new = re.sub(r"resize: \{.*?\}", steps[1], new)
        if steps := re.search(r"append `(.*?)`", comments):
            new = new.removesuffix("]}") + f", {steps[1]}]}}"
        if key := re.search(r"add `(draws_like: .*?)`", comments):
            new = new.removesuffix("}") + f", {key[1]}}}"
        edited.append(new)
        comments = ""
    return "\n".join(edited)


@pytest.mark.parametrize("mask_sizes", ["the same", "halved", "fixed"])
def test_the_advice_keeps_a_mask_in_line_and_unblended(cli: Cli, source: Path, mask_sizes: str) -> None:
    def row(height: int) -> dict[str, bytes]:
        size = {"the same": (height, 200), "halved": (height // 2, 100), "fixed": (96, 96)}[mask_sizes]
        return {"photo": encode(quarters(height, 200)), "a_trimap": encode(quarters(*size))}

    write_examples(source / "a", [row(100 + 20 * i) for i in range(8)])
    spec = follow_advice(cli.run("infer", source).stdout)
    assert spec.count("random_flip") == 2
    assert not cli.run("check", source, *cli.spec_flags(spec)).stderr
    (batch,) = read_epoch(cli.export(source, spec) / "all/epoch-0")
    assert set(np.unique(batch["a_trimap"])) == {0, 60, 120, 180}
    assert (batch["a_trimap"] == batch["photo"]).mean() > 0.9
