"""Fixtures for tests/python and tests/frameworks. $FEEDFS names the program under test (build/feedfs)."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from support import CHECKOUT
from support.cli import PROGRAM, Cli


def pytest_configure() -> None:
    """Child processes find the same program and the same Python modules as the tests."""
    sys.path.insert(0, f"{PROGRAM.parent}/python")
    os.environ["FEEDFS"] = str(PROGRAM)
    os.environ["PATH"] = f"{PROGRAM.parent}:{os.environ['PATH']}"
    os.environ["PYTHONPATH"] = f"{PROGRAM.parent}/python:{CHECKOUT}/tests"


@pytest.fixture(autouse=True)
def cli(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Cli]:
    """Every test gets a scratch cache folder, and whatever it mounts under tmp_path is unmounted."""
    runner = Cli(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(runner.cache.parent))
    yield runner
    runner.close()


@pytest.fixture(scope="module")
def module_cli(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cli]:
    """For a mount or an export that a file's tests share."""
    runner = Cli(tmp_path_factory.mktemp("module"))
    yield runner
    runner.close()


@pytest.fixture
def source(tmp_path: Path) -> Path:
    """An empty folder for the test's shards."""
    folder = tmp_path / "source"
    folder.mkdir()
    return folder


@pytest.fixture(scope="session")
def corpus() -> Path:
    """Public data sets, one a folder and listed in corpus.json, where they lie beside the checkout."""
    folder = CHECKOUT.parent / "shared/conformance/corpus"
    if not folder.is_dir():
        pytest.skip("the conformance corpus is not beside the checkout")
    return folder
