"""Trains on Fashion-MNIST with Ray Train, on the cluster in $RAY_ADDRESS or else a local one.

usage: train_ray.py DATA
"""

import os
import sys

import ray
import torch
from ray.train import ScalingConfig
from ray.train.torch import TorchTrainer, prepare_model
from torch import nn

import feedfs


def train_on_worker(config: dict[str, str]) -> None:
    torch.manual_seed(0)
    model = prepare_model(nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    with feedfs.mount(config["data"]) as root:  # one mount for all the workers of a machine
        train = feedfs.Loader(root / "train", framework="torch")
        for epoch in range(2):
            train.set_epoch(epoch)
            for batch in train:
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()
                optimizer.step()

        test = feedfs.Loader(root / "test", framework="torch")
        with torch.no_grad():
            right = sum(((model(b["image"]).argmax(1) == b["label"]) & b["valid"]).sum() for b in test)
        torch.distributed.all_reduce(right)
        accuracy = right / test.info["records"]
        print(f"rank {train.rank} of {train.world_size}: test accuracy {accuracy:.4f}", flush=True)


ray.init(include_dashboard=False)
TorchTrainer(
    train_on_worker,
    train_loop_config={"data": os.path.abspath(sys.argv[1])},
    scaling_config=ScalingConfig(num_workers=2),
).fit()
