"""The README from top to bottom, with its trainer."""

from pathlib import Path

import pytest

from support.manual import README, blocks, follow


def test_the_readme_trains(tmp_path: Path) -> None:
    pytest.importorskip("torch")
    assert blocks(README, "python")
    follow(README, tmp_path, "sh", "python")
