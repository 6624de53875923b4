"""What Lightning's Trainer needs of a loader, beyond a length and an iterator."""

from __future__ import annotations

from types import FrameType
from typing import Any

from feedfs import _callers
from feedfs._errors import UsageError

_PACKAGES = ("lightning", "pytorch_lightning")
_REMEDY = "give Lightning `loader.as_dataloader()`, with nothing around it"


def _find(module: str) -> FrameType | None:
    """Lightning comes under two names."""
    return _callers.find(f"lightning.pytorch.{module}", f"pytorch_lightning.{module}")


def calling_trainer() -> Any:
    """The Trainer within whose `fit`, `validate`, `test` or `predict` we are, or None."""
    frame = _find("trainer.trainer")
    return frame and frame.f_locals.get("self")


def rank() -> tuple[int, int] | None:
    """Among the data-parallel ranks, as Lightning would tell a DistributedSampler."""
    trainer = calling_trainer()
    place = trainer and trainer.distributed_sampler_kwargs
    return (place["rank"], place["num_replicas"]) if place else None


def is_fetching() -> bool:
    """Whether Lightning itself asks for a batch, and not one of the user's hooks."""
    return bool(_find("loops.fetchers"))


def is_beside_training() -> bool:
    """Whether a hook or validation reads within `fit`, which must not move the training's position."""
    trainer = calling_trainer()
    return trainer.state.fn == "fit" and not (trainer.training and is_fetching())


def is_restoring() -> bool:
    """Whether Lightning itself loads a state, as it does only for the loaders that it trains on."""
    return bool(_find("utilities.combined_loader"))


def check_repeat() -> None:
    """For a loader that is about to repeat an epoch, and has never been told one."""
    trainer = calling_trainer()
    if trainer and trainer.training and is_fetching():
        raise UsageError(f"Lightning cannot tell the epoch to a loader inside another object; {_REMEDY}")


def _counts(trainer: Any) -> Any:
    return trainer.fit_loop.epoch_loop.batch_progress.current


def steps_in_flight() -> int:
    """1 if a checkpoint is being saved in the middle of a step, as after an exception. It will be redone."""
    trainer = calling_trainer()
    return int(_counts(trainer).ready > _counts(trainer).processed) if trainer and trainer.training else 0


def load_pending_states(trainer: Any) -> None:
    """Lightning omits this once the model has asked for `estimated_stepping_batches`."""
    trainer.fit_loop._load_combined_loader_states()


def align(trainer: Any, steps_done: int, is_next_epoch: bool) -> None:
    """Mends the count of the epoch's steps that Lightning resumes with, and ends the epoch by.

    It is wrong for another world or batch size, and under `max_steps` it is carried into the next epoch.
    With several loaders it is that of the longest, which only they together could correct.
    """
    loop = trainer.fit_loop.epoch_loop
    if is_next_epoch and not loop.restarted_on_train_batch_end:
        loop.batch_progress.reset_on_run()
    elif len(trainer.fit_loop._combined_loader.flattened) == 1:
        _counts(trainer).increment_by(steps_done - _counts(trainer).ready)


class WrapperWatch:
    """Lightning tells a data set in a torch DataLoader neither the epoch nor the state.

    It does ask for the length at the start of each epoch, by when the user's hooks must have set the epoch.
    """

    def __init__(self) -> None:
        self._last: tuple[int, int] | None = None  # Lightning's epoch, and the loader's count of choices

    def check(self, trainer: Any, choices: int) -> None:
        packages, names = zip(
            *((module.split(".")[0], at.f_code.co_name) for module, at in _callers.frames())
        )
        if (
            not (trainer.training and packages[0] == "torch" and packages[1] in _PACKAGES)
            or "teardown" in names
        ):
            return
        if trainer.ckpt_path:
            raise UsageError(f"a loader inside a DataLoader would resume at the wrong batch; {_REMEDY}")
        if self._last and self._last[0] < trainer.current_epoch and self._last[1] == choices:
            raise UsageError(
                f"a loader inside a DataLoader would give every epoch the same batches; {_REMEDY}"
            )
        self._last = trainer.current_epoch, choices
