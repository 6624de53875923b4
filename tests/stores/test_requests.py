"""Single calls to a real server, which checks their signatures."""

import contextlib
import errno
import random
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.proxy import faulty
from support.stand_in import Client, RemoteError
from support.stores import KEY_ID, Store

DATA = random.Random(0).randbytes(9_000_000)  # the server keeps it in several chunks


@pytest.fixture
def client(store: Store) -> Iterator[Client]:
    with contextlib.closing(Client(*store.flags)) as opened:
        yield opened


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_odd_keys(store: Store, client: Client, scheme: str) -> None:
    place = f"{store.place()}/a b+é=%41"
    keys = ["a b", "a+b", "50%25", "é/雪", "x\x01\t", "?#&=;", "<&>'\"", "~*!()[]{}", "dt=1/x:y@z,$", "..a"]
    for key in keys:
        store.put(f"{place}/{key}", key.encode())
    store.put(f"{place}/empty", b"")
    place = scheme + place.removeprefix("s3")
    listed = client.under(f"{place}/")
    read = {each.address.removeprefix(f"{place}/"): client.get(each) for each in listed}
    assert read == {key: key.encode() for key in keys} | {"empty": b""}
    assert listed == [client.look(each.address) for each in listed]


def test_a_listing_of_several_pages(store: Store, client: Client, source: Path) -> None:
    names = [f"{number:04} +&é" for number in range(1003)]
    for name in names:
        (source / name).write_bytes(b"")
    place = store.upload(source)
    assert [each.address for each in client.under(f"{place}/")] == [f"{place}/{name}" for name in names]
    assert "continuation-token" in store.proxy.log[-1].query


def test_ranges_under_faults_and_then_a_replaced_object(store: Store, client: Client) -> None:
    address = store.put(f"{store.place()}/x", DATA)
    store.proxy.script = faulty(4)
    [found] = client.under(address)
    assert client.get(found, 5, threads=64) == DATA[5:]
    assert len(set(store.proxy.faults)) == 8
    store.put(address, DATA[::-1])
    with pytest.raises(RemoteError) as caught:
        client.get(found, 5, 10)
    assert (caught.value.errno, caught.value.taken) == (errno.ESTALE, [""])


@pytest.mark.parametrize(
    ("variable", "address", "says"),
    [
        ("AWS_SECRET_ACCESS_KEY", "s3://data/x", "refuses the credentials.*SignatureDoesNotMatch"),
        ("AWS_ACCESS_KEY_ID", "s3://data/x", "refuses the credentials.*InvalidAccessKeyId"),
        ("UNUSED", "s3://no-such-bucket/x", "bucket does not exist"),
    ],
)
def test_refusals(
    store: Store, monkeypatch: pytest.MonkeyPatch, variable: str, address: str, says: str
) -> None:
    monkeypatch.setenv(variable, "wrong")
    with contextlib.closing(Client(*store.flags)) as client:
        for call in client.under, client.look:
            with pytest.raises(RemoteError, match=says) as caught:
                call(address)
            assert KEY_ID not in caught.value.message
    assert len(store.proxy.log) == 2
