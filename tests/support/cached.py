"""A data set that is worth caching, and ways to see what a mount did with it."""

import hashlib
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from support.batch import batch_files
from support.tfrecord import Compression, write_examples

SIDE = 96
SAMPLE_BYTES = SIDE * SIDE * 3


def picture_spec(mean: float = 120.0) -> dict[str, Any]:
    steps = [{"decode_image": {"channels": 3}}, {"random_crop": {"size": [16, 16]}}]
    image = {"steps": [*steps, {"normalize": {"mean": mean, "std": 60.0}}]}
    return {"batch_size": 16, "shuffle": True, "tensors": {"image": image, "id": {}}}


def noise_jpeg(seed: int) -> bytes:
    pixels = np.random.default_rng(seed).integers(0, 256, (SIDE, SIDE, 3), dtype=np.uint8)
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, "JPEG", quality=20)
    return out.getvalue()


def write_pictures(folder: Path, records: int, compression: Compression = "plain") -> Path:
    """Four shards. Their samples do not compress, so each takes about SAMPLE_BYTES."""
    jpegs = [noise_jpeg(seed) for seed in range(23)]
    for shard in range(4):
        rows = ({"id": i, "image": jpegs[i % len(jpegs)]} for i in range(shard, records, 4))
        write_examples(folder / f"part-{shard}.tfrecord", rows, compression)
    return folder


def epoch_digest(root: Path, epoch: int = 0, view: str = "all") -> str:
    files = batch_files(root / view / f"epoch-{epoch}")
    assert files
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
