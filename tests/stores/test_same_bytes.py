"""Whatever reads SOURCE gives the same from a bucket as from a folder, with a tenth of requests faulty."""

import ctypes
import gzip
import hashlib
import itertools
import json
import random
import subprocess
import tempfile
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest

from support.cli import PROGRAM, Cli
from support.client import eventually
from support.compressed import FORMS
from support.media import encode, noise
from support.proxy import FAULTS, Proxy, faulty
from support.stores import BUCKET, Server, Store
from support.tfrecord import example, frame

SHARDS, RECORDS = 20, 24
WORDS = ["ant", "bee", "cat", "dog", "elk"]
PACKERS: list[Callable[[bytes], bytes]] = [gzip.compress, zlib.compress, *FORMS.values()]
COPIES = ["64M", "0", "1M"]  # all of the data, none, and a third
SPEC = {
    "version": 1,
    "batch_size": 32,
    "files": "*.tfrecord",
    "tensors": {
        "id": {},
        "word": {"steps": [{"lookup": "words.txt"}]},
        "tokens": {"shape": [-1], "pad": "longest"},
        "image": {"steps": ["decode_image", {"random_crop": {"size": 8}}]},
    },
    "views": {
        "shuffled": {"shuffle": True},
        "windowed": {"shuffle": {"window": 64}, "filter": [{"tensor": "tokens", "min_length": 2}]},
    },
}

# Takes SOURCE and options, and gives what came of reading it.
Reader = Callable[[Cli, str, dict[str, str]], Any]
Sources = dict[str, tuple[Path, str]]  # by form: a folder, and its address


def write_shards(folder: Path, form: str) -> None:
    """About 3 MB. `mixed` has plain shards, and ones of every compression."""
    dice = random.Random(0)
    pictures = [encode(noise(12, 16, 3, seed=seed), "JPEG") for seed in range(5)]
    for shard in range(SHARDS):
        rows = (
            {
                "id": shard * RECORDS + row,
                "word": dice.choice(WORDS),
                "tokens": [dice.randrange(1000) for _ in range(dice.randrange(1, 9))],
                "image": dice.choice(pictures),
                "filler": dice.randbytes(dice.randrange(100_000 if shard < 2 else 2000)),
            }
            for row in range(RECORDS)
        )
        data = frame(map(example, rows))
        if form == "compressed" or (form == "mixed" and shard % 2):
            data = PACKERS[shard // 2 % len(PACKERS)](data)
        (folder / f"part-{shard:02}.tfrecord").write_bytes(data)
    (folder / "words.txt").write_text("\n".join(WORDS))
    (folder / "feedfs.yaml").write_text(json.dumps(SPEC))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def contents(root: Path, pattern: str = "**/*") -> dict[str, str]:
    files = [path for path in root.glob(pattern) if path.is_file()]
    assert files
    return {str(path.relative_to(root)): digest(path.read_bytes()) for path in files}


def as_flags(options: dict[str, str]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items()]


def mount(cli: Cli, source: str, options: dict[str, str]) -> Any:
    root = cli.mount(source, None, *as_flags(options))
    batch = root / "shuffled/epoch-0/00000003.safetensors"
    found = [cli.run("show", batch, "--json", *more).stdout for more in ([], ["--origins"])]
    for view in "shuffled", "windowed":
        found.append(json.loads((root / view / "info.json").read_text())["fingerprint"])
        found += [str(sorted(contents(root / view / f"epoch-{epoch}").items())) for epoch in (0, 1)]
    return [text.replace(str(root), "MOUNT") for text in found]


def export(cli: Cli, source: str, options: dict[str, str]) -> Any:
    return contents(cli.export(source, None, "--epoch", 2, *as_flags(options)))


def printing(command: str, *words: str) -> Reader:
    def read(cli: Cli, source: str, options: dict[str, str]) -> Any:
        printed = cli.run(command, source, *words, *as_flags(options)).stdout
        assert printed
        return printed.replace(source, "SOURCE").splitlines()

    return read


def warm(cli: Cli, source: str, options: dict[str, str]) -> Any:
    cli.run("warm", source, *as_flags(options))
    return export(cli, source, options)


def index(cli: Cli, source: str, options: dict[str, str]) -> Any:
    """The files are the same, and serve a machine whose cache is empty."""
    folder, cache = cli.scratch / "index", cli.scratch / "other-cache"
    cli.run("index", source, folder, *as_flags(options))
    return contents(folder), export(cli, source, options | {"index": str(folder), "cache-dir": str(cache)})


def from_source(cli: Cli, source: str, options: dict[str, str], **keywords: Any) -> Any:
    import feedfs  # here, so that `mount` can run under ThreadSanitizer, which Python cannot load

    keywords |= {name.replace("-", "_"): value for name, value in options.items()}
    with feedfs.Loader.from_source(source, "shuffled", **keywords) as loader:
        batches = [{name: digest(values.tobytes()) for name, values in batch.items()} for batch in loader]
        assert batches
        return loader.info["fingerprint"], batches


def loading(shared: bool) -> Reader:
    return lambda cli, source, options: from_source(cli, source, options, cache_dir=cli.cache, shared=shared)


def serve(cli: Cli, source: str, options: dict[str, str]) -> Any:
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        socket = Path(folder, "socket")
        flags = as_flags(options | {"socket": str(socket), "cache-dir": str(cli.cache)})
        with subprocess.Popen([PROGRAM, "serve", source, "--stay", *flags]) as daemon:
            try:
                assert eventually(lambda: socket.exists() or daemon.poll() is not None, 120)
                return from_source(cli, str(socket), {})
            finally:
                daemon.terminate()


def c_library(cli: Cli, source: str, options: dict[str, str]) -> Any:
    library, pointer, number = (
        ctypes.CDLL(str(PROGRAM.parent / "libfeedfs.so")),
        ctypes.c_void_p,
        ctypes.c_uint64,
    )

    def call(name: str, *arguments: Any, gives: Any = ctypes.c_int) -> Any:
        function = library[f"feedfs_{name}"]
        function.restype = gives
        return function(*arguments)

    settings, opened, view, batch = (pointer() for _ in range(4))
    assert call("options_new", ctypes.byref(settings), None) == 0
    for name, value in (options | {"cache-dir": str(cli.cache)}).items():
        assert call("options_set", settings, name.encode(), value.encode(), None) == 0
    assert call("source_open", ctypes.byref(opened), source.encode(), settings, None) == 0
    address = call("source_address", opened, gives=ctypes.c_char_p)
    assert call("view_connect", ctypes.byref(view), address, b"windowed", None) == 0
    found = [call("view_fingerprint", view, gives=ctypes.c_char_p)]
    for at in range(call("view_batches", view, gives=number)):
        assert call("view_take", view, number(1), number(at), ctypes.byref(batch), None) == 0
        for place in range(call("batch_tensor_count", batch, gives=ctypes.c_size_t)):
            tensor = pointer(call("batch_tensor_at", batch, ctypes.c_size_t(place), gives=pointer))
            size = call("tensor_bytes", tensor, gives=number)
            found.append(digest(ctypes.string_at(call("tensor_data", tensor, gives=pointer), size)))
        call("batch_release", batch)
    for name, handle in ("view_close", view), ("source_close", opened), ("options_free", settings):
        call(name, handle)
    assert len(found) > 1
    return found


READERS: dict[str, Reader] = {
    "mount": mount,
    "export": export,
    "records": printing("records"),
    "infer": printing("infer"),
    "check": printing("check", "--json"),
    "vocab": printing("vocab", "--feature", "word", "--view", "windowed"),
    "warm": warm,
    "index": index,
    "from_source": loading(shared=False),
    "shared": loading(shared=True),
    "serve": serve,
    "c_library": c_library,
}
CASES = [(reader, "mixed") for reader in READERS] + [("export", "plain"), ("export", "compressed")]


@pytest.fixture(scope="module")
def sources(server: Server, tmp_path_factory: pytest.TempPathFactory) -> Sources:
    folders = {form: tmp_path_factory.mktemp(form) for form in ("plain", "compressed", "mixed")}
    for form, folder in folders.items():
        write_shards(folder, form)
    return {form: (folder, server.upload(folder)) for form, folder in folders.items()}


@pytest.mark.parametrize(("name", "form"), CASES)
def test_a_bucket_with_faults_reads_as_a_folder(
    cli: Cli, store: Store, sources: Sources, name: str, form: str
) -> None:
    reader, (folder, address) = READERS[name], sources[form]

    def read_bucket(copy: str, seed: int) -> Any:
        (scratch := cli.scratch / f"copy-{copy}").mkdir()
        with closing(Proxy(store.port)) as proxy, closing(Cli(scratch)) as own:
            proxy.script, proxy.stall = faulty(10, seed), 0.03
            found = reader(own, address, {"endpoint": proxy.url, "local-copy": copy})
        assert len(proxy.faults) >= max(len(proxy.log) - 10, SHARDS) // 10  # the last may be under way
        return found

    # Side by side, since each mostly waits to try again.
    with ThreadPoolExecutor() as pool:
        seeds = itertools.count(CASES.index((name, form)) * len(COPIES))
        runs = {copy: pool.submit(read_bucket, copy, next(seeds)) for copy in COPIES}
        expected = reader(cli, str(folder), {})
    for copy, run in runs.items():
        assert run.result() == expected, f"with --local-copy {copy}"


def test_every_kind_of_fault_in_one_run(cli: Cli, store: Store, sources: Sources) -> None:
    """The first request for each object gets one, and so does the listing. These stalls never end."""
    folder, address = sources["mixed"]
    kinds = {f"part-{shard:02}.tfrecord": FAULTS[shard // 2 % len(FAULTS)] for shard in range(SHARDS)}
    kinds |= {"feedfs.yaml": "cut", "words.txt": "reset_in_body", BUCKET: "cut"}
    store.proxy.script, store.proxy.stall = lambda request: kinds.pop(Path(request.path).name, None), 1000
    assert export(cli, address, {}) == export(cli, str(folder), {})
    assert not kinds
