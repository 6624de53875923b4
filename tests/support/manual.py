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


def blocks(page: Path, *languages: str) -> list[tuple[str, str]]:
    """The language and the text of each fenced block in one of `languages`."""
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, textwrap.dedent(text)) for language, text in found if language in languages]


def follow(page: Path, folder: Path, *languages: str) -> str:
    """Runs a page's blocks in order, in a folder with the README's data/ and mnt/, and returns their output.

    Lines that build or install are left to `make test-install`.
    """
    rng = random.Random(0)
    for split, count in ("train", 600), ("test", 100):
        rows = ({"x": [rng.gauss(i % 3, 0.5) for _ in range(4)], "label": i % 3} for i in range(count))
        write_examples(folder / f"data/{split}-00000-of-00001.tfrecord", rows)
    (folder / "mnt").mkdir()
    with (folder / "output").open("w+") as output:
        for language, text in blocks(page, *languages):
            script = re.sub(r"^(sudo |make |pip |git clone |cd feedfs).*", "", text, flags=re.MULTILINE)
            runner = [sys.executable] if language == "python" else ["bash", "-e", "-o", "pipefail"]
            subprocess.run([*runner, "-c", script], cwd=folder, stdout=output, timeout=300, check=True)
        output.seek(0)
        return output.read()
