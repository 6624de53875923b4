"""Where a loader is: which epoch comes next, from which batch, and how far the latest pass has come."""

from __future__ import annotations

import copy
import dataclasses

from feedfs._errors import UsageError


@dataclasses.dataclass(eq=False)
class Pass:
    """One iteration over an epoch."""

    epoch: int
    start: int  # the batch that rank 0 reads first
    version: int  # of the position when the pass began
    world_size: int = 1
    steps: int = 0
    choices: int = -1  # the position's `choices` when this pass gave its first batch
    repeats: int = 0  # passes over this epoch that came before it, with no `set_epoch` since
    is_repeat: bool = False  # whether those were more than a peek
    serial: int = -1  # among the passes of DataLoader workers
    reader: str = ""  # what takes its batches ahead of the training loop, if anything does
    is_open: bool = False  # it has given a batch, and may give more
    is_finished: bool = False
    is_end_uncertain: bool = False  # it may have been finished only by reading ahead
    interrupted: Pass | None = None  # the pass that was open when this one began

    @property
    def batch(self) -> int:
        """The first batch that no rank has had."""
        return self.start + self.steps * self.world_size

    @property
    def next_start(self) -> int:
        """Where another pass over this epoch starts. A restored start holds until a pass finishes."""
        return 0 if self.is_finished else self.start

    @property
    def is_peek(self) -> bool:
        """Whether it only peeked at a batch, as people do before training. That must not use up the epoch."""
        is_short = not self.is_finished and (self.steps <= 1 or bool(self.reader))
        return is_short and (self.repeats == 0 or self.start > 0)

    def check_end_certain(self) -> None:
        if self.is_end_uncertain:
            raise UsageError(
                f"DataLoader workers have read ahead to the end of the restored epoch {self.epoch}, so it is "
                "unclear whether your loop has had its last batches; call set_epoch with the next epoch, or "
                "load_state_dict again"
            )


class Position:
    """Follows the pass that last gave a batch. A pass that began before the latest `move` is ignored."""

    def __init__(self) -> None:
        self.latest = Pass(0, 0, 0)
        self.version = 0  # counts moves
        self.choices = 0  # counts calls of `set_epoch` and `restore`
        self.is_restored = False  # and not moved since
        self._ended: tuple[int, int] | None = None  # the epoch before a restored one, and its end

    @property
    def is_chosen(self) -> bool:
        """Whether the epoch has been chosen since the latest pass gave its first batch."""
        return self.latest.choices != self.choices

    @property
    def is_used(self) -> bool:
        """Whether another pass would repeat this epoch without the user having asked for that."""
        return not self.is_chosen and not self.latest.is_peek

    def at_rest(self) -> Position:
        """A copy, for a loader that has none of this one's iterators."""
        twin = copy.copy(self)
        twin.latest = dataclasses.replace(self.latest, is_open=False, interrupted=None)
        return twin

    def move(self, epoch: int, start: int) -> None:
        self.version += 1
        self.latest, self.is_restored, self._ended = Pass(epoch, start, self.version), False, None

    def set_epoch(self, epoch: int) -> None:
        latest = self.latest
        if self._ended and epoch == self._ended[0] and latest.is_peek:
            self.move(*self._ended)
        elif epoch != latest.epoch:
            self.move(epoch, 0)
        elif latest.is_finished or (latest.steps and not latest.is_open):
            latest.check_end_certain()
            self.move(epoch, latest.next_start)
        self.choices += 1

    def restore(self, epoch: int, start: int, end_before: int | None = None) -> None:
        """`end_before` is the previous epoch's last position, where `set_epoch` of that epoch will resume."""
        self.move(epoch, start)
        self.choices += 1
        self.is_restored = True
        self._ended = None if end_before is None else (epoch - 1, end_before)

    def begin(self, world_size: int, advance: bool = False) -> Pass:
        """A pass over this epoch, or with `advance` over the next."""
        latest = self.latest
        if advance:
            begun = Pass(latest.epoch + 1, 0, self.version, world_size)
        else:
            latest.check_end_certain()
            begun = Pass(latest.epoch, latest.next_start, self.version, world_size, is_repeat=self.is_used)
            begun.repeats = 0 if self.is_chosen else latest.repeats + 1
        if not latest.is_open:
            self.latest = begun
        return begun

    def step(self, current: Pass, steps: int) -> None:
        if not current.is_open:
            current.is_open, current.choices = True, self.choices
        current.steps += steps
        if self.latest is not current and current.version == self.version:
            if current.steps == steps and self.latest.is_open:
                current.interrupted = self.latest
            self.latest = current

    def finish(self, current: Pass, steps: int) -> None:
        """`steps` is rank 0's count. A rank with one fewer takes it too, so that all save the same state."""
        self.step(current, max(0, steps - current.steps))
        current.is_finished = True

    def leave(self, current: Pass) -> None:
        """Its iterator has ended or was dropped. After a peek, the pass that it interrupted counts again."""
        current.is_open, interrupted, current.interrupted = False, current.interrupted, None
        if self.latest is current and current.steps <= 1 and interrupted and interrupted.is_open:
            self.latest = interrupted
