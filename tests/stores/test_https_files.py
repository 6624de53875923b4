"""https:// addresses in `files` and as SOURCE, from a TLS server on loopback."""

import hashlib
import hmac
import json
import ssl
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import pytest

import feedfs
from support.batch import contents
from support.cli import Cli
from support.portable import forget, write_index
from support.proxy import Proxy, error
from support.stores import KEY_ID, SECRET, Server, Store
from support.tfrecord import write_examples

TOKEN = "hush-5be1d0c7"
QUERY = f"?token={TOKEN}"
SET = [f"train-{at:05}-of-00003.tfrecord" for at in range(3)]


class Web:
    """Serves a folder to those who give a token, and anything else to those who have a signature."""

    def __init__(self, proxy: Proxy, store: Store, folder: Path) -> None:
        self.proxy = proxy
        self.address = store.upload(folder, store.place(public=True))
        self.url = f"{proxy.url}/{self.address.removeprefix('s3://')}"
        proxy.script = lambda request: (
            None if request.query.keys() & {"token", "X-Amz-Signature"} else error(403, "AccessDenied")
        )

    def presign(self, address: str) -> str:
        """For GET alone, as `aws s3 presign` gives it."""
        now, path = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), quote(address.removeprefix("s3:/"))
        scope = f"{now[:8]}/us-east-1/s3/aws4_request"
        names = ("Algorithm", "Credential", "Date", "Expires", "SignedHeaders")
        values = ("AWS4-HMAC-SHA256", f"{KEY_ID}/{scope}", now, 3600, "host")
        query = urlencode({f"X-Amz-{name}": value for name, value in zip(names, values, strict=True)})
        host = self.proxy.url.removeprefix("https://")
        request = f"GET\n{path}\n{query}\nhost:{host}\n\nhost\nUNSIGNED-PAYLOAD"
        signed = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        key = f"AWS4{SECRET}".encode()
        for part in (*scope.split("/"), signed):
            key = hmac.digest(key, part.encode(), "sha256")
        return f"{self.proxy.url}{path}?{query}&X-Amz-Signature={key.hex()}"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """With its key in the same file."""
    path = tmp_path_factory.mktemp("tls") / "loopback.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=loopback"
    words = [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "-"]
    path.write_bytes(subprocess.run(["openssl", *words], capture_output=True, check=True).stdout)
    return path


@pytest.fixture
def web(
    server: Server, store: Store, source: Path, certificate: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Web]:
    for number, name in enumerate(["a-08.tfrecord", "a-09.tfrecord", "a-10.tfrecord", *SET]):
        write_examples(source / name, [{"id": 10 * number + at} for at in range(10)])
    (source / "ids.txt").write_text("\n".join(map(str, range(60))))
    (source / "blank").touch()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    proxy = Proxy(server.port, context)
    yield Web(proxy, store, source)
    proxy.close()


@pytest.fixture
def empty(tmp_path: Path) -> Path:
    (tmp_path / "empty").mkdir()
    return tmp_path / "empty"


def spec(files: object, **more: object) -> dict[str, Any]:
    return {"files": files, "batch_size": 7, "shuffle": True, "tensors": {"id": {}}, **more}


def test_addresses_give_what_a_folder_gives(cli: Cli, web: Web, source: Path, empty: Path) -> None:
    expected = contents(cli.export(source, spec(["a-*", "train-*"])))
    files = [f"{web.url}/train@3.tfrecord", f"{web.url}/a-{{10..08}}.tfrecord", f"{web.url}/a-09.tfrecord"]
    (empty / "feedfs.yaml").write_text(json.dumps(spec([file + QUERY for file in files])))
    assert contents(cli.export(empty)) == expected
    assert not any("authorization" in request.headers for request in web.proxy.log)

    # Another query finds the same indexes and copies.
    web.proxy.log.clear()
    kept = {path for path in cli.cache.rglob("*") if path.parent.name in ("index", "copies")}
    assert contents(cli.export(empty, spec([f"{file}?token=other" for file in files]))) == expected
    assert kept == {path for path in cli.cache.rglob("*") if path.parent.name in ("index", "copies")}
    assert len(web.proxy.log) == 6


def test_addresses_beside_local_patterns(cli: Cli, web: Web, source: Path) -> None:
    far = f"{web.url}/a-09.tfrecord{QUERY}"
    views = {"mixed": {"files": [SET[0], far, "a-10*"]}, "local": {"files": "**"}}
    with feedfs.mount(source, spec=spec("*", views=views, shuffle=False, batch_size=10)) as root:
        firsts = {name: [int(batch["id"][0]) for batch in feedfs.Loader(root / name)] for name in views}
    assert firsts == {"mixed": [20, 10, 30], "local": [0, 10, 20, 30, 40, 50]}
    web.proxy.log.clear()
    cli.export(source, spec("*", views=views), "--view", "local")
    assert not web.proxy.log


def test_presigned_files(cli: Cli, web: Web, store: Store, source: Path, empty: Path) -> None:
    private, one = store.upload(source), source / SET[1]
    signed = web.presign(f"{private}/{SET[1]}")
    assert contents(cli.export(signed)) == contents(cli.export(one))
    assert cli.run("records", signed).stdout == cli.run("records", one).stdout

    def looking_up(files: object, vocabulary: str) -> dict[str, Any]:
        return spec(files, tensors={"id": {"steps": [{"lookup": vocabulary}]}})

    far = looking_up(signed, web.presign(f"{private}/ids.txt"))
    address = web.presign(store.put(f"{private}/spec.json", json.dumps(far).encode()))
    near = looking_up(SET[1], str(source / "ids.txt"))
    assert contents(cli.export(empty, None, "--spec", address)) == contents(cli.export(source, near))


def test_a_spec_on_a_server_names_files_beside_it(cli: Cli, web: Web, store: Store, source: Path) -> None:
    web.proxy.script = None
    (source / "odd #1?.txt").write_text("7\n3\n")
    (source / "spec.yaml").write_text('tensors: {id: {steps: [{lookup: "odd #1?.txt"}]}}')
    store.upload(source, web.address)
    far = cli.export(source, None, "--spec", f"{web.url}/spec.yaml?a=b/c")
    assert contents(far) == contents(cli.export(source, source / "spec.yaml"))


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a-*.tfrecord" + QUERY], "is a glob, but a web server cannot be listed"),
        (["train@*" + QUERY], "is a glob"),
        (["a-??.tfrecord"], "the wildcard ?"),
        ([QUERY], "is a folder"),
        (["a-{08..11}.tfrecord" + QUERY], "a-11.tfrecord"),
        (["a-{1..9999999}" + QUERY], "more than 1000000"),
        (["{a,b}@999999" + QUERY], "more than 1000000"),
        (["a-08.tfrecord" + QUERY, "a-08.tfrecord?token=2"], "two different queries"),
    ],
)
def test_wrong_patterns(cli: Cli, web: Web, empty: Path, names: list[str], cause: str) -> None:
    said = cli.refusal(empty, spec([f"{web.url}/{name}" for name in names]), status=2)
    assert cause in said and TOKEN not in said


def test_a_query_is_never_shown_or_stored(cli: Cli, web: Web, store: Store, empty: Path) -> None:
    one = f"{web.url}/a-08.tfrecord"
    tensors = {"id": {"steps": [{"lookup": {"vocabulary": f"{web.url}/ids.txt{QUERY}", "oov_buckets": 0}}]}}
    write_examples(empty / "strange.tfrecord", [{"id": 99}])
    views = {"good": {}, "bad": {"files": "strange.tfrecord"}}
    good = spec(f"{web.url}/train@3.tfrecord{QUERY}", tensors=tensors, views=views)
    flags, said = cli.spec_flags(good), []

    def run(*words: object, status: int = 0) -> str:
        result = cli.run(*words, status=status)
        said.append(result.stdout + result.stderr)
        return said[-1]

    assert web.url in run("check", empty, *flags, status=1)
    assert run("vocab", empty, *flags, "--feature", "id", "--view", "good").count("\n") >= 30
    for command in ("infer", "records", "check", "warm"):
        run(command, one + QUERY)
    assert "holds no records" in run("infer", f"{web.url}/blank{QUERY}", status=1)
    roots = [cli.mount(one + QUERY), cli.mount(empty, good, "--local-copy", "0", "--no-cache")]
    said.append(Path("/proc/self/mounts").read_text())
    assert f"{one} {roots[0]} " in said[-1]
    for root, view in zip(roots, ("all", "good"), strict=True):
        run("show", root / view / "epoch-0/00000000.safetensors", "--origins")
        run("stats", root)
    assert f"{web.url}/train-0000" in said[-2]

    web.proxy.script = lambda request: error(403, "AccessDenied", f"Not for {request.target}")
    with pytest.raises(OSError):
        (roots[1] / "good@seed=5/epoch-0/00000002.safetensors").read_bytes()
    for root in roots:
        documents = [*root.glob("*.*"), *root.glob("*/info.json")]
        said.extend(path.read_text() for path in documents)
    assert web.url in (roots[1] / "errors.log").read_text()
    assert f"{web.url}/train@3.tfrecord" in (roots[1] / "spec.yaml").read_text()
    run("check", one + QUERY, status=1)
    run("check", empty, *flags, status=1)
    run("check", empty, "--spec", one + QUERY, status=1)
    run("check", empty, one + QUERY, status=2)
    run("check", f"{web.url}/{QUERY}", status=2)
    run("check", empty, *cli.spec_flags(spec(one, shuffle=f"https://127.0.0.1/{QUERY}")), status=2)
    run("check", empty, *cli.spec_flags(spec(f"{{{one}{QUERY},x}}")), status=2)
    assert one in run("cache", "list", "--all", one + QUERY)

    web.proxy.script = None
    for shared in (False, True):
        with feedfs.Loader.from_source(one + QUERY, shared=shared) as loader:
            said.append(repr((loader, loader.info, loader.stats(), loader.state_dict())))
    run("warm", web.address)
    cli.close()
    stored = [str(path).encode() + path.read_bytes() for path in cli.cache.rglob("*") if path.is_file()]
    assert any(one.encode() in data for data in stored)
    for data in [*stored, *(text.encode() for text in said)]:
        assert TOKEN.encode() not in data and SECRET.encode() not in data, data


def test_a_portable_index_has_addresses_too(cli: Cli, web: Web, source: Path) -> None:
    mixed = spec([SET[0], f"{web.url}/a-09.tfrecord{QUERY}"])
    expected = contents(cli.export(source, mixed))
    assert write_index(cli, source, source / "feedfs-index", mixed)["shards"] == 7
    assert TOKEN.encode() not in (source / "feedfs-index/catalog.idx").read_bytes()
    forget(cli)
    done = cli.run("export", source, cli.scratch / "out", *cli.spec_flags(mixed))
    assert (contents(cli.scratch / "out"), done.stderr) == (expected, "")


def test_a_replaced_file_gets_a_new_server(store: Store, web: Web, source: Path, empty: Path) -> None:
    def shared() -> feedfs.Loader:
        return feedfs.Loader.from_source(empty, spec=spec([f"{web.url}/a-08.tfrecord{QUERY}"]), shared=True)

    with shared() as old, shared() as alike:
        assert alike.stats()["server"]["loaders"] == 2
        shard = write_examples(source / "a-08.tfrecord", [{"id": 1}])
        store.put(f"{web.address}/a-08.tfrecord", shard.read_bytes())
        with shared() as new:
            assert (len(old), len(new)) == (2, 1)
