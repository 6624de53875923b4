"""Feeds values through random steps, and reads what each row drew."""

from collections.abc import Mapping, Sequence
from typing import Any

from support.batch import Batch, read_batch
from support.cli import Cli
from support.media import source_of
from support.rows import origins

Draws = dict[str, list[dict[str, Any]]]  # a row's, by tensor


def feed_drawn(
    cli: Cli, values: Sequence[Any], tensors: Mapping[str, Mapping[str, Any]], **view: Any
) -> tuple[Batch, list[Draws]]:
    """The one batch of tensors that all read the same values, and the draws of its rows."""
    spec = {
        "batch_size": len(values),
        "tensors": {
            name: keys if "from_tensor" in keys else {"from": "x", **keys} for name, keys in tensors.items()
        },
        **view,
    }
    folder = cli.mount(source_of(cli, values), spec) / "all"
    return read_batch(folder / "epoch-0/00000000.safetensors"), [row[0]["draws"] for row in origins(folder)]
