"""Trains on Fashion-MNIST with DistributedDataParallel. Run again, on any number of ranks, it resumes.

usage: torchrun --nproc-per-node 2 train_ddp.py DATA CHECKPOINT
"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn

import feedfs

data, checkpoint = sys.argv[1:]
dist.init_process_group("gloo")
torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(
    nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

with feedfs.mount(data) as root:  # one mount for all the ranks of a machine
    train = feedfs.Loader(root / "train", framework="torch")
    parts = {"model": model, "optimizer": optimizer, "loader": train}
    if os.path.exists(checkpoint):
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)

    for epoch in range(train.epoch, 2):
        train.set_epoch(epoch)
        for step, batch in enumerate(train, 1):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()
            optimizer.step()
            if step % 100 == 0 and dist.get_rank() == 0:
                torch.save({name: part.state_dict() for name, part in parts.items()}, f"{checkpoint}.new")
                os.replace(f"{checkpoint}.new", checkpoint)

    test = feedfs.Loader(root / "test", framework="torch")
    with torch.no_grad():
        right = sum(((model(b["image"]).argmax(1) == b["label"]) & b["valid"]).sum() for b in test)
    dist.all_reduce(right)
    if dist.get_rank() == 0:
        print(f"test accuracy {right / test.info['records']:.4f}")

dist.destroy_process_group()
