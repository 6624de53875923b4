"""A loader's position in the form that users store."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from feedfs._errors import UsageError, whole

FORMAT = "feedfs-loader-1"
MAX_EPOCH = 2**32 - 1

# What a fingerprint is made of, by the keys of info.json. Older states and exports lack the digests.
_PARTS = {
    "records_digest": "the records differ",
    "spec_digest": "the spec differs",
    "seed": "the seed differs ({} then, {} now)",
    "batch_size": "the batch size differs ({} then, {} now), and under `{}` the order depends on it",
}


def save(info: Mapping[str, Any], epoch: int, batch: int) -> dict[str, Any]:
    batch = min(batch, info["batches"])
    state = {"format": FORMAT, "fingerprint": info["fingerprint"], "epoch": epoch, "batch": batch}
    if "rows" in info:
        state["row"] = min(batch * info["batch_size"], info["rows"])
        state.update((key, info[key]) for key in _PARTS)
    if (epoch, batch) <= (1, 0) and "phases" in info and not info["order_depends_on_batch_size"]:
        row = info["rows"] if epoch else state["row"]  # with a later phase, epoch 0 would go on from there
        digest = next(phase["digest"] for phase in info["phases"] if phase["end"] >= row)
        state.update(phase_digest=digest, phase_row=row)
    return state


def roll_over(info: Mapping[str, Any], state: Mapping[str, Any]) -> dict[str, Any]:
    """A state from an epoch's last step, as the beginning of the next epoch."""
    return {**save(info, state["epoch"] + 1, 0), "rolled_over": True}


def is_rolled_over(info: Mapping[str, Any], state: Mapping[str, Any]) -> bool:
    return state.get("rolled_over") is True and not _has_other_phases_ahead(info, state)


def _has_other_phases_ahead(info: Mapping[str, Any], state: Mapping[str, Any]) -> bool:
    """Whether the view is another mixture than the state's, but has the same rows up to there."""
    is_same = all(state.get(key) == info.get(key) for key in ("spec_digest", "records_digest"))
    if (
        is_same
        or "phases" not in info
        or state.get("seed") != info.get("seed")
        or info["order_depends_on_batch_size"]
    ):
        return False
    return any(phase["digest"] == state.get("phase_digest") for phase in info["phases"])


def _differences(info: Mapping[str, Any], state: Mapping[str, Any]) -> list[str]:
    """Those that rule out resuming, given that the fingerprints differ."""
    is_known = all(key in info and key in state for key in _PARTS)
    keys = [key for key in _PARTS if is_known and state[key] != info[key]]
    if not keys:
        return ["the records, the spec, the batch size or the seed differ"]
    if not info["order_depends_on_batch_size"]:
        keys = [key for key in keys if key != "batch_size"]
    cause = "lanes" if "lanes" in info else "bucket"
    return [_PARTS[key].format(state[key], info[key], cause) for key in keys]


def load(info: Mapping[str, Any], state: Mapping[str, Any]) -> tuple[int, int]:
    """The epoch, and this view's batch that holds the state's next row."""
    if (found := state.get("format")) != FORMAT:
        raise UsageError(f"the state's format is {found!r}, and this feedfs reads {FORMAT!r}")
    if state.get("fingerprint") == info["fingerprint"]:
        batch = whole("the state's batch", state.get("batch"), 0, info["batches"])
    elif _has_other_phases_ahead(info, state):
        row = whole("the state's phase_row", state.get("phase_row"), 0, 2**64 - 1)
        return 0, row // info["batch_size"] if row < info["rows"] else info["batches"]
    elif differences := _differences(info, state):
        raise UsageError(
            f"the state's fingerprint is {state.get('fingerprint')}, the view's {info['fingerprint']}: "
            + "; ".join(differences)
        )
    else:
        row = whole("the state's row", state.get("row"), 0, 2**64 - 1)
        batch = row // info["batch_size"] if row < info["rows"] else info["batches"]
    return whole("the state's epoch", state.get("epoch"), 0, MAX_EPOCH), batch
