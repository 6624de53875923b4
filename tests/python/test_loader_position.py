"""Where a loader is: epochs, states, ranks found late, and as_dataloader."""

import copy
import itertools
import pickle
from pathlib import Path
from typing import Any

import pytest

import feedfs
from support import position
from support.cli import Cli
from support.client import ids
from support.position import BATCHES, SPEC, Truth, Walk
from support.tfrecord import int64_list, write_examples


@pytest.fixture(scope="module")
def data(module_cli: Cli) -> Path:
    return position.write_source(module_cli.scratch / "source")


@pytest.fixture(scope="module")
def view(module_cli: Cli, data: Path) -> Path:
    return module_cli.mount(data, SPEC) / "all"


@pytest.fixture(scope="module")
def truth(view: Path) -> Truth:
    return position.read_truth(view, 6)


def place(state: dict[str, Any]) -> tuple[int, int]:
    return state["epoch"], state["batch"]


@pytest.mark.parametrize(("rank", "world_size"), [(0, 1), (1, 2), (2, 5)])
def test_random_walks_follow_the_model(view: Path, truth: Truth, rank: int, world_size: int) -> None:
    for seed in range(20):
        with feedfs.Loader(view, rank=rank, world_size=world_size) as loader:
            Walk(loader, loader, truth).run(seed, 60)


@pytest.mark.parametrize("as_dataloader", [False, True])
def test_a_look_in_the_middle_of_a_pass_moves_nothing(view: Path, truth: Truth, as_dataloader: bool) -> None:
    loader = feedfs.Loader(view)
    batches = loader.as_dataloader() if as_dataloader else loader
    for step, batch in enumerate(batches):
        assert batch["id"].tolist() == truth[0][step]
        next(iter(batches))
        assert place(loader.state_dict()) == (0, step + 1)


def test_a_copy_has_its_own_position(view: Path) -> None:
    loader = feedfs.Loader(view)
    copy.copy(loader).set_epoch(3)
    assert loader.epoch == 0


def test_each_pass_of_a_dataloader_is_the_next_epoch(view: Path, truth: Truth) -> None:
    batches = feedfs.Loader(view, rank=1, world_size=2).as_dataloader()
    mine = [epoch[1::2] for epoch in truth]
    iter(batches), next(iter(batches))
    assert ids(batches) == mine[0]
    assert (batches.epoch, place(batches.state_dict())) == (1, (1, 0))
    assert ids(itertools.islice(batches, 3)) == mine[1][:3]
    assert ids(itertools.islice(batches, len(batches))) == mine[2]
    assert ids(batches) == mine[3]
    early = iter(batches)
    batches.set_epoch(1)
    assert [ids(early), ids(batches)] == mine[1:3]


@pytest.mark.parametrize("steps", [0, 5, BATCHES])
@pytest.mark.parametrize("loop", ["untold", "told", "counts steps", "remembers the epoch"])
@pytest.mark.parametrize("is_bare", [False, True])
def test_a_dataloader_resumes(view: Path, truth: Truth, steps: int, loop: str, is_bare: bool) -> None:
    before = feedfs.Loader(view).as_dataloader()
    before.set_epoch(1)
    seen = ids(itertools.islice(before, steps))
    batches = pickle.loads(pickle.dumps(feedfs.Loader(view).as_dataloader()))
    batches.load_state_dict((before.loader if is_bare else before).state_dict())
    for _ in range(2 if steps == 5 else 1):
        next(iter(batches))
    first = {"counts steps": 1 + steps // BATCHES, "remembers the epoch": 1}.get(loop, batches.epoch)
    for epoch in range(first, 3):
        if loop in ("told", "remembers the epoch"):
            batches.set_epoch(epoch)
        assert len(batches) == BATCHES
        seen += ids(batches)
    assert seen == truth[1] + truth[2]


def test_a_repeated_epoch_is_warned_of_once(data: Path, view: Path, caplog: pytest.LogCaptureFixture) -> None:
    loader, in_order = feedfs.Loader(view), feedfs.Loader.from_source(data, spec=SPEC | {"shuffle": False})
    next(iter(loader))
    for _ in range(2):
        list(loader), list(in_order), list(feedfs.Loader(view).as_dataloader())
        loader.set_epoch(0)
    assert caplog.messages == []
    list(loader), list(loader), list(loader)
    assert len(caplog.messages) == 1
    assert "epoch 0" in caplog.text and "call set_epoch" in caplog.text


def test_a_new_iterator_for_each_step_is_warned_of(view: Path, caplog: pytest.LogCaptureFixture) -> None:
    loader = feedfs.Loader(view)
    for _ in range(3):
        next(iter(loader))
    assert "read again" in caplog.text


def test_ranks_that_start_late_are_found(view: Path, truth: Truth, monkeypatch: pytest.MonkeyPatch) -> None:
    loader, placed = feedfs.Loader(view), feedfs.Loader(view, rank=0, world_size=1)
    assert len(loader) == BATCHES and next(iter(loader))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert (ids(loader), ids(placed)) == (truth[0][1::2], truth[0])


def test_late_ranks_with_unequal_steps_are_refused(data: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    loader = feedfs.Loader.from_source(data, spec=SPEC | {"last_batch": "keep"})
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for _ in range(2):
        with pytest.raises(feedfs.UsageError, match="uneven=True"):
            iter(loader)


def test_an_epoch_with_no_step_is_warned_of(view: Path, caplog: pytest.LogCaptureFixture) -> None:
    assert len(feedfs.Loader(view, rank=3, world_size=BATCHES)) == 1 and not caplog.messages
    assert list(feedfs.Loader(view, rank=3, world_size=40)) == []
    assert len(caplog.messages) == 1
    assert "74 records make 37 batches at batch_size 2, too few for 40 ranks" in caplog.text
    assert list(feedfs.Loader(view.with_name("all@batch_size=75"))) == []
    assert "every epoch is empty: 74 records make 0 batches" in caplog.text


@pytest.mark.parametrize(("view", "size"), [("all", 75), ("all@seed=3", 75), ("all@batch_size=75", None)])
def test_a_source_with_no_batch_is_warned_of_once(
    data: Path, view: str, size: int | None, caplog: pytest.LogCaptureFixture
) -> None:
    with feedfs.Loader.from_source(data, view, SPEC, batch_size=size) as loader:
        assert list(loader) == []
    assert len(caplog.messages) == 1


ORDERS: dict[str, dict[str, Any]] = {
    "shuffled": {"tensors": {"id": {}}},
    "window": {"tensors": {"id": {}}, "shuffle": {"window": 32}},
    "packed": {"tensors": {"id": {"from": "tokens", "shape": [-1]}}, "pack": 5},
}


def write_tokens(source: Path, first: int = 0) -> Path:
    rows = ({"id": i, "tokens": int64_list([i] * (1 + i % 7))} for i in range(first, first + 203))
    return write_examples(source / "train-0.tfrecord", rows).parent


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("size", "first_row"), [(8, 48), (3, 48), (5, 45)])
def test_another_batch_size_resumes_at_the_next_row(
    source: Path, order: str, size: int, first_row: int
) -> None:
    spec = {"shuffle": True, **ORDERS[order]}

    def make(size: int, rank: int, ranks: int) -> feedfs.Loader:
        return feedfs.Loader.from_source(
            source, None, spec, batch_size=size, rank=rank, world_size=ranks, uneven=True
        )

    write_tokens(source)
    whole, before, after = make(4, 0, 1), make(4, 0, 4), [make(size, rank, 2) for rank in range(2)]
    whole.set_epoch(2)
    before.set_epoch(2)
    state = before.state_dict(steps=3)
    assert state["row"] == 48
    for loader in after:
        loader.load_state_dict(state)
    steps = itertools.zip_longest(*map(ids, after), fillvalue=[])
    rows = [row for batch in ids(whole) for row in batch]
    assert [row for step in steps for batch in step for row in batch] == rows[first_row:]
    after[0].load_state_dict(whole.state_dict())
    assert list(after[0]) == []


def test_a_refusal_says_what_differs(source: Path, tmp_path: Path) -> None:
    spec = {"batch_size": 4, "bucket": {"by": "tokens", "window": 2}, "tensors": {"tokens": {"shape": [-1]}}}
    state = feedfs.Loader.from_source(write_tokens(source), spec=spec).state_dict()
    others: list[tuple[Path, dict[str, Any], str]] = [
        (write_tokens(tmp_path / "other", 1), {}, "the records differ"),
        (source, {"shuffle": True}, "the spec differs"),
        (source, {"seed": 9}, r"the seed differs \(0 then, 9 now\)"),
        (source, {"batch_size": 8}, r"the batch size differs \(4 then, 8 now\), and under `bucket` [^;]*"),
        (source, {"seed": 9, "shuffle": True}, "the spec differs; the seed differs [^;]*"),
    ]
    for folder, change, message in others:
        with pytest.raises(feedfs.UsageError, match=f"[0-9a-f]: {message}$"):
            feedfs.Loader.from_source(folder, spec=spec | change).load_state_dict(state)


def test_indexing_names_the_remedy(view: Path) -> None:
    loader: Any = feedfs.Loader(view)
    with pytest.raises(TypeError, match="import torch before"):
        loader[0]
    with pytest.raises(feedfs.UsageError, match="no torch DataLoader around it"):
        loader.as_dataloader()[0]
