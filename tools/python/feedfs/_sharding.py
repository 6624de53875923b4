"""Batches as JAX's global arrays, to which each process gives its own rows."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedfs._errors import UsageError


def _row_groups(sharding: Any) -> tuple[int, int]:
    """This process's rank among those that hold different rows, and how many such ranks there are.

    Processes that hold the same rows, as along a model axis, must read the same batches.
    """
    import jax

    # Any split divides the number of devices.
    shape = (len(sharding.device_set),) * max(1, len(getattr(sharding, "spec", ())))
    held: dict[int, set[int]] = {}
    for device, index in sharding.devices_indices_map(shape).items():
        held.setdefault(device.process_index, set()).add(index[0].start or 0)
    groups = sorted({tuple(sorted(rows)) for rows in held.values()})
    if jax.process_index() not in held:
        raise UsageError("the sharding has none of this process's devices")
    if len({len(rows) for rows in groups}) > 1 or len(set().union(*groups)) != sum(map(len, groups)):
        raise UsageError(
            "the sharding must give the processes equal parts of the rows, each the same or apart"
        )
    return groups.index(tuple(sorted(held[jax.process_index()]))), len(groups)


class Sharding:
    """The first axis of each tensor is the ranks' batches in order of rank."""

    def __init__(self, sharding: Any) -> None:
        self._sharding = sharding
        self._rank, self._world_size = _row_groups(sharding)

    def place(
        self, info: Mapping[str, Any], given: tuple[int, int] | None, transforms: bool
    ) -> tuple[int, int]:
        """The rank and world size. Raises if the ranks' batches would not fit together."""
        import jax

        if len({device.process_index for device in self._sharding.device_set}) == 1 < jax.process_count():
            return given or (jax.process_index(), jax.process_count())  # each process has arrays of its own
        if given and jax.process_count() == 1:
            return given
        if given not in (None, (self._rank, self._world_size)):
            raise UsageError(
                f"the sharding makes this process rank {self._rank} of {self._world_size}; leave out rank "
                "and world_size"
            )
        if self._world_size > 1 and not transforms:
            _check_same_shapes(info)
        return self._rank, self._world_size

    def assemble(self, batch: Any) -> Any:
        import jax

        return jax.tree_util.tree_map_with_path(self._assemble_one, batch)

    def _assemble_one(self, path: Any, local: Any) -> Any:
        import jax

        local, sharding = np.asarray(local), self._sharding
        if isinstance(sharding, jax.sharding.NamedSharding):  # labels have fewer axes than pictures
            spec = jax.sharding.PartitionSpec(*tuple(sharding.spec)[: local.ndim])
            sharding = jax.sharding.NamedSharding(sharding.mesh, spec, memory_kind=sharding.memory_kind)
        shape = (len(local) * self._world_size, *local.shape[1:]) if local.ndim else ()
        try:
            sharding.shard_shape(shape)
        except ValueError:
            raise UsageError(
                f"tensor {jax.tree_util.keystr(path)} has the global shape {shape}, which {sharding} cannot "
                "divide evenly; choose a batch size that it can, `last_batch: drop` or pad, and `pad` for "
                "ragged tensors"
            ) from None
        return jax.make_array_from_process_local_data(sharding, local, shape)


def _check_same_shapes(info: Mapping[str, Any]) -> None:
    for name, tensor in info["tensors"].items():
        if -1 in tensor["shape"]:
            raise UsageError(
                f"tensor {name!r} has another shape in each process, so it cannot be one global array; give "
                "it `pad` with a fixed length"
            )
    if info["last_batch"] == "keep" and info.get("rows", info["records"]) % info["batch_size"]:
        raise UsageError("one process would get a short last batch; set `last_batch` to drop or pad")


def choose(framework: str, device: object) -> Sharding | None:
    """None unless `device` is a jax.sharding.Sharding."""
    jax = sys.modules.get("jax")
    if not (jax and isinstance(device, jax.sharding.Sharding)):
        return None
    if framework != "jax":
        raise UsageError("a JAX sharding as `device` needs framework='jax'")
    return Sharding(device)
