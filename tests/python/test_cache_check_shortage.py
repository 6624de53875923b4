"""A check of the cache that runs short of something calls nothing damaged."""

import subprocess
from pathlib import Path

from support.cli import PROGRAM, Cli
from support.tfrecord import write_examples


def test_pruning_without_descriptors_removes_nothing(cli: Cli, source: Path) -> None:
    write_examples(source / "data", ({"x": [i] * (i % 3)} for i in range(100)), "gzip")
    cli.run("warm", source)

    def stored() -> list[Path]:
        return sorted(
            path for kind in ("index", "tables", "samples") for path in cli.cache.glob(f"v1/{kind}/**/*")
        )

    before, messages = stored(), []
    assert len(before) >= 4
    for limit in range(4, 10):
        command = ["prlimit", f"--nofile={limit}", str(PROGRAM), "cache", "prune", "--damaged"]
        messages.append(subprocess.run(command, capture_output=True, text=True, check=False).stderr)
        assert stored() == before
    assert any("cannot check" in message for message in messages), messages
    assert messages[-1] == ""
