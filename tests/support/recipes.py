"""The specs in docs/examples/recipes, made small."""

import re
from pathlib import Path

from support import CHECKOUT

RECIPES = CHECKOUT / "docs/examples/recipes"


def shrunk(name: str, folder: Path, changes: dict[str, object]) -> Path:
    """A copy in `folder`, with whole words replaced. Each must occur, so that a test follows its recipe."""
    text = (RECIPES / f"{name}.yaml").read_text()
    for old, new in changes.items():
        text, count = re.subn(rf"\b{re.escape(old)}\b", str(new), text)
        assert count, f"{name}.yaml has no {old}"
    (folder / f"{name}.yaml").write_text(text)
    return folder / f"{name}.yaml"
