"""The hand-off server against clients that are not libfeedfs, and libfeedfs without the server."""

import ctypes
import json
import os
import resource
import socket
import struct
import threading
from pathlib import Path

import pytest

import feedfs
from feedfs import _native
from support.batch import parse_batch, read_epoch
from support.cli import Cli
from support.client import SPEC, exit_status, fork, ids, is_intact, write_blobs
from support.tfrecord import write_examples

CLONE_NEWNET = 0x40000000


class Client:
    """Version 1 of the protocol, written out again so that a change to it shows."""

    def __init__(self, root: Path) -> None:
        address, self.view = os.getxattr(root / "all", "user.feedfs.handoff").split(b"/")
        name, self.token = address.split(b":")
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(30)
        self.socket.connect(b"\0" + name)

    def hello(self, version: int = 1) -> bytes:
        return struct.pack("<32sII512s", self.token, version, 0, self.view)

    def greet(self) -> "Client":
        self.socket.send(self.hello())
        assert json.loads(self.receive()[1])["batches"] == 12
        return self

    def ask(self, batch: int, count: int = 1, epoch: int = 0, stride: int = 1) -> None:
        self.socket.send(struct.pack("<5Q2I", 100, epoch, batch, stride, 0, count, 0))

    def receive(self) -> tuple[int, bytes]:
        """A status, and the file or else the message. EOFError if the server has hung up."""
        try:
            data, fds, _, _ = socket.recv_fds(self.socket, 2048, 2)
        except ConnectionResetError:
            raise EOFError from None
        if not data:
            assert not fds
            raise EOFError
        _, size, _, _, status, _ = struct.unpack_from("<4Q2i", data)
        assert len(fds) == (status == 0)
        if status:
            return status, data[40:]
        with open(fds[0], "rb") as file:
            return status, os.pread(file.fileno(), size, 0)


@pytest.fixture(scope="module")
def root(module_cli: Cli) -> Path:
    return module_cli.mount(write_blobs(module_cli.scratch / "source", 96), SPEC)


def assert_serving(root: Path) -> None:
    loader = feedfs.Loader(root / "all")
    assert sum(map(is_intact, loader)) == 12
    assert loader.route == "handoff"


def test_replies_come_in_order_past_a_full_socket(root: Path) -> None:
    client = Client(root).greet()
    client.ask(0, 12)
    client.ask(12, 4)
    assert_serving(root)
    assert ids(parse_batch(client.receive()[1]) for _ in range(12)) == ids(read_epoch(root / "all/epoch-0"))
    assert [client.receive()[0] for _ in range(4)] == [6] * 4


def test_numbers_out_of_range_get_an_error(root: Path) -> None:
    client = Client(root).greet()
    for batch, epoch, stride in [(2**64 - 1, 0, 1), (0, 2**64 - 1, 1), (12, 0, 2**64 - 1)]:
        client.ask(batch, epoch=epoch, stride=stride)
        assert client.receive()[0] == 6
    client.ask(3, stride=2**64 - 1)
    assert is_intact(parse_batch(client.receive()[1]))
    assert_serving(root)


def test_a_huge_stride_does_not_wrap_round_to_a_batch(root: Path) -> None:
    client = Client(root).greet()
    client.ask(0, 3, stride=2**63 + 1)
    assert [client.receive()[0] for _ in range(3)] == [0, 6, 6]


@pytest.mark.parametrize("place", [0, 31])
def test_a_wrong_token_gets_nothing(root: Path, place: int) -> None:
    client = Client(root)
    client.token = client.token[:place] + b"x" + client.token[place + 1 :]
    client.socket.send(client.hello())
    with pytest.raises(EOFError):
        client.receive()


def test_another_version_is_told_so(root: Path) -> None:
    client = Client(root)
    client.socket.send(client.hello(version=2) + b"more")
    assert b"version 1, and its client version 2" in client.receive()[1]


@pytest.mark.parametrize("greeted", [False, True])
@pytest.mark.parametrize("message", [b"", b"x", b"\xff" * 48, b"\0" * 47, b"\0" * 5000])
def test_a_malformed_message_ends_only_its_connection(root: Path, greeted: bool, message: bytes) -> None:
    client = Client(root).greet() if greeted else Client(root)
    client.socket.send(message)
    with pytest.raises(EOFError):
        client.receive()
    assert_serving(root)


def test_a_client_that_never_reads_is_dropped(root: Path) -> None:
    client = Client(root).greet()
    with pytest.raises(ConnectionError):
        for _ in range(100_000):
            client.ask(0, 8)
    assert_serving(root)


def test_silent_connections_crowd_nobody_out(root: Path) -> None:
    member = Client(root).greet()
    silent = [Client(root) for _ in range(100)]
    with pytest.raises(EOFError):
        silent[0].receive()
    member.ask(0)
    assert member.receive()[0] == 0
    assert_serving(root)


def test_a_description_is_read_from_its_start() -> None:
    """A server of version 0.1.0 leaves the file's offset at the end."""
    name, info = f"feedfs-{os.urandom(16).hex()}", {"fingerprint": "f", "last_batch": "keep", "batches": 3}

    def welcome(listener: socket.socket) -> None:
        with listener.accept()[0] as connection, open(os.memfd_create("info"), "wb", buffering=0) as file:
            connection.recv(1024)
            size = file.write(json.dumps(info).encode())
            socket.send_fds(connection, [struct.pack("<4Q2i", 0, size, 0, 1, 0, 0)], [file.fileno()])

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.settimeout(30)
        listener.bind("\0" + name)
        listener.listen()
        server = threading.Thread(target=welcome, args=[listener])
        server.start()
        view = _native.open_view(b"", f"{name}:{'0' * 32}")
        server.join()
    assert json.loads(_native.view_info(view)) == info


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_reader_out_of_the_sockets_reach_uses_files(cli: Cli, source: Path) -> None:
    """As in a container that shares the mount but not the network."""
    unshare = ctypes.CDLL(None).unshare
    if exit_status(fork(lambda: unshare(CLONE_NEWNET) == 0)) != 0:
        pytest.skip("needs a network namespace")
    write_examples(source / "train-0.tfrecord", ({"id": [i, i] if i == 7 else i} for i in range(10)))
    loader = feedfs.Loader(cli.mount(source, {"batch_size": 2, "tensors": {"id": {}}}) / "all")
    batches = iter(loader)
    assert (ids([next(batches)]), loader.route) == ([[0, 1]], "handoff")

    def go_on() -> bool:
        unshare(CLONE_NEWNET)
        found = ids([next(batches), next(batches)])
        with pytest.raises(feedfs.DataError, match="record 7"):
            next(batches)
        return found == [[2, 3], [4, 5]] and feedfs.Loader(cli.scratch / "mnt-0/all").route == "files"

    assert exit_status(fork(go_on)) == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_many_readers_need_no_privilege_and_few_descriptors(source: Path) -> None:
    write_examples(source / "train-0.tfrecord", ({"id": i} for i in range(40)))

    def read_side_by_side() -> bool:
        version_3, no_capabilities = struct.pack("Ii", 0x20080522, 0), bytes(24)
        assert ctypes.CDLL(None).capset(version_3, no_capabilities) == 0
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        loader = feedfs.Loader.from_source(source, spec={"batch_size": 1, "tensors": {"id": {}}})
        steps = zip(*[loader] * 150, strict=True)
        return [ids(step) for step in steps] == [[[i]] * 150 for i in range(40)]

    assert exit_status(fork(read_side_by_side)) == 0
