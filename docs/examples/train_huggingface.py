"""Trains on Fashion-MNIST with Hugging Face's Trainer. Run again, it resumes.

usage: torchrun --nproc-per-node 2 train_huggingface.py DATA CHECKPOINTS
"""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

import feedfs
from feedfs.huggingface import Trainer


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))

    def forward(self, image: Any, labels: Any) -> dict[str, Any]:  # the tensor `label` comes as `labels`
        logits = self.net(image)
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


def accuracy(found: Any) -> dict[str, float]:
    return {"accuracy": (found.predictions.argmax(1) == found.label_ids).mean()}


data, checkpoints = sys.argv[1:]
transformers.set_seed(0)
arguments = transformers.TrainingArguments(
    checkpoints, num_train_epochs=2, learning_rate=2e-3, save_steps=100, use_cpu=not torch.cuda.is_available()
)

with feedfs.mount(data) as root:
    trainer = Trainer(
        Classifier(),
        arguments,
        train_dataset=feedfs.Loader(root / "train", framework="torch"),
        eval_dataset=feedfs.Loader(root / "test", framework="torch"),
        compute_metrics=accuracy,
    )
    trainer.train(resume_from_checkpoint=any(Path(checkpoints).glob("checkpoint-*")))
    trainer.accelerator.print(f"test accuracy {trainer.evaluate()['eval_accuracy']:.4f}")

trainer.accelerator.end_training()
