"""Fixtures for the tests that read from an S3 server."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.cli import Cli
from support.stores import Server, Store, environment, seaweed


@pytest.fixture(scope="session")
def server() -> Iterator[Server]:
    """For uploads that several tests share."""
    with seaweed() as running:
        yield running


@pytest.fixture(autouse=True)
def store(server: Server, cli: Cli, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Store]:
    """Every test has keys, an empty home, and its proxy as $AWS_ENDPOINT_URL, so no address leads outside."""
    own = Store(server.port)
    home = tmp_path / "home"
    home.mkdir()
    wanted = environment(home) | {"AWS_ENDPOINT_URL": own.endpoint}
    for name in os.environ.keys() - wanted.keys():
        monkeypatch.delenv(name)
    for name, value in wanted.items() - os.environ.items():
        monkeypatch.setenv(name, value)
    yield own
    cli.close()
    own.proxy.close()
