"""The README and the pages under docs/, as tests run them."""

import random
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from support import CHECKOUT
from support.tfrecord import write_examples

README = CHECKOUT / "README.md"
PAGES = [README, *sorted((CHECKOUT / "docs").rglob("*.md"))]
INSTALLING = r"^(sudo |make |pip |python3 -m venv |git clone |cd feedfs).*"


def sections(page: Path) -> dict[str, str]:
    """The text under each heading, as far as the next one. The title is not among them."""
    parts = re.split(r"^##+ (.*)\n", page.read_text(), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def blocks(page: Path | str, *languages: str) -> list[tuple[str, str]]:
    """The language and the text of each fenced block in one of `languages`, of a page or a section's text."""
    text = page if isinstance(page, str) else page.read_text()
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```$", text, re.MULTILINE | re.DOTALL)
    return [(language, textwrap.dedent(code)) for language, code in found if language in languages]


def run_blocks(found: list[tuple[str, str]], folder: Path) -> str:
    """Runs them in order, and returns their output. Installing is left to `make test-install`."""
    with (folder / "output").open("w+") as output:
        for language, text in found:
            script = re.sub(INSTALLING, "", text, flags=re.MULTILINE)
            runner = [sys.executable] if language == "python" else ["bash", "-e", "-o", "pipefail"]
            subprocess.run([*runner, "-c", script], cwd=folder, stdout=output, timeout=300, check=True)
        output.seek(0)
        return output.read()


def follow(page: Path, folder: Path, *languages: str) -> str:
    """Runs a page's blocks in a folder with the README's data/, and returns their output."""
    rng = random.Random(0)
    for split, count in ("train", 600), ("test", 100):
        rows = ({"x": [rng.gauss(i % 3, 0.5) for _ in range(4)], "label": i % 3} for i in range(count))
        write_examples(folder / f"data/{split}-00000-of-00001.tfrecord", rows)
    return run_blocks(blocks(page, *languages), folder)
