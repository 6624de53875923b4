"""What a mount does before a reader asks: lookups while it lists, and copies into the page cache."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.batch import batch_files
from support.cli import Cli, late_threads, stats
from support.client import eventually, processes_naming
from support.tfrecord import int64_list, write_examples

RAGGED = {"id": {}, "tokens": {"shape": [-1]}}
SPEC = {
    "batch_size": 10,
    "shuffle": True,
    "views": {"fixed": {"tensors": {"id": {}}}, "ragged": {"tensors": RAGGED}},
}
COPY = "--delivery", "copy"


@pytest.fixture
def data(source: Path) -> Path:
    rows = ({"id": i, "tokens": int64_list(range(100 + i * 37 % 300))} for i in range(595))
    return write_examples(source / "a.tfrecord", rows).parent


@pytest.mark.parametrize("view", ["fixed", "ragged"])
def test_listed_files_need_no_lookup(cli: Cli, data: Path, view: str) -> None:
    sizes = [path.stat().st_size for path in batch_files(cli.export(data, SPEC) / view / "epoch-0")]
    root = cli.mount(data, SPEC)
    folder = root / view / "epoch-0"
    paths = [folder / name for name in sorted(os.listdir(folder))]
    assert stats(root)["batches_built"] == 0
    (daemon,) = processes_naming(root)
    os.kill(daemon, signal.SIGSTOP)
    try:
        done = subprocess.run(["stat", "-c", "%s", *paths], capture_output=True, timeout=20, check=True)
    finally:
        os.kill(daemon, signal.SIGCONT)
    assert list(map(int, done.stdout.split())) == sizes


def test_folders_are_forgotten_after_listings_and_copies(cli: Cli, data: Path) -> None:
    """Their numbers then go to other folders, whose files must not get the old pages."""
    root = cli.mount(data, SPEC, *COPY)
    for epoch in range(3):
        truths = batch_files(cli.export(data, SPEC, "--epoch", epoch) / f"ragged/epoch-{epoch}")
        paths = batch_files(root / f"ragged/epoch-{epoch}")
        for path, truth in zip(paths[: 10 + 10 * epoch], truths, strict=False):
            assert path.read_bytes() == truth.read_bytes()
        if os.system(f"mount -i -o remount,ro '{root}' 2>/dev/null"):
            pytest.skip("remounting needs root")
        assert eventually(lambda: not stats(root)["known_folders"], 10)


@pytest.mark.parametrize(
    ("folder", "first", "step", "stride"), [("", 0, 1, 1), ("", 0, 3, 3), ("rank-1-of-4", 1, 1, 4)]
)
def test_copies_are_made_ahead(cli: Cli, data: Path, folder: str, first: int, step: int, stride: int) -> None:
    truths = batch_files(cli.export(data, SPEC) / "ragged/epoch-0")[first::stride]
    root = cli.mount(data, SPEC, *COPY)
    paths = batch_files(root / "ragged/epoch-0" / folder)[::step]
    to_learn = 1 if folder else 2  # opens that prefetch cannot foresee

    def has_copied(opens: int) -> bool:
        return eventually(
            lambda: stats(root)["copied_ahead"] == max(min(opens, len(paths) - 2) - to_learn, 0)
        )

    for opens, (path, truth) in enumerate(zip(paths, truths, strict=True), 1):
        assert path.read_bytes() == truth.read_bytes()
        assert has_copied(opens)
    assert stats(root)["batches_served"] == len(paths)


def test_a_file_that_was_copied_ahead_is_read_without_the_daemon(cli: Cli, data: Path) -> None:
    truth = (cli.export(data, SPEC) / "ragged/epoch-0/00000004.safetensors").read_bytes()
    root = cli.mount(data, SPEC, *COPY)
    paths = batch_files(root / "ragged/epoch-0")
    for path in paths[:3]:
        path.read_bytes()
    assert eventually(lambda: stats(root)["copied_ahead"] == 1)
    with paths[4].open("rb", buffering=0) as file:
        before = stats(root)["copy_seconds"]
        assert os.read(file.fileno(), len(truth)) == truth
        assert stats(root)["copy_seconds"] == before


def test_an_open_waits_for_the_copy_of_its_file(cli: Cli, data: Path) -> None:
    """Nothing is read here, so only such a wait can count as time spent on copies."""
    root = cli.mount(data, SPEC, *COPY, env=late_threads("replies"))

    def opens_late(path: Path) -> bool:
        os.close(os.open(path, os.O_RDONLY))
        return bool(stats(root)["copy_seconds"] > 0.05)

    assert any(map(opens_late, batch_files(root / "ragged/epoch-0")))


def test_a_bad_batch_that_nobody_opens_is_no_error(cli: Cli, source: Path) -> None:
    write_examples(source / "a.tfrecord", ({"id": [i] * (2 if i == 450 else 1)} for i in range(500)))
    root = cli.mount(source, {"batch_size": 10, "tensors": {"id": {}}}, *COPY)
    paths = batch_files(root / "all/epoch-0")
    for path in paths[:45]:
        path.read_bytes()
    assert (stats(root)["errors"], (root / "errors.log").read_text()) == (0, "")
    with pytest.raises(OSError, match="Input/output error"):
        paths[45].read_bytes()
    assert stats(root)["errors"] == (root / "errors.log").read_text().count("record 450") == 1


def test_readers_that_jump_about_get_no_copies_ahead(cli: Cli, data: Path) -> None:
    """Nothing would drop those pages. Each `cat` is a new reader, whose stride the folder's name gives."""
    root = cli.mount(data, SPEC, *COPY)
    for path in batch_files(root / "ragged/epoch-0/rank-0-of-2")[::3]:
        subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=True)
    assert stats(root)["copied_ahead"] == 0


def test_a_batch_past_the_budget_is_not_built_for_a_copy(cli: Cli, source: Path) -> None:
    write_examples(
        source / "a.tfrecord", ({"blob": bytes(10**6 if i // 10 == 5 else 10)} for i in range(5000))
    )
    spec = {"batch_size": 10, "tensors": {"blob": {}}}
    root = cli.mount(source, spec, *COPY, "--memory", "48M", "--threads", 2)
    paths = batch_files(root / "all/epoch-0")
    for path in paths[:4]:
        path.read_bytes()
    assert not eventually(lambda: stats(root)["memory"]["slots"] > 10**7, 0.5)
    assert len(paths[5].read_bytes()) > 10**7
