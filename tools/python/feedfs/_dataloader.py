"""A loader in the form that trainers expect of a data loader."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from feedfs import _lightning, _state
from feedfs._errors import NotIndexedError, UsageError

if TYPE_CHECKING:
    from feedfs._loader import Loader


def follow_trainer(loader: Loader, epoch: int) -> None:
    """`set_epoch` for a trainer, which counts from 0 unless it resumes a checkpoint of its own."""
    if loader._position.is_restored and epoch < loader.epoch:
        raise UsageError(
            f"the loader was restored to epoch {loader.epoch}, but the trainer begins epoch {epoch}; resume "
            "through the trainer's own checkpoint, which holds the loader's state"
        )
    loader.set_epoch(epoch)


class Sampler:
    """Has the one method of a DistributedSampler that trainers call."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        loader, trainer = self._loader, _lightning.calling_trainer()
        if not trainer:
            return loader.set_epoch(epoch)
        loader._lightning_sets_epochs = True
        if not trainer.training or trainer.overfit_batches:  # these must see the same batches each time
            return loader.set_epoch(loader.epoch)
        _lightning.load_pending_states(trainer)
        latest, share = loader._position.latest, loader._share()
        if loader._position.is_restored and latest.start and not latest.steps:
            done = len(share.numbers()) - len(share.numbers(latest.start))
            _lightning.align(trainer, done, is_next_epoch=epoch > latest.epoch)
        return follow_trainer(loader, epoch)


class DataLoader:
    """What `Loader.as_dataloader` gives. It has the loader's batches and shares its position.

    Each pass is the next epoch, unless `set_epoch` or `load_state_dict` has chosen one. A look at a single
    batch does not count as a pass. It is no torch DataLoader, so that nothing shards it a second time.
    """

    batch_sampler = None

    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    @property
    def epoch(self) -> int:
        """That of the pass in progress, and once its loop has run to the end, the next."""
        return self.loader.epoch

    @property
    def sampler(self) -> Sampler:
        return self.loader.sampler

    @property
    def dataset(self) -> NoReturn:
        """`skip_first_batches` asks for it. An AttributeError also suits callers that only probe for it."""
        raise AttributeError(
            "feedfs's data loader has no dataset, and resumes without skipping batches: use its state_dict, "
            "as accelerator.register_for_checkpointing does"
        )

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        return self._roll_over(self.loader.state_dict(steps))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        info = self.loader._origin.info
        if not _state.is_rolled_over(info, state):
            state = self._roll_over(_state.save(info, *_state.load(info, state)))
        self.loader.load_state_dict(state)

    def _roll_over(self, state: dict[str, Any]) -> dict[str, Any]:
        """After an epoch's last step the next pass is the next epoch. Lightning sees to that itself."""
        is_at_end = state["batch"] and not self.loader._share().numbers(state["batch"], 0)
        if not is_at_end or _lightning.calling_trainer():
            return state
        return _state.roll_over(self.loader._origin.info, state)

    def __len__(self) -> int:
        """The steps of a whole epoch, even where a restored pass has fewer left."""
        return len(self.loader._share().numbers())

    def __iter__(self) -> Iterator[Any]:
        return self.loader._give_later(advances=True)

    def __getitem__(self, index: object) -> NoReturn:
        raise NotIndexedError(
            "as_dataloader() gives whole batches, and needs no torch DataLoader around it; under Hugging "
            "Face, use feedfs.huggingface.Trainer"
        )

    def __repr__(self) -> str:
        return f"{self.loader!r}.as_dataloader()"
