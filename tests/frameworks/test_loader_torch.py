"""The Loader with PyTorch's tensors, and inside its DataLoader."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import feedfs
from support.batch import read_epoch
from support.cli import Cli
from support.client import SPEC, ids, is_intact, write_blobs

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes in total)")


@pytest.fixture(scope="module")
def data(module_cli: Cli) -> Path:
    return write_blobs(module_cli.scratch / "source", 8 * 23)


@pytest.fixture(scope="module")
def root(module_cli: Cli, data: Path) -> Path:
    return module_cli.mount(data, {**SPEC, "last_batch": "drop"})


def test_every_dtype(data: Path) -> None:
    names = ["uint8", "uint16", "int16", "uint32", "int32", "uint64", "float16", "bfloat16", "float64"]
    spec = {"batch_size": 100, "tensors": {name: {"from": "id", "dtype": name} for name in names}}
    batch = next(iter(feedfs.Loader.from_source(data, spec=spec, framework="torch")))
    for name in names:
        assert (batch[name].dtype, batch[name].tolist()) == (getattr(torch, name), list(range(100)))


@pytest.mark.filterwarnings("error")
def test_writing_in_place(root: Path) -> None:
    loader = feedfs.Loader(root / "all", framework="torch")
    for _ in range(10):
        for batch in loader:
            assert is_intact(batch)
            batch["blob"].add_(1)
    assert is_intact(feedfs.load(root / "all/epoch-0/00000000.safetensors", "torch"))


@pytest.mark.parametrize(("start", "workers"), [("fork", 1), ("fork", 7), ("spawn", 2)])
def test_persistent_workers_follow_the_epoch(data: Path, root: Path, start: str, workers: int) -> None:
    loader = feedfs.Loader.from_source(data, spec={**SPEC, "last_batch": "drop"}, rank=1, world_size=2)
    outer = torch.utils.data.DataLoader(
        loader, batch_size=None, num_workers=workers, multiprocessing_context=start, persistent_workers=True
    )

    def expected(epoch: int) -> list[list[int]]:
        return ids(read_epoch(root / f"all/epoch-{epoch}/rank-1-of-2"))

    for epoch in (0, 7, 3):
        loader.set_epoch(epoch)
        batches = list(outer)
        assert (len(outer), ids(batches)) == (11, expected(epoch))
        assert all(map(is_intact, batches))
    assert loader.stats()["handoffs"] >= 33, "the workers did not use their parent's engine"

    with pytest.raises(feedfs.UsageError, match="steps=N"):
        loader.state_dict()
    loader.load_state_dict(loader.state_dict(steps=4))
    assert ids(outer) == expected(3)[4:]


def test_a_dataset_of_the_users_own(root: Path) -> None:
    class Labels(torch.utils.data.IterableDataset):  # type: ignore[name-defined]
        def __iter__(self) -> Iterator[Any]:
            return ({"id": batch["id"]} for batch in feedfs.Loader(root / "all"))

    outer = torch.utils.data.DataLoader(Labels(), batch_size=None, num_workers=2)
    assert ids(outer) == ids(read_epoch(root / "all/epoch-0"))


def test_a_pickled_copy_has_its_own_epoch(root: Path) -> None:
    loader = feedfs.Loader(root / "all", framework="torch")
    pickle.loads(pickle.dumps(loader)).set_epoch(9)
    outer = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=2)
    assert ids(outer) == ids(read_epoch(root / "all/epoch-0"))
