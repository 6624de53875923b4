"""Stands between feedfs and an S3 server, on loopback: it delays, fails and counts requests."""

import contextlib
import fcntl
import io
import itertools
import os
import random
import select
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args
from urllib.parse import parse_qsl, unquote

# `reset` and `stall` come before the answer; the last three in the middle of its body, if it has one.
Fault = Literal["500", "502", "slow_down", "reset", "stall", "cut", "reset_in_body", "stall_in_body"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
PIECE = 1 << 20


@dataclass
class Request:
    method: str
    target: str  # as it was sent
    headers: dict[str, str]  # by lower-case name
    fault: Fault | None = None
    status: int = 0  # of the answer, once there is one
    sent: int = 0  # bytes of the answer's body that the client's socket took

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)  # by lower-case name; the length is filled in


def error(status: int, code: str, message: str = "", **headers: str) -> Answer:
    """An error as S3 words it. A header's name has `_` for `-`."""
    body = f'<?xml version="1.0"?>\n<Error><Code>{code}</Code><Message>{message}</Message></Error>'
    more = {name.replace("_", "-"): value for name, value in headers.items()}
    return Answer(status, body.encode(), {"content-type": "application/xml", **more})


REFUSALS = {
    "500": error(500, "InternalError", "Try again."),
    "502": Answer(502, b"<html>Bad gateway</html>", {"content-type": "text/html"}),
    "slow_down": error(503, "SlowDown", "Reduce your request rate."),
}

# Gives a fault, an answer in place of the server's, or None for neither. It runs on the connection's thread.
Script = Callable[[Request], Answer | Fault | None]


def faulty(one_in: int = 10, seed: int = 0, kinds: Sequence[Fault] = FAULTS) -> Script:
    """Exactly one of every `one_in` requests gets a fault, and the kinds take turns."""
    dice, lock = random.Random(seed), threading.Lock()

    def deal() -> Iterator[Fault | None]:
        for kind in itertools.cycle(dice.sample(kinds, len(kinds))):
            place = dice.randrange(one_in)
            yield from (kind if at == place else None for at in range(one_in))

    cards = deal()

    def script(_: Request) -> Fault | None:
        with lock:
            return next(cards)

    return script


def read_head(reader: io.BufferedReader) -> tuple[list[str], dict[str, str]]:
    """The words of the first line, and the headers."""
    lines = []
    while (line := reader.readline()) != b"\r\n":
        if not line:
            raise ConnectionResetError
        lines.append(line.decode("latin-1").rstrip("\r\n"))
    pairs = (line.partition(":") for line in lines[1:])
    return lines[0].split(" "), {name.lower(): value.strip() for name, _, value in pairs}


def head(first: str, headers: dict[str, str]) -> bytes:
    lines = [first, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode("latin-1")


class Upstream:
    """One connection to the server."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.reader = self.socket.makefile("rb")
        self.pipe = os.pipe()
        with contextlib.suppress(PermissionError):  # a user has only so many large pipes
            fcntl.fcntl(self.pipe[1], fcntl.F_SETPIPE_SZ, PIECE)

    def close(self) -> None:
        self.reader.close()
        self.socket.close()
        for end in self.pipe:
            os.close(end)

    def ask(self, request: Request) -> tuple[Answer, int]:
        """The answer, and how many bytes of its body are still to be read."""
        self.socket.sendall(head(f"{request.method} {request.target} HTTP/1.1", request.headers))
        words, headers = read_head(self.reader)
        answer = Answer(int(words[1]), b"", headers)
        if request.method == "HEAD":
            return answer, 0
        if not headers.pop("transfer-encoding", None):
            return answer, int(headers.get("content-length", 0))
        while size := int(self.reader.readline(), 16):
            answer.body += self.reader.read(size + 2)[:-2]
        self.reader.readline()
        return answer, 0

    def pour(self, client: socket.socket, size: int) -> Iterator[int]:
        """Moves bytes of the body to the client, and yields the size of each piece."""
        # The reader's buffer is empty after the first piece. Then the kernel moves the rest, but under TLS.
        splice = False
        while size:
            if splice:
                got = held = os.splice(self.socket.fileno(), self.pipe[1], min(size, PIECE))
                while held:
                    held -= os.splice(self.pipe[0], client.fileno(), held)
            else:
                piece = self.reader.read1(min(size, PIECE))
                client.sendall(piece)
                got, splice = len(piece), not isinstance(client, ssl.SSLSocket)
            if not got:
                raise ConnectionResetError
            size -= got
            yield got


class Proxy:
    """Set `delay`, `stall` and `script` at any time. A request is in `log` before it is answered."""

    def __init__(self, port: int, tls: ssl.SSLContext | None = None, listener: socket.socket | None = None):
        self.delay = 0.0  # seconds before each answer
        self.stall = 0.1  # seconds that a stall lasts, unless the client hangs up first
        self.script: Script | None = None
        self.log: list[Request] = []
        self._port, self._tls = port, tls
        self._listener = listener or socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._clients: list[socket.socket] = []
        self._crashes: list[Exception] = []
        self.url = "{}://{}:{}".format("https" if tls else "http", *self._listener.getsockname())
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    @property
    def connections(self) -> int:
        return len(self._clients)

    @property
    def sent(self) -> int:
        return sum(request.sent for request in self.log)

    @property
    def faults(self) -> list[Fault]:
        return [request.fault for request in self.log if request.fault]

    def fetch(self, request: Request) -> Answer:
        """The server's own answer, for a script to change."""
        with contextlib.closing(Upstream(self._port)) as upstream:
            answer, left = upstream.ask(request)
            answer.body += upstream.reader.read(left)
            return answer

    def close(self) -> None:
        """Raises what a script raised."""
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        for client in self._clients:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(client, socket.SHUT_RDWR)
        if self._crashes:
            raise self._crashes[0]

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._tls:
                    client = self._tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
                self._clients.append(client)
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        try:
            with client, client.makefile("rb") as reader, contextlib.closing(Upstream(self._port)) as server:
                while True:
                    words, headers = read_head(reader)
                    if not self._answer(Request(words[0], words[1], headers), client, server):
                        return
        except OSError:
            pass  # one side hung up
        except Exception as crash:
            self._crashes.append(crash)

    def _wait(self, client: socket.socket) -> None:
        hang_up = select.poll()
        hang_up.register(client, select.POLLRDHUP)
        if hang_up.poll(self.stall * 1000):
            raise ConnectionResetError

    def _answer(self, request: Request, client: socket.socket, server: Upstream) -> bool:
        """Returns whether the connection goes on."""
        self.log.append(request)
        assert request.method in ("GET", "HEAD"), f"only reading is allowed: {request}"
        scripted = self.script(request) if self.script else None
        time.sleep(self.delay)
        if isinstance(scripted, str):
            request.fault, scripted = scripted, REFUSALS.get(scripted)
        if request.fault in ("reset", "reset_in_body"):
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if request.fault == "reset":
            return False
        if request.fault == "stall":
            self._wait(client)

        answer, left = (scripted, 0) if scripted else server.ask(request)
        request.status = answer.status
        body, length = answer.body, {"content-length": str(len(answer.body) + left)}
        if request.method == "HEAD":
            body, headers = b"", length | answer.headers
        else:
            headers = answer.headers | length

        def send(start: int, end: int) -> None:
            if body:
                client.sendall(body[start:end])
            for size in [end - start] if body else server.pour(client, end - start):
                request.sent += size

        size = len(body) + left
        breaks = request.fault in ("cut", "reset_in_body")
        middle = size // 2 if breaks or request.fault == "stall_in_body" else size
        if size or not breaks:
            client.sendall(head(f"HTTP/1.1 {answer.status} Answer", headers))
        send(0, middle)
        if breaks:
            return False
        if request.fault == "stall_in_body":
            self._wait(client)
        send(middle, size)
        return True


class Process:
    """A proxy in a process of its own, for benchmarks. It ends with this process at the latest."""

    def __init__(self, port: int, delay: float) -> None:
        command = [sys.executable, __file__, str(port), str(delay)]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.url = self._ask().strip()

    def _ask(self) -> str:
        assert self._child.stdin and self._child.stdout
        self._child.stdin.write(b"\n")
        return self._child.stdout.readline().decode()

    def counts(self) -> tuple[int, int]:
        """Requests, and bytes of bodies."""
        requests, sent = self._ask().split()
        return int(requests), int(sent)

    def close(self) -> None:
        self._child.communicate()


if __name__ == "__main__":
    proxy = Proxy(int(sys.argv[1]))
    proxy.delay = float(sys.argv[2])
    input()
    print(proxy.url, flush=True)
    for _ in sys.stdin:
        print(len(proxy.log), proxy.sent, flush=True)
