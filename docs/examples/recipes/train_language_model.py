"""Trains a tiny causal transformer on the packed rows of pretrain.yaml or finetune.yaml.

usage: train_language_model.py DATA SPEC [--vocabulary IDS] [--steps STEPS]
"""

import argparse
import itertools
from collections.abc import Iterator

import torch
from torch import nn

import feedfs

IGNORED = -100


class Model(nn.Module):
    def __init__(self, vocabulary: int, length: int, width: int = 64, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        layer = nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, nn.LayerNorm(width), enable_nested_tensor=False)
        self.logits = nn.Linear(width, vocabulary)

    def forward(self, batch: feedfs.Batch) -> torch.Tensor:
        # A token sees itself and the earlier ones of its segment. Padding is segment 0, so it sees padding.
        segments = batch["segment_ids"]
        sees = (segments[:, :, None] == segments[:, None, :]).tril()
        states = self.tokens(batch["input_ids"]) + self.positions(batch["positions"])
        return self.logits(self.layers(states, mask=~sees.repeat_interleave(self.heads, 0)))


def loss_of(model: Model, batch: feedfs.Batch) -> torch.Tensor:
    if "targets" in batch:
        targets = batch["targets"]
    else:  # every example's first label is ignored, so this shift takes nothing from the next one
        targets = nn.functional.pad(batch["labels"][:, 1:], (0, 1), value=IGNORED)
    return nn.functional.cross_entropy(model(batch).flatten(0, 1), targets.flatten(), ignore_index=IGNORED)


def train(loader: feedfs.Loader, vocabulary: int, steps: int) -> Iterator[float]:
    """Gives each step's loss."""
    torch.manual_seed(0)
    model = Model(vocabulary, length=loader.info["tensors"]["input_ids"]["shape"][1])
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    epochs = itertools.repeat(loader.as_dataloader(), steps)  # each pass over it is the next epoch
    for batch in itertools.islice(itertools.chain.from_iterable(epochs), steps):
        loss = loss_of(model, batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("spec")
    parser.add_argument("--vocabulary", type=int, default=32_000)
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args()
    with feedfs.mount(args.data, spec=args.spec) as root:
        loader = feedfs.Loader(root / "train", framework="torch")
        for step, loss in enumerate(train(loader, args.vocabulary, args.steps)):
            print(f"step {step}: loss {loss:.3f}")


if __name__ == "__main__":
    main()
