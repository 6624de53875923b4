"""Trains a small network on Fashion-MNIST with PyTorch.

usage: train_torch.py DATA
"""

import sys

import torch
from torch import nn

import feedfs

torch.manual_seed(0)
model = nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

with feedfs.mount(sys.argv[1]) as root:
    train = feedfs.Loader(root / "train", framework="torch")
    test = feedfs.Loader(root / "test", framework="torch")
    for epoch in range(3):
        train.set_epoch(epoch)
        for batch in train:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()
            optimizer.step()

        # The test view pads its last batch, and `valid` marks the real rows.
        with torch.no_grad():
            right = sum(((model(b["image"]).argmax(1) == b["label"]) & b["valid"]).sum() for b in test)
        print(f"epoch {epoch}: test accuracy {right / test.info['records']:.4f}")
