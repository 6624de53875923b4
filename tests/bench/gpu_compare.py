#!/usr/bin/env python3
"""Time the ways of bringing the photos workload to a GPU, alone or under a training step.

Each takes a random resized crop to 224x224, antialiased, then flips and normalizes, in batches of 256, and
runs in a process of its own. A way whose package is missing is left out. Exits with 77 without a GPU.

device    feedfs with decode="device"
host      feedfs decoding on the CPU, with no cache of samples
cached    feedfs with that cache
dali      DALI, with nvJPEG and the GPU's hardware decoder
torch     Pillow in DataLoader workers
resident  no loading at all: the limit
"""

import argparse
import importlib.util
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from photo_peers import MEAN, STD, dali_reader, pillow_loader

BATCH = 256
WAYS = ["device", "host", "cached", "dali", "torch", "resident"]
NEEDS = {"dali": "nvidia.dali", "torch": "torchvision"}
DALI_TARGET = 3
Epochs = Callable[[int], Iterable[Any]]


def ours(shards: list[Path], scratch: str, way: str) -> Epochs:
    import feedfs

    steps = [
        {"decode_image": {"channels": 3}},
        {"random_resized_crop": {"size": [224, 224]}},
        "random_flip",
        {"normalize": {"mean": MEAN, "std": STD}},
    ]
    image = {"from": "image/encoded", "steps": steps, "layout": "chw", "dtype": "float16"}
    spec = {"batch_size": BATCH, "shuffle": True, "last_batch": "drop"}
    loader = feedfs.Loader.from_source(
        shards[0].parent,
        spec={**spec, "tensors": {"image": image, "image/class/label": {}}},
        framework="torch",
        device="cuda",
        decode="device" if way == "device" else "host",
        cache_dir=scratch,
        no_cache=way != "cached",
    )

    def epoch(number: int) -> Iterable[Any]:
        loader.set_epoch(number)
        yield from (batch["image"] for batch in loader)
        stats = loader.device_stats()
        assert not stats["warning"], stats["warning"]
        assert way != "device" or number or stats["device_decoded"], stats["why_host_decodes"]

    for _ in epoch(1 << 20):  # whatever a first epoch leaves for later ones
        pass
    return epoch


def dali(shards: list[Path], scratch: str, cores: int) -> Epochs:
    import torch
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=BATCH, num_threads=cores, device_id=0, prefetch_queue_depth=3, exec_dynamic=True)
    def graph() -> Any:
        jpeg, label = dali_reader(shards, scratch)
        image = fn.decoders.image_random_crop(
            jpeg, device="mixed", random_area=[0.08, 1.0],
            hw_decoder_load=float(os.environ.get("HW_DECODER_LOAD", "0.9")),
            preallocate_width_hint=512, preallocate_height_hint=512,
        )  # fmt: skip
        image = fn.resize(image, size=[224, 224], interp_type=types.INTERP_LINEAR, antialias=True)
        flip = fn.random.coin_flip()
        return fn.crop_mirror_normalize(
            image, mean=MEAN, std=STD, mirror=flip, dtype=types.FLOAT16
        ), label.gpu()

    pipeline = graph()
    pipeline.build()
    return lambda _: (torch.from_dlpack(pipeline.run()[0].as_tensor()) for _ in range(1000))


def data_loader(shards: list[Path], cores: int) -> Epochs:
    import torch

    loader = pillow_loader(shards, BATCH, cores, pin_memory=True)
    mean, std = (torch.tensor(x, device="cuda").half().view(3, 1, 1) for x in (MEAN, STD))
    return lambda _: ((batch.cuda(non_blocking=True).half() - mean) / std for batch in loader)


def trainer(name: str) -> Callable[[Any], None]:
    import torch
    import torchvision

    torch.backends.cudnn.benchmark = True
    model = torchvision.models.get_model(name).cuda().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, fused=True)
    labels = torch.randint(1000, (BATCH,), device="cuda")

    def step(images: Any) -> None:
        with torch.autocast("cuda", torch.bfloat16):
            scores = model(images.contiguous(memory_format=torch.channels_last))
            loss: Any = torch.nn.functional.cross_entropy(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def measure(way: str, args: argparse.Namespace) -> float:
    """Pictures a second, after long enough that nothing prefetched during start-up is left."""
    import torch

    shards = sorted(args.photos.glob("train-*"))
    step = trainer(args.model) if args.model else lambda images: images[0, 0, 0, 0] + 1
    with tempfile.TemporaryDirectory(dir=args.photos.parent) as scratch:
        ways: dict[str, Callable[[], Epochs]] = {
            "dali": lambda: dali(shards, scratch, args.cores),
            "torch": lambda: data_loader(shards, args.cores),
            "resident": lambda: lambda _: 100 * [torch.randn(BATCH, 3, 224, 224, device="cuda").half()],
        }
        epochs = ways[way]() if way in ways else ours(shards, scratch, way)
        batches = itertools.chain.from_iterable(map(epochs, itertools.count()))

        def run(least: int, seconds: float) -> float:
            count, start = 0, time.perf_counter()
            while count < least or time.perf_counter() - start < seconds:
                step(next(batches))
                count += 1
            torch.cuda.synchronize()
            return count * BATCH / (time.perf_counter() - start)

        run(3, 0)
        run(2 * args.cores + 8, 1)
        return run(1, args.seconds)


def is_installed(module: str) -> bool:
    package = module.partition(".")[0]
    return bool(importlib.util.find_spec(package) and importlib.util.find_spec(module))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of shards named train-*")
    parser.add_argument("--ways", default=",".join(WAYS[:-1]))
    parser.add_argument("--cores", type=int, default=4, help="of the host, for each way")
    parser.add_argument("--model", help="a torchvision name, such as resnet18")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--only", choices=WAYS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    args.cores = len(os.sched_getaffinity(0))
    if args.only:
        print(round(measure(args.only, args)))
        return 0
    if not is_installed("torch") or not importlib.import_module("torch").cuda.is_available():
        print(f"skipped: {sys.executable} has no torch that sees a GPU")
        return 77
    print(f"pictures a second with {args.cores} cores, under {args.model or 'no training step'}")
    rates = {}
    for way in args.ways.split(","):
        if is_installed(NEEDS.get(way, "torch")):
            rates[way] = int(subprocess.check_output([sys.executable, *sys.argv, "--only", way]).split()[-1])
        print(f"{way:10}", f"{rates[way]:9,}" if way in rates else f"needs {NEEDS[way]}", flush=True)
    if {"device", "dali"} <= rates.keys():
        print(
            f"device is {rates['device'] / rates['dali']:.1f} times dali (target {DALI_TARGET} with 4 cores)"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
