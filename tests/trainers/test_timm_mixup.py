"""`blend` against timm's Mixup, which is given the draws of origins.json."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from timm.data import mixup

from support.blended import beside, epoch_draws
from support.cli import Cli
from support.media import noise
from support.tfrecord import write_examples

SHAPE, CLASSES = [14, 19, 3], 10
BLEND = {"tensor": "x", "labels": "y", "mixup": 0.8, "cutmix": 1.0, "chance": 0.8, "smoothing": 0.1}
SETTINGS: dict[str, Any] = {"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "prob": 0.8, "num_classes": CLASSES}


def mount(cli: Cli, source: Path, records: int, batch_size: int, *steps: Any) -> Path:
    rows = ({"x": noise(*SHAPE, seed=i % 99).tobytes(), "class": i % CLASSES} for i in range(records))
    write_examples(source / "a.tfrecord", rows)
    tensors = {
        "x": {"steps": [{"decode_raw": {"dtype": "uint8", "shape": SHAPE}}, *steps], "layout": "chw"},
        "y": {"from": "class", "steps": [{"one_hot": CLASSES}]},
        "class": {},
    }
    views = {"blended": {"blend": BLEND}, "plain": {}}
    return cli.mount(source, {"batch_size": batch_size, "tensors": tensors, "views": views})


@pytest.mark.parametrize("is_float", [True, False])
def test_batches_are_timms(cli: Cli, source: Path, monkeypatch: pytest.MonkeyPatch, is_float: bool) -> None:
    """Mixup takes floats, and FastCollateMixup bytes."""
    root = mount(cli, source, 180, 6, *[{"normalize": {"mean": 120, "std": 60}}] * is_float)
    peer: Any = (mixup.Mixup if is_float else mixup.FastCollateMixup)(**SETTINGS, label_smoothing=0.1)
    kinds = set()
    for ours, plain, (draw, *_) in beside(root / "blended", root / "plain"):
        kinds.add(draw["kind"])
        cuts = draw["kind"] == "cutmix"
        weight = 0.5 if cuts else draw["weight"]  # timm works that of a box out again
        monkeypatch.setattr(peer, "_params_per_batch", lambda drawn=(weight, cuts): drawn)
        if cuts:
            box = draw["top"], draw["top"] + draw["height"], draw["left"], draw["left"] + draw["width"]
            monkeypatch.setattr(mixup, "rand_bbox", lambda *_, box=box, **__: box)
        x, y = torch.tensor(plain["x"]), torch.tensor(plain["class"])
        x, y = peer(x, y) if is_float else peer(list(zip(x, y, strict=True)))
        np.testing.assert_array_equal(ours["x"], x.numpy(), strict=True)
        np.testing.assert_array_equal(ours["y"], y.numpy(), strict=True)
    assert kinds == {"none", "mixup", "cutmix"}


def test_weights_are_spread_as_timms(cli: Cli, source: Path) -> None:
    ours = np.array([draw["weight"] for draw in epoch_draws(mount(cli, source, 3000, 1) / "blended")])
    np.random.seed(0)
    peer: Any = mixup.Mixup(**SETTINGS)
    theirs = np.array([peer._mix_batch(torch.zeros(2, 1, *SHAPE[:2])) for _ in range(20_000)])
    assert max(abs((ours < edge).mean() - (theirs < edge).mean()) for edge in np.linspace(0, 1, 51)) < 0.03
