#!/usr/bin/env python3
"""The recipes of vision.py in a PyTorch DataLoader.

usage: vision_peers.py SOURCE CASE

Reads lines of [WAY, WORKERS], and answers each with pictures a second. In the peer's favour the JPEGs lie
parsed in memory, no epoch ever ends, and starting the workers is not timed.
"""

import io
import itertools
import json
import random
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from photo_peers import MEAN, STD
from PIL import Image, ImageFilter, ImageOps
from timm.data import FastCollateMixup, Mixup, create_transform
from timm.data.random_erasing import RandomErasing
from torch.utils.data import DataLoader, default_collate
from torchvision import transforms, tv_tensors
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import v2

from support.tfrecord import parse, read_records

SECONDS = 3
SIDE, MOST_BOXES = 1024, 100
BICUBIC = transforms.InterpolationMode.BICUBIC

Record = dict[str, Any]


class Recipe(NamedTuple):
    batch_size: int
    make_row: Callable[[Record], Any]
    collate: Callable[[Any], Any] = default_collate
    finish: Callable[[Any], Any] = list  # in the trainer's process


def as_pillow(record: Record) -> Any:
    return Image.open(io.BytesIO(record["image/encoded"][0]))


def as_tensor(record: Record) -> Any:
    return decode_jpeg(torch.frombuffer(record["image/encoded"][0], dtype=torch.uint8), ImageReadMode.RGB)


def normalized(pictures: Any) -> Any:
    return pictures.float().sub_(torch.tensor(MEAN).view(3, 1, 1)).div_(torch.tensor(STD).view(3, 1, 1))


def deit(way: str) -> Recipe:
    """`bytes` is what timm's own loader does, with the work of its prefetcher on the CPU."""
    transform = create_transform(
        224, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", interpolation="bicubic",
        re_prob=0.25, re_mode="pixel", use_prefetcher=way == "bytes",
    )  # fmt: skip
    settings: dict[str, Any] = {"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "label_smoothing": 0.1}

    def make_row(record: Record) -> Any:
        return transform(as_pillow(record)), record["image/class/label"][0]

    if way == "bytes":
        erase = RandomErasing(0.25, mode="pixel", device="cpu")
        return Recipe(64, make_row, FastCollateMixup(**settings), lambda b: [erase(normalized(b[0])), b[1]])
    mixup = Mixup(**settings)
    return Recipe(64, make_row, lambda rows: mixup(*default_collate(rows)))


def dino(way: str) -> Recipe:
    """`pillow` is as in DINO's code. The workers send uint8, which is quicker than normalizing in them."""
    kit = v2 if way == "tensors" else transforms

    def pillow_blur(picture: Any) -> Any:
        return picture.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    def crop(size: int, scale: tuple[float, float], blur_chance: float, solarize_chance: float = 0) -> Any:
        steps = [
            kit.RandomResizedCrop(size, scale=scale, interpolation=BICUBIC),
            kit.RandomHorizontalFlip(),
            kit.RandomApply([kit.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            kit.RandomGrayscale(0.2),
            kit.RandomApply([pillow_blur if way == "pillow" else kit.GaussianBlur(13)], blur_chance),
        ]
        if solarize_chance:
            solarize = v2.RandomSolarize(128, 1) if way == "tensors" else ImageOps.solarize
            steps.append(kit.RandomApply([solarize], solarize_chance))
        return kit.Compose(steps if way == "tensors" else [*steps, kit.PILToTensor()])

    first, second, local = crop(224, (0.4, 1), 1), crop(224, (0.4, 1), 0.1, 0.2), crop(96, (0.05, 0.4), 0.5)

    def make_row(record: Record) -> Any:
        picture = (as_tensor if way == "tensors" else as_pillow)(record)
        return first(picture), second(picture), *(local(picture) for _ in range(8))

    return Recipe(32, make_row, finish=lambda batch: list(map(normalized, batch)))


def detection(way: str) -> Recipe:
    """It crops and pads as FixedSizeCrop in torchvision's reference scripts does, with a single copy."""
    jitter = v2.Compose([v2.RandomHorizontalFlip(), v2.ScaleJitter((SIDE, SIDE), (0.1, 2))])

    def make_row(record: Record) -> Any:
        picture = (as_tensor if way == "tensors" else as_pillow)(record)
        height, width = v2.functional.get_size(picture)
        corners = torch.tensor([record[name] for name in ("xmin", "ymin", "xmax", "ymax")]).T
        pixels = corners * torch.tensor([width, height] * 2)
        parts = jitter(picture, tv_tensors.BoundingBoxes(pixels, format="XYXY", canvas_size=(height, width)))
        sides = v2.functional.get_size(parts[0])
        kept = [min(side, SIDE) for side in sides]
        if kept != sides:
            top, left = (random.randint(0, max(side - SIDE, 0)) for side in sides)
            parts = [v2.functional.crop(part, top, left, *kept) for part in parts]
        picture, boxes = parts
        picture = v2.functional.pil_to_tensor(picture) if way == "pillow" else picture
        canvas = torch.empty(SIDE, SIDE, 3, dtype=torch.uint8)  # as the pixels lie, which is quickest
        canvas[: kept[0], : kept[1]] = picture.permute(1, 2, 0)
        canvas[: kept[0], kept[1] :] = canvas[kept[0] :] = 114
        padded, classes = torch.zeros(MOST_BOXES, 4), torch.zeros(MOST_BOXES, dtype=torch.int64)
        padded[: len(boxes)], classes[: len(boxes)] = boxes, torch.tensor(record["classes"])
        return canvas, padded, (padded[:, 2:] > padded[:, :2]).all(1), classes

    return Recipe(16, make_row)


class Rows(torch.utils.data.Dataset[Any]):
    def __init__(self, records: list[Record], recipe: Recipe) -> None:
        self._records, self._make_row = records, recipe.make_row

    def __getitem__(self, number: int) -> Any:
        return self._make_row(self._records[number])


def endless_shuffle(count: int) -> Iterator[int]:
    while True:
        yield from random.sample(range(count), count)


def rate(records: list[Record], recipe: Recipe, workers: int) -> float:
    """Batches come in bursts of one from each worker, so whole bursts are timed."""
    loader = DataLoader(
        Rows(records, recipe), recipe.batch_size, sampler=endless_shuffle(len(records)), num_workers=workers,
        collate_fn=recipe.collate,
    )  # fmt: skip
    batches = iter(loader)

    def read_burst() -> float:
        for batch in itertools.islice(batches, workers):
            for tensor in recipe.finish(batch):
                tensor.numpy().ravel("K").view(np.uint8)[::4096].sum()
        return time.perf_counter()

    read_burst()  # two are not timed, while the workers' memory grows
    began, bursts = read_burst(), 1
    while (elapsed := read_burst() - began) < SECONDS:
        bursts += 1
    return bursts * workers * recipe.batch_size / elapsed


def main() -> None:
    warnings.filterwarnings("ignore", "The given buffer is not writable|This DataLoader will create")
    torch.set_num_threads(1)
    payloads = (record for shard in sorted(Path(sys.argv[1]).iterdir()) for record in read_records(shard))
    records = [{name: values for name, (_, values) in parse(payload)[0].items()} for payload in payloads]
    recipe = {"deit": deit, "dino": dino, "detection": detection}[sys.argv[2]]
    for line in sys.stdin:
        way, workers = json.loads(line)
        print(rate(records, recipe(way), workers), flush=True)


if __name__ == "__main__":
    main()
