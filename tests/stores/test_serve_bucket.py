"""Loaders that share a server of a bucket."""

from pathlib import Path

import pytest

import feedfs
from support.client import SPEC, ids, is_intact, write_blobs
from support.serving import server_of
from support.stores import SECRET, Store


def shared(address: str) -> feedfs.Loader:
    return feedfs.Loader.from_source(address, spec=SPEC, shared=True)


def test_a_newcomer_shows_its_own_keys_and_fetches_no_record(
    store: Store, source: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    address = store.upload(write_blobs(source, 40))
    with shared(address) as first, feedfs.Loader.from_source(source, spec=SPEC) as local:
        assert ids(first) == ids(local)
        before = len(store.proxy.log)
        with shared(address) as second:
            assert server_of(second) == server_of(first)
            assert all(map(is_intact, second))
        assert len(store.proxy.log) == before + 1  # its listing
        assert SECRET not in Path(f"/proc/{server_of(first)}/cmdline").read_text() + str(first.stats())
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        with pytest.raises(feedfs.ReadError):
            shared(address)


def test_a_replaced_object_gets_a_new_server(store: Store, source: Path) -> None:
    address = store.upload(write_blobs(source, 8))
    with shared(address) as old:
        store.upload(write_blobs(source, 16), address)
        with shared(address) as new:
            assert (len(old), len(new)) == (1, 2)
