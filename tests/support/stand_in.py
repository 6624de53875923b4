"""A store in memory, for what SeaweedFS cannot be made to do, and a client that makes single calls."""

import functools
import hashlib
import hmac
import json
import re
import socket
import ssl
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

from support.cli import PROGRAM
from support.proxy import Answer, Fault, Proxy, Request, error
from support.stores import KEY_ID, SECRET

Twist = Callable[[Request, Answer], Answer | Fault | None]


def signature(request: Request, secret: str, scope: str, names: str) -> str:
    """By Amazon's description of Signature Version 4, from the decoded request."""
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in request.query.items())
    lines = [request.method, quote(request.path), "&".join(map("=".join, pairs))]
    lines += [f"{name}:{request.headers[name]}" for name in names.split(";")]
    lines += ["", names, request.headers["x-amz-content-sha256"]]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


@functools.cache
def etag(data: bytes) -> str:
    return f'"{hashlib.md5(data).hexdigest()}"'


def page(entries: Mapping[str, bytes], token: str | None = None) -> Answer:
    body = '<?xml version="1.0"?><ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
    body += f"<IsTruncated>{'true' if token else 'false'}</IsTruncated>"
    for key, data in entries.items():
        body += f"<Contents><Key>{quote_plus(key, safe='/')}</Key><Size>{len(data)}</Size>"
        body += f"<ETag>{etag(data).replace(chr(34), '&quot;')}</ETag></Contents>"
    body += f"<NextContinuationToken>{token}</NextContinuationToken>" if token else ""
    return Answer(200, f"{body}<EncodingType>url</EncodingType></ListBucketResult>".encode())


def certificate(folder: Path, name: str = "IP:127.0.0.1") -> tuple[Path, ssl.SSLContext]:
    """A self-signed one's file, and the context of a server that shows it."""
    folder.mkdir(exist_ok=True)
    public, private = folder / "certificate.pem", folder / "key.pem"
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=stand-in"
    files = ["-addext", f"subjectAltName={name}", "-out", str(public), "-keyout", str(private)]
    subprocess.run([*words.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, private)
    return public, context


class StandIn(Proxy):
    """Serves `objects` as the bucket "b". `twist` sees each answer, and may change or replace it."""

    def __init__(self, tls: ssl.SSLContext | None = None, listener: socket.socket | None = None) -> None:
        self.objects: dict[str, bytes] = {}
        self.secrets = {KEY_ID: SECRET}
        self.bearers: set[str] = set()
        self.is_public = False
        self.region = "us-east-1"
        self.page_size = 1000
        self.twist: Twist | None = None
        self._no_server = socket.create_server(("127.0.0.1", 0), backlog=1024)
        super().__init__(self._no_server.getsockname()[1], tls, listener)
        self.script = self._script

    def close(self) -> None:
        super().close()
        self._no_server.close()

    def _script(self, request: Request) -> Answer:
        answer = self._refusal(request) or self._serve_bucket(request)
        twisted = self.twist(request, answer) if self.twist else None
        if isinstance(twisted, str):
            request.fault, twisted = twisted, None
        return twisted or answer

    def _refusal(self, request: Request) -> Answer | None:
        given = request.headers.get("authorization", "")
        if given.startswith("Bearer "):
            return None if given.split()[1] in self.bearers else error(401, "AuthenticationRequired", given)
        if not given:
            return None if self.is_public else error(403, "AccessDenied")
        parts = re.fullmatch(r"\S+ Credential=(.*?)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\S+)", given)
        assert parts, given
        key_id, scope, names, signed = parts.groups()
        assert {name for name in request.headers if name.startswith("x-amz-")} <= set(names.split(";"))
        assert "accept-encoding" not in names  # Google rewrites it
        if scope.split("/")[1] != self.region:
            return error(301, "PermanentRedirect", x_amz_bucket_region=self.region)
        if key_id not in self.secrets:
            return error(403, "InvalidAccessKeyId", given)
        if signed != signature(request, self.secrets[key_id], scope, names):
            return error(403, "SignatureDoesNotMatch", str(request.headers))
        return None

    def _serve_bucket(self, request: Request) -> Answer:
        bucket, _, key = request.path[1:].partition("/")
        if bucket != "b":
            return error(404, "NoSuchBucket")
        if not key:
            assert request.query["list-type"] == "2"
            keys = sorted(name for name in self.objects if name.startswith(request.query.get("prefix", "")))
            start = int(request.query.get("continuation-token", "0").strip("+/= "))
            end = start + self.page_size
            token = f"+/ {end}==" if end < len(keys) else None
            return page({name: self.objects[name] for name in keys[start:end]}, token)
        if key not in self.objects:
            return error(404, "NoSuchKey")
        data = self.objects[key]
        if request.headers.get("if-match", etag(data)) != etag(data):
            return error(412, "PreconditionFailed")
        if "range" not in request.headers:
            return Answer(200, data, {"etag": etag(data)})
        first, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
        if first >= len(data):
            return error(416, "InvalidRange")
        return part(data, first, min(last + 1, len(data)))


def part(data: bytes, start: int, end: int) -> Answer:
    headers = {"etag": etag(data), "content-range": f"bytes {start}-{end - 1}/{len(data)}"}
    return Answer(206, data[start:end], headers)


@dataclass
class RemoteError(Exception):
    message: str
    status: int
    errno: int
    taken: Any  # what the call gave before it failed

    def __str__(self) -> str:
        return self.message


@dataclass
class Object:
    address: str
    size: int
    version: str


class Client:
    """One `struct remote`, in a process of its own; see remote_probe.c."""

    def __init__(self, *flags: str, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> None:
        command = [str(PROGRAM.parent / "tests/support/remote_probe"), *flags]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, cwd=cwd, text=True)

    def close(self) -> None:
        self.process.communicate()
        assert self.process.returncode == 0

    def _call(self, *words: object) -> list[Any]:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(words), file=self.process.stdin, flush=True)
        status, errno, message, result = json.loads(self.process.stdout.readline())
        if status:
            raise RemoteError(message, status, errno, result)
        return list(result)

    def _objects(self, verb: str, address: str) -> list[Object]:
        return [Object(bytes.fromhex(name).decode(), *rest) for name, *rest in self._call(verb, address)]

    def under(self, prefix: str) -> list[Object]:
        return self._objects("list", prefix)

    def look(self, address: str) -> Object:
        return self._objects("look", address)[0]

    def get(self, what: Object, start: int = 0, end: int | None = None, threads: int = 1) -> bytes:
        count = (what.size if end is None else end) - start
        pieces = self._call("get", what.address, what.size, what.version, start, count, threads)
        return bytes.fromhex("".join(pieces))

    def read(self, address: str) -> bytes:
        return self.get(self.look(address))
