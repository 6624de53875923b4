"""Reads a mounted view's rows and what it says of them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from support.batch import batch_files, read_epoch


def info(view: Path) -> dict[str, Any]:
    described: dict[str, Any] = json.loads((view / "info.json").read_text())
    return described


def column(view: Path, name: str, epoch: int = 0) -> NDArray[Any]:
    """An epoch's rows of a tensor whose shape is fixed."""
    return np.concatenate([batch[name] for batch in read_epoch(view / f"epoch-{epoch}")])


def origins(view: Path, epoch: int = 0) -> list[list[dict[str, Any]]]:
    """For each row of the epoch, its records."""
    rows: list[list[dict[str, Any]]] = []
    for path in batch_files(view / f"epoch-{epoch}"):
        first = len(rows)
        for origin in json.loads(path.with_suffix(".origins.json").read_text()):
            if first + origin["row"] == len(rows):
                rows.append([])
            rows[first + origin["row"]].append(origin)
    return rows


def largest_lag(chosen: NDArray[Any], weights: dict[Any, float]) -> float:
    """How far, in rows, any choice is from its share in any stretch from the start."""
    total, places = sum(weights.values()), np.arange(1, len(chosen) + 1)
    assert set(chosen.tolist()) <= {value for value, weight in weights.items() if weight}
    lags = (
        np.abs(np.cumsum(chosen == value) - places * weight / total).max()
        for value, weight in weights.items()
    )
    return float(max(lags))


def goes_round(drawn: list[Any], members: list[Any]) -> bool:
    """Whether nothing comes again before all members have come."""
    size = len(members)
    rounds = [drawn[at : at + size] for at in range(0, len(drawn), size)]
    return bool(drawn) and all(len(set(one)) == len(one) and set(one) <= set(members) for one in rounds)
