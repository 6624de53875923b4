"""Trains on Fashion-MNIST with Accelerate. Run again, on any number of ranks, it resumes.

usage: torchrun --nproc-per-node 2 train_accelerate.py DATA CHECKPOINTS
"""

import os
import sys

import torch
from accelerate import Accelerator
from torch import nn

import feedfs

data, checkpoint = sys.argv[1:]
accelerator = Accelerator(cpu=not torch.cuda.is_available())
torch.manual_seed(0)
model = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

with feedfs.mount(data) as root:
    # `prepare` leaves this data loader as it is, so the loader itself puts the batches on the device.
    loader = feedfs.Loader(root / "train", framework="torch", device=accelerator.device)
    model, optimizer, train = accelerator.prepare(model, optimizer, loader.as_dataloader())
    # Not prepared: that would step it once for each rank, and `len(train)` is one rank's already.
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 2 * len(train))
    accelerator.register_for_checkpointing(train, schedule)
    if os.path.exists(checkpoint):
        accelerator.load_state(checkpoint)

    for _ in range(train.epoch, 2):
        for step, batch in enumerate(train, 1):
            optimizer.zero_grad()
            accelerator.backward(nn.functional.cross_entropy(model(batch["image"]), batch["label"]))
            optimizer.step()
            schedule.step()
            if step % 100 == 0:
                accelerator.save_state(checkpoint)

    test = feedfs.Loader(root / "test", framework="torch", device=accelerator.device)
    with torch.no_grad():
        right = sum(((model(b["image"]).argmax(1) == b["label"]) & b["valid"]).sum() for b in test)
    accelerator.print(f"test accuracy {accelerator.reduce(right, 'sum') / test.info['records']:.4f}")

accelerator.end_training()
