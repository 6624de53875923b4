"""Which rank of how many this process is, and which batches are that rank's."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from feedfs._errors import UsageError, whole
from feedfs._position import Pass

MAX_WORLD_SIZE = 2**24

# SLURM_NTASKS is no guide: sbatch sets it also for a script that runs once. srun alone sets the step's.
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_LOCAL_SIZE_VARIABLES = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
)


def _number(variable: str) -> int:
    try:
        return int(os.environ[variable])
    except ValueError:
        raise UsageError(f"${variable} should be a whole number, not {os.environ[variable]!r}") from None


def _from_framework(framework: str | None) -> tuple[int, int] | None:
    torch = sys.modules.get("torch.distributed")
    if torch and torch.is_available() and torch.is_initialized():
        return torch.get_rank(), torch.get_world_size()
    jax = sys.modules.get("jax")
    # Asking starts JAX's backend, which a program that has only imported it does not expect.
    is_in_use = jax and (framework == "jax" or getattr(jax.distributed, "is_initialized", bool)())
    if jax and is_in_use and jax.process_count() > 1:
        return jax.process_index(), jax.process_count()
    return None


def _from_launcher() -> tuple[int, int] | None:
    for rank, size in _RANK_VARIABLES:
        if os.environ.get(rank) and os.environ.get(size):
            return _number(rank), _number(size)
    return None


def detect(framework: str | None = None, known: tuple[int, int] | None = None) -> tuple[int, int] | None:
    """The rank and the world size, if anything says what they are.

    What was `known` still holds where the framework cannot be asked, as in a worker that was spawned.
    """
    return _from_framework(framework) or known or _from_launcher()


def local_size() -> int:
    """Ranks on this machine, as far as the launcher says."""
    for variable in _LOCAL_SIZE_VARIABLES:
        # Slurm writes "8(x2),4" for a step's nodes; the first is near enough.
        if match := re.match(r"[1-9][0-9]*", os.environ.get(variable, "")):
            return int(match[0])
    return 1


def is_distributed() -> bool:
    found = detect()
    return local_size() > 1 or (found is not None and found[1] > 1)


class Share(NamedTuple):
    """One rank's part of a view, whose info.json is `info`."""

    info: Mapping[str, Any]
    rank: int
    world_size: int

    @classmethod
    def checked(cls, info: Mapping[str, Any], rank: int, world_size: int) -> Share:
        world_size = whole("world_size", world_size, 1, MAX_WORLD_SIZE)
        return cls(info, whole("rank", rank, 0, world_size - 1), world_size)

    def numbers(self, start: int = 0, rank: int | None = None) -> range:
        """Its batches from `start` on, or another rank's, with the tail evened out as `last_batch` says."""
        end, policy = self.info["batches"], self.info["last_batch"]
        if policy == "drop":
            end -= (end - start) % self.world_size
        elif policy == "pad":
            end += (start - end) % self.world_size
        return range(start + (self.rank if rank is None else rank), end, self.world_size)

    def rows_of_all_ranks(self) -> int:
        """The real ones, in a whole epoch. An older export counts only its records."""
        room = len(self.numbers(0, 0)) * self.world_size * self.info["batch_size"]
        return int(min(room, self.info.get("rows", self.info["records"])))

    def place_after(self, begun: Pass, steps: int) -> tuple[int, int]:
        """The epoch and the batch after so many of a pass's steps."""
        steps = whole("steps", steps, 0, len(self.numbers(begun.start, 0)))
        return begun.epoch, begun.start + steps * self.world_size

    def check_even(self, start: int) -> None:
        most, least = (len(self.numbers(start, rank)) for rank in (0, self.world_size - 1))
        if most != least:
            raise UsageError(
                f"{self.info['batches'] - start} batches give some of the {self.world_size} ranks "
                f"{most} steps and others {least}, which would hang their collectives; set `last_batch` to "
                "drop or pad in the spec, or pass uneven=True"
            )

    def why_lanes_are_shared(self) -> str | None:
        """The warning for a world size at which ranks read each other's bytes."""
        lanes = self.info.get("lanes", self.world_size)
        if lanes % self.world_size == 0:
            return None
        read = lanes // math.gcd(lanes, self.world_size)
        return (
            f"{self.world_size} ranks do not divide its {lanes} lanes, so each rank reads {read} of them, "
            f"which is more than its share of the bytes; make `lanes` a multiple of {self.world_size}"
        )

    def why_empty(self) -> str | None:
        """The warning for a view that gives no rank a step."""
        if self.numbers(0, 0):
            return None
        counts = "{records} records make {batches} batches at batch_size {batch_size}".format_map(self.info)
        if not self.info["batches"]:
            return f"every epoch is empty: {counts}"
        return (
            f"every epoch is empty: {counts}, too few for {self.world_size} ranks under `last_batch: drop`; "
            "use a smaller batch size, or `last_batch: pad`"
        )
