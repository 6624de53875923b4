"""The server and the proxy do what the other tests rely on. The client here is curl."""

import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.proxy import FAULTS, Fault, Request, error, faulty
from support.stores import BARE, KEY_ID, SECRET, Store

DATA = random.Random(0).randbytes(300_000)


def get(store: Store, address: str, *words: str, secret: str | None = SECRET) -> tuple[int, bytes]:
    """curl's exit status, and the body."""
    signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{secret}"] if secret else []
    url = address.replace("s3:/", store.endpoint)
    command = ["curl", "-sf", *signing, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", *words, url]
    done = subprocess.run(command, env=BARE, capture_output=True, check=False)
    return done.returncode, done.stdout


def test_the_server_checks_signatures(store: Store, source: Path) -> None:
    (source / "a b+ü").write_bytes(DATA)
    private, public = store.upload(source), store.upload(source, store.place(public=True))
    key = "/a%20b%2B%C3%BC"
    assert get(store, private + key) == get(store, public + key, secret=None) == (0, DATA)
    get(store, private + key, secret="wrong")
    get(store, private + key, secret=None)
    assert [request.status for request in store.proxy.log] == [200, 200, 403, 403]


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_reaches_the_client(store: Store, fault: Fault) -> None:
    address = store.put(store.place(), DATA)
    store.proxy.script = lambda _: fault
    status, body = get(store, address)
    if fault.startswith("stall"):
        assert (status, body) == (0, DATA)
        store.proxy.stall = 1000
        status, body = get(store, address, "--max-time", "0.1")
    expected = {"cut": 18, "reset": 56, "reset_in_body": 56, "stall": 28, "stall_in_body": 28}
    assert status == expected.get(fault, 22)
    assert DATA[: len(DATA) // 2].startswith(body)
    if fault == "cut":
        assert len(body) == store.proxy.sent == len(DATA) // 2


def test_a_script_answers_on_a_connection_that_is_kept(store: Store) -> None:
    address = store.put(store.place(), DATA)
    answers = iter([error(404, "NoSuchKey"), None])
    store.proxy.script = lambda _: next(answers)
    _, body = get(store, address, "--no-fail", "--range", "5-9", address.replace("s3:/", store.endpoint))
    assert body == error(404, "NoSuchKey").body + DATA[5:10]
    assert store.proxy.connections == 1


def test_a_tenth_of_the_requests_get_faults_of_every_kind() -> None:
    script = faulty(10, seed=3)
    dealt = Counter(script(Request("GET", "/", {})) for _ in range(10 * len(FAULTS)))
    assert dealt == Counter([None] * 9 * len(FAULTS) + list(FAULTS))
