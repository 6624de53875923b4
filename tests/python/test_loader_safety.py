"""A batch keeps its bytes whatever other readers do, and readers leave nothing behind."""

import gc
import itertools
import os
import random
import re
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import feedfs
from support.batch import read_epoch
from support.cli import Cli
from support.client import (
    SPEC,
    blobs,
    count_descriptors,
    count_slot_mappings,
    count_threads,
    eventually,
    exit_status,
    fork,
    ids,
    is_intact,
    processes_naming,
    write_blobs,
)
from support.host import odd_host

BATCHES = 30
STRESS_SECONDS = float(os.environ.get("FEEDFS_STRESS_SECONDS", "2"))

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(scope="module")
def data(module_cli: Cli) -> Path:
    return write_blobs(module_cli.scratch / "source", 8 * BATCHES)


@pytest.fixture(scope="module")
def root(module_cli: Cli, data: Path) -> Path:
    return module_cli.mount(data, SPEC, "--memory", "32M", "--threads", 2)


def endless(loader: feedfs.Loader, first_epoch: int = 0) -> Iterator[feedfs.Batch]:
    for epoch in itertools.count(first_epoch):
        loader.set_epoch(epoch)
        yield from loader


def churn(root: Path, batches: int = 300) -> None:
    """Makes the mount reuse every slot that it can."""
    stream = endless(feedfs.Loader(root / "all"), random.randrange(10**6))
    assert all(map(is_intact, itertools.islice(stream, batches)))


def test_a_write_reaches_no_other_reader_and_no_later_batch(root: Path) -> None:
    writer, reader = endless(feedfs.Loader(root / "all")), endless(feedfs.Loader(root / "all"))
    places = random.Random(0)
    for step, ours, theirs in zip(range(400), writer, reader, strict=False):
        assert is_intact(ours)
        if step % 3 == 0:
            ours["blob"].reshape(-1)[places.choice([0, -1, places.randrange(ours["blob"].size)])] ^= 1
            assert not is_intact(ours)
        assert is_intact(theirs)


def test_a_lone_write_by_another_thread_reaches_no_later_batch(root: Path) -> None:
    """The loop allocates next to nothing, so that the write's page fault is the only one."""
    expected = blobs(range(8 * BATCHES))[:, 0]
    with ThreadPoolExecutor(1) as other:
        for step, batch in zip(range(1000), endless(feedfs.Loader(root / "all")), strict=False):
            assert (batch["blob"][:, 0] == expected[batch["id"]]).all()
            if step % 100 == 50:
                other.submit(batch["blob"].__setitem__, (3, 0), 255).result()


def test_a_write_by_the_kernel_reaches_no_later_batch(root: Path) -> None:
    with open("/dev/zero", "rb", buffering=0) as zeros:
        for batch in itertools.islice(endless(feedfs.Loader(root / "all")), 200):
            assert is_intact(batch)
            zeros.readinto(batch["blob"][5])


def test_a_loaded_file_can_be_written_to(cli: Cli, data: Path, root: Path) -> None:
    for folder in (root, cli.export(data, SPEC)):
        path = folder / "all/epoch-0/00000000.safetensors"
        ours = feedfs.load(path)
        ours["blob"][:] = 255
        assert is_intact(feedfs.load(path))
        assert (ours["blob"] == 255).all()


@pytest.mark.skipif(not os.access("/proc/self/pagemap", os.R_OK), reason="needs /proc/self/pagemap")
def test_slots_stay_mapped_between_batches(root: Path) -> None:
    """The tests above mean little unless mappings are reused."""
    stream, faults = endless(feedfs.Loader(root / "all@batch_size=60")), []
    for batch in itertools.islice(stream, 200):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        batch["blob"][:, ::4096].max()
        faults.append(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)
    assert faults[0] > 0
    assert faults.count(0) > 50


READ_AND_WRITE = """
import resource, sys, feedfs
loader = feedfs.Loader(sys.argv[1])
for epoch in range(10):
    loader.set_epoch(epoch)
    for step, batch in enumerate(loader):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        batch["blob"][:, ::4096].max()
        print(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before, int(batch["blob"].sum()))
        if step == 0:
            batch["blob"][:] ^= 1
"""


def test_without_pagemap_each_batch_is_mapped_afresh(root: Path) -> None:
    def read(env: dict[str, str]) -> list[tuple[str, ...]]:
        command = [sys.executable, "-c", READ_AND_WRITE, str(root / "all@batch_size=60")]
        printed = subprocess.check_output(command, env=os.environ | env, text=True)
        return list(zip(*map(str.split, printed.splitlines()), strict=True))

    (faults, sums), (_, usual_sums) = read(odd_host(no_pagemap="1")), read({})
    assert "0" not in faults
    assert sums == usual_sums


def huge_page_failures() -> str | None:
    """None where the kernel gives memory files no huge pages."""
    setting = Path("/sys/kernel/mm/transparent_hugepage/shmem_enabled")
    release = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]]
    if release < [6, 1] or not setting.exists() or "[deny]" in setting.read_text():
        return None
    return str(re.findall(r"thp_collapse_alloc_failed \d+", Path("/proc/vmstat").read_text()))


def test_a_large_batch_is_mapped_in_huge_pages(cli: Cli, data: Path) -> None:
    failures = huge_page_failures()
    batch = next(iter(feedfs.Loader(cli.mount(data, SPEC | {"batch_size": 240}) / "all")))
    assert is_intact(batch)
    if failures is None or failures != huge_page_failures() or os.sysconf("SC_PAGESIZE") != 4096:
        pytest.skip("needs huge pages of 2 MiB")
    assert re.search(r"ShmemPmdMapped: +[1-9]", Path("/proc/self/smaps").read_text())


def test_a_write_into_a_huge_page_reaches_no_other_reader_and_no_later_batch(cli: Cli, data: Path) -> None:
    view = cli.mount(data, SPEC | {"batch_size": 240}) / "all"
    writer, reader = endless(feedfs.Loader(view)), endless(feedfs.Loader(view))
    for step, ours, theirs in zip(range(60), writer, reader, strict=False):
        assert is_intact(ours)
        if step % 3 == 0:
            ours["blob"][step, 7] ^= 1
            assert not is_intact(ours)
        assert is_intact(theirs)


def test_hoarded_batches_cost_no_descriptor_each(root: Path) -> None:
    loader = feedfs.Loader(root / "all")
    list(loader)
    descriptors = count_descriptors()
    hoard = list(itertools.islice(endless(loader), 300))
    assert count_descriptors() <= descriptors + 8
    loader.close()
    churn(root)
    assert all(map(is_intact, hoard))


def test_labels_do_not_keep_their_batches(root: Path) -> None:
    gc.collect()
    mappings = count_slot_mappings()
    with feedfs.Loader(root / "all") as loader:
        labels = [batch["id"] for batch in loader]
    assert count_slot_mappings() == mappings
    assert sorted(np.concatenate(labels)) == list(range(8 * BATCHES))


@pytest.mark.parametrize("route", ["mount", "source"])
def test_abandoned_iterators_leak_nothing(data: Path, root: Path, route: str) -> None:
    def make() -> feedfs.Loader:
        return feedfs.Loader(root / "all") if route == "mount" else feedfs.Loader.from_source(data, spec=SPEC)

    def usage() -> tuple[int, ...]:
        return count_descriptors(), count_threads(), count_slot_mappings()

    gc.collect()
    before, loader = usage(), make()
    for turn in range(1000):
        assert is_intact(next(iter(loader)))
        if turn % (2 if route == "mount" else 100) == 0:
            loader = make()
    del loader
    assert eventually(lambda: usage() == before, 5), (usage(), before)


@pytest.mark.parametrize("route", ["mount", "source"])
def test_both_sides_of_a_fork_go_on(data: Path, root: Path, route: str) -> None:
    loader = feedfs.Loader(root / "all") if route == "mount" else feedfs.Loader.from_source(data, spec=SPEC)
    expected, batches = ids(read_epoch(root / "all/epoch-0")), iter(loader)
    for _ in range(10):
        next(batches)

    def finish() -> bool:
        rest = [(batch["id"].tolist(), is_intact(batch)) for batch in batches]
        return rest == [(numbers, True) for numbers in expected[10:]]

    child = fork(lambda: finish() and loader.close() is None)  # type: ignore[func-returns-value]
    assert finish()
    assert exit_status(child) == 0
    assert ids(loader) == expected


def test_a_child_keeps_a_batch_that_its_parent_drops(root: Path) -> None:
    loader = feedfs.Loader(root / "all")
    stream = endless(loader)
    held = [next(itertools.islice(stream, 100, None))]
    wait, go = os.pipe()

    def check_later() -> bool:
        os.closerange(3, wait)
        os.closerange(wait + 1, 4096)
        os.read(wait, 1)
        return is_intact(held[0])

    child = fork(check_later)
    held.clear()
    assert all(map(is_intact, itertools.islice(stream, 300)))
    os.close(go)
    os.close(wait)
    assert exit_status(child) == 0


def misbehave(root: Path, seed: int, seconds: float) -> bool:
    """Reads by both routes, and hoards, scribbles, seeks and forks. False if any byte was wrong."""
    dice, deadline = random.Random(seed), time.monotonic() + seconds
    loader, hoard = feedfs.Loader(root / "all"), list[feedfs.Batch]()
    while time.monotonic() < deadline:
        loader.set_epoch(epoch := dice.randrange(4))
        batches = iter(loader)
        for number in range(dice.randrange(BATCHES)):
            path = root / f"all/epoch-{epoch}/{number:08}.safetensors"
            batch, chance = feedfs.load(path) if dice.random() < 0.2 else next(batches), dice.random()
            if not is_intact(batch):
                return False
            if chance < 0.1:
                hoard.append(batch)
            elif chance < 0.3:
                batch["blob"][dice.randrange(8)] = 255
            elif chance < 0.305 and exit_status(fork(lambda: all(map(is_intact, [*hoard, *loader])))) != 0:
                return False
            if len(hoard) > seed % 3 * 10 and not is_intact(hoard.pop(dice.randrange(len(hoard)))):
                return False
    return all(map(is_intact, hoard))


def test_no_byte_changes_under_stress(cli: Cli, data: Path) -> None:
    root = cli.mount(data, SPEC, "--memory", "32M", "--threads", 2)
    [daemon] = processes_naming(root)

    def count_sockets() -> int:
        links = []
        for fd in os.listdir(f"/proc/{daemon}/fd"):
            try:
                links.append(os.readlink(f"/proc/{daemon}/fd/{fd}"))
            except FileNotFoundError:
                continue
        return sum(link.startswith("socket:") for link in links)

    sockets = count_sockets()
    readers = [fork(lambda seed=seed: misbehave(root, seed, STRESS_SECONDS)) for seed in range(3)]  # type: ignore[misc]
    deadline, kills = time.monotonic() + STRESS_SECONDS, 0
    while time.monotonic() < deadline:
        victim = fork(lambda seed=kills: misbehave(root, seed, 60))  # type: ignore[misc]
        time.sleep(0.02 * (1 + kills % 5))
        os.kill(victim, signal.SIGKILL)
        assert exit_status(victim) == -signal.SIGKILL
        kills += 1
    assert [exit_status(reader) for reader in readers] == [0, 0, 0]

    churn(root)
    stats = feedfs.Loader(root / "all").stats()
    print(
        f"{kills} readers killed;", {key: stats[key] for key in ("handoffs", "opens", "slot_reuses", "slots")}
    )
    assert stats["slot_reuses"] > 0 and stats["opens"] > 0 and stats["errors"] == 0
    assert eventually(lambda: count_sockets() == sockets)
    assert eventually(lambda: count_descriptors(daemon) < stats["slots"] + 30)


def test_stalled_readers_stop_nobody(root: Path) -> None:
    stalled = [iter(feedfs.Loader(root / "all")) for _ in range(30)]
    for batches in stalled:
        for _ in range(10):
            next(batches)
    churn(root, 100)
    assert all(is_intact(next(batches)) for batches in stalled)


def test_a_wait_frees_the_gil_ends_on_a_signal_and_is_counted(cli: Cli, data: Path) -> None:
    root = cli.mount(data, SPEC)
    [daemon], loader = processes_naming(root), feedfs.Loader(root / "all")
    batches, stalled = iter(loader), loader.stats()["reader_wait_seconds"]
    next(batches)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer's thread takes the signal itself, so the wait is not woken by it.
    timer = threading.Timer(0.5, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGINT))
    os.kill(daemon, signal.SIGSTOP)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            list(batches)
    finally:
        os.kill(daemon, signal.SIGCONT)
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert ids(loader) == ids(read_epoch(root / "all/epoch-0"))
    assert loader.stats()["reader_wait_seconds"] - stalled > 0.2


def test_a_loader_outlives_its_mount_only_for_the_same_data(cli: Cli, data: Path) -> None:
    root = cli.mount(data, SPEC)
    loader = feedfs.Loader(root / "all")
    expected, held = ids(loader), next(iter(loader))

    [daemon] = processes_naming(root)
    os.kill(daemon, signal.SIGKILL)
    assert eventually(lambda: not processes_naming(root))
    with pytest.raises(feedfs.ReadError, match=str(root)):
        list(loader)
    assert np.array_equal(held["blob"], blobs(expected[0]))

    cli.run("unmount", root, status=None)
    cli.run("mount", data, root, *cli.spec_flags(SPEC), "--seed", 1)
    with pytest.raises(feedfs.ReadError, match="has changed"):
        list(loader)
    cli.unmount(root)
    cli.run("mount", data, root, *cli.spec_flags(SPEC))
    assert (ids(loader), loader.route) == (expected, "handoff")
