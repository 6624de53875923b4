"""Whatever happens to the cache folder, batches keep their bytes and the next run works."""

import json
import os
import random
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from support.cached import SAMPLE_BYTES, epoch_digest, picture_spec, write_pictures
from support.cli import PROGRAM, Cli, stats
from support.client import eventually

RECORDS = 160
SPEC = picture_spec()


@pytest.fixture(scope="module")
def pictures(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_pictures(tmp_path_factory.mktemp("pictures"), RECORDS, "gzip")


@pytest.fixture(scope="module")
def expected(module_cli: Cli, pictures: Path) -> str:
    return epoch_digest(module_cli.export(pictures, SPEC, "--no-cache"))


def cut(path: Path) -> None:
    os.truncate(path, path.stat().st_size // 3)


def flip(path: Path) -> None:
    size = path.stat().st_size
    with path.open("r+b") as file:
        for at in random.Random(size).sample(range(size), min(size, 5)):
            os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, at)[0] ^ 16]), at)


@pytest.mark.parametrize("harm", [Path.unlink, cut, flip])
@pytest.mark.parametrize("mounted", [False, True], ids=["before", "during"])
@pytest.mark.parametrize("files", ["v1/samples/*/*.seg", "**/*"], ids=["segments", "everything"])
def test_harm_is_a_miss(
    cli: Cli, pictures: Path, expected: str, harm: Callable[[Path], None], mounted: bool, files: str
) -> None:
    cli.run("warm", pictures, *cli.spec_flags(SPEC))
    root = cli.mount(pictures, SPEC) if mounted else None
    for path in filter(Path.is_file, list(cli.cache.glob(files))):
        harm(path)
    root = root or cli.mount(pictures, SPEC)
    assert epoch_digest(root) == expected
    assert stats(root)["records_decoded"] > 0
    assert stats(root)["cache_faults"] > 0 or (harm is Path.unlink and not mounted)
    cli.unmount(root)

    if mounted:  # samples that still served from a segment that had lost its table go only now
        assert epoch_digest(cli.export(pictures, SPEC)) == expected
    root = cli.mount(pictures, SPEC)
    assert epoch_digest(root) == expected
    assert stats(root)["records_decoded"] == 0


@pytest.fixture
def small_disk(tmp_path: Path) -> Iterator[Path]:
    folder = tmp_path / "small"
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", f"size={RECORDS * SAMPLE_BYTES // 2}", "tmpfs", str(folder)]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        pytest.skip("mounting a tmpfs needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def disk_is_full(root: Path) -> bool:
    return bool(stats(root)["cache"]["disk_full"])


def test_a_full_disk_stops_only_the_writing(
    cli: Cli, pictures: Path, expected: str, small_disk: Path
) -> None:
    flags = ["--cache-dir", small_disk, "--cache-size", "1G"]
    for least_hits in (0, RECORDS // 4):
        root = cli.mount(pictures, SPEC, *flags)
        assert epoch_digest(root) == expected
        assert eventually(partial(disk_is_full, root))
        assert stats(root)["records_decoded"] <= RECORDS - least_hits
        cli.unmount(root)
    cli.run("cache", "verify", "--cache-dir", small_disk)


def test_two_mounts_fill_one_folder(cli: Cli, pictures: Path, expected: str) -> None:
    with ThreadPoolExecutor(2) as pool:
        roots = list(pool.map(lambda _: cli.mount(pictures, SPEC), range(2)))
        assert list(pool.map(epoch_digest, roots)) == [expected, expected]
    for root in roots:
        cli.unmount(root)
    cli.run("cache", "verify")
    root = cli.mount(pictures, SPEC)
    assert epoch_digest(root) == expected
    assert stats(root)["records_decoded"] == 0


def test_warm_resumes_after_a_kill_in_mid_write(cli: Cli, source: Path) -> None:
    records = 3000
    write_pictures(source, records)
    arguments = ["warm", str(source), *cli.spec_flags(SPEC), "--json", "--threads", "1"]
    with subprocess.Popen([PROGRAM, *arguments]) as process:
        while not any(cli.cache.glob("v1/samples/*/*.tmp")):
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)  # long enough for it to publish when it goes on
        time.sleep(2.1)
        process.send_signal(signal.SIGCONT)
        while not all(any(cli.cache.glob(f"v1/samples/*/*.{kind}")) for kind in ("seg", "tmp")):
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    report = json.loads(cli.run(*arguments).stdout)
    assert report["cached"] == records
    assert 0 < report["decoded"] < records
    assert not any(cli.cache.glob("v1/samples/*/*.tmp"))
    assert epoch_digest(cli.export(source, SPEC)) == epoch_digest(cli.export(source, SPEC, "--no-cache"))
