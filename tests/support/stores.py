"""A real S3 server for tests: SeaweedFS on loopback, which checks signatures. $SEAWEED names the program.

address = store.upload(folder)          # s3://data/PREFIX
cli.export(address, spec, *store.flags) # through store.proxy, which support/proxy.py describes
"""

import contextlib
import ctypes
import json
import os
import random
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from support import CHECKOUT
from support.proxy import Proxy

KEY_ID, SECRET = "FEEDFSTESTKEY", "not/a+real-secret-7f3a9c"
BUCKET = "data"
PUBLIC = "public"  # anyone may read and list below this prefix
RUNNING = "FEEDFS_TEST_S3_PORT"  # set by tests/run.py, whose files share one server
PR_SET_PDEATHSIG = 1
BARE = {"PATH": os.environ["PATH"]}  # the environment of curl, which hangs if a sanitizer is preloaded


def free_ports(count: int) -> list[int]:
    """Below those that the kernel gives to connections, so that none is taken before the server binds it."""
    ports: set[int] = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.add(port)
    return list(ports)


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


class Server:
    """Writes straight to the server, signed by curl."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def _curl(self, *words: str, stdin: bytes = b"", check: bool = True) -> bool:
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{SECRET}"]
        headers = ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-H", "Content-Type: application/x-data"]
        manner = ["-q", "--no-progress-meter", "--fail-with-body", "--fail-early", "--noproxy", "*"]
        command = ["curl", *manner, "--globoff", "--path-as-is", *signing, *headers, *words]
        done = subprocess.run(command, input=stdin, env=BARE, capture_output=True, check=False)
        assert not (check and done.returncode), f"{words[-1]}: {done.stderr!r} {done.stdout!r}"
        return not done.returncode

    def _url(self, address: str) -> str:
        return f"{self.url}/{quote(os.fsencode(address.partition('://')[2]))}"

    def make_bucket(self, name: str, check: bool = True) -> bool:
        return self._curl("-X", "PUT", f"{self.url}/{name}", check=check)

    def place(self, public: bool = False) -> str:
        """An address that nothing lies under yet."""
        return f"s3://{BUCKET}/{PUBLIC + '/' if public else ''}{uuid.uuid4().hex[:12]}"

    def put(self, address: str, data: bytes) -> str:
        self._curl("-X", "PUT", "--data-binary", "@-", self._url(address), stdin=data)
        return address

    def delete(self, address: str) -> None:
        self._curl("-X", "DELETE", self._url(address))

    def upload(self, folder: Path, address: str | None = None) -> str:
        """Copies all files below the folder to the address, or to a new place, and returns that."""
        address = address or self.place()
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        for start in range(0, len(files), 500):
            pairs = ((path, f"{address}/{path.relative_to(folder)}") for path in files[start : start + 500])
            self._curl(*(word for path, to in pairs for word in ("-T", str(path), self._url(to))))
        return address


@contextlib.contextmanager
def seaweed(parent: Path | None = None) -> Iterator[Server]:
    """The server of this run if there is one, or else a new one with its data in a folder below `parent`."""
    if RUNNING in os.environ:
        yield Server(int(os.environ[RUNNING]))
        return
    program = Path(os.environ.get("SEAWEED", CHECKOUT / "build/seaweedfs/bin/weed")).absolute()
    assert program.exists(), f"{program} is missing: `make test-stores` installs SeaweedFS, or set SEAWEED"
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = [
        *(f"-{name}={port}" for name, port in ports.items()),
        *("-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none", "-master.telemetry=false"),
        *("-volume.max=100", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock"),
        *("-s3", "-s3.config=s3.json", "-s3.iam=false", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"),
    ]
    keys = [{"accessKey": KEY_ID, "secretKey": SECRET}]
    identities = [
        {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "List", "Write"]},
        {"name": "anonymous", "actions": [f"{verb}:{BUCKET}/{PUBLIC}/*" for verb in ("Read", "List")]},
    ]
    with tempfile.TemporaryDirectory(prefix="seaweed-", dir=parent) as home, open(f"{home}/log", "w") as log:
        Path(home, "s3.json").write_text(json.dumps({"identities": identities}))
        child = subprocess.Popen(
            [program, "-logtostderr", "server", *flags],
            cwd=home,
            env={"HOME": home, "TMPDIR": home, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            preexec_fn=end_with_parent,
        )
        try:
            server, deadline = Server(ports["s3.port"]), time.monotonic() + 120
            while not server.make_bucket(BUCKET, check=False):
                assert child.poll() is None and time.monotonic() < deadline, Path(log.name).read_text()
                time.sleep(0.2)
            server.put(f"s3://{BUCKET}/ready", b"this waits for the part that stores bytes")
            yield server
        finally:
            child.kill()
            child.wait()


def environment(home: Path, base: Mapping[str, str] = os.environ) -> dict[str, str]:
    """All variables for a client of the server: the test's keys and home, and none that lead elsewhere."""
    foreign = ("AWS_", "GOOGLE_", "CLOUDSDK_", "RCLONE_", "S3_")
    kept = {
        name: value
        for name, value in base.items()
        if not name.startswith(foreign) and not name.lower().endswith("_proxy")
    }
    return kept | {
        "HOME": str(home),
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@contextlib.contextmanager
def rclone(address: str, endpoint: str, point: Path, *flags: str) -> Iterator[Path]:
    """Mounts the address on `point`, which it makes."""
    point.mkdir()
    store = ["--s3-provider", "Other", "--s3-endpoint", endpoint, "--s3-env-auth", "--log-level", "ERROR"]
    command = ["rclone", "mount", address.replace("s3://", ":s3:"), str(point), *store, *flags]
    with subprocess.Popen(command, env=environment(point.parent)) as daemon:
        try:
            while not point.is_mount():
                assert daemon.poll() is None, "rclone did not mount"
                time.sleep(0.02)
            yield point
        finally:
            subprocess.run(["fusermount3", "-uzq", point], check=False)
            daemon.kill()


class Store(Server):
    """The server, with a proxy of one test's own."""

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self.proxy = Proxy(port)
        self.endpoint = self.proxy.url
        self.flags = ["--endpoint", self.endpoint]
