"""A small model of a loader's position, and seeded random walks that hold a real one to it."""

import json
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import feedfs
from support.client import ids
from support.tfrecord import write_examples

BATCHES, EPOCHS = 37, 3
SPEC: dict[str, Any] = {"batch_size": 2, "shuffle": True, "last_batch": "drop", "tensors": {"id": {}}}
Truth = list[list[list[int]]]  # by epoch and batch


def write_source(source: Path) -> Path:
    return write_examples(source / "train-0.tfrecord", ({"id": i} for i in range(2 * BATCHES))).parent


def read_truth(folder: Path, epochs: int) -> Truth:
    """From a mount's files, with no loader."""
    names = [f"{number:08}.safetensors" for number in range(BATCHES)]
    return [ids(feedfs.load(folder / f"epoch-{epoch}" / name) for name in names) for epoch in range(epochs)]


@dataclass
class Model:
    rank: int
    world_size: int
    epoch: int = 0
    start: int = 0  # of the next pass
    batch: int = 0  # what a state says
    due: list[tuple[int, int]] = field(default_factory=list)  # the epochs and batches left to the iterator
    counts: bool = False  # the iterator lives, and nothing has moved the position since it began
    steps: int = 0

    def steps_from(self, start: int) -> int:
        return (BATCHES - start) // self.world_size

    def restore(self, epoch: int, batch: int) -> None:
        self.epoch, self.start, self.batch, self.counts = epoch, batch, batch, False

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch:
            self.restore(epoch, 0)
        elif not self.counts:
            self.batch = self.start

    def begin(self) -> None:
        steps = range(self.steps_from(self.start))
        self.due = [(self.epoch, self.start + step * self.world_size + self.rank) for step in steps]
        self.batch, self.counts, self.steps = self.start, True, 0

    def next(self) -> tuple[int, int] | None:
        if self.counts and self.due:
            self.batch += self.world_size
            self.steps += 1
        elif self.counts:
            self.start, self.counts = 0, False
        return self.due.pop(0) if self.due else None


class Walk:
    """`outer` gives the loader's batches, and reads `ahead` of them before they are asked for."""

    def __init__(self, loader: feedfs.Loader, outer: Iterable[Any], truth: Truth, ahead: int = 0) -> None:
        self.loader, self.outer, self.truth, self.ahead = loader, outer, truth, ahead
        self.model = Model(loader.rank, loader.world_size)
        self.iterator: Iterator[Any] = iter(())
        self.saved = [loader.state_dict()]
        self.story: list[str] = []

    def run(self, seed: int, moves: int) -> None:
        rng = random.Random(seed)
        for _ in range(moves):
            move = rng.choice(["set_epoch", "iter", "next", "next", "finish", "save", "restore"])
            self.story.append(move)
            getattr(self, f"_{move}")(rng)
            found = self.loader.epoch, len(self.loader)
            assert found == (self.model.epoch, self.model.steps_from(self.model.start)), self.story

    def _set_epoch(self, rng: random.Random) -> None:
        epoch = rng.choice([self.model.epoch, rng.randrange(EPOCHS)])
        self.loader.set_epoch(epoch)
        self.model.set_epoch(epoch)

    def _iter(self, rng: random.Random) -> None:
        self.iterator = iter(())
        self.iterator = iter(self.outer)
        self.model.begin()
        if getattr(self.outer, "persistent_workers", False):  # they learn their epoch only as they get going
            self._take(1)

    def _take(self, count: int) -> None:
        for _ in range(count):
            batch, due = next(self.iterator, None), self.model.next()
            assert (batch and batch["id"].tolist()) == (due and self.truth[due[0]][due[1]]), self.story

    def _next(self, rng: random.Random) -> None:
        self._take(rng.randint(1, 4))
        if self.ahead and len(self.model.due) <= self.ahead:  # nobody can tell this from the end
            self._finish(rng)

    def _finish(self, rng: random.Random) -> None:
        self._take(len(self.model.due) + 1)

    def _save(self, rng: random.Random) -> None:
        model = self.model
        if self.ahead and not (model.counts and model.steps and len(model.due) > self.ahead + 1):
            return
        state = self.loader.state_dict(model.steps if self.ahead else None)
        assert (state["epoch"], state["batch"]) == (model.epoch, model.batch), self.story
        self.saved.append(json.loads(json.dumps(state)))

    def _restore(self, rng: random.Random) -> None:
        state = rng.choice(self.saved)
        self.loader.load_state_dict(state)
        self.model.restore(state["epoch"], state["batch"])
