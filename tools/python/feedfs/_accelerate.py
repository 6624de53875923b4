"""Accelerate shards and cuts what a torch DataLoader gives it, though a loader has done both already."""

from __future__ import annotations

from feedfs import _callers
from feedfs._errors import UsageError
from feedfs._ranks import Share

READER = "Accelerate"
_REMEDY = "give `accelerator.prepare` the loader's `as_dataloader()`, with no torch DataLoader around it"


def check_wrapper(share: Share) -> bool:
    """Whether a DataLoader that Accelerate prepared is calling. Raises where that would go wrong."""
    frame = _callers.find("accelerate.data_loader")
    if not frame or type(frame.f_locals.get("self")).__name__ == "SkipDataLoader":
        return False
    if _callers.find("transformers.trainer"):
        raise UsageError(
            "transformers.Trainer would take each batch for one example; use feedfs.huggingface.Trainer, "
            "with the loader as its data set"
        )
    if share.world_size > 1:
        raise UsageError(f"Accelerate would divide this rank's batches among the ranks again; {_REMEDY}")
    if "max_values" in share.info:
        raise UsageError(f"Accelerate would cut the batches of `max_values` to one size; {_REMEDY}")
    for name, tensor in share.info["tensors"].items():
        if tensor["shape"][0] != share.info["batch_size"]:
            raise UsageError(f"Accelerate would cut the ragged tensor {name!r} short; {_REMEDY}")
    return True


def check_epoch(chosen: int, epoch: int) -> None:
    """Such a DataLoader sets `epoch` to its own count of passes, whatever the user has `chosen`."""
    if epoch != chosen:
        raise UsageError(f"Accelerate would change the epoch from {chosen} to {epoch}; {_REMEDY}")
