"""How DALI and a PyTorch DataLoader read the photos, on the CPU and the GPU alike."""

import io
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


def frames(shard: Path) -> Iterator[tuple[int, int]]:
    """Each record's place and size."""
    with shard.open("rb", buffering=0) as file:
        while head := file.read(8):
            start, size = file.tell() - 8, struct.unpack("<Q", head)[0] + 16
            yield start, size
            file.seek(start + size)


def dali_reader(shards: list[Path], scratch: str) -> tuple[Any, Any]:
    """The JPEGs and the labels, within a pipeline's definition. Writes DALI's indexes into `scratch`."""
    from nvidia.dali import fn, tfrecord

    indexes = [f"{scratch}/{shard.name}" for shard in shards]
    for shard, index in zip(shards, indexes, strict=True):
        Path(index).write_text("".join(f"{start} {size}\n" for start, size in frames(shard)))
    features = {
        "image/encoded": tfrecord.FixedLenFeature((), tfrecord.string, ""),
        "image/class/label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
    }
    paths = list(map(str, shards))
    row = fn.readers.tfrecord(
        path=paths, index_path=indexes, features=features, random_shuffle=True, name="reader"
    )
    return row["image/encoded"], row["image/class/label"]


class _Photos:
    def __init__(self, shards: list[Path]) -> None:
        from torchvision import transforms

        files = {shard: os.open(shard, os.O_RDONLY) for shard in shards}
        self._places = [(files[shard], *frame) for shard in shards for frame in frames(shard)]
        self._steps = transforms.Compose(
            [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
        )

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: int) -> Any:
        from PIL import Image

        fd, start, size = self._places[number]
        record = os.pread(fd, size, start)  # no parsing and no checksum, in the peer's favour
        return self._steps(Image.open(io.BytesIO(record[record.index(b"\xff\xd8\xff\xe0") :])))


def pillow_loader(shards: list[Path], batch: int, workers: int, **options: Any) -> Any:
    """Gives uint8 [batch, 3, 224, 224]."""
    from torch.utils.data import DataLoader

    photos: Any = _Photos(shards)
    return DataLoader(photos, batch, shuffle=True, num_workers=workers, persistent_workers=True, **options)
