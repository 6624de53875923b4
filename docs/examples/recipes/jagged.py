"""Turns a batch of dlrm.yaml into the arguments of torchrec's KeyedJaggedTensor."""

from typing import Any

import torch

import feedfs

KEYS = ["user", "item", "history", "country_x_tags"]


def jagged(batch: feedfs.Batch) -> dict[str, Any]:
    """All rows of the first key, then all rows of the next."""
    return {
        "keys": KEYS,
        "values": torch.cat([batch[key] for key in KEYS]),
        "lengths": torch.cat([batch[f"{key}.offsets"].diff() for key in KEYS]),
    }
