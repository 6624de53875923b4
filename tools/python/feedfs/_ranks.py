"""Which rank of how many this process is."""

from __future__ import annotations

import os
import re
import sys

from feedfs._errors import UsageError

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


def detect(framework: str | None = None) -> tuple[int, int] | None:
    """The rank and the world size, if anything says what they are."""
    return _from_framework(framework) or _from_launcher()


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
