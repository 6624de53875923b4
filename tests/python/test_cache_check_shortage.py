"""A check of the cache that runs short of something calls nothing damaged."""

import subprocess
from pathlib import Path

import pytest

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
    assert any("the limit on open files is" in message for message in messages), messages
    assert messages[-1] == ""


@pytest.mark.parametrize("of_source", [False, True])
@pytest.mark.parametrize("victim", ["index/*", "samples/*/*.seg"])
def test_verifying_without_descriptors_overlooks_no_damage(
    cli: Cli, source: Path, victim: str, of_source: bool
) -> None:
    write_examples(source / "data", ({"x": [i]} for i in range(100)))
    cli.run("warm", source)
    # Each thread writes its own segment, which may hold only a few samples.
    path = max(cli.cache.glob(f"v1/{victim}"), key=lambda path: path.stat().st_size)
    contents = bytearray(path.read_bytes())
    contents[200] ^= 1
    path.write_bytes(contents)
    for limit in range(4, 10):
        command = [
            "prlimit",
            f"--nofile={limit}",
            str(PROGRAM),
            "cache",
            "verify",
            *[str(source)] * of_source,
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode != 0, (limit, done.stdout)
    assert path.name in done.stdout
