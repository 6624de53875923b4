"""fill_nan against NumPy."""

from typing import Any

import ml_dtypes
import numpy as np
import pytest

from support.batch import read_batch
from support.cli import Cli
from support.media import feed, source_of, spec_of


def raw(dtype: str, *shape: int) -> dict[str, Any]:
    return {"decode_raw": {"dtype": dtype, "shape": list(shape)}}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
def test_it_equals_nan_to_num(cli: Cli, dtype: str) -> None:
    rows = np.frombuffer(np.random.default_rng(0).bytes(8 << 16), dtype).reshape(4, -1).copy()
    if dtype != "int32":
        rows[0, :6] = [np.nan, -np.nan, np.inf, -np.inf, -0.0, np.finfo(dtype).max]
    filled = feed(cli, [row.tobytes() for row in rows], raw(dtype, rows.shape[1]), {"fill_nan": -0.1})
    assert filled.dtype == dtype
    assert filled.tobytes() == np.nan_to_num(rows, nan=-0.1).tobytes()


def test_bfloat16_has_its_own_largest_number(cli: Cli) -> None:
    row = np.array([np.nan, np.inf, -np.inf, 1], ml_dtypes.bfloat16)
    filled = feed(cli, [row.tobytes()], raw("bfloat16", 4), {"fill_nan": 7}, dtype="float32")
    largest = float(ml_dtypes.finfo(ml_dtypes.bfloat16).max)
    assert filled.tolist() == [[7, largest, -largest, 1]]


@pytest.mark.parametrize("fill", [1e5, float("nan"), float("-inf")])
def test_a_value_that_is_not_finite_in_the_dtype_is_refused(cli: Cli, fill: float) -> None:
    spec = spec_of(raw("float16", 1), {"fill_nan": fill})
    refusal = cli.refusal(source_of(cli, [bytes(2)]), spec, status=2)
    assert "fill_nan: the value must be finite in float16" in refusal


def test_skip_keeps_a_record_whose_nan_is_filled_after_a_draw(cli: Cli) -> None:
    pictures = [np.full((2, 2), value, np.float32).tobytes() for value in (np.nan, 300, 1)]
    steps = [raw("float32", 2, 2), "random_flip", {"fill_nan": 9}]
    spec = {**spec_of(*steps, dtype="uint8"), "on_error": "skip", "max_skipped": 1}
    root = cli.mount(source_of(cli, pictures), spec)
    assert read_batch(root / "all/epoch-0/00000000.safetensors")["x"][:, 0, 0].tolist() == [9, 1]
