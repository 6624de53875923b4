"""Accelerate passes as_dataloader() through, and a DataLoader around a loader is right or refused."""

from pathlib import Path
from typing import Any

import pytest
import torch
from accelerate import Accelerator, DataLoaderConfiguration

import feedfs
from support.client import ids
from support.trainers import expected, make, on_two_ranks, serve, write_source


def wrap(loader: feedfs.Loader, size: int | None = None) -> Any:
    return torch.utils.data.DataLoader(loader, batch_size=size)


def resume_and_refuse(data: Path, rank: int) -> None:
    accelerator, whole = Accelerator(cpu=True), expected(data, 3, rank, 2)
    batches = accelerator.prepare(make(data).as_dataloader())
    accelerator.register_for_checkpointing(batches)
    seen: list[list[int]] = []
    for _ in range(3):
        for batch in batches:
            seen.append(batch["id"].tolist())
            accelerator.save_state(data.parent / f"step-{len(seen)}")
        accelerator.save_state(data.parent / f"epoch-{len(seen)}")
    assert seen == whole
    accelerator.wait_for_everyone()
    for name, done in ("step", 3), ("step", 8), ("epoch", 8), ("step", 13):
        accelerator.load_state(data.parent / f"{name}-{done}")
        assert [found for _ in range(batches.epoch, 3) for found in ids(batches)] == whole[done:]

    for dispatches, size in (True, None), (False, 1):
        other = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=dispatches))
        with pytest.raises(feedfs.UsageError, match=r"among the ranks again.*as_dataloader"):
            list(other.prepare(wrap(make(data), size)))
    outer = accelerator.prepare(wrap(make(data, rank=0, world_size=1)))
    assert ids(outer) + ids(outer) == whole[:16]


def test_two_ranks(source: Path) -> None:
    on_two_ranks(resume_and_refuse, write_source(source))


def test_a_dataloader_around_it_on_one_rank(source: Path) -> None:
    accelerator, loader = Accelerator(cpu=True), make(write_source(source))
    outer = accelerator.prepare(wrap(loader))
    assert ids(outer) + ids(outer) == expected(source, 2)
    assert loader.state_dict()["batch"] == 16
    for _ in outer:
        with pytest.raises(feedfs.UsageError, match="steps=N"):
            loader.state_dict()
        break

    loader.set_epoch(7)
    with pytest.raises(feedfs.UsageError, match="change the epoch from 7 to 2"):
        list(outer)
    ragged = make(source, {"tensors": {"id": {}, "tokens": {"shape": [-1]}}})
    with pytest.raises(feedfs.UsageError, match="cut the ragged tensor 'tokens'"):
        list(accelerator.prepare(wrap(ragged)))
    with pytest.raises(AttributeError, match="register_for_checkpointing"):
        accelerator.skip_first_batches(loader.as_dataloader(), 3)


if __name__ == "__main__":
    serve()
