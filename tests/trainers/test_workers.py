"""Inside PyTorch's DataLoader, a loader has the same position with workers as without."""

import itertools
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import torch
from torchdata.stateful_dataloader import StatefulDataLoader

import feedfs
from support import loopback, position
from support.cli import Cli
from support.client import ids
from support.position import BATCHES, SPEC, Truth, Walk

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes in total|Length of IterableDataset)")


@pytest.fixture(scope="module")
def view(module_cli: Cli) -> Path:
    return module_cli.mount(position.write_source(module_cli.scratch / "source"), SPEC) / "all"


@pytest.fixture(scope="module")
def truth(view: Path) -> Truth:
    return position.read_truth(view, position.EPOCHS)


def wrap(dataset: Any, workers: int = 2, persistent: bool = False, **keywords: Any) -> Any:
    return torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=workers, persistent_workers=persistent, **keywords
    )


@pytest.mark.parametrize(
    ("workers", "persistent", "world_size"),
    [(0, False, 2), (1, False, 1), (2, False, 2), (2, True, 2), (3, True, 1)],
)
def test_random_walks_follow_the_model(
    view: Path, truth: Truth, workers: int, persistent: bool, world_size: int
) -> None:
    for seed in range(6):
        with feedfs.Loader(view, rank=world_size - 1, world_size=world_size) as loader:
            Walk(loader, wrap(loader, workers, persistent), truth, ahead=2 * workers).run(seed, 60)


@pytest.mark.parametrize("persistent", [False, True])
def test_a_late_worker_keeps_to_its_pass(view: Path, truth: Truth, persistent: bool) -> None:
    loader = feedfs.Loader(view)

    class Late(torch.utils.data.IterableDataset):
        def __iter__(self) -> Iterator[Any]:
            time.sleep(0.3 * torch.utils.data.get_worker_info().id)
            yield from loader

    outer = wrap(Late(), persistent=persistent)
    for epoch in range(3):
        torch.manual_seed(0)  # so that only the count tells one pass's workers from the next one's
        batches = iter(outer)
        first = next(batches)
        loader.set_epoch(epoch + 1)
        assert ids([first, *batches]) == truth[epoch]


@pytest.mark.parametrize("persistent", [False, True])
def test_a_restored_position_is_used_once(view: Path, truth: Truth, persistent: bool) -> None:
    loader = feedfs.Loader(view)
    outer = wrap(loader, persistent=persistent)
    loader.load_state_dict(loader.state_dict(steps=4))
    next(iter(outer))
    assert [ids(outer), ids(outer), ids(loader)] == [truth[0][4:], truth[0], truth[0]]


def test_a_look_that_may_have_used_up_the_position_is_refused(view: Path, truth: Truth) -> None:
    loader = feedfs.Loader(view)
    outer = wrap(loader)
    loader.load_state_dict(loader.state_dict(steps=BATCHES - 2))
    assert ids(outer) == truth[0][-2:]
    for again in (lambda: list(outer), lambda: list(loader), lambda: loader.set_epoch(0)):
        with pytest.raises(feedfs.UsageError, match="call set_epoch with the next epoch"):
            again()
    loader.set_epoch(1)
    assert ids(outer) == truth[1]


def test_workers_may_choose_their_own_epochs(view: Path, truth: Truth) -> None:
    loader = feedfs.Loader(view, transform=lambda batch, _: batch)

    class Epochs(torch.utils.data.IterableDataset):
        def __iter__(self) -> Iterator[Any]:
            for epoch in (2, 1):
                loader.set_epoch(epoch)
                yield from loader

    assert ids(wrap(Epochs(), workers=1)) == truth[2] + truth[1]
    assert ids(wrap(loader)) == truth[0]


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
@pytest.mark.parametrize("steps", [5, BATCHES + 1])
def test_torchdatas_stateful_dataloader(
    view: Path, truth: Truth, workers: int, persistent: bool, steps: int
) -> None:
    def make() -> Any:
        return StatefulDataLoader(
            feedfs.Loader(view), batch_size=None, num_workers=workers, persistent_workers=persistent
        )

    before, after = make(), make()
    seen = ids(itertools.islice(before, steps))
    after.load_state_dict(before.state_dict())
    for epoch in range(steps // BATCHES, 3):
        after.dataset.set_epoch(epoch)
        seen += ids(after)
    assert seen == truth[0] + truth[1] + truth[2]


JOB = """
import json, sys, torch, torch.distributed as dist, feedfs

def rank_main(rank, loader, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    outer = torch.utils.data.DataLoader(
        loader, batch_size=None, num_workers=1, persistent_workers=True,
        multiprocessing_context=["fork", "spawn"][rank],
    )
    list(outer), list(outer), list(outer)
    loader.set_epoch(1 + rank)
    dist.barrier()
    print(json.dumps([batch["id"].tolist() for batch in outer]), file=open(f"{folder}/{rank}", "w"))

if __name__ == "__main__":
    arguments = feedfs.Loader(sys.argv[1]), sys.argv[2]
    torch.multiprocessing.start_processes(rank_main, arguments, 2, start_method="fork")
"""


def test_ranks_that_were_started_with_the_loader(view: Path, truth: Truth, tmp_path: Path) -> None:
    (tmp_path / "job.py").write_text(JOB)
    command = loopback.command(tmp_path / "job.py", view, tmp_path)
    result = subprocess.run(
        command, env=loopback.environment(tmp_path), capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    for rank in range(2):
        assert (tmp_path / str(rank)).read_text().strip() == str(truth[1 + rank][rank : BATCHES - 1 : 2])
    assert result.stderr.count("is read again") == 2
