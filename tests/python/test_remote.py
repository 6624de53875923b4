"""The client of stores, against a stand-in on loopback: keys, listings, TLS and misbehaving servers."""

import errno
import gzip
import itertools
import json
import random
import signal
import socket
import ssl
import subprocess
import threading
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from support.batch import epoch_rows
from support.cli import Cli
from support.proxy import Answer, Fault, Request, error, faulty
from support.stand_in import Client, RemoteError, StandIn, Twist, certificate, etag, page, part
from support.stores import KEY_ID, SECRET, environment
from support.tfrecord import write_examples

DATA = random.Random(0).randbytes(40_000)
OTHER = DATA[::-1]
ADDRESS = "s3://b/x"
TOKEN = "SessionTokenOfLetters" * 60
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
STOPPED = 7
Tls = tuple[Path, ssl.SSLContext]


class Scene:
    """Every client's endpoint is `store`, so no address leads outside."""

    def __init__(self, home: Path, tls: Tls) -> None:
        self.home, self.tls = home, tls
        self.opened: list[Client | StandIn] = []
        self.store = self.server()

    def server(self, tls: ssl.SSLContext | None = None, listener: socket.socket | None = None) -> StandIn:
        server = StandIn(tls, listener)
        server.objects["x"] = DATA
        self.opened.append(server)
        return server

    def web(self) -> StandIn:
        server = self.server(self.tls[1])
        server.is_public = True
        return server

    def client(self, *flags: str, **variables: str) -> Client:
        usual = {"AWS_ENDPOINT_URL": self.store.url, "AWS_CA_BUNDLE": str(self.tls[0])}
        usual |= {"SSL_CERT_FILE": "", "SSL_CERT_DIR": ""}
        client = Client(*flags, env=environment(self.home) | usual | variables, cwd=self.home)
        self.opened.append(client)
        return client

    def write(self, name: str, text: str, encoding: str = "utf-8") -> None:
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_bytes(text.encode(encoding))

    def with_command(self) -> Client:
        """Its command prints the file `answer`, from the folder that the client has since left."""
        return self.client("--credentials-command", "echo >>runs; cat answer", **NO_KEYS)

    def answer(self, key_id: str, **more: str) -> None:
        keys = {"Version": 1, "AccessKeyId": key_id, "SecretAccessKey": SECRET, "SessionToken": TOKEN}
        self.write("answer", json.dumps(keys | more, indent=2))

    @property
    def runs(self) -> int:
        return (self.home / "runs").stat().st_size


@pytest.fixture(scope="module")
def tls(tmp_path_factory: pytest.TempPathFactory) -> Tls:
    return certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def scene(tmp_path: Path, tls: Tls) -> Iterator[Scene]:
    made = Scene(tmp_path, tls)
    yield made
    for opened in reversed(made.opened):
        opened.close()


def failure(client: Client, address: str = ADDRESS) -> RemoteError:
    with pytest.raises(RemoteError) as caught:
        client.under(address) if address.endswith("/") else client.read(address)
    assert not any(secret in caught.value.message for secret in (KEY_ID, SECRET, TOKEN[:21], "hush"))
    return caught.value


def in_turn(*twists: Answer | Fault | None) -> Twist:
    """For the next requests; later ones are left alone."""
    left = iter(twists)
    return lambda *_: next(left, None)


# Listings


def test_odd_keys_are_listed_over_pages_and_read(scene: Scene) -> None:
    keys = [
        "a b",
        "a+b",
        "50%25",
        "é/雪",
        "tab\t\x01\n",
        "..a/.b",
        "a//b",
        "?#&=",
        "<&>'\"",
        "~*",
        "end/",
    ]
    scene.store.objects = {f"p +%/{key}": key.encode() for key in keys} | {"p +%/empty": b"", "q": b"no"}
    scene.store.page_size = 5
    client = scene.client(AWS_SESSION_TOKEN=TOKEN)
    listed = client.under("s3://b/p +%/")
    assert len(scene.store.log) == 3
    read = {each.address.removeprefix("s3://b/"): client.get(each) for each in listed}
    assert read | {"q": b"no"} == scene.store.objects
    assert listed == [client.look(each.address) for each in listed]
    assert {request.headers["x-amz-security-token"] for request in scene.store.log} == {TOKEN}
    assert scene.store.connections <= 2  # looking at the empty object may cost one


@pytest.mark.parametrize("key", ["a/../x", "./x", "x/a/..", "x/."])
def test_dots_in_a_key_never_lead_to_another_object(scene: Scene, key: str) -> None:
    scene.store.objects |= {key: OTHER, "x/": DATA}
    scene.store.is_public = True
    assert scene.client("--anonymous").read(f"s3://b/{key}") == OTHER
    try:
        assert scene.client().read(f"s3://b/{key}") == OTHER
    except RemoteError as refusal:  # recent releases of libcurl do not sign it
        assert "the key has a part '.' or '..'" in refusal.message


def test_empty_overlapping_and_cut_pages_give_each_object_once(scene: Scene) -> None:
    last = page({"b": b"2", "c": b"3"})
    cut = Answer(200, last.body[:-30])
    scene.store.twist = in_turn(page({}, "1"), page({"a": b"1", "b": b"2"}, "2"), page({}, "3"), cut, last)
    assert [each.address for each in scene.client().under("s3://b/")] == ["s3://b/a", "s3://b/b", "s3://b/c"]


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        (page({"a": b""}, "1"), "never ends"),
        (Answer(200, page({}).body.replace(b"false", b"true")), "no token"),
        (Answer(200, page({"a": b""}).body.replace(b"<Size>0", b"<Size>-1")), "malformed"),
        (Answer(200, page({"a": b""}).body.replace(b"<Key>a", b"<Key>%0")), "malformed"),
        (Answer(200, b"<!DOCTYPE html><html>Welcome"), "not a listing"),
        (Answer(404, b"Not found"), "bucket does not exist"),
    ],
)
def test_a_bad_listing_is_never_a_short_one(scene: Scene, answer: Answer, says: str) -> None:
    scene.store.twist = lambda *_: answer
    assert says in failure(scene.client(), "s3://b/").message


def test_keys_are_decoded_only_if_the_server_encoded_them(scene: Scene) -> None:
    body = page({"a b%": b""}).body.replace(b"<EncodingType>url</EncodingType>", b"")
    scene.store.twist = in_turn(Answer(200, body))
    assert scene.client().under("s3://b/")[0].address == "s3://b/a+b%25"


# Transfers


def test_many_threads_read_through_faults(scene: Scene) -> None:
    dice = faulty(3, kinds=["reset", "cut", "reset_in_body"])
    refusals = itertools.cycle([error(500, "InternalError"), *[None] * 4, error(503, "SlowDown"), None])
    scene.store.twist = lambda request, _: next(refusals) or dice(request)
    client = scene.client()
    assert client.get(client.look(ADDRESS), threads=64) == DATA
    assert len(scene.store.faults) > 20


def test_a_cut_body_goes_on_where_it_stopped(scene: Scene) -> None:
    scene.store.twist = in_turn(None, "cut", "cut")
    assert scene.client().read(ADDRESS) == DATA
    asked = [(request.headers["range"], request.headers["if-match"]) for request in scene.store.log[1:]]
    assert asked == [(f"bytes={start}-39999", etag(DATA)) for start in (0, 20_000, 30_000)]


def test_stalls_are_given_up(scene: Scene) -> None:
    client = scene.client()
    found = client.look(ADDRESS)
    scene.store.stall = 1000
    scene.store.twist = in_turn("stall", "stall_in_body")
    assert client.get(found, threads=2) == DATA
    assert len(scene.store.log) == 5


@pytest.mark.parametrize(
    "then",
    [
        error(412, "PreconditionFailed"),
        part(OTHER, 20_000, 40_000),  # If-Match is ignored
        Answer(200, OTHER, {"etag": etag(OTHER)}),
        Answer(206, DATA[20_000:], {"etag": etag(DATA), "content-range": "bytes 20000-39999/50000"}),
    ],
)
def test_a_replaced_object_is_never_mixed_in(scene: Scene, then: Answer) -> None:
    scene.store.twist = in_turn(None, "cut", then)
    failed = failure(scene.client())
    assert (failed.errno, failed.taken) == (errno.ESTALE, [DATA[:20_000].hex()])


@pytest.mark.parametrize(
    "answer",
    [
        part(DATA, 0, 40_000),
        part(DATA, 100, 150),
        part(DATA, 101, 200),
        Answer(200, DATA, {"etag": etag(DATA)}),
        Answer(200, DATA[100:200], {"etag": etag(DATA)}),
        Answer(206, DATA[:100], {"etag": etag(DATA)}),
        Answer(206, DATA[:101], part(DATA, 100, 200).headers),
    ],
)
def test_an_answer_with_another_range_gives_no_wrong_byte(scene: Scene, answer: Answer) -> None:
    client = scene.client()
    scene.store.twist = in_turn(None, answer)
    assert client.get(client.look(ADDRESS), 100, 200) == DATA[100:200]


def test_a_store_that_goes_away_is_outlasted(scene: Scene) -> None:
    client = scene.client()
    found = client.look(ADDRESS)
    port = int(scene.store.url.rpartition(":")[2])
    scene.store.close()
    # Longer than a server that was never reached gets.
    back = threading.Timer(0.9, lambda: scene.server(listener=socket.create_server(("127.0.0.1", port))))
    back.start()
    assert client.get(found) == DATA
    back.join()


@pytest.mark.parametrize("trouble", ["stall", error(503, "SlowDown", retry_after="30")])
def test_waiting_can_be_stopped(scene: Scene, trouble: Answer | Fault) -> None:
    client = scene.client()
    scene.store.stall = 1000

    def stop(*_: object) -> Answer | Fault:
        client.process.send_signal(signal.SIGUSR1)
        return trouble

    scene.store.twist = stop
    assert (failure(client).status, len(scene.store.log)) == (STOPPED, 1)


# Quick messages


def test_a_server_that_is_not_there(scene: Scene) -> None:
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = "{}:{}".format(*unused.getsockname())
        message = failure(scene.client("--endpoint", f"http://{place}")).message
    assert f"s3://b/x: cannot reach {place}: Connection refused; check the endpoint" in message


@pytest.mark.parametrize(
    ("variables", "address", "says", "number"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "hush", "AWS_SESSION_TOKEN": TOKEN}, ADDRESS, "SignatureDoesNotMatch", 0),
        ({"AWS_ACCESS_KEY_ID": "hush"}, "s3://b/", "refuses the credentials from the environment", 0),
        ({"AWS_SECRET_ACCESS_KEY": ""}, ADDRESS, "$AWS_SECRET_ACCESS_KEY is not set", 0),
        ({"AWS_SESSION_TOKEN": "hush\r\nx: y"}, ADDRESS, "control character", 0),
        (NO_KEYS | {"AWS_PROFILE": "lab"}, ADDRESS, "has no profile 'lab'", 0),
        ({"AWS_REGION": "x.example/"}, ADDRESS, "no region's name", 0),
        ({"AWS_ENDPOINT_URL_S3": "http://me:hush@127.0.0.1"}, ADDRESS, "$AWS_ENDPOINT_URL_S3 may not", 0),
        ({}, "s3://other/", "bucket does not exist", 0),
        ({}, "s3://other/x", "bucket does not exist", 0),
        ({}, "s3://b/y", "s3://b/y: no such object", errno.ENOENT),
        ({}, "s3://me:hush@b/x", "holds no keys", 0),
    ],
)
def test_a_mistake_is_named_at_once(
    scene: Scene, variables: dict[str, str], address: str, says: str, number: int
) -> None:
    failed = failure(scene.client(**variables), address)
    assert says in failed.message
    assert failed.errno == number
    assert len(scene.store.log) <= 1


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        (error(403, "RequestTimeTooSkewed"), "clock"),
        (error(400, "ExpiredToken", TOKEN), "have expired"),
        (error(403, "AccessDenied"), "denies access"),
        (error(400, KEY_ID), "rejects the request (HTTP 400)"),
        (error(400, TOKEN[:30]), "rejects the request (HTTP 400)"),
    ],
)
def test_a_refusal_is_explained_without_its_echo(scene: Scene, answer: Answer, says: str) -> None:
    scene.store.twist = lambda *_: answer
    assert says in failure(scene.client(AWS_SESSION_TOKEN=TOKEN)).message
    assert len(scene.store.log) == 1


# Regions, redirects and proxies


@pytest.mark.parametrize("in_body", [False, True])
def test_a_wrong_region_costs_one_request(scene: Scene, in_body: bool) -> None:
    scene.store.region = "eu-west-3"
    named = Answer(400, b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-3</Region></Error>")
    scene.store.twist = in_turn(named if in_body else None)
    assert scene.client().read(ADDRESS) == DATA
    assert len(scene.store.log) == 3


def test_the_region_comes_from_variables_or_the_profile(scene: Scene) -> None:
    scene.write(
        ".aws/config", "[default]\nregion=a\n[profile p]\nregion = b\ns3 =\n  region = no\n[p]\nregion=no"
    )
    scene.store.region = "c"
    scene.store.twist = lambda *_: page({})
    variables: dict[str, str] = {}
    for name, value in ("", ""), ("AWS_PROFILE", "p"), ("AWS_DEFAULT_REGION", "c"), ("AWS_REGION", "d"):
        variables |= {name: value} if name else {}
        scene.client(**variables).under("s3://b/")
    assert [request.headers["authorization"].split("/")[2] for request in scene.store.log] == list("abcd")


def test_signed_requests_go_to_no_other_server(scene: Scene) -> None:
    other = scene.web()
    scene.store.twist = lambda *_: error(307, "TemporaryRedirect", location=f"{other.url}/b/x")
    assert "redirects" in failure(scene.client(http_proxy=other.url, ALL_PROXY=other.url)).message
    assert (len(scene.store.log), other.connections) == (1, 0)


# Keys


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_profiles_as_people_save_them(scene: Scene, encoding: str) -> None:
    lines = ["[ lab ] # mine", "; a note", f"  AWS_Access_Key_ID={KEY_ID}  ", ""]
    lines += [f"  aws_secret_access_key = {SECRET} # new", f"aws_session_token = {TOKEN}=="]
    lines += ["[default]", "aws_access_key_id = no", "aws_secret_access_key = no"]
    scene.write("keys", "\r\n".join(lines), encoding)
    client = scene.client(**NO_KEYS, AWS_PROFILE="lab", AWS_SHARED_CREDENTIALS_FILE="keys")
    assert client.read(ADDRESS) == DATA
    assert scene.store.log[0].headers["x-amz-security-token"] == f"{TOKEN}=="


def test_a_profile_is_read_again_when_its_keys_are_refused(scene: Scene) -> None:
    client = scene.client(**NO_KEYS)
    for key_id in "first", "second":
        scene.write(".aws/credentials", f"[default]\naws_access_key_id={key_id}\naws_secret_access_key=s")
        scene.store.secrets = {key_id: "s"}
        assert client.read(ADDRESS) == DATA


def test_anonymous_sends_no_keys(scene: Scene) -> None:
    client = scene.client("--anonymous")
    assert "leave out --anonymous" in failure(client).message
    scene.store.is_public = True
    assert client.read(ADDRESS) == DATA
    assert not any("authorization" in request.headers for request in scene.store.log)


def test_the_command_runs_once_for_many_threads_and_again_when_refused(scene: Scene) -> None:
    found, client = scene.client().look(ADDRESS), scene.with_command()
    for runs, key_id in enumerate(["first", "second"], 1):
        scene.answer(key_id, Expiration="2999-01-01T00:00:00+00:00")
        scene.store.secrets = {key_id: SECRET}
        assert client.get(found, threads=32) == DATA
        assert scene.runs == runs


def test_the_command_runs_again_when_its_answer_expires(scene: Scene) -> None:
    soon = datetime.now(timezone(timedelta(hours=9))) + timedelta(seconds=1)
    scene.answer(KEY_ID, Expiration=soon.isoformat())
    scene.store.delay = 0.05
    client = scene.with_command()
    client.look(ADDRESS)
    scene.answer("second")
    scene.store.secrets["second"] = SECRET
    while "second" not in scene.store.log[-1].headers["authorization"]:
        client.look(ADDRESS)
        assert len(scene.store.log) < 200
    assert {request.status for request in scene.store.log} == {206}


def test_a_bearer_token_is_renewed(scene: Scene) -> None:
    client = scene.with_command()
    for token in "ya29.first-hush", "ya29.second-hush":
        scene.write("answer", f"{token}\n")
        scene.store.bearers = {token}
        assert client.read("gs://b/x") == DATA
    scene.store.bearers = set()
    assert "refuses the credentials from --credentials-command" in failure(client, "gs://b/x").message
    assert scene.runs == 3


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("echo hush; echo hush >&2; exit 3", "exit status 3"),
        ("./hush", "not found"),
        ("true", "printed nothing"),
        ("echo export KEY=hush", "must print either JSON"),
        ("""echo '{"hush'""", "broken JSON"),
        ("""echo '{"AccessKeyId": "hush"}'""", "lack the secret"),
        ("""echo '{"Expiration": "hush"}'""", "not a time"),
        ("yes hush", "printed more than"),
    ],
)
def test_a_bad_command_is_named_but_not_quoted(scene: Scene, command: str, says: str) -> None:
    assert says in failure(scene.client("--credentials-command", command)).message
    assert not scene.store.log


# TLS and the web


def test_certificates_are_verified(scene: Scene) -> None:
    secure = scene.web()
    flags = ["--endpoint", secure.url]
    assert "is not trusted" in failure(scene.client(*flags, AWS_CA_BUNDLE="")).message
    assert "cannot load" in failure(scene.client(*flags, AWS_CA_BUNDLE="missing.pem")).message
    file, context = certificate(scene.home / "other", "DNS:other.invalid")
    misnamed = scene.server(context)
    assert (
        "is not trusted" in failure(scene.client("--endpoint", misnamed.url, AWS_CA_BUNDLE=str(file))).message
    )
    assert not secure.log and not misnamed.log
    assert scene.client(*flags).read(ADDRESS) == DATA
    assert scene.client(*flags, AWS_CA_BUNDLE="", SSL_CERT_FILE=str(scene.tls[0])).read(ADDRESS) == DATA


def test_authorities_in_a_folder(scene: Scene) -> None:
    scene.write("trusted/ours.pem", scene.tls[0].read_text())
    subprocess.run(["openssl", "rehash", scene.home / "trusted"], check=True)
    assert scene.client(AWS_CA_BUNDLE="", SSL_CERT_DIR="trusted").read(f"{scene.web().url}/b/x") == DATA


def test_the_web_gets_no_keys_and_its_query_stays_secret(scene: Scene) -> None:
    web, front = scene.web(), scene.web()
    front.twist = lambda request, _: Answer(302, b"moved", {"location": web.url + request.target})
    client = scene.client(AWS_SESSION_TOKEN=TOKEN)
    assert client.read(f"{front.url}/b/x?sig=hush%2F") == DATA
    assert {request.target for request in web.log} == {"/b/x?sig=hush%2F"}
    sent = {name for request in web.log + front.log for name in request.headers}
    assert sent == {"host", "user-agent", "accept", "accept-encoding", "range", "if-match"}
    assert failure(client, f"{front.url}/b/y?sig=hush").message.startswith(f"{front.url}/b/y: no such object")
    for target, says in (scene.store.url, "plain https://"), (front.url, "too many"):
        front.twist = in_turn(*[Answer(302, b"", {"location": f"{target}/b/x?hush"})] * 20)
        assert says in failure(client, f"{front.url}/b/x").message
    assert not scene.store.connections


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("etag", 'W/"1"', 'W/"2"'),
        ("last-modified", "Mon, 01 Jan 2024 00:00:00 GMT", "Mon, 01 Jan 2024 00:00:01 GMT"),
        ("x-goog-generation", "17", "18"),
    ],
)
def test_a_server_without_ranges_or_a_strong_etag(scene: Scene, name: str, first: str, second: str) -> None:
    web, client = scene.web(), scene.client()
    web.twist = lambda *_: Answer(200, DATA, {name: first})
    found = client.look(f"{web.url}/b/x")
    assert client.get(found, 30_000, 30_005) == DATA[30_000:30_005]
    assert "if-match" not in web.log[-1].headers
    web.twist = lambda *_: Answer(200, OTHER, {name: second})
    with pytest.raises(RemoteError, match="has changed"):
        client.get(found)
    web.twist = lambda *_: Answer(200, OTHER)
    with pytest.raises(RemoteError, match="which version"):
        client.get(found)
    assert "neither an ETag nor" in failure(client, found.address).message


def test_a_server_that_gives_no_length(scene: Scene) -> None:
    web = scene.web()
    chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (len(DATA), DATA)
    web.twist = lambda *_: Answer(200, chunks, {"etag": '"1"', "transfer-encoding": "chunked"})
    assert scene.client().read(f"{web.url}/b/x") == DATA


def test_an_object_that_google_would_unpack_is_read_as_stored(scene: Scene) -> None:
    packed = scene.store.objects["x"] = gzip.compress(DATA)

    def transcode(request: Request, answer: Answer) -> Answer:
        if "gzip" in request.headers["accept-encoding"]:
            answer.headers["content-encoding"] = "gzip"
        else:
            answer = Answer(200, DATA, {"etag": f"W/{etag(packed)}"})
        answer.headers["x-goog-stored-content-encoding"] = "gzip"
        return answer

    scene.store.twist = transcode
    assert scene.client().read("gs://b/x") == packed


# The whole product


def test_a_daemon_renews_its_keys_from_the_folder_it_left(
    scene: Scene, cli: Cli, source: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    write_examples(source / "a.tfrecord", ({"id": number} for number in range(20)))
    secure = scene.web()
    secure.objects = {"set/a.tfrecord": (source / "a.tfrecord").read_bytes()}
    scene.answer(KEY_ID)
    monkeypatch.chdir(scene.home)
    scene.write("authority.pem", scene.tls[0].read_text())
    monkeypatch.setattr("os.environ", environment(scene.home) | {"AWS_CA_BUNDLE": "authority.pem"})
    flags = ["--endpoint", secure.url, "--credentials-command", "cat answer", "--local-copy", 0, "--no-cache"]
    root = cli.mount("s3://b/set", {"batch_size": 5, "shuffle": False, "tensors": {"id": {}}}, *flags)
    scene.answer("second")
    secure.secrets = {"second": SECRET}
    assert list(epoch_rows(root / "all/epoch-0", "id")) == list(range(20))
    assert "Credential=second/" in secure.log[-1].headers["authorization"]
    cli.close()
