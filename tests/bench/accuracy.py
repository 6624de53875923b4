#!/usr/bin/env python3
"""Train a small network on Fashion-MNIST with feedfs's rand_augment and blend, and with timm's.

usage: accuracy.py

Each trains with three seeds, and one more run has no augmentation. The training loss tells how hard the
pictures were made. Needs timm and Debian's dataset-fashion-mnist. Exits 1 if the mean accuracies differ by
more than the seeds of one side do.
"""

import functools
import gzip
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from timm.data import Mixup, rand_augment_transform
from torch import nn

import feedfs
from support.tfrecord import write_examples

FASHION = Path("/usr/share/datasets/fashion-mnist")
SEEDS, EPOCHS, BATCH, CLASSES = (0, 1, 2), 5, 128, 10
MEAN, STD = 73, 90

Batches = Iterator[tuple[Any, Any]]


@functools.cache
def fashion(part: str) -> tuple[Any, Any]:
    pixels = gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(pixels[16:], np.uint8).reshape(-1, 28, 28), np.frombuffer(labels[8:], np.uint8)


def normalized(pictures: Any) -> Any:
    return (torch.tensor(pictures).float()[:, None] - MEAN) / STD


def our_batches(scratch: Path, seed: int, augments: bool) -> Batches:
    decode = {"decode_raw": {"dtype": "uint8", "shape": [28, 28, 1]}}
    augment = {"rand_augment": {"count": 2, "magnitude": 9, "std": 0.5, "method": "bilinear", "fill": 0}}
    steps = [decode, *[augment] * augments, {"normalize": {"mean": MEAN, "std": STD}}]
    blend = {"tensor": "image", "labels": "label", "mixup": 0.8, "cutmix": 1, "smoothing": 0.1}
    spec = {
        "version": 1,
        "batch_size": BATCH,
        "shuffle": True,
        "last_batch": "drop",
        "seed": seed,
        "blend": augments and blend,
        "tensors": {"image": {"steps": steps, "layout": "chw"}, "label": {"steps": [{"one_hot": CLASSES}]}},
    }
    source, cache = scratch / "train.tfrecord", scratch / "cache"
    with feedfs.Loader.from_source(
        source, spec=spec, cache_dir=cache, threads=1, framework="torch"
    ) as loader:
        for epoch in range(EPOCHS):
            loader.set_epoch(epoch)
            yield from ((batch["image"], batch["label"]) for batch in loader)


def timms_batches(seed: int) -> Batches:
    random.seed(seed)
    np.random.seed(seed)
    settings = {"img_mean": 0, "interpolation": Image.Resampling.BILINEAR}
    augment = rand_augment_transform("rand-m9-n2-mstd0.5-inc1", settings)
    mixup = Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, label_smoothing=0.1, num_classes=CLASSES)
    pictures, labels = fashion("train")
    for _ in range(EPOCHS):
        order = np.random.permutation(len(labels))
        for rows in order[: len(order) // BATCH * BATCH].reshape(-1, BATCH):
            augmented = np.stack(
                [np.asarray(augment(Image.fromarray(picture))) for picture in pictures[rows]]
            )
            yield mixup(normalized(augmented), torch.tensor(labels[rows]))


def network() -> nn.Module:
    def halving(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]

    head = [nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, CLASSES)]
    return nn.Sequential(*halving(1, 16), *halving(16, 32), *head)


def train(scratch: Path, side: str, seed: int) -> tuple[float, float]:
    """Returns the test accuracy in percent, and the mean loss of all steps."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    model, losses = network(), []
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    steps = EPOCHS * (len(fashion("train")[1]) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps)
    for pictures, labels in (
        timms_batches(seed) if side == "timm" else our_batches(scratch, seed, side != "none")
    ):
        loss = nn.functional.cross_entropy(model(pictures), labels)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    assert len(losses) == steps
    pictures, labels = fashion("t10k")
    with torch.no_grad():
        guesses = model.eval()(normalized(pictures)).argmax(1).numpy()
    return 100 * float((guesses == labels).mean()), statistics.mean(losses)


def main() -> int:
    runs = [(side, seed) for side in ("timm", "feedfs") for seed in SEEDS] + [("none", 0)]
    accuracies: dict[str, list[float]] = {side: [] for side, _ in runs}
    pool = ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as scratch, pool:
        rows = ({"image": x.tobytes(), "label": int(y)} for x, y in zip(*fashion("train"), strict=True))
        write_examples(Path(scratch, "train.tfrecord"), rows)
        for (side, seed), result in [(run, pool.submit(train, Path(scratch), *run)) for run in runs]:
            accuracy, loss = result.result()
            accuracies[side].append(accuracy)
            print(
                f"{side:6} seed {seed}: test accuracy {accuracy:.2f}%, training loss {loss:.3f}", flush=True
            )
    ours, theirs = accuracies["feedfs"], accuracies["timm"]
    gap, spread = statistics.mean(ours) - statistics.mean(theirs), max(np.ptp(ours), np.ptp(theirs))
    is_met = abs(gap) <= spread
    verdict = "ok  " if is_met else "MISS"
    print(f"{verdict} feedfs's mean is {gap:+.2f} points from timm's, and seeds differ by {spread:.2f}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
