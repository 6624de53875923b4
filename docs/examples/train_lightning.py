"""Trains on Fashion-MNIST with Lightning, which starts two ranks. Run again, it resumes.

usage: train_lightning.py DATA CHECKPOINTS
"""

import sys
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

import feedfs


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))

    def training_step(self, batch: feedfs.Batch) -> Any:
        return nn.functional.cross_entropy(self.net(batch["image"]), batch["label"])

    def test_step(self, batch: feedfs.Batch) -> None:
        right = (self.net(batch["image"]).argmax(1) == batch["label"]) & batch["valid"]
        self.log("right", right.sum().float(), reduce_fx="sum", sync_dist=True)

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), lr=1e-3)


data, checkpoint = sys.argv[1], Path(sys.argv[2], "latest.ckpt")
lightning.seed_everything(0)
train = feedfs.Loader.from_source(data, "train", framework="torch")
test = feedfs.Loader.from_source(data, "test", framework="torch")

saver = ModelCheckpoint(
    checkpoint.parent, checkpoint.stem, every_n_train_steps=100, enable_version_counter=False
)
trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=2, callbacks=[saver], logger=False)
model = Classifier()
trainer.fit(model, train.as_dataloader(), ckpt_path=checkpoint if checkpoint.exists() else None)
results = trainer.test(model, test.as_dataloader(), verbose=False)
trainer.print(f"test accuracy {results[0]['right'] / test.info['records']:.4f}")
