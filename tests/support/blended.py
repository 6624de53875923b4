"""Reads the batches of a view that has `blend`, beside those of the same view without."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support.batch import Batch, batch_files, read_batch


def blend_draws(path: Path) -> list[dict[str, Any]]:
    """Of each real row of a batch."""
    return [row["blend"] for row in json.loads(path.with_suffix(".origins.json").read_text())]


def epoch_draws(view: Path, epoch: int = 0) -> list[dict[str, Any]]:
    """Of each batch's first row."""
    return [blend_draws(path)[0] for path in batch_files(view / f"epoch-{epoch}")]


def beside(blended: Path, plain: Path) -> Iterator[tuple[Batch, Batch, list[dict[str, Any]]]]:
    """Each batch of the two views' first epoch, and its rows' draws."""
    files = batch_files(blended / "epoch-0")
    assert files
    for ours, other in zip(files, batch_files(plain / "epoch-0"), strict=True):
        yield read_batch(ours), read_batch(other), blend_draws(ours)
