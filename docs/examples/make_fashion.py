"""Writes Zalando Research's Fashion-MNIST as TFRecords, with a spec, for the other examples.

usage: make_fashion.py DATA [FOLDER_OF_IDX_FILES]

The default folder is that of Debian's dataset-fashion-mnist.
"""

import base64
import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

data = Path(sys.argv[1])
idx = Path(sys.argv[2] if len(sys.argv) > 2 else "/usr/share/datasets/fashion-mnist")
data.mkdir(parents=True, exist_ok=True)

for split, prefix in ("train", "train"), ("test", "t10k"):
    pixels = gzip.decompress((idx / f"{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((idx / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
    images = (base64.b64encode(pixels[at : at + 784]).decode() for at in range(0, len(pixels), 784))
    lines = (json.dumps({"image": {"base64": image}, "label": n}) for image, n in zip(images, labels))
    shard = data / f"{split}-0.tfrecord"
    subprocess.run(["feedfs", "write", str(shard)], input="\n".join(lines), text=True, check=True)

shutil.copy(Path(__file__).with_name("fashion.yaml"), data / "feedfs.yaml")
