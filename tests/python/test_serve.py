"""`feedfs serve`, and the loaders that start it, join it and leave it."""

import contextlib
import ctypes
import fcntl
import functools
import json
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

import feedfs
from support.batch import read_epoch
from support.cli import PROGRAM, Cli, stats
from support.client import SPEC, eventually, exit_status, fork, ids, is_intact, write_blobs
from support.serving import Rank, disk_bytes, is_running, server_of, servers_of, write_pictures
from support.tfrecord import write_examples

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
STRANGER = 54321
FAILED_CALL, STOPPED = 4, 7  # of feedfs_status


@pytest.fixture(autouse=True)
def own_job(source: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Servers of other tests stay out of this one's budget, and none of its own outlives it."""
    monkeypatch.setenv("SLURM_JOB_ID", str(source))
    yield
    has_ended = eventually(lambda: not servers_of(source), 10)
    for pid in servers_of(source):
        os.kill(pid, signal.SIGKILL)
    assert has_ended


@pytest.fixture
def data(source: Path) -> Path:
    (source / "feedfs.yaml").write_text(json.dumps({"version": 1, **SPEC}))
    return write_blobs(source, 48)


def shared(source: Path | str, *args: Any, **keywords: Any) -> feedfs.Loader:
    return feedfs.Loader.from_source(source, *args, shared=True, **keywords)


@contextlib.contextmanager
def by_hand(*args: object) -> Iterator["subprocess.Popen[str]"]:
    command = [str(PROGRAM), "serve", *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            assert server.stdout.readline().startswith("serving until")
            yield server
        finally:
            server.terminate()


def test_eight_ranks_decode_each_record_once_in_a_mounts_memory_and_disk(cli: Cli, source: Path) -> None:
    records, spec = 256, write_pictures(source, 256)
    root = cli.mount(source, spec, "--cache-dir", cli.scratch / "mounts")
    with feedfs.Loader(root / "all") as loader:
        expected = []
        for epoch in range(3):
            loader.set_epoch(epoch)
            expected.append(ids(loader))
    mounts = stats(root)
    cli.unmount(root)

    with contextlib.ExitStack() as stack:
        ranks = [
            stack.enter_context(Rank(lambda: feedfs.Loader.from_source(source, spec=spec), rank, 8))
            for rank in range(8)
        ]
        for epoch in range(3):
            assert [rank.read(epoch) for rank in ranks] == [expected[epoch][r::8] for r in range(8)]
        served = ranks[0].stats()
        assert servers_of(source) == [served["server"]["pid"]]
    assert served["server"]["loaders"] == 8
    assert served["records_decoded"] == mounts["records_decoded"] == records
    assert (served["threads"], served["memory"]["budget"]) == (mounts["threads"], mounts["memory"]["budget"])
    assert 0 < served["memory"]["samples"] <= mounts["memory"]["samples"] + (2 << 20)
    assert 0 < disk_bytes(cli.cache) <= 1.05 * disk_bytes(cli.scratch / "mounts")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_server_outlives_its_starters_process_group_and_ends_with_the_last(data: Path, number: int) -> None:
    with Rank(lambda: shared(data)) as starter:
        pid, expected = starter.stats()["server"]["pid"], starter.read(0)
        assert f"PPid:\t{starter.pid}\n" not in Path(f"/proc/{pid}/status").read_text()
        with Rank(lambda: shared(data)) as last:
            last.stats()
            os.killpg(starter.pid, number)
            assert eventually(lambda: last.stats()["server"]["loaders"] == 1)
            for warning in signal.SIGTERM, signal.SIGUSR1:  # as Slurm sends to every process
                os.kill(pid, warning)
            assert (last.read(0), last.stats()["server"]["pid"]) == (expected, pid)
            os.killpg(last.pid, signal.SIGKILL)
            assert eventually(lambda: not is_running(pid))


def test_a_bound_ranks_server_gets_the_launchers_cores(data: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))
    program = (
        f"import os, sys, feedfs; os.sched_setaffinity(0, {cores[:1]})\n"
        "with feedfs.Loader.from_source(sys.argv[1]) as loader:\n"
        "    print(sorted(os.sched_getaffinity(loader.stats()['server']['pid'])))"
    )
    env = os.environ | {"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}
    assert json.loads(subprocess.check_output([sys.executable, "-c", program, data], env=env)) == cores


def test_newcomers_meet_servers_that_are_ending(data: Path) -> None:
    def come_and_go() -> bool:
        for _ in range(6):
            with shared(data) as loader:
                assert is_intact(next(iter(loader)))
        return True

    assert [exit_status(pid) for pid in [fork(come_and_go) for _ in range(3)]] == [0] * 3


def test_only_equal_settings_share_a_server(
    data: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "link").symlink_to(data)
    with shared(data, memory="1G") as first:
        with shared(tmp_path / "link", memory=1 << 30) as alike:
            assert server_of(alike) == server_of(first)
        other: dict[str, Any]
        for other in {"seed": 1}, {"cache_size": 0}, {"spec": SPEC | {"batch_size": 4}}:
            with shared(data, memory="1G", **other) as loader:
                assert server_of(loader) != server_of(first)
        for variable in "XDG_CACHE_HOME", "SLURM_STEP_ID":
            with monkeypatch.context() as patch:
                patch.setenv(variable, str(tmp_path / "other"))
                with shared(data, memory="1G") as loader:
                    assert server_of(loader) != server_of(first)


def test_a_change_to_the_data_the_spec_or_its_files_gets_a_new_server(source: Path, tmp_path: Path) -> None:
    spec, words = tmp_path / "spec.yaml", tmp_path / "words.txt"
    write_examples(source / "a.tfrecord", [{"word": b"a"}])
    words.write_text("a\nb\n")
    spec.write_text("{version: 1, tensors: {word: {steps: [lookup: words.txt]}}}")
    changes: list[tuple[Callable[[], object], list[int]]] = [
        (lambda: None, [0]),
        (lambda: words.write_text("b\na\n"), [1]),
        (lambda: write_examples(source / "a.tfrecord", [{"word": b"b"}]), [0]),
        (lambda: write_examples(source / "b.tfrecord", [{"word": b"a"}]), [0, 1]),
        (lambda: spec.write_text(spec.read_text().replace("version: 1", "version: 1, batch_size: 1")), [0]),
    ]
    with contextlib.ExitStack() as stack:
        for change, expected in changes:
            change()
            assert next(iter(stack.enter_context(shared(source, spec=spec))))["word"].tolist() == expected


@pytest.mark.parametrize("spec", [None, SPEC])
def test_logs_and_checkpoints_beside_the_shards_do_not_part_the_ranks(source: Path, spec: Any) -> None:
    write_blobs(source, 8)
    with shared(source, spec=spec) as first:
        (source / "run").mkdir()
        for name in "train.log", "run/state.json", "run/step-100.pt", "run/a.ckpt.data-00000-of-00001":
            (source / name).write_bytes(b"PK\3\4" + bytes(range(200)))
        (source / "nohup.out").touch()
        write_examples(source / "run/events.out.tfevents.1", [{"id": 1}])
        with shared(source, spec=spec) as second:
            assert server_of(second) == server_of(first)
        (source / "features.json").write_text("{}")
        with shared(source, spec=spec) as third:
            assert (server_of(third) == server_of(first)) == bool(spec)


@pytest.mark.parametrize(("name", "files"), [("rows", {}), ("rows.txt", {}), (".rows", {"files": ".rows"})])
def test_a_shard_counts_whatever_its_name(source: Path, name: str, files: dict[str, str]) -> None:
    with contextlib.ExitStack() as stack:
        for count in 1, 2:
            write_examples(source / name, [{"id": 7}] * count)
            loader = stack.enter_context(shared(source, spec={"tensors": {"id": {}}, **files}))
            assert ids(loader) == [[7] * count]


def test_settings_that_may_be_secret_are_in_no_argument_and_no_name(data: Path) -> None:
    with (
        shared(data, credentials_command="echo one") as one,
        shared(data, credentials_command="echo two") as two,
    ):
        assert server_of(one) != server_of(two)
        assert b"echo" not in Path(f"/proc/{server_of(one)}/cmdline").read_bytes()
        names = [loader.stats()["server"]["socket"] for loader in (one, two)]
        assert [name[-2:] for name in names] == ["-0", "-1"]
        assert names[0][:-2] == names[1][:-2]


def test_each_member_gets_the_openings_warnings_and_errors(
    source: Path, caplog: pytest.LogCaptureFixture
) -> None:
    def outcome(spec: dict[str, Any], shared: bool, stack: contextlib.ExitStack) -> object:
        caplog.clear()
        try:
            stack.enter_context(feedfs.Loader.from_source(source, spec=spec, shared=shared))
        except feedfs.Error as error:
            return type(error), str(error)
        return [(record.levelno, record.message) for record in caplog.records]

    write_examples(source / "a.tfrecord", [{"id": 1}])
    specs: list[dict[str, Any]] = [
        {"batch_size": 2, "last_batch": "drop", "tensors": {"id": {}}},
        {"tensors": {"idd": {}}},
        {"tensor": {}},
    ]
    for spec in specs:
        with contextlib.ExitStack() as stack:
            alone = outcome(spec, False, stack)
            assert alone
            assert [outcome(spec, True, stack) for _ in range(2)] == [alone] * 2


class Waiter:
    """A thread in the C library's feedfs_source_open, which it stops when told to."""

    def __init__(self, source: Path) -> None:
        self.activities: set[bytes] = set()
        self.stops, self.status, self.error = False, -1, ctypes.create_string_buffer(1032)
        self._thread = threading.Thread(target=self._open, args=[source])
        self._thread.start()

    def _open(self, source: Path) -> None:
        @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint64, ctypes.c_uint64)
        def progress(context: int, activity: bytes, done: int, total: int) -> bool:
            self.activities.add(activity)
            return self.stops

        library = ctypes.CDLL(str(PROGRAM.with_name("libfeedfs.so")))
        options, opened = ctypes.c_void_p(), ctypes.c_void_p()
        library.feedfs_options_new(ctypes.byref(options), None)
        library.feedfs_options_set(options, b"shared", b"true", None)
        library.feedfs_options_on_progress(options, progress, None)
        self.status = library.feedfs_source_open(ctypes.byref(opened), bytes(source), options, self.error)
        library.feedfs_source_close(opened)
        library.feedfs_options_free(options)

    def result(self) -> int:
        self._thread.join()
        return self.status


@pytest.mark.parametrize("end", ["opens", "is left", "is killed"])
def test_waiting_members_see_progress_and_may_give_up(cli: Cli, data: Path, end: str) -> None:
    (cli.cache / "v1").mkdir(parents=True)
    with (cli.cache / "v1/locks").open("w") as keys:  # as another process that is indexing
        fcntl.lockf(keys, fcntl.LOCK_EX)
        starter = Waiter(data)
        assert eventually(lambda: b"waiting for another process" in starter.activities)
        other = Waiter(data)
        assert eventually(lambda: b"waiting for another process" in other.activities)
        [pid] = servers_of(data)
        starter.stops = True
        assert starter.result() == STOPPED
        if end == "opens":
            fcntl.lockf(keys, fcntl.LOCK_UN)
            assert other.result() == 0
        elif end == "is left":
            other.stops = True
            assert other.result() == STOPPED
        else:
            os.kill(pid, signal.SIGKILL)
            assert other.result() == FAILED_CALL
            assert b"has ended before its source was open" in other.error.raw
        assert eventually(lambda: not is_running(pid))


def test_ctrl_c_ends_the_wait_for_a_server(cli: Cli, data: Path) -> None:
    def wait() -> bool:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            shared(data)
        except KeyboardInterrupt:
            return True
        return False

    (cli.cache / "v1").mkdir(parents=True)
    with (cli.cache / "v1/locks").open("w") as keys:
        fcntl.lockf(keys, fcntl.LOCK_EX)
        waiter = fork(wait)
        assert eventually(lambda: servers_of(data))
        os.kill(waiter, signal.SIGINT)
        assert exit_status(waiter) == 0
        assert eventually(lambda: not servers_of(data))


def test_a_killed_server_is_a_clear_error_and_the_next_pass_starts_another(data: Path) -> None:
    with shared(data, batch_size=1) as loader:
        expected, pid, batches = ids(loader), server_of(loader), iter(loader)
        next(batches)
        os.kill(pid, signal.SIGKILL)
        with pytest.raises(feedfs.ReadError, match=r"`feedfs serve`\) has ended"):
            list(batches)
        assert ids(loader) == expected
        assert server_of(loader) != pid


def test_copies_and_forks_are_members_of_their_own(data: Path) -> None:
    loader = shared(data)
    expected, pid = ids(loader), server_of(loader)
    (data / "notes.txt").write_text("a copy still finds the original's server")
    copy, pickled = pickle.loads(pickle.dumps(loader)), pickle.dumps(loader)
    assert (ids(copy), server_of(copy)) == (expected, pid)
    with Rank(lambda: loader) as child:
        assert child.stats()["server"]["loaders"] == 3
        loader.close()
        copy.close()
        assert (child.read(0), child.stats()["server"]["pid"]) == (expected, pid)
    assert eventually(lambda: not is_running(pid))
    with pickle.loads(pickled) as late:
        assert ids(late) == expected


def test_a_state_passes_between_shared_and_other_loaders(data: Path) -> None:
    with shared(data) as loader, feedfs.Loader.from_source(data, shared=False) as alone:
        assert "server" not in alone.stats()
        batches = iter(loader)
        next(batches)
        alone.load_state_dict(loader.state_dict())
        assert ids(alone) == ids(batches)


@pytest.mark.parametrize(
    ("program", "cause"), [("/no/feedfs", "cannot find the command /no/feedfs"), ("false", "ended at once")]
)
def test_without_a_program_the_default_falls_back_and_a_demand_fails(
    data: Path, monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture, program: str, cause: str
) -> None:
    monkeypatch.setenv("FEEDFS", program)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with feedfs.Loader.from_source(data) as loader:
        assert all(map(is_intact, loader))
        assert "server" not in loader.stats()
    assert [(record.levelno, cause in record.message) for record in caplog.records] == [
        (logging.WARNING, True)
    ]
    with pytest.raises(feedfs.Error, match=f"cannot share an engine: .*{cause}"):
        shared(data)


def test_a_spec_in_a_pipe_is_left_for_the_engine_that_falls_back(
    data: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    reader, writer = os.pipe()
    os.write(writer, b"{version: 1, tensors: {id: {}}}")
    os.close(writer)
    with os.fdopen(reader), feedfs.Loader.from_source(data, spec=f"/dev/fd/{reader}") as loader:
        assert list(next(iter(loader))) == ["id"]


def test_other_paths_of_this_process_are_left_for_that_engine_too(
    source: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    write_examples(source / "a.tfrecord", [{"word": b"b"}])
    reader, writer = os.pipe()
    os.write(writer, b"a\nb\n")
    os.close(writer)
    spec = {"tensors": {"word": {"steps": [{"lookup": f"/dev/fd/{reader}"}]}}}
    with os.fdopen(reader), feedfs.Loader.from_source(source, spec=spec) as loader:
        assert next(iter(loader))["word"].tolist() == [1]
    with (
        (source / "a.tfrecord").open() as file,
        feedfs.Loader.from_source(f"/proc/self/fd/{file.fileno()}") as loader,
    ):
        assert (len(loader), "server" in loader.stats()) == (1, False)


def test_a_server_started_by_hand_is_joined_by_its_arguments_and_ends_with_the_last(
    cli: Cli, data: Path
) -> None:
    with by_hand(data, "--seed", 3) as server:
        assert f"process {server.pid}, with 0 loaders" in cli.run("stats", data).stdout
        with shared(data, "all", seed=3) as loader:
            assert server_of(loader) == server.pid
            assert ids(loader) == ids(read_epoch(cli.export(data, None, "--seed", 3) / "all/epoch-0"))
            with shared(data):
                assert "has 2 servers, so name one: @" in cli.run("stats", data, status=2).stderr
        assert server.wait(30) == 0


def test_a_server_stays_at_its_socket_until_it_is_signalled(cli: Cli, data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:  # a socket's path is short
        path = Path(folder, "socket")
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as abandoned:
            abandoned.bind(str(path))
        with by_hand(data, "--socket", path, "--stay") as server:
            assert "there already" in cli.run("serve", data, "--socket", path, status=1).stderr
            for size in 8, 3:
                with feedfs.Loader.from_source(path, f"all@batch_size={size}") as loader:
                    assert ids(pickle.loads(pickle.dumps(loader))) == ids(loader)
                    assert len(next(iter(loader))["id"]) == size
            with pytest.raises(feedfs.UsageError, match="has its own settings, so leave out seed"):
                feedfs.Loader.from_source(path, seed=1)
            assert json.loads(cli.run("stats", path, "--json").stdout)["server"]["pid"] == server.pid
            server.terminate()
            assert server.wait(30) == 0
        assert not path.exists()


def test_wrong_uses_of_the_command(cli: Cli, data: Path) -> None:
    assert "needs --socket" in cli.run("serve", data, "--allow-other", status=2).stderr
    assert "only for a loader" in cli.run("serve", data, "--for-loaders", status=2).stderr
    assert "at most 107 bytes" in cli.run("serve", data, "--socket", "x" * 108, status=2).stderr
    assert "cannot read" in cli.run("serve", data / "missing", status=1).stderr


def as_stranger(work: Callable[[], object]) -> int:
    def become_and_work() -> object:
        os.setuid(STRANGER)
        return work()

    return fork(become_and_work)


@needs_root
@pytest.mark.parametrize("flags", [[], ["--allow-other"]])
def test_another_user_gets_in_only_where_allowed(data: Path, flags: list[str]) -> None:
    def is_refused(place: str) -> bool:
        try:
            return not all(map(is_intact, feedfs.Loader.from_source(place)))
        except feedfs.ReadError as error:
            return "--allow-other" in str(error)

    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        path = f"{folder}/socket"
        with by_hand(data, "--socket", path, "--stay", *flags):
            assert exit_status(as_stranger(lambda: is_refused(path) == (not flags))) == 0
            os.chmod(path, 0o666)
            assert exit_status(as_stranger(lambda: is_refused(path) == (not flags))) == 0


@needs_root
def test_another_users_socket_at_the_expected_name_hears_nothing(data: Path) -> None:
    with shared(data) as loader:
        name, expected = loader.stats()["server"]["socket"], ids(loader)
    is_listening, say_so = os.pipe()

    def listen() -> bool:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind("\0" + name[1:])
            listener.listen()
            os.write(say_so, b"!")
            listener.settimeout(30)
            return listener.accept()[0].recv(100) == b""

    stranger = as_stranger(listen)
    os.close(say_so)
    with os.fdopen(is_listening) as pipe:
        assert pipe.read(1)
    with shared(data) as loader:
        assert (ids(loader), loader.stats()["server"]["socket"]) == (expected, name[:-1] + "1")
    assert exit_status(stranger) == 0


@pytest.mark.parametrize("kinds", [(False, False), (True, True), (True, False), (False, True)])
def test_engines_share_the_default_memory(data: Path, kinds: tuple[bool, bool]) -> None:
    def budget(loader: feedfs.Loader) -> int:
        return int(loader.stats()["memory"]["budget"])

    first = feedfs.Loader.from_source(data, shared=kinds[0])
    whole = budget(first)
    with first, feedfs.Loader.from_source(data, seed=1, shared=kinds[1]) as second:
        assert whole - budget(first) >= second.stats()["memory"]["used"]
        assert whole - budget(second) >= first.stats()["memory"]["used"]
        first.close()
        assert budget(second) == whole


def test_an_engine_that_is_still_opening_has_its_part(
    data: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    budgets = []

    def open_another(_: str = "") -> None:
        with feedfs.Loader.from_source(data) as other:
            budgets.append(other.stats()["memory"]["budget"])

    open_another()
    monkeypatch.setattr("feedfs._origin.warn", open_another)
    (tmp_path / "file").touch()  # as a cache folder, it gives a warning early in the opening
    feedfs.Loader.from_source(data, cache_dir=tmp_path / "file/cache").close()
    assert budgets[1] < 0.6 * budgets[0]


def test_two_caches_together_stay_within_one_default(source: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    spec = write_pictures(source, 320, 256)  # 60 MiB of samples
    with feedfs.Loader.from_source(source, spec=spec) as probe:
        ranks = probe.stats()["memory"]["budget"] // (128 << 20)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(min(ranks, 4096)))
    make = functools.partial(feedfs.Loader.from_source, source, spec=spec, shared=False, cache_size=0)
    with make() as train:
        whole = train.stats()["memory"]["budget"]
        with make() as validation:
            assert len(ids(train)) == len(ids(validation)) == 80
            first, second = (loader.stats()["memory"] for loader in (train, validation))
    assert second["samples"] < first["samples"] or ranks > 4096
    assert first["used"] + second["used"] <= whole


@pytest.mark.parametrize("is_shared", [False, True])
def test_engines_that_yield_their_threads_to_each_other_all_finish(source: Path, is_shared: bool) -> None:
    spec = write_pictures(source, 128)

    def read(seed: int) -> list[int]:
        with feedfs.Loader.from_source(
            source, spec=spec, shared=is_shared, seed=seed, no_cache=True
        ) as loader:
            all_are_open.wait()
            return sorted(number for batch in ids(loader) for number in batch)

    all_are_open = threading.Barrier(3, timeout=60)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(read, range(3))) == [list(range(128))] * 3
